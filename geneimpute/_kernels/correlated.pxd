from libc.stdint cimport int32_t, uint64_t

from .ranking cimport gi_cosine_pool, gi_ranking_kernels


cdef class CorrelatedGenes:
    cdef gi_cosine_pool pool
    cdef const gi_ranking_kernels *ranking
    cdef const double[:, ::1] values
    cdef double[::1] panels
    cdef int32_t[::1] row_at, position_of
    cdef int threads

    cdef void store(self, Py_ssize_t gene) noexcept nogil
    cdef void search(
        self, const Py_ssize_t *genes, int count, Py_ssize_t wanted, double *profiles,
        uint64_t *keys) noexcept nogil
