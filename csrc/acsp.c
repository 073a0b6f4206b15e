#include "acsp.h"

#include <math.h>

#include "simd.h"
#include "simd_math.h"

/* Strengths this close to the greatest are tied, and the earliest sample wins. */
#define TIE 1e-9

GI_INLINE vd magnitude(vd x) { return vd_max(x, -x); }

/* The mean and sd of the `count` values whose `kept` is 1. */
static void moments(ptrdiff_t n, const vd *x, const vd *kept, double count, vd origin, vd *mean, vd *sd)
{
    /* Measuring from one of the values makes equal values give an sd of exactly zero. */
    vd sum = {0}, squares = {0};
    for (ptrdiff_t i = 0; i < n; i++) sum += kept[i] * (x[i] - origin);
    *mean = origin + sum / count;
    for (ptrdiff_t i = 0; i < n; i++) squares += kept[i] * (x[i] - *mean) * (x[i] - *mean);
    *sd = vd_sqrt(squares / (count - 1));
}

/* Batcher's merge exchange: its comparisons do not depend on the data, so lanes sort together. */
static void sort(ptrdiff_t n, vd *x, vd *tag)
{
    ptrdiff_t top = 1;
    while (2 * top < n) top *= 2;
    for (ptrdiff_t p = top; p > 0; p /= 2)
        for (ptrdiff_t q = top, start = 0, d = p; q >= p; d = q - p, q /= 2, start = p)
            for (ptrdiff_t run = start; run < n - d; run += 2 * p)
                for (ptrdiff_t i = run; i < GI_MIN(run + p, n - d); i++) {
                    const vd a = x[i], b = x[i + d], tag_a = tag[i], tag_b = tag[i + d];
                    x[i] = vd_min(a, b), x[i + d] = vd_max(a, b);
                    tag[i] = vd_select(b < a, tag_b, tag_a), tag[i + d] = vd_select(b < a, tag_a, tag_b);
                }
}

/* The strength of sorted value j. Its `keep` nearest values are a run, and the heaviest run. */
GI_INLINE vd strength(ptrdiff_t n, ptrdiff_t keep, const vd *sorted, ptrdiff_t j, vd rate, vd *before)
{
    const ptrdiff_t first = GI_MAX(0, j - keep + 1), end = GI_MIN(n, j + keep);
    const vd own = sorted[j];
    vd total = {0}, best = {0};
    for (ptrdiff_t k = first; k < end; k++) {
        const vd d = sorted[k] - own;
        before[k] = total;
        total += vd_exp2(vd_max(rate * d * d, vd_splat(-1000)));
        if (k >= first + keep - 1) best = vd_max(best, total - before[k - keep + 1]);
    }
    return best;
}

static vd strongest(ptrdiff_t n, ptrdiff_t keep, const vd *sorted, const vd *place, vd sd,
                    vd *strengths, vd *scratch)
{
    const vd rate = -0.5 * M_LOG2E / vd_max(sd * sd, vd_splat(1e-300));
    vd greatest = {0}, earliest = vd_splat(n), centre = sorted[0];
    for (ptrdiff_t j = 0; j < n; j++) {
        strengths[j] = strength(n, keep, sorted, j, rate, scratch);
        greatest = vd_max(greatest, strengths[j]);
    }
    for (ptrdiff_t j = 0; j < n; j++) {
        const vd_mask wins = (strengths[j] >= greatest - TIE) & (place[j] < earliest);
        earliest = vd_select(wins, place[j], earliest), centre = vd_select(wins, sorted[j], centre);
    }
    return centre;
}

/* Mark the `keep` values nearest to the centre; of those at the very edge, the earliest. */
static void mark_nearest(ptrdiff_t n, ptrdiff_t keep, const vd *x, const vd *sorted, vd centre, vd *kept)
{
    const vd one = vd_splat(1), zero = {0};
    vd radius = vd_splat(INFINITY), spare = vd_splat(keep);
    for (ptrdiff_t k = 0; k + keep <= n; k++)
        radius = vd_min(radius, vd_max(centre - sorted[k], sorted[k + keep - 1] - centre));
    for (ptrdiff_t i = 0; i < n; i++)
        spare -= kept[i] = vd_select(magnitude(x[i] - centre) < radius, one, zero);
    for (ptrdiff_t i = 0; i < n; i++) {
        const vd edge = vd_select((magnitude(x[i] - centre) == radius) & (spare > zero), one, zero);
        kept[i] += edge, spare -= edge;
    }
}

static void trim(ptrdiff_t n, ptrdiff_t keep, double *values, double *means, double *sds,
                 double *scratch)
{
    vd *x = (vd *)scratch, *sorted = x + n, *place = sorted + n, *kept = place + n, *spare = kept + n;
    for (int lane = 0; lane < GI_ACSP_GENES; lane += VD) {
        vd mean, sd;
        for (ptrdiff_t i = 0; i < n; i++) {
            sorted[i] = x[i] = vd_load(values + i * GI_ACSP_GENES + lane);
            place[i] = vd_splat(i), kept[i] = vd_splat(1);
        }
        moments(n, x, kept, n, x[0], &mean, &sd);
        if (keep < n) {
            sort(n, sorted, place);
            const vd centre = strongest(n, keep, sorted, place, sd, kept, spare);
            mark_nearest(n, keep, x, sorted, centre, kept);
            moments(n, x, kept, keep, centre, &mean, &sd);
        }
        for (ptrdiff_t i = 0; i < n; i++) vd_store(values + i * GI_ACSP_GENES + lane, kept[i]);
        vd_store(means + lane, mean), vd_store(sds + lane, sd);
    }
}

GI_DEFINE_KERNELS(acsp) = {trim};
