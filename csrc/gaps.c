#include "gaps.h"

#include <math.h>

#include "simd.h"

/* So many samples are compared with another at once, which spares loads. */
enum { TILE = 4 };

static void count_shared(ptrdiff_t samples, ptrdiff_t words, const uint64_t *bits, ptrdiff_t first,
                         float *shared)
{
    for (ptrdiff_t top = first; top < GI_MIN(first + GI_SHARED_BAND, samples); top += TILE) {
        /* The last tile repeats the last sample. */
        ptrdiff_t rows[TILE];
        for (int t = 0; t < TILE; t++) rows[t] = GI_MIN(top + t, samples - 1);
        for (ptrdiff_t j = top; j < samples; j++) {
            int counts[TILE] = {0};
            for (ptrdiff_t w = 0; w < words; w++)
                GI_UNROLL for (int t = 0; t < TILE; t++)
                    counts[t] += __builtin_popcountll(bits[rows[t] * words + w] & bits[j * words + w]);
            GI_UNROLL for (int t = 0; t < TILE; t++)
                shared[rows[t] * samples + j] = shared[j * samples + rows[t]] = counts[t];
        }
    }
}

/* A gene to a lane, so that neither the matrix's layout nor the order of its parts matters. */
static void summarise(const gi_summaries *job, ptrdiff_t first)
{
    enum { GENES = GI_SUMMARY_TILE, VECTORS = GENES / VF };
    const int lanes = GI_MIN(GENES, job->genes - first);
    vf count[VECTORS] = {{0}}, total[VECTORS] = {{0}}, squares[VECTORS] = {{0}};
    vf raw_total[VECTORS] = {{0}}, raw_squares[VECTORS] = {{0}}, lowest[VECTORS];
    float cells[GENES] = {0}, sums[3][GENES], observed[GENES] = {0};
    uint64_t patterns[GENES] = {0};
    for (int v = 0; v < VECTORS; v++) lowest[v] = vf_splat(INFINITY);
    for (ptrdiff_t at = 0; at < job->samples; at++) {
        const ptrdiff_t j = job->order[at], part = job->part_of[j];
        const float *column = job->values + first * job->gene_stride + j * job->sample_stride;
        if (job->gene_stride == 1 && lanes == GENES) memcpy(cells, column, sizeof cells);
        else for (int k = 0; k < lanes; k++) cells[k] = column[k * job->gene_stride];
        for (int k = 0; k < GENES; k++) patterns[k] += job->keys[j] & -(uint64_t)(cells[k] != cells[k]);
        GI_UNROLL for (int v = 0; v < VECTORS; v++) {
            const vf x = vf_load(cells + v * VF), zero = {0}, farthest = vf_splat(job->farthest);
            const vf_mask seen = x == x;
            const vf raw = vf_select(seen, x, zero);
            const vf own = vf_select(seen, vf_min(vf_max(raw - job->offsets[j], -farthest), farthest), zero);
            count[v] += vf_select(seen, vf_splat(1), zero), total[v] += own, squares[v] += own * own;
            raw_total[v] += raw, raw_squares[v] += raw * raw, lowest[v] = vf_select(x < lowest[v], x, lowest[v]);
        }
        if (at + 1 < job->samples && job->part_of[job->order[at + 1]] == part) continue;
        GI_UNROLL for (int v = 0; v < VECTORS; v++) {
            const vf mean = total[v] / vf_max(count[v], vf_splat(1));
            vf_store(sums[0] + v * VF, count[v]), vf_store(sums[1] + v * VF, mean);
            vf_store(sums[2] + v * VF, vf_max(squares[v] - mean * total[v], (vf){0}));
            count[v] = total[v] = squares[v] = (vf){0};
        }
        for (int k = 0; k < lanes; k++) {
            const ptrdiff_t to = (first + k) * job->parts + part;
            job->seen[to] = sums[0][k], job->means[to] = sums[1][k], job->squares[to] = sums[2][k], observed[k] += sums[0][k];
        }
    }
    for (int v = 0; v < VECTORS; v++)
        vf_store(sums[0] + v * VF, lowest[v]), vf_store(sums[1] + v * VF, raw_total[v]), vf_store(sums[2] + v * VF, raw_squares[v]);
    for (int k = 0; k < lanes; k++) {
        job->patterns[first + k] = patterns[k], job->lowest[first + k] = sums[0][k];
        if (observed[k] < 2) continue;
        const float mean = sums[1][k] / observed[k];
        job->depths[first + k] = mean - sums[0][k];
        job->sds[first + k] = sqrtf(GI_MAX(sums[2][k] - mean * sums[1][k], 0) / (observed[k] - 1));
    }
}

GI_DEFINE_KERNELS(gaps) = {summarise, count_shared};
