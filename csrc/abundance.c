/* Every vd here holds one number for each of VD genes. All genes share the design, and so the same
 * sparse steps. A gene that has converged stands still, so its companions do not change its result.
 */
#include "abundance.h"

#include <math.h>

#include "abundance_algebra.h"

/* The weight of a gap where it has next to none, over that of a value. It keeps steps finite. */
#define LEAST_WEIGHT 1e-8
/* A leverage this near 0 or 1 is that, but for rounding and for such weights. */
#define OPEN_LEVERAGE 1e-5
/* The least chance of a gap, or of a value, however far from the limit. */
#define LEAST_CHANCE 1e-9
/* A subject's variance is at least this share of the variance of its mean. */
#define LEAST_SUBJECT_SHARE 1e-5
/* A fit ends when a step would gain less log likelihood, and variances when they change less. */
#define GAIN_TOLERANCE 1e-5
#define VARIANCE_TOLERANCE 5e-3
enum { MOST_STEPS = 40, MOST_UPDATES = 12, BISECTIONS = 6 };
/* u and v follow Student's t on so many degrees of freedom, so that a bright gene may still drop out
 * of a group. The scale gives them the quartiles of a normal with their variance. */
#define TAIL 4.0
#define TAIL_SCALE 0.83
/* The root of the deviance at which an on/off gene's p is 0.05: sqrt(-2 log 0.05). */
#define CONFIDENT 2.448
/* In sds under the limit: where open gaps start a free fit, and one under a constraint. */
#define FAR_UNDER 5.0
#define JUST_UNDER 1.0

typedef struct {
    const gi_study *study;
    const gi_design *design;
    int censored; /* whether gaps count */
    /* By sample. `unit` is 1 / its given weight.
     * `seen`, `gap` and `open` are 1 or 0. A cell is open if the other cells' values say
     * nothing of its mean, as in a group with no other value. */
    vd *values, *seen, *gap, *open, *unit, *variance;
    /* By sample: the first derivative of the log likelihood by the mean, minus the second as the
     * steps use it, and the sample's weight in an estimate. */
    vd *score, *weight, *influence;
    /* By gap: what it adds to the squares, beyond what a value of that score would; and what it
     * tells of how the scores change with the log variance. */
    vd *hidden_squares, *by_variance;
    /* By subject: the variance of its effect, that of its mean, and two sums over its samples. */
    vd *subject_variance, *mean_variance, *total_weight, *total;
    /* By layer and group. `moderated` are the next `variances`. `shares` are those of a test's
     * variance, and `slopes` the derivatives of its estimate by the log variances. */
    vd *variances, *moderated, *squares, *freedom, *lean, *lean_squares, *shares, *slopes;
    /* By coefficient. `best` are those of the free fit. */
    vd *coefficients, *best, *gradient, *step, *solution;
    /* By row of a test: its direction in the factor's coordinates, and the distance along it. */
    vd *directions, *distances;
    vd *inverse;
    factor hessian;
    vd typical[GI_LAYERS];
    vd rounding; /* the squares that rounding alone could leave */
    /* Twice the derivative of the height by the log of all variances: now, and at the free fit. */
    vd strain, free_strain;
} fit;

/* Lays the arrays out in `scratch`, and returns their size in vectors. */
static ptrdiff_t lay_out(fit *f, const gi_study *study, vd *scratch)
{
    const gi_design *d = &study->design;
    const ptrdiff_t n = d->samples, q = d->subjects, p = d->coefficients;
    const ptrdiff_t strata = GI_LAYERS * d->groups, entries = d->columns[p], rows = study->tests.widest;
    *f = (fit){.study = study, .design = d, .censored = study->detection.limits != NULL, .hessian.design = d};
    const struct { vd **array; ptrdiff_t size; } parts[] = {
        {&f->values, n}, {&f->seen, n}, {&f->gap, n}, {&f->open, n}, {&f->unit, n}, {&f->variance, n},
        {&f->score, n}, {&f->weight, n}, {&f->by_variance, n}, {&f->hidden_squares, n}, {&f->influence, n},
        {&f->subject_variance, q}, {&f->mean_variance, q}, {&f->total_weight, q}, {&f->total, q},
        {&f->variances, strata}, {&f->squares, strata}, {&f->freedom, strata}, {&f->shares, strata},
        {&f->lean, strata}, {&f->lean_squares, strata}, {&f->slopes, strata}, {&f->moderated, strata},
        {&f->coefficients, p}, {&f->best, p}, {&f->gradient, p}, {&f->step, p}, {&f->solution, p},
        {&f->directions, rows * p}, {&f->distances, rows}, {&f->inverse, entries},
        {&f->hessian.entries, entries}, {&f->hessian.reciprocals, p},
    };
    ptrdiff_t used = 0;
    for (size_t at = 0; at < sizeof parts / sizeof *parts; used += parts[at++].size)
        if (scratch) *parts[at].array = scratch + used;
    return used;
}

