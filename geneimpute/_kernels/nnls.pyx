"""Non-negative least squares for many samples, by Lawson and Hanson's active sets."""

from cython.parallel cimport prange, threadid
from libc.string cimport memcpy

from .dense cimport GI_ACCUMULATE, GI_TRANSPOSE_A, gi_dense, gi_dense_kernels

import numpy as np

cdef enum:
    BAND = 64  # genes gathered for each product
    PARALLEL_WORK = 1 << 18

cdef double NEGLIGIBLE = 1e-12


def nnls(
    const double[:, ::1] basis, const double[:, ::1] gram, const double[:, ::1] targets,
    const unsigned char[:, :] gaps, int threads, int isa,
):
    """For each sample, the h >= 0 that minimises ||x - basis h|| over its observed genes.

    gram is basis.T @ basis; targets is samples x rank, x @ basis with zeros at the gaps; gaps is
    samples x genes, or None. Returns samples x rank.
    """
    cdef Py_ssize_t samples = targets.shape[0], rank = targets.shape[1], sample
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    cdef bint gappy = gaps is not None
    if samples * rank * rank * (basis.shape[0] if gappy else 16 * rank) < PARALLEL_WORK:
        threads = 1
    result = np.zeros((samples, rank))
    cdef double[:, ::1] out = result
    cdef double[:, ::1] scratch = np.empty((threads, rank * (2 * rank + BAND + 1) + 8))
    cdef Py_ssize_t[:, ::1] indexes = np.empty((threads, rank + 8), np.intp)
    cdef double *own
    for sample in prange(samples, nogil=True, num_threads=threads, schedule="dynamic"):
        own = &scratch[threadid(), 0]
        memcpy(own, &gram[0, 0], rank * rank * sizeof(double))
        if gappy:
            _leave_out(dense, basis, gaps, sample, own, own + rank * rank)
        _solve(dense, rank, own, &targets[sample, 0], &out[sample, 0], own + rank * rank,
               &indexes[threadid(), 0])
    return result


cdef void _leave_out(
    const gi_dense_kernels *dense, const double[:, ::1] basis, const unsigned char[:, :] gaps,
    Py_ssize_t sample, double *gram, double *rows,
) noexcept nogil:
    """Take the sample's missing genes out of the Gram matrix."""
    cdef Py_ssize_t genes = basis.shape[0], rank = basis.shape[1], gene, count = 0
    for gene in range(genes):
        if gaps[sample, gene]:
            memcpy(rows + count * rank, &basis[gene, 0], rank * sizeof(double))
            count += 1
        if count == BAND or (count and gene == genes - 1):
            dense.product_f64(
                rank, rank, count, -1, rows, rank, rows, rank, gram, rank,
                GI_ACCUMULATE | GI_TRANSPOSE_A)
            count = 0


cdef void _solve(
    const gi_dense_kernels *dense, Py_ssize_t rank, const double *gram, const double *target,
    double *h, double *scratch, Py_ssize_t *free,
) noexcept nogil:
    """The basis has columns of length 1 or 0, so one threshold serves all. h starts at zero."""
    cdef Py_ssize_t count = 0, entering, leaving, k, kept, _
    cdef double *trial = scratch + rank * rank
    cdef double least_slope = 0, best, slope, step, reach
    for k in range(rank):
        least_slope = max(least_slope, NEGLIGIBLE * target[k])
    for _ in range(5 * rank):
        entering, best = -1, least_slope
        for k in range(rank):
            if h[k] == 0 and gram[k * rank + k] > NEGLIGIBLE:
                slope = target[k] - dense.dot_f64(rank, gram + k * rank, h)
                if slope > best:
                    entering, best = k, slope
        if entering < 0:
            return
        free[count] = entering
        count += 1
        while count:
            if not _solve_free(dense, rank, gram, target, free, count, scratch, trial):
                return
            # Go toward the free solution, as far as the first coefficient that reaches zero.
            leaving, step = -1, 1
            for k in range(count):
                if trial[k] <= 0:
                    reach = h[free[k]] / (h[free[k]] - trial[k]) if h[free[k]] > 0 else 0
                    if reach <= step:
                        leaving, step = k, reach
            kept = 0
            for k in range(count):
                h[free[k]] += step * (trial[k] - h[free[k]])
                if k == leaving or h[free[k]] <= 0:
                    h[free[k]] = 0
                else:
                    free[kept] = free[k]
                    kept += 1
            count = kept
            if leaving < 0:
                break


cdef bint _solve_free(
    const gi_dense_kernels *dense, Py_ssize_t rank, const double *gram, const double *target,
    const Py_ssize_t *free, Py_ssize_t count, double *factor, double *solution,
) noexcept nogil:
    cdef Py_ssize_t a, b
    for a in range(count):
        solution[a] = target[free[a]]
        for b in range(count):
            factor[a * count + b] = gram[free[a] * rank + free[b]]
    if dense.cholesky_f64(count, 0, factor, count):
        return False
    dense.forward_f64(count, factor, count, solution)
    dense.backward_f64(count, factor, count, solution)
    return True
