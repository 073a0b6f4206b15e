/* Bayesian PCA of a complete block, for block.c.
 *
 * Started from the principal axes, the loadings never leave them, so each step of bpca.py becomes
 * one scalar update per eigenvalue. A prediction then needs only two vectors in that basis.
 */
#ifndef GI_BLOCK_PCA_H
#define GI_BLOCK_PCA_H

#include <math.h>

#include "dense.h"
#include "simd.h"

enum { PCA_STEPS = 20, MOST_QL_SWEEPS = 60 };
#define LEAST_NOISE 1e-10

/* Householder reduction of the symmetric `a`, whose rows are zero-padded to `ld`, a multiple of
 * VD. The two rows after it are carried into the new basis. */
static void tridiagonalise(ptrdiff_t n, double *a, ptrdiff_t ld, double *diagonal, double *beside,
                           double *v, double *p)
{
    for (ptrdiff_t i = n - 1; i > 0; i--) {
        const ptrdiff_t end = (i + VD - 1) / VD * VD;
        const double *row = a + i * ld;
        vd squares = {0};
        for (ptrdiff_t j = 0; j < end; j += VD) {
            const vd x = vd_load_first(row + j, GI_MIN(VD, i - j));
            vd_store(v + j, x), squares += x * x;
        }
        const double length = copysign(sqrt(vd_sum(squares)), row[i - 1]);
        const double half_square = length * (length + row[i - 1]);
        diagonal[i] = row[i], beside[i - 1] = -length;
        if (half_square < 1e-100) continue;
        v[i - 1] += length;

        const double inverse = 1 / half_square;
        vd along = {0}, first = {0}, second = {0};
        GI_SIBLING(dense).product_f64(1, end, i, inverse, v, 0, a, ld, p, 0, 0);
        for (ptrdiff_t j = 0; j < end; j += VD) {
            const vd x = vd_load(v + j);
            along += x * vd_load(p + j);
            first += x * vd_load(a + n * ld + j), second += x * vd_load(a + (n + 1) * ld + j);
        }
        const double shifts[] = {0.5 * inverse * vd_sum(along), inverse * vd_sum(first),
                                 inverse * vd_sum(second)};
        double *const shifted[] = {p, a + n * ld, a + (n + 1) * ld};
        for (ptrdiff_t j = 0; j < end; j += VD)
            GI_UNROLL for (int s = 0; s < 3; s++)
                vd_store(shifted[s] + j, vd_load(shifted[s] + j) - shifts[s] * vd_load(v + j));
        for (ptrdiff_t j = 0; j < end; j += VD) {
            const vd v_j = vd_load(v + j), p_j = vd_load(p + j);
            for (ptrdiff_t r = 0; r < i; r++)
                vd_store(a + r * ld + j, vd_load(a + r * ld + j) - v[r] * p_j - p[r] * v_j);
        }
    }
    diagonal[0] = a[0], beside[n - 1] = 0;
}

/* Implicit QL on a tridiagonal matrix of trace about n. x and y are carried into the eigenbasis. */
static void diagonalise(ptrdiff_t n, double *restrict d, double *restrict e, double *restrict x,
                        double *restrict y)
{
    for (ptrdiff_t top = 0; top < n - 1; top++)
        for (int sweep = 0; sweep < MOST_QL_SWEEPS; sweep++) {
            ptrdiff_t last = top;
            while (last < n - 1 &&
                   fabs(e[last]) > 1e-8 * (fabs(d[last]) + fabs(d[last + 1])) + 1e-16)
                last++;
            if (last == top) break;
            double g = (d[top + 1] - d[top]) / (2 * e[top]), sine = 1, cosine = 1, moved = 0;
            g = d[last] - d[top] + e[top] / (g + copysign(sqrt(g * g + 1), g));
            for (ptrdiff_t i = last - 1; i >= top; i--) {
                const double f = sine * e[i], b = cosine * e[i];
                /* The square root and the division do not wait for each other. */
                const double square = f * f + g * g + 1e-300, length = sqrt(square);
                const double inverse = length * (1 / square);
                e[i + 1] = length, sine = f * inverse, cosine = g * inverse;
                g = d[i + 1] - moved;
                const double r = (d[i] - g) * sine + 2 * cosine * b, x_i = x[i], y_i = y[i];
                moved = sine * r, d[i + 1] = g + moved, g = cosine * r - b;
                x[i] = cosine * x_i - sine * x[i + 1], x[i + 1] = sine * x_i + cosine * x[i + 1];
                y[i] = cosine * y_i - sine * y[i + 1], y[i + 1] = sine * y_i + cosine * y[i + 1];
            }
            d[top] -= moved, e[top] = g, e[last] = 0;
        }
}

