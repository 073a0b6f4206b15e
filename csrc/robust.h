/* The cell-by-cell part of an MRCNMF iteration. */
#ifndef GI_ROBUST_H
#define GI_ROBUST_H

#include "dispatch.h"

typedef struct {
    double penalty, next_penalty, threshold;
} gi_robust_step;

typedef struct {
    /* `work` comes in as J + multiplier, the multiplier being Lambda / penalty. Updates E and the
     * multiplier, and leaves in `work` the matrix whose singular values are to be shrunk next.
     * A NaN in x is a gap, which E absorbs at no cost. Returns ||J - model||^2. */
    double (*advance)(ptrdiff_t n, const gi_robust_step *step, const double *x, const double *model,
                      double *work, double *multiplier);
} gi_robust_kernels;

GI_DECLARE_KERNELS(robust)

#endif
