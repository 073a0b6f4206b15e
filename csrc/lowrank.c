#include "lowrank.h"

#include "dense.h"
#include "simd.h"

/* P's eigenvalues lie in (0, 1], and callers keep them above this. */
#define SMALLEST_PIVOT 1e-13

GI_INLINE ptrdiff_t triangle(ptrdiff_t row) { return row * (row + 1) / 2; }

/* `a` is the packed lower triangle of A, then a row b. They become -A^-1 and A^-1 b. */
static void sweep(ptrdiff_t n, vd *restrict a, vd *restrict column)
{
    for (ptrdiff_t k = 0; k < n; k++) {
        vd *pivot_row = a + triangle(k);
        const vd inverse = 1 / vd_max(pivot_row[k], vd_splat(SMALLEST_PIVOT));
        for (ptrdiff_t j = 0; j < k; j++) column[j] = pivot_row[j];
        for (ptrdiff_t i = k; i <= n; i++) column[i] = a[triangle(i) + k];
        for (ptrdiff_t i = 0; i <= n; i++) {
            vd *row = a + triangle(i);
            const vd factor = column[i] * inverse;
            if (i != k) for (ptrdiff_t j = 0; j <= i; j++) row[j] -= factor * column[j];
            *(i < k ? pivot_row + i : row + k) = factor;
        }
        pivot_row[k] = -inverse;
    }
}

GI_INLINE double solve_lanes(const gi_gapped_genes *genes, ptrdiff_t first, int lanes,
                             const double *p, double noise, double *moments, vd *system)
{
    const ptrdiff_t m = genes->samples, n = genes->gap_count, whole = m / VD * VD;
    const int rest = m - whole;
    vd *step = system + triangle(n), *fills = step + n + 1;
    double *rows[VD];
    const int32_t *gaps[VD];
    for (int lane = 0; lane < VD; lane++) {
        const ptrdiff_t gene = first + GI_MIN(lane, lanes - 1);
        rows[lane] = genes->values + gene * m, gaps[lane] = genes->gaps + gene * n;
    }

    /* Solve for the change of the fills, P_uu step = (P d)_u, so that no gap needs clearing. */
    for (ptrdiff_t a = 0; a < n; a++) {
        const double *p_row[VD];
        vd sums[VD], cells;
        GI_UNROLL for (int lane = 0; lane < VD; lane++) {
            p_row[lane] = p + gaps[lane][a] * m;
            sums[lane] = vd_load_first(p_row[lane] + whole, rest) *
                         vd_load_first(rows[lane] + whole, rest);
        }
        for (ptrdiff_t j = 0; j < whole; j += VD)
            GI_UNROLL for (int lane = 0; lane < VD; lane++)
                sums[lane] += vd_load(p_row[lane] + j) * vd_load(rows[lane] + j);
        GI_UNROLL for (int lane = 0; lane < VD; lane++) cells[lane] = vd_sum(sums[lane]);
        step[a] = cells;
        for (ptrdiff_t b = 0; b <= a; b++) {
            GI_UNROLL for (int lane = 0; lane < VD; lane++) cells[lane] = p_row[lane][gaps[lane][b]];
            system[triangle(a) + b] = cells;
        }
    }
    step[n] = (vd){0};
    sweep(n, system, fills);

    double change = 0;
    for (int lane = 0; lane < lanes; lane++)
        for (ptrdiff_t a = 0; a < n; a++) {
            fills[a][lane] = rows[lane][gaps[lane][a]] -= step[a][lane];
            change += step[a][lane] * step[a][lane];
        }
    if (!moments) return change;

    /* Row a of A gains d_a d, which A + A' would count twice where two gaps meet. */
    for (ptrdiff_t a = 0; a < n; a++) {
        vd *row = system + triangle(a);
        for (ptrdiff_t b = 0; b <= a; b++) row[b] = -noise * row[b] - fills[a] * fills[b];
        row[a] *= 0.5;
    }
    for (int lane = 0; lane < lanes; lane++)
        for (ptrdiff_t a = 0; a < n; a++) {
            double *sums = moments + gaps[lane][a] * m;
            const double *row = rows[lane], fill = fills[a][lane];
            for (ptrdiff_t j = 0; j < whole; j += VD)
                vd_store(sums + j, vd_load(sums + j) + fill * vd_load(row + j));
            for (ptrdiff_t j = whole; j < m; j++) sums[j] += fill * row[j];
        }
    for (int lane = 0; lane < lanes; lane++)
        for (ptrdiff_t a = 0; a < n; a++) {
            double *sums = moments + gaps[lane][a] * m;
            for (ptrdiff_t b = 0; b <= a; b++) sums[gaps[lane][b]] += system[triangle(a) + b][lane];
        }
    return change;
}

static double solve_for_gaps(const gi_gapped_genes *genes, const double *p, double noise,
                             double *moments, double *scratch)
{
    double change = 0;
    for (ptrdiff_t first = 0; first < genes->count; first += VD)
        change += solve_lanes(genes, first, GI_MIN(VD, genes->count - first), p, noise, moments,
                              (vd *)scratch);
    return change;
}

static double solve_for_scores(const gi_gapped_genes *genes, ptrdiff_t rank, const double *w,
                               const double *k, double noise, double *scores, double *moments,
                               double *scratch)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t n = genes->gap_count;
    double *w_u = scratch, *covariance = w_u + n * rank, *system = covariance + n * rank;
    double *inverse_scratch = system + rank * rank, *before = inverse_scratch + 2 * rank * rank;
    double change = 0;
    for (ptrdiff_t gene = 0; gene < genes->count; gene++) {
        double *row = genes->values + gene * genes->samples, *x = scores + gene * rank;
        const int32_t *gaps = genes->gaps + gene * n;
        for (ptrdiff_t a = 0; a < n; a++) {
            memcpy(w_u + a * rank, w + gaps[a] * rank, rank * sizeof(double));
            before[a] = row[gaps[a]];
        }
        dense->product_f64(1, rank, n, -1, before, 0, w_u, rank, x, 0, GI_ACCUMULATE);
        memcpy(system, k, rank * rank * sizeof(double));
        dense->product_f64(rank, rank, n, -1, w_u, rank, w_u, rank, system, rank,
                           GI_ACCUMULATE | GI_TRANSPOSE_A | GI_UPPER);
        if (dense->cholesky_f64(rank, 0, system, rank)) {
            /* Rounding swamped the ridge: the observed cells say nothing about the scores. */
            memset(x, 0, rank * sizeof(double));
            continue;
        }
        dense->forward_f64(rank, system, rank, x);
        dense->backward_f64(rank, system, rank, x);
        for (ptrdiff_t a = 0; a < n; a++) {
            const double fill = row[gaps[a]] = dense->dot_f64(rank, w_u + a * rank, x);
            change += (fill - before[a]) * (fill - before[a]);
        }
        if (!moments || !n) continue;
        dense->invert_factored_f64(rank, system, rank, inverse_scratch);
        dense->product_f64(n, rank, rank, noise, w_u, rank, system, rank, covariance, rank, 0);
        for (ptrdiff_t a = 0; a < n; a++)
            dense->axpy_f64(rank, 1, covariance + a * rank, moments + gaps[a] * rank);
    }
    return change;
}

GI_DEFINE_KERNELS(lowrank) = {solve_for_gaps, solve_for_scores};
