"""One-pass summaries of a matrix with gaps, and the last pass over a filled one."""

from cython.parallel cimport prange
from libc.math cimport INFINITY

import numpy as np

cdef extern from "cells.h" nogil:
    ctypedef struct gi_row_summary:
        double sum, lowest, highest
        Py_ssize_t count

    ctypedef struct gi_cells_kernels:
        gi_row_summary survey(Py_ssize_t n, const double *row, double *sums, double *counts) nogil
        Py_ssize_t finish(
            Py_ssize_t n, const double *row, double *filled, double lowest, double highest) nogil

    const gi_cells_kernels *gi_cells(int isa)

cdef enum:
    PARALLEL_CELLS = 1 << 16  # below this, waking threads costs more than it saves


def survey(const double[:, ::1] values, int threads, int isa):
    """Observed sums and counts by row, the same by column, and the lowest and highest value."""
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1], part, row
    # The parts follow from the shape alone, so that threads do not change the rounding.
    cdef Py_ssize_t parts = max(1, min(64, n // 256))
    cdef const gi_cells_kernels *kernels = gi_cells(isa)
    cdef gi_row_summary summary
    row_sums, row_counts = np.empty(n), np.empty(n, np.intp)
    # Each part's sums, counts and range, padded so that no two parts share a cache line.
    partial = np.zeros((parts, 2 * m + 10))
    partial[:, 2 * m], partial[:, 2 * m + 1] = INFINITY, -INFINITY
    cdef double[::1] sums = row_sums
    cdef Py_ssize_t[::1] counts = row_counts
    cdef double[:, ::1] own = partial
    if n * m < PARALLEL_CELLS:
        threads = 1
    for part in prange(parts, nogil=True, num_threads=threads):
        for row in range(n * part // parts, n * (part + 1) // parts):
            summary = kernels.survey(m, &values[row, 0], &own[part, 0], &own[part, m])
            sums[row] = summary.sum
            counts[row] = summary.count
            own[part, 2 * m] = min(own[part, 2 * m], summary.lowest)
            own[part, 2 * m + 1] = max(own[part, 2 * m + 1], summary.highest)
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
