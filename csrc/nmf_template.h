/* The body of nmf.c, included once per precision with T, V, LANES, P and TINY defined. */
#define F(name) GI_JOIN(name, P)
#define OP(name) GI_JOIN(V, name)
#define STRIP (STRIP_VECTORS * LANES)
#define DOT_COLUMNS GI_MIN(4, LANES)
#define EACH_VECTOR(at) GI_UNROLL for (int at = 0; at < STRIP; at += LANES)

#include "nmf_products.h"
#include "nmf_sparse.h"

/* ---- Update rules. Each serves a strip of W or of H: `rank` rows that lie `ld` apart. ---- */

/* f *= numerator / (denominator + l1 + l2 f) */
static void F(rescale)(const gi_nmf_job *job, T *f, const T *numerator, const T *denominator, ptrdiff_t ld)
{
    const ptrdiff_t rank = job->rank;
    const T l1 = job->l1, l2 = job->l2;
    const V zero = {0}, tiny = OP(splat)(TINY);
    for (ptrdiff_t k = 0; k < rank; k++, f += ld, numerator += ld, denominator += ld)
        EACH_VECTOR(at) {
            const V now = OP(load)(f + at);
            const V below = OP(max)(OP(load)(denominator + at) + (l1 + l2 * now), tiny * tiny);
            const V next = now * OP(load)(numerator + at) / below;
            OP(store)(f + at, OP(select)(next > zero, OP(max)(next, tiny), zero));
        }
}

/* Cell (k, l) of the Gram matrix: one for all lanes, or, as strips of pairs, one for each. */
GI_INLINE V F(gram_cell)(const T *gram, ptrdiff_t ld, ptrdiff_t rank, ptrdiff_t k, ptrdiff_t l,
                         int at, const int per_lane)
{
    if (!per_lane) return OP(splat)(gram[k * rank + l]);
    return OP(load)(gram + (l < k ? k * (k + 1) / 2 + l : l * (l + 1) / 2 + k) * ld + at);
}

/* Coordinate descent on f'Gf - 2 f'target and the penalty, for f >= 0. */
GI_INLINE void F(descend_with)(const gi_nmf_job *job, T *f, const T *target, const T *gram,
                               ptrdiff_t ld, int passes, const int per_lane)
{
    const ptrdiff_t rank = job->rank;
    const T l1 = job->l1, l2 = job->l2;
    enum { VECTORS = GI_MIN(STRIP_VECTORS, 8) };
    const V zero = {0};
    for (int left = 0; left < STRIP; left += VECTORS * LANES)
        for (int pass = 0; pass < passes; pass++)
            for (ptrdiff_t k = 0; k < rank; k++) {
                V rest[VECTORS];
                GI_UNROLL for (int v = 0; v < VECTORS; v++)
                    rest[v] = OP(load)(target + k * ld + left + v * LANES) - l1;
                /* The row just written comes last, so that the others need not wait for it. */
                for (int half = 0; half < 2; half++)
                    for (ptrdiff_t l = half ? 0 : k + 1; l < (half ? k : rank); l++)
                        GI_UNROLL for (int v = 0, at = left; v < VECTORS; v++, at += LANES)
                            rest[v] -= F(gram_cell)(gram, ld, rank, k, l, at, per_lane) *
                                       OP(load)(f + l * ld + at);
                GI_UNROLL for (int v = 0, at = left; v < VECTORS; v++, at += LANES) {
                    const V pivot = F(gram_cell)(gram, ld, rank, k, k, at, per_lane) + l2;
                    /* A factor whose partner has died keeps its value, and may revive it. */
                    OP(store)(f + k * ld + at,
                              OP(select)(pivot > TINY, OP(max)(rest[v] * (1 / pivot), zero),
                                         OP(load)(f + k * ld + at)));
                }
            }
}

