/* The step of an MRCNMF iteration that is no product. */
#ifndef GI_ROBUST_H
#define GI_ROBUST_H

#include "dispatch.h"

typedef struct {
    double penalty, next_penalty, threshold;
} gi_robust_step;

typedef struct {
    /* `work` comes in as J, and the multiplier is Lambda / penalty. Updates E and the multiplier,
     * and leaves in `work` the matrix whose singular values are to be shrunk next.
     * A NaN in x is a gap, which E absorbs at no cost. Returns ||J - model||^2. */
    double (*advance)(ptrdiff_t n, const gi_robust_step *step, const double *x, const double *model,
                      double *work, double *multiplier);
    /* Huber's loss of x - model, in which a gap costs nothing. */
    double (*huber)(ptrdiff_t n, double threshold, const double *x, const double *model);
} gi_robust_kernels;

GI_DECLARE_KERNELS(robust)

#endif
