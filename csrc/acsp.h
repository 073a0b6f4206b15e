/* A class's mean and standard deviation for each gene, with outliers left out by ACSP. */
#ifndef GI_ACSP_H
#define GI_ACSP_H

#include "dispatch.h"

/* Genes that are worked on together, one to a vector lane. */
enum { GI_ACSP_GENES = 8 };

/* The doubles of scratch that `trim` needs for n values. */
static inline ptrdiff_t gi_acsp_scratch(ptrdiff_t n)
{
    return 6 * (n + 1) * GI_ACSP_GENES;
}

typedef struct {
    /* `values` is [n][GI_ACSP_GENES], with no gaps, and 2 <= keep <= n. Each value becomes 1 if it
     * is kept and 0 if not, unless all are. `summary` gets four rows: the mean and sd of the values
     * kept, and of all. Scratch starts on a cache line. */
    void (*trim)(ptrdiff_t n, ptrdiff_t keep, double *values, double *summary, double *scratch);
} gi_acsp_kernels;

GI_DECLARE_KERNELS(acsp)

#endif
