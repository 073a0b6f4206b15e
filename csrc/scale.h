/* Put values on the model's scale; core/scale.py has the formula. */
#ifndef GI_SCALE_H
#define GI_SCALE_H

#include "dispatch.h"

typedef struct {
    double per_cofactor; /* 0 for the linear scale */
    double centre, per_unit, farthest;
} gi_scaling;

typedef struct {
    /* NaN stays NaN. `values` is read up to a multiple of 8. */
    void (*transform)(const gi_scaling *scaling, ptrdiff_t count, const double *values, float *out);
} gi_scale_kernels;

GI_DECLARE_KERNELS(scale)

#endif
