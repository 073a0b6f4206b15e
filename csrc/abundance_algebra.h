/* Sparse linear algebra on a gi_design, and two functions, for a vector of genes at once. */
#ifndef GI_ABUNDANCE_ALGEBRA_H
#define GI_ABUNDANCE_ALGEBRA_H

#include "abundance.h"
#include "simd.h"
#include "simd_math.h"

/* A coefficient with less than this share of its information left depends on the earlier ones. */
#define DEPENDENT 1e-12
/* A row that needs more than this of a dependent coefficient is not determined. Its weights are
 * about 1, so this lies far from both rounding and a real need. */
#define UNDETERMINED 1e-6

GI_INLINE void clear(vd *x, ptrdiff_t count) { for (ptrdiff_t i = 0; i < count; i++) x[i] = (vd){0}; }

GI_INLINE void copy(vd *to, const vd *from, ptrdiff_t count) { memcpy(to, from, count * sizeof *to); }

GI_INLINE int any(vd_mask where) { return vd_below((vd){0}, vd_select(where, vd_splat(1), (vd){0})) != 0; }

GI_INLINE vd power(vd x, double exponent)
{
    if (exponent == 0) return vd_splat(1);
    x = vd_log(x) * (exponent / 0.6931471805599453);
    vd_exp2_each(&x, 1);
    return x;
}

/* Phi(z), and the density there. Beyond 12 sds, both keep their values at 12. */
GI_INLINE vd normal_below(vd z, vd *density)
{
    /* The Chebyshev interpolant of Mills' ratio over t = 4 / (4 + |z|), to a relative 2e-9. */
    static const double series[] = {
        -0.03753065278707521, 0.2681474679164674, -0.7592402195184214, 1.0542857095516653,
        -0.8378988450411293, 0.6285564943341679, -0.04721391339664222, 0.2585258283205881,
        0.2247496187379961, 0.2509765356132124, 0.24995611370152626,
    };
    const vd size = vd_min(vd_max(z, -z), vd_splat(12)), t = 4 / (4 + size);
    vd ratio = vd_splat(series[0]);
    GI_UNROLL for (size_t i = 1; i < sizeof series / sizeof *series; i++) ratio = ratio * t + series[i];
    *density = size * size * -0.7213475204444817 - 1.3257480647361595; /* in bits */
    vd_exp2_each(density, 1);
    const vd tail = *density * ratio * t;
    return vd_select(z > 0, 1 - tail, tail);
}

/* ---- A sample's row: the entries from `start` to `end` - 1 ---- */

GI_INLINE vd row_times(const gi_design *d, ptrdiff_t start, ptrdiff_t end, const vd *x)
{
    vd sum = {0};
    for (ptrdiff_t e = start; e < end; e++) sum += d->loadings[e] * x[d->terms[e]];
    return sum;
}

GI_INLINE void add_row(const gi_design *d, ptrdiff_t start, ptrdiff_t end, vd scale, vd *x)
{
    for (ptrdiff_t e = start; e < end; e++) x[d->terms[e]] += d->loadings[e] * scale;
}

/* Adds to a symmetric matrix the products of one part of a row with itself, or with a later part. */
GI_INLINE void add_products(const gi_design *d, ptrdiff_t start, ptrdiff_t end, ptrdiff_t other_start,
                            ptrdiff_t other_end, vd scale, vd *matrix)
{
    for (ptrdiff_t a = start; a < end; a++) {
        const int32_t *places = d->places + d->terms[a] * d->coefficients;
        const vd scaled = d->loadings[a] * scale;
        for (ptrdiff_t b = GI_MAX(a, other_start); b < other_end; b++)
            matrix[places[d->terms[b]]] += d->loadings[b] * scaled;
    }
}