static ptrdiff_t scratch_size(const gi_study *study)
{
    fit f;
    return lay_out(&f, study, NULL) * GI_LANES;
}

GI_INLINE ptrdiff_t subject_of(const fit *f, ptrdiff_t sample) { return f->design->terms[f->design->starts[sample]]; }

GI_INLINE int layers_of(const fit *f) { return f->design->subjects ? GI_LAYERS : 1; }

/* ---- The likelihood, and its maximum ---- */

/* How `evaluate` takes the gaps. PINNED puts each open gap at a given depth under the limit. */
typedef enum { NEARLY_IGNORED, PINNED, EXACT } treatment;

/* The log likelihood with the log prior of the random effects; its gradient; and the factor of
 * minus its Hessian, in which a gap counts as censored by its chance of being so, as in EM. */
static vd evaluate(fit *f, treatment gaps, double depth)
{
    const gi_design *d = f->design;
    const gi_detection_model *curve = &f->study->detection;
    const ptrdiff_t p = d->coefficients, first_ease = p - 1 - d->groups;
    vd *restrict hessian = f->hessian.entries, height = {0}, strain = {0}, chances = vd_splat(1);
    clear(hessian, d->columns[p]), clear(f->gradient, p);
    for (ptrdiff_t i = 0; i < d->samples; i++) {
        const ptrdiff_t start = d->starts[i], end = d->starts[i + 1], split = end - 2;
        const vd mean = row_times(d, start, split, f->coefficients), residual = f->values[i] - mean;
        const vd precision = 1 / f->variance[i];
        vd weight = f->seen[i] * precision, score = weight * residual;
        height -= score * residual / 2, strain += score * residual;
        if (gaps == NEARLY_IGNORED) {
            weight += f->gap[i] * LEAST_WEIGHT * precision;
            score = weight * residual;
        } else if (f->censored) {
            const vd ease = row_times(d, split, end, f->coefficients), gap = f->gap[i];
            const vd sharpness = 1 / vd_sqrt(curve->softness * curve->softness + gap * f->variance[i]);
            /* The chance of what happened is least + (1 - least) Phi(z). */
            const vd sign = 1 - 2 * gap, least = LEAST_CHANCE + gap * curve->dropout;
            const vd z = sign * sharpness * (vd_select(gap > 0, mean, f->values[i]) + ease - curve->limits[i]);
            vd density, below = normal_below(z, &density);
            const vd chance = least + (1 - least) * below, counts = f->seen[i] + gap;
            vd rise = counts * (1 - least) * density / chance;
            vd bend = vd_max(rise * (density / below + z), counts * LEAST_WEIGHT);
            if (gaps == PINNED) {
                const vd_mask pinned = gap * f->open[i] > 0;
                rise = vd_select(pinned, depth - z, rise), bend = vd_select(pinned, vd_splat(1), bend);
            }
            const vd pull = sign * sharpness * rise, stiffness = sharpness * sharpness * bend;
            /* Logarithms are dear, and so many chances have a product that is still a normal number. */
            chances *= vd_select(counts > 0, chance, vd_splat(1));
            if (i % 16 == 15) height += vd_log(chances), chances = vd_splat(1);
            const vd noise = f->variance[i] * sharpness * sharpness;
            strain -= gap * rise * z * noise;
            score += gap * pull, weight += gap * stiffness;
            f->by_variance[i] = gap * (pull - noise * (stiffness * z / sharpness + pull) / 2);
            f->hidden_squares[i] = gap * f->variance[i] * (pull * (z * sharpness - pull) + stiffness);
            add_row(d, split, end, pull, f->gradient);
            add_products(d, start, split, split, end, gap * stiffness, hessian);
            add_products(d, split, end, split, end, stiffness, hessian);
        }
        f->score[i] = score, f->weight[i] = weight;
        add_row(d, start, split, score, f->gradient);
        add_products(d, start, split, start, split, weight, hessian);
    }
    height += vd_log(chances);
    for (ptrdiff_t s = 0; s < d->subjects; s++) {
        const vd precision = 1 / f->subject_variance[s], pull = precision * f->coefficients[s];
        height -= pull * f->coefficients[s] / 2, strain += pull * f->coefficients[s];
        f->gradient[s] -= pull, hessian[d->columns[s]] += precision;
    }
    for (ptrdiff_t j = first_ease; f->censored && j < p; j++) {
        const double scale = TAIL * TAIL_SCALE * (j < p - 1 ? curve->group_variance : curve->gene_variance);
        const vd size = scale + f->coefficients[j] * f->coefficients[j], precision = (TAIL + 1) / size;
        height -= (TAIL + 1) / 2 * vd_log(size / scale);
        f->gradient[j] -= precision * f->coefficients[j], hessian[d->columns[j]] += precision;
    }
    factorise(&f->hessian), f->strain = strain;
    return height;
}

