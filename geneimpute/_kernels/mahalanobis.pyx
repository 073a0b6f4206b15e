"""The threaded loop of Mahalanobis KNN."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from .correlated cimport CorrelatedGenes
from .ranking cimport GI_RANK_TARGETS, gi_similar_room

import numpy as np

from ..arrays import aligned_empty

cdef extern from "mahalanobis.h" nogil:
    ctypedef struct gi_mahalanobis_options:
        const double *current
        Py_ssize_t columns, candidates, covariance_rows
        int covariance_groups
        Py_ssize_t k
        double shrinkage
        int observed_only, correct
        double local_share
        Py_ssize_t axes
        const double *loadings
        const double *axis_products
        const double *scores
        const double *basis
        const double *centre
        double shared_variance

    ctypedef struct gi_mahalanobis_kernels:
        Py_ssize_t scratch_size(const gi_mahalanobis_options *options) nogil
        int fill(
            const gi_mahalanobis_options *options, Py_ssize_t gene, const double *row,
            uint64_t *keys, double *scratch, double *filled) nogil

    const gi_mahalanobis_kernels *gi_mahalanobis(int isa)
    const gi_mahalanobis_kernels *gi_mahalanobis_low_rank(int isa)


cdef const gi_mahalanobis_kernels *_smaller_side(const gi_mahalanobis_options *options, int isa):
    if options.axes or options.candidates == options.covariance_rows < options.columns:
        return gi_mahalanobis_low_rank(isa)
    return gi_mahalanobis(isa)


def scratch_bytes(
    Py_ssize_t columns, Py_ssize_t candidates, Py_ssize_t covariance_rows, Py_ssize_t axes,
    Py_ssize_t k, int isa,
):
    """What a Filler holds for each thread."""
    cdef gi_mahalanobis_options options
    options.columns, options.candidates, options.k = columns, candidates, k
    options.covariance_rows, options.axes = covariance_rows, axes
    return 8 * (_smaller_side(&options, isa).scratch_size(&options)
                + GI_RANK_TARGETS * (columns + gi_similar_room(candidates)))


cdef class Filler:
    """Fills genes from `current`, the complete matrix, which changes only at `publish`."""

    cdef gi_mahalanobis_options options
    cdef const gi_mahalanobis_kernels *kernels
    cdef CorrelatedGenes index
    cdef const double[:, ::1] values
    cdef double[:, ::1] current, scratch, profiles
    cdef uint64_t[:, ::1] keys
    cdef int threads
    cdef object shared

    def __init__(
        self, const double[:, ::1] values, double[:, ::1] current, int threads, int isa, *,
        Py_ssize_t candidates, Py_ssize_t covariance_rows, int covariance_groups, Py_ssize_t k,
        double shrinkage, bint observed_only, bint correct, shared,
    ):
        self.options = gi_mahalanobis_options(
            &current[0, 0], values.shape[1], candidates, covariance_rows, covariance_groups, k,
            shrinkage, observed_only, correct, 1, 0, NULL, NULL, NULL, NULL, NULL, 0)
        cdef const double[:, ::1] loadings, products, scores, basis
        cdef const double[::1] centre
        if shared is not None:
            loadings, products, scores = shared.loadings, shared.products, shared.scores
            self.options.local_share, self.options.axes = shared.local_share, loadings.shape[1]
            self.options.loadings, self.options.axis_products = &loadings[0, 0], &products[0, 0]
            self.options.scores, self.options.shared_variance = &scores[0, 0], shared.variance
            basis, centre = shared.basis, shared.centre
            self.options.basis, self.options.centre = &basis[0, 0], &centre[0]
        self.shared = shared
        self.kernels = _smaller_side(&self.options, isa)
        self.index = CorrelatedGenes(current, False, threads, isa)
        self.values, self.current, self.threads = values, current, threads
        size = (self.kernels.scratch_size(&self.options) + 7) // 8 * 8
        self.scratch = aligned_empty((threads, size), np.float64)
        # Padding lanes are computed with, and must not hold denormals.
        self.scratch[:, :] = 0
        self.profiles = np.empty((threads, GI_RANK_TARGETS * values.shape[1]))
        self.keys = np.empty((threads, GI_RANK_TARGETS * gi_similar_room(candidates)), np.uint64)

    def fill(self, const Py_ssize_t[::1] genes, double[:, ::1] rows, uint8_t[::1] singular):
        """Write the genes' completed rows, and flag those whose covariance was singular."""
        cdef Py_ssize_t n = genes.shape[0], m = self.options.columns, first, t
        cdef Py_ssize_t room = gi_similar_room(self.options.candidates)
        cdef Py_ssize_t step = min(<Py_ssize_t>GI_RANK_TARGETS, (n - 1) // self.threads + 1)
        cdef int count, thread
        for first in prange(0, n, step, nogil=True, schedule="dynamic", num_threads=self.threads):
            thread = threadid()
            count = min(step, n - first)
            self.index.search(
                &genes[first], count, self.options.candidates, &self.profiles[thread, 0],
                &self.keys[thread, 0])
            for t in range(first, first + count):
                memcpy(&rows[t, 0], &self.values[genes[t], 0], m * sizeof(double))
                singular[t] = self.kernels.fill(
                    &self.options, genes[t], &self.values[genes[t], 0],
                    &self.keys[thread, (t - first) * room], &self.scratch[thread, 0], &rows[t, 0])

    def publish(self, const Py_ssize_t[::1] genes, const double[:, ::1] rows):
        """Make these rows the ones that later genes see."""
        cdef Py_ssize_t t
        for t in prange(genes.shape[0], nogil=True, num_threads=self.threads):
            memcpy(&self.current[genes[t], 0], &rows[t, 0], rows.shape[1] * sizeof(double))
            self.index.store(genes[t])
        if self.shared is not None:
            self.shared.rescore(np.asarray(genes), np.asarray(rows[: genes.shape[0]]))