/* What those products add to row' matrix row. */
GI_INLINE vd quadratic(const gi_design *d, ptrdiff_t start, ptrdiff_t end, ptrdiff_t other_start,
                       ptrdiff_t other_end, const vd *matrix)
{
    vd sum = {0};
    for (ptrdiff_t a = start; a < end; a++) {
        const int32_t *places = d->places + d->terms[a] * d->coefficients;
        for (ptrdiff_t b = GI_MAX(a, other_start); b < other_end; b++)
            sum += (a == b ? 1 : 2) * d->loadings[a] * d->loadings[b] * matrix[places[d->terms[b]]];
    }
    return sum;
}

/* ---- H = L D L', with a unit diagonal in L ---- */

typedef struct {
    const gi_design *design;
    vd *entries;     /* H, and then L */
    vd *reciprocals; /* 1 / D, or 0 for a coefficient that depends on the earlier ones */
} factor;

static void factorise(factor *h)
{
    const gi_design *d = h->design;
    for (ptrdiff_t j = 0; j < d->coefficients; j++) h->reciprocals[j] = DEPENDENT * h->entries[d->columns[j]];
    for (ptrdiff_t j = 0; j < d->coefficients; j++) {
        const vd pivot = h->entries[d->columns[j]];
        const vd reciprocal = h->reciprocals[j] = vd_select(pivot > h->reciprocals[j], 1 / pivot, (vd){0});
        for (ptrdiff_t a = d->columns[j] + 1; a < d->columns[j + 1]; a++) {
            const int32_t *places = d->places + d->rows[a] * d->coefficients;
            const vd multiplier = h->entries[a] * reciprocal;
            for (ptrdiff_t b = a; b < d->columns[j + 1]; b++) h->entries[places[d->rows[b]]] -= multiplier * h->entries[b];
            h->entries[a] = multiplier;
        }
    }
}

/* x = L^-1 x */
static void forward(const factor *h, vd *x)
{
    const gi_design *d = h->design;
    for (ptrdiff_t j = 0; j < d->coefficients; j++)
        for (ptrdiff_t a = d->columns[j] + 1; a < d->columns[j + 1]; a++) x[d->rows[a]] -= h->entries[a] * x[j];
}

/* x = L'^-1 D^-1 x. After `forward`, that solves H x = b. */
static void backward(const factor *h, vd *x)
{
    const gi_design *d = h->design;
    for (ptrdiff_t j = d->coefficients - 1; j >= 0; j--) {
        x[j] *= h->reciprocals[j];
        for (ptrdiff_t a = d->columns[j] + 1; a < d->columns[j + 1]; a++) x[j] -= h->entries[a] * x[d->rows[a]];
    }
}

/* a' H^-1 b, for a and b that went through `forward`. */
GI_INLINE vd inner(const factor *h, const vd *a, const vd *b)
{
    vd sum = {0};
    for (ptrdiff_t j = 0; j < h->design->coefficients; j++) sum += a[j] * b[j] * h->reciprocals[j];
    return sum;
}

/* Whether a row, after `forward`, needs a coefficient that the cells do not determine. */
GI_INLINE vd_mask undetermined(const factor *h, const vd *row)
{
    vd_mask found = {0};
    for (ptrdiff_t j = 0; j < h->design->coefficients; j++)
        found |= (h->reciprocals[j] == 0) & (vd_max(row[j], -row[j]) > UNDETERMINED);
    return found;
}

/* The entries of H^-1 that lie where L has one, by Takahashi's recurrence. */
static void invert(const factor *h, vd *inverse)
{
    const gi_design *d = h->design;
    for (ptrdiff_t j = d->coefficients - 1; j >= 0; j--) {
        const ptrdiff_t first = d->columns[j], end = d->columns[j + 1];
        inverse[first] = h->reciprocals[j];
        for (ptrdiff_t a = first + 1; a < end; a++) {
            const int32_t *places = d->places + d->rows[a] * d->coefficients;
            vd sum = {0};
            for (ptrdiff_t b = first + 1; b < end; b++) sum -= h->entries[b] * inverse[places[d->rows[b]]];
            inverse[a] = sum, inverse[first] -= h->entries[a] * sum;
        }
    }
}

#endif
