/* What the normal misses in a gene's gaps, estimated from the residuals of other genes.
 *
 * One screen of short sketches gives a gene's likeness to every gene of the pool. From that come:
 * - a regression on its partners, the few genes that are like it beyond chance. Each gap uses those
 *   that are observed in its column, so no fill rests on another, and any gene can be filled alone;
 * - means of the pool's residuals, weighted by likeness. They stand for a covariance of the gene's
 *   own, which would cost far more.
 * Rows often lie in the order of an array's spots or of the genome, so the adjacent rows are
 * candidates for partners, and their residuals are averaged too.
 */
#ifndef GI_PARTNERS_H
#define GI_PARTNERS_H

#include "pool.h"

enum {
    GI_PARTNER_TILE = 64, /* genes screened together */
    GI_SKETCH_PANEL = 32, /* genes whose sketches are interleaved, two bytes at a time */
    GI_LARGEST_CELL = 1000 /* so that 64 products with 16 bits fit in 32 */
};

/* The pulls on each gap, after the GI_OWN_PULLS. With z a likeness in sd of the likenesses: */
enum {
    GI_BY_PARTNERS = GI_OWN_PULLS,
    GI_BY_COLUMNS,  /* by the gene's own residuals in the columns most like the gap's */
    GI_BY_LIKENESS, /* means under the weights z, z^2, (z - 1)+^2 and (z - 2)+^2 */
    /* Rows one and two away, three ever wider windows, and twins. */
    GI_BY_ADJACENT = GI_BY_LIKENESS + 4,
    GI_PULLS = GI_BY_ADJACENT + 6
};

typedef struct {
    gi_packed genes;
    ptrdiff_t depth;       /* the bytes in a sketch, an even number */
    const uint8_t *panels; /* the sketches, plus GI_ZERO_BYTE, up to a whole GI_POOL_BLOCK */
    float length;          /* of a sketch */
    float centre, sd;      /* of the products of two sketches */
    const int16_t *cells;  /* weighted residuals for the means: blocks x columns x GI_POOL_BLOCK */
    float unit;            /* what 1 stands for there; none is over GI_LARGEST_CELL */
    const ptrdiff_t *first_twin; /* by column, where its twins begin among these two */
    const ptrdiff_t *twins;
    const float *slopes;
    ptrdiff_t block_step;  /* the means take one block of the pool in so many */
} gi_search;

typedef struct {
    gi_packed genes;
    int pooled;              /* these are the pool's own genes */
    const int8_t *sketches;
    const float *scales;     /* by gene, of the means */
    const float *to_scores;  /* by gene, the sd that 1 stands for among its residuals */
    /* by gene, the first row that is adjacent to it, and one past the last */
    const int32_t *segments;
    const ptrdiff_t *first_gap;
    const float *own_pulls;
    const float *roots;      /* by column, sqrt(P_jj), which turns a residual into a pull */
} gi_targets;

typedef struct {
    /* In floats, starting on a cache line. */
    ptrdiff_t (*scratch_size)(const gi_search *search, ptrdiff_t most_gaps);
    /* One block of `cells`: the residuals of the genes from `first` on, times their `weights`. */
    void (*weigh)(const gi_packed *pool, ptrdiff_t first, const float *weights, float unit,
                  int16_t *cells);
    /* For at most GI_PARTNER_TILE genes. Their gaps follow each other in `pulls`, which has
     * GI_PULLS for each, and in `explained`: the share of the gap's variance that the partners
     * account for. */
    void (*estimate)(const gi_search *search, const gi_targets *targets, const ptrdiff_t *wanted,
                     ptrdiff_t count, ptrdiff_t most_gaps, float *pulls, float *explained,
                     float *scratch);
} gi_partners_kernels;

GI_DECLARE_KERNELS(partners)

#endif
