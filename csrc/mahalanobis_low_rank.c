/* Mahalanobis KNN with the Cholesky factor on the side of the rows, by Woodbury's identity.
 *
 * A stacks the shared axes L on the candidates' deviations from their mean, a_i = (z_i - mean) / c.
 * Up to a factor, which changes no weight or fill, the covariance is S = A'A + ridge I. With A over
 * the used columns, K = A A' + ridge I = U'U, and e = mean - target:
 *     A S^-1 A' = I - ridge K^-1,   A S^-1 e = K^-1 A e = t,   e'S^-1 e = (e'e - |U'^-1 A e|^2) / ridge.
 * Each difference z_i - target = c a_i + e is made of those, so no distance needs a pass over the columns.
 *
 * The target helped to make L, which would hand its first fill back to it. So L is taken without that
 * part: L - u z', where u is the target's row of the basis and z = target - centre.
 */
#include "dense.h"
#include "mahalanobis.h"
#include "mahalanobis_steps.h"
#include "ranking.h"
#include "simd.h"

/* Eight columns of a few dozen rows are read as whole cache lines, and written within L1. */
enum { BAND = 8 };

typedef struct {
    ptrdiff_t side, ld, local_ld, used, gaps;
    double spread;  /* c */
    double *factor; /* K, then U, with A e as a last column and e'e below that */
    double *local;  /* for each used column, the candidates' a_i and then e */
    double *at_gaps; /* for each gap, that column of A and then e */
    double *along;   /* z.a_i and then z.e, over all columns */
    double length;   /* z.z */
    double *inverse, *mean, *mean_score, *t, *weights;
    gi_neighbour *nearest;
} workspace;

static ptrdiff_t scratch_size(const gi_mahalanobis_options *o)
{
    const ptrdiff_t side = o->axes + o->candidates, m = o->columns;
    return (side + m + 4) * stride_of(side + 1) + (m + o->candidates + 1) * stride_of(o->candidates + 1) +
           stride_of(m) + 2 * o->k;
}

static workspace carve(const gi_mahalanobis_options *o, double *scratch)
{
    const ptrdiff_t side = o->axes + o->candidates, ld = stride_of(side + 1);
    workspace w = {.side = side, .ld = ld, .local_ld = stride_of(o->candidates + 1), .factor = scratch,
                   .spread = sqrt(GI_MAX(o->candidates - 1, 1) / o->local_share)};
    w.mean_score = w.factor + (side + 1) * ld, w.t = w.mean_score + ld, w.weights = w.t + ld;
    w.mean = w.weights + ld;
    w.inverse = w.mean + stride_of(o->columns);
    w.along = w.inverse + o->candidates * w.local_ld, w.local = w.along + w.local_ld;
    w.at_gaps = w.local + o->columns * w.local_ld;
    w.nearest = (gi_neighbour *)(w.at_gaps + o->columns * ld);
    return w;
}

static void average_rows(const double *rows, ptrdiff_t width, const uint64_t *keys, ptrdiff_t count,
                         double *mean)
{
    memset(mean, 0, width * sizeof *mean);
    for (ptrdiff_t i = 0; i < count; i++)
        GI_SIBLING(dense).axpy_f64(width, 1, rows + gi_key_index(keys[i]) * width, mean);
    for (ptrdiff_t j = 0; j < width; j++) mean[j] /= count;
}

/* Writes to out[j] the candidates' a_i, and then e, in column `first` + j of `rows`, for a band of j. */
GI_INLINE void turn_band(const gi_mahalanobis_options *o, const workspace *w, const double *rows,
                         ptrdiff_t width, ptrdiff_t first, const double *mean, ptrdiff_t gene,
                         const uint64_t *keys, double *const *out)
{
    const int count = GI_MIN(BAND, width - first);
    const double scale = 1 / w->spread;
    double centre[BAND];
    for (int j = 0; j < count; j++) {
        centre[j] = mean[first + j];
        out[j][o->candidates] = centre[j] - rows[gene * width + first + j];
    }
    for (ptrdiff_t i = 0; i < o->candidates; i++) {
        const double *z = rows + gi_key_index(keys[i]) * width + first;
        GI_UNROLL for (int j = 0; j < BAND; j++)
            if (j < count) out[j][i] = (z[j] - centre[j]) * scale;
    }
}

