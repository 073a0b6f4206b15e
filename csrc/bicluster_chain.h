/* Anneal a block towards a higher score (block_score.h), within delta and a least correlation.
 *
 * Each stage offers a move, in or out, to all rows at once and then to all columns. With the
 * block's noise r and variance V = pattern + r held fixed, a line of c cells is worth
 *     own / 2V - residue / 2r + (c - 1) / 2 * log(V / r) - log(lines / members),
 * where `own` is its sum of squares about the genes' means, and `residue` about the block's fit.
 */
#ifndef GI_BICLUSTER_CHAIN_H
#define GI_BICLUSTER_CHAIN_H

#include "annealing.h"
#include "bicluster.h"

typedef struct {
    ptrdiff_t stages;
    double temperature, cooling; /* per cell moved, in units of the block's noise */
    double generosity;           /* a reward for each cell beyond its score, in the same units */
    double correlation;          /* the least pattern / V to aim for, below 1 */
    const double *quantiles;
} gi_schedule;

typedef struct {
    /* Returns an estimate of the score, or minus infinity. The block may still exceed delta a
     * little, which `prune` mends. */
    double (*anneal)(const gi_search_space *space, const gi_schedule *schedule, uint64_t stream,
                     double *members, double *scratch);
} gi_bicluster_chain_kernels;

GI_DECLARE_KERNELS(bicluster_chain)

#endif
