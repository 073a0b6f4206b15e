/* The passes over a matrix that every method starts and ends with. NaN is a gap. */
#ifndef GI_CELLS_H
#define GI_CELLS_H

#include "dispatch.h"

/* With no observed cell, lowest is +infinity and highest is -infinity. */
typedef struct {
    double lowest, highest;
    int signalling; /* whether a NaN is a signalling one */
} gi_extremes;

typedef struct {
    gi_extremes (*extremes_vf)(ptrdiff_t n, const float *cells);
    gi_extremes (*extremes_vd)(ptrdiff_t n, const double *cells);
    /* Sum and count each row's observed cells, add them to the columns' sums and counts, and put
     * the lowest and the highest in `range`. */
    void (*survey)(ptrdiff_t rows, ptrdiff_t n, const double *values, double *row_sums,
                   ptrdiff_t *row_counts, double *column_sums, double *column_counts,
                   double *range);
    /* Clamp the fills to [lowest, highest] and put the observed cells back.
     * Returns how many gaps have no finite fill; those become NaN. */
    ptrdiff_t (*finish)(ptrdiff_t n, const double *row, double *filled, double lowest,
                        double highest);
    /* Copy the rows, with each one's level in its gaps. */
    void (*fill_rows)(ptrdiff_t rows, ptrdiff_t n, const double *values, const double *levels,
                      double *filled);
} gi_cells_kernels;

GI_DECLARE_KERNELS(cells)

#endif
