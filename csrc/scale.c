#include "scale.h"

#include "simd_math.h"

static void transform(const gi_scaling *scaling, ptrdiff_t count, const double *values, float *out)
{
    typedef float narrow __attribute__((vector_size(GI_VECTOR_BYTES / 2)));
    for (ptrdiff_t i = 0; i < count; i += VD) {
        const vd x = vd_load(values + i);
        vd y = x;
        if (scaling->per_cofactor) {
            /* The cap keeps the square finite. */
            const vd size = vd_min(vd_max(x, -x) * scaling->per_cofactor, vd_splat(1e150));
            y = vd_log(size + vd_sqrt(size * size + 1));
            y = vd_select(x < 0, -y, y);
        }
        y = vd_min(vd_max((y - scaling->centre) * scaling->per_unit, vd_splat(-scaling->farthest)),
                   vd_splat(scaling->farthest));
        const narrow cells = __builtin_convertvector(vd_select(x == x, y, x), narrow);
        if (i + VD <= count) memcpy(out + i, &cells, sizeof cells);
        else memcpy(out + i, &cells, (count - i) * sizeof(float));
    }
}

GI_DEFINE_KERNELS(scale) = {transform};