/* Rows of a test, and the value that each is to have. Without rows, a fit is free. */
typedef struct {
    const double *rows;
    ptrdiff_t count;
    vd target;
} constraint;

static const constraint FREE = {0};

/* Makes the rows orthonormal under the coefficients' covariance. Returns the squared distance to
 * the target, which is Wald's statistic; NaN where the cells do not determine a row. */
static vd orient(fit *f, const constraint *c)
{
    const ptrdiff_t p = f->design->coefficients;
    vd squares = {0};
    for (ptrdiff_t r = 0; r < c->count; r++) {
        vd *direction = f->directions + r * p, distance = c->target;
        for (ptrdiff_t j = 0; j < p; j++) {
            direction[j] = vd_splat(c->rows[r * p + j]);
            distance -= direction[j] * f->coefficients[j];
        }
        forward(&f->hessian, direction);
        squares = vd_select(undetermined(&f->hessian, direction), vd_splat(NAN), squares);
        for (ptrdiff_t earlier = 0; earlier < r; earlier++) {
            const vd along = inner(&f->hessian, direction, f->directions + earlier * p);
            for (ptrdiff_t j = 0; j < p; j++) direction[j] -= along * f->directions[earlier * p + j];
            distance -= along * f->distances[earlier];
        }
        const vd scale = 1 / vd_sqrt(inner(&f->hessian, direction, direction));
        for (ptrdiff_t j = 0; j < p; j++) direction[j] *= scale;
        f->distances[r] = distance * scale;
        squares += f->distances[r] * f->distances[r];
    }
    return squares;
}

/* Newton's step to the highest point that meets the constraint, in `solution`. Returns its gain. */
static vd newton(fit *f, const constraint *c)
{
    const ptrdiff_t p = f->design->coefficients;
    vd *step = f->solution;
    copy(step, f->gradient, p);
    forward(&f->hessian, step);
    orient(f, c);
    for (ptrdiff_t r = 0; r < c->count; r++) {
        const vd *direction = f->directions + r * p, along = f->distances[r] - inner(&f->hessian, direction, step);
        for (ptrdiff_t j = 0; j < p; j++) step[j] += along * direction[j];
    }
    const vd gain = inner(&f->hessian, step, step) / 2;
    backward(&f->hessian, step);
    return gain;
}

/* One whole step, whether it gains or not. */
static void leap(fit *f, const constraint *c, treatment gaps, double depth)
{
    evaluate(f, gaps, depth), newton(f, c);
    for (ptrdiff_t j = 0; j < f->design->coefficients; j++) f->coefficients[j] += f->solution[j];
}

