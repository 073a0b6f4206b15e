#include "local.h"

#include <math.h>

#include "gap_block.h"

enum { LANES = 4 * VF, CHUNK = 96, BISECTIONS = 7, THRESHOLD_SAMPLE = 384 };
static const float CLOSE = 0.55f;

/* Doubles are genes x ld; floats "in lanes" are rows x LANES, one gene to a lane. */
typedef struct {
    ptrdiff_t m, ld, width; /* width: the lanes in use, rounded up to whole vectors */
    ptrdiff_t padded;       /* m, rounded up likewise */
    int count;
    double *centre, *precision, *inversion, *blocks, *means;
    double *residual, *completed, *solved, *direction, *base, *image, *mean, *fill, *dual;
    float *list, *weights, *chunk, *lanes_in, *lanes_out, *close, *scatter;
    int32_t *gaps, *entries;
    ptrdiff_t gap_count[LANES];
    double *block[LANES];
} workspace;

/* Lays the workspace out from `scratch`, and returns its size. */
static ptrdiff_t carve(const gi_local_model *model, ptrdiff_t most_gaps, double *scratch, workspace *w)
{
    const ptrdiff_t m = w->m = model->columns, ld = w->ld = (m + 8) & -8;
    ptrdiff_t used = 0;
    w->padded = (m + VF - 1) & -VF;
#define TAKE(field, items) \
    w->field = scratch ? (void *)(scratch + used) : NULL, used += ((items) * sizeof *w->field + 63) / 64 * 8
    TAKE(centre, ld), TAKE(means, ld), TAKE(precision, m * ld), TAKE(inversion, 2 * m * m);
    TAKE(blocks, LANES * most_gaps * (most_gaps + 8)), TAKE(gaps, LANES * ld);
    TAKE(residual, LANES * ld), TAKE(completed, LANES * ld), TAKE(solved, LANES * ld);
    TAKE(direction, LANES * ld), TAKE(base, LANES * ld), TAKE(image, LANES * ld);
    TAKE(mean, LANES * ld), TAKE(fill, LANES * ld), TAKE(dual, LANES * ld);
    TAKE(list, model->listed * m + VF), TAKE(weights, model->listed * LANES), TAKE(scatter, m * m);
    TAKE(chunk, CHUNK * GI_MAX(LANES, m)), TAKE(lanes_in, m * LANES), TAKE(lanes_out, m * LANES);
    TAKE(close, 2 * LANES * w->padded), TAKE(entries, CHUNK * LANES + 4);
#undef TAKE
    return used;
}

static ptrdiff_t scratch_size(const gi_local_model *model, ptrdiff_t most_gaps)
{
    workspace w;
    return carve(model, most_gaps, NULL, &w);
}

/* Copies the list out of the pool, centred on the cluster's mean, and inverts its covariance. */
static void set_up_cluster(const gi_local_model *model, const gi_cluster *cluster, workspace *w)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t m = w->m, listed = model->listed;
    float *centre = w->lanes_in;
    for (ptrdiff_t i = 0; i < listed; i++)
        memcpy(w->list + i * m, model->pool + cluster->members[i] * m, m * sizeof(float));
    dense->product_f32(1, m, listed, 1, cluster->weights, 0, w->list, m, centre, 0, 0);
    for (ptrdiff_t j = 0; j < m; j++) w->centre[j] = centre[j];

    memset(w->scatter, 0, m * m * sizeof(float));
    for (ptrdiff_t i = 0, held = 0; i < listed; i++) {
        const float root = sqrtf(cluster->weights[i]);
        for (ptrdiff_t j = 0; j < m; j += VF) {
            const int lanes = GI_MIN(VF, m - j);
            const vf y = vf_load_first(w->list + i * m + j, lanes) - vf_load_first(centre + j, lanes);
            vf_store_first(w->list + i * m + j, y, lanes);
            vf_store_first(w->chunk + held * m + j, root * y, lanes);
        }
        held += root > 0;
        if (held < CHUNK && i + 1 < listed) continue;
        dense->product_f32(m, m, held, 1, w->chunk, m, w->chunk, m, w->scatter, m,
                           GI_ACCUMULATE | GI_TRANSPOSE_A | GI_UPPER);
        held = 0;
    }

    /* The jitter outweighs the rounding of the float32 scatter. */
    for (double jitter = 1e-6 * m, prior = model->cluster_prior;; jitter *= 16) {
        for (ptrdiff_t i = 0; i < m; i++) {
            for (ptrdiff_t j = i; j < m; j++)
                w->precision[i * w->ld + j] =
                    (1 - prior) * (w->scatter[i * m + j] + model->uncertainty[i * m + j]) +
                    prior * model->covariance[i * m + j];
            w->precision[i * w->ld + i] *= 1 + jitter;
        }
        if (!dense->cholesky_f64(m, 0, w->precision, w->ld) || !(jitter < INFINITY)) break;
    }
    dense->invert_factored_f64(m, w->precision, w->ld, w->inversion);
}

