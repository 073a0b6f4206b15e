#include "acsp.h"

#include <math.h>

#include "simd.h"
#include "simd_math.h"

/* Strengths this close to the greatest are tied, and the earliest sample wins. */
#define TIE 1e-9
/* The distance whose weight is still within the range of the exponential. */
#define FARTHEST 31
/* Weights that are worked out in step. */
enum { TOGETHER = GI_REGISTERS / 4 };
/* From this many values on, searching for the centre is quicker than weighing every pair. */
enum { SEARCHED = 64 };

GI_INLINE vd magnitude(vd x) { return vd_max(x, -x); }

/* The mean and sd of the `count` values whose `kept` is 1, or of all if that is NULL. */
GI_INLINE void moments(ptrdiff_t n, const vd *x, const vd *kept, double count, vd origin, vd *mean,
                       vd *sd)
{
    /* Measuring from one of the values makes equal values give an sd of exactly zero. */
    vd sum = {0}, squares = {0};
    for (ptrdiff_t i = 0; i < n; i++) sum += kept ? kept[i] * (x[i] - origin) : x[i] - origin;
    *mean = origin + sum / count;
    const vd centre = *mean;
    for (ptrdiff_t i = 0; i < n; i++) {
        const vd d = kept ? kept[i] * (x[i] - centre) : x[i] - centre;
        squares += d * d;
    }
    *sd = vd_sqrt(squares / (count - 1));
}

/* Batcher's merge exchange: its comparisons do not depend on the data, so lanes sort together.
 * `tag`, unless NULL, moves with x. */
GI_INLINE void sort(ptrdiff_t n, vd *x, vd *tag)
{
    ptrdiff_t top = 1;
    while (2 * top < n) top *= 2;
    for (ptrdiff_t p = top; p > 0; p /= 2)
        for (ptrdiff_t q = top, start = 0, d = p; q >= p; d = q - p, q /= 2, start = p)
            for (ptrdiff_t run = start; run < n - d; run += 2 * p)
                for (ptrdiff_t i = run; i < GI_MIN(run + p, n - d); i++) {
                    const vd a = x[i], b = x[i + d];
                    x[i] = vd_min(a, b), x[i + d] = vd_max(a, b);
                    if (!tag) continue;
                    const vd tag_a = tag[i], tag_b = tag[i + d];
                    tag[i] = vd_select(b < a, tag_b, tag_a), tag[i + d] = vd_select(b < a, tag_a, tag_b);
                }
}

/* How far from `centre` its `keep` nearest values reach. They are a run of the sorted ones. */
GI_INLINE vd reach(ptrdiff_t n, ptrdiff_t keep, const vd *sorted, vd centre)
{
    vd radius = vd_splat(INFINITY);
    for (ptrdiff_t k = 0; k + keep <= n; k++)
        radius = vd_min(radius, vd_max(centre - sorted[k], sorted[k + keep - 1] - centre));
    return radius;
}

/* Turn `count` distances d >= 0 into weights 2^(-d^2). Only if `far` may any exceed FARTHEST. */
GI_INLINE void weigh(vd *w, const int count, const int far)
{
    GI_UNROLL for (int i = 0; i < count; i++) {
        const vd distance = far ? vd_min(w[i], vd_splat(FARTHEST)) : w[i];
        w[i] = -distance * distance;
    }
    vd_exp2_each(w, count);
}

/* Join `own` to `count` values: add to their strengths, and return what is added to its own. */
GI_INLINE vd join(vd own, vd own_edge, const vd *values, const vd *edge, vd *strengths,
                  const int count, const int far)
{
    vd w[TOGETHER], total = {0};
    GI_UNROLL for (int i = 0; i < count; i++) w[i] = values[i] - own;
    weigh(w, count, far);
    GI_UNROLL for (int i = 0; i < count; i++) {
        strengths[i] += vd_max(w[i], edge[i]);
        total += vd_max(w[i], own_edge);
    }
    return total;
}

/* Each value's summed weight to its keep - 1 nearest.
 * A value beyond those adds the weight of the last of them, `edge`, which is then taken off. So
 * no lane needs to know which are nearest, and each pair's weight serves both of its values. */
