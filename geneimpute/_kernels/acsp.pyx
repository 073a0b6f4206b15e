"""ACSP statistics of one class, for batches of genes that have equally many observed values."""

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport floor

from ..arrays import aligned_empty

cdef extern from "acsp.h" nogil:
    enum:
        GI_ACSP_GENES

    ctypedef struct gi_acsp_kernels:
        void trim(
            Py_ssize_t n, Py_ssize_t keep, double *values, double *summary, double *scratch) nogil

    const gi_acsp_kernels *gi_acsp(int isa)
    Py_ssize_t gi_acsp_scratch(Py_ssize_t n)

cdef enum:
    PARALLEL_CELLS = 1 << 13

BATCH = GI_ACSP_GENES


def trim(
    const floating[:, ::1] values, const Py_ssize_t[::1] members, const Py_ssize_t[:, ::1] batches,
    bint gappy, double share, double[:, ::1] summary, unsigned char[:, ::1] kept, int threads, int isa,
):
    """Write the `summary` of csrc/acsp.h, over the columns `members`, of each gene in `batches`.

    Each batch lists BATCH genes with the same number, at least 2, of observed members. `kept`,
    which may be None, is shaped like `values`, and gets 1 where a value was kept.
    """
    cdef Py_ssize_t size = members.shape[0], batch, lane, gene, n, keep, row
    cdef const gi_acsp_kernels *kernels = gi_acsp(isa)
    cdef bint marking = kept is not None
    cdef double *own
    cdef double *cells
    if batches.shape[0] * GI_ACSP_GENES * size < PARALLEL_CELLS:
        threads = 1
    # The summary, the batch's cells with a spare row, and the kernel's own room.
    cdef double[:, ::1] scratch = aligned_empty(
        (threads, (size + 5) * GI_ACSP_GENES + gi_acsp_scratch(size)), "f8")
    for batch in prange(batches.shape[0], nogil=True, num_threads=threads, schedule="guided"):
        own = &scratch[threadid(), 0]
        cells = own + 4 * GI_ACSP_GENES
        n = size
        if gappy:
            for lane in range(GI_ACSP_GENES):
                n = _gather(&values[batches[batch, lane], 0], &members[0], size, cells + lane)
        else:
            _gather_all(&values[0, 0], values.shape[1], &batches[batch, 0], &members[0], size, cells)
        keep = min(n, max(2, <Py_ssize_t>floor(share * n + 0.5)))
        kernels.trim(n, keep, cells, own, cells + (size + 1) * GI_ACSP_GENES)
        for lane in range(GI_ACSP_GENES):
            gene = batches[batch, lane]
            for row in range(4):
                summary[row, gene] = own[row * GI_ACSP_GENES + lane]
            if marking:
                _mark(&values[gene, 0], &members[0], size, cells + lane, keep == n, &kept[gene, 0])


cdef inline void _gather_all(
    const floating *values, Py_ssize_t width, const Py_ssize_t *genes, const Py_ssize_t *members,
    Py_ssize_t size, double *cells,
) noexcept nogil:
    cdef const floating *a
    cdef const floating *b
    cdef Py_ssize_t i, lane
    for lane in range(0, GI_ACSP_GENES, 2):
        a, b = values + genes[lane] * width, values + genes[lane + 1] * width
        for i in range(size):
            cells[i * GI_ACSP_GENES + lane], cells[i * GI_ACSP_GENES + lane + 1] = (
                a[members[i]], b[members[i]])


cdef inline Py_ssize_t _gather(
    const floating *row, const Py_ssize_t *members, Py_ssize_t size, double *lane,
) noexcept nogil:
    cdef Py_ssize_t i, n = 0
    cdef double value
    for i in range(size):
        value = row[members[i]]
        lane[n * GI_ACSP_GENES] = value
        n += value == value
    return n


cdef inline void _mark(
    const floating *row, const Py_ssize_t *members, Py_ssize_t size, const double *lane,
    bint all_kept, unsigned char *kept,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        if row[members[i]] == row[members[i]]:
            kept[members[i]] = all_kept or lane[0] > 0
            lane += GI_ACSP_GENES
