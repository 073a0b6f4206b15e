"""Declarations of csrc/annealing.h, which documents them."""

from libc.stdint cimport uint64_t

cdef extern from "annealing.h" nogil:
    enum:
        GI_QUANTILES

    uint64_t gi_stream(uint64_t seed, uint64_t number)
    void gi_fill_quantiles(double *quantiles)
