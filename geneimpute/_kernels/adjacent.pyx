"""The threaded loop over stretches of csrc/adjacent.h."""

from cython.parallel cimport prange, threadid

import numpy as np

cdef extern from "adjacent.h" nogil:
    enum:
        GI_ADJACENT_ESTIMATES

    ctypedef struct gi_stretch:
        Py_ssize_t genes, columns
        const double *rows
        float *residuals
        const double *spreads
        const double *variances
        float *estimates

    ctypedef struct gi_adjacent_kernels:
        void estimate(const gi_stretch *stretch, float *scratch) nogil

    const gi_adjacent_kernels *gi_adjacent(int isa)


def estimate(rows, found, float[:, ::1] residuals, const Py_ssize_t[::1] edges, int threads, int isa):
    """Gaps x estimates. Stretch s is rows edges[s] to edges[s + 1] - 1."""
    cdef const double[:, ::1] values = rows.values
    cdef const Py_ssize_t[::1] first_gap = rows.first_gap
    cdef const double[::1] spreads = found.spreads, variances = found.variances
    cdef const gi_adjacent_kernels *kernels = gi_adjacent(isa)
    cdef Py_ssize_t m = values.shape[1], s, top
    result = np.empty((variances.shape[0], GI_ADJACENT_ESTIMATES), np.float32)
    cdef float[:, ::1] estimates = result
    cdef float[:, ::1] scratch = np.empty((threads, (np.diff(edges).max() + 1) * (m + 1)), np.float32)
    for s in prange(edges.shape[0] - 1, nogil=True, schedule="dynamic", num_threads=threads):
        top = edges[s]
        _estimate(
            kernels, edges[s + 1] - top, m, &values[top, 0], &residuals[top, 0], &spreads[top],
            &variances[first_gap[top]], &estimates[first_gap[top], 0], &scratch[threadid(), 0])
    return result


cdef inline void _estimate(
    const gi_adjacent_kernels *kernels, Py_ssize_t genes, Py_ssize_t columns, const double *rows,
    float *residuals, const double *spreads, const double *variances, float *estimates,
    float *scratch,
) noexcept nogil:
    cdef gi_stretch stretch = gi_stretch(
        genes, columns, rows, residuals, spreads, variances, estimates)
    kernels.estimate(&stretch, scratch)
