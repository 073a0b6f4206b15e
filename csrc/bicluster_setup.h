/* Prepare a matrix for bicluster.h, one row at a time. NaN is a gap. */
#ifndef GI_BICLUSTER_SETUP_H
#define GI_BICLUSTER_SETUP_H

#include "dispatch.h"

typedef struct {
    /* The variance of the cells less the samples' levels; NaN if fewer than two are observed. */
    double (*variance)(const double *row, const double *levels, ptrdiff_t length);
    /* Writes (cell - level - one typical cell of the row) * scale, which leaves residues as they
     * were, but for the scale, and keeps their sums from cancelling. */
    void (*centre)(const double *row, const double *levels, ptrdiff_t length, double scale,
                   double *out);
} gi_bicluster_setup_kernels;

GI_DECLARE_KERNELS(bicluster_setup)

#endif
