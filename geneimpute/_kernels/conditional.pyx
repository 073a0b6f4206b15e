"""Threaded loops that condition a normal on each gene's observed cells."""

from cython.parallel cimport prange, threadid

from .detection cimport detection_of, gi_detection

import numpy as np

from ..arrays import aligned_empty

cdef extern from "conditional.h" nogil:
    ctypedef struct gi_normal:
        Py_ssize_t columns
        const double *mean
        const double *precision
        double deflation, tail, spread_prior
        gi_detection detection

    ctypedef struct gi_genes:
        const double *rows
        float *censored
        const Py_ssize_t *first_gap
        double *fills
        double *variances
        double *before_tilt
        double *noise
        float *deviations
        double *spreads

    ctypedef struct gi_moments:
        double *scatter
        double *uncertainty
        double *total
        double *weight

    ctypedef struct gi_conditional_kernels:
        Py_ssize_t scratch_size(Py_ssize_t columns, Py_ssize_t most_gaps) nogil
        void condition(
            const gi_normal *normal, const gi_genes *genes, Py_ssize_t start, Py_ssize_t stop,
            const gi_moments *sums, double *scratch) nogil
        void tilt(
            const gi_detection *detection, double limit, float *censored, double *mean,
            double *variance) nogil

    const gi_conditional_kernels *gi_conditional(int isa)


cdef class Conditioner:
    """One pass of csrc/conditional.h over some rows, which `run` does a range at a time.

    `normal`, `rows` and `out` are the objects of geneimpute.normal. If `sums` has rows, each gathers
    the moments of one part of the genes: scatter, uncertainty, total and weight, flattened.
    """

    cdef gi_normal normal
    cdef gi_genes genes
    cdef const gi_conditional_kernels *kernels
    cdef double[:, ::1] scratch, sums
    cdef int threads
    cdef object owned

    def __init__(self, normal, rows, detection, out, double[:, ::1] sums, int threads, int isa):
        cdef const double[::1] mean = normal.mean
        cdef const double[:, ::1] precision = normal.precision, values = rows.values
        cdef float[::1] censored = out.censored
        cdef const Py_ssize_t[::1] first_gap = rows.first_gap
        cdef double[::1] fills = out.fills, variances = out.variances, spreads = out.spreads
        cdef double[::1] noise = out.noise
        cdef double[:, ::1] before_tilt = out.before_tilt
        cdef float[:, ::1] deviations = out.deviations
        self.owned = normal, rows, detection, out
        self.normal = gi_normal(
            mean.shape[0], &mean[0], &precision[0, 0], normal.deflation, normal.tail,
            normal.spread_prior, detection_of(detection))
        self.genes = gi_genes(
            &values[0, 0], NULL, &first_gap[0], &fills[0], &variances[0], NULL, NULL, NULL,
            &spreads[0])
        if censored is not None:
            self.genes.censored = &censored[0]
        if before_tilt is not None:
            self.genes.before_tilt = &before_tilt[0, 0]
        if noise is not None:
            self.genes.noise = &noise[0]
        if deviations is not None:
            self.genes.deviations = &deviations[0, 0]
        self.kernels, self.sums, self.threads = gi_conditional(isa), sums, threads
        size = self.kernels.scratch_size(mean.shape[0], rows.most_gaps)
        self.scratch = aligned_empty((threads, (size + 7) // 8 * 8), np.float64)

    def run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t tile):
        """Tiles start..stop - 1. Tile t goes to part t modulo their number, which divides start."""
        cdef Py_ssize_t n = len(self.owned[1].values), m = self.normal.columns, part, t
        cdef Py_ssize_t parts = self.sums.shape[0] or stop - start
        cdef gi_moments own
        for part in prange(parts, nogil=True, schedule="dynamic", num_threads=self.threads):
            own = _moments(&self.sums[part, 0] if self.sums.shape[0] else &self.scratch[0, 0], m)
            t = start + part
            while t < stop:
                self.kernels.condition(
                    &self.normal, &self.genes, t * tile, min(n, (t + 1) * tile),
                    &own if self.sums.shape[0] else NULL, &self.scratch[threadid(), 0])
                t = t + parts


cdef inline gi_moments _moments(double *flat, Py_ssize_t m) noexcept nogil:
    cdef gi_moments sums
    sums.scatter, sums.uncertainty = flat, flat + m * m
    sums.total, sums.weight = flat + 2 * m * m, flat + 2 * m * m + m
    return sums


def tilt(
    detection, const double[::1] limits, float[::1] censored, double[::1] means,
    double[::1] variances, int threads, int isa,
):
    """Replace independent means and variances by those given that each value was missed."""
    cdef gi_detection model = detection_of(detection)
    cdef const gi_conditional_kernels *kernels = gi_conditional(isa)
    cdef Py_ssize_t i
    for i in prange(means.shape[0], nogil=True, num_threads=threads):
        kernels.tilt(&model, limits[i], &censored[i], &means[i], &variances[i])
