"""MRCNMF's two passes over a tall matrix, each in bands of rows that stay in cache."""

from cython.parallel cimport prange, threadid
from libc.string cimport memcpy

from .dense cimport GI_ACCUMULATE, GI_TRANSPOSE_A, GI_UPPER, gi_dense, gi_dense_kernels

import numpy as np

from ..arrays import aligned_empty

cdef extern from "robust.h" nogil:
    ctypedef struct gi_robust_step:
        double penalty, next_penalty, threshold

    ctypedef struct gi_robust_kernels:
        double advance(
            Py_ssize_t n, const gi_robust_step *step, const double *x, const double *model,
            double *work, double *multiplier) nogil
        void descend_rows(
            Py_ssize_t rank, Py_ssize_t n, double *factor, double *target, const double *gram,
            int bounded) nogil

    const gi_robust_kernels *gi_robust(int isa)

cdef enum:
    BAND = 96


def shrink(
    double[:, ::1] work, const double[:, ::1] multiplier, const double[:, ::1] shrinker,
    int threads, int isa,
):
    """work = work @ shrinker + multiplier."""
    cdef Py_ssize_t rows = work.shape[0], n = work.shape[1], top, height
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    threads = max(1, min(threads, rows // (2 * BAND)))
    cdef double[:, ::1] scratch = aligned_empty((threads, BAND * n), "f8")
    cdef double *old
    for top in prange(0, rows, BAND, nogil=True, num_threads=threads, schedule="static"):
        height = min(<Py_ssize_t>BAND, rows - top)
        old = &scratch[threadid(), 0]
        memcpy(old, &work[top, 0], height * n * sizeof(double))
        memcpy(&work[top, 0], &multiplier[top, 0], height * n * sizeof(double))
        dense.product_f64(height, n, n, 1, old, n, &shrinker[0, 0], n, &work[top, 0], n, GI_ACCUMULATE)


def advance(
    const double[:, ::1] x, double[:, ::1] work, double[:, ::1] multiplier,
    const double[:, ::1] left, const double[:, ::1] right,
    double penalty, double next_penalty, double threshold, bint gram, int threads, int isa,
):
    """The step of csrc/robust.h, for the model left.T @ right.

    Returns ||J - model||^2 and, with `gram`, the upper triangle of the new work.T @ work.
    """
    cdef Py_ssize_t rows = x.shape[0], n = x.shape[1], rank = left.shape[0]
    cdef Py_ssize_t part, band, top, stop, height
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    cdef const gi_robust_kernels *kernels = gi_robust(isa)
    cdef gi_robust_step step = gi_robust_step(penalty, next_penalty, threshold)
    # The parts follow from the shape alone, so that threads do not change the rounding.
    cdef Py_ssize_t parts = 1
    while parts < 32 and rows >= 2 * parts * max(4 * BAND, n):
        parts *= 2
    threads = min(threads, parts)
    grams, distances = np.zeros((parts, n, n)), np.zeros(parts)
    cdef double[:, :, ::1] sums = grams
    cdef double[::1] apart = distances
    cdef double[:, ::1] scratch = aligned_empty((threads, BAND * n), "f8")
    cdef double *model
    for part in prange(parts, nogil=True, num_threads=threads, schedule="static"):
        model = &scratch[threadid(), 0]
        stop = rows * (part + 1) // parts
        for band in range((stop - rows * part // parts + BAND - 1) // BAND):
            top = rows * part // parts + band * BAND
            height = min(<Py_ssize_t>BAND, stop - top)
            dense.product_f64(
                height, n, rank, 1, &left[0, top], rows, &right[0, 0], n, model, n, GI_TRANSPOSE_A)
            apart[part] += kernels.advance(
                height * n, &step, &x[top, 0], model, &work[top, 0], &multiplier[top, 0])
            if gram:
                dense.product_f64(
                    n, n, height, 1, &work[top, 0], n, &work[top, 0], n, &sums[part, 0, 0], n,
                    GI_ACCUMULATE | GI_TRANSPOSE_A | GI_UPPER)
    return distances.sum(), grams.sum(axis=0)


def descend_rows(
    double[:, ::1] factor, double[:, ::1] target, const double[:, ::1] gram, bint bounded, int isa,
):
    """The step of csrc/robust.h."""
    cdef const gi_robust_kernels *kernels = gi_robust(isa)
    with nogil:
        kernels.descend_rows(
            factor.shape[0], factor.shape[1], &factor[0, 0], &target[0, 0], &gram[0, 0], bounded)
