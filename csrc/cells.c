#include "cells.h"

#include <float.h>
#include <math.h>

#include "simd.h"

/* Separate running extremes, so that no comparison waits for the one before. */
enum { CHAINS = 4 };
/* Cells to fetch ahead: short rows, or two read at once, mislead the processor's own guess. */
enum { AHEAD = 256 };

/* Running extremes, lane by lane. A NaN signals if the highest bit of its fraction is clear, so
 * `nan_bits` keeps the bits that every NaN so far has set. */
#define DEFINE_RANGE(V, LANES, DIGITS)                                              \
    typedef struct {                                                                \
        V lowest, highest;                                                          \
        V##_mask nan_bits;                                                          \
    } V##_range;                                                                    \
    GI_INLINE V##_range V##_empty_range(void)                                       \
    {                                                                               \
        return (V##_range){V##_splat(INFINITY), V##_splat(-INFINITY), ~(V##_mask){0}}; \
    }                                                                               \
    GI_INLINE void V##_widen(V##_range *range, V x)                                 \
    {                                                                               \
        range->lowest = V##_min(x, range->lowest);                                  \
        range->highest = V##_max(x, range->highest);                                \
        range->nan_bits &= (x == x) | (V##_mask)x;                                  \
    }                                                                               \
    GI_INLINE gi_extremes V##_joined(gi_extremes found, V##_range range)            \
    {                                                                               \
        for (int lane = 0; lane < LANES; lane++) {                                  \
            found.lowest = GI_MIN(range.lowest[lane], found.lowest);                \
            found.highest = GI_MAX(range.highest[lane], found.highest);             \
            found.signalling |= ~range.nan_bits[lane] >> (DIGITS - 2) & 1;          \
        }                                                                           \
        return found;                                                               \
    }
DEFINE_RANGE(vf, VF, FLT_MANT_DIG)
DEFINE_RANGE(vd, VD, DBL_MANT_DIG)

static const gi_extremes NO_CELLS = {INFINITY, -INFINITY, 0};

#define DEFINE_EXTREMES(V, T, LANES)                                                \
    static gi_extremes extremes_##V(ptrdiff_t count, const T *cells)                \
    {                                                                               \
        V##_range ranges[CHAINS];                                                   \
        GI_UNROLL for (int c = 0; c < CHAINS; c++) ranges[c] = V##_empty_range();   \
        ptrdiff_t j = 0;                                                            \
        for (; j + CHAINS * LANES <= count; j += CHAINS * LANES)                    \
            GI_UNROLL for (int c = 0; c < CHAINS; c++)                              \
                V##_widen(&ranges[c], V##_load(cells + j + c * LANES));             \
        for (; j < count; j++) V##_widen(&ranges[0], V##_copies(cells + j));        \
        gi_extremes found = NO_CELLS;                                               \
        GI_UNROLL for (int c = 0; c < CHAINS; c++) found = V##_joined(found, ranges[c]); \
        return found;                                                               \
    }

/* One cell in every lane, bit for bit: splat subtracts, which may quieten a signalling NaN. */
GI_INLINE vf vf_copies(const float *cell)
{
    int32_t bits;
    memcpy(&bits, cell, sizeof bits);
    return (vf)((vf_mask){0} | bits);
}

GI_INLINE vd vd_copies(const double *cell)
{
    int64_t bits;
    memcpy(&bits, cell, sizeof bits);
    return (vd)((vd_mask){0} | bits);
}

DEFINE_EXTREMES(vf, float, VF)
DEFINE_EXTREMES(vd, double, VD)

/* So many rows share each load and store of the ranges. */
enum { RANGE_ROWS = 8 };

#define DEFINE_COLUMN_RANGES(V, T, LANES)                                                      \
    GI_INLINE void V##_columns(int height, int width, ptrdiff_t columns, const T *values,      \
                               T *ranges)                                                      \
    {                                                                                          \
        V lowest = V##_load_first(ranges, width);                                              \
        V highest = V##_load_first(ranges + columns, width);                                   \
        V##_mask ones = V##_load_first(ranges + 2 * columns, width) == 1;                      \
        for (int i = 0; i < height; i++) {                                                     \
            const T *from = values + i * columns;                                              \
            const V x = width == LANES ? V##_load(from) : V##_load_first(from, width);         \
            lowest = V##_min(x, lowest), highest = V##_max(x, highest), ones |= x == 1;        \
        }                                                                                      \
        V##_store_first(ranges, lowest, width);                                                \
        V##_store_first(ranges + columns, highest, width);                                     \
        V##_store_first(ranges + 2 * columns, V##_select(ones, V##_splat(1), (V){0}), width);  \
    }                                                                                          \
    static void column_ranges_##V(ptrdiff_t rows, ptrdiff_t columns, const T *values, T *ranges) \
    {                                                                                          \
        for (ptrdiff_t i = 0; i < rows; i += RANGE_ROWS) {                                     \
            const int height = GI_MIN(RANGE_ROWS, rows - i);                                   \
            const T *band = values + i * columns;                                              \
            ptrdiff_t j = 0;                                                                   \
            for (; j + LANES <= columns; j += LANES)                                           \
                V##_columns(height, LANES, columns, band + j, ranges + j);                     \
            if (j < columns) V##_columns(height, columns - j, columns, band + j, ranges + j);  \
        }                                                                                      \
    }
DEFINE_COLUMN_RANGES(vf, float, VF)
DEFINE_COLUMN_RANGES(vd, double, VD)

GI_INLINE int64_t lane_total(vd_mask counts)
{
    int64_t total = 0;
    GI_UNROLL for (int lane = 0; lane < VD; lane++) total += counts[lane];
    return total;
}

/* Rows `first` to `first + height`, which share each load and store of the columns' tallies.
 * A comparison gives -1 where it holds, so subtracting it counts. */
GI_INLINE void survey_rows(ptrdiff_t first, int height, ptrdiff_t columns, const double *values,
                           gi_tallies out, vd_range *range)
{
    vd sums[2] = {{0}};
    vd_mask counts[2] = {{0}};
    const ptrdiff_t whole = columns - columns % VD;
    values += first * columns;
    for (ptrdiff_t j = 0; j < whole; j += VD) {
        vd column_sums = vd_load(out.column_sums + j);
        vd_mask column_counts = (vd_mask)vu_load(out.column_counts + j);
        GI_UNROLL for (int i = 0; i < height; i++) {
            __builtin_prefetch(values + height * (columns + j) + i * VD + AHEAD);
            const vd x = vd_load(values + i * columns + j), value = vd_nan_to_zero(x);
            vd_widen(range, x);
            sums[i] += value, column_sums += value;
            counts[i] -= x == x, column_counts -= x == x;
        }
        vd_store(out.column_sums + j, column_sums);
        vu_store(out.column_counts + j, (vu)column_counts);
    }
    GI_UNROLL for (int i = 0; i < height; i++) {
        double sum = vd_sum(sums[i]);
        int64_t count = lane_total(counts[i]);
        for (ptrdiff_t j = whole; j < columns; j++) {
            const vd x = vd_copies(values + i * columns + j);
            const double value = vd_nan_to_zero(x)[0];
            vd_widen(range, x);
            sum += value, out.column_sums[j] += value;
            count -= (x == x)[0], out.column_counts[j] -= (x == x)[0];
        }
        out.row_means[first + i] = sum / count, out.row_counts[first + i] = count;
    }
}

static gi_extremes survey(ptrdiff_t rows, ptrdiff_t columns, const double *values, gi_tallies out)
{
    vd_range range = vd_empty_range();
    for (ptrdiff_t i = 0; i + 1 < rows; i += 2) survey_rows(i, 2, columns, values, out, &range);
    if (rows % 2) survey_rows(rows - 1, 1, columns, values, out, &range);
    return vd_joined(NO_CELLS, range);
}

GI_INLINE vd squared_deviation(vd x, vd centre)
{
    const vd deviation = vd_nan_to_zero(x - centre);
    return deviation * deviation;
}

static void row_squares(ptrdiff_t rows, ptrdiff_t columns, const double *values,
                        const double *centres, double *squares)
{
    for (ptrdiff_t i = 0; i < rows; i++, values += columns) {
        const vd centre = vd_splat(centres[i]);
        vd sums = {0};
        ptrdiff_t j = 0;
        for (; j + VD <= columns; j += VD) sums += squared_deviation(vd_load(values + j), centre);
        double sum = vd_sum(sums);
        for (; j < columns; j++) sum += squared_deviation(vd_copies(values + j), centre)[0];
        squares[i] = sum;
    }
}

static void column_squares(ptrdiff_t rows, ptrdiff_t columns, const double *values,
                           const double *centres, double *squares)
{
    for (ptrdiff_t i = 0; i < rows; i++, values += columns) {
        ptrdiff_t j = 0;
        for (; j + VD <= columns; j += VD) {
            const vd added = squared_deviation(vd_load(values + j), vd_load(centres + j));
            vd_store(squares + j, vd_load(squares + j) + added);
        }
        for (; j < columns; j++)
            squares[j] += squared_deviation(vd_copies(values + j), vd_copies(centres + j))[0];
    }
}

/* NaN passes through. */
GI_INLINE vd clamped(vd x, double lowest, double highest)
{
    return vd_min(vd_splat(highest), vd_max(vd_splat(lowest), x));
}

GI_INLINE vd finished(vd x, vd fill, double lowest, double highest, vd_mask *unfilled)
{
    fill += fill - fill; /* infinity becomes NaN */
    fill = vd_select(x == x, x, clamped(fill, lowest, highest));
    *unfilled -= fill != fill;
    return fill;
}

static ptrdiff_t finish(ptrdiff_t count, const double *cells, double *filled, double lowest,
                        double highest)
{
    vd_mask unfilled = {0};
    ptrdiff_t j = 0;
    for (; j + VD <= count; j += VD) {
        const vd x = vd_load(cells + j), fill = vd_load(filled + j);
        vd_store(filled + j, finished(x, fill, lowest, highest, &unfilled));
    }
    if (j < count) {
        /* The lanes past the end load as observed zeros, so they are not counted. */
        const int left = count - j;
        const vd x = vd_load_first(cells + j, left), fill = vd_load_first(filled + j, left);
        vd_store_first(filled + j, finished(x, fill, lowest, highest, &unfilled), left);
    }
    return lane_total(unfilled);
}

static void fill_rows(ptrdiff_t rows, ptrdiff_t columns, const double *values, const double *levels,
                      double *filled)
{
    for (ptrdiff_t i = 0; i < rows; i++, values += columns, filled += columns) {
        const vd level = vd_splat(levels[i]);
        ptrdiff_t j = 0;
        for (; j + VD <= columns; j += VD) {
            __builtin_prefetch(values + j + AHEAD), __builtin_prefetch(filled + j + AHEAD, 1);
            const vd x = vd_load(values + j);
            vd_store(filled + j, vd_select(x == x, x, level));
        }
        if (j < columns) {
            const vd x = vd_load_first(values + j, columns - j);
            vd_store_first(filled + j, vd_select(x == x, x, level), columns - j);
        }
    }
}

GI_DEFINE_KERNELS(cells) = {
    .extremes_vf = extremes_vf,
    .extremes_vd = extremes_vd,
    .column_ranges_vf = column_ranges_vf,
    .column_ranges_vd = column_ranges_vd,
    .survey = survey,
    .row_squares = row_squares,
    .column_squares = column_squares,
    .finish = finish,
    .fill_rows = fill_rows,
};