/* Fills `local`, `at_gaps`, `along` and `length`, and returns the trace of A'A over the gaps that are not used. */
static double gather(const gi_mahalanobis_options *o, ptrdiff_t gene, const double *row,
                     const uint64_t *keys, workspace *w)
{
    const ptrdiff_t m = o->columns, q = o->axes, r = o->candidates;
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    double unused = 0;
    memset(w->along, 0, (r + 1) * sizeof *w->along);
    average_rows(o->current, m, keys, r, w->mean);
    for (ptrdiff_t first = 0; first < m; first += BAND) {
        const int count = GI_MIN(BAND, m - first);
        double *out[BAND];
        for (int j = 0, gaps = 0; j < count; j++)
            out[j] = o->observed_only && isnan(row[first + j]) ? w->at_gaps + (w->gaps + gaps++) * w->ld + q
                                                               : w->local + w->used++ * w->local_ld;
        turn_band(o, w, o->current, m, first, w->mean, gene, keys, out);
        for (int j = 0; j < count; j++) {
            const double z = q ? o->current[gene * m + first + j] - o->centre[first + j] : 0;
            dense->axpy_f64(r + 1, z, out[j], w->along), w->length += z * z;
            if (!isnan(row[first + j])) continue;
            double *column = w->at_gaps + w->gaps++ * w->ld;
            for (ptrdiff_t a = 0; a < q; a++) column[a] = o->loadings[(first + j) * q + a] - o->basis[gene * q + a] * z;
            if (o->observed_only) unused += dense->dot_f64(r, out[j], out[j]);
            else memcpy(column + q, out[j], (r + 1) * sizeof *column);
        }
    }
    return unused;
}

/* The products of A's rows and e. Those with an axis are known over all columns, and lose the gaps. */
static void multiply(const gi_mahalanobis_options *o, ptrdiff_t gene, const uint64_t *keys, workspace *w)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t q = o->axes, r = o->candidates, ld = w->ld;
    dense->product_f64(r + 1, r + 1, w->used, 1, w->local, w->local_ld, w->local, w->local_ld,
                       w->factor + q * ld + q, ld, GI_TRANSPOSE_A | GI_UPPER);
    if (!q) return;
    average_rows(o->scores, q, keys, r, w->mean_score);
    for (ptrdiff_t first = 0; first < q; first += BAND) {
        double *out[BAND];
        for (ptrdiff_t a = first; a < GI_MIN(first + BAND, q); a++) out[a - first] = w->factor + a * ld + q;
        turn_band(o, w, o->scores, q, first, w->mean_score, gene, keys, out);
    }
    /* (L - u z')(L - u z')' = L L' - u v' - v u', with v = L z - u z.z / 2 */
    const double *restrict u = o->basis + gene * q;
    double *restrict v = w->t;
    for (ptrdiff_t a = 0; a < q; a++) v[a] = o->scores[gene * q + a] - u[a] * w->length / 2;
    for (ptrdiff_t a = 0; a < q; a++) {
        double *restrict out = w->factor + a * ld;
        for (ptrdiff_t b = 0; b < q; b++) out[b] = o->axis_products[a * q + b] - u[a] * v[b] - v[a] * u[b];
        dense->axpy_f64(r + 1, -u[a], w->along, out + q);
    }
    if (o->observed_only)
        dense->product_f64(q, w->side + 1, w->gaps, -1, w->at_gaps, ld, w->at_gaps, ld, w->factor, ld,
                           GI_TRANSPOSE_A | GI_UPPER | GI_ACCUMULATE);
}

static void offer(const gi_mahalanobis_options *o, workspace *w, ptrdiff_t i, double distance)
{
    const gi_neighbour item = {distance, i};
    if (i < o->k) gi_insert(w->nearest, i, item);
    else if (gi_precedes(item, w->nearest[o->k - 1])) gi_insert(w->nearest, o->k - 1, item);
}

/* d_i^2 = c^2 (1 - ridge K^-1_ii) + 2 c t_i + e'S^-1 e. The candidates come last in K, so their part of
 * K^-1 needs only their corner of U. */
