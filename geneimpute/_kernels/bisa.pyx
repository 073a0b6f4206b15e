"""Anneal a block for each of many cells: see csrc/bisa.h."""

from cython.parallel cimport prange, threadid
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint64_t

from .annealing cimport GI_QUANTILES, gi_fill_quantiles

import numpy as np

from ..arrays import aligned_empty

cdef extern from "bisa.h" nogil:
    ctypedef struct gi_bisa_settings:
        Py_ssize_t pool_rows, pool_columns, seed_rows, seed_columns, stages
        double temperature, cooling
        int anchored
        const double *quantiles

    ctypedef struct gi_bisa_cell:
        const double *values
        const double *filled
        Py_ssize_t samples, gene, sample
        const ptrdiff_t *nearest
        Py_ssize_t nearest_count
        uint64_t seed

    ctypedef struct gi_bisa_result:
        double fill, rows, columns, residue

    ctypedef struct gi_bisa_trace:
        double index, share, member

    ctypedef struct gi_bisa_kernels:
        gi_bisa_result fill(
            const gi_bisa_cell *cell, const gi_bisa_settings *settings, gi_bisa_trace *trace,
            double *scratch) nogil

    Py_ssize_t gi_bisa_scratch(const gi_bisa_settings *settings, Py_ssize_t samples)
    const gi_bisa_kernels *gi_bisa(int isa)


cdef class Annealer:
    """`pool` and `seeds` are (genes, samples). A `temperature` or `cooling` of None adapts."""

    cdef const double[:, ::1] values, filled
    cdef double[:, ::1] scratch
    cdef double[<int>GI_QUANTILES] quantiles
    cdef gi_bisa_settings settings
    cdef const gi_bisa_kernels *kernels
    cdef uint64_t seed
    cdef int threads

    def __init__(
        self, values, filled, uint64_t seed, int threads, int isa, *,
        pool, seeds, stages, temperature, cooling, anchored,
    ):
        gi_fill_quantiles(self.quantiles)
        self.values, self.filled = values, filled
        self.seed, self.threads, self.kernels = seed, threads, gi_bisa(isa)
        self.settings = gi_bisa_settings(
            pool[0], pool[1], seeds[0], seeds[1], stages,
            -1 if temperature is None else temperature, cooling or 0, anchored,
            &self.quantiles[0])
        size = gi_bisa_scratch(&self.settings, values.shape[1])
        self.scratch = aligned_empty((threads, size), np.float64)

    cdef gi_bisa_result one(
        self, Py_ssize_t gene, Py_ssize_t sample, const Py_ssize_t *nearest, Py_ssize_t count,
        gi_bisa_trace *trace, double *scratch,
    ) noexcept nogil:
        cdef gi_bisa_cell cell = gi_bisa_cell(
            &self.values[0, 0], &self.filled[0, 0], self.values.shape[1], gene, sample,
            <const ptrdiff_t *>nearest, count, self.seed)
        return self.kernels.fill(&cell, &self.settings, trace, scratch)

    def fill(
        self, const Py_ssize_t[::1] genes, const Py_ssize_t[:, ::1] nearest,
        const Py_ssize_t[:] places, const Py_ssize_t[:] samples,
    ):
        """For each cell (genes[place], sample): its fill, and its block's size and residue.

        `nearest` has a row of other genes, the nearest first, for each of `genes`.
        """
        cdef Py_ssize_t i
        results = np.empty((places.shape[0], 4))
        cdef double[:, ::1] table = results
        cdef gi_bisa_result *out = <gi_bisa_result *>&table[0, 0]
        for i in prange(
            places.shape[0], nogil=True, num_threads=self.threads, schedule="dynamic", chunksize=4,
        ):
            out[i] = self.one(
                genes[places[i]], samples[i], &nearest[places[i], 0], nearest.shape[1], NULL,
                &self.scratch[threadid(), 0])
        return results

    def trace(self, Py_ssize_t gene, Py_ssize_t sample, const Py_ssize_t[::1] nearest):
        """One cell's fill and residue; then (index, share, member) by gene, and by sample."""
        lines = np.full((self.settings.pool_rows + self.settings.pool_columns, 3), -1.0)
        cdef double[:, ::1] out = lines
        cdef gi_bisa_result result = self.one(
            gene, sample, &nearest[0], nearest.shape[0], <gi_bisa_trace *>&out[0, 0],
            &self.scratch[0, 0])
        genes, samples = np.split(lines, [self.settings.pool_rows])
        return result.fill, result.residue, genes[genes[:, 0] >= 0], samples[samples[:, 0] >= 0]
