#include "abundance.h"

#include <math.h>

#include "simd.h"
#include "simd_math.h"

/* A column with less than this share of its squares left depends on the earlier ones. */
#define DEPENDENT 1e-18
/* A product of two likelihoods this far under their peaks, and a prior, is still a normal double. */
#define LOWEST_LOG_LIKELIHOOD -300.0
#define LOG2_E 1.4426950408889634
/* Each narrows the interval to 0.618 of its width. */
enum { GOLDEN_SECTIONS = 32 };

GI_INLINE double dot(ptrdiff_t n, const double *x, const double *y)
{
    vd sum = {0};
    for (ptrdiff_t i = 0; i < n; i += VD) sum += vd_load(x + i) * vd_load(y + i);
    return vd_sum(sum);
}

/* out = sqrt(w) (x - its weighted mean in the block). Returns the squares of sqrt(w) x. */
GI_INLINE double centre(const gi_linear_model *model, const double *x, const double *roots,
                        double *restrict out)
{
    for (ptrdiff_t i = 0; i < model->stride; i++) out[i] = roots[i] * x[i];
    const double squares = dot(model->stride, out, out);
    for (ptrdiff_t block = 0, start = 0; block < model->blocks; start = model->ends[block++]) {
        const ptrdiff_t end = model->ends[block], whole = start + (end - start) / VD * VD;
        double total = dot(whole - start, roots + start, roots + start);
        double sum = dot(whole - start, roots + start, out + start);
        for (ptrdiff_t i = whole; i < end; i++) total += roots[i] * roots[i], sum += roots[i] * out[i];
        const double mean = total > 0 ? sum / total : 0;
        for (ptrdiff_t i = start; i < end; i++) out[i] -= roots[i] * mean;
    }
    return squares;
}

/* By modified Gram-Schmidt, [X y] = Q R with a unit diagonal in R. Then, with R' z = c,
 * c'b = sum z_a R_ay, and its variance is sum z_a^2 / |q_a|^2. Where q_a = 0, z_a must be 0. */
static void least_squares(const gi_linear_model *model, const double *y, const double *w,
                          double *scratch, double *fit)
{
    const ptrdiff_t n = model->stride, terms = model->terms, width = terms + 1;
    double *roots = scratch, *q = roots + n, *r = q + width * n, *z = r + width * width;
    ptrdiff_t freedom = 0;
    for (ptrdiff_t i = 0; i < n; i++) roots[i] = sqrt(w[i]);
    for (ptrdiff_t block = 0, i = 0; block < model->blocks; block++) {
        ptrdiff_t count = 0;
        for (; i < model->ends[block]; i++) count += w[i] > 0;
        freedom += GI_MAX(count - 1, 0);
    }
    for (ptrdiff_t b = 0; b < width; b++) {
        double *restrict column = q + b * n;
        const double before = centre(model, b < terms ? model->columns + b * n : y, roots, column);
        for (ptrdiff_t a = 0; a < b; a++) {
            /* The diagonal keeps |q_a|^2. */
            const double squares = r[a * width + a], *earlier = q + a * n;
            const double along = squares > 0 ? dot(n, earlier, column) / squares : 0;
            r[a * width + b] = along;
            if (along != 0)
                for (ptrdiff_t i = 0; i < n; i++) column[i] -= along * earlier[i];
        }
        const double left = dot(n, column, column);
        r[b * width + b] = left > DEPENDENT * before ? left : 0;
        freedom -= b < terms && r[b * width + b] > 0;
    }
    fit[GI_SQUARES] = r[terms * width + terms], fit[GI_FREEDOM] = freedom;
    for (ptrdiff_t c = 0; c < model->contrasts; c++) {
        double estimate = 0, variance = 0;
        for (ptrdiff_t b = 0; b < terms; b++) {
            z[b] = model->weights[c * terms + b];
            for (ptrdiff_t a = 0; a < b; a++) z[b] -= r[a * width + b] * z[a];
            if (r[b * width + b] > 0)
                estimate += z[b] * r[b * width + terms], variance += z[b] * z[b] / r[b * width + b];
            else if (fabs(z[b]) > 1e-6)
                estimate = variance = NAN;
        }
        fit[GI_ESTIMATES + 2 * c] = estimate, fit[GI_ESTIMATES + 2 * c + 1] = variance;
    }
}

GI_INLINE vd exponential(vd x)
{
    x = vd_max(x, vd_splat(LOWEST_LOG_LIKELIHOOD)) * LOG2_E;
    vd_exp2_each(&x, 1);
    return x;
}

