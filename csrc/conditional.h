/* The distribution of each gene's gaps given its observed cells, under one multivariate normal:
 * the E step of EM, the fills, their variances and random draws. */
#ifndef GI_CONDITIONAL_H
#define GI_CONDITIONAL_H

#include "dispatch.h"

/* A value x in column j is missed with probability
 * dropout + (1 - dropout) Phi((limit[j] - x) / softness). */
typedef struct {
    const double *limit; /* NULL where no gap is censored */
    double softness, dropout;
    double strength; /* the chance that the matrix has such a limit at all */
    int by_gene;     /* the limit is each gene's lowest observed value instead */
} gi_detection;

typedef struct {
    ptrdiff_t columns;
    const double *mean, *precision;
    double deflation; /* the share of the model's variance that is the data's, not the ridge's */
    double tail;      /* Student-t degrees of freedom, for the genes' weights in the sums */
    double spread_prior; /* the same, for a gene's own variance */
    gi_detection detection;
} gi_normal;

/* Arrays "by gap" follow the gaps in row-major order. Any output may be NULL, but with a limit
 * not `censored` or `before_tilt`. */
typedef struct {
    const double *rows;
    float *censored;           /* by gap, its chance of being censored; or, coming in, minus that of a dropout */
    const ptrdiff_t *first_gap; /* by gene */
    double *fills;             /* by gap */
    double *variances;         /* by gap, scaled to the gene's own spread */
    double *before_tilt;       /* by gap: its mean and variance without censoring, and those that its own met */
    double *noise;             /* by gap: standard normals in, correlated deviations out */
    float *deviations;         /* genes x columns: the completed rows less the mean */
    double *spreads;           /* by gene: its variance as a multiple of the model's */
} gi_genes;

/* Sums over genes, upper triangles only: of w r r', of the gaps' covariances, of w r, and of w. */
typedef struct {
    double *scatter, *uncertainty, *total, *weight;
} gi_moments;

typedef struct {
    ptrdiff_t (*scratch_size)(ptrdiff_t columns, ptrdiff_t most_gaps);
    /* Genes from..to - 1. `sums` may be NULL. */
    void (*condition)(const gi_normal *normal, const gi_genes *genes, ptrdiff_t from, ptrdiff_t to,
                      const gi_moments *sums, double *scratch);
    /* Replaces the mean and variance of one value by those given that it was missed. */
    void (*tilt)(const gi_detection *detection, double limit, float *censored, double *mean,
                 double *variance);
} gi_conditional_kernels;

GI_DECLARE_KERNELS(conditional)

#endif
