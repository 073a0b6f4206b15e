"""One-pass summaries of a matrix with gaps, and the last pass over a filled one."""

from cython cimport floating
from cython.parallel cimport prange

import numpy as np

cdef extern from "cells.h" nogil:
    ctypedef struct gi_extremes:
        double lowest, highest
        bint signalling

    ctypedef struct gi_cells_kernels:
        gi_extremes extremes_vf(Py_ssize_t n, const float *cells) nogil
        gi_extremes extremes_vd(Py_ssize_t n, const double *cells) nogil
        void survey(
            Py_ssize_t rows, Py_ssize_t n, const double *values, double *row_sums,
            Py_ssize_t *row_counts, double *column_sums, double *column_counts, double *range) nogil
        void fill_rows(
            Py_ssize_t rows, Py_ssize_t n, const double *values, const double *levels,
            double *filled) nogil
        Py_ssize_t finish(
            Py_ssize_t n, const double *row, double *filled, double lowest, double highest) nogil

    const gi_cells_kernels *gi_cells(int isa)

cdef enum:
    PARALLEL_CELLS = 1 << 16  # below this, waking threads costs more than it saves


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


def survey(const double[:, ::1] values, int threads, int isa):
    """Observed sums and counts by row, the same by column, and the lowest and highest value."""
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1], part, top
    # The parts follow from the shape alone, so that threads do not change the rounding.
    cdef Py_ssize_t parts = max(1, min(64, n // 256))
    cdef const gi_cells_kernels *kernels = gi_cells(isa)
    row_sums, row_counts = np.empty(n), np.empty(n, np.intp)
    # Each part's sums, counts and range, padded so that no two parts share a cache line.
    partial = np.zeros((parts, 2 * m + 10))
    cdef double[::1] sums = row_sums
    cdef Py_ssize_t[::1] counts = row_counts
    cdef double[:, ::1] own = partial
    if n * m < PARALLEL_CELLS:
        threads = 1
    for part in prange(parts, nogil=True, num_threads=threads):
        top = n * part // parts
        kernels.survey(
            n * (part + 1) // parts - top, m, &values[top, 0], &sums[top], &counts[top],
            &own[part, 0], &own[part, m], &own[part, 2 * m])
    totals = partial[:, : 2 * m].sum(axis=0)
    return (
        row_sums, row_counts, totals[:m], totals[m:].astype(np.intp),
        float(partial[:, 2 * m].min()), float(partial[:, 2 * m + 1].max()),
    )


def finish(
    const double[:, ::1] values, double[:, ::1] filled, double lowest, double highest,
    int threads, int isa,
):
    """Clamp the fills and restore the observed cells. Returns the number of gaps still NaN."""
    cdef Py_ssize_t size = values.shape[0] * values.shape[1], start, unfilled = 0
    cdef const gi_cells_kernels *kernels = gi_cells(isa)
    if size < PARALLEL_CELLS:
        threads = 1
    for start in prange(0, size, 4096, nogil=True, num_threads=threads):
        unfilled += kernels.finish(
            min(4096, size - start), &values[0, 0] + start, &filled[0, 0] + start, lowest, highest)
    return unfilled


def fill_rows(const double[:, ::1] values, const double[::1] levels, int threads, int isa):
    """A copy with each row's level in its gaps."""
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1], part, top
    cdef const gi_cells_kernels *kernels = gi_cells(isa)
    result = np.empty((n, m))
    cdef double[:, ::1] filled = result
    if n * m < PARALLEL_CELLS:
        threads = 1
    for part in prange(threads, nogil=True, num_threads=threads):
        top = n * part // threads
        kernels.fill_rows(
            n * (part + 1) // threads - top, m, &values[top, 0], &levels[top], &filled[top, 0])
    return result
