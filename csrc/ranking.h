/* Selection on packed keys, and the search for the rows of highest dot product.
 *
 * A key holds a rank value in its high bits and an index in its low GI_INDEX_BITS, so keys are
 * distinct and ties go to the lower index.
 */
#ifndef GI_RANKING_H
#define GI_RANKING_H

#include "dispatch.h"

enum { GI_INDEX_BITS = 29, GI_RANK_PANEL = 256, GI_RANK_TARGETS = 24 };

static inline int32_t gi_key_index(uint64_t key) { return key & ((1u << GI_INDEX_BITS) - 1); }

/* Non-negative doubles are ordered as their bits are; 24 bits of the fraction are kept. */
static inline uint64_t gi_key_of_size(double size, ptrdiff_t index)
{
    const union { double size; uint64_t bits; } value = {size};
    return value.bits >> (GI_INDEX_BITS - 1) << GI_INDEX_BITS | index;
}

/* Unit-length rows to be searched, transposed into panels of GI_RANK_PANEL: the value of position
 * p in column j is panels[(p / PANEL * columns + j) * PANEL + p % PANEL], and NaN past the last.
 * The first panels should be a fair sample of the rest: that affects only the speed. */
typedef struct {
    const double *panels;
    const int32_t *row_at; /* the row at each position */
    ptrdiff_t rows, columns;
    int by_magnitude; /* rank by |cosine| */
} gi_cosine_pool;

/* The keys that most_similar needs for each target, to return `wanted` of them. */
static inline ptrdiff_t gi_similar_room(ptrdiff_t wanted) { return 3 * wanted + 5 * GI_RANK_PANEL; }

typedef struct {
    /* Moves the k smallest keys to the front, the largest of them last; 1 <= k <= n. */
    void (*select)(uint64_t *keys, ptrdiff_t n, ptrdiff_t k);
    void (*sort)(uint64_t *keys, ptrdiff_t n);
    /* For up to GI_RANK_TARGETS unit-length targets (targets x columns), leaves in the first
     * `wanted` keys of each one's room the most similar rows other than itself[t], unordered.
     * Cosines are compared to 2^-33. 1 <= wanted < rows. Other lengths serve too, if no product
     * exceeds 1 and at least `wanted` of them exceed -1. */
    void (*most_similar)(const gi_cosine_pool *pool, const double *targets, const int32_t *itself,
                         int count, ptrdiff_t wanted, uint64_t *keys);
} gi_ranking_kernels;

GI_DECLARE_KERNELS(ranking)

#endif
