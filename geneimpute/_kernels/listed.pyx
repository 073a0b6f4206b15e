"""Fill new samples' gaps from lists of donors that a cohort chose, one list for each gene."""

from cython cimport floating
from cython.parallel cimport prange
from libc.stdint cimport int32_t
from libc.string cimport memset

from .dense cimport gi_dense, gi_dense_kernels

cdef enum:
    PARALLEL_WORK = 1 << 16  # donors' cells below which waking threads costs more than it saves


def average(
    const floating[:, ::1] given, const Py_ssize_t[::1] genes, const int32_t[:, ::1] lists,
    const double[:, ::1] distances, Py_ssize_t k, bint uniform, floating[:, ::1] out, int threads,
):
    """For each gap of `genes`, the mean of the first k donors that its sample holds, if so many do.

    Weights are inverse distances. If a donor is at no distance, only such donors count.
    """
    cdef Py_ssize_t m = given.shape[1], at, gene, j, donor, found
    cdef double total, weights, weight, nearest, value
    threads = threads if genes.shape[0] * m * k >= PARALLEL_WORK else 1
    for at in prange(genes.shape[0], nogil=True, num_threads=threads, schedule="guided"):
        gene = genes[at]
        for j in range(m):
            if out[gene, j] == out[gene, j]:
                continue
            total, weights, found, nearest = 0, 0, 0, 0
            for donor in range(lists.shape[1]):
                value = given[lists[gene, donor], j]
                if value != value:
                    continue
                if found == 0:
                    nearest = distances[gene, donor]
                weight = 1
                if not uniform and distances[gene, donor] > 0:
                    weight = nearest / distances[gene, donor]
                total, weights, found = total + weight * value, weights + weight, found + 1
                if found == k:
                    out[gene, j] = total / weights
                    break


def regress(
    const double[:, ::1] completed, const Py_ssize_t[::1] genes, const int32_t[:, ::1] lists,
    const float[:, ::1] slopes, double[:, ::1] out, int threads, int isa,
):
    """Each of `genes` as its donors' mean, plus `slopes` times their deviations from it."""
    cdef Py_ssize_t m = completed.shape[1], k = lists.shape[1], at, gene, donor
    cdef const gi_dense_kernels *dense = gi_dense(isa)
    cdef double rest
    threads = threads if genes.shape[0] * m * k >= PARALLEL_WORK else 1
    for at in prange(genes.shape[0], nogil=True, num_threads=threads, schedule="guided"):
        gene, rest = genes[at], 1
        for donor in range(k):
            rest = rest - slopes[gene, donor]
        memset(&out[gene, 0], 0, m * sizeof(double))
        for donor in range(k):
            dense.axpy_f64(
                m, slopes[gene, donor] + rest / k, &completed[lists[gene, donor], 0], &out[gene, 0])
