"""One-pass summaries of a matrix with gaps, and the last pass over a filled one."""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

import numpy as np

cdef extern from "cells.h" nogil:
    ctypedef struct gi_extremes:
        double lowest, highest
        bint signalling

    ctypedef struct gi_tallies:
        double *row_means
        double *column_sums
        int64_t *row_counts
        int64_t *column_counts

    ctypedef struct gi_cells_kernels:
        gi_extremes extremes_vf(Py_ssize_t count, const float *cells) nogil
        gi_extremes extremes_vd(Py_ssize_t count, const double *cells) nogil
        void column_ranges_vf(
            Py_ssize_t rows, Py_ssize_t columns, const float *values, float *ranges) nogil
        void column_ranges_vd(
            Py_ssize_t rows, Py_ssize_t columns, const double *values, double *ranges) nogil
        gi_extremes survey(
            Py_ssize_t rows, Py_ssize_t columns, const double *values, gi_tallies out) nogil
        void row_squares(
            Py_ssize_t rows, Py_ssize_t columns, const double *values, const double *centres,
            double *squares) nogil
        void column_squares(
            Py_ssize_t rows, Py_ssize_t columns, const double *values, const double *centres,
            double *squares) nogil
        Py_ssize_t finish(
            Py_ssize_t count, const double *cells, double *filled, double lowest,
            double highest) nogil
        void fill_rows(
            Py_ssize_t rows, Py_ssize_t columns, const double *values, const double *levels,
            double *filled) nogil

    const gi_cells_kernels *gi_cells(int isa)

cdef enum:
    PARALLEL_CELLS = 1 << 16  # below this, waking threads costs more than it saves
    MOST_PARTS = 64
    PART_ROWS = 256  # at least, so that adding up the parts costs little
    LINE = 8  # doubles in a cache line
    FINISH_CELLS = 4096
    COPY_TILE = 64  # columns

ctypedef fused other_floating:
    float
    double


cdef inline int _threads_for(const double[:, ::1] values, int threads) noexcept:
    return threads if values.shape[0] * values.shape[1] >= PARALLEL_CELLS else 1


