"""Declarations of csrc/precision.h, and its structs from the objects that hold their arrays."""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

cdef extern from "precision.h" nogil:
    enum:
        GI_GENE_TILE

    ctypedef struct gi_factor:
        const float *cells
        Py_ssize_t rank, stride
        const int32_t *starts

    ctypedef struct gi_precision:
        Py_ssize_t columns, stride
        const float *mean
        gi_factor factor
        const float *transposed
        const float *noise
        const float *matrix
        const float *diagonal
        const float *variances
        const float *inflation
        const float *leverages
        double usual_distance, spread_prior
        Py_ssize_t blocks
        const int32_t *block_of
        const int32_t *block_sizes
        gi_factor block_factor
        const float *block_variances

    ctypedef struct gi_rows:
        float *values
        const uint64_t *missing
        const Py_ssize_t *first_gap


cdef inline void *address(array, str kind) except? NULL:
    """NULL for None. `kind` is NumPy's code for its type. The array must outlive the pointer."""
    if array is None:
        return NULL
    face = array.__array_interface__
    if face["typestr"][1:] != kind or face["strides"] is not None:
        raise TypeError(f"expected a contiguous array of {kind}, not of {array.dtype}")
    return <void *><size_t>face["data"][0]


cdef inline float *singles(array) except? NULL:
    return <float *>address(array, "f4")


cdef inline gi_factor factor_of(factor) except *:
    return gi_factor(
        singles(factor.cells), factor.rank, factor.cells.shape[1],
        <int32_t *>address(factor.starts, "i4"))


cdef inline gi_precision precision_of(precision) except *:
    cdef gi_precision p
    memset(&p, 0, sizeof(p))
    p.columns, p.stride = precision.diagonal.shape[0], precision.mean.shape[0]
    p.mean, p.factor = singles(precision.mean), factor_of(precision.factor)
    p.transposed, p.noise = singles(precision.transposed), singles(precision.noise)
    p.matrix, p.diagonal = singles(precision.matrix), singles(precision.diagonal)
    p.variances, p.inflation = singles(precision.variances), singles(precision.inflation)
    p.leverages, p.usual_distance = singles(precision.leverages), precision.usual_distance
    p.spread_prior = precision.spread_prior
    if (blocks := precision.blocks) is not None:
        p.blocks, p.block_factor = blocks.sizes.shape[0], factor_of(blocks.factor)
        p.block_of = <int32_t *>address(blocks.labels, "i4")
        p.block_sizes = <int32_t *>address(blocks.sizes, "i4")
        p.block_variances = singles(blocks.variances)
    return p


cdef inline gi_rows rows_of(values, gaps) except *:
    return gi_rows(
        singles(values), <uint64_t *>address(gaps.missing, "u8"),
        <Py_ssize_t *>address(gaps.first, "i8"))
