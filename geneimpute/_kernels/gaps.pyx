"""Counts on the pattern of gaps, and the likelihood of a detection curve."""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t

import numpy as np

cdef extern from "gaps.h" nogil:
    ctypedef struct gi_gaps_kernels:
        void count_shared(
            Py_ssize_t samples, Py_ssize_t words, const uint64_t *bits, float *shared
        ) nogil

    const gi_gaps_kernels *gi_gaps(int isa)

cdef extern from "detection.h" nogil:
    enum:
        GI_BY_SAMPLE, GI_SHARED

    ctypedef struct gi_cells_sample:
        Py_ssize_t count
        const int32_t *samples
        const float *means
        const float *variances
        const float *weights

    ctypedef struct gi_detection_kernels:
        void score(
            const gi_cells_sample *cells, const double *limits, float softness, float dropout,
            double *by_sample, double *shared) nogil

    const gi_detection_kernels *gi_detection(int isa)


def shared_gaps(missing, const Py_ssize_t[:] genes, const Py_ssize_t[:] samples, int isa):
    """For each two of `samples`, how many of `genes` both lack. Neither list may be empty."""
    cdef const uint8_t[:, :] cells = missing.view(np.uint8)
    cdef Py_ssize_t count = samples.shape[0], words = (genes.shape[0] + 63) // 64, word, i, j
    result = np.empty((count, count), np.float32)
    cdef float[:, ::1] shared = result
    cdef uint64_t[:, ::1] bits = np.empty((count, words), np.uint64)
    cdef uint64_t lacking
    with nogil:
        for word in range(words):
            for j in range(count):
                lacking = 0
                for i in range(64 * word, min(64 * word + 64, genes.shape[0])):
                    lacking = lacking << 1 | cells[genes[i], samples[j]]
                bits[j, word] = lacking
        gi_gaps(isa).count_shared(count, words, &bits[0, 0], &shared[0, 0])
    return result


def summaries(
    const float[:, :] values, const float[::1] offsets, const Py_ssize_t[::1] part_of,
    const uint64_t[::1] keys, Py_ssize_t parts, float farthest, int threads,
):
    """For each gene and part of the samples: its values' number, mean and sum of squares about
    that. Each value is less its sample's offset, and clipped. Then by gene, the sum of its gaps'
    `keys`, and its lowest value."""
    cdef Py_ssize_t n = values.shape[0], m = values.shape[1], i, j, part
    cdef float x, least, count, total, squares
    cdef uint64_t key
    results = np.zeros((3, n, parts), np.float32), np.empty(n, np.uint64), np.empty(n, np.float32)
    cdef float[:, :, ::1] out = results[0]
    cdef uint64_t[::1] patterns = results[1]
    cdef float[::1] lowest = results[2]
    for i in prange(n, nogil=True, num_threads=threads):
        key, least, count, total, squares = 0, INFINITY, 0, 0, 0
        for j in range(m):
            x = values[i, j]
            if x != x:
                key = key + keys[j]
            else:
                least, x = min(least, x), min(max(x - offsets[j], -farthest), farthest)
                count, total, squares = count + 1, total + x, squares + x * x
            # The sums stay in registers for as long as the part is the same.
            if j + 1 == m or part_of[j + 1] != part_of[j]:
                out[0, i, part_of[j]] += count
                out[1, i, part_of[j]] += total
                out[2, i, part_of[j]] += squares
                count, total, squares = 0, 0, 0
        patterns[i], lowest[i] = key, least
        for part in range(parts):
            x = out[1, i, part] / max(out[0, i, part], <float>1)
            out[2, i, part] = max(out[2, i, part] - x * out[1, i, part], <float>0)
            out[1, i, part] = x
    return (*results[0], *results[1:])


def score_curve(
    const int32_t[::1] samples, const float[::1] means, const float[::1] variances,
    const float[::1] weights, const double[::1] limits, float softness, float dropout, int isa,
):
    """The sums of csrc/detection.h: those by sample, and the shared ones."""
    cdef gi_cells_sample cells = gi_cells_sample(
        samples.shape[0], &samples[0], &means[0], &variances[0], &weights[0])
    results = np.zeros((limits.shape[0], GI_BY_SAMPLE)), np.zeros(GI_SHARED)
    cdef double[:, ::1] by_sample = results[0]
    cdef double[::1] shared = results[1]
    with nogil:
        gi_detection(isa).score(&cells, &limits[0], softness, dropout, &by_sample[0, 0], &shared[0])
    return results
