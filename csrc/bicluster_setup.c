#include "bicluster_setup.h"

#include <math.h>

#include "simd.h"

/* The lower median of the first few observed cells: an outlier would round the others away. */
static double typical(const double *row, const double *levels, ptrdiff_t length)
{
    enum { FEW = 5 };
    double sorted[FEW] = {0};
    int count = 0;
    for (ptrdiff_t j = 0; j < length && count < FEW; j++) {
        double cell = row[j] - levels[j];
        if (isnan(cell)) continue;
        for (int k = 0; k < count; k++) {
            const double lower = GI_MIN(sorted[k], cell);
            cell = GI_MAX(sorted[k], cell), sorted[k] = lower;
        }
        sorted[count++] = cell;
    }
    return sorted[(count - 1) / 2];
}

static double variance(const double *row, const double *levels, ptrdiff_t length)
{
    const double middle = typical(row, levels, length);
    vd counts = {0}, sums = {0}, squares = {0};
    ptrdiff_t j = 0;
    for (; j + VD <= length; j += VD) {
        const vd cells = vd_load(row + j) - vd_load(levels + j) - middle;
        const vd seen = vd_nan_to_zero(cells);
        counts += vd_select(cells == cells, vd_splat(1), (vd){0});
        sums += seen, squares += seen * seen;
    }
    double count = vd_sum(counts), sum = vd_sum(sums), square = vd_sum(squares);
    for (; j < length; j++) {
        const double cell = row[j] - levels[j] - middle;
        if (!isnan(cell)) count++, sum += cell, square += cell * cell;
    }
    return count > 1 ? (square - sum * sum / count) / (count - 1) : NAN;
}

static void centre(const double *row, const double *levels, ptrdiff_t length, double scale,
                   double *restrict out)
{
    const double middle = typical(row, levels, length);
    for (ptrdiff_t j = 0; j < length; j++) out[j] = (row[j] - levels[j] - middle) * scale;
}

GI_DEFINE_KERNELS(bicluster_setup) = {variance, centre};
