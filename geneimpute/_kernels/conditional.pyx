"""The threaded loops of csrc/conditional.h. They take the objects of imputation/gaussian."""

from cython.parallel cimport prange, threadid

from .dense cimport GI_ACCUMULATE, GI_TRANSPOSE_A, GI_UPPER, gi_dense, gi_dense_kernels
from .precision cimport GI_GENE_TILE, gi_precision, gi_rows, precision_of, rows_of, singles

import numpy as np

from ..arrays import aligned_zeros

cdef extern from "conditional.h" nogil:
    enum:
        GI_TOTALS

    ctypedef struct gi_censoring:
        const float *limits
        const float *shares
        double softness, dropout
        float *precisions
        float *pulls
        float *means
        float *variances
        float *chances

    ctypedef struct gi_pass:
        gi_censoring censoring
        int rough
        float *variances
        float *weights
        float *spreads
        double stride, tail
        float *weighted
        float *scores

    ctypedef struct gi_sums:
        double *totals
        float *uncertainty
        float *squares

    ctypedef struct gi_conditional_kernels:
        Py_ssize_t scratch_size(const gi_precision *p) nogil
        void condition(
            const gi_precision *p, const gi_rows *rows, const gi_pass *pass_,
            const Py_ssize_t *genes, Py_ssize_t start, Py_ssize_t stop, const gi_sums *sums,
            float *scratch) nogil
        void respond(
            const gi_precision *p, const gi_rows *rows, const float *sites, Py_ssize_t gene,
            float *pulls, Py_ssize_t width, float reduction, float *scratch) nogil

    const gi_conditional_kernels *gi_conditional(int isa)

cdef enum:
    MOST_PARTS = 128  # of the genes, each with sums of its own
    SUM_CELLS = 1 << 19  # that the parts' square sums may take together
    STRIP = 48  # rows of the moments for each task


