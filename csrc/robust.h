/* The steps of an MRCNMF iteration that are not products. */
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
    /* One pass of non-negative coordinate descent over the `rank` rows of `factor`, each n long.
     * It uses up `target`. `bounded` keeps the length of each row within 1. */
    void (*descend_rows)(ptrdiff_t rank, ptrdiff_t n, double *factor, double *target,
                         const double *gram, int bounded);
} gi_robust_kernels;

GI_DECLARE_KERNELS(robust)

#endif
