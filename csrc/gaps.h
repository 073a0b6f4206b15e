/* Counts on the pattern of gaps, which is held as one bit for each cell. */
#ifndef GI_GAPS_H
#define GI_GAPS_H

#include "dispatch.h"

enum { GI_SUMMARY_TILE = 16, GI_SHARED_BAND = 16 };

/* `order` lists the samples part by part. The outputs start at zero. */
typedef struct {
    ptrdiff_t genes, samples, parts, gene_stride, sample_stride;
    const float *values, *offsets;
    const ptrdiff_t *part_of, *order;
    const uint64_t *keys;
    float farthest;
    /* Genes x parts, of the values less their samples' offsets, clipped at `farthest`: their number, their
     * mean, and their sum of squares about it. */
    float *seen, *means, *squares;
    uint64_t *patterns;          /* by gene, the sum of its gaps' keys */
    float *lowest, *depths, *sds; /* by gene, of the values as they are; a depth is the mean less the lowest */
} gi_summaries;

typedef struct {
    /* GI_SUMMARY_TILE genes, or as many as are left. */
    void (*summarise)(const gi_summaries *job, ptrdiff_t first);
    /* `bits` is samples x words, with a bit for each gene that the sample lacks. `shared` is
     * samples x samples, and gets the number of genes that both lack: for GI_SHARED_BAND samples
     * from `first` on, each with all that follow it. */
    void (*count_shared)(ptrdiff_t samples, ptrdiff_t words, const uint64_t *bits, ptrdiff_t first,
                         float *shared);
} gi_gaps_kernels;

GI_DECLARE_KERNELS(gaps)

#endif
