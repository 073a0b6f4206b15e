"""Declarations of csrc/ranking.h, which documents them."""

from libc.stdint cimport int32_t, uint64_t

cdef extern from "ranking.h" nogil:
    enum:
        GI_RANK_PANEL
        GI_RANK_TARGETS

    ctypedef struct gi_cosine_pool:
        const double *panels
        const int32_t *row_at
        Py_ssize_t rows, columns
        int by_magnitude

    ctypedef struct gi_ranking_kernels:
        void select(uint64_t *keys, Py_ssize_t n, Py_ssize_t k) nogil
        void sort(uint64_t *keys, Py_ssize_t n) nogil
        void most_similar(
            const gi_cosine_pool *pool, const double *targets, const int32_t *itself, int count,
            Py_ssize_t wanted, uint64_t *keys) nogil

    int32_t gi_key_index(uint64_t key)
    Py_ssize_t gi_similar_room(Py_ssize_t wanted)
    const gi_ranking_kernels *gi_ranking(int isa)
