#include "pool.h"

#include <math.h>

enum { TILE = GI_GENE_TILE };
/* In sd of a gene's residuals. */
static const float OUTLIER = 1.5f;

typedef struct {
    float *rows, *scores, *fitted; /* a row for each gene of the tile */
    float *roots, *excess, *pull, *excess_scores;
    int32_t *gaps, *outliers;
    int8_t *bytes;
} workspace;

static ptrdiff_t carve(const gi_precision *p, float *scratch, workspace *w)
{
    const ptrdiff_t m = p->stride;
    ptrdiff_t used = 0;
    GI_TAKE(w->rows, TILE * m), GI_TAKE(w->scores, TILE * p->factor.stride);
    GI_TAKE(w->fitted, TILE * m);
    GI_TAKE(w->roots, m), GI_TAKE(w->excess, m), GI_TAKE(w->pull, m);
    GI_TAKE(w->excess_scores, p->factor.stride);
    GI_TAKE(w->gaps, m), GI_TAKE(w->outliers, m), GI_TAKE(w->bytes, TILE * m / 4);
    return used;
}

static ptrdiff_t scratch_size(const gi_precision *p)
{
    workspace w;
    return carve(p, NULL, &w);
}

/* fitted = scores F' */
static void expand(const gi_precision *p, ptrdiff_t count, const workspace *w)
{
    const ptrdiff_t step = p->noise ? p->columns : GI_PADDING;
    for (ptrdiff_t j = 0; j < p->columns; j += step) {
        const ptrdiff_t top = p->noise ? 0 : j;
        GI_SIBLING(dense).product_f32(count, (GI_MIN(step, p->columns - j) + VF - 1) & -VF,
                                      p->factor.rank - top, 1, w->scores + top, p->factor.stride,
                                      p->transposed + top * p->stride + j, p->stride, w->fitted + j,
                                      p->stride, 0);
    }
}

static float peak_of(ptrdiff_t count, const float *x)
{
    vf peaks = {0};
    for (ptrdiff_t j = 0; j < count; j += VF)
        peaks = vf_max(vf_max(vf_load(x + j), -vf_load(x + j)), peaks);
    float peak = 1e-30f;
    for (int i = 0; i < VF; i++) peak = GI_MAX(peak, peaks[i]);
    return peak;
}

/* `e` comes as P r, and is used up. */
static void pack_residuals(const gi_precision *p, const gi_rows *rows, const float *forces,
                           ptrdiff_t gene, float *restrict e, const gi_packed *pool,
                           int8_t *restrict bytes, float *pulls, const workspace *w)
{
    const ptrdiff_t m = p->columns, first = rows->first_gap[gene];
    const ptrdiff_t gaps = gi_list_gaps(rows->missing, m, gene, w->gaps);
    pulls += first * GI_OWN_PULLS;
    for (ptrdiff_t i = 0; i < gaps; i++)
        pulls[i * GI_OWN_PULLS + GI_SHRUNK] = (forces ? forces[first + i] : 0) - e[w->gaps[i]],
                                 e[w->gaps[i]] = 0;
    for (ptrdiff_t j = 0; j < m; j += VF) vf_store(e + j, vf_load(e + j) * vf_load(w->roots + j));
    const float squares = gi_dot(m, e, e) + p->spread_prior * p->usual_distance;
    const float size = pool->sizes[gene] = sqrtf(squares / (m - gaps + p->spread_prior));
    const float cap = OUTLIER * size;

    if (gaps) {
        int32_t *end = w->outliers;
        for (ptrdiff_t j = 0; j < m; j += VF)
            end = gi_append_set_bits(
                end, j, vf_below(vf_splat(cap), vf_max(vf_load(e + j), -vf_load(e + j))));
        const ptrdiff_t outliers = end - w->outliers;
        for (ptrdiff_t i = 0; i < outliers; i++)
            w->excess[i] =
                (e[w->outliers[i]] - copysignf(cap, e[w->outliers[i]])) * w->roots[w->outliers[i]];
        gi_sum_rows(&p->factor, w->outliers, outliers, w->excess, w->excess_scores);
        gi_dot_rows(&p->factor, w->gaps, gaps, w->excess_scores, w->pull);
    }
    for (ptrdiff_t i = 0; i < gaps; i++) {
        pulls[i * GI_OWN_PULLS + GI_OUTLIERS] = p->noise ? -w->pull[i] : w->pull[i];
        /* Near a limit only the high residuals are seen, so the censored ones count too. */
        if (forces) e[w->gaps[i]] = forces[first + i] * w->roots[w->gaps[i]];
    }
    const float per_step = 127 / peak_of(m, e);
    for (ptrdiff_t j = 0; j < m; j++) bytes[j] = (int32_t)(e[j] * per_step + 128.5f) - 128;
    pool->steps[gene] = 1 / per_step;
}

