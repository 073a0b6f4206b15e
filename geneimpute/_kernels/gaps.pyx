"""Counts on the pattern of gaps, and the likelihood of a detection curve."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t, uint8_t, uint64_t

import numpy as np

cdef extern from "gaps.h" nogil:
    enum:
        GI_SUMMARY_TILE, GI_SHARED_BAND

    ctypedef struct gi_summaries:
        Py_ssize_t genes, samples, parts, gene_stride, sample_stride
        const float *values
        const float *offsets
        const Py_ssize_t *part_of
        const Py_ssize_t *order
        const uint64_t *keys
        float farthest
        float *seen
        float *means
        float *squares
        uint64_t *patterns
        float *lowest
        float *depths
        float *sds

    ctypedef struct gi_gaps_kernels:
        void summarise(const gi_summaries *job, Py_ssize_t first) nogil
        void count_shared(
            Py_ssize_t samples, Py_ssize_t words, const uint64_t *bits, Py_ssize_t first,
            float *shared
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

cdef enum:
    PARALLEL_SAMPLES = 64  # with fewer, waking threads costs more than it saves


def shared_gaps(missing, const Py_ssize_t[::1] samples, int threads, int isa):
    """For each two of `samples`, how many genes both lack. There must be a sample and a gene."""
    cdef const uint8_t[:, :] cells = missing.view(np.uint8)
    cdef Py_ssize_t count = samples.shape[0], words = (cells.shape[0] + 63) // 64, word, top, i, j
    result = np.empty((count, count), np.float32)
    cdef float[:, ::1] shared = result
    cdef uint64_t[:, ::1] bits = np.empty((count, words), np.uint64)
    cdef uint64_t lacking
    threads = threads if count >= PARALLEL_SAMPLES else 1
    for word in prange(words, nogil=True, num_threads=threads):
        for j in range(count):
            lacking = 0
            for i in range(64 * word, min(64 * word + 64, cells.shape[0])):
                lacking = lacking << 1 | cells[i, samples[j]]
            bits[j, word] = lacking
    for top in prange(0, count, GI_SHARED_BAND, nogil=True, num_threads=threads, schedule="dynamic"):
        gi_gaps(isa).count_shared(count, words, &bits[0, 0], top, &shared[0, 0])
    return result


def summaries(
    const float[:, :] values, const float[::1] offsets, const Py_ssize_t[::1] part_of,
    const uint64_t[::1] keys, Py_ssize_t parts, float farthest, int threads, int isa,
):
    """The outputs of gi_summaries, in csrc/gaps.h, in its order."""
    cdef Py_ssize_t n = values.shape[0], tile
    results = np.zeros((3, n, parts), np.float32), np.zeros(n, np.uint64), np.zeros((3, n), "f")
    cdef float[:, :, ::1] by_part = results[0]
    cdef uint64_t[::1] patterns = results[1]
    cdef float[:, ::1] by_gene = results[2]
    cdef const Py_ssize_t[::1] order = np.argsort(part_of, kind="stable")
    cdef gi_summaries job
    if n and values.shape[1]:
        job = gi_summaries(
            n, values.shape[1], parts, values.strides[0] // 4, values.strides[1] // 4,
            &values[0, 0], &offsets[0], &part_of[0], &order[0], &keys[0], farthest,
            &by_part[0, 0, 0], &by_part[1, 0, 0], &by_part[2, 0, 0], &patterns[0],
            &by_gene[0, 0], &by_gene[1, 0], &by_gene[2, 0])
        for tile in prange(
            (n + GI_SUMMARY_TILE - 1) // GI_SUMMARY_TILE, nogil=True, num_threads=threads
        ):
            gi_gaps(isa).summarise(&job, tile * GI_SUMMARY_TILE)
    return (*results[0], results[1], *results[2])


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
