/* One iteration of X ~ W H in a single pass over X.
 *
 * Genes lie along the vector lanes, so that no rank or number of samples leaves lanes idle. X and
 * W are cut into strips of GI_STRIP_BYTES: X is [strips][samples][strip] and W is
 * [strips][rank][strip], padded with zeros. H is [rank][ld], ld being `samples` in whole strips.
 * GI_SPARE_ROWS more rows of a strip must be readable after each array of strips.
 *
 * A gene's new loadings need only its own values, so each block of strips is updated and, while it
 * is still in cache, added to the sums from which H is updated.
 *
 * A sparse X comes as compressed lines, which take the place of the genes, and `samples` is then
 * their length. Only the two products with X differ (nmf_sparse.h).
 *
 * Symmetric matrices called `pairs` hold cell (k, l), l <= k, at k (k + 1) / 2 + l.
 */
#ifndef GI_NMF_H
#define GI_NMF_H

#include "dispatch.h"

enum { GI_STRIP_BYTES = 256, GI_SPARE_ROWS = 3 };
enum { GI_RULE_MU, GI_RULE_KL, GI_RULE_HALS };

/* Line i has values[e] at positions[e], for starts[i] <= e < starts[i + 1], and none twice. */
typedef struct {
    ptrdiff_t count;
    const ptrdiff_t *starts;
    const int32_t *positions;
    const void *values;
} gi_nmf_lines;

/* Every array holds the precision of the table that it is passed to. */
typedef struct {
    int rule;
    int fix_w, fix_h; /* for the KL rule: a dense X may keep W as it is, and a sparse one H */
    ptrdiff_t samples, rank, ld, block_strips;
    /* With `weights`, which are laid out like X, `x` holds weight times value. */
    const void *x, *weights;
    void *w, *h;
    /* What `prepare` derives from H: HH', the row sums of H, or [pairs][ld] products of rows.
     * `update_h` uses it as scratch, so it is as long as a sweep's sums. */
    void *h_summary;

    /* In place of `x`, or NULL. `prepare` then writes H' to `table`, [ld][padded], `padded` being
     * the rank in whole vectors. Both sums of squared errors leave out ||X||^2. */
    const gi_nmf_lines *lines;
    void *table;
    ptrdiff_t padded;

    /* Each factor f costs 2 l1 sum(f) + l2 sum(f^2) or, under the KL rule, half of that. */
    double l1, l2;

    /* HALS leaves `w` alone. It writes its plain update over the last one in `w_plain`, and that
     * update, carried on by `momentum` times the change, to `w_next`. */
    void *w_plain, *w_next;
    double momentum;
    int w_passes, h_passes;
    /* Weighted HALS, or NULL: [pairs + rank] to add to every gene's normal equations, and
     * [pairs][ld] to add to the samples'. */
    const void *gene_prior, *sample_prior;

    /* GNMF: each sample's neighbours, as compressed rows. */
    double smoothing;
    const ptrdiff_t *neighbour_starts, *neighbours;
} gi_nmf_job;

static inline ptrdiff_t gi_nmf_pairs(const gi_nmf_job *job)
{
    return job->rank * (job->rank + 1) / 2;
}

/* Rows of the second sum that H's update needs, beside W'X. */
static inline ptrdiff_t gi_nmf_second_rows(const gi_nmf_job *job)
{
    return job->weights && job->rule == GI_RULE_HALS ? gi_nmf_pairs(job) : job->rank;
}

/* The length of the first, W'X, which a sparse X leaves as a table. */
static inline ptrdiff_t gi_nmf_first_size(const gi_nmf_job *job)
{
    return (job->lines ? job->padded : job->rank) * job->ld;
}

/* The length of one sweep's sums. */
static inline ptrdiff_t gi_nmf_sums_size(const gi_nmf_job *job)
{
    const ptrdiff_t line = GI_STRIP_BYTES / 4, square = job->rank * job->rank;
    const ptrdiff_t second = job->weights ? gi_nmf_second_rows(job) * job->ld : square;
    return gi_nmf_first_size(job) + (second + line - 1) / line * line;
}

/* The rows of a strip that one thread needs as scratch. */
static inline ptrdiff_t gi_nmf_scratch_rows(const gi_nmf_job *job)
{
    const ptrdiff_t second = gi_nmf_second_rows(job);
    const ptrdiff_t line_rows = (job->padded + job->samples) / (GI_STRIP_BYTES / 8) + 2;
    const ptrdiff_t cells = job->lines ? line_rows : second > job->samples ? second : job->samples;
    return 2 * job->rank + job->block_strips * cells + GI_SPARE_ROWS;
}

typedef struct {
    void (*prepare)(const gi_nmf_job *job);
    /* Update W in strips first..last - 1, and write their sums. */
    void (*sweep)(const gi_nmf_job *job, ptrdiff_t first, ptrdiff_t last, void *sums, void *scratch);
    /* Add up the sums of `parts` sweeps, but for a sparse X's tables, which `update_h` does. */
    void (*prepare_h)(const gi_nmf_job *job, ptrdiff_t parts, void *sums);
    /* Update H in strips first..last - 1, which must be all of them if there is a graph.
     * HALS returns its new loss less ||X||^2, which comes free but is subject to cancellation. */
    double (*update_h)(const gi_nmf_job *job, ptrdiff_t parts, void *sums, ptrdiff_t first,
                       ptrdiff_t last);
    /* Save `update` over `previous`, and carry it on by `momentum` times their difference. */
    void (*extrapolate)(ptrdiff_t n, void *update, void *previous, double momentum);
    /* Those strips' squared error or, under the KL rule, divergence. */
    double (*loss)(const gi_nmf_job *job, ptrdiff_t first, ptrdiff_t last, void *scratch);
    /* The penalty on n numbers. */
    double (*penalty)(const gi_nmf_job *job, ptrdiff_t n, const void *f);
    /* For lines first..last - 1: rows = X table, and table += X' rows. */
    void (*gather)(const gi_nmf_lines *lines, ptrdiff_t first, ptrdiff_t last, const void *table,
                   void *rows, ptrdiff_t padded);
    void (*scatter)(const gi_nmf_lines *lines, ptrdiff_t first, ptrdiff_t last, void *table,
                    const void *rows, ptrdiff_t padded);
    int lanes;
} gi_nmf_steps;

typedef struct {
    gi_nmf_steps f64, f32;
} gi_nmf_kernels;

GI_DECLARE_KERNELS(nmf)

#endif
