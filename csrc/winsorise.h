/* Standardise a gene after pulling its extreme values in. */
#ifndef GI_WINSORISE_H
#define GI_WINSORISE_H

#include "dispatch.h"

/* The rows of a summary: the bounds, and the mean and sd of the values once within them. */
enum { GI_LOW, GI_HIGH, GI_MEAN, GI_SD, GI_SUMMARY_ROWS };

typedef struct {
    /* Clip the n values to `limit` sds from their mean, and write them to z with mean 0 and sd 1.
     * NaN is a gap, and becomes 0, as do all values of a constant gene. `x` is used up, and has
     * room for 8 more values. */
    void (*standardise)(ptrdiff_t n, double *x, double limit, float *z, double *summary);
} gi_winsorise_kernels;

GI_DECLARE_KERNELS(winsorise)

#endif
