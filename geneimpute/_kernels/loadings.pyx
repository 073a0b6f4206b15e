"""Threaded sweeps over a batch of new samples. csrc/loadings.h documents their arrays."""

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from .dense cimport gi_dense, gi_dense_kernels

import numpy as np

from ..arrays import aligned_empty, aligned_zeros

cdef extern from "loadings.h" nogil:
    enum:
        GI_GENE_BLOCK, GI_LARGEST_LOADING, GI_MOST_PARTNERS, GI_PARTNER_STEP, GI_LANES
        GI_SUMS, GI_OWN_ROWS, GI_READ, GI_CENSOR, GI_SUBTRACT, GI_TRY_PARTNERS, GI_WRITE

    ctypedef struct gi_scaling:
        double per_cofactor, centre, per_unit, farthest

    ctypedef struct gi_loadings_model:
        Py_ssize_t genes, rank, width, partners
        const int16_t *loadings
        const float *means
        const float *weights
        const float *variances
        gi_scaling scaling
        const int16_t *offsets
        const uint8_t *likeness
        const float *kernels
        float kernel_priors[2]
        bint censored
        float softness, depth
        const float *floors
        const float *missed

    ctypedef struct gi_new_samples:
        Py_ssize_t count, lanes, stride, patterns
        bint single, alike
        void *values
        void *errors
        const double *least
        const double *most
        const int32_t *places
        const uint8_t *wanted
        float *deviations
        uint32_t *seen
        float *scores
        const float *own
        const int32_t *pattern_of
        const float *inverses

    ctypedef void gi_sweep(
        const gi_loadings_model *, const gi_new_samples *, Py_ssize_t first, Py_ssize_t end,
        float *sums, float *scratch) noexcept nogil

    ctypedef struct gi_loadings_kernels:
        gi_sweep **sweep
        void add_products(
            const gi_loadings_model *, const uint32_t *bits, Py_ssize_t first, Py_ssize_t end,
            double sign, double *products, Py_ssize_t stride, float *scratch) nogil
        int solve(Py_ssize_t rank, Py_ssize_t count, double *system, Py_ssize_t stride) nogil
        Py_ssize_t take_float(
            Py_ssize_t count, const float *source, float *to, float *lowest, float *highest,
            int32_t *counts) nogil
        Py_ssize_t take_double(
            Py_ssize_t count, const double *source, double *to, double *lowest, double *highest,
            int32_t *counts) nogil

    Py_ssize_t gi_loadings_scratch(Py_ssize_t width, Py_ssize_t lanes)
    const gi_loadings_kernels *gi_loadings(int isa)

cdef extern from * nogil:
    int __builtin_popcount(uint32_t)

cdef enum:
    MOST_PARTS = 64
    PART_BLOCKS = 4  # at least, so that adding up the parts costs little
    PARALLEL_WORK = 1 << 20  # multiply-adds below which waking threads costs more than it saves

LARGEST_LOADING, LANES = GI_LARGEST_LOADING, GI_LANES
PARTNER_COUNTS = range(GI_PARTNER_STEP, GI_MOST_PARTNERS + 1, GI_PARTNER_STEP)


cdef inline Py_ssize_t _padded(Py_ssize_t count) noexcept nogil:
    return (count + GI_LANES - 1) // GI_LANES * GI_LANES


