/* A normal for each gene, from the pool genes that resemble it.
 *
 * A cluster of genes shares a list of pool genes, and a covariance. Each gene weights that list by
 * its own similarities, and its regression is solved by conjugate gradients with the cluster's
 * covariance as preconditioner, so its own covariance is never formed. Genes sit in vector lanes,
 * which makes every pass over the list a matrix product.
 */
#ifndef GI_LOCAL_H
#define GI_LOCAL_H

#include "dispatch.h"

/* What is estimated for each gap. The first two are deviations from the global mean, and the rest
 * are corrections; the caller blends them. */
enum {
    GI_BY_CLUSTER,  /* the cluster's regression */
    GI_BY_GENE,     /* the gene's own regression */
    GI_NEAR_GENES,  /* what the cluster's regression misses in the most similar few dozen genes */
    GI_TWIN_GENES,  /* the same, led by genes that are almost copies */
    GI_NOISE,       /* the part of the regression that the observed cells' own noise carries */
    GI_OUTLIERS,    /* the part that their outliers carry */
    GI_ESTIMATES
};

typedef struct {
    ptrdiff_t columns;
    const float *pool;           /* completed deviations from the global mean */
    const float *inverse_length; /* by pool gene, of its similarity features */
    const float *reliability;    /* by pool gene */
    double intercept;            /* the square of the constant feature */
    const double *covariance;    /* the global one */
    const double *uncertainty;   /* the mean covariance of the pool's own gaps */
    ptrdiff_t listed;            /* the length of each cluster's list */
    ptrdiff_t neighbours;        /* how many of them get weight from a gene */
    double cluster_prior;        /* the global covariance's share in a cluster's */
    double gene_prior;           /* how many genes the cluster's covariance counts as */
    int steps;
} gi_local_model;

typedef struct {
    const int32_t *members; /* the list, ascending */
    const float *weights;   /* of the members in the cluster's covariance; they sum to 1 */
    const ptrdiff_t *genes; /* those to be filled */
    ptrdiff_t count;
} gi_cluster;

typedef struct {
    const double *rows;          /* NaN marks the gaps */
    const float *deviations;     /* completed by the global model */
    const float *features;       /* whose dot product with a pool row gives the similarity */
    const float *inverse_length;
    const ptrdiff_t *in_pool;    /* the gene's own pool row, which gets no weight; or -1 */
    const ptrdiff_t *first_gap;
    float *estimates;            /* gaps x GI_ESTIMATES */
} gi_local_genes;

typedef struct {
    /* In doubles, starting on a cache line, and zeroed before its first use. */
    ptrdiff_t (*scratch_size)(const gi_local_model *model, ptrdiff_t most_gaps);
    void (*estimate)(const gi_local_model *model, const gi_cluster *cluster,
                     const gi_local_genes *genes, ptrdiff_t most_gaps, double *scratch);
} gi_local_kernels;

GI_DECLARE_KERNELS(local)

#endif
