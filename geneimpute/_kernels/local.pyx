"""The threaded loop over clusters of csrc/local.h."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t

import numpy as np

from ..arrays import aligned_empty

cdef extern from "local.h" nogil:
    enum:
        GI_ESTIMATES

    ctypedef struct gi_local_model:
        Py_ssize_t columns
        const float *pool
        const float *inverse_length
        const float *reliability
        double intercept
        const double *covariance
        const double *uncertainty
        Py_ssize_t listed, neighbours
        double cluster_prior, gene_prior
        int steps

    ctypedef struct gi_cluster:
        const int32_t *members
        const float *weights
        const Py_ssize_t *genes
        Py_ssize_t count

    ctypedef struct gi_local_genes:
        const double *rows
        const float *deviations
        const float *features
        const float *inverse_length
        const Py_ssize_t *in_pool
        const Py_ssize_t *first_gap
        float *estimates

    ctypedef struct gi_local_kernels:
        Py_ssize_t scratch_size(const gi_local_model *model, Py_ssize_t most_gaps) nogil
        void estimate(
            const gi_local_model *model, const gi_cluster *cluster, const gi_local_genes *genes,
            Py_ssize_t most_gaps, double *scratch) nogil

    const gi_local_kernels *gi_local(int isa)


cdef class Estimator:
    """`model` and `rows` are the objects of geneimpute.normal. `run` writes into `estimates`."""

    cdef gi_local_model model
    cdef gi_local_genes genes
    cdef const gi_local_kernels *kernels
    cdef const int32_t[:, ::1] members
    cdef const float[:, ::1] weights
    cdef double[:, ::1] scratch
    cdef Py_ssize_t most_gaps
    cdef int threads
    cdef object owned
    cdef readonly object estimates

    def __init__(
        self, model, rows, const float[:, ::1] deviations, const float[:, ::1] features,
        const float[::1] inverse_length, const Py_ssize_t[::1] in_pool, int threads, int isa,
    ):
        cdef const float[:, ::1] pool = model.pool
        cdef const float[::1] pool_length = model.inverse_length, reliability = model.reliability
        cdef const double[:, ::1] covariance = model.covariance, uncertainty = model.uncertainty
        cdef const double[:, ::1] values = rows.values
        cdef const Py_ssize_t[::1] first_gap = rows.first_gap
        self.estimates = np.empty((first_gap[values.shape[0]], GI_ESTIMATES), np.float32)
        cdef float[:, ::1] estimates = self.estimates
        self.owned = model, rows, deviations, features, inverse_length, in_pool
        self.members, self.weights = model.members, model.member_weights
        self.model = gi_local_model(
            pool.shape[1], &pool[0, 0], &pool_length[0], &reliability[0], model.similarity.intercept,
            &covariance[0, 0], &uncertainty[0, 0], self.members.shape[1], model.neighbours,
            model.cluster_prior, model.gene_prior, model.steps)
        self.genes = gi_local_genes(
            &values[0, 0], &deviations[0, 0], &features[0, 0], &inverse_length[0], &in_pool[0],
            &first_gap[0], &estimates[0, 0])
        self.kernels, self.threads, self.most_gaps = gi_local(isa), threads, rows.most_gaps
        size = self.kernels.scratch_size(&self.model, self.most_gaps)
        self.scratch = aligned_empty((threads, size), np.float64)
        self.scratch[:, :] = 0

    def run(self, const Py_ssize_t[::1] genes, const Py_ssize_t[:, ::1] tasks):
        """Each task is a cluster, and the start and stop of some of its genes in `genes`."""
        cdef Py_ssize_t t
        for t in prange(tasks.shape[0], nogil=True, schedule="dynamic", num_threads=self.threads):
            self.estimate(tasks[t, 0], &genes[tasks[t, 1]], tasks[t, 2] - tasks[t, 1], threadid())

    cdef void estimate(
        self, Py_ssize_t number, const Py_ssize_t *genes, Py_ssize_t count, int thread,
    ) noexcept nogil:
        cdef gi_cluster cluster
        cluster.members, cluster.weights = &self.members[number, 0], &self.weights[number, 0]
        cluster.genes, cluster.count = genes, count
        self.kernels.estimate(
            &self.model, &cluster, &self.genes, self.most_gaps, &self.scratch[thread, 0])
