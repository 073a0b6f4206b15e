"""The genes of highest Pearson correlation, with no genes x genes table."""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt

from .ranking cimport GI_RANK_PANEL, GI_RANK_TARGETS, gi_key_index, gi_ranking, gi_similar_room

import math

import numpy as np

from ..arrays import aligned_empty


cdef inline Py_ssize_t _slot(Py_ssize_t position, Py_ssize_t columns) noexcept nogil:
    return position // GI_RANK_PANEL * GI_RANK_PANEL * columns + position % GI_RANK_PANEL


cdef class CorrelatedGenes:
    """An index of a complete matrix. A constant gene has correlation 0 with every other."""

    def __init__(self, const double[:, ::1] values, bint by_magnitude, int threads, int isa):
        cdef Py_ssize_t n = values.shape[0], m = values.shape[1], position
        # A golden-ratio stride makes the first positions a fair sample of any ordering.
        stride = next(s for s in range(int(0.618 * n), 2 * n + 1) if math.gcd(s, n) == 1)
        rows = (np.arange(n) * stride % n).astype(np.int32)
        positions = np.empty_like(rows)
        positions[rows] = np.arange(n)
        self.values, self.row_at, self.position_of = values, rows, positions
        self.panels = aligned_empty(((n // GI_RANK_PANEL + 1) * GI_RANK_PANEL * m,), np.float64)
        self.pool = gi_cosine_pool(&self.panels[0], &self.row_at[0], n, m, by_magnitude)
        self.ranking, self.threads = gi_ranking(isa), threads
        for position in prange(n, nogil=True, num_threads=threads):
            self.store(self.row_at[position])

    cdef void store(self, Py_ssize_t gene) noexcept nogil:
        """Index the gene's row as it now stands."""
        cdef Py_ssize_t m = self.pool.columns, j
        cdef const double *row = &self.values[gene, 0]
        cdef double *out = &self.panels[_slot(self.position_of[gene], m)]
        cdef double mean = 0, squares = 0, scale
        for j in range(m):
            mean += row[j]
        mean /= m
        for j in range(m):
            squares += (row[j] - mean) * (row[j] - mean)
        # A spread at the level of rounding is a constant gene.
        scale = 1 / sqrt(squares) if squares > 1e-26 * m * mean * mean else 0
        for j in range(m):
            out[j * GI_RANK_PANEL] = (row[j] - mean) * scale

    cdef void search(
        self, const Py_ssize_t *genes, int count, Py_ssize_t wanted, double *profiles,
        uint64_t *keys,
    ) noexcept nogil:
        """ranking.h's most_similar for up to GI_RANK_TARGETS genes; `profiles` is count x columns."""
        cdef int32_t[<int>GI_RANK_TARGETS] itself
        cdef Py_ssize_t m = self.pool.columns, t, j
        for t in range(count):
            itself[t] = genes[t]
            for j in range(m):
                profiles[t * m + j] = self.panels[
                    _slot(self.position_of[genes[t]], m) + j * GI_RANK_PANEL]
        self.ranking.most_similar(&self.pool, profiles, itself, count, wanted, keys)

    def most_correlated(self, const Py_ssize_t[::1] genes, Py_ssize_t wanted, bint ordered=True):
        """The rows of each gene's `wanted` best others, best first if `ordered`; wanted < genes."""
        cdef Py_ssize_t room = gi_similar_room(wanted), first, t, j
        cdef int count
        cdef uint64_t *own
        cdef uint64_t[:, ::1] keys = np.empty((self.threads, GI_RANK_TARGETS * room), np.uint64)
        cdef double[:, ::1] profiles = np.empty((self.threads, GI_RANK_TARGETS * self.pool.columns))
        result = np.empty((genes.shape[0], wanted), np.intp)
        cdef Py_ssize_t[:, ::1] rows = result
        for first in prange(
            0, genes.shape[0], GI_RANK_TARGETS, nogil=True, schedule="dynamic",
            num_threads=self.threads,
        ):
            count = min(<Py_ssize_t>GI_RANK_TARGETS, genes.shape[0] - first)
            self.search(&genes[first], count, wanted, &profiles[threadid(), 0], &keys[threadid(), 0])
            for t in range(count):
                own = &keys[threadid(), t * room]
                if ordered:
                    self.ranking.sort(own, wanted)
                for j in range(wanted):
                    rows[first + t, j] = gi_key_index(own[j])
        return result
