"""Rows on the model's scale: take them from a matrix, list their gaps, and put the fills back."""

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np

cdef extern from "scale.h" nogil:
    ctypedef struct gi_scaling:
        double per_cofactor, centre, per_unit, farthest

    ctypedef struct gi_scale_kernels:
        void transform(
            const gi_scaling *scaling, Py_ssize_t count, const double *values, float *out) nogil

    const gi_scale_kernels *gi_scale(int isa)

cdef extern from * nogil:
    int __builtin_ctzll(uint64_t)

ctypedef fused integral:
    int32_t
    int64_t

cdef enum:
    BAND = 16  # rows for each task, so that a transposed matrix is read in whole cache lines


def scaled(
    const floating[:, :] values, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns, scale,
    double farthest, int threads, int isa,
):
    """Those rows and columns of a matrix of any layout, on the scale, in float32."""
    cdef Py_ssize_t n = rows.shape[0], m = columns.shape[0], top, count, i, j
    cdef gi_scaling scaling = gi_scaling(
        1 / scale.cofactor if scale.cofactor else 0, scale.centre, 1 / scale.unit, farthest)
    cdef const gi_scale_kernels *kernels = gi_scale(isa)
    cdef double[:, ::1] scratch = np.zeros((threads, BAND * m + 16))
    cdef double *cells
    result = np.empty((n, m), np.float32)
    cdef float[:, ::1] out = result
    for top in prange(0, n, BAND, nogil=True, num_threads=threads):
        count, cells = min(<Py_ssize_t>BAND, n - top), &scratch[threadid(), 0]
        for i in range(count):
            for j in range(m):
                cells[i * m + j] = values[rows[top + i], columns[j]]
        kernels.transform(&scaling, count * m, cells, &out[top, 0])
    return result


def gap_bits(const float[:, ::1] values, const double[::1] weights, int threads):
    """A bit for each NaN, in whole words by row; their number; and the rest's weighted sum."""
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1], i, word, j, count
    cdef uint64_t bits, gap
    cdef double total
    results = np.empty((n, (m + 63) // 64), np.uint64), np.empty(n, np.intp), np.empty(n)
    cdef uint64_t[:, ::1] missing = results[0]
    cdef Py_ssize_t[::1] counts = results[1]
    cdef double[::1] totals = results[2]
    for i in prange(n, nogil=True, num_threads=threads):
        count, total = 0, 0
        for word in range(missing.shape[1]):
            bits = 0
            for j in range(min(<Py_ssize_t>64, m - 64 * word)):
                gap = values[i, 64 * word + j] != values[i, 64 * word + j]
                bits, count = bits | gap << j, count + gap
                total = total + weights[64 * word + j] * (0 if gap else values[i, 64 * word + j])
            missing[i, word] = bits
        counts[i], totals[i] = count, total
    return results


def gap_columns(
    const uint64_t[:, ::1] missing, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] starts,
    int threads,
):
    """Of the gaps of `rows`, which begin at `starts`."""
    cdef Py_ssize_t i, word, at
    cdef uint64_t bits
    result = np.empty(starts[rows.shape[0]], np.int32)
    cdef int32_t[::1] columns = result
    for i in prange(rows.shape[0], nogil=True, num_threads=threads):
        at = starts[i]
        for word in range(missing.shape[1]):
            bits = missing[rows[i], word]
            while bits:
                columns[at] = 64 * word + __builtin_ctzll(bits)
                bits, at = bits & (bits - 1), at + 1
    return result


def at_gaps(
    const float[:, ::1] values, const uint64_t[:, ::1] missing, const Py_ssize_t[::1] first,
    int threads,
):
    cdef Py_ssize_t i, word, at
    cdef uint64_t bits
    result = np.empty(first[values.shape[0]], np.float32)
    cdef float[::1] cells = result
    for i in prange(values.shape[0], nogil=True, num_threads=threads):
        at = first[i]
        for word in range(missing.shape[1]):
            bits = missing[i, word]
            while bits:
                cells[at] = values[i, 64 * word + __builtin_ctzll(bits)]
                bits, at = bits & (bits - 1), at + 1
    return result


def put(
    floating[:, :] out, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns,
    const double[::1] fills, int threads,
):
    """Write each fill that is a number into its cell, unless that holds a value. Marks those."""
    cdef Py_ssize_t i
    result = np.zeros(fills.shape[0], bool)
    cdef uint8_t[::1] written = result.view(np.uint8)
    for i in prange(fills.shape[0], nogil=True, num_threads=threads):
        if isnan(out[rows[i], columns[i]]) and not isnan(fills[i]):
            out[rows[i], columns[i]], written[i] = fills[i], True
    return result


def looked_up(const float[::1] table, const integral[::1] places, int threads):
    """table[places]"""
    cdef Py_ssize_t i
    result = np.empty(places.shape[0], np.float32)
    cdef float[::1] found = result
    for i in prange(places.shape[0], nogil=True, num_threads=threads):
        found[i] = table[places[i]]
    return result
