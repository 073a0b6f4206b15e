#include "conditional.h"

#include <math.h>

#include "gap_solver.h"
#include "probit.h"

enum { TILE = GI_GENE_TILE };
/* EM's passes start where the last one ended, so each need not go all the way. Sites need more. */
static const gi_tolerance ROUGH = {0.25f, 0.03f, 0}, CLOSE = {0.1f, 0.01f, 0};
static const gi_tolerance FINAL = {0, 0.05f, 1};
/* Rounds of the sites end when they move the fills by so small a share of their variance. */
static const float ROUGH_MOVE = 0.03f, FINAL_MOVE = 0.001f;
enum { ROUGH_ROUNDS = 4, FINAL_ROUNDS = 60 };
/* All of a gene's sites change at once, and whole steps would swing where its gaps go together. */
static const float DAMPING = 0.7f;
/* Nearer to 1, leaving a gene out would magnify rounding. */
static const float MOST_LEVERAGE = 0.8f;
/* All genes move at once, which cannot diverge with under twice EM's own step. */
static const float LONGEST_STEP = 1.8f;
/* Of a row's sum of squares: float32 cannot resolve less. */
static const float RESOLUTION = 1e-7f;

typedef struct {
    gi_solver solver;
    float *rows, *scores;                      /* a row for each gene of the tile */
    float *fills, *start, *gradient, *b, *x;   /* by gap; the first two are less the mean */
    float *pulls, *limits, *shares, *doubts;   /* by gap */
    float distance, information, spread;
} workspace;

static ptrdiff_t carve(const gi_precision *p, float *scratch, workspace *w)
{
    const ptrdiff_t m = gi_padded(p->columns) + 16;
    ptrdiff_t used = gi_carve_solver(p, scratch, &w->solver);
    GI_TAKE(w->rows, TILE * p->stride), GI_TAKE(w->scores, TILE * p->factor.stride);
    GI_TAKE(w->fills, m), GI_TAKE(w->start, m), GI_TAKE(w->gradient, m), GI_TAKE(w->b, m);
    GI_TAKE(w->x, m);
    GI_TAKE(w->pulls, m), GI_TAKE(w->limits, m), GI_TAKE(w->shares, m), GI_TAKE(w->doubts, m);
    return used;
}

static ptrdiff_t scratch_size(const gi_precision *p)
{
    workspace w;
    return carve(p, NULL, &w);
}

static float spread_of(const gi_precision *p, float distance, float cells)
{
    return (p->spread_prior + distance / p->usual_distance) / (p->spread_prior + cells);
}

/* Moves the fills to their means under the present sites. Returns the move's squared size in units
 * of the model's variances, or infinity if the solve stopped short. */
static float move_fills(workspace *w, float *scores, gi_tolerance tolerance)
{
    gi_solver *s = &w->solver;
    const gi_precision *p = s->p;
    for (ptrdiff_t i = 0; i < s->count; i += VF)
        vf_store(w->b + i, vf_load(w->pulls + i) - vf_load(s->sites + i) * vf_load(w->fills + i) -
                               vf_load(w->gradient + i));
    const int failed = gi_solve(s, w->b, w->x, tolerance, w->distance);
    vf change = {0}, moves = {0}, shares = {0};
    for (ptrdiff_t i = 0; i < s->count; i += VF) {
        const vf x = vf_load(w->x + i), fills = vf_load(w->fills + i) + x;
        const vf sites = vf_load(s->sites + i);
        const vf gradient = vf_load(w->pulls + i) - sites * fills - vf_load(w->b + i);
        const vf marginals = vf_load(s->marginals + i);
        change += x * (gradient + vf_load(w->gradient + i));
        moves += x * x / (marginals + 1e-30f), shares += sites * marginals;
        vf_store(w->fills + i, fills), vf_store(w->gradient + i, gradient);
    }
    for (ptrdiff_t c = 0; p->noise && c < p->factor.rank; c += VF)
        vf_store(scores + c, vf_load(scores + c) + vf_load(s->moved_scores + c));
    w->distance = GI_MAX(w->distance + vf_sum(change), RESOLUTION * w->distance);
    w->information = p->columns - s->count + vf_sum(shares);
    return failed ? INFINITY : vf_sum(moves) / p->usual_distance;
}

