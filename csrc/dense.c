#include "dense.h"

#include <math.h>

#include "simd.h"

/* A tile's sums fill three quarters of the registers; a block of B stays in the first cache. */
enum { TILE_ROWS = 6, TILE_VECTORS = GI_REGISTERS / 8, DEPTH_BLOCK = 128, ROW_BLOCK = 192 };

#define T double
#define V vd
#define LANES VD
#define P f64
#include "dense_template.h"

#define T float
#define V vf
#define LANES VF
#define P f32
#include "dense_template.h"

#define MEMBERS(P)                                                                \
    product_##P, dot_##P, axpy_##P, cholesky_##P, forward_##P, backward_##P,      \
        invert_triangle_##P, invert_factored_##P

GI_DEFINE_KERNELS(dense) = {MEMBERS(f64), MEMBERS(f32)};
