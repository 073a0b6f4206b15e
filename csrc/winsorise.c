#include "winsorise.h"

#include <math.h>

#include "simd.h"

/* An outlier widens the first bounds, so they are drawn again. More rounds would wear away the
 * markers of a small class. */
enum { ROUNDS = 2 };

/* Clip in place, and give the mean and sd of what is observed, from sums about `origin`. */
GI_INLINE void moments(ptrdiff_t n, double *x, double low, double high, double origin, double *mean,
                       double *sd)
{
    vd count = {0}, sum = {0}, squares = {0};
    for (ptrdiff_t i = 0; i < n; i += VD) {
        /* Both max and min pass on a NaN in their second argument. */
        const vd v = vd_min(vd_splat(high), vd_max(vd_splat(low), vd_load(x + i)));
        const vd d = vd_nan_to_zero(v - origin);
        count += vd_select(v == v, vd_splat(1), (vd){0}), sum += d, squares += d * d;
        vd_store(x + i, v);
    }
    const double seen = GI_MAX(vd_sum(count), 1), shift = vd_sum(sum) / seen;
    *mean = origin + shift, *sd = sqrt(GI_MAX(vd_sum(squares) / seen - shift * shift, 0));
}

static void standardise(ptrdiff_t n, double *x, double limit, float *z, double *summary)
{
    ptrdiff_t first = 0;
    while (first < n && isnan(x[first])) first++;
    vd_store(x + n, vd_splat(NAN));
    /* Measuring from one of the values makes equal values give an sd of exactly zero. */
    double mean, sd;
    moments(n, x, -INFINITY, INFINITY, first < n ? x[first] : 0, &mean, &sd);
    double low = -INFINITY, high = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        low = GI_MAX(low, mean - limit * sd), high = GI_MIN(high, mean + limit * sd);
        moments(n, x, low, high, mean, &mean, &sd);
    }
    summary[GI_LOW] = low, summary[GI_HIGH] = high;
    summary[GI_MEAN] = mean, summary[GI_SD] = sd;
    const double scale = sd > 0 ? 1 / sd : 0;
    for (ptrdiff_t i = 0; i < n; i += VD) vd_store(x + i, vd_nan_to_zero(vd_load(x + i) - mean) * scale);
    for (ptrdiff_t i = 0; i < n; i++) z[i] = x[i];
}

GI_DEFINE_KERNELS(winsorise) = {standardise};
