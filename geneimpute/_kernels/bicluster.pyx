"""Search for delta-biclusters: see csrc/bicluster.h and csrc/nucleus.h."""

from cython.parallel cimport prange, threadid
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
        ptrdiff_t lines[2]
        ptrdiff_t least[2]
        double delta, occupancy

    ctypedef struct gi_schedule:
        Py_ssize_t stages
        double temperature, cooling, generosity
        const double *quantiles

    ctypedef struct gi_outcome:
        double residue, score

    ctypedef struct gi_bicluster_kernels:
        gi_outcome prune(
            const gi_search_space *space, double alpha, int adds, double *members,
            double *scratch) nogil
        gi_outcome anneal(
            const gi_search_space *space, const gi_schedule *schedule, uint64_t stream,
            double *members, double *scratch) nogil
        void walk(
            const gi_search_space *space, const ptrdiff_t *lines, Py_ssize_t count, double *squares,
            double *members, double *scratch) nogil

    Py_ssize_t gi_block_length(const gi_search_space *space)
    const gi_bicluster_kernels *gi_bicluster(int isa)

cdef extern from "nucleus.h" nogil:
    enum:
        GI_NUCLEUS_PANEL
        GI_NUCLEUS_ROWS
        GI_NUCLEUS_SCRATCH
        GI_ANCHOR_GROUP

    ctypedef struct gi_nucleus_space:
        const float *panels
        Py_ssize_t rows, columns, least_columns
        double delta

    ctypedef struct gi_nucleus_kernels:
        void nuclei(
            const gi_nucleus_space *space, const ptrdiff_t *anchors, ptrdiff_t *rows,
            uint8_t *columns, double *scores, double *scratch) nogil

    const gi_nucleus_kernels *gi_nucleus(int isa)

ANCHOR_GROUP = GI_ANCHOR_GROUP
NUCLEUS_ROWS = GI_NUCLEUS_ROWS


cdef _with_padded_lines(values):
    lines, length = values.shape
    padded = aligned_empty((lines, -(-length // 8) * 8), np.float64)
    padded[:, :length], padded[:, length:] = values, 0
    return padded


cdef class Space:
    """A copy of a matrix, to be searched. A block is (rows, columns), as ascending indexes."""

    cdef double[:, ::1] by_row, by_column, scratch
    cdef gi_search_space space
    cdef const gi_bicluster_kernels *kernels
    cdef int threads

    def __init__(
        self, values, double delta, double occupancy, least, int threads, int isa,
    ):
        self.by_row, self.by_column = _with_padded_lines(values), _with_padded_lines(values.T)
        self.space.cells[0], self.space.cells[1] = &self.by_row[0, 0], &self.by_column[0, 0]
        self.space.lines[0], self.space.lines[1] = values.shape
        self.space.least[0], self.space.least[1] = least
        self.space.delta, self.space.occupancy = delta, occupancy
        self.kernels, self.threads = gi_bicluster(isa), threads
        self.scratch = aligned_empty(
            (threads, GI_SEARCH_SCRATCH * gi_block_length(&self.space)), np.float64)

    cdef members_of(self, blocks):
        members = aligned_empty((len(blocks), gi_block_length(&self.space)), np.float64)
        members[:] = 0
        for marks, (rows, columns) in zip(members, blocks):
            marks[rows] = marks[self.by_column.shape[1] + columns] = 1
        return members

    cdef found(self, members, double residue, double score):
        rows, columns = np.split(members, [self.by_column.shape[1]])
        return np.flatnonzero(rows), np.flatnonzero(columns), residue, score

    def cover(self, rows, columns):
        """Turn a block's cells into gaps."""
        np.asarray(self.by_row)[np.ix_(rows, columns)] = np.nan
        np.asarray(self.by_column)[np.ix_(columns, rows)] = np.nan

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
        double cooling, double generosity,
    ):
        """What `prune` returns, for a chain from each block."""
        cdef double[<int>GI_QUANTILES] quantiles
        cdef gi_schedule schedule = gi_schedule(
            stages, temperature, cooling, generosity, &quantiles[0])
        members, results = self.members_of(blocks), np.empty((len(blocks), 2))
        cdef double[:, ::1] marks = members, table = results
        cdef gi_outcome *outcomes = <gi_outcome *>&table[0, 0]
        cdef Py_ssize_t i
        gi_fill_quantiles(quantiles)
        for i in prange(marks.shape[0], nogil=True, num_threads=self.threads, schedule="dynamic"):
            outcomes[i] = self.kernels.anneal(
                &self.space, &schedule, gi_stream(seed, first_stream + i), &marks[i, 0],
                &self.scratch[threadid(), 0])
        return [self.found(members[i], table[i, 0], table[i, 1]) for i in range(len(blocks))]

    def walk(self, block, const Py_ssize_t[::1] lines):
        """The running sum of squared residues after each move. Columns are numbered after rows."""
        result = np.empty(lines.shape[0])
        cdef double[::1] squares = result, marks = self.members_of([block])[0]
        self.kernels.walk(
            &self.space, <const ptrdiff_t *>&lines[0], lines.shape[0], &squares[0], &marks[0],
            &self.scratch[0, 0])
        return result


cdef class Nucleator:
    cdef float[:, :, ::1] panels
    cdef gi_nucleus_space space
    cdef const gi_nucleus_kernels *kernels
    cdef int threads

    def __init__(
        self, values, double delta, Py_ssize_t least_columns, int threads, int isa,
    ):
        n, m = values.shape
        rows = np.full((n + -n % GI_NUCLEUS_PANEL, m), np.nan, np.float32)
        with np.errstate(over="ignore"):
            rows[:n] = values
        panels = aligned_empty((len(rows) // GI_NUCLEUS_PANEL, m, GI_NUCLEUS_PANEL), np.float32)
        panels[:] = rows.reshape(-1, GI_NUCLEUS_PANEL, m).transpose(0, 2, 1)
        self.panels, self.kernels, self.threads = panels, gi_nucleus(isa), threads
        self.space = gi_nucleus_space(&self.panels[0, 0, 0], n, m, least_columns, delta)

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
