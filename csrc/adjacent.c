#include "adjacent.h"

#include <math.h>

#include "dense.h"
#include "simd.h"

enum { LARGEST_SCORE = 3, TWIN_REACH = 3, WINDOWS = 3 };
static const int reaches[WINDOWS] = {5, 20, 100};

static void estimate(const gi_stretch *s, float *scratch)
{
    const gi_dense_kernels *dense = &GI_SIBLING(dense);
    const ptrdiff_t n = s->genes, m = s->columns;
    /* Row i of `totals` sums the scores of the rows before i. */
    float *restrict scores = s->residuals, *restrict totals = scratch;
    float *inverse_length = totals + (n + 1) * m;
    memset(totals, 0, m * sizeof *totals);
    for (ptrdiff_t i = 0; i < n; i++) {
        const float scale = 1 / sqrt(s->spreads[i]);
        for (ptrdiff_t j = i * m; j < (i + 1) * m; j++) {
            const float score = scores[j] * scale, capped = GI_MAX(score, -LARGEST_SCORE);
            scores[j] = s->rows[j] == s->rows[j] ? GI_MIN(capped, LARGEST_SCORE) : 0;
            totals[j + m] = totals[j] + scores[j];
        }
        inverse_length[i] = 1 / sqrtf(dense->dot_f32(m, scores + i * m, scores + i * m) + 1);
    }

    const double *variance = s->variances;
    float *out = s->estimates;
    for (ptrdiff_t i = 0; i < n; i++) {
        /* A row beyond the stretch is replaced by the gene's own, which is zero in its gaps. */
        const float *near[2 * TWIN_REACH];
        float likeness[2 * TWIN_REACH];
        for (int k = 0; k < 2 * TWIN_REACH; k++) {
            ptrdiff_t other = i + (k & 1 ? k / 2 + 1 : -k / 2 - 1);
            other = other < 0 || other >= n ? i : other;
            near[k] = scores + other * m;
            likeness[k] = dense->dot_f32(m, near[k], scores + i * m) * inverse_length[i] * inverse_length[other];
        }
        for (ptrdiff_t j = 0; j < m; j++) {
            if (s->rows[i * m + j] == s->rows[i * m + j]) continue;
            const float sd = sqrt(*variance++);
            float twins = 0;
            for (int k = 0; k < 2 * TWIN_REACH; k++) twins += likeness[k] * near[k][j];
            *out++ = sd * (near[0][j] + near[1][j]) / 4;
            *out++ = sd * (near[2][j] + near[3][j]) / 4;
            for (int w = 0; w < WINDOWS; w++) {
                const ptrdiff_t from = GI_MAX(i - reaches[w], 0), to = GI_MIN(i + reaches[w] + 1, n);
                *out++ = sd * (totals[to * m + j] - totals[from * m + j]) / (to - from);
            }
            *out++ = sd * twins;
        }
    }
}

GI_DEFINE_KERNELS(adjacent) = {estimate};
