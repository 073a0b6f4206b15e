/* Fill new samples from a cohort's loadings; docs/equations.md has the mathematics.
 *
 * Samples lie along the lanes of each vector, and sums over genes are cut at fixed genes, so no
 * sample's bits depend on its batch. The loadings are small integers, which makes their products
 * exact: samples can share any part of them.
 */
#ifndef GI_LOADINGS_H
#define GI_LOADINGS_H

#include "scale.h"

enum {
    GI_GENE_BLOCK = 128,     /* a sweep starts at a multiple of this */
    GI_LARGEST_LOADING = 2047,
    GI_MOST_PARTNERS = 64,
    GI_PARTNER_STEP = 8,     /* a gene has a multiple of so many partners */
    GI_LANES = 16            /* rows of loadings and of samples are padded to a multiple of this */
};

/* A gene's deviation is (its value on the scale - mean) x weight, and its variance is that about
 * the fit. */
typedef struct {
    ptrdiff_t genes, rank, width;
    const int16_t *loadings; /* genes x width */
    const float *means, *weights, *variances;
    gi_scaling scaling;
    ptrdiff_t partners;
    const int16_t *offsets;  /* genes x partners: each one's row less the gene's */
    const uint8_t *likeness; /* genes x partners: a row of `kernels` */
    const float *kernels;    /* 256 x 2: a partner's weights in the broad and in the close mean */
    float kernel_priors[2];  /* the weights of a residual of zero */
    int censored;
    float softness, depth;
    const float *floors;     /* by gene, added to each sample's limit; or NULL */
    const float *missed;     /* by gene, the share of the cohort that lacked it */
} gi_loadings_model;

/* What is known of each sample: the rows of `own`. Bounds and limits are on the model's scale. */
enum {
    GI_OWN_LOW, GI_OWN_HIGH, GI_OWN_NOISE,
    GI_OWN_ERROR, GI_OWN_DOUBT, /* a fill's variance is error x (the gene's + doubt x its leverage) */
    GI_OWN_LIMIT, GI_OWN_DROPOUT,
    GI_OWN_TRIED, /* the share of its genes on which the partners are tried */
    GI_OWN_BROAD, GI_OWN_CLOSE, GI_OWN_ROWS
};

typedef struct {
    ptrdiff_t count, lanes, stride;
    int single;                  /* `values` and `errors` are floats, not doubles */
    void *values, *errors;       /* genes x count, `stride` cells apart. `errors` may be NULL */
    const double *least, *most;  /* by sample, the range of fills on the user's scale */
    const int32_t *places;       /* by gene, its row of `deviations`, or -1 if it tells nothing */
    const uint8_t *wanted;       /* by gene, whether it has gaps to fill */
    float *deviations;           /* x lanes; later the residuals, with NaN where there is none */
    uint32_t *seen;              /* genes / 32 x lanes: a bit for each observed cell */
    float *scores;               /* rank x lanes */
    const float *own;            /* GI_OWN_ROWS x lanes */
    ptrdiff_t patterns;          /* of gaps */
    int alike;                   /* every sample holds every gene that has a place */
    const int32_t *pattern_of;   /* by sample */
    const float *inverses;       /* for `errors`, of each pattern's Cholesky factor: rank x width */
} gi_new_samples;

/* A sweep over genes adds to `sums`: GI_SUMS x lanes, and then count x width projections.
 * GI_READ: deviations, bits and projections.
 * GI_CENSOR: one step of EM under a limit. Its sums are the squared residuals, the gradient and
 *     the information of the limit, and the gaps expected to be dropouts; and projections.
 * GI_SUBTRACT: residuals, and the sum of their squares.
 * GI_TRY_PARTNERS: the products bb, bc, cc, br, cr and rr of the broad and close means and the residual.
 * GI_WRITE: fills and standard errors. */
enum { GI_READ, GI_CENSOR, GI_SUBTRACT, GI_TRY_PARTNERS, GI_WRITE, GI_SWEEPS };
enum { GI_SUMS = 6 };

typedef void gi_sweep(const gi_loadings_model *, const gi_new_samples *, ptrdiff_t first, ptrdiff_t end, float *sums,
                      float *scratch);

/* In floats, for a sweep or for `add_products`. */
static inline ptrdiff_t gi_loadings_scratch(ptrdiff_t width, ptrdiff_t lanes)
{
    return GI_GENE_BLOCK * (3 * width + 2 * lanes) + 6 * lanes;
}

typedef struct {
    gi_sweep *sweep[GI_SWEEPS];
    /* Adds `sign` times q q' for each gene whose bit is set, in words `first` to `end`, to the upper
     * triangle of `products`, which has `width` rows `stride` apart. */
    void (*add_products)(const gi_loadings_model *, const uint32_t *bits, ptrdiff_t first, ptrdiff_t end, double sign,
                         double *products, ptrdiff_t stride, float *scratch);
    /* `system` is rank x (rank + count). Its square becomes the Cholesky factor, and the rest the
     * solutions. Returns 0 unless the square is not positive definite. */
    int (*solve)(ptrdiff_t rank, ptrdiff_t count, double *system, ptrdiff_t stride);
    /* Copies a row, or NaN for NULL. Widens the samples' ranges, adds to their counts of values,
     * and returns the row's count. */
    ptrdiff_t (*take_float)(ptrdiff_t count, const float *from, float *to, float *lowest, float *highest, int32_t *counts);
    ptrdiff_t (*take_double)(ptrdiff_t count, const double *from, double *to, double *lowest, double *highest,
                             int32_t *counts);
} gi_loadings_kernels;

GI_DECLARE_KERNELS(loadings)

#endif
