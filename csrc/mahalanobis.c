#include "mahalanobis.h"

#include <math.h>

#include "dense.h"
#include "mahalanobis_steps.h"
#include "ranking.h"
#include "simd.h"

enum { TILE_ROWS = GI_REGISTERS == 32 ? 8 : 6, STAGE = 2 * VD, BATCH = 16 * TILE_ROWS, CHUNK = 64, LINE = 8 };

/* Columns are permuted so that the `used` ones, which enter the distance, come first. */
typedef struct {
    ptrdiff_t ld, used;
    double *covariance, *factor, *deviations, *whitener, *vectors;
    int32_t *column_at;
    gi_neighbour *nearest;
} workspace;

static ptrdiff_t scratch_size(const gi_mahalanobis_options *o)
{
    return (3 * o->columns + CHUNK + 5) * stride_of(o->columns) + 2 * o->k;
}

static workspace carve(const gi_mahalanobis_options *o, const double *row, double *scratch)
{
    const ptrdiff_t m = o->columns, ld = stride_of(m);
    workspace w = {.ld = ld, .covariance = scratch, .factor = scratch + m * ld,
                   .whitener = scratch + 2 * m * ld, .deviations = scratch + 3 * m * ld};
    w.vectors = w.deviations + CHUNK * ld;
    w.column_at = (int32_t *)(w.vectors + 4 * ld);
    w.nearest = (gi_neighbour *)(w.vectors + 5 * ld);
    for (ptrdiff_t j = 0, back = m; j < m; j++)
        w.column_at[!o->observed_only || row[j] == row[j] ? w.used++ : --back] = j;
    return w;
}

/* The pooled covariance of the groups, in the original column order, upper triangle. */
static void estimate_covariance(const gi_mahalanobis_options *o, const uint64_t *keys, workspace *w)
{
    const ptrdiff_t m = o->columns, groups = o->covariance_groups, size = o->covariance_rows / groups;
    const double weight = 1.0 / (groups * GI_MAX(size - 1, 1));
    ptrdiff_t held = 0;
    int flags = GI_TRANSPOSE_A | GI_UPPER;
    for (ptrdiff_t group = 0; group < groups; group++) {
        double *mean = w->vectors;
        for (ptrdiff_t j = 0; j < m; j += VD) {
            vd sum = {0};
            for (ptrdiff_t i = 0; i < size; i++)
                sum += vd_load_first(o->current + gi_key_index(keys[i * groups + group]) * m + j,
                                     GI_MIN(VD, m - j));
            vd_store(mean + j, sum / (double)size);
        }
        for (ptrdiff_t i = 0; i < size; i++) {
            const double *z = o->current + gi_key_index(keys[i * groups + group]) * m;
            for (ptrdiff_t j = 0; j < m; j += VD)
                vd_store(w->deviations + held * w->ld + j,
                         vd_load_first(z + j, GI_MIN(VD, m - j)) - vd_load(mean + j));
            if (++held < CHUNK && (group + 1 < groups || i + 1 < size)) continue;
            GI_SIBLING(dense).product_f64(m, (m + VD - 1) & -VD, held, weight, w->deviations, w->ld,
                                          w->deviations, w->ld, w->covariance, w->ld, flags);
            held = 0, flags |= GI_ACCUMULATE;
        }
    }
}

/* Factors keep S + ridge I over the used columns as U'U, with U'^-1 S_ou to its right. */
static int factorise(ptrdiff_t m, double keep, double ridge, workspace *w)
{
    for (ptrdiff_t i = 0; i < w->used; i++) {
        const ptrdiff_t a = w->column_at[i];
        double *out = w->factor + i * w->ld;
        for (ptrdiff_t j = i; j < w->used; j++) out[j] = keep * w->covariance[a * w->ld + w->column_at[j]];
        for (ptrdiff_t j = w->used; j < m; j++) {
            const ptrdiff_t b = w->column_at[j];
            out[j] = keep * w->covariance[GI_MIN(a, b) * w->ld + GI_MAX(a, b)];
        }
        for (ptrdiff_t j = GI_MAX(0, i - VD); j < i; j++) out[j] = 0;
        out[i] += ridge;
    }
    return GI_SIBLING(dense).cholesky_f64(w->used, m - w->used, w->factor, w->ld);
}

/* U^-1 with a row for every original column, zero for unused ones, so rows need no gathering. */
static void make_whitener(ptrdiff_t m, workspace *w)
{
    const ptrdiff_t width = (w->used + STAGE - 1) & -STAGE;
    GI_SIBLING(dense).invert_triangle_f64(w->used, w->factor, w->ld, w->whitener, w->ld);
    for (ptrdiff_t j = m - 1, i = w->used - 1; j >= 0; j--) {
        const ptrdiff_t copied = i >= 0 && w->column_at[i] == j ? w->used : 0;
        double *to = w->whitener + j * w->ld;
        for (ptrdiff_t c = 0; c < width; c += VD)
            vd_store(to + c, c < copied ? vd_load_first(w->whitener + i * w->ld + c, GI_MIN(VD, copied - c))
                                        : (vd){0});
        i -= copied > 0;
    }
}

/* STAGE whitened coordinates of TILE_ROWS rows. */
GI_INLINE void whiten(const double *const *rows, const double *whitener, ptrdiff_t ld, ptrdiff_t depth,
                      vd out[TILE_ROWS][2])
{
    GI_UNROLL for (int r = 0; r < TILE_ROWS; r++) out[r][0] = out[r][1] = (vd){0};
    for (ptrdiff_t j = 0; j < depth; j++, whitener += ld) {
        const vd left = vd_load(whitener), right = vd_load(whitener + VD);
        GI_UNROLL for (int r = 0; r < TILE_ROWS; r++)
            out[r][0] += rows[r][j] * left, out[r][1] += rows[r][j] * right;
    }
}