GI_INLINE void find_strengths(ptrdiff_t n, ptrdiff_t keep, const vd *sorted, vd *restrict strengths,
                              vd *restrict edge, const int far)
{
    for (ptrdiff_t j = 0; j < n; j++) edge[j] = reach(n, keep, sorted, sorted[j]);
    for (ptrdiff_t j = 0; j < n; j++) {
        const ptrdiff_t beyond = GI_MIN(n, j + keep) - GI_MAX(0, j - keep + 1) - keep;
        weigh(edge + j, 1, far);
        strengths[j] = -(double)beyond * edge[j];
    }
    for (ptrdiff_t j = 0; j < n; j++) {
        const ptrdiff_t end = GI_MIN(n, j + keep);
        ptrdiff_t k = j + 1;
        vd total = strengths[j];
        for (; k + TOGETHER <= end; k += TOGETHER)
            total += join(sorted[j], edge[j], sorted + k, edge + k, strengths + k, TOGETHER, far);
        GI_UNROLL for (int count = TOGETHER / 2; count; count /= 2)
            if (k + count <= end) {
                total += join(sorted[j], edge[j], sorted + k, edge + k, strengths + k, count, far);
                k += count;
            }
        strengths[j] = total;
    }
}

/* The centre, by weighing every pair. Distances times `unit` give weights 2^(-d^2). */
static vd strongest(ptrdiff_t n, ptrdiff_t keep, const vd *sorted, const vd *place, vd unit,
                    vd *strengths, vd *scratch)
{
    vd greatest = {0}, earliest = vd_splat(n), centre = sorted[0];
    for (ptrdiff_t j = 0; j < n; j++) scratch[j] = (sorted[j] - sorted[0]) * unit;
    if (vd_below(vd_splat(FARTHEST), scratch[n - 1]))
        find_strengths(n, keep, scratch, strengths, scratch + n, 1);
    else
        find_strengths(n, keep, scratch, strengths, scratch + n, 0);
    for (ptrdiff_t j = 0; j < n; j++) greatest = vd_max(greatest, strengths[j]);
    for (ptrdiff_t j = 0; j < n; j++) {
        const vd_mask wins = (strengths[j] >= greatest - TIE) & (place[j] < earliest);
        earliest = vd_select(wins, place[j], earliest), centre = vd_select(wins, sorted[j], centre);
    }
    return centre;
}

/* One gene's sorted and scaled values, and their strengths so far: 0 where not worked out. */
typedef struct {
    ptrdiff_t n, keep;
    const double *values;
    double *strengths, greatest;
} search;

/* Value j's summed weight to the `keep` nearest, itself among them. */
static void weigh_one(search *s, ptrdiff_t j)
{
    const double *const v = s->values, own = v[j];
    ptrdiff_t first = 0;
    for (ptrdiff_t left = s->n - s->keep + 1; left > 1; left -= left / 2) {
        const ptrdiff_t before = first + left / 2 - 1;
        first += (own - v[before] > v[before + s->keep] - own) * (left / 2);
    }
    const ptrdiff_t end = first + s->keep;
    vd w[TOGETHER], total = {0};
    for (; first + TOGETHER * VD <= end; first += TOGETHER * VD) {
        GI_UNROLL for (int i = 0; i < TOGETHER; i++) w[i] = magnitude(vd_load(v + first + i * VD) - own);
        weigh(w, TOGETHER, 1);
        GI_UNROLL for (int i = 0; i < TOGETHER; i++) total += w[i];
    }
    for (; first < end; first += VD) {
        const int lanes = GI_MIN(VD, end - first);
        double weights[VD];
        w[0] = magnitude(vd_load_first(v + first, lanes) - own);
        weigh(w, 1, 1);
        vd_store(weights, w[0]);
        total += vd_load_first(weights, lanes);
    }
    s->strengths[j] = vd_sum(total);
    s->greatest = GI_MAX(s->greatest, s->strengths[j]);
}

/* Weigh those values between a and b, both weighed, that could be the strongest or tie with it.
 * A strength is the largest of several sums of `keep` weights, each of second derivative at least
 * -2 ln 2. So at c it is at most the chord from a to b plus keep ln 2 (c - a)(b - c). That rules
 * out all but a few values at each halving. */
