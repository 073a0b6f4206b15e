/* Whole-row passes that every imputation method starts and ends with. NaN is a gap. */
#ifndef GI_CELLS_H
#define GI_CELLS_H

#include "dispatch.h"

typedef struct {
    double sum, lowest, highest;
    ptrdiff_t count;
} gi_row_summary;

typedef struct {
    /* Summarise a row's observed cells, and add them to the columns' sums and counts. */
    gi_row_summary (*survey)(ptrdiff_t n, const double *row, double *column_sums,
                             double *column_counts);
    /* Clamp the fills to [lowest, highest] and put the observed cells back.
     * Returns how many gaps have no finite fill; those become NaN. */
    ptrdiff_t (*finish)(ptrdiff_t n, const double *row, double *filled, double lowest,
                        double highest);
} gi_cells_kernels;

GI_DECLARE_KERNELS(cells)

#endif
