"""MRCNMF's passes over the matrix, in bands of genes that stay in cache, and its factors' step."""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.string cimport memset

from .dense cimport GI_ACCUMULATE, GI_TRANSPOSE_A, gi_dense, gi_dense_kernels

import numpy as np

from ..arrays import aligned_empty
from .linalg import summed

cdef extern from "robust.h" nogil:
    ctypedef struct gi_robust_step:
        double penalty, next_penalty, threshold

    ctypedef struct gi_robust_kernels:
        double advance(
            Py_ssize_t n, const gi_robust_step *step, const double *x, const double *model,
            double *work, double *multiplier) nogil
        double huber(Py_ssize_t n, double threshold, const double *x, const double *model) nogil

    const gi_robust_kernels *gi_robust(int isa)

cdef enum:
    BAND = 24
    PART_CELLS = 1 << 13  # fewer do not repay a thread


cdef Py_ssize_t parts_of(Py_ssize_t rows, Py_ssize_t columns) noexcept:
    """They follow from the shape alone, so that threads do not change the rounding."""
    return max(1, min(64, rows // BAND, rows * columns // PART_CELLS))


def advance(
    const double[:, ::1] x, double[:, ::1] multiplier, double[:, ::1] scores,
    const double[:, ::1] shrunk, const double[:, ::1] axes,
    const double[:, ::1] w, const double[:, ::1] h, double[:, ::1] pulls,
    double penalty, double next_penalty, double threshold, int threads, int isa,
):
    """The step of csrc/robust.h, for J = scores @ shrunk and the model w @ h.

    With A the matrix to be shrunk next, `scores` becomes A @ axes, and `pulls` the new
    multiplier @ h.T. Returns ||J - model||^2 and scores.T @ A.
    """
    cdef Py_ssize_t rows = x.shape[0], n = x.shape[1], rank = h.shape[0], parts = parts_of(rows, n)
    cdef Py_ssize_t part, band, top, stop, height
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    cdef const gi_robust_kernels *kernels = gi_robust(isa)
    cdef gi_robust_step step = gi_robust_step(penalty, next_penalty, threshold)
    cdef const double[:, ::1] turned_h = np.ascontiguousarray(h.T)
    threads = min(threads, parts)
    crossed, distances = np.empty((parts, rank * n)), np.zeros(parts)
    cdef double[:, ::1] sums = crossed
    cdef double[::1] apart = distances
    cdef double[:, :, ::1] scratch = aligned_empty((threads, 2, BAND * n), "f8")
    cdef double *model
    cdef double *work
    for part in prange(parts, nogil=True, num_threads=threads, schedule="dynamic"):
        model, work = &scratch[threadid(), 0, 0], &scratch[threadid(), 1, 0]
        memset(&sums[part, 0], 0, rank * n * sizeof(double))
        stop = rows * (part + 1) // parts
        for band in range((stop - rows * part // parts + BAND - 1) // BAND):
            top = rows * part // parts + band * BAND
            height = min(<Py_ssize_t>BAND, stop - top)
            dense.product_f64(height, n, rank, 1, &w[top, 0], rank, &h[0, 0], n, model, n, 0)
            dense.product_f64(height, n, rank, 1, &scores[top, 0], rank, &shrunk[0, 0], n, work, n, 0)
            apart[part] += kernels.advance(
                height * n, &step, &x[top, 0], model, work, &multiplier[top, 0])
            dense.product_f64(
                height, rank, n, 1, work, n, &axes[0, 0], rank, &scores[top, 0], rank, 0)
            dense.product_f64(
                height, rank, n, 1, &multiplier[top, 0], n, &turned_h[0, 0], rank, &pulls[top, 0],
                rank, 0)
            dense.product_f64(
                rank, n, height, 1, &scores[top, 0], rank, work, n, &sums[part, 0], n,
                GI_ACCUMULATE | GI_TRANSPOSE_A)
    return distances.sum(), summed(crossed, threads).reshape(rank, n)


def huber(
    const double[:, ::1] x, const double[:, ::1] w, const double[:, ::1] h, double threshold,
    int threads, int isa,
):
    """Huber's loss of x - w @ h."""
    cdef Py_ssize_t rows = x.shape[0], n = x.shape[1], rank = h.shape[0], band, height
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    cdef const gi_robust_kernels *kernels = gi_robust(isa)
    threads = min(threads, parts_of(rows, n))
    cdef double[::1] losses = np.empty((rows + BAND - 1) // BAND)
    cdef double[:, ::1] scratch = aligned_empty((threads, BAND * n), "f8")
    cdef double *model
    for band in prange(losses.shape[0], nogil=True, num_threads=threads, schedule="static"):
        model, height = &scratch[threadid(), 0], min(<Py_ssize_t>BAND, rows - band * BAND)
        dense.product_f64(height, n, rank, 1, &w[band * BAND, 0], rank, &h[0, 0], n, model, n, 0)
        losses[band] = kernels.huber(height * n, threshold, &x[band * BAND, 0], model)
    return float(np.sum(losses))


def descend(
    double[:, ::1] factor, double[:, ::1] target, const double[:, ::1] left,
    const double[:, ::1] right, const double[:, ::1] gram, bint bounded, int threads, int isa,
):
    """A pass of non-negative coordinate descent on f gram f' - 2 f (target + left @ right)'.

    `bounded` keeps the length of each column within 1. `target` becomes the factor's change.
    """
    cdef Py_ssize_t rows = factor.shape[0], rank = factor.shape[1], parts = parts_of(rows, rank * rank)
    cdef Py_ssize_t part, top, stop, i, k, l
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    cdef double[::1] squares = np.empty(parts)
    cdef double scale = 1, step, total, change, value
    cdef double *slopes
    cdef const double *couplings
    threads = min(threads, parts)
    # Round k scales column k - 1, whose length is only then known, and updates column k.
    for k in range(rank + 1):
        step = 1 / gram[k, k] if k < rank and gram[k, k] > 1e-12 else 0
        couplings = &gram[max(k - 1, 0), 0]
        for part in prange(parts, nogil=True, num_threads=threads, schedule="static"):
            top, stop, total = rows * part // parts, rows * (part + 1) // parts, 0
            if k == 0:
                dense.product_f64(
                    stop - top, rank, rank, 1, &left[top, 0], rank, &right[0, 0], rank,
                    &target[top, 0], rank, GI_ACCUMULATE)
                dense.product_f64(
                    stop - top, rank, rank, -1, &factor[top, 0], rank, &gram[0, 0], rank,
                    &target[top, 0], rank, GI_ACCUMULATE)
            for i in range(top, stop):
                slopes = &target[i, 0]
                if k:
                    value = scale * slopes[k - 1]
                    change = value - factor[i, k - 1]
                    slopes[k - 1], factor[i, k - 1] = change, value
                    for l in range(k, rank):
                        slopes[l] -= change * couplings[l]
                if k < rank:
                    value = max(factor[i, k] + step * slopes[k], 0)
                    slopes[k] = value
                    total = total + value * value
            squares[part] = total
        total = 0
        for part in range(parts):
            total = total + squares[part]
        scale = 1 / sqrt(total) if bounded and total > 1 else 1
