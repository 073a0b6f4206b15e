#include "robust.h"

#include <math.h>

#include "dense.h"
#include "simd.h"

/* Rows whose slopes come from one product, so that the factor is read once for all of them. */
enum { GROUP = 6 };

static double advance(ptrdiff_t n, const gi_robust_step *step, const double *x, const double *model,
                      double *work, double *multiplier)
{
    const double next = step->next_penalty, ratio = step->penalty / next, share = 1 / (1 + next);
    const vd bound = vd_splat(step->threshold);
    vd apart = {0};
    for (ptrdiff_t i = 0; i < n; i += VD) {
        const int lanes = GI_MIN(VD, n - i);
        const vd p = vd_load_first(model + i, lanes), t = vd_load_first(work + i, lanes);
        const vd j = t - vd_load_first(multiplier + i, lanes), pull = ratio * (t - p);
        const vd miss = vd_nan_to_zero(vd_load_first(x + i, lanes) - j);
        const vd x_less_e = j + vd_max(vd_min(miss, bound), -bound);
        apart += (j - p) * (j - p);
        vd_store_first(multiplier + i, pull, lanes);
        vd_store_first(work + i, share * (x_less_e + next * (p - pull)), lanes);
    }
    return vd_sum(apart);
}

/* `slope` is as it stood before `earlier` rows changed, by `changes`. It is replaced by this row's
 * own change. Returns the row's squared length. */
static double descend_row(ptrdiff_t n, double *row, double *slope, const double *changes,
                          const double *couplings, ptrdiff_t earlier, double step)
{
    vd squares = {0};
    for (ptrdiff_t i = 0; i < n; i += VD) {
        const int lanes = GI_MIN(VD, n - i);
        vd rest = vd_load_first(slope + i, lanes);
        for (ptrdiff_t l = 0; l < earlier; l++)
            rest -= couplings[l] * vd_load_first(changes + l * n + i, lanes);
        const vd old = vd_load_first(row + i, lanes), next = vd_max(old + step * rest, (vd){0});
        squares += next * next;
        vd_store_first(row + i, next, lanes);
        vd_store_first(slope + i, next - old, lanes);
    }
    return vd_sum(squares);
}

static void descend_rows(ptrdiff_t rank, ptrdiff_t n, double *factor, double *target,
                         const double *gram, int bounded)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    for (ptrdiff_t top = 0; top < rank; top += GROUP) {
        const ptrdiff_t rows = GI_MIN(GROUP, rank - top);
        dense->product_f64(rows, n, rank, -1, gram + top * rank, rank, factor, n, target + top * n, n,
                           GI_ACCUMULATE);
        for (ptrdiff_t k = top; k < top + rows; k++) {
            double *row = factor + k * n, *slope = target + k * n;
            const double pivot = gram[k * rank + k];
            const double squares = descend_row(n, row, slope, target + top * n, gram + k * rank + top,
                                               k - top, pivot > 1e-12 ? 1 / pivot : 0);
            if (bounded && squares > 1) {
                dense->axpy_f64(n, 1 / sqrt(squares) - 1, row, slope);
                dense->axpy_f64(n, 1 / sqrt(squares) - 1, row, row);
            }
        }
    }
}

GI_DEFINE_KERNELS(robust) = {advance, descend_rows};