def take(
    const floating[:, ::1] values, const Py_ssize_t[::1] rows, floating[:, ::1] out, int threads,
    int isa,
):
    """Copy those rows to `out`, with NaN for -1; or all of them, if `rows` is None.

    Returns each row's count of values, and each column's lowest, highest and count.
    """
    cdef Py_ssize_t n = out.shape[0], m = out.shape[1], i, row, part
    cdef const gi_loadings_kernels *kernels = gi_loadings(isa)
    cdef bint in_order = rows is None
    cdef const floating *source
    threads = threads if 16 * n * m >= PARALLEL_WORK else 1
    ranges = np.empty((2, threads, m + GI_LANES), np.float32 if floating is float else np.float64)
    ranges[0], ranges[1] = INFINITY, -INFINITY
    row_counts, column_counts = np.empty(n, np.int32), np.zeros((threads, m + GI_LANES), np.int32)
    cdef floating[:, :, ::1] ends = ranges
    cdef int32_t[::1] by_row = row_counts
    cdef int32_t[:, ::1] counts = column_counts
    for part in prange(threads, nogil=True, num_threads=threads):
        for i in range(n * part // threads, n * (part + 1) // threads):
            row = i if in_order else rows[i]
            source = &values[row, 0] if row >= 0 else NULL
            if floating is float:
                by_row[i] = kernels.take_float(
                    m, source, &out[i, 0], &ends[0, part, 0], &ends[1, part, 0], &counts[part, 0])
            else:
                by_row[i] = kernels.take_double(
                    m, source, &out[i, 0], &ends[0, part, 0], &ends[1, part, 0], &counts[part, 0])
    lowest, highest = ranges[0, :, :m].min(axis=0), ranges[1, :, :m].max(axis=0)
    return row_counts, lowest, highest, column_counts[:, :m].sum(axis=0)


cdef class Cohort:
    """A model's arrays. `loadings` is padded to whole vectors, past its `rank`."""

    cdef gi_loadings_model model
    cdef const gi_loadings_kernels *kernels
    cdef const gi_dense_kernels *dense
    cdef object kept
    cdef double[:, ::1] whole
    cdef readonly object loadings

    def __init__(
        self, const int16_t[:, ::1] loadings, Py_ssize_t rank, const float[::1] means,
        const float[::1] weights, const float[::1] variances, scale, double farthest, partners,
        limit, int threads, int isa,
    ):
        cdef const int16_t[:, ::1] offsets
        cdef const uint8_t[:, ::1] likeness
        cdef const float[:, ::1] kernels
        cdef const float[::1] floors, missed
        self.kernels, self.dense = gi_loadings(isa), gi_dense(isa)
        self.loadings = np.asarray(loadings)
        self.kept = [means, weights, variances, partners, limit]
        self.model.genes, self.model.width = loadings.shape[0], loadings.shape[1]
        self.model.rank, self.model.loadings = rank, &loadings[0, 0]
        self.model.means, self.model.weights = &means[0], &weights[0]
        self.model.variances = &variances[0]
        self.model.scaling = gi_scaling(
            1 / scale.cofactor if scale.cofactor else 0, scale.centre, 1 / scale.unit, farthest)
        self.model.kernel_priors = [1, 1]
        if partners is not None:
            offsets, likeness, kernels = partners.offsets, partners.likeness, partners.kernels
            self.model.partners, self.model.offsets = offsets.shape[1], &offsets[0, 0]
            self.model.likeness, self.model.kernels = &likeness[0, 0], &kernels[0, 0]
            self.model.kernel_priors = partners.kernel_priors
        if limit is not None:
            missed = limit.missed
            self.model.censored, self.model.missed = True, &missed[0]
            self.model.softness, self.model.depth = limit.softness, limit.depth
            if limit.floors is not None:
                floors = limit.floors
                self.model.floors = &floors[0]
        self.whole = self._products(np.ones(self.model.genes, bool), threads)

    def products(self, chosen, int threads):
        """The sum of q q' over the chosen genes, in its upper triangle. It is exact."""
        if 2 * np.count_nonzero(chosen) <= self.model.genes:
            return self._products(chosen, threads)
        result = self._products(~chosen, threads)
        return np.subtract(self.whole, result, out=result)

    cdef _products(self, chosen, int threads):
        cdef const uint32_t[::1] bits = _bits(chosen)
        cdef Py_ssize_t words = bits.shape[0], width = self.model.width, part
        if np.count_nonzero(chosen) * width * width < 64 * PARALLEL_WORK:
            threads = 1
        result = aligned_zeros((threads, width, width), np.float64)
        cdef double[:, :, ::1] sums = result
        cdef float[:, ::1] scratch = aligned_empty((threads, GI_GENE_BLOCK * width), np.float32)
        for part in prange(threads, nogil=True, num_threads=threads):
            self.kernels.add_products(
                &self.model, &bits[0], words * part // threads, words * (part + 1) // threads, 1,
                &sums[part, 0, 0], width, &scratch[part, 0])
        return result[0] if threads == 1 else result.sum(axis=0)


cdef _bits(chosen):
    words = np.zeros((len(chosen) + 31) // 32, np.uint32)
    packed = np.packbits(chosen, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    return words


cdef class Batch:
    """Some columns of `values`, whose gaps in `wanted` genes get filled from the `telling` ones.

    The caller sets the rows of `own` and of `bounds`, whose lanes past the samples must stay sane.
    """

    cdef gi_new_samples new
    cdef Cohort cohort
    cdef int threads
    cdef object kept
    cdef float[:, ::1] scratch
    cdef const uint32_t[::1] telling
    cdef const double[:, ::1] base
    cdef readonly object own, bounds, seen, scores, projections

    def __init__(self, Cohort cohort, values, errors, telling, wanted, int threads):
        cdef Py_ssize_t count = values.shape[1], lanes = _padded(count), width = cohort.model.width
        self.cohort = cohort
        self.threads = threads if cohort.model.genes * lanes * width >= PARALLEL_WORK else 1
        self.own, self.bounds = np.ones((GI_OWN_ROWS, lanes), np.float32), np.zeros((2, lanes))
        self.telling, self.base = _bits(telling), cohort.products(telling, threads)
        self.seen = np.zeros((self.telling.shape[0], lanes), np.uint32)
        self.scores = aligned_zeros((cohort.model.rank, lanes), np.float32)
        self.scratch = aligned_empty((self.threads, gi_loadings_scratch(width, lanes)), np.float32)
        cdef const uint8_t[::1] tells = telling.view(np.uint8)
        cdef int32_t[::1] places = np.empty(cohort.model.genes, np.int32)
        cdef int32_t rows = 0
        cdef Py_ssize_t gene
        for gene in range(cohort.model.genes):
            places[gene] = (rows + 1) * tells[gene] - 1
            rows += tells[gene]
        deviations = aligned_empty((rows + 1, lanes), np.float32)
        self.kept = [values, errors, wanted, places, deviations]
        self.new.count, self.new.lanes = count, lanes
        self.new.stride = values.strides[0] // values.itemsize
        self.new.single = values.itemsize == 4
        self.new.values = _address(values)
        self.new.errors = NULL if errors is None else _address(errors)
        self.new.least = <double *>_address(self.bounds)
        self.new.most = self.new.least + lanes
        self.new.places, self.new.wanted = &places[0], <uint8_t *>_address(wanted)
        self.new.deviations = <float *>_address(deviations)
        self.new.seen, self.new.own = <uint32_t *>_address(self.seen), <float *>_address(self.own)
        self.new.scores = <float *>_address(self.scores)

    def read(self):
        self._sweep(GI_READ, True)

    def censor(self):
        return self._sweep(GI_CENSOR, True)[:4]

    def subtract(self):
        return self._sweep(GI_SUBTRACT, False)[0]

    def try_partners(self):
        return self._sweep(GI_TRY_PARTNERS, False)

    def write(self):
        self._sweep(GI_WRITE, False)

    cdef _sweep(self, int which, bint projects):
        """The parts follow from the genes alone, so threads do not change the rounding."""
        cdef gi_loadings_model *model = &self.cohort.model
        cdef gi_sweep *sweep = self.cohort.kernels.sweep[which]
        cdef Py_ssize_t blocks = (model.genes + GI_GENE_BLOCK - 1) // GI_GENE_BLOCK, part, at, left
        cdef Py_ssize_t parts = max(1, min(<Py_ssize_t>MOST_PARTS, blocks // PART_BLOCKS))
        cdef Py_ssize_t lead = GI_SUMS * self.new.lanes
        cdef Py_ssize_t size = lead + projects * self.new.count * model.width
        cdef float[:, ::1] sums = aligned_empty((parts, size), np.float32)
        result = np.zeros(size)
        cdef double[::1] total = result
        for part in prange(parts, nogil=True, num_threads=self.threads, schedule="dynamic"):
            memset(&sums[part, 0], 0, size * sizeof(float))
            sweep(
                model, &self.new, blocks * part // parts * GI_GENE_BLOCK,
                min(blocks * (part + 1) // parts * GI_GENE_BLOCK, model.genes), &sums[part, 0],
                &self.scratch[threadid(), 0])
        for left in prange(0, size, 1024, nogil=True, num_threads=self.threads if projects else 1):
            for part in range(parts):
                _add(&total[left], &sums[part, left], min(1024, size - left))
        if projects:
            self.projections = result[lead:].reshape(self.new.count, model.width)
        return result[:lead].reshape(GI_SUMS, self.new.lanes)

    def solve(
        self, const int32_t[::1] pattern_of, const double[:, ::1] penalties, bint completed=False,
    ):
        """Each sample's scores, with one factorisation for each pattern of gaps.

        `penalties` is patterns x rank. If `completed`, all telling genes count as observed.
        """
        cdef gi_loadings_model *model = &self.cohort.model
        cdef Py_ssize_t patterns = penalties.shape[0], pattern, failures = 0
        cdef int threads = min(self.threads, patterns)
        # An odd number of cache lines keeps a column's cells from evicting each other.
        cdef Py_ssize_t stride = _padded(max(model.width, model.rank + self.new.count)) + 8
        cdef bint invert = self.new.errors != NULL and not completed
        cdef double[:, ::1] systems = aligned_empty(
            (threads, (1 + invert) * model.width * stride), np.float64)
        cdef uint32_t[:, ::1] words = np.empty((threads, 2 * self.telling.shape[0]), np.uint32)
        cdef const double[:, ::1] projections = self.projections
        if not completed:
            self.kept.append(pattern_of)
            self.new.alike = patterns == 1 and np.array_equal(self.seen[:, 0], self.telling)
            self.new.patterns, self.new.pattern_of = patterns, &pattern_of[0]
        if invert:
            self.kept.append(inverses := aligned_zeros((patterns, model.rank, model.width), "f"))
            self.new.inverses = <float *>_address(inverses)
        for pattern in prange(patterns, nogil=True, num_threads=threads, schedule="dynamic"):
            failures += self._solve(
                pattern, &pattern_of[0], &penalties[pattern, 0], &projections[0, 0], completed,
                &systems[threadid(), 0], stride, &words[threadid(), 0],
                &self.scratch[threadid(), 0])
        if failures:
            raise FloatingPointError("the model's loadings give no solution")

    cdef int _solve(
        self, Py_ssize_t pattern, const int32_t *pattern_of, const double *penalties,
        const double *projections, bint completed, double *system, Py_ssize_t stride,
        uint32_t *seen, float *scratch,
    ) noexcept nogil:
        cdef gi_loadings_model *model = &self.cohort.model
        cdef Py_ssize_t rank = model.rank, width = model.width, words = self.telling.shape[0]
        cdef Py_ssize_t first = 0, count = 0, surplus = 0, i, j
        cdef uint32_t *lacked = seen + words
        while pattern_of[first] != pattern:
            first += 1
        for i in range(words):
            seen[i] = self.telling[i] if completed else self.new.seen[i * self.new.lanes + first]
            lacked[i] = self.telling[i] & ~seen[i]
            surplus += __builtin_popcount(seen[i]) - __builtin_popcount(lacked[i])
        # Either way gives the same bits, so take the shorter.
        for i in range(width):
            if surplus > 0:
                memcpy(system + i * stride, &self.base[i, 0], width * sizeof(double))
            else:
                memset(system + i * stride, 0, width * sizeof(double))
        self.cohort.kernels.add_products(
            model, lacked if surplus > 0 else seen, 0, words, -1 if surplus > 0 else 1, system,
            stride, scratch)
        for i in range(rank):
            system[i * stride + i] += penalties[i]
        for j in range(first, self.new.count):
            if pattern_of[j] == pattern:
                for i in range(rank):
                    system[i * stride + rank + count] = projections[j * width + i]
                count += 1
        if self.cohort.kernels.solve(rank, count, system, stride):
            return 1
        count = 0
        for j in range(first, self.new.count):
            if pattern_of[j] == pattern:
                for i in range(rank):
                    self.new.scores[i * self.new.lanes + j] = system[i * stride + rank + count]
                count += 1
        cdef double *inverse = system + width * stride
        cdef float *kept = <float *>self.new.inverses + pattern * rank * width
        if self.new.errors != NULL and not completed:
            self.cohort.dense.invert_triangle_f64(rank, system, stride, inverse, stride)
            for i in range(rank):
                for j in range(i, rank):
                    kept[i * width + j] = inverse[i * stride + j]
        return 0


cdef inline void _add(double *total, const float *part, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(count):
        total[at] += part[at]


cdef void *_address(array) except NULL:
    return <void *><size_t>array.__array_interface__["data"][0]