cdef class Pass:
    """Conditions rows on a normal, and for a step of EM gathers their moments.

    `genes` is their number in all. The sums are split by the shape alone, so that the thread
    count cannot change them.
    """

    cdef gi_precision p
    cdef gi_rows rows
    cdef gi_pass out
    cdef const gi_conditional_kernels *kernels
    cdef const gi_dense_kernels *dense
    cdef float[:, ::1] scratch, squares, weighted, scores
    cdef float[:, :, ::1] uncertainty, moments
    cdef double[:, ::1] totals
    cdef int threads
    cdef object owned

    def __init__(self, precision, rows, Py_ssize_t genes, bint rough, int threads, int isa):
        self.p, self.rows = precision_of(precision), rows_of(rows.values, rows.gaps)
        self.out.weights, self.out.stride, self.out.rough = singles(rows.weights), 1, rough
        self.out.variances, self.out.spreads = singles(rows.variances), singles(rows.spreads)
        if (c := rows.censoring) is not None:
            self.out.censoring = gi_censoring(
                singles(c.limits), singles(c.shares), c.softness, c.dropout, singles(c.precisions),
                singles(c.pulls), singles(c.means), singles(c.variances), singles(c.chances))
        self.kernels, self.dense, self.threads = gi_conditional(isa), gi_dense(isa), threads
        self.scratch = aligned_zeros((threads, self.kernels.scratch_size(&self.p)), np.float32)
        self.totals = np.zeros((min(MOST_PARTS, genes // GI_GENE_TILE + 1), 8))
        self.owned = precision, rows

    def gather(self, Py_ssize_t band, double stride, double tail):
        """Make it a step of EM, which `run` does up to `band` genes at a time."""
        cdef Py_ssize_t m = self.p.columns, parts = self.totals.shape[0]
        self.weighted = self.scores = aligned_zeros((band, self.p.stride), np.float32)
        if self.p.noise:
            self.scores = aligned_zeros((band, self.p.factor.stride), np.float32)
        self.out.stride, self.out.tail = stride, tail
        self.out.weighted, self.out.scores = &self.weighted[0, 0], &self.scores[0, 0]
        if self.p.matrix:
            parts = max(min(parts, SUM_CELLS // (m * self.p.stride)), 1)
            self.totals = self.totals[:parts]
        self.squares = np.zeros((parts, self.p.stride), np.float32)
        self.uncertainty = np.zeros((parts, 1 + m if self.p.matrix else 1, self.p.stride), "f4")
        parts = max(min(SUM_CELLS // (m * self.scores.shape[1]), band // 256, 32), 1)
        self.moments = aligned_zeros((parts, m + 1, self.scores.shape[1]), np.float32)

    def run(self, const Py_ssize_t[::1] genes):
        cdef Py_ssize_t n = genes.shape[0], parts = self.totals.shape[0], part, strips
        for part in prange(parts, nogil=True, schedule="dynamic", num_threads=self.threads):
            self._condition(&genes[0], n, part, threadid())
        if self.out.weighted:
            strips, parts = self.p.columns // STRIP + 1, self.moments.shape[0]
            for part in prange(
                strips * parts, nogil=True, schedule="dynamic", num_threads=self.threads
            ):
                self._accumulate(n, part % parts, part // parts * STRIP)

    cdef void _condition(
        self, const Py_ssize_t *genes, Py_ssize_t n, Py_ssize_t part, int thread,
    ) noexcept nogil:
        cdef gi_sums sums = gi_sums(&self.totals[part, 0], NULL, NULL)
        cdef Py_ssize_t top = part * GI_GENE_TILE
        if self.out.weighted:
            sums.uncertainty, sums.squares = &self.uncertainty[part, 0, 0], &self.squares[part, 0]
        while top < n:
            self.kernels.condition(
                &self.p, &self.rows, &self.out, genes, top, min(n, top + GI_GENE_TILE), &sums,
                &self.scratch[thread, 0])
            top += self.totals.shape[0] * GI_GENE_TILE

    cdef void _accumulate(self, Py_ssize_t n, Py_ssize_t part, Py_ssize_t top) noexcept nogil:
        cdef Py_ssize_t parts = self.moments.shape[0], first = n * part // parts
        cdef Py_ssize_t left = 0 if self.p.noise else top, width = self.scores.shape[1]
        self.dense.product_f32(
            min(<Py_ssize_t>STRIP, self.p.columns + 1 - top), self.p.factor.rank + 1 - left,
            n * (part + 1) // parts - first, 1, &self.weighted[first, top], self.p.stride,
            &self.scores[first, left], width, &self.moments[part, top, left], width,
            GI_ACCUMULATE | GI_TRANSPOSE_A | (0 if self.p.noise else GI_UPPER))

    def outcome(self):
        """The fills' mean squared move, in their variances, and the genes left unsettled."""
        moves, gaps, unsettled = np.sum(self.totals, axis=0)[:GI_TOTALS].tolist()
        return moves / gaps if gaps else np.inf, round(unsettled)

    def sums(self):
        """Of [row, 1]' [scores, 1] or, if full, its upper triangle with rows for scores; of the
        rows' squares; and of the gaps' covariances, as csrc/conditional.h holds them."""
        cdef Py_ssize_t m = self.p.columns
        return (
            np.add.reduce(self.moments)[:, : self.p.factor.rank + 1],
            np.add.reduce(self.squares, dtype=np.float64)[:m],
            np.add.reduce(self.uncertainty)[:, :m],
        )


def respond(
    precision, gaps, sites, const Py_ssize_t[::1] genes, const Py_ssize_t[::1] starts,
    float[:, ::1] pulls, float reduction, int threads, int isa,
):
    """Turn the pulls on the gaps of `genes`, which begin at `starts`, into the moves they cause."""
    cdef gi_precision p = precision_of(precision)
    cdef gi_rows rows = rows_of(None, gaps)
    cdef const float *precisions = singles(sites)
    cdef const gi_conditional_kernels *kernels = gi_conditional(isa)
    cdef float[:, ::1] scratch = aligned_zeros((threads, kernels.scratch_size(&p)), np.float32)
    cdef Py_ssize_t i
    for i in prange(
        genes.shape[0], nogil=True, schedule="dynamic", chunksize=16, num_threads=threads
    ):
        if starts[i + 1] > starts[i]:
            kernels.respond(
                &p, &rows, precisions, genes[i], &pulls[starts[i], 0], pulls.shape[1], reduction,
                &scratch[threadid(), 0])
