"""Non-negative least squares for many samples, by Lawson and Hanson's active sets."""

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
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
    for sample in prange(samples, nogil=True, num_threads=threads, schedule="guided"):
        own = &scratch[threadid(), 0]
        memcpy(own, &gram[0, 0], rank * rank * sizeof(double))
        if gappy:
            _leave_out(dense, basis, gaps, sample, own, own + rank * rank)
        _solve(rank, own, &targets[sample, 0], &out[sample, 0], own + rank * rank,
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
    Py_ssize_t rank, const double *gram, const double *target, double *h, double *scratch,
    Py_ssize_t *free,
) noexcept nogil:
    """The basis has columns of length 1 or 0, so one threshold serves all. h starts at zero.

    The Cholesky factor of the free coefficients' Gram matrix is kept from step to step: one that
    enters adds a row, and one that leaves spoils only the rows from its own on.
    """
    cdef Py_ssize_t count = 0, factored = 0, entering, leaving, a, k, kept, _
    cdef double *factor = scratch
    cdef double *forward = factor + rank * rank
    cdef double *trial = forward + rank
    cdef double least_slope = 0, best, slope, step, reach
    for k in range(rank):
        least_slope = max(least_slope, NEGLIGIBLE * target[k])
    for _ in range(5 * rank):
        entering, best = -1, least_slope
        for k in range(rank):
            if h[k] == 0 and gram[k * rank + k] > NEGLIGIBLE:
                slope = target[k]
                for a in range(count):
                    slope -= gram[k * rank + free[a]] * h[free[a]]
                if slope > best:
                    entering, best = k, slope
        if entering < 0:
            return
        free[count] = entering
        count += 1
        while count:
            for a in range(factored, count):
                if not _add_row(rank, gram, target, free, a, factor, forward):
                    return
            factored = count
            for a in reversed(range(count)):
                step = forward[a]
                for k in range(a + 1, count):
                    step -= factor[k * rank + a] * trial[k]
                trial[a] = step * factor[a * rank + a]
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
                    h[free[k]], factored = 0, min(factored, kept)
                else:
                    free[kept] = free[k]
                    kept += 1
            count = kept
            if leaving < 0:
                break


cdef inline bint _add_row(
    Py_ssize_t rank, const double *gram, const double *target, const Py_ssize_t *free,
    Py_ssize_t a, double *factor, double *forward,
) noexcept nogil:
    """Row a of L, with 1 / L[a, a] on the diagonal, and of L^-1 target. False if it is singular."""
    cdef double *row = factor + a * rank
    cdef double pivot = gram[free[a] * rank + free[a]], rest = target[free[a]], entry
    cdef Py_ssize_t b, c
    for b in range(a):
        entry = gram[free[a] * rank + free[b]]
        for c in range(b):
            entry -= row[c] * factor[b * rank + c]
        row[b] = entry * factor[b * rank + b]
        pivot -= row[b] * row[b]
        rest -= row[b] * forward[b]
    if not pivot > 0:
        return False
    row[a] = 1 / sqrt(pivot)
    forward[a] = rest * row[a]
    return True
