/* A block for each gap of a gene, as bi-BPCA and bi-iLS choose it.
 *
 * With A the inputs and B the outputs of the gene's nearest rows, R = B'A says how much each input
 * bears on each output. Output j takes the rows nearest the gene when input v weighs R_jv^2, and
 * the inputs whose |R_jv| is at least `threshold` times the largest.
 */
#ifndef GI_CELL_BLOCK_H
#define GI_CELL_BLOCK_H

#include "block.h"

enum { GI_OUTPUT_GROUP = 16 };

typedef struct {
    ptrdiff_t rows, most_inputs;
    double threshold;
} gi_block_choice;

/* The numbers of scratch that `predict_each` needs, beyond what one block does. */
static inline ptrdiff_t gi_choice_scratch(ptrdiff_t pool_rows, ptrdiff_t samples)
{
    const ptrdiff_t rows = (pool_rows + 7) / 8 * 8, columns = (samples + 15) / 8 * 8;
    return (rows + 2 * GI_OUTPUT_GROUP + 2) * columns + rows * (GI_OUTPUT_GROUP + 2);
}

typedef struct {
    /* block.h's `predict`, for each output on a block of its own. `pool` has the nearest first. */
    void (*predict_each)(const gi_gene_block *pool, const gi_block_choice *choice,
                         const gi_block_model *model, double *fills, ptrdiff_t stride,
                         double *scratch);
} gi_cell_block_kernels;

GI_DECLARE_KERNELS(cell_block)

#endif
