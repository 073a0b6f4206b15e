/* The distribution of each gene's gaps given its observed cells, under one multivariate normal:
 * the E step of EM, the fills and their variances.
 *
 * Censoring is taken in by expectation propagation. The news that a cell was missed is replaced by
 * a "site", a normal factor exp(-precision y^2 / 2 + pull y), chosen to give the cell the mean and
 * variance that the news itself would.
 */
#ifndef GI_CONDITIONAL_H
#define GI_CONDITIONAL_H

#include "precision.h"

/* A value y is missed with probability dropout + (1 - dropout) Phi((limit - y) / softness).
 * All arrays are by gap. */
typedef struct {
    const float *limits; /* NULL where no gap is censored */
    const float *shares; /* the chance that the gap has no other known cause */
    double softness, dropout;
    float *precisions, *pulls;  /* the sites, which carry over from pass to pass */
    float *means, *variances;   /* out: the prediction before the gap's own news */
    float *chances;             /* out: that the gap is censored */
} gi_censoring;

typedef struct {
    gi_censoring censoring;
    int rough;        /* else each solve goes on until its error is bounded */
    float *variances; /* out, by gap */
    float *weights;   /* by gene, in the fit of the normal, or 0; a step of EM writes new ones */
    float *spreads;   /* out, by gene: its variance as a multiple of the model's */

    /* For a step of EM; else `weighted` is NULL. */
    double stride;   /* a fill moves this many times the way to its expected value */
    double tail;     /* Student-t degrees of freedom, for the genes' weights */
    /* out: the root of each listed gene's weight times its row, and then that root */
    float *weighted;
    float *scores;   /* out, if low-rank: that root times its scores, and then that root */
} gi_pass;

/* Sums over genes. */
enum { GI_MOVES, GI_MOVED_GAPS, GI_UNSETTLED, GI_TOTALS };
typedef struct {
    /* the squared moves in units of the gaps' variances, their number, and failures */
    double *totals;
    /* of the gaps' weighted covariances: a diagonal, then the rest if P is at hand */
    float *uncertainty;
    float *squares;     /* by column, of the weighted rows */
} gi_sums;

typedef struct {
    /* In floats, starting on a cache line, and zeroed before its first use. */
    ptrdiff_t (*scratch_size)(const gi_precision *p);
    /* Updates the fills of genes[from] to genes[to - 1], at most GI_GENE_TILE. */
    void (*condition)(const gi_precision *p, const gi_rows *rows, const gi_pass *pass,
                      const ptrdiff_t *genes, ptrdiff_t from, ptrdiff_t to, const gi_sums *sums,
                      float *scratch);
    /* Each of the `width` columns of `pulls`, which has a row for each of the gene's gaps, becomes
     * the move that it causes in the fills. `sites` are their precisions, or NULL. */
    void (*respond)(const gi_precision *p, const gi_rows *rows, const float *sites, ptrdiff_t gene,
                    float *pulls, ptrdiff_t width, float reduction, float *scratch);
} gi_conditional_kernels;

GI_DECLARE_KERNELS(conditional)

#endif