/* New sites, from each gap's prediction without its own site. With that at mean m and variance v,
 * and z = (limit - m) / width, h = phi(z) / Phi(z), a gap that is censored with chance c has its
 * mean moved by -v c h / width, and its variance by -v^2 c h (h + z) / width^2. */
static void update_sites(const gi_pass *pass, ptrdiff_t first, workspace *w, float damping)
{
    const gi_censoring *c = &pass->censoring;
    gi_solver *s = &w->solver;
    const float scale = w->spread * s->p->usual_distance, dropout = c->dropout;
    const float blur = c->softness * c->softness;
    for (ptrdiff_t i = 0; i < s->count; i += VF) {
        const vf marginal = vf_load(s->marginals + i), site = vf_load(s->sites + i);
        const vf cavity = marginal / vf_max(1 - site * marginal, vf_splat(1e-3f));
        const vf variance = scale * cavity;
        const vf mean = vf_load(w->fills + i) - cavity * vf_load(w->gradient + i);
        const vf per_width = 1 / vf_sqrt(variance + blur);
        const vf z = (vf_load(w->limits + i) - mean) * per_width;
        const gi_probit at = vf_probit(z);
        const vf wild =
            vf_probit((vf_load(w->limits + i) - mean) / vf_sqrt(GI_WILD_VARIANCE * variance + blur))
                .below;
        const vf under = (1 - dropout) * (at.below + GI_WILD_SHARE * (wild - at.below));
        const vf chance = vf_load(w->shares + i) * under / (under + dropout);
        const vf slope = at.hazard * per_width;
        const vf narrowing = vf_min(vf_max(at.hazard * (at.hazard + z), (vf){0}), vf_splat(0.99f));
        const vf curvature = chance * narrowing * per_width * per_width;
        const vf gain = scale / (1 - variance * curvature);
        const vf pull = vf_load(w->pulls + i);
        vf_store(s->sites + i, site + damping * (gain * curvature - site));
        vf_store(w->pulls + i,
                 pull + damping * (gain * (curvature * mean - chance * slope) - pull));
        vf_store(w->doubts + i, chance * (1 - chance) * (variance * slope) * (variance * slope));
        const int lanes = GI_MIN(VF, s->count - i);
        vf_store_first(c->means + first + i, mean, lanes);
        vf_store_first(c->variances + first + i, variance, lanes);
        vf_store_first(c->chances + first + i, chance, lanes);
    }
}

/* Returns whether the fills failed to settle. */
static int censor(const gi_pass *pass, ptrdiff_t first, float left_out, float *scores, workspace *w)
{
    const gi_censoring *c = &pass->censoring;
    gi_solver *s = &w->solver;
    const float *mean = s->p->mean;
    int carried = 0;
    for (ptrdiff_t i = 0; i < s->count; i++) carried |= c->precisions[first + i] > 0;
    /* Only the observed cells set the spread. Fills under a limit would widen their gene, and that
     * would lower them further, until a protein that is merely hard to detect lay far under its own
     * values. That solve starts afresh each time, so EM's passes keep the spread that they first
     * found. */
    if (!(carried && pass->rough)) {
        gi_prepare(s);
        memcpy(w->b, w->gradient, s->padded * sizeof(float));
        gi_solve(s, w->b, w->x, CLOSE, w->distance);
        const float of_fills = gi_dot(s->count, w->x, w->gradient) / left_out;
        w->spread = spread_of(s->p, GI_MAX(w->distance - of_fills, 0), s->p->columns - s->count);
    }
    gi_clear_tail(s, w->limits), gi_clear_tail(s, w->shares);
    for (ptrdiff_t i = 0; i < s->count; i++) {
        w->limits[i] = c->limits[first + i] - mean[s->gaps[i]], w->shares[i] = c->shares[first + i];
        s->sites[i] = c->precisions[first + i];
        w->pulls[i] = c->pulls[first + i] - s->sites[i] * mean[s->gaps[i]];
    }
    const float least = w->spread * s->count * (pass->rough ? ROUGH_MOVE : FINAL_MOVE);
    int rounds = pass->rough ? ROUGH_ROUNDS : FINAL_ROUNDS, settled = 0;
    if (carried) gi_prepare(s);
    move_fills(w, scores, CLOSE);
    /* Late rounds take ever shorter steps, which ends any swing. */
    for (int round = 0; round < rounds && !settled; round++) {
        update_sites(pass, first, w, round < 8 ? DAMPING : DAMPING * 8 / round);
        gi_prepare(s);
        settled = move_fills(w, scores, CLOSE) < least;
    }
    for (ptrdiff_t i = 0; i < s->count; i++) {
        c->precisions[first + i] = s->sites[i];
        c->pulls[first + i] = w->pulls[i] + s->sites[i] * mean[s->gaps[i]];
        c->means[first + i] += mean[s->gaps[i]];
    }
    return !settled;
}

