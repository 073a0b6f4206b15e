/* The standard normal's distribution function and hazard, a vector at a time. */
#ifndef GI_PROBIT_H
#define GI_PROBIT_H

#include "simd_math.h"

/* exp(-z^2 / 2), but at least 2^-100, so that no product with it is denormal. */
GI_INLINE vf vf_bell(vf z)
{
    /* The Chebyshev interpolant of 2^x on [-1/2, 1/2], highest power first. */
    static const float series[] = {0.001326697f, 0.0096754597f, 0.055507426f, 0.24022122f, 0.69314695f, 1.0000001f};
    const vf x = vf_max(z * z * -0.72134752f, vf_splat(-100)), shifted = x + 0x1.8p23f, part = x - (shifted - 0x1.8p23f);
    vf power = vf_splat(series[0]);
    GI_UNROLL for (size_t i = 1; i < sizeof series / sizeof *series; i++) power = power * part + series[i];
    return (vf)((vf_bits)power + ((vf_bits)shifted << 23));
}

typedef struct {
    vf below, above; /* Phi(z) and Phi(-z) */
    vf density;      /* phi(z) */
    vf hazard;       /* phi(z) / Phi(z) */
} gi_probit;

/* Each to a relative 1e-6, as far as vf_bell reaches. */
GI_INLINE gi_probit vf_probit(vf z)
{
    /* Phi(-|z|) exp(z^2 / 2) / t as a polynomial in t = 4 / (4 + |z|), fitted by least squares. */
    static const float series[] = {0.020062735f, -0.082023783f, 0.097528854f, -0.033452947f, 0.064595803f,
                                   0.058707169f, 0.081647282f,  0.093462786f, 0.09973654f,   0.099735566f};
    const float peak = 0.39894228f;
    const vf t = 4 / (4 + vf_max(z, -z)), bell = vf_bell(z);
    vf scaled = vf_splat(series[0]);
    GI_UNROLL for (size_t i = 1; i < sizeof series / sizeof *series; i++) scaled = scaled * t + series[i];
    scaled *= t;
    const vf tail = bell * scaled;
    const vf_mask low = z < 0;
    return (gi_probit){vf_select(low, tail, 1 - tail), vf_select(low, 1 - tail, tail), peak * bell,
                       peak * vf_select(low, vf_splat(1), bell) / vf_select(low, scaled, 1 - tail)};
}

/* Real predictions miss by far more than their sd now and then. So where the chance of falling under a
 * limit is weighed, this share of cells is taken to have so many times the variance. */
static const float GI_WILD_SHARE = 0.05f, GI_WILD_VARIANCE = 9;

#endif