/* f'Gf - 2 f'target, summed over the strip. */
static double F(quadratic)(const T *f, const T *target, const T *gram, ptrdiff_t ld, ptrdiff_t rank,
                           int per_lane)
{
    double total = 0;
    for (int at = 0; at < STRIP; at += LANES) {
        V sum = {0};
        for (ptrdiff_t k = 0; k < rank; k++) {
            const V own = OP(load)(f + k * ld + at);
            V half = F(gram_cell)(gram, ld, rank, k, k, at, per_lane) * own / 2;
            for (ptrdiff_t l = 0; l < k; l++)
                half += F(gram_cell)(gram, ld, rank, k, l, at, per_lane) * OP(load)(f + l * ld + at);
            sum += own * (half - OP(load)(target + k * ld + at));
        }
        for (int lane = 0; lane < LANES; lane++) total += sum[lane];
    }
    return 2 * total;
}

static double F(penalty)(const gi_nmf_job *job, ptrdiff_t n, const void *factor)
{
    const T *f = factor, l1 = 2 * job->l1, l2 = job->l2;
    double total = 0;
    for (; n > 0; n -= STRIP, f += STRIP) {
        V sum = {0};
        EACH_VECTOR(at) sum += OP(load)(f + at) * (l1 + l2 * OP(load)(f + at));
        total += OP(sum)(sum);
    }
    return job->rule == GI_RULE_KL ? total / 2 : total;
}

static void F(extrapolate)(ptrdiff_t n, void *update, void *previous, double momentum)
{
    T *const f = update, *const plain = previous;
    for (ptrdiff_t at = 0; at < n; at += LANES) {
        const V now = OP(load)(f + at), change = now - OP(load)(plain + at);
        OP(store)(plain + at, now);
        OP(store)(f + at, OP(max)(now + (T)momentum * change, (V){0}));
    }
}

/* The products of rows k and l of f, as pairs. */
static void F(multiply_pairs)(T *pairs, const T *f, ptrdiff_t ld, ptrdiff_t rank)
{
    for (ptrdiff_t k = 0; k < rank; k++)
        for (ptrdiff_t l = 0; l <= k; l++, pairs += ld)
            EACH_VECTOR(at)
                OP(store)(pairs + at, OP(load)(f + k * ld + at) * OP(load)(f + l * ld + at));
}

/* Row k of the strip becomes values[k] or, with `add`, grows by it. */
static void F(spread)(T *strip, const T *values, ptrdiff_t rows, int add)
{
    for (ptrdiff_t k = 0; k < rows; k++, strip += STRIP)
        EACH_VECTOR(at) OP(store)(strip + at, values[k] + (add ? OP(load)(strip + at) : (V){0}));
}

/* ---- The genes' half of an iteration. ---- */

static void F(prepare)(const gi_nmf_job *job)
{
    const ptrdiff_t rank = job->rank, ld = job->ld;
    const T *h = job->h;
    T *summary = job->h_summary;
    if (job->lines) {
        memset(job->table, 0, ld * job->padded * sizeof(T));
        F(transpose)(job->table, job->padded, h, ld, rank, job->samples);
    }
    if (job->weights) {
        if (job->rule != GI_RULE_HALS) return;
        for (ptrdiff_t j = 0; j < ld; j += STRIP) F(multiply_pairs)(summary + j, h + j, ld, rank);
        return;
    }
    for (ptrdiff_t k = 0; k < rank; k++)
        if (job->rule == GI_RULE_KL) {
            V sum = {0};
            for (ptrdiff_t j = 0; j < ld; j += LANES) sum += OP(load)(h + k * ld + j);
            summary[k] = OP(sum)(sum);
        } else {
            for (ptrdiff_t l = 0; l <= k; l++)
                summary[k * rank + l] = summary[l * rank + k] =
                    GI_SIBLING(dense).F(dot)(ld, h + k * ld, h + l * ld);
        }
}

/* One strip's arrays. `cells` is left holding what the strip adds to the sums, if not X or W. */
typedef struct {
    const T *x, *weights;
    T *w, *numerator, *denominator, *cells;
    ptrdiff_t number;
} F(strip);

/* numerator = X H' */
static void F(times_h)(const gi_nmf_job *job, const F(strip) *s)
{
    if (job->lines) F(gather_strip)(job, s->number, s->w, s->numerator, s->cells);
    else F(mix)(s->numerator, job->rank, job->h, job->ld, s->x, job->samples);
}

