#include "block.h"

#include "block_pca.h"
#include "dense.h"
#include "simd.h"

/* Rows gathered at a time, so that they stay in the first cache. */
enum { CHUNK = 64 };
/* The least ridge, as a share of the trace. It gives a singular system its shortest solution. */
#define LEAST_RIDGE 1e-12

GI_INLINE ptrdiff_t padded(ptrdiff_t n) { return (n + 7) / 8 * 8; }

/* out = row - origin, then zeros up to a whole vector; `sums` gains it. */
GI_INLINE void copy_row(ptrdiff_t n, const double *row, const double *origin, double *out,
                        double *sums)
{
    ptrdiff_t j = 0;
    for (; j + VD <= n; j += VD) {
        const vd x = vd_load(row + j) - vd_load(origin + j);
        vd_store(out + j, x), vd_store(sums + j, vd_load(sums + j) + x);
    }
    if (j < n) {
        const vd x = vd_load_first(row + j, n - j) - vd_load_first(origin + j, n - j);
        vd_store(out + j, x), vd_store(sums + j, vd_load(sums + j) + x);
    }
}

/* The upper triangle of the block's scatter, and its means, in the order of its columns.
 * Centring starts from the target, which lies near the rows, so that little cancels. */
static void scatter_of(const gi_gene_block *block, double *scatter, double *means, double *scratch)
{
    const ptrdiff_t width = block->inputs + block->outputs, *columns = block->columns;
    /* Copying whole rows beats picking cells, unless most would go unused. */
    const int whole = 3 * padded(width) >= 2 * padded(block->samples);
    const ptrdiff_t used = whole ? block->samples : width, ld = padded(used);
    const ptrdiff_t vectors = (used + VD - 1) / VD * VD;
    double *origin = scratch, *sums = origin + ld, *chunk = sums + ld, *raw = chunk + CHUNK * ld;
    memset(scratch, 0, (whole ? 2 : 2 + CHUNK) * ld * sizeof(double));
    for (ptrdiff_t j = 0; j < used && block->center; j++)
        origin[j] = block->target[whole ? j : columns[j]];

    for (ptrdiff_t first = 0; first < block->row_count; first += CHUNK) {
        const ptrdiff_t count = GI_MIN(CHUNK, block->row_count - first);
        for (ptrdiff_t i = 0; i < count && !whole; i++) {
            const double *row = block->values + block->rows[first + i] * block->samples;
            for (ptrdiff_t j = 0; j < used; j++) chunk[i * ld + j] = row[columns[j]];
        }
        for (ptrdiff_t i = 0; i < count; i++) {
            const double *row = block->values + block->rows[first + i] * block->samples;
            copy_row(used, whole ? row : chunk + i * ld, origin, chunk + i * ld, sums);
        }
        GI_SIBLING(dense).product_f64(used, vectors, count, 1, chunk, ld, chunk, ld, raw, ld,
                                      GI_TRANSPOSE_A | GI_UPPER | (first ? GI_ACCUMULATE : 0));
    }
    const double share = block->center ? 1.0 / block->row_count : 0;
    for (ptrdiff_t a = 0; a < width; a++) {
        const ptrdiff_t i = whole ? columns[a] : a;
        const double mean = sums[i] * share;
        means[a] = origin[i] + mean;
        for (ptrdiff_t b = a; b < width; b++) {
            const ptrdiff_t j = whole ? columns[b] : b;
            scatter[a * padded(width) + b] = raw[GI_MIN(i, j) * ld + GI_MAX(i, j)] - mean * sums[j];
        }
    }
}

/* x = (gram + ridge I)^-1 right, or NaN. `system` holds n x padded(n + 1) numbers. */
static void ridge_solve(ptrdiff_t n, const double *gram, ptrdiff_t gram_ld, double ridge,
                        const double *right, double *x, double *system)
{
    const ptrdiff_t ld = padded(n + 1);
    double trace = 0;
    for (ptrdiff_t i = 0; i < n; i++) trace += gram[i * gram_ld + i];
    if (!(trace > 0)) {
        memset(x, 0, n * sizeof(double));
        return;
    }
    for (ptrdiff_t i = 0; i < n; i++) {
        memset(system + i * ld, 0, i * sizeof(double));
        memcpy(system + i * ld + i, gram + i * gram_ld + i, (n - i) * sizeof(double));
        system[i * ld + i] += GI_MAX(ridge, LEAST_RIDGE * trace);
        system[i * ld + n] = right[i];
    }
    const int singular = GI_SIBLING(dense).cholesky_f64(n, 1, system, ld);
    for (ptrdiff_t i = 0; i < n; i++) x[i] = singular ? NAN : system[i * ld + n];
    GI_SIBLING(dense).backward_f64(n, system, ld, x);
}

