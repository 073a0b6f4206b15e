#include "ranking.h"

#include <math.h>

#include "dense.h"
#include "simd.h"

enum { SMALL = 12, PANEL = GI_RANK_PANEL, SAMPLE_PANELS = 2 };
#define COSINE_STEPS 0x1p33

/* Places each key by counting those below it, which needs no branch. */
static void sort_small(uint64_t *keys, ptrdiff_t n)
{
    uint64_t copy[SMALL];
    for (int i = 0; i < SMALL; i++) copy[i] = i < n ? keys[i] : UINT64_MAX;
    for (int i = 0; i < n; i++) {
        int place = 0;
        GI_UNROLL for (int j = 0; j < SMALL; j++) place += copy[j] < copy[i];
        keys[place] = copy[i];
    }
}

/* Splits the keys around one that should fall near position `aim`, and returns where it fell. */
static ptrdiff_t partition(uint64_t *keys, ptrdiff_t n, ptrdiff_t aim)
{
    const int probes = n > 96 ? 7 : 3, rank = aim * probes / n;
    const ptrdiff_t stride = n / probes;
    ptrdiff_t chosen = 0;
    for (int i = 0; i < probes; i++) {
        int place = 0;
        for (int j = 0; j < probes; j++)
            place += keys[j * stride + stride / 2] < keys[i * stride + stride / 2];
        chosen = place == rank ? i * stride + stride / 2 : chosen;
    }
    const uint64_t pivot = keys[chosen];
    keys[chosen] = keys[n - 1];
    ptrdiff_t below = 0;
    for (ptrdiff_t i = 0; i < n - 1; i++) {
        const uint64_t key = keys[i];
        keys[i] = keys[below];
        keys[below] = key;
        below += key < pivot;
    }
    keys[n - 1] = keys[below];
    keys[below] = pivot;
    return below;
}

static void select_keys(uint64_t *keys, ptrdiff_t n, ptrdiff_t k)
{
    while (n > SMALL) {
        const ptrdiff_t settled = partition(keys, n, k - 1) + 1;
        if (settled == k) return;
        if (settled > k) n = settled - 1;
        else keys += settled, n -= settled, k -= settled;
    }
    sort_small(keys, n);
}

static void sort_keys(uint64_t *keys, ptrdiff_t n)
{
    while (n > SMALL) {
        const ptrdiff_t left = partition(keys, n, n / 2), right = n - left - 1;
        /* Recursing on the shorter side bounds the stack. */
        if (left < right) sort_keys(keys, left), keys += left + 1, n = right;
        else sort_keys(keys + left + 1, right), n = left;
    }
    sort_small(keys, n);
}

GI_INLINE uint64_t key_of(double cosine, int32_t row)
{
    return (uint64_t)(int64_t)((1 - cosine) * COSINE_STEPS + 0.5) << GI_INDEX_BITS | row;
}

/* A cosine below that of every key up to this one. */
GI_INLINE double floor_of(uint64_t key) { return 1 - ((key >> GI_INDEX_BITS) + 1) / COSINE_STEPS; }

/* Appends the keys of one panel's cosines that pass `floor`, and returns the new count. */
static ptrdiff_t collect(const gi_cosine_pool *pool, double *cosines, const int32_t *row_at,
                         double floor, int32_t itself, uint64_t *keys, ptrdiff_t count)
{
    int32_t passed[PANEL + 4], *end = passed;
    if (pool->by_magnitude)
        for (int i = 0; i < PANEL; i++) cosines[i] = fabs(cosines[i]);
    for (int word = 0; word < PANEL; word += 64) {
        uint64_t bits = 0;
        GI_UNROLL for (int i = 0; i < 64; i += VD)
            bits |= (uint64_t)vd_below(vd_splat(floor), vd_load(cosines + word + i)) << i;
        end = gi_append_set_bits(end, word, bits);
    }
    for (const int32_t *at = passed; at < end; at++) {
        keys[count] = key_of(cosines[*at], row_at[*at]);
        count += row_at[*at] != itself;
    }
    return count;
}

static void search(const gi_cosine_pool *pool, const double *targets, const int32_t *itself,
                   int count, ptrdiff_t wanted, uint64_t *keys, int guess)
{
    const ptrdiff_t room = gi_similar_room(wanted), m = pool->columns;
    double cosines[GI_RANK_TARGETS * PANEL] __attribute__((aligned(64))), floor[GI_RANK_TARGETS];
    ptrdiff_t held[GI_RANK_TARGETS] = {0};
    uint64_t guessed[GI_RANK_TARGETS];
    for (int t = 0; t < count; t++) floor[t] = -2, guessed[t] = UINT64_MAX;

    /* The sample's key of this rank is, but for a rare accident, beyond the last one wanted. */
    const double expected = (double)wanted * SAMPLE_PANELS * PANEL / pool->rows;
    const ptrdiff_t sample_rank = expected + 2.5 * sqrt(expected) + 3;

    for (ptrdiff_t first = 0; first < pool->rows; first += PANEL) {
        GI_SIBLING(dense).product_f64(count, GI_MIN(PANEL, pool->rows - first), m, 1, targets, m,
                                      pool->panels + first * m, PANEL, cosines, PANEL, 0);
        for (int t = 0; t < count; t++) {
            uint64_t *own = keys + t * room;
            for (ptrdiff_t i = pool->rows - first; i < PANEL; i++) cosines[t * PANEL + i] = NAN;
            held[t] = collect(pool, cosines + t * PANEL, pool->row_at + first, floor[t], itself[t],
                              own, held[t]);
            ptrdiff_t keep = held[t] >= room - PANEL ? wanted : 0;
            const int sampled = guess && first == (SAMPLE_PANELS - 1) * PANEL &&
                                sample_rank < GI_MIN(wanted, held[t]);
            if (sampled) keep = sample_rank;
            if (!keep) continue;
            select_keys(own, held[t], keep);
            held[t] = keep, floor[t] = GI_MAX(floor[t], floor_of(own[keep - 1]));
            if (sampled) guessed[t] = own[keep - 1];
        }
    }
    for (int t = 0; t < count; t++) {
        uint64_t *own = keys + t * room;
        if (held[t] >= wanted) select_keys(own, held[t], wanted);
        if (held[t] < wanted || own[wanted - 1] > guessed[t])
            search(pool, targets + t * m, itself + t, 1, wanted, own, 0);
    }
}

static void most_similar(const gi_cosine_pool *pool, const double *targets, const int32_t *itself,
                         int count, ptrdiff_t wanted, uint64_t *keys)
{
    search(pool, targets, itself, count, wanted, keys, 1);
}

GI_DEFINE_KERNELS(ranking) = {select_keys, sort_keys, most_similar};
