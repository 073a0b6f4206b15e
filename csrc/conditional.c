#include "conditional.h"

#include <math.h>
#include <stdlib.h>

#include "gap_block.h"

enum { TILE = 48, PANEL = 16 };
/* A gene's gaps share its own ease of detection, so many are less news than the normal takes them
 * for. They push a fill at most so many sd under its prediction, or under the limit if that is lower. */
static const double DEEPEST = 3;
static const double NEGLIGIBLE = 1e-9;

static ptrdiff_t scratch_size(ptrdiff_t columns, ptrdiff_t most_gaps)
{
    return (2 * TILE + 2 * PANEL + 2) * (columns + 8) + 3 * most_gaps * (most_gaps + 8);
}

/* The limit above the mean, in sd of the value and the blur together. */
GI_INLINE double limit_score(const gi_detection *d, double limit, double mean, double variance)
{
    return (limit - mean) / sqrt(variance + d->softness * d->softness);
}

/* The chance that a gap is censored. It is `known`, or else that is minus the chance of a dropout,
 * which is weighed against the limit. */
static float censored_chance(double known, double z)
{
    if (known >= 0) return known;
    /* This far above the limit only a dropout explains a gap, and the tails would be denormal. */
    if (z < -9) return 0;
    const double under = (1 + known) * 0.5 * erfc(-z * M_SQRT1_2);
    return under / (under - known);
}

/* For a gap that is censored with chance w, and h = phi(z) / Phi(z): the mean moves by
 * -variance w h / width, and the variance by -variance^2 w h (h + z) / width^2. Returns the variance
 * that the doubt between the two causes adds. */
static double censoring_slopes(const gi_detection *d, double limit, double w, double mean,
                               double variance, double *slope, double *curvature)
{
    *slope = *curvature = 0;
    if (w == 0) return 0;
    const double width = sqrt(variance + d->softness * d->softness), z = (limit - mean) / width;
    const double hazard = z < -25 ? -z - 1 / z : z > 9 ? 0 : sqrt(2 / M_PI) * exp(-0.5 * z * z) / erfc(-z * M_SQRT1_2);
    const double move = variance * hazard / width;
    *slope = -w * hazard / width;
    *curvature = w * GI_MIN(hazard * (hazard + z), 1) / (width * width);
    return w * (1 - w) * move * move;
}

static void tilt(const gi_detection *d, double limit, float *censored, double *mean, double *variance)
{
    double slope, curvature;
    *censored = d->strength * censored_chance(*censored, limit_score(d, limit, *mean, *variance));
    const double doubt = censoring_slopes(d, limit, *censored, *mean, *variance, &slope, &curvature);
    *mean += *variance * slope;
    *variance += doubt - *variance * *variance * curvature;
}

typedef struct {
    double score, limit, doubt, deepest;
    ptrdiff_t gap;
} turn;

static int by_score(const void *a, const void *b)
{
    const turn *first = a, *second = b;
    return first->score != second->score ? first->score < second->score ? -1 : 1 : first->gap < second->gap ? -1 : 1;
}

/* Takes in, one gap after another, the news that it was missed, and keeps the two moments. Each
 * changes the block by rank one; PANEL of those are held back and applied as one product.
 *
 * The causes are weighed first, and the most surprising gaps lead, so that the order of the columns
 * does not matter. */
static void tilt_together(const gi_normal *normal, const double *row, float *censored,
                          const int32_t *gaps, ptrdiff_t count, double *means, double *block,
                          double *columns, double *before)
{
    const gi_detection *d = &normal->detection;
    const ptrdiff_t stride = gi_block_stride(count);
    double *steps = columns + PANEL * stride, lowest = INFINITY;
    for (ptrdiff_t j = 0; d->by_gene && j < normal->columns; j++) lowest = row[j] < lowest ? row[j] : lowest;
    turn *turns = (turn *)(block + count * stride);
    ptrdiff_t tilted = 0;
    double dropouts = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        const double mean = normal->mean[gaps[i]] + means[i], variance = GI_MAX(block[i * stride + i], 0);
        const double limit = lowest < INFINITY ? lowest : d->limit[gaps[i]];
        const double score = limit_score(d, limit, mean, variance);
        for (int k = 0; k < 4; k += 2) before[4 * i + k] = mean, before[4 * i + k + 1] = variance;
        const double depth = DEEPEST * sqrt(variance);
        turns[i] = (turn){score, limit, 0, GI_MIN(mean, limit - d->softness) - depth, i};
        if (censored[i] < 0) dropouts += 1 - censored_chance(censored[i], score);
    }
    /* More dropouts than a gene should have are a sign that they are none. */
    const double excess = d->dropout * GI_MAX(1 - (d->dropout * normal->columns + 1) / (dropouts + 1e-9), 0);
    for (ptrdiff_t i = 0; i < count; i++) {
        censored[i] = d->strength * censored_chance(censored[i] + excess * (censored[i] < 0), turns[i].score);
        if (censored[i] > NEGLIGIBLE) turns[tilted++] = turns[i];
    }
    qsort(turns, tilted, sizeof *turns, by_score);

    for (ptrdiff_t t = 0, held = 0; t < tilted; t++) {
        const ptrdiff_t i = turns[t].gap;
        double *column = columns + held * stride, slope, curvature;
        for (ptrdiff_t j = 0; j < stride; j += VD) {
            vd covariance = vd_load(block + i * stride + j);
            for (ptrdiff_t k = 0; k < held; k++)
                covariance -= columns[k * stride + i] * vd_load(steps + k * stride + j);
            vd_store(column + j, covariance);
        }
        const double mean = normal->mean[gaps[i]] + means[i], variance = GI_MAX(column[i], 0);
        before[4 * i + 2] = mean, before[4 * i + 3] = variance;
        turns[t].doubt = censoring_slopes(d, turns[t].limit, censored[i], mean, variance, &slope, &curvature);
        for (ptrdiff_t j = 0; j < stride; j += VD) {
            vd_store(means + j, vd_load(means + j) + slope * vd_load(column + j));
            vd_store(steps + held * stride + j, curvature * vd_load(column + j));
        }
        if (++held < PANEL && t + 1 < tilted) continue;
        GI_SIBLING(dense).product_f64(count, stride, held, -1, columns, stride, steps, stride, block,
                                      stride, GI_ACCUMULATE | GI_TRANSPOSE_A);
        held = 0;
    }
    for (ptrdiff_t t = 0; t < tilted; t++) {
        const ptrdiff_t i = turns[t].gap;
        block[i * (stride + 1)] += turns[t].doubt;
        means[i] = GI_MAX(means[i], turns[t].deepest - normal->mean[gaps[i]]);
    }
}

