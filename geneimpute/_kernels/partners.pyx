"""The threaded loops of csrc/pool.h and csrc/partners.h, over objects of imputation/gaussian."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint16_t, uint64_t

from .precision cimport (
    GI_GENE_TILE, address, gi_precision, gi_rows, precision_of, rows_of, singles)

import numpy as np

from ..arrays import aligned_empty, aligned_zeros

cdef extern from "pool.h" nogil:
    enum:
        GI_OWN_PULLS, GI_POOL_BLOCK, GI_ZERO_BYTE, GI_DEEPEST_SKETCH

    ctypedef struct gi_packed:
        Py_ssize_t count, columns, width, stride
        const uint64_t *missing
        uint8_t *whitened
        int32_t *totals
        float *norms
        float *lengths
        int8_t *residuals
        float *steps
        float *sizes

    ctypedef struct gi_pool_kernels:
        Py_ssize_t scratch_size(const gi_precision *p) nogil
        void pack(
            const gi_precision *p, const float *roots, const gi_rows *rows, const float *forces,
            Py_ssize_t start, Py_ssize_t stop, const gi_packed *pool, float *pulls,
            float *scratch) nogil
        void sketch(
            const gi_packed *pool, Py_ssize_t gene, float constant, float length, Py_ssize_t depth,
            int8_t *out) nogil

    const gi_pool_kernels *gi_pool(int isa)

cdef extern from "partners.h" nogil:
    enum:
        GI_PARTNER_TILE, GI_SKETCH_PANEL, GI_PULLS, GI_LARGEST_CELL

    ctypedef struct gi_search:
        gi_packed genes
        Py_ssize_t depth
        const uint8_t *panels
        float length, centre, sd
        const int16_t *cells
        float unit
        const Py_ssize_t *first_twin
        const Py_ssize_t *twins
        const float *slopes
        Py_ssize_t block_step

    ctypedef struct gi_targets:
        gi_packed genes
        int pooled
        const int8_t *sketches
        const float *scales
        const float *to_scores
        const int32_t *segments
        const Py_ssize_t *first_gap
        const float *own_pulls
        const float *roots

    ctypedef struct gi_partners_kernels:
        Py_ssize_t scratch_size(const gi_search *search, Py_ssize_t most_gaps) nogil
        void weigh(
            const gi_packed *pool, Py_ssize_t first, const float *weights, float unit,
            int16_t *cells) nogil
        void estimate(
            const gi_search *search, const gi_targets *targets, const Py_ssize_t *wanted,
            Py_ssize_t count, Py_ssize_t most_gaps, float *pulls, float *explained,
            float *scratch) nogil

    const gi_partners_kernels *gi_partners(int isa)

OWN_PULLS, PULLS, BLOCK, TILE = GI_OWN_PULLS, GI_PULLS, GI_POOL_BLOCK, GI_PARTNER_TILE
DEEPEST_SKETCH = GI_DEEPEST_SKETCH


cdef gi_packed _packed(packed) except *:
    return gi_packed(
        packed.whitened.shape[0], packed.residuals.shape[0], packed.whitened.shape[1],
        packed.residuals.shape[1], <uint64_t *>address(packed.gaps.missing, "u8"),
        <uint8_t *>address(packed.whitened, "u1"), <int32_t *>address(packed.totals, "i4"),
        singles(packed.norms), singles(packed.lengths), <int8_t *>address(packed.residuals, "i1"),
        singles(packed.steps), singles(packed.sizes))


def pack(
    precision, values, forces, packed, Py_ssize_t start, Py_ssize_t stop, int threads, int isa,
):
    """Write those rows of `values` into `packed`."""
    cdef gi_precision p = precision_of(precision)
    cdef gi_rows rows = rows_of(values, packed.gaps)
    cdef gi_packed pool = _packed(packed)
    cdef const float *roots = singles(precision.roots)
    cdef const float *added = singles(forces)
    cdef float *pulls = singles(packed.pulls)
    cdef const gi_pool_kernels *kernels = gi_pool(isa)
    cdef float[:, ::1] scratch = aligned_zeros((threads, kernels.scratch_size(&p)), np.float32)
    cdef Py_ssize_t top
    for top in prange(
        start, stop, GI_GENE_TILE, nogil=True, schedule="dynamic", num_threads=threads
    ):
        kernels.pack(
            &p, roots, &rows, added, top, min(stop, top + GI_GENE_TILE), &pool, pulls,
            &scratch[threadid(), 0])


def sketches(packed, float constant, float length, Py_ssize_t depth, int threads, int isa):
    """Genes x depth."""
    cdef gi_packed pool = _packed(packed)
    cdef const gi_pool_kernels *kernels = gi_pool(isa)
    result = np.empty((pool.count, depth), np.int8)
    cdef int8_t[:, ::1] out = result
    cdef Py_ssize_t i
    for i in prange(pool.count, nogil=True, num_threads=threads):
        kernels.sketch(&pool, i, constant, length, depth, &out[i, 0])
    return result


def panels(sketches, int threads):
    """The sketches as `gi_search` holds them."""
    cdef const uint16_t[:, ::1] pairs = sketches.view(np.uint16)
    cdef Py_ssize_t n = pairs.shape[0], depth = pairs.shape[1], panel, i, j
    cdef Py_ssize_t count = (n + GI_POOL_BLOCK - 1 & -GI_POOL_BLOCK) // GI_SKETCH_PANEL
    result = aligned_zeros((count, depth, GI_SKETCH_PANEL), np.uint16)
    cdef uint16_t[:, :, ::1] out = result
    cdef uint16_t pair
    for panel in prange(count, nogil=True, num_threads=threads):
        for i in range(panel * GI_SKETCH_PANEL, (panel + 1) * GI_SKETCH_PANEL):
            for j in range(depth):
                pair = pairs[i, j] if i < n else 0
                # Each byte lies from -63 to 63, so its low seven bits and this flip add 64.
                out[panel, j, i % GI_SKETCH_PANEL] = (pair & 0x7F7F) ^ (0x101 * GI_ZERO_BYTE)
    return result.view(np.uint8)


def weighted_cells(packed, const float[::1] weights, Py_ssize_t step, int threads, int isa):
    """The `cells` and `unit` of `gi_search`, from every `step`-th block of the pool."""
    cdef gi_packed pool = _packed(packed)
    cdef const gi_partners_kernels *kernels = gi_partners(isa)
    cdef Py_ssize_t blocks = (pool.count - 1) // (step * GI_POOL_BLOCK) + 1, block, first
    cdef float unit = 127 * np.max(weights) / GI_LARGEST_CELL
    result = aligned_empty((blocks, pool.columns, GI_POOL_BLOCK), np.int16)
    cdef int16_t[:, :, ::1] out = result
    for block in prange(blocks, nogil=True, num_threads=threads):
        first = block * step * GI_POOL_BLOCK
        kernels.weigh(&pool, first, &weights[first], unit, &out[block, 0, 0])
    return result, unit


def estimate(
    search, targets, const Py_ssize_t[::1] wanted, const Py_ssize_t[::1] starts, int threads,
    int isa,
):
    """Gaps x PULLS, and by gap the share explained. The gaps of `wanted` begin at `starts`."""
    cdef gi_search pool = gi_search(
        _packed(search.packed), search.depth, <uint8_t *>address(search.panels, "u1"),
        search.length, search.centre, search.sd,
        <int16_t *>address(search.cells, "i2"), search.unit,
        <Py_ssize_t *>address(search.twins.first, "i8"),
        <Py_ssize_t *>address(search.twins.columns, "i8"), singles(search.twins.slopes),
        search.block_step)
    cdef gi_targets own = gi_targets(
        _packed(targets.packed), targets.packed is search.packed,
        <int8_t *>address(targets.sketches, "i1"), singles(targets.scales),
        singles(targets.to_scores), <int32_t *>address(targets.segments, "i4"),
        <Py_ssize_t *>address(targets.packed.gaps.first, "i8"), singles(targets.packed.pulls),
        singles(search.roots))
    cdef Py_ssize_t n = wanted.shape[0], most = np.diff(starts).max(), top
    results = np.empty((starts[n], GI_PULLS), np.float32), np.empty(starts[n], np.float32)
    cdef float *pulls = singles(results[0])
    cdef float *explained = singles(results[1])
    cdef const gi_partners_kernels *kernels = gi_partners(isa)
    cdef float[:, ::1] scratch = aligned_zeros(
        (threads, kernels.scratch_size(&pool, most)), np.float32)
    for top in prange(0, n, GI_PARTNER_TILE, nogil=True, schedule="dynamic", num_threads=threads):
        kernels.estimate(
            &pool, &own, &wanted[top], min(<Py_ssize_t>GI_PARTNER_TILE, n - top), most,
            pulls + starts[top] * GI_PULLS, explained + starts[top], &scratch[threadid(), 0])
    return results


def blended(
    const float[:, ::1] sums, const float[::1] explained, const float[::1] structural,
    const float[::1] censored, int threads,
):
    """Gaps x 1: one pull for each gap, given the chances of its causes.

    `sums` has the pulls on a lone, a structural and a censored gap, and then what each gains in
    proportion to the share `explained`.
    """
    cdef Py_ssize_t i
    cdef float share, lone, batch, low
    result = np.empty((sums.shape[0], 1), np.float32)
    cdef float[:, ::1] pulls = result
    for i in prange(sums.shape[0], nogil=True, num_threads=threads):
        share = min(max(explained[i], 0), 1)
        lone = sums[i, 0] + share * sums[i, 3]
        batch = sums[i, 1] + share * sums[i, 4]
        low = sums[i, 2] + share * sums[i, 5]
        pulls[i, 0] = lone + structural[i] * (batch - lone) + censored[i] * (low - lone)
    return result