/* Moves the `active` genes to their maximum, halving any step that loses. Returns its height. */
static vd climb(fit *f, const constraint *c, vd_mask active)
{
    vd reached = vd_splat(-INFINITY);
    for (int steps = 0;; steps++) {
        const vd height = evaluate(f, EXACT, 0), gain = newton(f, c);
        const vd_mask lost = active & (height < reached - GAIN_TOLERANCE);
        active &= lost | (gain > GAIN_TOLERANCE);
        if (!any(active) || steps == MOST_STEPS) return height + vd_min(gain, vd_splat(GAIN_TOLERANCE));
        reached = vd_select(lost, reached, height);
        for (ptrdiff_t j = 0; j < f->design->coefficients; j++) {
            f->step[j] = vd_select(lost, f->step[j] / 2, f->solution[j]);
            f->coefficients[j] += vd_select(active, vd_select(lost, -f->step[j], f->step[j]), (vd){0});
        }
    }
}

/* ---- Variances ---- */

/* Gives each sample and subject its variance, from those of the layers and groups. */
static void spread_variances(fit *f)
{
    const gi_design *d = f->design;
    for (ptrdiff_t i = 0; i < d->samples; i++) f->variance[i] = f->variances[d->sample_groups[i]] * f->unit[i];
    if (!d->subjects) return;
    /* The variance between subjects is that of the mean of a usual subject of the group. */
    vd *noise = f->shares, *members = f->shares + d->groups;
    clear(f->total, d->subjects), clear(f->shares, GI_LAYERS * d->groups);
    for (ptrdiff_t i = 0; i < d->samples; i++) f->total[subject_of(f, i)] += 1 / f->variance[i];
    for (ptrdiff_t s = 0; s < d->subjects; s++)
        noise[d->subject_groups[s]] += 1 / f->total[s], members[d->subject_groups[s]] += 1;
    for (ptrdiff_t s = 0; s < d->subjects; s++) {
        const ptrdiff_t k = d->subject_groups[s];
        const vd usual = noise[k] / members[k];
        f->subject_variance[s] = vd_max(f->variances[d->groups + k] - usual, LEAST_SUBJECT_SHARE * usual);
        f->mean_variance[s] = f->subject_variance[s] + 1 / f->total[s];
    }
    for (ptrdiff_t s = 0; s < d->subjects; s++)
        f->variances[d->groups + d->subject_groups[s]] =
            f->subject_variance[s] + noise[d->subject_groups[s]] / members[d->subject_groups[s]];
}

/* Splits `parts`, which are scores or influences, into their subjects' totals and the rest. `sums`
 * gets the squares of each, in units of their variances, by layer and group. */
static void split_squares(fit *f, const vd *parts, vd *sums)
{
    const gi_design *d = f->design;
    clear(f->total, d->subjects), clear(f->total_weight, d->subjects);
    for (ptrdiff_t i = 0; d->subjects && i < d->samples; i++)
        f->total[subject_of(f, i)] += parts[i], f->total_weight[subject_of(f, i)] += f->weight[i];
    for (ptrdiff_t s = 0; s < d->subjects; s++) {
        sums[d->groups + d->subject_groups[s]] += f->total[s] * f->total[s] * f->mean_variance[s];
        f->total_weight[s] = vd_select(f->total_weight[s] > 0, f->total_weight[s], vd_splat(1));
    }
    for (ptrdiff_t i = 0; i < d->samples; i++) {
        vd part = parts[i];
        if (d->subjects) part -= f->weight[i] * f->total[subject_of(f, i)] / f->total_weight[subject_of(f, i)];
        sums[d->sample_groups[i]] += part * part * f->variance[i];
    }
}

/* The variance of sample i's fitted mean, its covariance with what the cell measures, and the
 * cell's leverage. A gap measures the mean plus u and v. */
typedef struct { vd variance, covariance, leverage; } uncertainty;

GI_INLINE uncertainty uncertainty_of(const fit *f, ptrdiff_t i)
{
    const gi_design *d = f->design;
    const ptrdiff_t start = d->starts[i], end = d->starts[i + 1], split = end - 2;
    const vd own = quadratic(d, start, split, start, split, f->inverse);
    if (!f->censored) return (uncertainty){own, own, own * f->weight[i]};
    const vd shared = f->gap[i] * quadratic(d, start, split, split, end, f->inverse);
    const vd ease = f->gap[i] * quadratic(d, split, end, split, end, f->inverse);
    return (uncertainty){own, own + shared / 2, (own + shared + ease) * f->weight[i]};
}

/* The residual squares and their degrees of freedom, whose ratio is the REML variance. Gaps move
 * the squares, but add no freedom: they mostly tell of the mean. */
