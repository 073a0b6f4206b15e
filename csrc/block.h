/* Predict some of a gene's cells from a block of other genes, by least squares or Bayesian PCA. */
#ifndef GI_BLOCK_H
#define GI_BLOCK_H

#include "dispatch.h"

enum { GI_LEAST_SQUARES, GI_BAYESIAN_PCA };

/* Rows and columns of a complete matrix. `columns` lists the inputs, then the outputs. */
typedef struct {
    const double *values, *target; /* the matrix, and the row to predict */
    const ptrdiff_t *rows, *columns;
    ptrdiff_t samples, row_count, inputs, outputs;
    int center; /* take deviations from the block's column means */
} gi_gene_block;

/* Least squares is solved once for each ridge. Bayesian PCA takes one output and ignores them. */
typedef struct {
    int kind;
    const double *ridges;
    ptrdiff_t ridge_count;
} gi_block_model;

/* The numbers of scratch, starting on a cache line, for a block of up to this size. */
static inline ptrdiff_t gi_block_scratch(int kind, ptrdiff_t rows, ptrdiff_t columns)
{
    /* Least squares holds no table of columns x columns if the rows are far fewer. */
    const ptrdiff_t width = (columns + 15) / 8 * 8;
    return 4 * width * ((kind == GI_LEAST_SQUARES && 2 * rows < width ? 2 * rows + 8 : width) + 32);
}

typedef struct {
    /* Writes fills[ridge * stride + column] for each output; NaN where a system is singular. */
    void (*predict)(const gi_gene_block *block, const gi_block_model *model, double *fills,
                    ptrdiff_t stride, double *scratch);
} gi_block_kernels;

GI_DECLARE_KERNELS(block)

#endif