/* The cluster's regression: completed = x with its gaps predicted from the rest. With `solve`,
 * also solved = S_oo^-1 x_o, which is zero in the gaps. x's gaps are set to zero. */
static void regress(workspace *w, double *x, int solve)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t ld = w->ld;
    for (int g = 0; g < w->count; g++)
        for (ptrdiff_t i = 0; i < w->gap_count[g]; i++) x[g * ld + w->gaps[g * ld + i]] = 0;
    if (solve) dense->product_f64(w->count, ld, w->m, 1, x, ld, w->precision, ld, w->solved, ld, 0);
    memcpy(w->completed, x, w->count * ld * sizeof *x);
    for (int g = 0; g < w->count; g++) {
        const int32_t *gaps = w->gaps + g * ld;
        const ptrdiff_t count = w->gap_count[g];
        double *b = solve ? w->solved + g * ld : w->inversion;
        for (ptrdiff_t i = 0; !solve && i < count; i++) {
            vd sum = {0};
            for (ptrdiff_t j = 0; j < ld; j += VD)
                sum += vd_load(w->precision + gaps[i] * ld + j) * vd_load(x + g * ld + j);
            b[gaps[i]] = vd_sum(sum);
        }
        gi_gap_means(w->block[g], gaps, count, b, w->means);
        for (ptrdiff_t j = 0; solve && j < ld; j += VD) {
            vd sum = vd_load(b + j);
            for (ptrdiff_t i = 0; i < count; i++) sum += w->means[i] * vd_load(w->precision + gaps[i] * ld + j);
            vd_store(b + j, sum);
        }
        for (ptrdiff_t i = 0; i < count; i++) w->completed[g * ld + gaps[i]] = w->means[i], b[gaps[i]] = 0;
    }
}

static void from_lanes(const workspace *w, const float *lanes, const float *scale, double *out)
{
    for (int g = 0; g < w->count; g++)
        for (ptrdiff_t j = 0; j < w->m; j++) out[g * w->ld + j] = lanes[j * LANES + g] * scale[g];
}

