"""Genes standardised over some of the samples, with their extreme values pulled in."""

from cython cimport floating
from cython.parallel cimport prange, threadid

import numpy as np

from ..arrays import aligned_empty

cdef extern from "winsorise.h" nogil:
    enum:
        GI_SUMMARY_ROWS

    ctypedef struct gi_winsorise_kernels:
        void standardise(Py_ssize_t n, double *x, double limit, float *z, double *summary) nogil

    const gi_winsorise_kernels *gi_winsorise(int isa)

cdef enum:
    PARALLEL_CELLS = 1 << 16


def standardise(
    const floating[:, ::1] values, const Py_ssize_t[::1] columns, double limit, int threads, int isa,
):
    """The step of csrc/winsorise.h over `columns`: z, and a summary with a column for each gene."""
    cdef Py_ssize_t genes = values.shape[0], n = columns.shape[0], gene, i
    cdef const gi_winsorise_kernels *kernels = gi_winsorise(isa)
    scores, summaries = np.empty((genes, n), np.float32), np.empty((GI_SUMMARY_ROWS, genes))
    cdef float[:, ::1] z = scores
    cdef double[:, ::1] summary = summaries
    if genes * n < PARALLEL_CELLS:
        threads = 1
    # Whole cache lines for each thread: one for the summary, then the values and their padding.
    cdef double[:, ::1] scratch = aligned_empty((threads, (n // 8 + 3) * 8), "f8")
    cdef double *own
    for gene in prange(genes, nogil=True, num_threads=threads, schedule="static"):
        own = &scratch[threadid(), 0]
        for i in range(n):
            own[8 + i] = values[gene, columns[i]]
        kernels.standardise(n, own + 8, limit, &z[gene, 0], own)
        for i in range(GI_SUMMARY_ROWS):
            summary[i, gene] = own[i]
    return scores, summaries
