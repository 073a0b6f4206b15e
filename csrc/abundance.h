/* The model of `differential`, fitted to each gene. docs/differential.md describes it.
 *
 * A value is normal about x'b plus its subject's effect. It is missed with probability
 * dropout + (1 - dropout) Phi((limit - value - u - v) / softness), where u is the gene's own ease of
 * detection and v that of the gene in the sample's group.
 */
#ifndef GI_ABUNDANCE_H
#define GI_ABUNDANCE_H

#include "dispatch.h"

/* Genes are fitted side by side, one in each lane of a vector. The widest has so many. */
enum { GI_LANES = 8 };

/* The coefficients are the subjects' effects, then b, then v for each group, and u. */
typedef struct {
    ptrdiff_t samples, subjects, groups, coefficients;
    /* Sample i has entries starts[i] to starts[i + 1] - 1, by rising coefficient. */
    const ptrdiff_t *starts, *terms;
    const double *loadings;
    /* Column j of the Cholesky factor has entries columns[j] to columns[j + 1] - 1, the diagonal
     * first. Entry e lies in row rows[e], and places[j * coefficients + rows[e]] is e. */
    const ptrdiff_t *columns, *rows;
    const int32_t *places;
    const ptrdiff_t *sample_groups, *subject_groups;
} gi_design;

/* Variances lie within subjects, or between them. Without subjects there is only the first. */
enum { GI_WITHIN, GI_BETWEEN, GI_LAYERS };

/* The prior of a layer's variances. A scatter is 1 / the degrees of freedom: 0 allows none. */
typedef struct {
    const double *ratios; /* by group: its variance over the gene's */
    double gene_scatter, group_scatter;
    double slope;         /* the prior is multiplied by the variance within subjects to this power */
} gi_variance_prior;

typedef struct {
    const double *limits; /* by sample; NULL if gaps are to be passed over */
    double softness, dropout;
    double gene_variance, group_variance; /* of u and of v */
} gi_detection_model;

/* Test t asks whether rows starts[t] to starts[t + 1] - 1 of `rows`, times the coefficients, are 0.
 * For a test of one row, it asks whether that lies beyond `threshold`, on either side. */
typedef struct {
    ptrdiff_t count, widest;
    const ptrdiff_t *starts;
    const double *rows;
    double threshold;
} gi_tests;

typedef struct {
    gi_design design;
    gi_variance_prior priors[GI_LAYERS];
    gi_detection_model detection;
    gi_tests tests;
} gi_study;

/* GI_NEAR and GI_FAR are t statistics against the nearer and the farther threshold; for several
 * rows, both are the root of F. GI_BOUNDED is about the number of rows of which only gaps speak. */
enum { GI_ESTIMATE, GI_ERROR, GI_NEAR, GI_FAR, GI_FREEDOM, GI_BOUNDED, GI_TEST_FIELDS };

/* GI_LEAN is how far a group's departures from their subjects' means go with those means, in units
 * of squares over the variance. It is over 0 for a group that is noisier than the model takes it.
 * The sum of its terms' squares is its variance. */
enum { GI_SQUARES, GI_SQUARES_FREEDOM, GI_LEAN, GI_LEAN_SQUARES, GI_SCATTER_FIELDS };

/* Each has a row for every gene. `weights` and `predictions` may be NULL. */
typedef struct {
    const double *values;  /* by sample, NaN for a gap */
    const float *weights;  /* by sample: its precision; 0 leaves a cell out */
    const double *typical; /* by layer: the prior's variance */
    double *scatter;       /* out, by layer and group: the scatter's fields */
    double *results;       /* out, by test: its fields */
    double *predictions;   /* out, by sample: the mean and variance that the other cells give it */
} gi_gene_rows;

typedef struct {
    /* In doubles. */
    ptrdiff_t (*scratch_size)(const gi_study *study);
    /* Fits `count` <= GI_LANES genes. Scratch must be aligned for the widest vector. */
    void (*fit)(const gi_study *study, const gi_gene_rows *data, const ptrdiff_t *genes,
                ptrdiff_t count, double *scratch);
} gi_abundance_kernels;

GI_DECLARE_KERNELS(abundance)

#endif