/* Returns the gene's weight. */
static float add_to_sums(const gi_pass *pass, ptrdiff_t at, const float *r, const float *scores,
                         const workspace *w, const gi_sums *sums)
{
    const gi_solver *s = &w->solver;
    const gi_precision *p = s->p;
    const ptrdiff_t m = p->columns;
    /* A gene counts as far as it is known, since its fills only repeat the model. */
    const float weight = (pass->tail + w->information) /
                         (pass->tail + w->distance / p->usual_distance) * w->information / m;
    const float root = sqrtf(weight), scale = weight * w->spread * p->usual_distance;
    float *row = pass->weighted + at * p->stride;
    for (ptrdiff_t j = 0; j < m; j += VF) {
        const vf x = root * vf_load(r + j);
        vf_store(row + j, x), vf_store(sums->squares + j, vf_load(sums->squares + j) + x * x);
    }
    row[m] = root;
    if (p->noise) {
        float *to = pass->scores + at * p->factor.stride;
        for (ptrdiff_t c = 0; c < p->factor.rank; c += VF)
            vf_store(to + c, root * vf_load(scores + c));
        to[p->factor.rank] = root;
    }
    if (s->direct)
        for (ptrdiff_t i = 0; i < s->count; i++) {
            float *to = sums->uncertainty + (1 + s->gaps[i]) * p->stride;
            for (ptrdiff_t j = i; j < s->count; j++)
                to[s->gaps[j]] += scale * s->inverse[i * s->padded + j];
        }
    else /* The rest of a gap's variance is shared with other gaps, and is no noise. */
        for (ptrdiff_t i = 0; i < s->count; i++)
            sums->uncertainty[s->gaps[i]] += scale / (s->diagonal[i] + s->sites[i]);
    return weight;
}

