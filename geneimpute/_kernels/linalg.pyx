"""Threaded products, and small inverses, whose bits do not depend on the thread count."""

from cython cimport floating
from cython.parallel cimport prange
from libc.string cimport memcpy, memset

from .dense cimport GI_TRANSPOSE_A, GI_UPPER, gi_dense, gi_dense_kernels

import numpy as np

cdef enum:
    BAND = 96  # rows of the result per task; half as many where that gives too few tasks
    MOST_PARTS = 64
    PARALLEL_WORK = 1 << 20  # multiply-adds below which waking threads costs more than it saves


cdef inline void _product(
    const gi_dense_kernels *dense, Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t depth,
    const floating *a, Py_ssize_t lda, const floating *b, floating *c, Py_ssize_t ld, int flags,
) noexcept nogil:
    if floating is double:
        dense.product_f64(rows, cols, depth, 1, a, lda, b, ld, c, ld, flags)
    else:
        dense.product_f32(rows, cols, depth, 1, a, lda, b, ld, c, ld, flags)


def product(const floating[:, ::1] a, const floating[:, ::1] b, int threads, int isa):
    """a @ b."""
    cdef Py_ssize_t rows = a.shape[0], depth = a.shape[1], cols = b.shape[1], task, top
    cdef Py_ssize_t band = BAND if rows >= MOST_PARTS * BAND else BAND // 2
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    result = np.empty((rows, cols), np.float64 if floating is double else np.float32)
    cdef floating[:, ::1] c = result
    if rows * cols * depth < PARALLEL_WORK:
        threads = 1
    for task in prange((rows + band - 1) // band, nogil=True, num_threads=threads):
        top = task * band
        _product(dense, min(band, rows - top), cols, depth,
                 &a[top, 0], depth, &b[0, 0], &c[top, 0], cols, 0)
    return result


def cross(
    const floating[:, ::1] a, const floating[:, ::1] b, int threads, int isa, bint symmetric=False,
):
    """a.T @ b for tall a and b, as float64. `symmetric` halves the work when the result is."""
    cdef Py_ssize_t depth = a.shape[0], rows = a.shape[1], cols = b.shape[1]
    cdef Py_ssize_t task, part, start, top, left, i, j
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    cdef int flags = GI_TRANSPOSE_A | (GI_UPPER if symmetric else 0)
    # The parts follow from the shape alone, and together are far smaller than the input.
    cdef Py_ssize_t parts = depth // max(256, 4 * rows * cols // max(rows + cols, 1))
    parts = max(1, min(<Py_ssize_t>MOST_PARTS, parts - parts % 2))
    partial = np.empty((parts, rows, cols), np.float64 if floating is double else np.float32)
    result = np.empty((rows, cols))
    cdef floating[:, :, ::1] sums = partial
    cdef double[:, ::1] total = result
    if rows * cols * depth < PARALLEL_WORK:
        threads = 1
    # Where the parts are few, the rows of each are shared out too.
    cdef Py_ssize_t band = BAND // 2 if parts < MOST_PARTS else max(rows, 1)
    cdef Py_ssize_t bands = (rows + band - 1) // band
    with nogil:
        for task in prange(bands * parts, num_threads=threads, schedule="dynamic"):
            part, top = task % parts, task // parts * band
            start, left = depth * part // parts, top if symmetric else 0
            _product(
                dense, min(band, rows - top), cols - left, depth * (part + 1) // parts - start,
                &a[start, top], rows, &b[start, left], &sums[part, top, left], cols, flags)
        if parts * rows * cols < PARALLEL_WORK // 16:
            threads = 1
        for i in prange(rows, num_threads=threads, schedule="dynamic"):
            left = i if symmetric else 0
            for j in range(left, cols):
                total[i, j] = sums[0, i, j]
            for part in range(1, parts):
                for j in range(left, cols):
                    total[i, j] += sums[part, i, j]
        for i in prange(rows if symmetric else 0, num_threads=threads, schedule="guided"):
            for j in range(i):
                total[i, j] = total[j, i]
    return result


def orthonormal(tall, int threads, int isa):
    """Orthonormal columns whose first k span the first k of `tall`, as the Q of its QR.

    Cholesky QR, done twice, is all products. Columns too near dependence are left to Householder.
    """
    basis = tall = np.ascontiguousarray(tall)
    for again in range(2):
        gram = cross(basis, basis, threads, isa, True)
        factor = inverse_factor(gram, isa)
        if factor is None or (again and not np.linalg.norm(gram - np.eye(len(gram))) < 0.01):
            return np.ascontiguousarray(np.linalg.qr(tall)[0])
        basis = product(basis, factor, threads, isa)
    return basis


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


def precision_factors(
    const float[:, ::1] upper, const float[::1] diagonal, float[:, ::1] factor,
    float[:, ::1] transposed, int isa,
):
    """Write `inverse_factor` and its transpose into rows of zeros, for the matrix that has this
    upper triangle but that diagonal. Returns its inverse's diagonal, or None as that does."""
    cdef Py_ssize_t n = upper.shape[0], stride = factor.shape[1], top, i, j
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    cdef float *u = &transposed[0, 0]
    cdef float *f = &factor[0, 0]
    result = np.empty(n, np.float32)
    cdef float[::1] sums = result
    for i in range(n):
        memcpy(u + i * stride + i, &upper[i, i], (n - i) * sizeof(float))
        u[i * stride + i] = diagonal[i]
    if dense.cholesky_f32(n, 0, u, stride):
        memset(u, 0, n * stride * sizeof(float))
        return None
    dense.invert_triangle_f32(n, u, stride, f, stride)
    for i in range(n):
        memset(u + i * stride + i, 0, (n - i) * sizeof(float))
        sums[i] = dense.dot_f32(n - i, f + i * stride + i, f + i * stride + i)
    for top in range(0, n, 16):
        for j in range(top, n):
            for i in range(top, min(top + 16, n)):
                u[j * stride + i] = f[i * stride + j]
    return result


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