/* The factor is triangular, so early coordinates are cheap, and the squared distance only grows
 * with each: a candidate is dropped as soon as it passes the k-th best. */
static void find_nearest(const gi_mahalanobis_options *o, const double *target, const uint64_t *keys,
                         workspace *w)
{
    const double *rows[TILE_ROWS];
    double *whitened_target = w->vectors;
    vd y[TILE_ROWS][2];
    gi_neighbour batch[BATCH + TILE_ROWS];
    ptrdiff_t held = 0;
    for (ptrdiff_t first = 0, count; first < o->candidates; first += count) {
        count = GI_MIN(o->candidates - first, first ? BATCH : 3 * TILE_ROWS);
        const double limit = held < o->k ? INFINITY : w->nearest[held - 1].distance * (1 + 0x1p-30);
        for (ptrdiff_t i = 0; i < count; i++) {
            batch[i] = (gi_neighbour){0, gi_key_index(keys[first + i])};
            for (int j = 0; j <= STAGE; j += LINE)
                __builtin_prefetch(o->current + batch[i].gene * o->columns + j, 0, 2);
        }
        ptrdiff_t alive = count;
        for (ptrdiff_t c = 0; c < w->used && alive; c += STAGE) {
            const ptrdiff_t depth = w->column_at[GI_MIN(c + STAGE, w->used) - 1] + 1;
            const ptrdiff_t next_depth = w->column_at[GI_MIN(c + 2 * STAGE, w->used) - 1] + 1;
            if (!first) {
                /* The same arithmetic as for the candidates, so that a duplicate is at exactly 0. */
                for (int r = 0; r < TILE_ROWS; r++) rows[r] = target;
                whiten(rows, w->whitener + c, w->ld, depth, y);
                vd_store(whitened_target + c, y[0][0]), vd_store(whitened_target + c + VD, y[0][1]);
            }
            ptrdiff_t kept = 0;
            for (ptrdiff_t i = 0; i < alive; i += TILE_ROWS) {
                GI_UNROLL for (int r = 0; r < TILE_ROWS; r++)
                    rows[r] = o->current + batch[GI_MIN(i + r, alive - 1)].gene * o->columns;
                /* The rows are scattered, so the next stage's columns are fetched by hand. */
                for (ptrdiff_t j = depth; j < next_depth; j += LINE)
                    GI_UNROLL for (int r = 0; r < TILE_ROWS; r++)
                        __builtin_prefetch(rows[r] + j + LINE - 1, 0, 2);
                whiten(rows, w->whitener + c, w->ld, depth, y);
                GI_UNROLL for (int r = 0; r < TILE_ROWS; r++) {
                    const vd left = y[r][0] - vd_load(whitened_target + c);
                    const vd right = y[r][1] - vd_load(whitened_target + c + VD);
                    if (i + r >= alive) break;
                    const double distance = batch[i + r].distance + vd_sum(left * left + right * right);
                    batch[kept] = (gi_neighbour){distance, batch[i + r].gene};
                    kept += !(distance > limit);
                }
            }
            alive = kept;
        }
        for (ptrdiff_t i = 0; i < alive; i++)
            if (held < o->k) gi_insert(w->nearest, held++, batch[i]);
            else if (gi_precedes(batch[i], w->nearest[held - 1])) gi_insert(w->nearest, held - 1, batch[i]);
    }
}

static int fill(const gi_mahalanobis_options *o, ptrdiff_t gene, const double *row, uint64_t *keys,
                double *scratch, double *filled)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t m = o->columns;
    const double *target = o->current + gene * m;
    workspace w = carve(o, row, scratch);

    GI_SIBLING(ranking).select(keys, o->candidates, o->covariance_rows);
    GI_SIBLING(ranking).sort(keys, o->covariance_rows);
    estimate_covariance(o, keys, &w);
    double variance = 0, size = 0;
    for (ptrdiff_t j = 0; j < m; j++) variance += w.covariance[j * w.ld + j], size += target[j] * target[j];
    const int flat = is_flat(variance, size);
    const int singular = !flat && factorise(m, 1 - o->shrinkage, o->shrinkage * variance / m, &w);
    if (flat || singular) factorise(m, 0, 1, &w);
    make_whitener(m, &w);
    find_nearest(o, target, keys, &w);
    entropy_weights(w.nearest, o->k);

    double *mean = w.vectors, *rest = mean + w.ld, *correction = rest + w.ld;
    memset(mean, 0, m * sizeof *mean);
    for (ptrdiff_t i = 0; i < o->k; i++)
        dense->axpy_f64(m, w.nearest[i].distance, o->current + w.nearest[i].gene * m, mean);
    if (o->correct) {
        /* g_u = z_u + S_uo S_oo^-1 (g_o - z_o) = z_u + (U'^-1 S_ou)' U'^-1 (g_o - z_o) */
        for (ptrdiff_t j = 0; j < m; j++) correction[j] = target[j] - mean[j];
        dense->product_f64(1, w.used, m, 1, correction, 0, w.whitener, w.ld, rest, 0, 0);
        dense->product_f64(1, m - w.used, w.used, 1, rest, 0, w.factor + w.used, w.ld, correction, 0, 0);
        for (ptrdiff_t i = w.used; i < m; i++) mean[w.column_at[i]] += correction[i - w.used];
    }
    for (ptrdiff_t j = 0; j < m; j++)
        if (row[j] != row[j]) filled[j] = mean[j];
    return singular;
}

GI_DEFINE_KERNELS(mahalanobis) = {scratch_size, fill};