/* noise = U' noise, where block = U'U. The block is used up. */
static void correlate(double *block, ptrdiff_t count, double *noise, double *diagonal)
{
    const ptrdiff_t stride = gi_block_stride(count);
    for (ptrdiff_t i = 0; i < count; i++) diagonal[i] = block[i * stride + i] *= 1 + 1e-9;
    const int failed = GI_SIBLING(dense).cholesky_f64(count, 0, block, stride);
    for (ptrdiff_t j = count - 1; j >= 0; j--) {
        double sum = 0;
        for (ptrdiff_t i = 0; i <= j; i++) sum += block[i * stride + j] * noise[i];
        noise[j] = failed ? sqrt(fabs(diagonal[j])) * noise[j] : sum;
    }
}

/* Completes the deviation r, given b = P r, and returns the gene's weight. */
static double condition_gene(const gi_normal *normal, const gi_genes *genes, ptrdiff_t gene, double *r,
                             const double *b, const gi_moments *sums, double *scratch)
{
    const ptrdiff_t m = normal->columns, ld = gi_block_stride(m), first = genes->first_gap[gene];
    int32_t *gaps = (int32_t *)scratch;
    double *means = scratch + ld, *column = means + ld, *block = column + 2 * PANEL * ld;
    const ptrdiff_t count = gi_list_gaps(m, genes->rows + gene * m, gaps), stride = gi_block_stride(count);
    double distance = GI_SIBLING(dense).dot_f64(m, r, b);
    if (count) {
        gi_gap_covariance(normal->precision, m, gaps, count, block, block + count * stride);
        gi_gap_means(block, gaps, count, b, means);
        for (ptrdiff_t i = 0; i < count; i++) distance += means[i] * b[gaps[i]];
    }
    distance = GI_MAX(distance, 0) / normal->deflation;
    const double spread = (normal->spread_prior + distance) / (normal->spread_prior + m - count);
    for (ptrdiff_t i = 0; i < count * stride; i += VD)
        vd_store(block + i, vd_load(block + i) * (spread * normal->deflation));
    if (normal->detection.limit)
        tilt_together(normal, genes->rows + gene * m, genes->censored + first, gaps, count, means,
                      block, column, genes->before_tilt + 4 * first);

    for (ptrdiff_t i = 0; i < count; i++) {
        r[gaps[i]] = means[i];
        if (genes->fills) genes->fills[first + i] = normal->mean[gaps[i]] + means[i];
        if (genes->variances) genes->variances[first + i] = block[i * stride + i];
    }
    const double share = 1 / spread;
    for (ptrdiff_t i = 0; sums && i < count; i++) {
        double *row = sums->uncertainty + gaps[i] * m;
        for (ptrdiff_t j = i; j < count; j++) row[gaps[j]] += block[i * stride + j] * share;
    }
    if (genes->noise) correlate(block, count, genes->noise + first, column);
    if (genes->spreads) genes->spreads[gene] = spread;
    if (genes->deviations)
        for (ptrdiff_t j = 0; j < m; j++) genes->deviations[gene * m + j] = r[j];
    return (normal->tail + m - count) / (normal->tail + distance);
}

static void condition(const gi_normal *normal, const gi_genes *genes, ptrdiff_t from, ptrdiff_t to,
                      const gi_moments *sums, double *scratch)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t m = normal->columns, ld = gi_block_stride(m);
    double *r = scratch, *b = r + TILE * ld;
    for (; from < to; from += TILE) {
        const ptrdiff_t count = GI_MIN(TILE, to - from);
        for (ptrdiff_t g = 0; g < count; g++)
            for (ptrdiff_t j = 0; j < m; j += VD) {
                const int lanes = GI_MIN(VD, m - j);
                const vd x = vd_load_first(genes->rows + (from + g) * m + j, lanes);
                vd_store(r + g * ld + j, vd_nan_to_zero(x - vd_load_first(normal->mean + j, lanes)));
            }
        dense->product_f64(count, m, m, 1, r, ld, normal->precision, m, b, ld, 0);
        for (ptrdiff_t g = 0; g < count; g++) {
            const double weight =
                condition_gene(normal, genes, from + g, r + g * ld, b + g * ld, sums, b + TILE * ld);
            if (!sums) continue;
            for (ptrdiff_t j = 0; j < ld; j += VD) vd_store(b + g * ld + j, weight * vd_load(r + g * ld + j));
            dense->axpy_f64(m, weight, r + g * ld, sums->total);
            *sums->weight += weight;
        }
        if (sums)
            dense->product_f64(m, m, count, 1, b, ld, r, ld, sums->scatter, m,
                               GI_ACCUMULATE | GI_TRANSPOSE_A | GI_UPPER);
    }
}

GI_DEFINE_KERNELS(conditional) = {scratch_size, condition, tilt};