static void measure_scatter(fit *f)
{
    const gi_design *d = f->design;
    const ptrdiff_t strata = GI_LAYERS * d->groups;
    invert(&f->hessian, f->inverse);
    clear(f->squares, strata), clear(f->freedom, strata), clear(f->lean, strata), clear(f->lean_squares, strata);
    split_squares(f, f->score, f->squares);
    /* See GI_LEAN. */
    for (ptrdiff_t i = 0; d->subjects && i < d->samples; i++) {
        const vd shift = f->weight[i] * f->total[subject_of(f, i)] / f->total_weight[subject_of(f, i)];
        const vd lean = 2 * (f->score[i] - shift) * shift * f->variance[i];
        f->lean[d->sample_groups[i]] += lean, f->lean_squares[d->sample_groups[i]] += lean * lean;
    }
    /* A cell's freedom is 1 less its leverage, less what of that lies between subjects. */
    for (ptrdiff_t s = 0; s < d->subjects; s++) {
        f->total[s] = (1 - f->inverse[d->columns[s]] / f->subject_variance[s]) / f->subject_variance[s];
        f->freedom[d->groups + d->subject_groups[s]] += f->total[s] * f->mean_variance[s];
    }
    for (ptrdiff_t i = 0; i < d->samples; i++) {
        const ptrdiff_t k = d->sample_groups[i];
        vd left = 1 - uncertainty_of(f, i).leverage;
        if (d->subjects) {
            const vd weight = f->total_weight[subject_of(f, i)];
            left -= f->weight[i] * f->total[subject_of(f, i)] / (weight * weight);
        }
        f->freedom[k] += f->seen[i] * left;
        if (f->censored) f->squares[k] += f->hidden_squares[i] - f->gap[i] * f->variance[i] * f->weight[i] * left;
    }
    for (ptrdiff_t k = 0; k < layers_of(f) * d->groups; k++) {
        /* What is left of no freedom, or of equal values, is rounding. */
        const vd_mask some = f->freedom[k] > 1e-6;
        f->squares[k] *= f->variances[k];
        f->squares[k] = vd_select(some & (f->squares[k] > f->rounding), f->squares[k], (vd){0});
        f->freedom[k] = vd_select(some, f->freedom[k], (vd){0});
    }
}

/* The variances that the squares and the prior give: a gene's is pulled toward the typical one, and
 * each group's toward the gene's. Returns the genes for which they differ from the present ones. */
static vd_mask moderate(fit *f)
{
    const ptrdiff_t groups = f->design->groups;
    vd_mask moved = {0};
    vd common = vd_splat(1);
    for (int layer = 0; layer < layers_of(f); layer++) {
        const gi_variance_prior *prior = f->study->priors + layer;
        const vd *squares = f->squares + layer * groups, *freedom = f->freedom + layer * groups;
        vd sum = f->typical[layer] * power(common / f->typical[GI_WITHIN], prior->slope), count = vd_splat(1);
        for (ptrdiff_t k = 0; k < groups; k++) {
            const vd trust = prior->gene_scatter / (1 + prior->group_scatter * freedom[k]);
            sum += trust * squares[k] / prior->ratios[k], count += trust * freedom[k];
        }
        common = sum / count;
        for (ptrdiff_t k = 0; k < groups; k++) {
            vd *variance = f->variances + layer * groups + k;
            const vd next = (prior->ratios[k] * common + prior->group_scatter * squares[k]) /
                            (1 + prior->group_scatter * freedom[k]);
            moved |= (next > *variance * (1 + VARIANCE_TOLERANCE)) | (next < *variance * (1 - VARIANCE_TOLERANCE));
            f->moderated[layer * groups + k] = next;
        }
    }
    return moved;
}

/* The variance of the sum over layers and groups of `parts` times the log variances, over 2. For
 * shares of a variance, that is 1 / Satterthwaite's degrees of freedom. In a test of `most` rows, a
 * group's share is taken to lie in as few as can hold it. The layers may be correlated, so their sds add. */
