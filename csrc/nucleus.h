/* Small blocks from which annealing can grow a bicluster that is too small to meet by chance.
 *
 * If the cell (p, q) lies in a bicluster, then a_ij - a_iq - a_pj + a_pq is near zero at the
 * bicluster's other cells. The rows with most such cells, and the columns on which those rows then
 * agree, are the nucleus of that anchor. A narrow bicluster is drowned by the other columns, so the
 * rows are chosen again on the columns where the best of them came nearest to zero.
 */
#ifndef GI_NUCLEUS_H
#define GI_NUCLEUS_H

#include "dispatch.h"

enum { GI_NUCLEUS_PANEL = 64, GI_NUCLEUS_ROWS = 8, GI_ANCHOR_GROUP = 8 };

/* The cell (i, j) is panels[(i / PANEL * columns + j) * PANEL + i % PANEL], and NaN past the last
 * row. `delta` and `levels` are as in bicluster.h. A typical row's variance is 1 or less. */
typedef struct {
    const float *panels;
    const double *levels;
    ptrdiff_t rows, columns, least_columns;
    double delta;
} gi_nucleus_space;

/* The numbers of scratch that `nuclei` needs, for each column. */
enum { GI_NUCLEUS_SCRATCH = 4 };

typedef struct {
    /* For GI_ANCHOR_GROUP anchors, each a (row, column) of an observed cell, writes GI_NUCLEUS_ROWS
     * rows (-1 where too few), a mark for each column, and a score that ranks the nuclei. If
     * the score is minus infinity, the rest is not written. */
    void (*nuclei)(const gi_nucleus_space *space, const ptrdiff_t *anchors, ptrdiff_t *rows,
                   uint8_t *columns, double *scores, double *scratch);
} gi_nucleus_kernels;

GI_DECLARE_KERNELS(nucleus)

#endif