static void pack_whitened(const float *restrict x, ptrdiff_t gene, const gi_packed *pool)
{
    uint8_t *restrict cells = pool->whitened + gene * pool->width;
    const float per_step = (GI_ZERO_BYTE - 1) / peak_of(pool->columns, x);
    const ptrdiff_t width = pool->width;
    int32_t total = 0, squares = 0;
    for (ptrdiff_t j = 0; j < width; j++) {
        const int32_t cell = (int32_t)(x[j] * per_step + (GI_ZERO_BYTE + 0.5f)) - GI_ZERO_BYTE;
        cells[j] = cell + GI_ZERO_BYTE, total += cell, squares += cell * cell;
    }
    pool->totals[gene] = total, pool->norms[gene] = sqrtf(GI_MAX(squares, 1));
    pool->lengths[gene] = pool->norms[gene] / per_step;
}

static void pack(const gi_precision *p, const float *roots, const gi_rows *rows,
                 const float *forces, ptrdiff_t from, ptrdiff_t to, const gi_packed *pool,
                 float *pulls, float *scratch)
{
    const ptrdiff_t m = p->columns, count = to - from;
    workspace w;
    carve(p, scratch, &w);
    for (ptrdiff_t j = 0; j < m; j++) w.roots[j] = 1 / sqrtf(p->diagonal[j]);
    for (ptrdiff_t t = 0; t < count; t++)
        gi_centre(p, rows->values + (from + t) * m, w.rows + t * p->stride);
    gi_scores(p, count, w.rows, w.scores);
    expand(p, count, &w);
    for (ptrdiff_t t = 0; t < count; t++) {
        float *e = w.fitted + t * p->stride, *scores = w.scores + t * p->factor.stride;
        for (ptrdiff_t j = 0; p->noise && j < m; j += VF)
            vf_store(e + j,
                     vf_load(p->noise + j) * vf_load(w.rows + t * p->stride + j) - vf_load(e + j));
        pack_residuals(p, rows, forces, from + t, e, pool, w.bytes + t * p->stride, pulls, &w);
        for (ptrdiff_t c = 0; p->noise && c < p->factor.rank; c++) scores[c] *= roots[c];
    }
    for (ptrdiff_t j = 0; j < m; j++)
        for (ptrdiff_t t = 0; t < count; t++)
            pool->residuals[j * pool->stride + from + t] = w.bytes[t * p->stride + j];

    if (p->noise) expand(p, count, &w);
    for (ptrdiff_t t = 0; t < count; t++) {
        float *x = p->noise ? w.fitted + t * p->stride : w.scores + t * p->factor.stride;
        for (ptrdiff_t j = 0; p->noise && j < m; j += VF) {
            const vf noise = vf_load(p->noise + j);
            vf_store(x + j, (noise * vf_load(w.rows + t * p->stride + j) - vf_load(x + j)) /
                                vf_sqrt(noise + 1e-30f));
        }
        pack_whitened(x, from + t, pool);
    }
}

/* Folding keeps correlations, and adds noise of about 1 / sqrt(depth) to them. */
static void sketch(const gi_packed *pool, ptrdiff_t gene, float constant, float length,
                   ptrdiff_t depth, int8_t *restrict out)
{
    const uint8_t *restrict cells = pool->whitened + gene * pool->width;
    const ptrdiff_t folded = depth - 1;
    float sums[GI_DEEPEST_SKETCH + VF];
    memset(sums, 0, (depth + VF) * sizeof(float));
    for (ptrdiff_t top = 0; top < pool->columns; top += folded)
        for (ptrdiff_t j = 0, end = GI_MIN(folded, pool->columns - top); j < end; j++)
            sums[j] += cells[top + j] - GI_ZERO_BYTE;
    const float own = pool->lengths[gene], unit = length / hypotf(own, constant);
    const float scale = unit * own / sqrtf(gi_dot(folded, sums, sums) + 1e-3f);
    for (ptrdiff_t j = 0; j < folded; j++) {
        const int32_t rounded = (int32_t)(sums[j] * scale + 256.5f) - 256;
        out[j] = GI_MAX(GI_MIN(rounded, GI_ZERO_BYTE - 1), 1 - GI_ZERO_BYTE);
    }
    out[folded] = GI_MIN(unit * constant + 0.5f, GI_ZERO_BYTE - 1);
}

GI_DEFINE_KERNELS(pool) = {scratch_size, pack, sketch};