static vd doubt(const fit *f, const vd *parts, double most)
{
    const ptrdiff_t groups = f->design->groups;
    vd sd = {0};
    for (int layer = 0; layer < layers_of(f); layer++) {
        const gi_variance_prior *prior = f->study->priors + layer;
        vd own = {0}, shared = {0}, count = vd_splat(1);
        for (ptrdiff_t k = layer * groups; k < (layer + 1) * groups; k++) {
            const vd borrowed = 1 / (1 + prior->group_scatter * f->freedom[k]);
            own += parts[k] * vd_min(parts[k] * most, vd_max(parts[k], vd_splat(1))) * prior->group_scatter * borrowed;
            shared += parts[k] * borrowed, count += prior->gene_scatter * f->freedom[k] * borrowed;
        }
        sd += vd_sqrt(own + shared * shared * prior->gene_scatter / count);
    }
    return sd * sd;
}

/* Fits the coefficients and the variances in turn. Returns the height of the likelihood. */
static vd fit_freely(fit *f, int predicting)
{
    const gi_design *d = f->design;
    const ptrdiff_t strata = layers_of(f) * d->groups;
    vd_mask active = ~(vd_mask){0};
    clear(f->squares, strata), clear(f->freedom, strata), clear(f->variances, strata);
    clear(f->coefficients, d->coefficients);
    moderate(f), copy(f->variances, f->moderated, strata), spread_variances(f);
    if (f->censored || predicting) {
        leap(f, &FREE, NEARLY_IGNORED, 0);
        /* A gap of next to no weight has leverage only if nothing else holds its mean. */
        invert(&f->hessian, f->inverse);
        for (ptrdiff_t i = 0; i < d->samples; i++) {
            const vd most = vd_select(f->gap[i] > 0, vd_splat(OPEN_LEVERAGE), vd_splat(1 - OPEN_LEVERAGE));
            f->open[i] = vd_select(uncertainty_of(f, i).leverage > most, vd_splat(1), (vd){0});
        }
    }
    leap(f, &FREE, PINNED, FAR_UNDER);
    for (int updates = 0;; updates++) {
        const vd height = climb(f, &FREE, active);
        measure_scatter(f);
        const vd_mask moved = moderate(f);
        if (updates > 0) active &= moved;
        if (!any(active) || updates == MOST_UPDATES) return height;
        for (ptrdiff_t k = 0; k < strata; k++) f->variances[k] = vd_select(active, f->moderated[k], f->variances[k]);
        spread_variances(f);
    }
}

/* ---- Tests ---- */

/* Twice the log likelihood that the constraint costs the `active` genes. */
static vd deviance(fit *f, const constraint *c, vd height, vd_mask active)
{
    copy(f->coefficients, f->best, f->design->coefficients);
    leap(f, c, PINNED, JUST_UNDER);
    return vd_max(2 * (height - climb(f, c, active)), (vd){0});
}

/* Where gaps alone speak of a change, any larger one is as likely. So the estimate is the near end
 * of the 95% interval. Where that would be about 0, a looser bound keeps the change's direction. */
static void bound(fit *f, constraint c, vd height, vd_mask active, vd *result)
{
    c.target = (vd){0};
    vd low = {0}, high = result[GI_ESTIMATE], at_low = vd_sqrt(deviance(f, &c, height, active)), at_high = {0};
    const vd wanted = vd_min(0.75 * at_low, vd_splat(CONFIDENT));
    for (int bisection = 0; bisection < BISECTIONS; bisection++) {
        c.target = (low + high) / 2;
        const vd root = vd_sqrt(deviance(f, &c, height, active));
        const vd_mask short_of = root > wanted;
        low = vd_select(short_of, c.target, low), at_low = vd_select(short_of, root, at_low);
        high = vd_select(short_of, high, c.target), at_high = vd_select(short_of, at_high, root);
    }
    const vd slope = (high - low) / (at_low - at_high);
    result[GI_ESTIMATE] = vd_select(active, low + slope * (at_low - wanted), result[GI_ESTIMATE]);
    result[GI_ERROR] = vd_select(active, vd_max(slope, -slope), result[GI_ERROR]);
}

/* At the free fit: the estimate, its error, the degrees of freedom and Wald's statistics. Returns
 * the factor by which doubt about the variances adds to the variance of the estimate. */
