/* Conditioning a normal through its precision P: the gaps u of a gene have covariance (P_uu)^-1,
 * and mean -(P_uu)^-1 b_u, where b = P r and r is the gene's deviation with zeros in the gaps. */
#ifndef GI_GAP_BLOCK_H
#define GI_GAP_BLOCK_H

#include "dense.h"
#include "simd.h"

/* Up to this size the sweep's simple loop beats the blocked factorisation. */
enum { GI_LARGEST_SWEEP = 40 };

/* The row stride of a block; its padding is zero. */
GI_INLINE ptrdiff_t gi_block_stride(ptrdiff_t count) { return (count + VD - 1) & -VD; }

GI_INLINE ptrdiff_t gi_list_gaps(ptrdiff_t columns, const double *row, int32_t *gaps)
{
    ptrdiff_t count = 0;
    for (ptrdiff_t j = 0; j < columns; j++) gaps[count] = j, count += row[j] != row[j];
    return count;
}

/* Sweeping every pivot of a symmetric matrix leaves minus its inverse. */
GI_INLINE int gi_sweep(ptrdiff_t count, const int vectors, double *block)
{
    vd lane;
    GI_UNROLL for (int i = 0; i < VD; i++) lane[i] = i;
    for (ptrdiff_t k = 0; k < count; k++) {
        double *pivot_row = block + k * vectors * VD, column[GI_LARGEST_SWEEP];
        if (!(pivot_row[k] > 0)) return 1;
        const double reciprocal = 1 / pivot_row[k];
        vd scaled[GI_LARGEST_SWEEP / VD], keep[GI_LARGEST_SWEEP / VD];
        for (int v = 0; v < vectors; v++) {
            const vd values = vd_load(pivot_row + v * VD);
            const vd_mask at_pivot = lane == (double)(k - v * VD);
            vd_store(column + v * VD, values);
            scaled[v] = vd_select(at_pivot, vd_splat(-1), values) * reciprocal;
            keep[v] = vd_select(at_pivot, (vd){0}, vd_splat(1));
        }
        for (ptrdiff_t i = 0; i < count; i++)
            for (int v = 0; v < vectors; v++) {
                double *cells = block + (i * vectors + v) * VD;
                vd_store(cells, vd_load(cells) * keep[v] - column[i] * scaled[v]);
            }
        for (int v = 0; v < vectors; v++) vd_store(pivot_row + v * VD, scaled[v]);
    }
    for (ptrdiff_t i = 0; i < count * vectors * VD; i += VD) vd_store(block + i, -vd_load(block + i));
    return 0;
}

/* block = (P_uu)^-1, with 2 count^2 numbers of scratch. If rounding has left P_uu indefinite, the
 * block is the inverse of its diagonal. */
static void gi_gap_covariance(const double *precision, ptrdiff_t ld, const int32_t *gaps,
                              ptrdiff_t count, double *block, double *scratch)
{
    const ptrdiff_t stride = gi_block_stride(count);
    for (ptrdiff_t i = 0; i < count; i++) {
        const double *row = precision + gaps[i] * ld;
        vd_store(block + (i + 1) * stride - VD, (vd){0});
        for (ptrdiff_t j = 0; j < count; j++) block[i * stride + j] = row[gaps[j]];
    }
    int failed;
    if (stride == VD) failed = gi_sweep(count, 1, block);
    else if (stride == 2 * VD) failed = gi_sweep(count, 2, block);
    else if (stride == 3 * VD) failed = gi_sweep(count, 3, block);
    else if (stride == 4 * VD) failed = gi_sweep(count, 4, block);
    else if (count <= GI_LARGEST_SWEEP) failed = gi_sweep(count, stride / VD, block);
    else if (!(failed = GI_SIBLING(dense).cholesky_f64(count, 0, block, stride)))
        GI_SIBLING(dense).invert_factored_f64(count, block, stride, scratch);
    if (!failed) return;
    memset(block, 0, count * stride * sizeof *block);
    for (ptrdiff_t i = 0; i < count; i++) block[i * stride + i] = 1 / precision[gaps[i] * (ld + 1)];
}

/* means = -block b_u; it is written to the end of the stride. */
GI_INLINE void gi_gap_means(const double *block, const int32_t *gaps, ptrdiff_t count,
                            const double *b, double *means)
{
    const ptrdiff_t stride = gi_block_stride(count);
    for (ptrdiff_t j = 0; j < stride; j += VD) {
        vd sum = {0};
        for (ptrdiff_t i = 0; i < count; i++) sum -= b[gaps[i]] * vd_load(block + i * stride + j);
        vd_store(means + j, sum);
    }
}

#endif
