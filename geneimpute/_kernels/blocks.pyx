"""Predict genes' cells from blocks of their donors: see csrc/block.h and csrc/cell_block.h."""

from cython.parallel cimport prange, threadid
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t

import numpy as np

from ..arrays import aligned_empty

cdef extern from "cell_block.h" nogil:
    enum:
        GI_LEAST_SQUARES
        GI_BAYESIAN_PCA

    ctypedef struct gi_gene_block:
        const double *values
        const double *target
        const ptrdiff_t *rows
        const ptrdiff_t *columns
        Py_ssize_t samples, row_count, inputs, outputs
        int center

    ctypedef struct gi_block_model:
        int kind
        const double *ridges
        Py_ssize_t ridge_count

    ctypedef struct gi_block_choice:
        Py_ssize_t rows, most_inputs
        double threshold

    ctypedef struct gi_block_kernels:
        void predict(
            const gi_gene_block *block, const gi_block_model *model, double *fills,
            Py_ssize_t stride, double *scratch) nogil

    ctypedef struct gi_cell_block_kernels:
        void predict_each(
            const gi_gene_block *pool, const gi_block_choice *choice, const gi_block_model *model,
            double *fills, Py_ssize_t stride, double *scratch) nogil

    Py_ssize_t gi_block_scratch(int kind, Py_ssize_t rows, Py_ssize_t columns)
    Py_ssize_t gi_choice_scratch(Py_ssize_t pool_rows, Py_ssize_t samples)
    const gi_block_kernels *gi_block(int isa)
    const gi_cell_block_kernels *gi_cell_block(int isa)


cdef inline Py_ssize_t _list_columns(
    const uint8_t *marks, Py_ssize_t n, ptrdiff_t *out,
) noexcept nogil:
    cdef Py_ssize_t count = 0, j
    for j in range(n):
        out[count] = j
        count += marks[j]
    return count


def predict(
    const double[:, ::1] values, const Py_ssize_t[::1] genes, const Py_ssize_t[:, ::1] donors,
    known, wanted, Py_ssize_t k, const double[::1] ridges, int threads, int isa, *,
    bint center, bint by_pca=False, choice=None,
):
    """Returns ridges x genes x samples: the `wanted` cells from the `known` ones, else NaN.

    Without a `choice`, a gene's block is its first k donors. With (threshold, most inputs), each
    cell picks k of them, and its own inputs.
    """
    cdef Py_ssize_t count = genes.shape[0], m = values.shape[1], gene, size
    cdef const uint8_t[:, ::1] inputs = known.view(np.uint8), outputs = wanted.view(np.uint8)
    cdef const gi_block_kernels *whole = gi_block(isa)
    cdef const gi_cell_block_kernels *by_cell = gi_cell_block(isa)
    cdef bint chooses = choice is not None
    cdef gi_block_model model = gi_block_model(
        GI_BAYESIAN_PCA if by_pca else GI_LEAST_SQUARES, &ridges[0], ridges.shape[0])
    cdef gi_block_choice rule = gi_block_choice(k, 0, 0)
    cdef gi_gene_block block
    cdef ptrdiff_t *own
    if chooses:
        rule.threshold, rule.most_inputs = choice[0], min(choice[1], m)
        size = gi_choice_scratch(donors.shape[1], m)
        size += gi_block_scratch(model.kind, k, rule.most_inputs + 1)
    else:
        size = gi_block_scratch(model.kind, k, m)
    result = np.full((ridges.shape[0], count, m), np.nan)
    cdef double[:, :, ::1] fills = result
    cdef double[:, ::1] scratch = aligned_empty((threads, size), np.float64)
    cdef Py_ssize_t[:, ::1] columns = np.empty((threads, m + 16), np.intp)
    for gene in prange(count, nogil=True, num_threads=threads, schedule="dynamic"):
        own = <ptrdiff_t *>&columns[threadid(), 0]
        block = _block(
            &values[0, 0], m, genes[gene], <const ptrdiff_t *>&donors[gene, 0],
            donors.shape[1] if chooses else k, &inputs[gene, 0], &outputs[gene, 0], own, center)
        if chooses:
            by_cell.predict_each(
                &block, &rule, &model, &fills[0, gene, 0], count * m, &scratch[threadid(), 0])
        else:
            whole.predict(&block, &model, &fills[0, gene, 0], count * m, &scratch[threadid(), 0])
    return result


cdef inline gi_gene_block _block(
    const double *values, Py_ssize_t samples, Py_ssize_t gene, const ptrdiff_t *rows,
    Py_ssize_t row_count, const uint8_t *known, const uint8_t *wanted, ptrdiff_t *columns,
    bint center,
) noexcept nogil:
    cdef Py_ssize_t inputs = _list_columns(known, samples, columns)
    cdef Py_ssize_t outputs = _list_columns(wanted, samples, columns + inputs)
    return gi_gene_block(
        values, values + gene * samples, rows, columns, samples, row_count, inputs, outputs, center)
