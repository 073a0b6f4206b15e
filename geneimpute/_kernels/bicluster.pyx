"""Search for delta-biclusters: see csrc/bicluster*.h and csrc/nucleus.h."""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uint64_t

from .annealing cimport GI_QUANTILES, gi_fill_quantiles, gi_stream

import numpy as np

from ..arrays import aligned_empty

cdef extern from "bicluster.h" nogil:
    enum:
        GI_SEARCH_SCRATCH

    ctypedef struct gi_search_space:
        const double *cells[2]
        const double *levels
        ptrdiff_t lines[2]
        ptrdiff_t least[2]
        double delta, occupancy

    ctypedef struct gi_outcome:
        double residue, score

    ctypedef struct gi_bicluster_kernels:
        gi_outcome prune(
            const gi_search_space *space, double alpha, int adds, double *members,
            double *scratch) nogil
        void walk(
            const gi_search_space *space, const ptrdiff_t *lines, Py_ssize_t count, double *squares,
            double *members, double *scratch) nogil

    Py_ssize_t gi_padded(Py_ssize_t lines)
    Py_ssize_t gi_block_length(const gi_search_space *space)
    const gi_bicluster_kernels *gi_bicluster(int isa)

cdef extern from "bicluster_chain.h" nogil:
    ctypedef struct gi_schedule:
        Py_ssize_t stages
        double temperature, cooling, generosity, correlation
        const double *quantiles

    ctypedef struct gi_bicluster_chain_kernels:
        double anneal(
            const gi_search_space *space, const gi_schedule *schedule, uint64_t stream,
            double *members, double *scratch) nogil

    const gi_bicluster_chain_kernels *gi_bicluster_chain(int isa)

cdef extern from "bicluster_setup.h" nogil:
    ctypedef struct gi_bicluster_setup_kernels:
        double variance(const double *row, const double *levels, Py_ssize_t length) nogil
        void centre(
            const double *row, const double *levels, Py_ssize_t length, double scale,
            double *out) nogil

    const gi_bicluster_setup_kernels *gi_bicluster_setup(int isa)

cdef extern from "nucleus.h" nogil:
    enum:
        GI_NUCLEUS_PANEL
        GI_NUCLEUS_ROWS
        GI_NUCLEUS_SCRATCH
        GI_ANCHOR_GROUP

    ctypedef struct gi_nucleus_space:
        const float *panels
        const double *levels
        Py_ssize_t rows, columns, least_columns
        double delta

    ctypedef struct gi_nucleus_kernels:
        void nuclei(
            const gi_nucleus_space *space, const ptrdiff_t *anchors, ptrdiff_t *rows,
            uint8_t *columns, double *scores, double *scratch) nogil

    const gi_nucleus_kernels *gi_nucleus(int isa)

ANCHOR_GROUP = GI_ANCHOR_GROUP
NUCLEUS_ROWS = GI_NUCLEUS_ROWS


def gene_variances(const double[:, ::1] values, const double[::1] levels, int threads, int isa):
    """Each row's, without the columns' levels; NaN if it has fewer than two values."""
    result = np.empty(values.shape[0])
    cdef double[::1] variances = result
    cdef const gi_bicluster_setup_kernels *kernels = gi_bicluster_setup(isa)
    cdef Py_ssize_t i
    for i in prange(values.shape[0], nogil=True, num_threads=threads, schedule="static"):
        variances[i] = kernels.variance(&values[i, 0], &levels[0], values.shape[1])
    return result


def is_fresh(const uint8_t[:, ::1] covered, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns):
    """Whether under half of a block's cells are covered."""
    cdef Py_ssize_t i, j, count = 0
    for i in range(rows.shape[0]):
        for j in range(columns.shape[0]):
            count += covered[rows[i], columns[j]]
    return 2 * count < rows.shape[0] * columns.shape[0]