static vd wald(fit *f, const constraint *c, vd *result)
{
    const gi_design *d = f->design;
    const ptrdiff_t p = d->coefficients, strata = GI_LAYERS * d->groups;
    const vd squares = orient(f, c);
    vd from_open = {0}, widening = vd_splat(1);
    clear(f->shares, strata);
    for (ptrdiff_t r = 0; r < c->count; r++) {
        copy(f->solution, f->directions + r * p, p), backward(&f->hessian, f->solution);
        clear(f->slopes, strata);
        for (ptrdiff_t i = 0; i < d->samples; i++) {
            const ptrdiff_t split = d->starts[i + 1] - 2;
            vd reach = row_times(d, d->starts[i], split, f->solution);
            if (f->censored) {
                reach += f->gap[i] * row_times(d, split, split + 2, f->solution);
                from_open += f->gap[i] * f->open[i] * f->weight[i] * reach * reach;
                f->slopes[d->sample_groups[i]] += reach * f->by_variance[i];
            }
            f->influence[i] = f->weight[i] * reach;
        }
        split_squares(f, f->influence, f->shares);
        widening += 2 * doubt(f, f->slopes, 1) / (double)c->count;
    }
    vd total = {0};
    for (ptrdiff_t k = 0; k < strata; k++) total += f->shares[k];
    for (ptrdiff_t k = 0; k < strata; k++) f->shares[k] /= total;
    /* The row's own standard error is its product with its direction. */
    vd estimate = {0}, error = {0};
    for (ptrdiff_t j = 0; j < p; j++) estimate += c->rows[j] * f->coefficients[j], error += c->rows[j] * f->solution[j];
    result[GI_ESTIMATE] = vd_select(squares == squares, estimate, squares), result[GI_ERROR] = error;
    result[GI_NEAR] = result[GI_FAR] = vd_sqrt(squares / (double)c->count);
    result[GI_FREEDOM] = 1 / doubt(f, f->shares, c->count);
    result[GI_BOUNDED] = vd_select(from_open > 0.5, from_open, (vd){0});
    return widening;
}

static void test(fit *f, constraint c, vd height, vd *result)
{
    const double threshold = f->study->tests.threshold;
    const vd narrowing = 1 / vd_sqrt(wald(f, &c, result)), estimate = result[GI_ESTIMATE];
    const vd sign = vd_select(estimate < 0, vd_splat(-1), vd_splat(1));
    const vd_mask determined = estimate == estimate;
    if (threshold > 0) {
        result[GI_NEAR] = (sign * estimate - threshold) / result[GI_ERROR];
        result[GI_FAR] = (sign * estimate + threshold) / result[GI_ERROR];
    }
    if (f->censored) {
        /* With gaps the likelihood is not quadratic, so its ratio replaces Wald's statistic. */
        for (int side = GI_NEAR; side <= (threshold > 0 ? GI_FAR : GI_NEAR); side++) {
            c.target = side == GI_NEAR ? sign * threshold : -sign * threshold;
            const vd root = vd_sqrt(deviance(f, &c, height, determined) / (double)c.count);
            /* Only the part of the deviance that rests on the variances shares their doubt. */
            const vd part = (f->strain - f->free_strain) / (root * root * (double)c.count);
            if (side == GI_NEAR) result[GI_FREEDOM] /= vd_min(part * part + 1e-9, vd_splat(1));
            result[side] = vd_select(determined, vd_select(result[side] < 0, -root, root), estimate);
        }
        if (threshold == 0) result[GI_FAR] = result[GI_NEAR];
        const vd_mask bounded = determined & (result[GI_BOUNDED] > 0);
        if (c.count == 1 && any(bounded)) bound(f, c, height, bounded, result);
    }
    result[GI_NEAR] *= narrowing, result[GI_FAR] *= narrowing, result[GI_ERROR] /= narrowing;
}

/* ---- In and out ---- */

