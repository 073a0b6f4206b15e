/* The likelihood of a detection curve: a value y in sample j is missed with probability
 * dropout + (1 - dropout) Phi((limit[j] - y) / softness). */
#ifndef GI_DETECTION_H
#define GI_DETECTION_H

#include "dispatch.h"

/* Each cell's value is normal, with no variance if it was seen. A weight is positive for a gap,
 * and negative for a cell that was seen. */
typedef struct {
    ptrdiff_t count;
    const int32_t *samples;
    const float *means, *variances, *weights;
} gi_cells_sample;

/* Sums for Fisher scoring in the limit (L), the log of the softness (S) and of the dropout (D):
 * the gradient, then the information, then the log likelihood. Those with L are by sample. */
enum { GI_L, GI_LL, GI_LS, GI_LD, GI_BY_SAMPLE };
enum { GI_S, GI_D, GI_SS, GI_SD, GI_DD, GI_LIKELIHOOD, GI_SHARED };

typedef struct {
    /* Adds to `by_sample`, which is samples x GI_BY_SAMPLE, and to `shared`. */
    void (*score)(const gi_cells_sample *cells, const double *limits, float softness, float dropout, double *by_sample,
                  double *shared);
} gi_detection_kernels;

GI_DECLARE_KERNELS(detection)

#endif
