#include "nmf.h"

#include "dense.h"
#include "simd.h"
#include "simd_math.h"

/* A tile's sums fill three quarters of the registers. */
enum { TILE_ROWS = 6, TILE_VECTORS = GI_REGISTERS / 8, DOT_ROWS = GI_REGISTERS == 32 ? 6 : 3 };
enum { STRIP_VECTORS = GI_STRIP_BYTES / GI_VECTOR_BYTES, PREFETCHES = GI_VECTOR_BYTES == 64 ? 2 : 1 };
/* What becomes of a product P, given another strip Y: P, Y P or Y / P. */
enum { KEEP, TIMES, INTO };

/* Callers scale X to about 1. Positive factors stay above TINY, whose square is not subnormal. */
#define T double
#define V vd
#define LANES VD
#define P f64
#define TINY 1e-100
#include "nmf_template.h"

#define T float
#define V vf
#define LANES VF
#define P f32
#define TINY 1e-15f
#include "nmf_template.h"

#define STEPS(P, LANES)                                                              \
    {prepare_##P, sweep_##P, prepare_h_##P, update_h_##P, extrapolate_##P, loss_##P, \
     penalty_##P, gather_lines_##P, scatter_lines_##P, LANES}

GI_DEFINE_KERNELS(nmf) = {STEPS(f64, VD), STEPS(f32, VF)};
