/* Search a matrix with gaps for a block whose mean squared residue is at most delta.
 *
 * A block is its members: 1 or 0 for each row, padded with zeros to a multiple of 8, and then
 * likewise for each column. Each search starts from the block given and leaves its result there.
 */
#ifndef GI_BICLUSTER_H
#define GI_BICLUSTER_H

#include "dispatch.h"

/* Pairs are (rows, columns). The cells are held row by row and, for annealing alone, column by
 * column too, each line padded like a block. */
typedef struct {
    const double *cells[2];
    const double *levels; /* what has been taken from each column */
    ptrdiff_t lines[2], least[2];
    double delta;
    double occupancy; /* the share of a line's cells in the block that must be observed */
} gi_search_space;

/* `score` is that of block_score.h, and minus infinity if the search found no block. */
typedef struct {
    double residue, score;
} gi_outcome;

static inline ptrdiff_t gi_padded(ptrdiff_t lines) { return (lines + 7) / 8 * 8; }

static inline ptrdiff_t gi_block_length(const gi_search_space *space)
{
    return gi_padded(space->lines[0]) + gi_padded(space->lines[1]);
}

/* The numbers of scratch that a search needs, as a multiple of a block's length. */
enum { GI_SEARCH_SCRATCH = 9 };

typedef struct {
    /* Cheng and Church's deletion and, if `adds`, addition. Lines whose residue exceeds alpha
     * times the block's leave together. */
    gi_outcome (*prune)(const gi_search_space *space, double alpha, int adds, double *members,
                        double *scratch);
    /* Moves each line in turn, in or out, and records the running sum of squared residues after
     * it. A column is numbered after the rows, and needs the cells column by column. */
    void (*walk)(const gi_search_space *space, const ptrdiff_t *lines, ptrdiff_t count,
                 double *squares, double *members, double *scratch);
} gi_bicluster_kernels;

GI_DECLARE_KERNELS(bicluster)

#endif