/* W *= X H' / (W H H') */
static void F(mu_strip)(const gi_nmf_job *job, const F(strip) *s)
{
    const ptrdiff_t rank = job->rank;
    F(times_h)(job, s);
    if (s->weights) {
        F(model)(job, s->cells, s->w, s->weights, TIMES);
        F(mix)(s->denominator, rank, job->h, job->ld, s->cells, job->samples);
    } else {
        F(mix)(s->denominator, rank, job->h_summary, rank, s->w, rank);
    }
    F(rescale)(job, s->w, s->numerator, s->denominator, STRIP);
    if (s->weights) F(model)(job, s->cells, s->w, s->weights, TIMES);
}

/* W *= (X / WH) H' / (1 H') */
static void F(kl_strip)(const gi_nmf_job *job, const F(strip) *s)
{
    const ptrdiff_t rank = job->rank;
    if (job->lines) {
        F(gather_strip)(job, s->number, s->w, s->numerator, s->cells);
    } else {
        F(model)(job, s->cells, s->w, s->x, INTO);
        if (job->fix_w) return;
        F(mix)(s->numerator, rank, job->h, job->ld, s->cells, job->samples);
    }
    if (s->weights) F(mix)(s->denominator, rank, job->h, job->ld, s->weights, job->samples);
    else F(spread)(s->denominator, job->h_summary, rank, 0);
    F(rescale)(job, s->w, s->numerator, s->denominator, STRIP);
    if (!job->lines) F(model)(job, s->cells, s->w, s->x, INTO);
}

static void F(hals_strip)(const gi_nmf_job *job, const F(strip) *s, const T *start, T *plain)
{
    const ptrdiff_t rank = job->rank, pairs = gi_nmf_pairs(job);
    T *w = s->w;
    memcpy(w, start, rank * GI_STRIP_BYTES);
    F(times_h)(job, s);
    if (s->weights) {
        F(mix)(s->cells, pairs, job->h_summary, job->ld, s->weights, job->samples);
        if (job->gene_prior) {
            F(spread)(s->cells, job->gene_prior, pairs, 1);
            F(spread)(s->numerator, (const T *)job->gene_prior + pairs, rank, 1);
        }
        F(descend_with)(job, w, s->numerator, s->cells, STRIP, job->w_passes, 1);
    } else {
        F(descend_with)(job, w, s->numerator, job->h_summary, STRIP, job->w_passes, 0);
    }
    F(extrapolate)(rank * STRIP, w, plain, job->momentum);
    if (s->weights) F(multiply_pairs)(s->cells, w, STRIP, rank);
}

/* Add a block's share of the numerator of H's update, and of what its denominator is made from. */
static void F(add_sums)(const gi_nmf_job *job, T *sums, const F(strip) *s, ptrdiff_t strips,
                        const T *next_x)
{
    const ptrdiff_t rank = job->rank, n = job->samples, ld = job->ld;
    const int rule = job->rule;
    T *second = sums + gi_nmf_first_size(job);
    if (job->lines) F(scatter_strip)(job, s->number, s->w, sums, s->cells);
    else F(dots)(sums, ld, s->w, rank, rule == GI_RULE_KL ? s->cells : s->x, n, strips, next_x);
    if (s->weights) {
        const T *next = next_x ? s->weights + strips * n * STRIP : NULL;
        F(dots)(second, ld, rule == GI_RULE_HALS ? s->cells : s->w, gi_nmf_second_rows(job),
                rule == GI_RULE_MU ? s->cells : s->weights, n, strips, next);
    } else if (rule == GI_RULE_KL) {
        for (ptrdiff_t k = 0; k < rank; k++) {
            V sum = {0};
            for (ptrdiff_t strip = 0; strip < strips; strip++)
                EACH_VECTOR(at) sum += OP(load)(s->w + (strip * rank + k) * STRIP + at);
            second[k] += OP(sum)(sum);
        }
    } else {
        F(dots)(second, rank, s->w, rank, s->w, rank, strips, NULL);
    }
}

