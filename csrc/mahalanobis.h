/* One gene's step of Mahalanobis KNN, from its most correlated genes to its fills.
 *
 * `mahalanobis` factors the samples x samples covariance. `mahalanobis_low_rank` factors the products
 * of the rows behind it, and needs the candidates to be those rows, as one group.
 */
#ifndef GI_MAHALANOBIS_H
#define GI_MAHALANOBIS_H

#include "dispatch.h"

typedef struct {
    const double *current; /* genes x columns, complete: first fills, or the method's own */
    ptrdiff_t columns;
    ptrdiff_t candidates;      /* the correlated genes among which donors are sought */
    ptrdiff_t covariance_rows; /* how many of the best of them give the covariance ... */
    int covariance_groups;     /* ... as 1 sample, or as 2 of alternate ranks */
    ptrdiff_t k;               /* at most `candidates` */
    double shrinkage;
    int observed_only; /* measure distance over the target's observed columns alone */
    int correct;       /* add the regression on what remains of the difference */

    /* Low rank only. The covariance is L'L + local_share x that of the candidates, before shrinkage. */
    double local_share;
    ptrdiff_t axes;              /* the rows of L, which all genes share; may be 0 */
    const double *loadings;      /* L', columns x axes */
    const double *axis_products; /* L L' */
    const double *scores;        /* (current - centre) L', genes x axes */
    const double *basis;         /* genes x axes: L = basis' (current - centre), before any gene's turn */
    const double *centre;
    double shared_variance;      /* the trace of L'L and of what the axes leave out */
} gi_mahalanobis_options;

typedef struct {
    /* The doubles of scratch that `fill` needs, starting on a cache line. */
    ptrdiff_t (*scratch_size)(const gi_mahalanobis_options *options);
    /* `keys` holds the candidates as ranking.h packs them, in any order, and is reordered.
     * `row` is the target with NaN for gaps; only those cells of `filled` are written.
     * Returns 0, or 1 if the covariance was singular and the distance had to be Euclidean. */
    int (*fill)(const gi_mahalanobis_options *options, ptrdiff_t gene, const double *row,
                uint64_t *keys, double *scratch, double *filled);
} gi_mahalanobis_kernels;

GI_DECLARE_KERNELS(mahalanobis)
typedef gi_mahalanobis_kernels gi_mahalanobis_low_rank_kernels;
GI_DECLARE_KERNELS(mahalanobis_low_rank)

#endif