/* Leaves each gene's cosine with every listed gene in the weights, and -1 for itself. */
static void find_similarities(const gi_local_model *model, const gi_cluster *cluster,
                              const gi_local_genes *genes, const ptrdiff_t *batch, workspace *w)
{
    const ptrdiff_t m = w->m;
    float offset[LANES] = {0};
    memset(w->lanes_in, 0, m * LANES * sizeof(float));
    for (int g = 0; g < w->count; g++) {
        const float *features = genes->features + batch[g] * m, scale = genes->inverse_length[batch[g]];
        double at_centre = model->intercept;
        for (ptrdiff_t j = 0; j < m; j++) {
            w->lanes_in[j * LANES + g] = features[j] * scale;
            at_centre += features[j] * w->centre[j];
        }
        offset[g] = at_centre * scale;
    }
    for (ptrdiff_t top = 0; top < model->listed; top += CHUNK) {
        const ptrdiff_t rows = GI_MIN(CHUNK, model->listed - top);
        GI_SIBLING(dense).product_f32(rows, w->width, m, 1, w->list + top * m, m, w->lanes_in, LANES,
                                      w->weights + top * LANES, LANES, 0);
        for (ptrdiff_t i = top; i < top + rows; i++) {
            const float scale = model->inverse_length[cluster->members[i]];
            for (ptrdiff_t g = 0; g < w->width; g += VF) {
                float *cell = w->weights + i * LANES + g;
                vf_store(cell, (vf_load(cell) + vf_load(offset + g)) * scale);
            }
        }
    }
    for (int g = 0; g < w->count; g++) {
        ptrdiff_t low = 0, high = model->listed - 1;
        while (low < high) {
            const ptrdiff_t middle = (low + high) / 2;
            if (cluster->members[middle] < genes->in_pool[batch[g]]) low = middle + 1;
            else high = middle;
        }
        if (cluster->members[low] == genes->in_pool[batch[g]]) w->weights[low * LANES + g] = -1;
    }
}

/* The highest similarity in each lane, and about the one that `neighbours` of them exceed. */
static void find_thresholds(const gi_local_model *model, const workspace *w, float *best, float *threshold)
{
    const ptrdiff_t stride = model->listed / THRESHOLD_SAMPLE + 1;
    const float wanted = (float)model->neighbours / stride;
    vf high[LANES / VF], low[LANES / VF];
    GI_UNROLL for (int v = 0; v < LANES / VF; v++) high[v] = vf_splat(-1), low[v] = vf_splat(1);
    for (ptrdiff_t i = 0; i < model->listed; i++)
        GI_UNROLL for (int v = 0; v < LANES / VF; v++) {
            const vf s = vf_load(w->weights + i * LANES + v * VF);
            high[v] = vf_max(s, high[v]), low[v] = vf_min(vf_select(s == -1, low[v], s), low[v]);
        }
    GI_UNROLL for (int v = 0; v < LANES / VF; v++) vf_store(best + v * VF, high[v]);
    for (int round = 0; round < BISECTIONS; round++) {
        vf_mask above[LANES / VF] = {{0}};
        for (ptrdiff_t i = 0; i < model->listed; i += stride)
            GI_UNROLL for (int v = 0; v < LANES / VF; v++)
                above[v] -= vf_load(w->weights + i * LANES + v * VF) > (low[v] + high[v]) / 2;
        GI_UNROLL for (int v = 0; v < LANES / VF; v++) {
            const vf middle = (low[v] + high[v]) / 2;
            const vf_mask too_many = __builtin_convertvector(above[v], vf) > wanted;
            low[v] = vf_select(too_many, middle, low[v]), high[v] = vf_select(too_many, high[v], middle);
        }
    }
    GI_UNROLL for (int v = 0; v < LANES / VF; v++) vf_store(threshold + v * VF, low[v]);
}

/* By lane: what normalises each of the three weightings, and the own covariance's share. */
typedef struct {
    float own[LANES], near[LANES], twin[LANES], share[LANES];
} normalisers;

/* Adds the few list rows that are close to a gene to its near and twin sums. An entry is a row
 * times LANES plus a lane; `nearness` turns a lane's t into a share of its distance from a copy. */
