/* Vector functions built on simd.h: logarithm, exponential, and sums of neighbouring lanes. */
#ifndef GI_SIMD_MATH_H
#define GI_SIMD_MATH_H

#include "simd.h"

typedef uint32_t vf_bits __attribute__((vector_size(GI_VECTOR_BYTES)));
typedef uint64_t vd_bits __attribute__((vector_size(GI_VECTOR_BYTES)));

/* Keep the compiler from loading a vector again for each of its uses, and from regrouping steps
 * that were interleaved on purpose. */
#if defined(__x86_64__)
#define GI_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#define GI_IN_ORDER(vector) __asm__ volatile("" : "+v"(vector))
#else
#define GI_IN_REGISTER(vector) ((void)0)
#define GI_IN_ORDER(vector) ((void)0)
#endif

/* log of a positive, normal x = 2^e m, with m within a factor sqrt(2) of 1:
 * log m = 2 (s + s^3 / 3 + s^5 / 5 + ...), where s = (m - 1) / (m + 1). */
#define GI_LOGARITHM(V, T, MANTISSA_BITS, BIAS, TERMS)                                    \
    GI_INLINE V V##_log(V x)                                                              \
    {                                                                                     \
        const V##_bits one = (V##_bits)V##_splat(1);                                      \
        const V##_bits lowest = (V##_bits)V##_splat(0.70710678118654752);                 \
        const V##_bits biased = ((V##_bits)x + (one - lowest)) >> MANTISSA_BITS;          \
        const V m = (V)((V##_bits)x + one - (biased << MANTISSA_BITS));                   \
        const V whole = V##_splat(1ull << MANTISSA_BITS);                                 \
        const V e = (V)((V##_bits)whole | biased) - (whole + BIAS), s = (m - 1) / (m + 1); \
        V series = {0};                                                                   \
        GI_UNROLL for (int i = TERMS - 1; i >= 0; i--)                                    \
            series = series * (s * s) + (T)(2.0 / (2 * i + 1));                           \
        return s * series + e * (T)0.69314718055994531;                                   \
    }
GI_LOGARITHM(vf, float, 23, 127, 5)
GI_LOGARITHM(vd, double, 52, 1023, 10)

/* Each of `count` <= 8 vectors x becomes 2^x, for -1000 <= x <= 1000, to a relative 2e-14.
 * One alone would leave the multipliers waiting on each other's results. */
GI_INLINE void vd_exp2_each(vd *x, const int count)
{
    static const double series[] = {
        /* The Chebyshev interpolant on [-1/2, 1/2], highest power first. */
        1.0212097549811005e-07, 1.3259945262689143e-06, 1.5252640059770786e-05,
        0.00015403432339553542, 0.001333355825801874, 0.009618129195951041,
        0.05550410866428854, 0.24022650695631514, 0.6931471805599526,
        1.000000000000014,
    };
    vd shifted[8], power[8];
    GI_UNROLL for (int v = 0; v < count; v++) {
        shifted[v] = x[v] + 0x1.8p52;
        x[v] -= shifted[v] - 0x1.8p52;
        power[v] = vd_splat(series[0]);
    }
    GI_UNROLL for (size_t i = 1; i < sizeof series / sizeof *series; i++)
        GI_UNROLL for (int v = 0; v < count; v++) {
            power[v] = power[v] * x[v] + series[i];
            GI_IN_ORDER(power[v]);
        }
    GI_UNROLL for (int v = 0; v < count; v++)
        x[v] = (vd)((vd_bits)power[v] + ((vd_bits)shifted[v] << 52));
}

/* pair_sums(a, b): the sums of lanes 0 and 1, 2 and 3, ... of a, and then those of b. */
#define GI_ALTERNATE_2(at) at, at + 2
#define GI_ALTERNATE_4(at) GI_ALTERNATE_2(at), GI_ALTERNATE_2(at + 4)
#define GI_ALTERNATE_8(at) GI_ALTERNATE_4(at), GI_ALTERNATE_4(at + 8)
#define GI_ALTERNATE_16(at) GI_ALTERNATE_8(at), GI_ALTERNATE_8(at + 16)
#if defined(__clang__)
#define GI_SHUFFLE(V, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define GI_SHUFFLE(V, a, b, ...) __builtin_shuffle(a, b, (V##_mask){__VA_ARGS__})
#endif
#define GI_PAIR_SUMS(V, ALTERNATE)                                                   \
    GI_INLINE V V##_pair_sums(V a, V b)                                              \
    {                                                                                \
        return GI_SHUFFLE(V, a, b, ALTERNATE(0)) + GI_SHUFFLE(V, a, b, ALTERNATE(1)); \
    }
#if GI_VECTOR_BYTES == 64
GI_PAIR_SUMS(vf, GI_ALTERNATE_16)
GI_PAIR_SUMS(vd, GI_ALTERNATE_8)
#elif GI_VECTOR_BYTES == 32
GI_PAIR_SUMS(vf, GI_ALTERNATE_8)
GI_PAIR_SUMS(vd, GI_ALTERNATE_4)
#else
GI_PAIR_SUMS(vf, GI_ALTERNATE_4)
GI_PAIR_SUMS(vd, GI_ALTERNATE_2)
#endif

/* to[k] += the sum of the lanes of each[k], for k from 0 to 3. */
GI_INLINE void vf_add_four_sums(float *to, const vf each[4])
{
    typedef float four __attribute__((vector_size(16)));
    vf sums = vf_pair_sums(vf_pair_sums(each[0], each[1]), vf_pair_sums(each[2], each[3]));
    GI_UNROLL for (int lanes = VF; lanes > 4; lanes /= 2) sums = vf_pair_sums(sums, sums);
    four total, added;
    memcpy(&total, to, sizeof total), memcpy(&added, &sums, sizeof added);
    total += added;
    memcpy(to, &total, sizeof total);
}

#endif
