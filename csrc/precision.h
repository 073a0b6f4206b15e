/* A normal given by its precision P, and the products with P that its kernels share.
 *
 * A full covariance has P = F F', with F upper triangular. A low-rank one has P = D - F F', with D
 * diagonal. A row r, less the mean, has the scores t = r F.
 */
#ifndef GI_PRECISION_H
#define GI_PRECISION_H

#include "dispatch.h"

enum {
    GI_GENE_TILE = 32, /* genes that share each matrix product */
    GI_PADDING = 64    /* a stride is a multiple of 16, with zeros up to a multiple of this */
};

/* Rows of a matrix. Row j is zero before column `starts[j]`, if that is given. */
typedef struct {
    const float *cells;
    ptrdiff_t rank, stride;
    const int32_t *starts;
} gi_factor;

typedef struct {
    ptrdiff_t columns, stride;
    const float *mean;
    gi_factor factor;
    const float *transposed; /* F' */
    const float *noise;      /* D; NULL for a full covariance */
    const float *matrix;     /* P itself, if few gaps are to be solved directly */
    const float *diagonal;   /* of P */
    const float *variances;  /* the diagonal of its inverse */
    /* by count of known cells: a gap's variance, over that of a lone gap */
    const float *inflation;
    /* by score: its square times this, and a row's weight, adds to the row's leverage */
    const float *leverages;
    /* a usual gene's squared distance for each cell, were it left out of the fit */
    double usual_distance;
    double spread_prior;     /* a gene's variance is estimated with so many more usual cells */

    /* Disjoint blocks of columns that genes lack whole. Over a block, P^-1 is G G', plus D^-1 if
     * any. */
    ptrdiff_t blocks;
    const int32_t *block_of; /* by column, or -1 */
    const int32_t *block_sizes;
    gi_factor block_factor;       /* G */
    const float *block_variances; /* by column, the diagonal of that inverse */
} gi_precision;

/* Genes x columns. Arrays "by gap" follow the gaps in row-major order. */
typedef struct {
    float *values;           /* a gap holds its fill so far, or NaN if it has none yet */
    const uint64_t *missing; /* a bit for each gap, in whole words for each row */
    const ptrdiff_t *first_gap;
} gi_rows;

#ifdef GI_ISA
#include "dense.h"
#include "simd_math.h"

/* Carves so many floats off `scratch`, which is NULL while only the size `used` is wanted. */
#define GI_TAKE(field, items) \
    (field) = scratch ? (void *)(scratch + used) : NULL, used += ((items) + 15) & -16

GI_INLINE ptrdiff_t gi_padded(ptrdiff_t count) { return (count + GI_PADDING - 1) & -GI_PADDING; }

/* `out` needs room for 4 more. */
GI_INLINE ptrdiff_t gi_list_gaps(const uint64_t *missing, ptrdiff_t columns, ptrdiff_t gene,
                                 int32_t *out)
{
    const ptrdiff_t words = (columns + 63) / 64;
    int32_t *end = out;
    for (ptrdiff_t w = 0; w < words; w++)
        end = gi_append_set_bits(end, 64 * w, missing[gene * words + w]);
    return end - out;
}

/* r = the row less the mean. Cells without a value get the mean of the others; returns whether
 * there were any. */
GI_INLINE int gi_centre(const gi_precision *p, const float *row, float *r)
{
    const ptrdiff_t m = p->columns;
    vf sum = {0};
    vf_mask unknown = {0};
    for (ptrdiff_t j = 0; j < m; j += VF) {
        const vf x =
            (j + VF <= m ? vf_load(row + j) : vf_load_first(row + j, m - j)) - vf_load(p->mean + j);
        sum += vf_nan_to_zero(x), unknown -= x != x;
        vf_store(r + j, x);
    }
    const float cold = vf_sum(__builtin_convertvector(unknown, vf));
    if (!cold) return 0;
    const vf level = vf_splat(vf_sum(sum) / GI_MAX(m - cold, 1));
    for (ptrdiff_t j = 0; j < m; j += VF)
        vf_store(r + j, vf_select(vf_load(r + j) == vf_load(r + j), vf_load(r + j), level));
    return 1;
}