/* log sum w B_0 B_1 - log sum w H_0 H_1, with B = p^seen q^missed and H = 1 - q^cells. By log p,
 * log B has the derivative seen - missed p / q, and log H has cells (p / q) (1 / H - 1). */
static void detection_score(const gi_detection_nodes *nodes, const double *odds, const double *seen,
                            const double *cells, double *score)
{
    /* Within this bound no p is so small that H would be lost to rounding. */
    const double against[2] = {exp(-odds[0]), exp(-odds[1])}, most_against = 1e7;
    vd sums[2][GI_SCORE_FIELDS] = {0};
    for (int i = 0; i < GI_NODES; i += VD) {
        vd logs = {0}, shares[2], by_p[2][2], fall[2];
        shares[1] = vd_load(nodes->weights + i);
        GI_UNROLL for (int g = 0; g < 2; g++) {
            const vd e = against[g] * vd_load(nodes->factors + i);
            const vd rise = 1 / (1 + vd_min(e, vd_splat(most_against))), p = nodes->ceilings[g] * rise;
            const vd log_q = vd_log(1 - p), ratio = p / (1 - p), held = 1 - exponential(cells[g] * log_q);
            logs += seen[g] * vd_log(p) + (cells[g] - seen[g]) * log_q, shares[1] *= held;
            by_p[0][g] = seen[g] - (cells[g] - seen[g]) * ratio;
            by_p[1][g] = cells[g] * ratio * (1 / held - 1);
            fall[g] = vd_select(e < most_against, 1 - rise, (vd){0});
        }
        shares[0] = exponential(logs) * vd_load(nodes->weights + i);
        GI_UNROLL for (int part = 0; part < 2; part++) {
            sums[part][GI_LOG_LIKELIHOOD] += shares[part];
            GI_UNROLL for (int g = 0; g < 2; g++) {
                const vd term = shares[part] * by_p[part][g];
                sums[part][GI_BY_CEILING + g] += term, sums[part][GI_BY_ODDS + g] += term * fall[g];
                sums[part][GI_BY_SPREAD] += term * fall[g] * vd_load(nodes->effects + i);
            }
        }
    }
    const double joint = vd_sum(sums[0][GI_LOG_LIKELIHOOD]), held = vd_sum(sums[1][GI_LOG_LIKELIHOOD]);
    score[GI_LOG_LIKELIHOOD] = log(joint / held);
    for (int field = GI_BY_ODDS; field < GI_SCORE_FIELDS; field++)
        score[field] = vd_sum(sums[0][field]) / joint - vd_sum(sums[1][field]) / held;
}

/* p^seen (1 - p)^missed along the grid, over its peak. */
GI_INLINE void binomial(const gi_detection_grid *grid, const gi_gene_evidence *gene, int group,
                        double *out)
{
    const ptrdiff_t n = grid->size;
    const double seen = gene->seen[group], missed = gene->cells[group] - seen;
    vd peaks = vd_splat(-INFINITY);
    for (ptrdiff_t i = 0; i < n; i += VD) {
        const vd logs = seen * vd_load(grid->log_seen + group * n + i) +
                        missed * vd_load(grid->log_missed + group * n + i);
        vd_store(out + i, logs), peaks = vd_max(peaks, logs);
    }
    double peak = peaks[0];
    for (int lane = 1; lane < VD; lane++) peak = GI_MAX(peak, peaks[lane]);
    for (ptrdiff_t i = 0; i < n; i += VD) vd_store(out + i, exponential(vd_load(out + i) - peak));
}

/* L(j - i) = sum B_0(i) B_1(j) t_3((the odds at i and j, averaged over the values - odds) / spread) */
static void count_likelihood(const gi_detection_grid *grid, const gi_gene_evidence *gene,
                             double *scratch, double *curve)
{
    const ptrdiff_t n = grid->size;
    double *first = scratch, *second = scratch + n;
    binomial(grid, gene, 0, first), binomial(grid, gene, 1, second);
    const double share = gene->seen[1] / (gene->seen[0] + gene->seen[1]);
    const double unit = 1 / (grid->spread * sqrt(3)), step = grid->step * unit;
    vd lanes;
    for (int lane = 0; lane < VD; lane++) lanes[lane] = lane * share * step;
    memset(curve, 0, 2 * n * sizeof *curve);
    /* Rows a vector apart follow each other, so that a load meets one whole earlier store. */
    for (int lane = 0; lane < VD; lane++)
        for (ptrdiff_t i = lane; i < n; i += VD) {
            vd z = lanes + ((grid->first - gene->odds) * unit + (1 - share) * step * i);
            double *sums = curve + n - 1 - i;
            for (ptrdiff_t j = 0; j < n; j += VD, z += VD * share * step) {
                const vd tail = 1 + z * z;
                vd_store(sums + j, vd_load(sums + j) + first[i] * vd_load(second + j) / (tail * tail));
            }
        }
    const double unchanged = curve[2 * n - 1] = curve[n - 1];
    for (ptrdiff_t i = 0; i < 2 * n; i += VD) vd_store(curve + i, vd_log(vd_load(curve + i) / unchanged));
}

