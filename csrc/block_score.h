/* The score of a block: the log of its odds against chance, where cells outside any block have
 * a variance of 1. It is the block's coherence, less the cost of naming its rows and its columns.
 */
#ifndef GI_BLOCK_SCORE_H
#define GI_BLOCK_SCORE_H

#include <math.h>

/* The log of how much likelier the residues are at their own variance than at 1. */
static inline double gi_coherence(double freedom, double variance)
{
    return variance < 1 ? 0.5 * freedom * (variance - 1 - log(variance)) : 0;
}

/* A bound on the log of the number of ways to choose that many lines. */
static inline double gi_naming_cost(double chosen, double lines)
{
    return chosen * (1 + log(lines / chosen));
}

#endif
