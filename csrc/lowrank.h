/* Refill a gene's gaps u under the model d = W x + noise, where W is samples x rank.
 *
 * With K = W'W + (a ridge), the scores are x = (K - W_u'W_u)^-1 W_o' d_o and the fills d_u = W_u x.
 * The same fills solve P_uu d_u = -P_uo d_o, where P = I - W K^-1 W'. The first form solves a system
 * as large as the rank, the second as large as the gaps, so callers take the smaller.
 *
 * Both kernels overwrite the gaps of `genes`, and return the sum of the squared changes.
 */
#ifndef GI_LOWRANK_H
#define GI_LOWRANK_H

#include "dispatch.h"

enum { GI_LOWRANK_BATCH = 8 };

/* Consecutive rows of a filled matrix that all have the same number of gaps. */
typedef struct {
    double *values;
    const int32_t *gaps; /* count x gap_count, each row's columns in ascending order */
    ptrdiff_t count, samples, gap_count;
} gi_gapped_genes;

typedef struct {
    /* For up to GI_LOWRANK_BATCH genes, one in each vector lane.
     * Unless `moments` (samples x samples) is NULL, it gains an A such that A + A' is what the gaps
     * add to the genes' expected d d': their fills, and their covariance, noise x P_uu^-1.
     * Scratch holds GI_LOWRANK_BATCH (gap_count + 3)^2 numbers and starts on a cache line. */
    double (*solve_for_gaps)(const gi_gapped_genes *genes, const double *p, double noise,
                             double *moments, double *scratch);
    /* `scores` (count x rank) holds W'd on entry, and x on return.
     * Unless `moments` (samples x rank) is NULL, its rows u gain the covariance of d_u with x.
     * Scratch holds rank (2 gap_count + 3 rank) + gap_count numbers. */
    double (*solve_for_scores)(const gi_gapped_genes *genes, ptrdiff_t rank, const double *w,
                               const double *k, double noise, double *scores, double *moments,
                               double *scratch);
} gi_lowrank_kernels;

GI_DECLARE_KERNELS(lowrank)

#endif
