/* What the rows next to a gene leave unexplained in the column of its gap.
 *
 * Rows often lie in the order of an array's spots or of the genome, so neighbours share smudges,
 * print tips and local biology that no covariance between samples describes.
 */
#ifndef GI_ADJACENT_H
#define GI_ADJACENT_H

#include "dispatch.h"

/* For each gap: the residuals one row and two rows away; their means over three ever wider windows;
 * and those up to three rows away, weighted by their correlation with the gene's own. */
enum { GI_ADJACENT_ESTIMATES = 6 };

/* A stretch of rows, which is all that any of its genes sees. */
typedef struct {
    ptrdiff_t genes, columns;
    const double *rows;      /* NaN marks the gaps */
    float *residuals;        /* genes x columns, in the model's sd; overwritten */
    const double *spreads;   /* by gene */
    const double *variances; /* by gap */
    float *estimates;        /* gaps x GI_ADJACENT_ESTIMATES */
} gi_stretch;

typedef struct {
    /* Scratch holds (genes + 1) (columns + 1) numbers. */
    void (*estimate)(const gi_stretch *stretch, float *scratch);
} gi_adjacent_kernels;

GI_DECLARE_KERNELS(adjacent)

#endif
