/* Fill the cell (p, q) from a bicluster that is found by simulated annealing.
 *
 * Each cell (i, j) of a block votes a_pj + a_iq - a_ij, and the mean vote is the fill that
 * minimises the residue of the block with row p and column q. The votes vary by column where row p
 * misfits, by row where column q does, and otherwise by the block's own residue, so the running
 * sums of residue.h, taken over the votes, give every term of either energy.
 */
#ifndef GI_BISA_H
#define GI_BISA_H

#include "annealing.h"

typedef struct {
    ptrdiff_t pool_rows, pool_columns, seed_rows, seed_columns, stages;
    double temperature; /* as a share of the seed block's energy; negative to adapt */
    double cooling;     /* 0 to adapt */
    int anchored;       /* or else as published: lines only join, and the last block fills */
    const double *quantiles;
} gi_bisa_settings;

typedef struct {
    const double *values, *filled; /* with NaN in the gaps, and with a first fill */
    ptrdiff_t samples, gene, sample;
    const ptrdiff_t *nearest; /* other genes, the nearest first */
    ptrdiff_t nearest_count;
    uint64_t seed;
} gi_bisa_cell;

/* The fill is NaN if no near gene observes the sample. The rest describes the last block, with
 * row p and column q. */
typedef struct {
    double fill, rows, columns, residue;
} gi_bisa_result;

/* A row or column of the pool: its place in the matrix, its share of the fill, and 1 if the last
 * block holds it. A cell's vote counts for the product of its row's and its column's shares. */
typedef struct {
    double index, share, member;
} gi_bisa_trace;

static inline ptrdiff_t gi_bisa_scratch(const gi_bisa_settings *settings, ptrdiff_t samples)
{
    const ptrdiff_t rows = (settings->pool_rows + 7) / 8 * 8;
    const ptrdiff_t columns = (settings->pool_columns + 7) / 8 * 8;
    return 2 * rows * columns + 6 * (rows + columns) + 3 * ((samples + 7) / 8 * 8);
}

typedef struct {
    /* `trace` is NULL, or has room for pool_rows rows and then pool_columns columns. */
    gi_bisa_result (*fill)(const gi_bisa_cell *cell, const gi_bisa_settings *settings,
                           gi_bisa_trace *trace, double *scratch);
} gi_bisa_kernels;

GI_DECLARE_KERNELS(bisa)

#endif
