"""Threaded products, and small inverses, whose bits do not depend on the thread count."""

from cython cimport floating
from cython.parallel cimport prange

from .dense cimport GI_TRANSPOSE_A, GI_UPPER, gi_dense, gi_dense_kernels

import numpy as np

cdef enum:
    BAND = 96  # rows of the result per task
    PARALLEL_WORK = 1 << 20  # multiply-adds below which waking threads costs more than it saves


cdef inline void _product(
    const gi_dense_kernels *dense, Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t depth,
    const floating *a, Py_ssize_t lda, const floating *b, floating *c, int flags,
) noexcept nogil:
    if floating is double:
        dense.product_f64(rows, cols, depth, 1, a, lda, b, cols, c, cols, flags)
    else:
        dense.product_f32(rows, cols, depth, 1, a, lda, b, cols, c, cols, flags)


def product(const floating[:, ::1] a, const floating[:, ::1] b, int threads, int isa):
    """a @ b."""
    cdef Py_ssize_t rows = a.shape[0], depth = a.shape[1], cols = b.shape[1], band, top
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    result = np.empty((rows, cols), np.float64 if floating is double else np.float32)
    cdef floating[:, ::1] c = result
    if rows * cols * depth < PARALLEL_WORK:
        threads = 1
    for band in prange((rows + BAND - 1) // BAND, nogil=True, num_threads=threads):
        top = band * BAND
        _product(dense, min(<Py_ssize_t>BAND, rows - top), cols, depth,
                 &a[top, 0], depth, &b[0, 0], &c[top, 0], 0)
    return result


def cross(
    const floating[:, ::1] a, const floating[:, ::1] b, int threads, int isa, bint symmetric=False,
):
    """a.T @ b for tall a and b, as float64. `symmetric` halves the work when the result is."""
    cdef Py_ssize_t depth = a.shape[0], rows = a.shape[1], cols = b.shape[1], part, start, stop
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    cdef int flags = GI_TRANSPOSE_A | (GI_UPPER if symmetric else 0)
    # The parts follow from the shape alone, and together are no larger than the input.
    cdef Py_ssize_t parts = max(1, min(64, depth // max(256, 2 * max(rows, cols))))
    parts -= parts % 2 if parts > 1 else 0
    partial = np.zeros((parts, rows, cols), np.float64 if floating is double else np.float32)
    cdef floating[:, :, ::1] sums = partial
    if rows * cols * depth < PARALLEL_WORK:
        threads = 1
    for part in prange(parts, nogil=True, num_threads=threads):
        start = depth * part // parts
        stop = depth * (part + 1) // parts
        _product(dense, rows, cols, stop - start, &a[start, 0], rows, &b[start, 0],
                 &sums[part, 0, 0], flags)
    result = partial.sum(axis=0, dtype=np.float64)
    cdef double[:, ::1] total = result
    if symmetric:
        for start in range(rows):
            for stop in range(start):
                total[start, stop] = total[stop, start]
    return result


def summed(floating[:, ::1] parts, int threads):
    """The sum of the rows, which overwrites the first."""
    cdef Py_ssize_t n = parts.shape[1], left, part, at
    if parts.shape[0] * n < PARALLEL_WORK // 16:
        threads = 1
    for left in prange(0, n, 1024, nogil=True, num_threads=threads):
        for part in range(1, parts.shape[0]):
            for at in range(left, min(left + 1024, n)):
                parts[0, at] += parts[part, at]
    return np.asarray(parts[0])


def inverse_factor(const floating[:, ::1] a, int isa):
    """The upper triangular F with F F' = a^-1, or None if `a` is not positive definite."""
    cdef Py_ssize_t n = a.shape[0]
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    cdef int failed
    cdef floating[:, ::1] u = np.array(a)
    result = np.empty_like(u)
    cdef floating[:, ::1] f = result
    with nogil:
        if floating is double:
            failed = dense.cholesky_f64(n, 0, &u[0, 0], n)
            if not failed:
                dense.invert_triangle_f64(n, &u[0, 0], n, &f[0, 0], n)
        else:
            failed = dense.cholesky_f32(n, 0, &u[0, 0], n)
            if not failed:
                dense.invert_triangle_f32(n, &u[0, 0], n, &f[0, 0], n)
    return None if failed else result


def solve(const double[:, ::1] a, const double[::1] b, int isa):
    """a^-1 b for a symmetric a, or None if it is not positive definite."""
    cdef Py_ssize_t n = a.shape[0]
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    result = np.array(b)
    cdef double[:, ::1] u = np.array(a)
    cdef double[::1] x = result
    if dense.cholesky_f64(n, 0, &u[0, 0], n):
        return None
    dense.forward_f64(n, &u[0, 0], n, &x[0])
    dense.backward_f64(n, &u[0, 0], n, &x[0])
    return result
