"""Two more ways to rank hundreds of donors, on the index and the search of CorrelatedGenes."""

from cython.parallel cimport prange
from libc.math cimport fabs, isnan, sqrt
from libc.stdint cimport int32_t, uint64_t

from .correlated cimport CorrelatedGenes
from .dense cimport gi_dense, gi_dense_kernels
from .ranking cimport GI_RANK_PANEL, GI_RANK_TARGETS, gi_similar_room

import numpy as np

cdef extern from "ranking.h":
    enum:
        GI_INDEX_BITS

cdef enum:
    PANEL = GI_RANK_PANEL

cdef double STEPS = 2.0 ** 33


cdef class NearestGenes(CorrelatedGenes):
    """Ranks the rows of `filled` by Euclidean distance, over the columns that a target observes.

    With each row x extended by its squares and 1, the score 1 - |g - x|^2 / bound is a dot product.
    The bound is one that enough rows are sure to meet, so outliers cost the others no precision.
    """

    cdef const double[:, ::1] gapped
    cdef double[::1] radii

    def __init__(self, values, const double[:, ::1] filled, int threads, int isa):
        cdef Py_ssize_t n = filled.shape[0], m = filled.shape[1], i, j
        some = np.sort(filled[:: 1 + n // 255], axis=0)
        cdef double[::1] centre = some[len(some) // 2], by_row = np.empty(n)
        cdef double[:, ::1] extended = np.empty((n, 2 * m + 1))
        cdef double total, farthest, unit
        for i in prange(n, nogil=True, num_threads=threads):
            farthest = 0
            for j in range(m):
                farthest = max(farthest, fabs(filled[i, j] - centre[j]))
            by_row[i] = farthest
        unit = np.max(by_row) or 1.0
        for i in prange(n, nogil=True, num_threads=threads):
            total = 0
            for j in range(m):
                extended[i, j] = (filled[i, j] - centre[j]) / unit
                extended[i, m + j] = extended[i, j] * extended[i, j]
                total = total + extended[i, m + j]
            extended[i, 2 * m], by_row[i] = 1, sqrt(total)
        self.gapped, self.radii = values, np.sort(by_row)
        super().__init__(extended, False, threads, isa)

    cdef void store(self, Py_ssize_t gene) noexcept nogil:
        cdef Py_ssize_t m = self.pool.columns, at = self.position_of[gene], j
        for j in range(m):
            self.panels[(at // PANEL * m + j) * PANEL + at % PANEL] = self.values[gene, j]

    cdef void search(
        self, const Py_ssize_t *genes, int count, Py_ssize_t wanted, double *profiles,
        uint64_t *keys,
    ) noexcept nogil:
        cdef int32_t[<int>GI_RANK_TARGETS] itself
        cdef Py_ssize_t m = self.gapped.shape[1], t, j
        cdef double square, inverse
        cdef double *profile
        for t in range(count):
            itself[t], profile, square = genes[t], profiles + t * self.pool.columns, 0
            for j in range(m):
                profile[m + j] = not isnan(self.gapped[genes[t], j])
                square += profile[m + j] * self.values[genes[t], m + j]
            inverse = 1 / max((sqrt(square) + self.radii[wanted]) ** 2, 1e-200)
            for j in range(m):
                profile[m + j] *= -inverse
                profile[j] = -2 * profile[m + j] * self.values[genes[t], j]
            profile[2 * m] = 1 - square * inverse
        self.ranking.most_similar(&self.pool, profiles, itself, count, wanted, keys)


cdef class CompleteDonors(CorrelatedGenes):
    """Ranks the complete genes by |Pearson correlation| over the columns that a target observes."""

    cdef const double[:, ::1] targets
    cdef double[::1] squares
    cdef const gi_dense_kernels *dense

    def __init__(self, values, int threads, int isa):
        complete = np.flatnonzero(~np.isnan(values).any(axis=1))
        super().__init__(values[complete], True, threads, isa)
        np.asarray(self.row_at)[:] = complete[self.row_at]
        panels = np.asarray(self.panels).reshape(-1, values.shape[1], PANEL)
        panels[len(panels) - 1, :, len(complete) % PANEL :] = 0
        self.targets, self.squares, self.dense = values, np.square(self.panels), gi_dense(isa)

    cdef void search(
        self, const Py_ssize_t *genes, int count, Py_ssize_t wanted, double *profiles,
        uint64_t *keys,
    ) noexcept nogil:
        cdef Py_ssize_t t
        for t in range(count):
            self.rank(
                &self.targets[genes[t], 0], wanted, profiles, keys + t * gi_similar_room(wanted))

    cdef void rank(
        self, const double *target, Py_ssize_t wanted, double *profile, uint64_t *keys,
    ) noexcept nogil:
        cdef Py_ssize_t m = self.pool.columns, held = 0, first = 0, i, j
        cdef double *observed = profile + m
        cdef double count = 0, mean = 0, length = 0, floor = -1, spread, score
        cdef double[2 * PANEL] sums
        cdef double[PANEL] squares
        for j in range(m):
            observed[j] = not isnan(target[j])
            count += observed[j]
            mean += target[j] if observed[j] else 0
        for j in range(m):
            profile[j] = target[j] - mean / count if observed[j] else 0
            length += profile[j] * profile[j]
        for j in range(m):
            profile[j] = profile[j] / sqrt(length) if length > 0 else 0

        while first < self.pool.rows:
            self.dense.product_f64(
                2, PANEL, m, 1, profile, m, &self.panels[first * m], PANEL, sums, PANEL, 0)
            self.dense.product_f64(
                1, PANEL, m, 1, observed, m, &self.squares[first * m], PANEL, squares, PANEL, 0)
            for i in range(min(<Py_ssize_t>PANEL, self.pool.rows - first)):
                # A donor that is constant where the target is observed has correlation 0.
                spread = max(squares[i] - sums[PANEL + i] * sums[PANEL + i] * (1 / count), 1e-13)
                if sums[i] * sums[i] < floor * spread:
                    continue
                score = min(sums[i] * sums[i] / spread, 1)
                keys[held] = <uint64_t>((1 - score) * STEPS + 0.5) << GI_INDEX_BITS
                keys[held] |= self.row_at[first + i]
                held += 1
                if held == 2 * wanted + 16:
                    self.ranking.select(keys, held, wanted)
                    held, floor = wanted, 1 - ((keys[wanted - 1] >> GI_INDEX_BITS) + 1) / STEPS
            first += PANEL
        self.ranking.select(keys, held, wanted)
