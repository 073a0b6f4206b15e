#include "cell_block.h"

#include <math.h>

#include "dense.h"
#include "ranking.h"
#include "simd.h"

enum { GROUP = GI_OUTPUT_GROUP };

/* squares[j * ld + i] is the squared difference of row i from the target, in input j. */
static void squared_differences(const gi_gene_block *pool, double *squares, ptrdiff_t ld)
{
    for (ptrdiff_t first = 0; first < pool->row_count; first += VD) {
        const double *rows[VD];
        for (int i = 0; i < VD; i++)
            rows[i] =
                pool->values + pool->rows[GI_MIN(first + i, pool->row_count - 1)] * pool->samples;
        for (ptrdiff_t j = 0; j < pool->inputs; j++) {
            const ptrdiff_t column = pool->columns[j];
            vd cells;
            GI_UNROLL for (int i = 0; i < VD; i++) cells[i] = rows[i][column];
            cells -= pool->target[column];
            vd_store(squares + j * ld + first, cells * cells);
        }
    }
}

/* Row g of `bearing` is R for the g-th of these outputs, over all the samples. */
static void bearings(const gi_gene_block *pool, ptrdiff_t nearest, const ptrdiff_t *outputs,
                     int count, double *bearing, ptrdiff_t ld, double *cells, double *chunk)
{
    const ptrdiff_t m = pool->samples;
    for (int g = 0; g < count; g++) {
        double *column = cells + g * nearest, sum = 0;
        for (ptrdiff_t i = 0; i < nearest; i++)
            sum += column[i] = pool->values[pool->rows[i] * m + outputs[g]];
        for (ptrdiff_t i = 0; i < nearest && pool->center; i++) column[i] -= sum / nearest;
    }
    /* B is centred, so any origin for A gives the same R; the target spares cancellation. */
    for (ptrdiff_t first = 0; first < nearest; first += GROUP) {
        const ptrdiff_t depth = GI_MIN(GROUP, nearest - first);
        for (ptrdiff_t i = 0; i < depth; i++) {
            const double *row = pool->values + pool->rows[first + i] * m;
            for (ptrdiff_t j = 0; j < m; j++)
                chunk[i * ld + j] = row[j] - pool->center * pool->target[j];
        }
        GI_SIBLING(dense).product_f64(count, m, depth, 1, cells + first, nearest, chunk, ld,
                                      bearing, ld, first ? GI_ACCUMULATE : 0);
    }
}

/* Turns R over all samples into (R / largest |R|)^2 over the inputs, in place. */
static void to_weights(const gi_gene_block *pool, double *bearing)
{
    double largest = 0;
    for (ptrdiff_t j = 0; j < pool->inputs; j++) {
        bearing[j] = fabs(bearing[pool->columns[j]]);
        largest = GI_MAX(largest, bearing[j]);
    }
    for (ptrdiff_t j = 0; j < pool->inputs; j++) {
        const double share = largest > 0 ? bearing[j] / largest : 1;
        bearing[j] = share * share;
    }
}

static ptrdiff_t choose_inputs(const gi_gene_block *pool, const gi_block_choice *choice,
                               const double *weights, uint64_t *keys, ptrdiff_t *columns)
{
    ptrdiff_t count = 0;
    for (ptrdiff_t j = 0; j < pool->inputs; j++) {
        keys[count] = gi_key_of_size(1 / (weights[j] + 1e-300), j);
        count += weights[j] >= choice->threshold * choice->threshold;
    }
    if (count > choice->most_inputs) {
        GI_SIBLING(ranking).select(keys, count, choice->most_inputs);
        count = choice->most_inputs;
    }
    for (ptrdiff_t j = 0; j < count; j++) columns[j] = pool->columns[gi_key_index(keys[j])];
    return count;
}

static void predict_each(const gi_gene_block *pool, const gi_block_choice *choice,
                         const gi_block_model *model, double *fills, ptrdiff_t stride,
                         double *scratch)
{
    const ptrdiff_t n = pool->row_count, tall = (n + 7) / 8 * 8,
                    wide = (pool->samples + 15) / 8 * 8;
    double *squares = scratch, *weights = squares + tall * wide, *chunk = weights + GROUP * wide;
    double *distances = chunk + GROUP * wide;
    uint64_t *keys = (uint64_t *)(distances + GROUP * tall);
    ptrdiff_t *rows = (ptrdiff_t *)(keys + tall + wide), *columns = rows + tall;
    gi_gene_block block = *pool;
    block.rows = rows, block.columns = columns, block.row_count = choice->rows, block.outputs = 1;

    squared_differences(pool, squares, tall);
    for (ptrdiff_t first = 0; first < pool->outputs; first += GROUP) {
        const ptrdiff_t *outputs = pool->columns + pool->inputs + first;
        const int count = GI_MIN(GROUP, pool->outputs - first);
        bearings(pool, choice->rows, outputs, count, weights, wide, distances, chunk);
        for (int g = 0; g < count; g++) to_weights(pool, weights + g * wide);
        GI_SIBLING(dense).product_f64(count, n, pool->inputs, 1, weights, wide, squares, tall,
                                      distances, tall, 0);
        for (int g = 0; g < count; g++) {
            for (ptrdiff_t i = 0; i < n; i++) keys[i] = gi_key_of_size(distances[g * tall + i], i);
            GI_SIBLING(ranking).select(keys, n, choice->rows);
            for (ptrdiff_t i = 0; i < choice->rows; i++)
                rows[i] = pool->rows[gi_key_index(keys[i])];
            block.inputs = choose_inputs(pool, choice, weights + g * wide, keys, columns);
            columns[block.inputs] = outputs[g];
            GI_SIBLING(block).predict(&block, model, fills, stride,
                                      scratch + gi_choice_scratch(n, pool->samples));
        }
    }
}

GI_DEFINE_KERNELS(cell_block) = {predict_each};