def mark(uint8_t[:, ::1] covered, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns):
    cdef Py_ssize_t i, j
    for i in range(rows.shape[0]):
        for j in range(columns.shape[0]):
            covered[rows[i], columns[j]] = True


cdef class Space:
    """A copy of a matrix, less its columns' levels and times `scale`, to be searched.

    `delta` is on the copy's scale. A block is (rows, columns), as ascending indexes.
    """

    cdef double[:, ::1] by_row, by_column, scratch
    cdef const double[::1] levels
    cdef gi_search_space space
    cdef const gi_bicluster_kernels *kernels
    cdef int threads, isa

    def __init__(
        self, const double[:, ::1] values, const double[::1] levels, double scale, double delta,
        double occupancy, least, int threads, int isa,
    ):
        cdef Py_ssize_t i, j, n = values.shape[0], m = values.shape[1]
        cdef const gi_bicluster_setup_kernels *setup = gi_bicluster_setup(isa)
        self.by_row = aligned_empty((n, gi_padded(m)), np.float64)
        for i in prange(n, nogil=True, num_threads=threads, schedule="static"):
            setup.centre(&values[i, 0], &levels[0], m, scale, &self.by_row[i, 0])
            for j in range(m, gi_padded(m)):
                self.by_row[i, j] = 0
        self.levels = np.multiply(levels, scale)
        self.space.cells[0], self.space.cells[1] = &self.by_row[0, 0], NULL
        self.space.levels = &self.levels[0]
        self.space.lines[0], self.space.lines[1] = n, m
        self.space.least[0], self.space.least[1] = least
        self.space.delta, self.space.occupancy = delta, occupancy
        self.kernels, self.threads, self.isa = gi_bicluster(isa), threads, isa
        self.scratch = aligned_empty(
            (threads, GI_SEARCH_SCRATCH * gi_block_length(&self.space)), np.float64)

    @property
    def values(self):
        """A view of the copy."""
        return np.asarray(self.by_row)[:, :self.space.lines[1]]

    cdef hold_columns(self):
        """Deletion does without this second copy."""
        if self.space.cells[1] == NULL:
            n, m = self.values.shape
            columns = aligned_empty((m, gi_padded(n)), np.float64)
            columns[:, :n], columns[:, n:] = self.values.T, 0
            self.by_column = columns
            self.space.cells[1] = &self.by_column[0, 0]

    cdef members_of(self, blocks):
        members = aligned_empty((len(blocks), gi_block_length(&self.space)), np.float64)
        members[:] = 0
        for marks, (rows, columns) in zip(members, blocks):
            marks[rows] = marks[gi_padded(self.space.lines[0]) + columns] = 1
        return members

    cdef found(self, members, double residue, double score):
        cdef Py_ssize_t height = gi_padded(self.space.lines[0])
        marks = members > 0
        return marks[:height].nonzero()[0], marks[height:].nonzero()[0], residue, score

    def cover(self, const Py_ssize_t[:] rows, const Py_ssize_t[:] columns):
        """Turn a block's cells into gaps."""
        cdef Py_ssize_t i, j
        with nogil:
            for i in range(rows.shape[0]):
                for j in range(columns.shape[0]):
                    self.by_row[rows[i], columns[j]] = NAN
            for j in range(columns.shape[0] if self.space.cells[1] else 0):
                for i in range(rows.shape[0]):
                    self.by_column[columns[j], rows[i]] = NAN

    def prune(self, block, double alpha, bint adds):
        """Returns rows, columns, residue and score."""
        members = self.members_of([block])[0]
        cdef double[::1] marks = members
        cdef gi_outcome outcome
        with nogil:
            outcome = self.kernels.prune(&self.space, alpha, adds, &marks[0], &self.scratch[0, 0])
        return self.found(members, outcome.residue, outcome.score)

    def anneal(
        self, blocks, uint64_t seed, uint64_t first_stream, Py_ssize_t stages, double temperature,
        double cooling, double generosity, double correlation, bint roughly,
    ):
        """What `prune` returns, for a chain from each block.

        If `roughly`, a block may exceed delta, its score is an estimate, and its residue is NaN.
        """
        self.hold_columns()
        cdef double[<int>GI_QUANTILES] quantiles
        cdef gi_schedule schedule = gi_schedule(
            stages, temperature, cooling, generosity, correlation, &quantiles[0])
        cdef const gi_bicluster_chain_kernels *chain = gi_bicluster_chain(self.isa)
        members, results = self.members_of(blocks), np.full((len(blocks), 2), np.nan)
        cdef double[:, ::1] marks = members, table = results
        cdef gi_outcome *outcomes = <gi_outcome *>&table[0, 0]
        cdef Py_ssize_t i
        gi_fill_quantiles(quantiles)
        for i in prange(marks.shape[0], nogil=True, num_threads=self.threads, schedule="dynamic"):
            outcomes[i].score = chain.anneal(
                &self.space, &schedule, gi_stream(seed, first_stream + i), &marks[i, 0],
                &self.scratch[threadid(), 0])
            if not roughly and outcomes[i].score > -INFINITY:
                outcomes[i] = self.kernels.prune(
                    &self.space, INFINITY, False, &marks[i, 0], &self.scratch[threadid(), 0])
        return [self.found(members[i], table[i, 0], table[i, 1]) for i in range(len(blocks))]

    def walk(self, block, const Py_ssize_t[::1] lines):
        """The running sum of squared residues after each move. Columns are numbered after rows."""
        self.hold_columns()
        result = np.empty(lines.shape[0])
        cdef double[::1] squares = result, marks = self.members_of([block])[0]
        self.kernels.walk(
            &self.space, <const ptrdiff_t *>&lines[0], lines.shape[0], &squares[0], &marks[0],
            &self.scratch[0, 0])
        return result