static void F(sweep)(const gi_nmf_job *job, ptrdiff_t first, ptrdiff_t last, void *sums, void *scratch)
{
    const int rule = job->rule;
    const ptrdiff_t x_size = job->samples * STRIP, w_size = job->rank * STRIP;
    const ptrdiff_t cells_size = rule == GI_RULE_HALS ? gi_nmf_pairs(job) * STRIP : x_size;
    T *const w = rule == GI_RULE_HALS ? job->w_next : job->w, *const room = scratch;
    memset(sums, 0, gi_nmf_sums_size(job) * sizeof(T));
    for (ptrdiff_t top = first; top < last; top += job->block_strips) {
        const ptrdiff_t strips = GI_MIN(job->block_strips, last - top);
        F(strip) s = {.numerator = room, .denominator = room + w_size};
        F(strip) block = s;
        for (ptrdiff_t i = top; i < top + strips; i++) {
            s.number = i;
            s.x = job->lines ? NULL : (const T *)job->x + i * x_size;
            s.weights = job->weights ? (const T *)job->weights + i * x_size : NULL;
            s.w = w + i * w_size;
            s.cells = room + 2 * w_size + (i - top) * cells_size;
            if (i == top) block = s;
            if (rule == GI_RULE_MU) F(mu_strip)(job, &s);
            else if (rule == GI_RULE_KL) F(kl_strip)(job, &s);
            else F(hals_strip)(job, &s, (T *)job->w + i * w_size, (T *)job->w_plain + i * w_size);
        }
        if (!job->fix_h) F(add_sums)(job, sums, &block, strips, s.x ? s.x + x_size : NULL);
    }
}

/* ---- The samples' half. ---- */

/* GNMF adds smoothing H A to the numerator and smoothing H D to the denominator. */
static void F(smooth)(const gi_nmf_job *job, T *numerator, T *denominator)
{
    const ptrdiff_t *starts = job->neighbour_starts;
    const T smoothing = job->smoothing;
    for (ptrdiff_t row = 0; row < job->rank * job->ld; row += job->ld) {
        const T *h = (const T *)job->h + row;
        for (ptrdiff_t j = 0; j < job->samples; j++) {
            T around = 0;
            for (ptrdiff_t e = starts[j]; e < starts[j + 1]; e++) around += h[job->neighbours[e]];
            numerator[row + j] += smoothing * around;
            denominator[row + j] += smoothing * (starts[j + 1] - starts[j]) * h[j];
        }
    }
}

/* Add n of each part's sums, from `at` on, to the first part's. */
static void F(add_parts)(const gi_nmf_job *job, ptrdiff_t parts, T *at, ptrdiff_t n)
{
    for (ptrdiff_t part = 1; part < parts; part++)
        GI_SIBLING(dense).F(axpy)(n, 1, at + part * gi_nmf_sums_size(job), at);
}

static void F(prepare_h)(const gi_nmf_job *job, ptrdiff_t parts, void *sums)
{
    const ptrdiff_t rank = job->rank;
    T *const second = (T *)sums + gi_nmf_first_size(job), *const gram = job->h_summary;
    F(add_parts)(job, parts, second, gi_nmf_sums_size(job) - gi_nmf_first_size(job));
    if (!job->lines) F(add_parts)(job, parts, sums, gi_nmf_first_size(job));
    if (job->sample_prior)
        GI_SIBLING(dense).F(axpy)(gi_nmf_pairs(job) * job->ld, 1, job->sample_prior, second);
    /* Without weights, `second` is W'W or W's column sums; H's summary is spent, and takes it. */
    if (!job->weights && job->rule != GI_RULE_KL)
        for (ptrdiff_t k = 0; k < rank; k++)
            for (ptrdiff_t l = 0; l <= k; l++)
                gram[k * rank + l] = gram[l * rank + k] = second[k * rank + l];
}