cdef inline Py_ssize_t _parts(Py_ssize_t rows) noexcept:
    """For sums over rows. They follow from the shape, so threads do not change the rounding."""
    return max(1, min(<Py_ssize_t>MOST_PARTS, rows // PART_ROWS))


def extremes(cells, int isa):
    """The lowest and highest of a float32 or float64 vector, and whether a NaN in it signals."""
    cdef gi_extremes found = (
        _extremes[float](cells, isa) if cells.itemsize == 4 else _extremes[double](cells, isa))
    return found.lowest, found.highest, found.signalling


cdef gi_extremes _extremes(const floating[::1] cells, int isa) noexcept:
    with nogil:
        if floating is float:
            return gi_cells(isa).extremes_vf(cells.shape[0], &cells[0])
        else:
            return gi_cells(isa).extremes_vd(cells.shape[0], &cells[0])


def column_ranges(values, int isa):
    """Each column's lowest and highest cell (+inf and -inf if none), and whether it holds a 1."""
    ranges = np.empty((3, values.shape[1]), values.dtype)
    ranges.T[:] = INFINITY, -INFINITY, 0
    if values.itemsize == 4:
        _column_ranges[float](values, ranges, isa)
    else:
        _column_ranges[double](values, ranges, isa)
    return ranges[0], ranges[1], ranges[2] == 1


cdef void _column_ranges(const floating[:, ::1] values, floating[:, ::1] ranges, int isa) noexcept:
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1]
    with nogil:
        if floating is float:
            gi_cells(isa).column_ranges_vf(n, m, &values[0, 0], &ranges[0, 0])
        else:
            gi_cells(isa).column_ranges_vd(n, m, &values[0, 0], &ranges[0, 0])


def survey(const double[:, ::1] values, int threads, int isa):
    """Observed means and counts by row, sums and counts by column, and the lowest and highest."""
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1], parts = _parts(n), part, top, j
    cdef const gi_cells_kernels *kernels = gi_cells(isa)
    row_means, row_counts = np.empty(n), np.empty(n, np.intp)
    column_sums, column_counts = np.zeros(m), np.zeros(m, np.intp)
    cdef double[::1] means = row_means, sums = column_sums
    cdef int64_t[::1] by_row = row_counts, by_column = column_counts
    # Each part's sums and then its counts, on cache lines of their own.
    cdef Py_ssize_t width = (m + LINE - 1) // LINE * LINE
    cdef double[::1] space = np.zeros(2 * width * parts + LINE)
    cdef double *own = &space[-(<size_t>&space[0] // sizeof(double)) % LINE]
    cdef gi_extremes found[MOST_PARTS]
    threads = _threads_for(values, threads)
    for part in prange(parts, nogil=True, num_threads=threads):
        top = n * part // parts
        found[part] = kernels.survey(
            n * (part + 1) // parts - top, m, &values[top, 0],
            _tallies(&means[top], &by_row[top], own + 2 * width * part, width))
    cdef gi_extremes whole = found[0]
    for part in range(parts):
        for j in range(m):
            sums[j] += own[2 * width * part + j]
            by_column[j] += (<int64_t *>own)[2 * width * part + width + j]
        whole.lowest = min(whole.lowest, found[part].lowest)
        whole.highest = max(whole.highest, found[part].highest)
    return row_means, row_counts, column_sums, column_counts, whole.lowest, whole.highest


cdef inline gi_tallies _tallies(
    double *means, int64_t *counts, double *columns, Py_ssize_t width
) noexcept nogil:
    cdef gi_tallies out
    out.row_means, out.row_counts = means, counts
    out.column_sums, out.column_counts = columns, <int64_t *>(columns + width)
    return out


def squares(const double[:, ::1] values, const double[::1] centres, int axis, int threads, int isa):
    """The observed cells' squared deviations from their line's centre, summed along `axis`."""
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1], parts = _parts(n), part, top, rows
    cdef const gi_cells_kernels *kernels = gi_cells(isa)
    result = np.empty((1, n)) if axis else np.zeros((parts, m + LINE))
    cdef double[:, ::1] sums = result
    threads = _threads_for(values, threads)
    for part in prange(parts, nogil=True, num_threads=threads):
        top = n * part // parts
        rows = n * (part + 1) // parts - top
        if axis:
            kernels.row_squares(rows, m, &values[top, 0], &centres[top], &sums[0, top])
        else:
            kernels.column_squares(rows, m, &values[top, 0], &centres[0], &sums[part, 0])
    return result[0] if axis else result[:, :m].sum(axis=0)


def finish(
    const double[:, ::1] values, double[:, ::1] filled, double lowest, double highest,
    int threads, int isa,
):
    """Clamp the fills and restore the observed cells. Returns the number of gaps still NaN."""
    cdef Py_ssize_t size = values.shape[0] * values.shape[1], start, unfilled = 0
    cdef const gi_cells_kernels *kernels = gi_cells(isa)
    threads = _threads_for(values, threads)
    for start in prange(0, size, FINISH_CELLS, nogil=True, num_threads=threads):
        unfilled += kernels.finish(
            min(<Py_ssize_t>FINISH_CELLS, size - start), &values[0, 0] + start,
            &filled[0, 0] + start, lowest, highest)
    return unfilled


def average_ranks(const double[:, ::1] values):
    """Each cell's rank in its row, from 1. Ties share their mean rank, and gaps stay gaps."""
    # NumPy's vectorised sort takes no NaN.
    cdef Py_ssize_t[:, ::1] order = np.fmin(values, INFINITY).argsort(axis=1)
    cdef Py_ssize_t m = values.shape[1], row, first, stop, at
    cdef double value
    result = np.empty_like(values)
    cdef double[:, ::1] ranks = result
    with nogil:
        for row in range(values.shape[0]):
            first = 0
            while first < m:
                value, stop = values[row, order[row, first]], first + 1
                while stop < m and values[row, order[row, stop]] == value:
                    stop += 1
                for at in range(first, stop):
                    ranks[row, order[row, at]] = (first + stop + 1) / 2.0 if value == value else value
                first = stop
    return result


def copied(values, int threads, dtype=None):
    """A C-contiguous copy of float32 or float64 in any layout, perhaps as the other type.

    Its new pages cost more than the copying, and threads share that out.
    """
    result = np.empty(values.shape, dtype or values.dtype)
    _copy(values, result, threads if result.size >= PARALLEL_CELLS else 1)
    return result


def _copy(const floating[:, :] values, other_floating[:, ::1] out, int threads):
    cdef Py_ssize_t n = out.shape[0], m = out.shape[1], task, top, first, strip, left, i, j
    # Down a transposed matrix, a narrow strip reads and writes whole cache lines.
    cdef bint by_rows = values.strides[1] <= <Py_ssize_t>sizeof(floating)
    cdef Py_ssize_t width = max(m, 1) if by_rows else COPY_TILE, step = width if by_rows else LINE
    cdef Py_ssize_t height = PARALLEL_CELLS // 4 // width + 1, across = (m + width - 1) // width
    for task in prange((n + height - 1) // height * across, nogil=True, num_threads=threads):
        top, first = task // across * height, task % across * width
        for strip in range(width // step):
            left = first + strip * step
            for i in range(top, min(top + height, n)):
                for j in range(left, min(left + step, m)):
                    out[i, j] = values[i, j]


def fill_rows(const double[:, ::1] values, const double[::1] levels, int threads, int isa):
    """A copy with each row's level in its gaps."""
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1], part, top
    cdef const gi_cells_kernels *kernels = gi_cells(isa)
    result = np.empty((n, m))
    cdef double[:, ::1] filled = result
    threads = _threads_for(values, threads)
    for part in prange(threads, nogil=True, num_threads=threads):
        top = n * part // threads
        kernels.fill_rows(
            n * (part + 1) // threads - top, m, &values[top, 0], &levels[top], &filled[top, 0])
    return result
