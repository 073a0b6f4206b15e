/* What the two forms of Mahalanobis KNN share. */
#ifndef GI_MAHALANOBIS_STEPS_H
#define GI_MAHALANOBIS_STEPS_H

#include <math.h>

#include "neighbour.h"

/* An odd number of cache lines, so that a matrix's rows do not compete for the same cache sets. */
static inline ptrdiff_t stride_of(ptrdiff_t columns) { return ((columns + 15) & -16) + 8; }

/* Identical rows leave only rounding error, and no direction to prefer. */
static inline int is_flat(double variance, double target_squares) { return variance <= 1e-24 * target_squares; }

/* Replaces each squared distance by its weight: p = d / sum d, v = 1 + p ln p / ln k,
 * w = (1 - v / sum v) / (k - 1). */
static inline void entropy_weights(gi_neighbour *nearest, ptrdiff_t k)
{
    double total = 0, variation = 0;
    for (ptrdiff_t i = 0; i < k; i++) total += nearest[i].distance = sqrt(nearest[i].distance);
    const double per_nat = k > 1 ? 1 / log(k) : 0;
    for (ptrdiff_t i = 0; i < k; i++) {
        const double p = nearest[i].distance > 0 ? nearest[i].distance / total : 1;
        variation += nearest[i].distance = 1 + p * log(p) * per_nat;
    }
    for (ptrdiff_t i = 0; i < k; i++)
        nearest[i].distance = k > 1 ? (1 - nearest[i].distance / variation) / (k - 1) : 1;
}

#endif
