/* What the normal leaves of each gene, held in a byte for each cell, so that genes can be compared.
 *
 * A gene's row r is kept twice. Whitened, as w with w.w' = r P r', it says how alike two genes are.
 * As residuals (P r)_j / sqrt(P_jj), it says by how many sd the other cells miss cell j.
 */
#ifndef GI_POOL_H
#define GI_POOL_H

#include "precision.h"

enum {
    GI_ZERO_BYTE = 64, /* stands for zero among unsigned bytes, which run from 1 to 127 */
    GI_POOL_BLOCK = 256 /* the rows of `residuals` hold zeros up to a multiple of this */
};

/* Pulls on a gap that come from the gene's own cells. */
enum {
    GI_SHRUNK,   /* toward its fill under this normal, which has a larger ridge */
    GI_OUTLIERS, /* by the part of the observed cells that lies far from their predictions */
    GI_OWN_PULLS
};

typedef struct {
    ptrdiff_t count, columns, width, stride; /* width: the columns, rounded up to 64 */
    const uint64_t *missing;
    uint8_t *whitened; /* count x width */
    int32_t *totals;   /* of each row of it, less GI_ZERO_BYTE for each cell */
    float *norms;      /* the root of the sum of squares of those cells */
    float *lengths;    /* |w| */
    int8_t *residuals; /* columns x stride, a gene to a column */
    float *steps;      /* what 1 stands for there */
    /* the root mean square of its observed cells' residuals, and of a few usual ones */
    float *sizes;
} gi_packed;

typedef struct {
    ptrdiff_t (*scratch_size)(const gi_precision *p);
    /* Writes genes from..to - 1, at most GI_GENE_TILE, and their `pulls`, gaps x GI_OWN_PULLS.
     * `forces`, by gap or NULL, is what censoring adds to each pull. A low-rank normal needs
     * `roots`: by factor, 1 - sqrt(1 - s), over s, where s is the share that the factor takes from
     * P. */
    void (*pack)(const gi_precision *p, const float *roots, const gi_rows *rows,
                 const float *forces, ptrdiff_t from, ptrdiff_t to, const gi_packed *pool,
                 float *pulls, float *scratch);
    /* Folds a whitened row onto depth - 1 cells, appends `constant`, and scales it to that
     * length. */
    void (*sketch)(const gi_packed *pool, ptrdiff_t gene, float constant, float length,
                   ptrdiff_t depth, int8_t *out);
} gi_pool_kernels;

enum { GI_DEEPEST_SKETCH = 768 };

GI_DECLARE_KERNELS(pool)

#endif