static void condition_gene(const gi_rows *rows, const gi_pass *pass, ptrdiff_t gene, int cold,
                           float *r, float *scores, workspace *w, const gi_sums *sums)
{
    gi_solver *s = &w->solver;
    const gi_precision *p = s->p;
    const ptrdiff_t m = p->columns, first = rows->first_gap[gene];
    w->distance = gi_dot(p->factor.rank, scores, scores);
    if (p->noise) {
        vf squares = {0};
        for (ptrdiff_t j = 0; j < m; j += VF)
            squares += vf_load(p->noise + j) * vf_load(r + j) * vf_load(r + j);
        w->distance = GI_MAX(vf_sum(squares) - w->distance, RESOLUTION * w->distance);
    }
    /* A gene that helped to fit the normal draws it toward itself. Undoing that (Sherman and
     * Morrison) gives honest variances, and spares EM many passes where genes are few. */
    vf own = {0};
    for (ptrdiff_t c = 0; c < p->factor.rank; c += VF)
        own += vf_load(p->leverages + c) * vf_load(scores + c) * vf_load(scores + c);
    const float left_out = 1 / (1 - GI_MIN(pass->weights[gene] * vf_sum(own), MOST_LEVERAGE));
    w->distance *= left_out;
    gi_choose_gene(s, rows, gene);
    if (!s->count) {
        w->information = m, w->spread = spread_of(p, w->distance, m);
        return;
    }
    gi_clear_tail(s, w->fills), gi_clear_tail(s, w->gradient);
    for (ptrdiff_t i = 0; i < s->count; i++) w->start[i] = w->fills[i] = r[s->gaps[i]];
    gi_gradient(p, s->gaps, s->count, w->fills, scores, w->gradient);
    for (ptrdiff_t i = 0; i < s->count; i += VF)
        vf_store(w->gradient + i, left_out * vf_load(w->gradient + i));
    memset(w->pulls, 0, s->padded * sizeof(float));
    int failed = 0;
    if (pass->censoring.limits) failed = censor(pass, first, left_out, scores, w);
    else gi_prepare(s);
    if (!pass->censoring.limits || !(pass->rough || s->direct))
        failed |= move_fills(w, scores, pass->rough ? ROUGH : FINAL) == INFINITY;
    if (!pass->censoring.limits) w->spread = spread_of(p, w->distance, w->information);

    const float scale = w->spread * p->usual_distance;
    const float beyond =
        cold || !pass->weighted ? 0 : GI_MIN(pass->stride, LONGEST_STEP / left_out) - 1;
    float moves = 0;
    for (ptrdiff_t i = 0; i < s->count; i++) {
        const float move = w->fills[i] - w->start[i], variance = scale * s->marginals[i];
        const int32_t j = s->gaps[i];
        moves += move * move / variance, w->x[i] = beyond * move;
        rows->values[gene * m + j] = p->mean[j] + (r[j] = w->fills[i] + w->x[i]);
        pass->variances[first + i] = variance + (pass->censoring.limits ? w->doubts[i] : 0);
    }
    if (p->noise && beyond) {
        gi_sum_rows(&p->factor, s->gaps, s->count, w->x, s->scores);
        for (ptrdiff_t c = 0; c < p->factor.rank; c += VF)
            vf_store(scores + c, vf_load(scores + c) + vf_load(s->scores + c));
    }
    if (!cold) sums->totals[GI_MOVES] += moves, sums->totals[GI_MOVED_GAPS] += s->count;
    sums->totals[GI_UNSETTLED] += failed;
}

static void condition(const gi_precision *p, const gi_rows *rows, const gi_pass *pass,
                      const ptrdiff_t *genes, ptrdiff_t from, ptrdiff_t to, const gi_sums *sums,
                      float *scratch)
{
    workspace w;
    int cold[TILE];
    carve(p, scratch, &w);
    for (ptrdiff_t t = 0; t < to - from; t++)
        cold[t] = gi_centre(p, rows->values + genes[from + t] * p->columns, w.rows + t * p->stride);
    gi_scores(p, to - from, w.rows, w.scores);
    for (ptrdiff_t t = 0; t < to - from; t++) {
        float *r = w.rows + t * p->stride, *scores = w.scores + t * p->factor.stride;
        w.spread = pass->spreads[genes[from + t]];
        condition_gene(rows, pass, genes[from + t], cold[t], r, scores, &w, sums);
        pass->spreads[genes[from + t]] = w.spread;
        if (pass->weighted)
            pass->weights[genes[from + t]] = add_to_sums(pass, from + t, r, scores, &w, sums);
    }
}

static void respond(const gi_precision *p, const gi_rows *rows, const float *sites, ptrdiff_t gene,
                    float *pulls, ptrdiff_t width, float reduction, float *scratch)
{
    workspace w;
    gi_solver *s = &w.solver;
    carve(p, scratch, &w);
    gi_choose_gene(s, rows, gene);
    if (sites) memcpy(s->sites, sites + rows->first_gap[gene], s->count * sizeof(float));
    gi_prepare(s);
    for (ptrdiff_t e = 0; e < width; e++) {
        gi_clear_tail(s, w.b);
        for (ptrdiff_t i = 0; i < s->count; i++) w.b[i] = pulls[i * width + e];
        gi_solve(s, w.b, w.x, (gi_tolerance){reduction, INFINITY, 0}, 0);
        for (ptrdiff_t i = 0; i < s->count; i++) pulls[i * width + e] = w.x[i];
    }
}

GI_DEFINE_KERNELS(conditional) = {scratch_size, condition, respond};