static void add_close_rows(const gi_local_model *model, const gi_cluster *cluster, const int32_t *entry,
                           const int32_t *end, const float *nearness, workspace *w, normalisers *by)
{
    for (; entry < end; entry++) {
        const ptrdiff_t i = (uint32_t)*entry / LANES, g = (uint32_t)*entry % LANES;
        const float t = w->weights[*entry] / model->reliability[cluster->members[i]];
        const float rise = (t - CLOSE) * (1 / (1 - CLOSE)), near = rise * rise;
        const float share = t * nearness[g], odds = share / GI_MAX(1 - share, 1e-3f);
        /* A small base is cut to zero, since its power would be denormal. */
        const float twin = odds > 0.01f ? (odds * odds) * (odds * odds) : 0;
        by->near[g] += near, by->twin[g] += twin;
        float *sums = w->close + 2 * g * w->padded;
        /* Whole vectors run on into the next row, and that lands in the padding. */
        for (ptrdiff_t j = 0; j < w->padded; j += VF) {
            const vf y = vf_load(w->list + i * w->m + j);
            vf_store(sums + j, vf_load(sums + j) + near * y);
            vf_store(sums + w->padded + j, vf_load(sums + w->padded + j) + twin * y);
        }
    }
}

/* Turns similarities into weights. The list's weighted sum is left in lanes_out, and its near and
 * twin sums in `close`. t runs from 0 at a gene's threshold to 1 at its most similar gene. */
static void weigh(const gi_local_model *model, const gi_cluster *cluster, workspace *w, normalisers *by)
{
    const ptrdiff_t m = w->m;
    float best[LANES], threshold[LANES], nearness[LANES], squares[LANES] = {0};
    find_thresholds(model, w, best, threshold);
    for (int g = 0; g < w->width; g++)
        nearness[g] = (best[g] - threshold[g]) / GI_MAX(1 - threshold[g], 1e-4f);
    memset(by, 0, sizeof *by);
    memset(w->close, 0, 2 * w->width * w->padded * sizeof(float));
    for (ptrdiff_t top = 0; top < model->listed; top += CHUNK) {
        const ptrdiff_t rows = GI_MIN(CHUNK, model->listed - top);
        uint64_t close[CHUNK] = {0};
        for (ptrdiff_t g = 0; g < w->width; g += VF) {
            const vf floor = vf_load(threshold + g), reach = 1 / (vf_load(best + g) - floor + 1e-6f);
            vf own_sum = vf_load(by->own + g), square_sum = vf_load(squares + g);
            for (ptrdiff_t i = 0; i < rows; i++) {
                float *cell = w->weights + (top + i) * LANES + g;
                const vf t = vf_max(vf_load(cell) - floor, (vf){0}) * reach;
                const vf own = t * model->reliability[cluster->members[top + i]];
                vf_store(cell, own);
                own_sum += own, square_sum += own * own;
                close[i] |= (uint64_t)vf_below(vf_splat(CLOSE), t) << g;
            }
            vf_store(by->own + g, own_sum), vf_store(squares + g, square_sum);
        }
        int32_t *end = w->entries;
        for (ptrdiff_t i = 0; i < rows; i++) end = gi_append_set_bits(end, (top + i) * LANES, close[i]);
        add_close_rows(model, cluster, w->entries, end, nearness, w, by);
        GI_SIBLING(dense).product_f32(m, w->width, rows, 1, w->list + top * m, m, w->weights + top * LANES,
                                      LANES, w->lanes_out, LANES, GI_TRANSPOSE_A | (top ? GI_ACCUMULATE : 0));
    }
    for (int g = 0; g < w->count; g++) {
        const double total = by->own[g] + 1e-20, effective = total * total / (squares[g] + 1e-20);
        by->share[g] = effective / (effective + model->gene_prior);
        by->own[g] = by->share[g] / total;
        by->near[g] = 1 / (by->near[g] + 1);
        by->twin[g] = 1 / (by->twin[g] + 100);
    }
}

