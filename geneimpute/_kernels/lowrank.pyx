"""Refill gaps under a low-rank model; csrc/lowrank.h has the mathematics.

A batch is a row of (first gene, genes, gaps in each, offset into `gaps`). Part p of `parts` takes
every parts-th batch and has its own sums, so that threads never change the rounding.
"""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from .dense cimport gi_dense, gi_dense_kernels

import numpy as np

from ..arrays import aligned_empty

cdef extern from "lowrank.h" nogil:
    enum:
        GI_LOWRANK_BATCH

    ctypedef struct gi_gapped_genes:
        double *values
        const int32_t *gaps
        Py_ssize_t count, samples, gap_count

    ctypedef struct gi_lowrank_kernels:
        double solve_for_gaps(
            const gi_gapped_genes *genes, const double *p, double noise, double *moments,
            double *scratch) nogil
        double solve_for_scores(
            const gi_gapped_genes *genes, Py_ssize_t rank, const double *w, const double *k,
            double noise, double *scores, double *moments, double *scratch) nogil

    const gi_lowrank_kernels *gi_lowrank(int isa)

cdef enum:
    PARALLEL_CELLS = 1 << 16  # below this, waking threads costs more than it saves

BATCH = GI_LOWRANK_BATCH


def deviations(
    const double[:, ::1] values, const Py_ssize_t[::1] order, const Py_ssize_t[::1] offsets,
    const double[::1] gene_centres, const double[::1] sample_centres, double factor, int threads,
):
    """The rows in `order`, centred and scaled, with zeros in the gaps; and the gaps' columns.

    Those of row i run from offsets[i] to offsets[i + 1].
    """
    cdef Py_ssize_t n = order.shape[0], m = values.shape[1], row, column, found
    cdef double value, centre
    cdef const double *source
    result, columns = aligned_empty((n, m), np.float64), np.empty(offsets[n] + 1, np.int32)
    cdef double[:, ::1] out = result
    cdef int32_t[::1] gaps = columns
    for row in prange(n, nogil=True, num_threads=threads if n * m >= PARALLEL_CELLS else 1):
        source, centre, found = &values[order[row], 0], gene_centres[order[row]], offsets[row]
        for column in range(m):
            value = (source[column] - centre - sample_centres[column]) * factor
            out[row, column] = value if value == value else 0
        column = 0
        while found < offsets[row + 1]:
            gaps[found] = column
            found = found + (source[column] != source[column])
            column = column + 1
    return result, columns


def fitted(
    const double[:, ::1] values, const Py_ssize_t[::1] order, const Py_ssize_t[::1] offsets,
    const int32_t[::1] gaps, const double[::1] gene_centres, const double[::1] sample_centres,
    const double[:, ::1] scores, const double[:, ::1] loadings, int threads, int isa,
):
    """A copy of `values` with centres + scores @ loadings.T in the gaps. `scores` is in `order`."""
    cdef Py_ssize_t n = order.shape[0], m = values.shape[1], rank = scores.shape[1], row, gene, at
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    result = np.empty((n, m))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t[::1] row_of = np.empty(n, np.intp)
    if n * m < PARALLEL_CELLS:
        threads = 1
    with nogil:
        for row in prange(n, num_threads=threads):
            row_of[order[row]] = row
        for gene in prange(n, num_threads=threads):
            row = row_of[gene]
            memcpy(&out[gene, 0], &values[gene, 0], m * sizeof(double))
            for at in range(offsets[row], offsets[row + 1]):
                out[gene, gaps[at]] = gene_centres[gene] + sample_centres[gaps[at]] + dense.dot_f64(
                    rank, &scores[row, 0], &loadings[gaps[at], 0])
    return result


cdef inline gi_gapped_genes _batch(
    double *values, Py_ssize_t samples, const int32_t *gaps, const Py_ssize_t *batch,
) noexcept nogil:
    cdef gi_gapped_genes genes
    genes.values, genes.gaps = values + batch[0] * samples, gaps + batch[3]
    genes.count, genes.samples, genes.gap_count = batch[1], samples, batch[2]
    return genes


def solve_for_gaps(
    double[:, ::1] values, const int32_t[::1] gaps, const Py_ssize_t[:, ::1] batches,
    const double[:, ::1] p, double noise, double[:, :, ::1] moments, double[::1] changes,
    Py_ssize_t start, Py_ssize_t stop, int threads, int isa,
):
    """Run parts start to stop. The batches are in ascending order of gaps."""
    cdef const gi_lowrank_kernels *kernels = gi_lowrank(isa)
    cdef Py_ssize_t parts = changes.shape[0], count = batches.shape[0], part, batch
    cdef Py_ssize_t size = GI_LOWRANK_BATCH * (batches[count - 1, 2] + 3) ** 2
    cdef bint with_moments = moments is not None
    cdef gi_gapped_genes genes
    cdef double change
    threads = min(threads, stop - start)
    cdef double[:, ::1] scratch = aligned_empty((threads, size), np.float64)
    for part in prange(start, stop, nogil=True, num_threads=threads, schedule="dynamic"):
        change, batch = 0, part
        while batch < count:
            genes = _batch(&values[0, 0], values.shape[1], &gaps[0], &batches[batch, 0])
            change = change + kernels.solve_for_gaps(
                &genes, &p[0, 0], noise, &moments[part, 0, 0] if with_moments else NULL,
                &scratch[threadid(), 0])
            batch = batch + parts
        changes[part] = change


def solve_for_scores(
    double[:, ::1] values, const int32_t[::1] gaps, const Py_ssize_t[:, ::1] batches,
    const double[:, ::1] w, const double[:, ::1] k, double[:, ::1] scores, double noise,
    double[:, :, ::1] moments, double[::1] changes, Py_ssize_t start, Py_ssize_t stop, int threads,
    int isa,
):
    """Run parts start to stop. The first row of `scores` is that of the first batch."""
    cdef const gi_lowrank_kernels *kernels = gi_lowrank(isa)
    cdef Py_ssize_t parts = changes.shape[0], count = batches.shape[0], part, batch
    cdef Py_ssize_t rank = w.shape[1], most = batches[count - 1, 2]
    cdef bint with_moments = moments is not None
    cdef gi_gapped_genes genes
    cdef double change
    threads = min(threads, stop - start)
    cdef double[:, ::1] scratch = np.zeros((threads, rank * (2 * most + 3 * rank) + most + 8))
    for part in prange(start, stop, nogil=True, num_threads=threads, schedule="dynamic"):
        change, batch = 0, part
        while batch < count:
            genes = _batch(&values[0, 0], values.shape[1], &gaps[0], &batches[batch, 0])
            change = change + kernels.solve_for_scores(
                &genes, rank, &w[0, 0], &k[0, 0], noise,
                &scores[batches[batch, 0] - batches[0, 0], 0],
                &moments[part, 0, 0] if with_moments else NULL, &scratch[threadid(), 0])
            batch = batch + parts
        changes[part] = change
