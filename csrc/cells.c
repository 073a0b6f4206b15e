#include "cells.h"

#include <math.h>

#include "simd.h"

static gi_row_summary survey(ptrdiff_t n, const double *row, double *column_sums,
                             double *column_counts)
{
    vd sum = {0}, count = {0}, lowest = vd_splat(INFINITY), highest = vd_splat(-INFINITY);
    ptrdiff_t j = 0;
    for (; j + VD <= n; j += VD) {
        const vd x = vd_load(row + j), value = vd_nan_to_zero(x);
        const vd seen = vd_select(x == x, vd_splat(1), (vd){0});
        sum += value, count += seen;
        lowest = vd_min(x, lowest), highest = vd_max(x, highest);
        vd_store(column_sums + j, vd_load(column_sums + j) + value);
        vd_store(column_counts + j, vd_load(column_counts + j) + seen);
    }
    gi_row_summary summary = {vd_sum(sum), INFINITY, -INFINITY, vd_sum(count)};
    for (int lane = 0; lane < VD; lane++) {
        summary.lowest = GI_MIN(lowest[lane], summary.lowest);
        summary.highest = GI_MAX(highest[lane], summary.highest);
    }
    for (; j < n; j++) {
        const double x = row[j], value = vd_nan_to_zero(vd_splat(x))[0];
        summary.sum += value, summary.count += x == x;
        summary.lowest = GI_MIN(x, summary.lowest), summary.highest = GI_MAX(x, summary.highest);
        column_sums[j] += value, column_counts[j] += x == x;
    }
    return summary;
}

static ptrdiff_t finish(ptrdiff_t n, const double *row, double *filled, double lowest,
                        double highest)
{
    vd_mask unfilled = {0};
    for (ptrdiff_t j = 0; j < n; j += VD) {
        const int lanes = GI_MIN(VD, n - j);
        const vd x = vd_load_first(row + j, lanes);
        vd fill = vd_load_first(filled + j, lanes);
        fill += fill - fill; /* infinity becomes NaN, which the clamp lets through */
        fill = vd_select(x == x, x, vd_min(vd_splat(highest), vd_max(vd_splat(lowest), fill)));
        unfilled -= fill != fill;
        vd_store_first(filled + j, fill, lanes);
    }
    ptrdiff_t total = 0;
    for (int lane = 0; lane < VD; lane++) total += unfilled[lane];
    return total;
}

GI_DEFINE_KERNELS(cells) = {survey, finish};