/* Replaces the eigenvalues of a covariance of trace m, taken over n rows, by the share of each
 * direction that the fitted model calls noise. */
static void noise_shares(ptrdiff_t m, ptrdiff_t n, double *variances, double *scratch)
{
    const ptrdiff_t padded = (m + VD - 1) / VD * VD, rank = GI_MIN(m - 1, n / 2);
    double *w = scratch, *w_variance = w + padded, *relevance = w_variance + padded;
    const double unbiased = n / GI_MAX(n - 1.0, 1);
    double noise = 0;
    for (ptrdiff_t i = 0; i < padded; i++) {
        ptrdiff_t larger = 0;
        if (i >= m) variances[i] = 0;
        for (ptrdiff_t j = 0; j < m; j++)
            larger += (variances[j] > variances[i]) | ((variances[j] == variances[i]) & (j < i));
        const double variance = GI_MAX(variances[i], 0) * unbiased;
        w[i] = larger < rank ? sqrt(variance) : 0, w_variance[i] = 1;
        noise += larger < rank ? 0 : variance;
    }
    noise = GI_MAX(noise, LEAST_NOISE);
    for (ptrdiff_t i = 0; i < padded; i++) relevance[i] = m / (w[i] * w[i] / noise + 1e-10);

    for (int step = 0; step < PCA_STEPS; step++) {
        vd explained = {0};
        for (ptrdiff_t i = 0; i < padded; i += VD) {
            const vd old = vd_load(w + i);
            const vd inverse = 1 / (old * old + noise * (1 + vd_load(w_variance + i)));
            const vd to_score = old * inverse, cross = vd_load(variances + i) * to_score;
            const vd spread =
                1 / (noise * inverse + cross * to_score + vd_load(relevance + i) * (1.0 / n));
            /* A dying loading is set to zero before it can turn subnormal, which is slow. */
            const vd loading = vd_select(cross * spread > 1e-30, cross * spread, (vd){0});
            vd_store(w + i, loading), vd_store(w_variance + i, spread * ((double)m / n));
            explained += cross * loading;
        }
        noise = GI_MAX(1 - vd_sum(explained) / m, LEAST_NOISE);
        for (ptrdiff_t i = 0; i < padded; i += VD) {
            const vd loading = vd_load(w + i);
            vd_store(relevance + i,
                     m * noise / (loading * loading + noise * vd_load(w_variance + i)));
        }
    }
    for (ptrdiff_t i = 0; i < m; i++) {
        const double unexplained = noise * (1 + w_variance[i]);
        variances[i] = unexplained / (w[i] * w[i] + unexplained);
    }
}

/* The last of m deviations, given the others. `a` holds the upper triangle of the scatter of n
 * rows, then those deviations as a row; it has room for 8 more rows. */
static double pca_prediction(ptrdiff_t m, ptrdiff_t n, double *a, ptrdiff_t ld)
{
    double *known = a + m * ld, *unknown = known + ld, *shares = unknown + ld, *rest = shares + ld;
    double trace = 0;
    for (ptrdiff_t i = 0; i < m; i++) trace += a[i * ld + i];
    if (!(trace > 0)) return 0;
    for (ptrdiff_t i = 0; i < m; i++) {
        for (ptrdiff_t j = i; j < m; j++) a[j * ld + i] = a[i * ld + j] *= m / trace;
        for (ptrdiff_t j = m; j < ld; j++) a[i * ld + j] = 0;
    }
    for (ptrdiff_t j = 0; j < ld; j++) known[j] = j < m - 1 ? known[j] : 0, unknown[j] = j == m - 1;

    tridiagonalise(m, a, ld, shares, rest, rest + ld, rest + 2 * ld);
    diagonalise(m, shares, rest, known, unknown);
    noise_shares(m, n, shares, rest);
    double pull = 0, stiffness = 0;
    for (ptrdiff_t i = 0; i < m; i++)
        pull += shares[i] * unknown[i] * known[i], stiffness += shares[i] * unknown[i] * unknown[i];
    return -pull / stiffness;
}

#endif
