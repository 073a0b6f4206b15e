#include "robust.h"

#include "simd.h"

static double advance(ptrdiff_t n, const gi_robust_step *step, const double *x, const double *model,
                      double *work, double *multiplier)
{
    const double next = step->next_penalty, ratio = step->penalty / next, share = 1 / (1 + next);
    const vd bound = vd_splat(step->threshold);
    vd apart = {0};
    for (ptrdiff_t i = 0; i < n; i += VD) {
        const int lanes = GI_MIN(VD, n - i);
        const vd p = vd_load_first(model + i, lanes), j = vd_load_first(work + i, lanes);
        const vd pull = ratio * (j - p + vd_load_first(multiplier + i, lanes));
        const vd miss = vd_nan_to_zero(vd_load_first(x + i, lanes) - j);
        const vd x_less_e = j + vd_max(vd_min(miss, bound), -bound);
        apart += (j - p) * (j - p);
        vd_store_first(multiplier + i, pull, lanes);
        vd_store_first(work + i, share * (x_less_e + next * (p - pull)), lanes);
    }
    return vd_sum(apart);
}

static double huber(ptrdiff_t n, double threshold, const double *x, const double *model)
{
    const vd bound = vd_splat(threshold);
    vd total = {0};
    for (ptrdiff_t i = 0; i < n; i += VD) {
        const int lanes = GI_MIN(VD, n - i);
        const vd miss = vd_nan_to_zero(vd_load_first(x + i, lanes) - vd_load_first(model + i, lanes));
        const vd within = vd_max(vd_min(miss, bound), -bound);
        total += within * (miss - within / 2);
    }
    return vd_sum(total);
}

GI_DEFINE_KERNELS(robust) = {advance, huber};