cdef class Nucleator:
    """Finds nuclei in a space, as it is now."""

    cdef float[:, :, ::1] panels
    cdef const double[::1] levels
    cdef gi_nucleus_space space
    cdef const gi_nucleus_kernels *kernels
    cdef int threads

    def __init__(self, Space source not None):
        values = source.values
        n, m = values.shape
        rows = np.full((n + -n % GI_NUCLEUS_PANEL, m), np.nan, np.float32)
        with np.errstate(over="ignore"):
            rows[:n] = values
        panels = aligned_empty((len(rows) // GI_NUCLEUS_PANEL, m, GI_NUCLEUS_PANEL), np.float32)
        panels[:] = rows.reshape(-1, GI_NUCLEUS_PANEL, m).transpose(0, 2, 1)
        self.panels, self.levels = panels, source.levels
        self.kernels, self.threads = gi_nucleus(source.isa), source.threads
        self.space = gi_nucleus_space(
            &self.panels[0, 0, 0], &self.levels[0], n, m, source.space.least[1], source.space.delta)

    def nuclei(
        self, const Py_ssize_t[:, ::1] anchors, Py_ssize_t[:, ::1] rows, columns,
        double[::1] scores,
    ):
        """Writes the last three. The anchors, as (row, column), are a multiple of ANCHOR_GROUP."""
        cdef uint8_t[:, ::1] marks = columns.view(np.uint8)
        cdef double[:, ::1] scratch = np.empty(
            (self.threads, GI_NUCLEUS_SCRATCH * self.space.columns))
        cdef Py_ssize_t a
        for a in prange(
            0, anchors.shape[0], GI_ANCHOR_GROUP, nogil=True, num_threads=self.threads,
            schedule="dynamic",
        ):
            self.kernels.nuclei(
                &self.space, <const ptrdiff_t *>&anchors[a, 0], <ptrdiff_t *>&rows[a, 0],
                &marks[a, 0], &scores[a], &scratch[threadid(), 0])