static double F(update_h)(const gi_nmf_job *job, ptrdiff_t parts, void *sums, ptrdiff_t first,
                          ptrdiff_t last)
{
    const ptrdiff_t rank = job->rank, ld = job->ld, left = first * STRIP, right = last * STRIP;
    const int per_lane = job->weights != NULL;
    T *const h = job->h, *numerator = sums, *const second = numerator + gi_nmf_first_size(job);
    T *const gram = job->h_summary, *const denominator = per_lane ? second : gram + rank * rank;
    if (job->lines) {
        /* The table of H is spent, and takes the numerator. */
        T *const rows = numerator + left * job->padded;
        F(add_parts)(job, parts, rows, (right - left) * job->padded);
        numerator = job->table;
        F(transpose)(numerator + left, ld, rows, job->padded, right - left, rank);
    }
    if (job->rule == GI_RULE_HALS) {
        double loss = 0;
        for (ptrdiff_t j = left; j < right; j += STRIP) {
            if (per_lane) F(descend_with)(job, h + j, numerator + j, second + j, ld, job->h_passes, 1);
            else F(descend_with)(job, h + j, numerator + j, gram, ld, job->h_passes, 0);
            loss += F(quadratic)(h + j, numerator + j, per_lane ? second + j : gram, ld, rank, per_lane);
        }
        return loss;
    }
    if (!per_lane && job->rule == GI_RULE_KL)
        for (ptrdiff_t k = 0; k < rank; k++)
            for (ptrdiff_t j = left; j < right; j++) denominator[k * ld + j] = second[k];
    else if (!per_lane)
        GI_SIBLING(dense).F(product)(rank, right - left, rank, 1, gram, rank, h + left, ld,
                                     denominator + left, ld, 0);
    if (job->smoothing > 0) F(smooth)(job, numerator, denominator);
    for (ptrdiff_t j = left; j < right; j += STRIP)
        F(rescale)(job, h + j, numerator + j, denominator + j, ld);
    return 0;
}

static double F(sparse_loss)(const gi_nmf_job *job, ptrdiff_t first, ptrdiff_t last, T *scratch)
{
    const ptrdiff_t size = job->rank * STRIP;
    double total = 0;
    for (ptrdiff_t strip = first; strip < last; strip++) {
        const T *w = (const T *)job->w + strip * size;
        if (job->rule == GI_RULE_KL) {
            total += F(strip_divergence)(job, strip, w, scratch);
        } else {
            F(gather_strip)(job, strip, w, scratch, scratch + size);
            total += F(quadratic)(w, scratch, job->h_summary, STRIP, job->rank, 0);
        }
    }
    return total;
}

static double F(loss)(const gi_nmf_job *job, ptrdiff_t first, ptrdiff_t last, void *scratch)
{
    if (job->lines) return F(sparse_loss)(job, first, last, scratch);
    const ptrdiff_t size = job->samples * STRIP;
    const V tiny = OP(splat)(TINY);
    T *const model = scratch;
    double total = 0;
    for (ptrdiff_t strip = first; strip < last; strip++) {
        const T *x = (const T *)job->x + strip * size;
        const T *weights = job->weights ? (const T *)job->weights + strip * size : NULL;
        F(model)(job, model, (const T *)job->w + strip * job->rank * STRIP, weights, TIMES);
        V sum = {0};
        if (job->rule == GI_RULE_KL)
            for (ptrdiff_t at = 0; at < size; at += LANES) {
                const V value = OP(load)(x + at), p = OP(load)(model + at);
                sum += value * OP(log)(OP(max)(value / OP(max)(p, tiny), tiny)) + (p - value);
            }
        else
            for (ptrdiff_t row = 0; row < size; row += STRIP) {
                V own = {0};
                EACH_VECTOR(at) {
                    const V miss = OP(load)(x + row + at) - OP(load)(model + row + at);
                    own += miss * (weights ? miss / OP(max)(OP(load)(weights + row + at), tiny) : miss);
                }
                sum += own;
            }
        total += OP(sum)(sum);
    }
    return total;
}

#undef F
#undef OP
#undef STRIP
#undef DOT_COLUMNS
#undef EACH_VECTOR
#undef T
#undef V
#undef LANES
#undef P
#undef TINY
