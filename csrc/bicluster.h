/* Search a matrix with gaps for a block whose mean squared residue is at most delta.
 *
 * A block is its members: 1 or 0 for each row, padded with zeros to a multiple of 8, and then
 * likewise for each column. Each search starts from the block given and leaves its result there.
 */
#ifndef GI_BICLUSTER_H
#define GI_BICLUSTER_H

#include "annealing.h"

/* Pairs are (rows, columns). The cells are held both ways round, each line padded like a block. */
typedef struct {
    const double *cells[2];
    ptrdiff_t lines[2], least[2];
    double delta;     /* well below 1, which is the variance of cells that belong to no block */
    double occupancy; /* the share of a line's cells in the block that must be observed */
} gi_search_space;

typedef struct {
    ptrdiff_t stages;
    double temperature, cooling; /* per cell moved, in units of the block's variance */
    double generosity;           /* a reward for each cell beyond its score, in the same units */
    const double *quantiles;
} gi_schedule;

/* `score` is that of block_score.h, and minus infinity if the search found no block. */
typedef struct {
    double residue, score;
} gi_outcome;

static inline ptrdiff_t gi_block_length(const gi_search_space *space)
{
    return (space->lines[0] + 7) / 8 * 8 + (space->lines[1] + 7) / 8 * 8;
}

/* The numbers of scratch that a search needs, as a multiple of a block's length. */
enum { GI_SEARCH_SCRATCH = 5 };

typedef struct {
    /* Cheng and Church's deletion and, if `adds`, addition. Lines whose residue exceeds alpha
     * times the block's leave together. */
    gi_outcome (*prune)(const gi_search_space *space, double alpha, int adds, double *members,
                        double *scratch);
    gi_outcome (*anneal)(const gi_search_space *space, const gi_schedule *schedule, uint64_t stream,
                         double *members, double *scratch);
    /* Moves each line in turn, in or out, and records the running sum of squared residues after
     * it. A column is numbered after the rows. */
    void (*walk)(const gi_search_space *space, const ptrdiff_t *lines, ptrdiff_t count,
                 double *squares, double *members, double *scratch);
} gi_bicluster_kernels;

GI_DECLARE_KERNELS(bicluster)

#endif