static void search_between(search *s, ptrdiff_t a, ptrdiff_t b)
{
    const double *const v = s->values, *const f = s->strengths, width = v[b] - v[a];
    if (b - a < 2 || width == 0) return;
    const double slope = (f[b] - f[a]) / width, curvature = s->keep * M_LN2;
    const double peak = (width + slope / curvature) / 2;
    const double c = GI_MIN(GI_MAX(peak, v[a + 1] - v[a]), v[b - 1] - v[a]);
    if (f[a] + c * (slope + curvature * (width - c)) < s->greatest - 2 * TIE) return;
    const ptrdiff_t middle = (a + b) / 2;
    weigh_one(s, middle);
    /* The more promising side goes first, to raise the bar for the other. */
    if (f[a] > f[b])
        search_between(s, a, middle), search_between(s, middle, b);
    else
        search_between(s, middle, b), search_between(s, a, middle);
}

/* The same centre as `strongest`, in about n log n steps for each lane. */
static vd searched(ptrdiff_t n, ptrdiff_t keep, const vd *x, const vd *sorted, vd unit, double *scratch)
{
    double *const values = scratch, *const strengths = scratch + n;
    vd centre = {0};
    for (int lane = 0; lane < VD; lane++) {
        search s = {n, keep, values, strengths, 0};
        for (ptrdiff_t j = 0; j < n; j++)
            values[j] = (sorted[j][lane] - sorted[0][lane]) * unit[lane], strengths[j] = 0;
        weigh_one(&s, 0), weigh_one(&s, n - 1);
        search_between(&s, 0, n - 1);
        ptrdiff_t earliest = n;
        for (ptrdiff_t j = 0; j < n; j++)
            if (strengths[j] >= s.greatest - TIE)
                for (ptrdiff_t i = 0; i < earliest; i++)
                    if (x[i][lane] == sorted[j][lane]) earliest = i;
        centre[lane] = x[GI_MIN(earliest, n - 1)][lane];
    }
    return centre;
}

/* Mark the `keep` values nearest to the centre; of those at the very edge, the earliest. */
static void mark_nearest(ptrdiff_t n, ptrdiff_t keep, const vd *x, const vd *sorted, vd centre, vd *kept)
{
    const vd one = vd_splat(1), zero = {0};
    const vd radius = reach(n, keep, sorted, centre);
    vd spare = vd_splat(keep);
    for (ptrdiff_t i = 0; i < n; i++)
        spare -= kept[i] = vd_select(magnitude(x[i] - centre) < radius, one, zero);
    for (ptrdiff_t i = 0; i < n; i++) {
        const vd edge = vd_select((magnitude(x[i] - centre) == radius) & (spare > zero), one, zero);
        kept[i] += edge, spare -= edge;
    }
}

static void trim(ptrdiff_t n, ptrdiff_t keep, double *values, double *summary, double *scratch)
{
    vd *x = (vd *)scratch, *sorted = x + n, *place = sorted + n, *kept = place + n, *spare = kept + n;
    for (int lane = 0; lane < GI_ACSP_GENES; lane += VD) {
        double *const out = summary + lane;
        vd mean, sd;
        for (ptrdiff_t i = 0; i < n; i++) x[i] = vd_load(values + i * GI_ACSP_GENES + lane);
        moments(n, x, NULL, n, x[0], &mean, &sd);
        vd_store(out + 2 * GI_ACSP_GENES, mean), vd_store(out + 3 * GI_ACSP_GENES, sd);
        if (keep < n) {
            for (ptrdiff_t i = 0; i < n; i++) sorted[i] = x[i], place[i] = vd_splat(i);
            const vd unit = sqrt(0.5 * M_LOG2E) / vd_max(sd, vd_splat(1e-150));
            vd centre;
            if (n < SEARCHED) {
                sort(n, sorted, place);
                centre = strongest(n, keep, sorted, place, unit, kept, spare);
            } else {
                sort(n, sorted, NULL);
                centre = searched(n, keep, x, sorted, unit, (double *)spare);
            }
            mark_nearest(n, keep, x, sorted, centre, kept);
            moments(n, x, kept, keep, centre, &mean, &sd);
            for (ptrdiff_t i = 0; i < n; i++) vd_store(values + i * GI_ACSP_GENES + lane, kept[i]);
        }
        vd_store(out, mean), vd_store(out + GI_ACSP_GENES, sd);
    }
}

GI_DEFINE_KERNELS(acsp) = {trim};