/* The joint log likelihood, with the change measured in places along the curve. */
typedef struct {
    const double *curve;
    ptrdiff_t last;
    double trust, peak, precision, power;
} likelihood;

GI_INLINE double node(const likelihood *l, ptrdiff_t i) { return l->curve[GI_MAX(GI_MIN(i, l->last), 0)]; }

/* Catmull-Rom's cubic through the nodes, level past the ends. */
GI_INLINE double of_counts(const likelihood *l, double place)
{
    place = GI_MAX(GI_MIN(place, l->last), 0);
    const ptrdiff_t i = place;
    const double t = place - i, a = node(l, i - 1), b = node(l, i), c = node(l, i + 1), d = node(l, i + 2);
    return l->trust * (b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a))));
}

/* Wallace's -(df - 1/2) / 2 log(1 + t^2 / df), which is -z^2 / 2 for the z with the tail of t. */
GI_INLINE double of_values(const likelihood *l, double place)
{
    return -l->power * log1p((place - l->peak) * (place - l->peak) * l->precision);
}

GI_INLINE double of_both(const likelihood *l, double place) { return of_counts(l, place) + of_values(l, place); }

/* The likelihood may have two peaks, so the nodes are searched before the best one is refined. */
static double likeliest(const likelihood *l)
{
    double best = l->peak, height = of_counts(l, best);
    for (ptrdiff_t i = 0; i <= l->last; i++) {
        const double counts = l->trust * l->curve[i], x = (i - l->peak) * (i - l->peak) * l->precision;
        /* log(1 + x) >= 2 x / (2 + x) spares most of the logarithms. */
        if ((counts - height) * (2 + x) > 2 * l->power * x && counts + of_values(l, i) > height)
            best = i, height = counts + of_values(l, i);
    }
    const double golden = 0.6180339887498949;
    double low = best - 1, high = best + 1, left = high - 2 * golden, right = low + 2 * golden;
    double at_left = of_both(l, left), at_right = of_both(l, right);
    for (int section = 0; section < GOLDEN_SECTIONS; section++) {
        if (at_left > at_right) {
            high = right, right = left, at_right = at_left;
            left = high - golden * (high - low), at_left = of_both(l, left);
        } else {
            low = left, left = right, at_left = at_right;
            right = low + golden * (high - low), at_right = of_both(l, right);
        }
    }
    return at_left > height ? left : best;
}

static void join(const gi_detection_grid *grid, const gi_gene_evidence *gene, double *scratch,
                 double *curve, double *joint)
{
    count_likelihood(grid, gene, scratch, curve);
    const double unit = grid->step / grid->slope, middle = grid->size - 1;
    /* Few counts give too large a likelihood ratio. This correction in Bartlett's manner makes the
     * p of "all of one group, none of the other" about its chance at the worst level. */
    const double cells = gene->cells[0] + gene->cells[1];
    likelihood l = {curve, 2 * grid->size - 2, cells / (cells + 2)};
    if (isnan(gene->estimate)) {
        double height = 0;
        for (ptrdiff_t i = 0; i <= l.last; i++) height = GI_MAX(height, curve[i]);
        joint[GI_CHANGE] = joint[GI_CHANGE_SE] = NAN, joint[GI_DEVIANCE] = 2 * l.trust * height;
        return;
    }
    const double information = 1 / (gene->se * gene->se);
    l.peak = middle + gene->estimate / unit, l.power = (gene->freedom - 0.5) / 2;
    l.precision = unit * unit * information / gene->freedom;
    const double best = likeliest(&l);
    const double bend = 2 * of_counts(&l, best) - of_counts(&l, best - 1) - of_counts(&l, best + 1);
    joint[GI_CHANGE] = (best - middle) * unit;
    joint[GI_CHANGE_SE] = 1 / sqrt(information + GI_MAX(bend, 0) / (unit * unit));
    joint[GI_DEVIANCE] = GI_MAX(2 * (of_both(&l, best) - of_both(&l, middle)), 0);
}

GI_DEFINE_KERNELS(abundance) = {detection_score, least_squares, join};
