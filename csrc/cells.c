#include "cells.h"

#include <float.h>
#include <math.h>

#include "simd.h"

/* Separate running extremes, so that no comparison waits for the one before. */
enum { CHAINS = 4 };

/* A NaN signals if the highest bit of its fraction is clear. The last step is padded with NaN. */
#define DEFINE_EXTREMES(V, T, LANES, DIGITS)                                              \
    static gi_extremes extremes_##V(ptrdiff_t n, const T *cells)                          \
    {                                                                                     \
        enum { STEP = CHAINS * LANES };                                                   \
        const ptrdiff_t whole = n - n % STEP;                                             \
        T last[STEP];                                                                     \
        for (int i = 0; i < STEP; i++) last[i] = whole + i < n ? cells[whole + i] : NAN;  \
        V lowest[CHAINS], highest[CHAINS];                                                \
        V##_mask clear_bits = {0};                                                        \
        for (int c = 0; c < CHAINS; c++)                                                  \
            lowest[c] = V##_splat(INFINITY), highest[c] = V##_splat(-INFINITY);           \
        for (ptrdiff_t j = 0; j < n; j += STEP) {                                         \
            const T *from = j < whole ? cells + j : last;                                 \
            GI_UNROLL for (int c = 0; c < CHAINS; c++) {                                  \
                const V x = V##_load(from + c * LANES);                                   \
                lowest[c] = V##_min(x, lowest[c]), highest[c] = V##_max(x, highest[c]);   \
                clear_bits |= (x != x) & ~(V##_mask)x;                                    \
            }                                                                             \
        }                                                                                 \
        gi_extremes found = {INFINITY, -INFINITY, 0};                                     \
        for (int lane = 0; lane < LANES; lane++) {                                        \
            found.signalling |= clear_bits[lane] >> (DIGITS - 2) & 1;                     \
            for (int c = 0; c < CHAINS; c++) {                                            \
                found.lowest = GI_MIN(lowest[c][lane], found.lowest);                     \
                found.highest = GI_MAX(highest[c][lane], found.highest);                  \
            }                                                                             \
        }                                                                                 \
        return found;                                                                     \
    }
DEFINE_EXTREMES(vf, float, VF, FLT_MANT_DIG)
DEFINE_EXTREMES(vd, double, VD, DBL_MANT_DIG)

static void survey(ptrdiff_t rows, ptrdiff_t n, const double *values, double *row_sums,
                   ptrdiff_t *row_counts, double *column_sums, double *column_counts,
                   double *range)
{
    vd lowest = vd_splat(INFINITY), highest = vd_splat(-INFINITY);
    for (ptrdiff_t i = 0; i < rows; i++) {
        const double *row = values + i * n;
        vd sums = {0}, counts = {0};
        ptrdiff_t j = 0;
        for (; j + VD <= n; j += VD) {
            const vd x = vd_load(row + j), value = vd_nan_to_zero(x);
            const vd seen = vd_select(x == x, vd_splat(1), (vd){0});
            sums += value, counts += seen;
            lowest = vd_min(x, lowest), highest = vd_max(x, highest);
            vd_store(column_sums + j, vd_load(column_sums + j) + value);
            vd_store(column_counts + j, vd_load(column_counts + j) + seen);
        }
        double sum = vd_sum(sums), count = vd_sum(counts);
        for (; j < n; j++) {
            const vd x = vd_splat(row[j]);
            const double value = vd_nan_to_zero(x)[0];
            const double seen = vd_select(x == x, vd_splat(1), (vd){0})[0];
            sum += value, count += seen;
            lowest = vd_min(x, lowest), highest = vd_max(x, highest);
            column_sums[j] += value, column_counts[j] += seen;
        }
        row_sums[i] = sum, row_counts[i] = count;
    }
    range[0] = INFINITY, range[1] = -INFINITY;
    for (int lane = 0; lane < VD; lane++)
        range[0] = GI_MIN(lowest[lane], range[0]), range[1] = GI_MAX(highest[lane], range[1]);
}

GI_INLINE vd finished(vd x, vd fill, double lowest, double highest, vd_mask *unfilled)
{
    fill += fill - fill; /* infinity becomes NaN, which the clamp lets through */
    fill = vd_select(x == x, x, vd_min(vd_splat(highest), vd_max(vd_splat(lowest), fill)));
    *unfilled -= fill != fill;
    return fill;
}

static ptrdiff_t finish(ptrdiff_t n, const double *row, double *filled, double lowest,
                        double highest)
{
    vd_mask unfilled = {0};
    ptrdiff_t j = 0;
    for (; j + VD <= n; j += VD) {
        const vd x = vd_load(row + j), fill = vd_load(filled + j);
        vd_store(filled + j, finished(x, fill, lowest, highest, &unfilled));
    }
    if (j < n) {
        const vd x = vd_load_first(row + j, n - j), fill = vd_load_first(filled + j, n - j);
        vd_store_first(filled + j, finished(x, fill, lowest, highest, &unfilled), n - j);
    }
    ptrdiff_t total = 0;
    for (int lane = 0; lane < VD; lane++) total += unfilled[lane];
    return total;
}

static void fill_rows(ptrdiff_t rows, ptrdiff_t n, const double *values, const double *levels,
                      double *filled)
{
    for (ptrdiff_t i = 0; i < rows; i++, values += n, filled += n) {
        const vd level = vd_splat(levels[i]);
        ptrdiff_t j = 0;
        for (; j + VD <= n; j += VD) {
            const vd x = vd_load(values + j);
            vd_store(filled + j, vd_select(x == x, x, level));
        }
        if (j < n) {
            const vd x = vd_load_first(values + j, n - j);
            vd_store_first(filled + j, vd_select(x == x, x, level), n - j);
        }
    }
}

GI_DEFINE_KERNELS(cells) = {extremes_vf, extremes_vd, survey, finish, fill_rows};