/* With A the inputs and B the outputs, the fills are B'A (A'A + ridge I)^-1 g. */
static void regress_over_columns(const gi_gene_block *block, const gi_block_model *model,
                                 double *fills, ptrdiff_t stride, double *scratch)
{
    const ptrdiff_t n = block->inputs, ld = padded(n + block->outputs);
    double *means = scratch, *known = means + ld, *x = known + ld, *found = x + ld;
    double *scatter = found + ld, *rest = scatter + ld * ld;
    scatter_of(block, scatter, means, rest);
    for (ptrdiff_t j = 0; j < n; j++) known[j] = block->target[block->columns[j]] - means[j];
    for (ptrdiff_t r = 0; r < model->ridge_count; r++) {
        ridge_solve(n, scatter, ld, model->ridges[r], known, x, rest);
        GI_SIBLING(dense).product_f64(1, block->outputs, n, 1, x, 0, scatter + n, ld, found, 0, 0);
        for (ptrdiff_t j = 0; j < block->outputs; j++)
            fills[r * stride + block->columns[n + j]] = means[n + j] + found[j];
    }
}

/* The same fills as B' (A A' + ridge I)^-1 A g, which is cheaper when the rows are few. */
static void regress_over_rows(const gi_gene_block *block, const gi_block_model *model,
                              double *fills, ptrdiff_t stride, double *scratch)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t n = block->row_count, ld = padded(n), inputs = block->inputs;
    const ptrdiff_t width = inputs + block->outputs, *columns = block->columns;
    double *means = scratch, *known = means + padded(width), *right = known + padded(width);
    double *x = right + ld, *cells = x + ld, *gram = cells + width * ld, *system = gram + n * ld;
    for (ptrdiff_t first = 0; first < n; first += 8)
        for (ptrdiff_t j = 0; j < width; j++)
            for (ptrdiff_t i = first; i < GI_MIN(first + 8, n); i++)
                cells[j * ld + i] = block->values[block->rows[i] * block->samples + columns[j]];
    for (ptrdiff_t j = 0; j < width; j++) {
        double *column = cells + j * ld, sum = 0;
        for (ptrdiff_t i = 0; i < n && block->center; i++) sum += column[i];
        const double mean = means[j] = sum / n;
        for (ptrdiff_t i = 0; i < n; i++) column[i] -= mean;
        known[j] = block->target[columns[j]] - mean;
    }
    dense->product_f64(n, n, inputs, 1, cells, ld, cells, ld, gram, ld, GI_TRANSPOSE_A | GI_UPPER);
    dense->product_f64(1, n, inputs, 1, known, 0, cells, ld, right, 0, 0);
    for (ptrdiff_t r = 0; r < model->ridge_count; r++) {
        ridge_solve(n, gram, ld, model->ridges[r], right, x, system);
        for (ptrdiff_t j = inputs; j < width; j++)
            fills[r * stride + columns[j]] = means[j] + dense->dot_f64(n, cells + j * ld, x);
    }
}

static void predict_by_pca(const gi_gene_block *block, double *fills, double *scratch)
{
    const ptrdiff_t width = block->inputs + 1, ld = padded(width), *columns = block->columns;
    double *means = scratch, *scatter = means + ld, *known = scatter + width * ld;
    scatter_of(block, scatter, means, known);
    for (ptrdiff_t j = 0; j < width; j++) known[j] = block->target[columns[j]] - means[j];
    fills[columns[width - 1]] =
        means[width - 1] + pca_prediction(width, block->row_count, scatter, ld);
}

static void predict(const gi_gene_block *block, const gi_block_model *model, double *fills,
                    ptrdiff_t stride, double *scratch)
{
    if (model->kind == GI_BAYESIAN_PCA) predict_by_pca(block, fills, scratch);
    else if (block->row_count <= GI_MAX(block->inputs, (block->inputs + block->outputs) / 2))
        regress_over_rows(block, model, fills, stride, scratch);
    else regress_over_columns(block, model, fills, stride, scratch);
}

GI_DEFINE_KERNELS(block) = {predict};