/* Lanes past `count` repeat the last gene. */
static void gather(fit *f, const gi_gene_rows *data, const ptrdiff_t *genes, int count)
{
    const ptrdiff_t n = f->design->samples;
    for (int lane = 0; lane < VD; lane++) {
        const ptrdiff_t gene = genes[GI_MIN(lane, count - 1)];
        for (int layer = 0; layer < GI_LAYERS; layer++) f->typical[layer][lane] = data->typical[gene * GI_LAYERS + layer];
        for (ptrdiff_t i = 0; i < n; i++) f->values[i][lane] = data->values[gene * n + i];
        for (ptrdiff_t i = 0; data->weights && i < n; i++) f->unit[i][lane] = data->weights[gene * n + i];
    }
    vd sum = {0}, seen = {0};
    for (ptrdiff_t i = 0; i < n; i++) {
        const vd weight = data->weights ? f->unit[i] : vd_splat(1), counts = vd_select(weight > 0, vd_splat(1), (vd){0});
        f->seen[i] = vd_select(f->values[i] == f->values[i], counts, (vd){0}), f->gap[i] = counts - f->seen[i];
        f->unit[i] = 1 / (weight + 1 - counts);
        sum += f->seen[i] * vd_nan_to_zero(f->values[i]), seen += f->seen[i];
    }
    /* Gaps start from the gene's mean. */
    const vd mean = sum / vd_max(seen, vd_splat(1));
    f->rounding = (vd){0};
    for (ptrdiff_t i = 0; i < n; i++) {
        f->values[i] = vd_select(f->seen[i] > 0, f->values[i], mean);
        f->rounding += 1e-24 * f->values[i] * f->values[i];
    }
}

/* Writes `vector` to place `at` of the genes' rows, which have `width` numbers. */
GI_INLINE void put(double *rows, ptrdiff_t width, ptrdiff_t at, vd vector, const ptrdiff_t *genes, int count)
{
    for (int lane = 0; lane < count; lane++) rows[genes[lane] * width + at] = vector[lane];
}

/* Each cell's mean and variance, had it been left out of the fit. NaN where it is open. */
static void predict(fit *f, double *predictions, const ptrdiff_t *genes, int count)
{
    const gi_design *d = f->design;
    for (ptrdiff_t i = 0; i < d->samples; i++) {
        const uncertainty u = uncertainty_of(f, i);
        const vd shift = u.covariance / (1 - u.leverage);
        const vd mean = row_times(d, d->starts[i], d->starts[i + 1] - 2, f->coefficients) - shift * f->score[i];
        const vd variance = f->variance[i] + u.variance + shift * u.covariance * f->weight[i];
        const vd_mask known = (f->open[i] == 0) & (f->seen[i] + f->gap[i] > 0) & (u.leverage < 1 - OPEN_LEVERAGE);
        put(predictions, 2 * d->samples, 2 * i, vd_select(known, mean, vd_splat(NAN)), genes, count);
        put(predictions, 2 * d->samples, 2 * i + 1, variance, genes, count);
    }
}

static void fit_genes(const gi_study *study, const gi_gene_rows *data, const ptrdiff_t *genes,
                      ptrdiff_t left, double *scratch)
{
    const gi_tests *tests = &study->tests;
    const ptrdiff_t p = study->design.coefficients, strata = GI_LAYERS * study->design.groups;
    fit f;
    lay_out(&f, study, (vd *)scratch);
    for (; left > 0; left -= VD, genes += VD) {
        const int count = GI_MIN(left, VD);
        gather(&f, data, genes, count);
        const vd height = fit_freely(&f, data->predictions != NULL);
        for (ptrdiff_t k = 0; k < strata; k++) {
            const vd fields[GI_SCATTER_FIELDS] = {f.squares[k], f.freedom[k], f.lean[k], f.lean_squares[k]};
            for (int field = 0; field < GI_SCATTER_FIELDS; field++)
                put(data->scatter, strata * GI_SCATTER_FIELDS, k * GI_SCATTER_FIELDS + field, fields[field], genes, count);
        }
        if (data->predictions) predict(&f, data->predictions, genes, count);
        copy(f.best, f.coefficients, p), f.free_strain = f.strain;
        for (ptrdiff_t t = 0; t < tests->count; t++) {
            vd result[GI_TEST_FIELDS];
            if (t > 0 && f.censored) copy(f.coefficients, f.best, p), evaluate(&f, EXACT, 0);
            const constraint c = {tests->rows + tests->starts[t] * p, tests->starts[t + 1] - tests->starts[t]};
            test(&f, c, height, result);
            for (int field = 0; field < GI_TEST_FIELDS; field++)
                put(data->results, tests->count * GI_TEST_FIELDS, t * GI_TEST_FIELDS + field, result[field], genes, count);
        }
    }
}

GI_DEFINE_KERNELS(abundance) = {scratch_size, fit_genes};