/* image = the gene's own covariance times `direction`; base is the cluster's times the same. */
static void apply_covariance(const gi_local_model *model, const normalisers *by, workspace *w)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t m = w->m, ld = w->ld;
    for (int g = 0; g < w->count; g++)
        for (ptrdiff_t j = 0; j < m; j++) w->lanes_in[j * LANES + g] = w->direction[g * ld + j];
    for (ptrdiff_t top = 0; top < model->listed; top += CHUNK) {
        const ptrdiff_t rows = GI_MIN(CHUNK, model->listed - top);
        dense->product_f32(rows, w->width, m, 1, w->list + top * m, m, w->lanes_in, LANES, w->chunk, LANES, 0);
        for (ptrdiff_t i = 0; i < rows * LANES; i += LANES)
            for (ptrdiff_t g = i; g < i + w->width; g += VF)
                vf_store(w->chunk + g, vf_load(w->chunk + g) * vf_load(w->weights + top * LANES + g));
        dense->product_f32(m, w->width, rows, 1, w->list + top * m, m, w->chunk, LANES, w->lanes_out,
                           LANES, GI_TRANSPOSE_A | (top ? GI_ACCUMULATE : 0));
    }
    from_lanes(w, w->lanes_out, by->own, w->image);
    dense->product_f64(w->count, m, m, 1, w->direction, ld, model->uncertainty, m, w->completed, ld, 0);
    for (int g = 0; g < w->count; g++) {
        const double along = dense->dot_f64(m, w->mean + g * ld, w->direction + g * ld), share = by->share[g];
        for (ptrdiff_t j = g * ld; j < g * ld + m; j++)
            w->image[j] += share * w->completed[j] + (1 - share) * w->base[j] - along * w->mean[j];
    }
}

/* Solves S_oo dual = residual for the gene's own S, and adds S dual to the fill. What the steps
 * leave of the residual goes through the cluster's regression. */
static void solve_own(const gi_local_model *model, const normalisers *by, workspace *w)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t m = w->m, ld = w->ld;
    double energy[LANES];
    memset(w->dual, 0, w->count * ld * sizeof(double));
    for (int step = 0;; step++) {
        regress(w, w->residual, 1);
        if (step == model->steps) break;
        for (int g = 0; g < w->count; g++) {
            const double now = dense->dot_f64(m, w->residual + g * ld, w->solved + g * ld);
            const double carry = step && energy[g] > 0 ? now / energy[g] : 0;
            for (ptrdiff_t j = g * ld; j < g * ld + m; j++) {
                w->direction[j] = w->solved[j] + (step ? carry * w->direction[j] : 0);
                w->base[j] = w->completed[j] + (step ? carry * w->base[j] : 0);
            }
            energy[g] = now;
        }
        apply_covariance(model, by, w);
        for (int g = 0; g < w->count; g++) {
            const double curvature = dense->dot_f64(m, w->direction + g * ld, w->image + g * ld);
            const double length = curvature > 0 ? energy[g] / curvature : 0;
            for (ptrdiff_t j = g * ld; j < g * ld + m; j++) {
                w->fill[j] += length * w->image[j], w->residual[j] -= length * w->image[j];
                w->dual[j] += length * w->direction[j];
            }
        }
    }
    for (int g = 0; g < w->count; g++)
        for (ptrdiff_t j = g * ld; j < g * ld + m; j++)
            w->fill[j] += w->completed[j], w->dual[j] += w->solved[j];
}

static void record(const gi_local_genes *genes, const ptrdiff_t *batch, const workspace *w, int estimate,
                   const double *values, double sign, int add_centre, int accumulate)
{
    for (int g = 0; g < w->count; g++) {
        float *out = genes->estimates + genes->first_gap[batch[g]] * GI_ESTIMATES + estimate;
        for (ptrdiff_t i = 0; i < w->gap_count[g]; i++, out += GI_ESTIMATES) {
            const ptrdiff_t j = w->gaps[g * w->ld + i];
            *out = (accumulate ? *out : 0) + sign * values[g * w->ld + j] + (add_centre ? w->centre[j] : 0);
        }
    }
}

