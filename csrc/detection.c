#include "detection.h"

#include "probit.h"

/* No cell is certain to be missed, so that one far under the limit cannot decide the curve. */
static const float LEAST_SEEN = 1e-4f;

static void score(const gi_cells_sample *cells, const double *limits, float softness, float dropout, double *by_sample,
                  double *shared)
{
    for (ptrdiff_t top = 0; top < cells->count; top += 64 * VF) {
        vf sums[GI_SHARED] = {{0}};
        for (ptrdiff_t i = top; i < GI_MIN(top + 64 * VF, cells->count); i += VF) {
            const int lanes = GI_MIN(VF, cells->count - i);
            float own[VF] = {0}, terms[GI_BY_SAMPLE][VF];
            for (int k = 0; k < lanes; k++) own[k] = limits[cells->samples[i + k]];
            const vf signed_weight = vf_load_first(cells->weights + i, lanes), weight = vf_max(signed_weight, -signed_weight);
            const vf variance = vf_load_first(cells->variances + i, lanes), room = vf_load(own) - vf_load_first(cells->means + i, lanes);
            /* The chances of falling under the limit and over it, and the first one's slopes. */
            vf below = {0}, above = {0}, l = {0}, s = {0};
            GI_UNROLL for (int wild = 0; wild < 2; wild++) {
                const float share = (1 - dropout) * (wild ? GI_WILD_SHARE : 1 - GI_WILD_SHARE);
                const vf per_width = 1 / vf_sqrt((wild ? GI_WILD_VARIANCE : 1) * variance + softness * softness);
                const vf z = vf_min(vf_max(room * per_width, vf_splat(-7)), vf_splat(7));
                const gi_probit at = vf_probit(z);
                below += share * at.below, above += share * at.above, l += share * at.density * per_width;
                s -= share * at.density * z * (softness * per_width) * (softness * per_width);
            }
            const vf missed = dropout + below, seen = above + LEAST_SEEN;
            const vf happened = vf_select(signed_weight > 0, missed, seen), pull = signed_weight / happened;
            const vf d = dropout / (1 - dropout) * above, precision = weight / (missed * seen);
            sums[GI_S] += pull * s, sums[GI_D] += pull * d, sums[GI_LIKELIHOOD] += weight * vf_log(happened);
            sums[GI_SS] += precision * s * s, sums[GI_SD] += precision * s * d, sums[GI_DD] += precision * d * d;
            vf_store(terms[GI_L], pull * l), vf_store(terms[GI_LL], precision * l * l);
            vf_store(terms[GI_LS], precision * l * s), vf_store(terms[GI_LD], precision * l * d);
            for (int k = 0; k < lanes; k++)
                GI_UNROLL for (int t = 0; t < GI_BY_SAMPLE; t++) by_sample[cells->samples[i + k] * GI_BY_SAMPLE + t] += terms[t][k];
        }
        for (int t = 0; t < GI_SHARED; t++) shared[t] += vf_sum(sums[t]);
    }
}

GI_DEFINE_KERNELS(detection) = {score};