static void nearest_by_mahalanobis(const gi_mahalanobis_options *o, double ridge, workspace *w)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t q = o->axes, r = o->candidates, ld = w->ld;
    const double c = w->spread, squares = w->factor[w->side * ld + w->side];
    for (ptrdiff_t i = 0; i < w->side; i++) w->t[i] = w->factor[i * ld + w->side];
    const double offset = (squares - dense->dot_f64(w->side, w->t, w->t)) / ridge;
    dense->backward_f64(w->side, w->factor, ld, w->t);
    dense->invert_triangle_f64(r, w->factor + q * ld + q, ld, w->inverse, w->local_ld);
    /* A copy of the target must be at 0, and not at what the terms' rounding leaves. */
    const double rounding = 0x1p-44 * (c * c + squares / ridge);
    for (ptrdiff_t i = 0; i < r; i++) {
        const double *row = w->inverse + i * w->local_ld + i;
        const double distance =
            c * c * (1 - ridge * dense->dot_f64(r - i, row, row)) + 2 * c * w->t[q + i] + offset;
        offer(o, w, i, distance > rounding ? distance : 0);
    }
}

static void nearest_by_euclid(const gi_mahalanobis_options *o, workspace *w)
{
    for (ptrdiff_t i = 0; i < o->candidates; i++) {
        double distance = 0;
        for (const double *column = w->local; column < w->local + w->used * w->local_ld; column += w->local_ld) {
            const double difference = w->spread * column[i] + column[o->candidates];
            distance += difference * difference;
        }
        offer(o, w, i, distance);
    }
}

static int fill(const gi_mahalanobis_options *o, ptrdiff_t gene, const double *row, uint64_t *keys,
                double *scratch, double *filled)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t m = o->columns, q = o->axes;
    const double *target = o->current + gene * m;
    workspace w = carve(o, scratch);

    /* In the order of the genes, so that ties go to the earlier one. */
    for (ptrdiff_t i = 0; i < o->candidates; i++) keys[i] = gi_key_index(keys[i]);
    GI_SIBLING(ranking).sort(keys, o->candidates);
    double variance = o->shared_variance + gather(o, gene, row, keys, &w);
    multiply(o, gene, keys, &w);
    for (ptrdiff_t i = q; i < w.side; i++) variance += w.factor[i * w.ld + i];

    const double ridge = o->shrinkage / (1 - o->shrinkage) * variance / m;
    const int sphere = o->shrinkage == 1 || is_flat(variance, dense->dot_f64(m, target, target));
    for (ptrdiff_t i = 0; i < w.side; i++) {
        for (ptrdiff_t j = GI_MAX(0, i - VD); j < i; j++) w.factor[i * w.ld + j] = 0;
        w.factor[i * w.ld + i] += ridge;
    }
    const int singular = !sphere && dense->cholesky_f64(w.side, 1, w.factor, w.ld);
    if (sphere || singular) nearest_by_euclid(o, &w);
    else nearest_by_mahalanobis(o, ridge, &w);
    entropy_weights(w.nearest, o->k);

    /* The donors' mean is mean + A'w. Its correction, A' K^-1 A (target - that), turns w into
     * ridge K^-1 w - t. */
    memset(w.weights, 0, w.side * sizeof *w.weights);
    for (ptrdiff_t i = 0; i < o->k; i++) w.weights[q + w.nearest[i].gene] = w.spread * w.nearest[i].distance;
    if (o->correct && !sphere && !singular) {
        dense->forward_f64(o->candidates, w.factor + q * w.ld + q, w.ld, w.weights + q);
        dense->backward_f64(w.side, w.factor, w.ld, w.weights);
        for (ptrdiff_t i = 0; i < w.side; i++) w.weights[i] = ridge * w.weights[i] - w.t[i];
    }
    for (ptrdiff_t j = 0, gap = 0; j < m; j++)
        if (isnan(row[j])) filled[j] = w.mean[j] + dense->dot_f64(w.side, w.at_gaps + gap++ * w.ld, w.weights);
    return singular;
}

GI_DEFINE_KERNELS(mahalanobis_low_rank) = {scratch_size, fill};
