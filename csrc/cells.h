/* The passes over a matrix that methods start and end with. NaN is a gap. Matrices are row-major,
 * the caller owns every array, and no output may overlap an input. */
#ifndef GI_CELLS_H
#define GI_CELLS_H

#include <stdint.h>

#include "dispatch.h"

/* With no observed cell, lowest is +infinity and highest is -infinity. */
typedef struct {
    double lowest, highest;
    int signalling; /* whether a NaN is a signalling one */
} gi_extremes;

/* Of the observed cells. The rows' are written, and a row with none has the mean NaN. The columns'
 * are added to. */
typedef struct {
    double *row_means, *column_sums;
    int64_t *row_counts, *column_counts;
} gi_tallies;

typedef struct {
    gi_extremes (*extremes_vf)(ptrdiff_t count, const float *cells);
    gi_extremes (*extremes_vd)(ptrdiff_t count, const double *cells);
    /* `ranges` is 3 x columns. Its first row is lowered to each column's lowest cell, its second is
     * raised to the highest, and its third is set to 1 where the column holds a 1. */
    void (*column_ranges_vf)(ptrdiff_t rows, ptrdiff_t columns, const float *values, float *ranges);
    void (*column_ranges_vd)(ptrdiff_t rows, ptrdiff_t columns, const double *values,
                             double *ranges);
    /* The extremes and the tallies, in one pass. */
    gi_extremes (*survey)(ptrdiff_t rows, ptrdiff_t columns, const double *values, gi_tallies out);
    /* squares[i] = the sum of (x - centres[i])^2 over the observed cells x of row i. */
    void (*row_squares)(ptrdiff_t rows, ptrdiff_t columns, const double *values,
                        const double *centres, double *squares);
    /* The same by column, added to `squares`. */
    void (*column_squares)(ptrdiff_t rows, ptrdiff_t columns, const double *values,
                           const double *centres, double *squares);
    /* Clamp the fills to [lowest, highest] and put the observed cells back.
     * Returns how many gaps have no finite fill; those become NaN. */
    ptrdiff_t (*finish)(ptrdiff_t count, const double *cells, double *filled, double lowest,
                        double highest);
    /* Copy the rows, with levels[i] in the gaps of row i. */
    void (*fill_rows)(ptrdiff_t rows, ptrdiff_t columns, const double *values, const double *levels,
                      double *filled);
} gi_cells_kernels;

GI_DECLARE_KERNELS(cells)

#endif