/* dual_j / P_jj is about what cell j's own regression on the others leaves over. */
static void record_noise(const gi_local_genes *genes, const ptrdiff_t *batch, workspace *w)
{
    const ptrdiff_t m = w->m, ld = w->ld;
    double *sd = w->image;
    for (ptrdiff_t j = 0; j < m; j++) sd[j] = 1 / sqrt(w->precision[j * ld + j]);
    for (int g = 0; g < w->count; g++) {
        double *scores = w->dual + g * ld;
        for (ptrdiff_t j = 0; j < m; j++) scores[j] *= sd[j];
        const double squares = GI_SIBLING(dense).dot_f64(m, scores, scores);
        const double usual = 1.5 * sqrt((squares + 4) / (m - w->gap_count[g] + 4));
        for (ptrdiff_t j = 0; j < m; j++) {
            const double capped = GI_MAX(GI_MIN(scores[j], usual), -usual);
            w->residual[g * ld + j] = (scores[j] - capped) * sd[j];
            scores[j] *= sd[j];
        }
    }
    regress(w, w->dual, 0);
    record(genes, batch, w, GI_NOISE, w->completed, 1, 0, 0);
    regress(w, w->residual, 0);
    record(genes, batch, w, GI_OUTLIERS, w->completed, 1, 0, 0);
}

static void estimate_batch(const gi_local_model *model, const gi_cluster *cluster,
                           const gi_local_genes *genes, const ptrdiff_t *batch, workspace *w)
{
    const ptrdiff_t m = w->m, ld = w->ld;
    double *block = w->blocks;
    for (int g = 0; g < w->count; g++) {
        const ptrdiff_t count = w->gap_count[g] = gi_list_gaps(m, genes->rows + batch[g] * m, w->gaps + g * ld);
        gi_gap_covariance(w->precision, ld, w->gaps + g * ld, count, w->block[g] = block, w->inversion);
        block += count * gi_block_stride(count);
        for (ptrdiff_t j = 0; j < m; j++)
            w->residual[g * ld + j] = genes->deviations[batch[g] * m + j] - w->centre[j];
    }
    regress(w, w->residual, 0);
    record(genes, batch, w, GI_BY_CLUSTER, w->completed, 1, 1, 0);

    normalisers by;
    find_similarities(model, cluster, genes, batch, w);
    weigh(model, cluster, w, &by);
    for (int k = 0; k < 2; k++) {
        for (int g = 0; g < w->count; g++)
            for (ptrdiff_t j = 0; j < m; j++)
                w->mean[g * ld + j] = w->close[(2 * g + k) * w->padded + j] * (k ? by.twin : by.near)[g];
        record(genes, batch, w, GI_NEAR_GENES + k, w->mean, 1, 0, 0);
        regress(w, w->mean, 0);
        record(genes, batch, w, GI_NEAR_GENES + k, w->completed, -1, 0, 1);
    }

    from_lanes(w, w->lanes_out, by.own, w->mean);
    for (int g = 0; g < w->count; g++)
        for (ptrdiff_t j = g * ld; j < g * ld + m; j++) w->residual[j] -= w->fill[j] = w->mean[j];
    solve_own(model, &by, w);
    record(genes, batch, w, GI_BY_GENE, w->fill, 1, 1, 0);
    record_noise(genes, batch, w);
}

static void estimate(const gi_local_model *model, const gi_cluster *cluster,
                     const gi_local_genes *genes, ptrdiff_t most_gaps, double *scratch)
{
    workspace w;
    carve(model, most_gaps, scratch, &w);
    set_up_cluster(model, cluster, &w);
    for (ptrdiff_t done = 0; done < cluster->count; done += w.count) {
        /* Even batches, since a narrow last one would use the products poorly. */
        const ptrdiff_t left = cluster->count - done, batches = (left + LANES - 1) / LANES;
        w.width = ((left + batches - 1) / batches + VF - 1) & -VF;
        w.count = GI_MIN(w.width, left);
        estimate_batch(model, cluster, genes, cluster->genes + done, &w);
    }
}

GI_DEFINE_KERNELS(local) = {scratch_size, estimate};