/* scores = rows F, for so many rows. */
static inline void gi_scores(const gi_precision *p, ptrdiff_t count, const float *rows,
                             float *scores)
{
    const gi_factor *f = &p->factor;
    const ptrdiff_t step = p->noise ? f->rank : GI_PADDING;
    for (ptrdiff_t c = 0; c < f->rank; c += step)
        GI_SIBLING(dense).product_f32(count, GI_MIN(step, f->rank - c),
                                      p->noise ? p->columns : GI_MIN(c + step, p->columns), 1, rows,
                                      p->stride, f->cells + c, f->stride, scores + c, f->stride, 0);
}

/* t = the sum of the listed rows of `f`, which ascend, each times its weight. */
static inline void gi_sum_rows(const gi_factor *f, const int32_t *list, ptrdiff_t count,
                               const float *weights, float *t)
{
    enum { VECTORS = GI_PADDING / VF < 8 ? GI_PADDING / VF : 8 };
    ptrdiff_t reached = f->starts ? 0 : count;
    for (ptrdiff_t c = 0; c < f->rank; c += VECTORS * VF) {
        while (reached < count && f->starts[list[reached]] < c + VECTORS * VF) reached++;
        vf sums[VECTORS] = {{0}};
        for (ptrdiff_t i = 0; i < reached; i++) {
            const float *row = f->cells + list[i] * f->stride + c;
            GI_UNROLL for (int v = 0; v < VECTORS; v++)
                sums[v] += weights[i] * vf_load(row + v * VF);
        }
        GI_UNROLL for (int v = 0; v < VECTORS; v++) vf_store(t + c + v * VF, sums[v]);
    }
}

/* out[i] = the listed row i of `f`, times t. `out` needs room for 3 more. */
static inline void gi_dot_rows(const gi_factor *f, const int32_t *list, ptrdiff_t count,
                               const float *t, float *out)
{
    enum { GROUP = 4 };
    for (ptrdiff_t i = 0; i < count; i += GROUP) {
        const float *rows[GROUP];
        vf sums[GROUP][2] = {{{0}}};
        GI_UNROLL for (int r = 0; r < GROUP; r++)
            rows[r] = f->cells + list[GI_MIN(i + r, count - 1)] * f->stride;
        for (ptrdiff_t c = f->starts ? f->starts[list[i]] & -2 * VF : 0; c < f->rank; c += 2 * VF)
            GI_UNROLL for (int h = 0; h < 2; h++) {
                const vf x = vf_load(t + c + h * VF);
                GI_UNROLL for (int r = 0; r < GROUP; r++)
                    sums[r][h] += x * vf_load(rows[r] + c + h * VF);
            }
        vf totals[GROUP];
        GI_UNROLL for (int r = 0; r < GROUP; r++)
            totals[r] = i + r < count ? sums[r][0] + sums[r][1] : (vf){0};
        memset(out + i, 0, GROUP * sizeof(float));
        vf_add_four_sums(out + i, totals);
    }
}

/* out = (P r) at the listed columns, where r has the scores t and holds `own` there. */
GI_INLINE void gi_gradient(const gi_precision *p, const int32_t *list, ptrdiff_t count,
                           const float *own, const float *t, float *out)
{
    gi_dot_rows(&p->factor, list, count, t, out);
    for (ptrdiff_t i = 0; p->noise && i < count; i++) out[i] = p->noise[list[i]] * own[i] - out[i];
}

/* Of vectors that hold zeros up to a whole number of VF. */
GI_INLINE float gi_dot(ptrdiff_t count, const float *x, const float *y)
{
    vf sum = {0};
    for (ptrdiff_t i = 0; i < count; i += VF) sum += vf_load(x + i) * vf_load(y + i);
    return vf_sum(sum);
}

#endif
#endif
