"""NMF's iteration over strips of genes. csrc/nmf.h describes the layout."""

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

import numpy as np

from ..arrays import aligned_empty
from .linalg import summed

cdef extern from "nmf.h" nogil:
    enum:
        GI_STRIP_BYTES
        GI_SPARE_ROWS
        GI_RULE_MU
        GI_RULE_KL
        GI_RULE_HALS

    ctypedef struct gi_nmf_lines:
        Py_ssize_t count
        const Py_ssize_t *starts
        const int32_t *positions
        const void *values

    ctypedef struct gi_nmf_job:
        int rule, fix_w, fix_h
        const gi_nmf_lines *lines
        void *table
        Py_ssize_t padded
        double l1, l2
        Py_ssize_t samples, rank, ld, block_strips
        const void *x
        const void *weights
        void *w
        void *h
        void *h_summary
        void *w_plain
        void *w_next
        double momentum
        int w_passes, h_passes
        const void *gene_prior
        const void *sample_prior
        double smoothing
        const Py_ssize_t *neighbour_starts
        const Py_ssize_t *neighbours

    ctypedef struct gi_nmf_steps:
        void prepare(const gi_nmf_job *job) nogil
        void sweep(
            const gi_nmf_job *job, Py_ssize_t first, Py_ssize_t last, void *sums, void *scratch) nogil
        void prepare_h(const gi_nmf_job *job, Py_ssize_t parts, void *sums) nogil
        double update_h(
            const gi_nmf_job *job, Py_ssize_t parts, void *sums, Py_ssize_t first,
            Py_ssize_t last) nogil
        void extrapolate(Py_ssize_t n, void *update, void *previous, double momentum) nogil
        double loss(const gi_nmf_job *job, Py_ssize_t first, Py_ssize_t last, void *scratch) nogil
        double penalty(const gi_nmf_job *job, Py_ssize_t n, const void *f) nogil
        void gather(
            const gi_nmf_lines *lines, Py_ssize_t first, Py_ssize_t last, const void *table,
            void *rows, Py_ssize_t padded) nogil
        void scatter(
            const gi_nmf_lines *lines, Py_ssize_t first, Py_ssize_t last, void *table,
            const void *rows, Py_ssize_t padded) nogil
        int lanes

    ctypedef struct gi_nmf_kernels:
        gi_nmf_steps f64, f32

    const gi_nmf_kernels *gi_nmf(int isa)
    Py_ssize_t gi_nmf_sums_size(const gi_nmf_job *job)
    Py_ssize_t gi_nmf_scratch_rows(const gi_nmf_job *job)

cdef enum:
    BLOCK_BYTES = 192 << 10  # of X: this block, the next and the scratch share the second cache
    THREAD_GAP = 256 << 10  # so that one core's prefetcher does not reach another's scratch
    PARALLEL_WORK = 1 << 16  # cells times rank below which threads cost more than they save

# HALS's momentum follows Ang and Gillis: it grows while the loss falls, up to a ceiling that drops
# to wherever it last overshot.
cdef double FIRST_MOMENTUM = 0.5, MOMENTUM_GROWTH = 1.05, CEILING_GROWTH = 1.01, MOMENTUM_CUT = 1.5

cdef dict RULES = {"mu": GI_RULE_MU, "kl": GI_RULE_KL, "hals": GI_RULE_HALS}


cdef empty_strips(Py_ssize_t strips, Py_ssize_t rows, dtype):
    cdef Py_ssize_t width = GI_STRIP_BYTES // dtype.itemsize
    whole = aligned_empty((strips * rows + GI_SPARE_ROWS, width), dtype)
    whole[strips * rows :] = 0
    return whole[: strips * rows].reshape(strips, rows, width)


cdef char *address(array):
    return <char *><size_t>array.__array_interface__["data"][0]


def to_strips(const floating[:, :] values, int threads):
    """Rows of `values` laid along the lanes."""
    cdef Py_ssize_t rows = values.shape[0], columns = values.shape[1], strip, lane, lanes, j
    cdef Py_ssize_t width = GI_STRIP_BYTES // sizeof(floating)
    result = empty_strips(
        (rows + width - 1) // width, columns, np.dtype("f8" if floating is double else "f4"))
    cdef floating[:, :, ::1] out = result
    if rows * columns < PARALLEL_WORK:
        threads = 1
    for strip in prange(out.shape[0], nogil=True, num_threads=threads):
        lanes = min(width, rows - strip * width)
        for j in range(columns):
            for lane in range(lanes):
                out[strip, j, lane] = values[strip * width + lane, j]
            for lane in range(lanes, width):
                out[strip, j, lane] = 0
    return result


def singles(const double[:, ::1] values, double factor, int threads):
    """values * factor, as float32."""
    cdef Py_ssize_t rows = values.shape[0], columns = values.shape[1], i, j
    result = np.empty((rows, columns), np.float32)
    cdef float[:, ::1] out = result
    for i in prange(rows, nogil=True, num_threads=threads if rows * columns >= PARALLEL_WORK else 1):
        for j in range(columns):
            out[i, j] = <float>(values[i, j] * factor)
    return result


def with_row_means(const floating[:, :] values, int threads):
    """A copy with each row's mean in its gaps; those means, 0 for an empty row; and the counts."""
    cdef Py_ssize_t rows = values.shape[0], columns = values.shape[1], i, j, count
    cdef double total
    result = np.empty((rows, columns), "f8" if floating is double else "f4")
    row_means, row_counts = np.empty(rows), np.empty(rows)
    cdef floating[:, ::1] out = result
    cdef double[::1] means = row_means, counts = row_counts
    for i in prange(rows, nogil=True, num_threads=threads if rows * columns >= PARALLEL_WORK else 1):
        total, count = 0, 0
        for j in range(columns):
            if values[i, j] == values[i, j]:
                total, count = total + values[i, j], count + 1
        means[i], counts[i] = total / max(count, 1), count
        for j in range(columns):
            out[i, j] = values[i, j] if values[i, j] == values[i, j] else <floating>means[i]
    return result, row_means, row_counts


def weigh_gaps(
    floating[:, :, ::1] x, const double[::1] gap_values, const double[::1] gap_weights, int threads,
):
    """The weights: 1, or at a gap its gene's `gap_weight`. Gaps in x become weight times value."""
    cdef Py_ssize_t width = x.shape[2], strip, lane, lanes, j, gene
    result = empty_strips(x.shape[0], x.shape[1], np.asarray(x).dtype)
    result[x.shape[0] - 1] = 0
    cdef floating[:, :, ::1] weights = result
    for strip in prange(x.shape[0], nogil=True, num_threads=threads):
        lanes = min(width, gap_values.shape[0] - strip * width)
        for j in range(x.shape[1]):
            for lane in range(lanes):
                weights[strip, j, lane] = 1
                if x[strip, j, lane] != x[strip, j, lane]:
                    gene = strip * width + lane
                    weights[strip, j, lane] = <floating>gap_weights[gene]
                    x[strip, j, lane] = <floating>(gap_weights[gene] * gap_values[gene])
    return result


def repeats_a_position(
    const int32_t[::1] positions, const Py_ssize_t[::1] starts, Py_ssize_t length, int threads,
):
    """Whether any compressed line has a position twice. They need not be in order."""
    cdef Py_ssize_t line, e, lines = starts.shape[0] - 1
    cdef int unordered = 0, repeated = 0
    if positions.shape[0] < PARALLEL_WORK:
        threads = 1
    for line in prange(lines, nogil=True, num_threads=threads, schedule="static"):
        for e in range(starts[line] + 1, starts[line + 1]):
            unordered |= positions[e] <= positions[e - 1]
    if not unordered:
        return False
    cdef int32_t[::1] last_line = np.full(length, -1, np.int32)
    with nogil:
        for line in range(lines):
            for e in range(starts[line], starts[line + 1]):
                repeated |= last_line[positions[e]] == line
                last_line[positions[e]] = <int32_t>line
    return bool(repeated)


def column_sizes(const floating[::1] data, const Py_ssize_t[::1] starts, int threads):
    """Of a CSC matrix with no NaN and no negative value: each column's highest, and its squares."""
    result = np.empty((2, starts.shape[0] - 1))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t column, e, end
    cdef double a, b, highest, even, odd
    if data.shape[0] < PARALLEL_WORK:
        threads = 1
    for column in prange(out.shape[1], nogil=True, num_threads=threads, schedule="static"):
        highest, even, odd, end = 0, 0, 0, starts[column + 1]
        # Two sums, so that an addition need not wait for the last.
        for e in range(starts[column], end, 2):
            a, b = data[e], data[e + 1] if e + 1 < end else 0
            highest, even, odd = max(highest, max(a, b)), even + a * a, odd + b * b
        out[0, column], out[1, column] = highest, even + odd
    return result


def renumbered(
    const floating[::1] data, const int32_t[::1] positions, const Py_ssize_t[::1] starts,
    const int32_t[::1] numbers,
):
    """The three arrays of a CSC matrix whose rows get new `numbers`, or are dropped at -1."""
    # Every value is written, and then passed over or not: a branch would often be mispredicted.
    kept_data = np.empty(data.shape[0], "f8" if floating is double else "f4")
    kept_positions = np.empty(data.shape[0], np.int32)
    kept_starts = np.zeros(starts.shape[0], np.intp)
    cdef floating[::1] values = kept_data
    cdef int32_t[::1] rows = kept_positions
    cdef Py_ssize_t[::1] ends = kept_starts[1:]
    cdef Py_ssize_t column, e, count = 0
    cdef int32_t number
    with nogil:
        for column in range(ends.shape[0]):
            for e in range(starts[column], starts[column + 1]):
                number = numbers[positions[e]]
                values[count], rows[count] = data[e], number
                count += number >= 0
            ends[column] = count
    return kept_data[:count], kept_positions[:count], kept_starts


cdef class Columns:
    """A valid CSC matrix with no repeated position, and its products at any thread count."""

    cdef gi_nmf_lines lines
    cdef const gi_nmf_steps *steps
    cdef Py_ssize_t length, parts
    cdef int threads
    cdef tuple held
    cdef object dtype

    def __init__(self, matrix, int threads, int isa):
        self.dtype, self.threads = matrix.dtype, threads
        self.steps = &gi_nmf(isa).f64 if self.dtype.itemsize == 8 else &gi_nmf(isa).f32
        self.length, self.lines.count = matrix.shape
        self.held = (
            np.require(matrix.indptr, np.intp, ["C", "A"]),
            np.require(matrix.indices, np.int32, ["C", "A"]),
            np.require(matrix.data, None, ["C", "A"]),
        )
        self.lines.starts = <Py_ssize_t *>address(self.held[0])
        self.lines.positions = <int32_t *>address(self.held[1])
        self.lines.values = address(self.held[2])
        # Each part sums into a table of its own, which must be cheap beside its stored values.
        self.parts = 1
        while self.parts < 64 and matrix.nnz >= 128 * self.parts * max(self.length, 256):
            self.parts *= 2

    cdef Py_ssize_t whole_vectors(self, Py_ssize_t rank):
        return (rank + self.steps.lanes - 1) // self.steps.lanes * self.steps.lanes

    cdef table_of(self, factor):
        cdef Py_ssize_t rank = factor.shape[1]
        table = aligned_empty((len(factor), self.whole_vectors(rank)), self.dtype)
        table[:, :rank], table[:, rank:] = factor, 0
        return table

    def cross(self, basis):
        """X' @ basis."""
        table = self.table_of(basis)
        cdef Py_ssize_t padded = table.shape[1], count = self.lines.count, part
        rows = aligned_empty((count, padded), self.dtype)
        cdef char *source = address(table)
        cdef char *out = address(rows)
        cdef int threads = self.threads if self.parts > 1 else 1
        for part in prange(256, nogil=True, num_threads=threads, schedule="dynamic"):
            self.steps.gather(
                &self.lines, count * part // 256, count * (part + 1) // 256, source, out, padded)
        return rows[:, : basis.shape[1]]

    def times(self, basis):
        """X @ basis."""
        rows = self.table_of(basis)
        cdef Py_ssize_t padded = rows.shape[1], count = self.lines.count, parts = self.parts, part
        tables = aligned_empty((parts, self.length, padded), self.dtype)
        cdef Py_ssize_t size = tables[0].nbytes
        cdef char *source = address(rows)
        cdef char *out = address(tables)
        cdef int threads = min(self.threads, parts)
        for part in prange(parts, nogil=True, num_threads=threads, schedule="dynamic"):
            memset(out + part * size, 0, size)
            self.steps.scatter(
                &self.lines, count * part // parts, count * (part + 1) // parts, out + part * size,
                source, padded)
        return summed(tables.reshape(parts, -1), threads).reshape(-1, padded)[:, : basis.shape[1]]


cdef class Sweeps:
    """W and H, and the steps that improve them. No step raises the loss.

    `x` is strips or Columns. Columns are the kernel's genes, so inside, its W is our H transposed.
    Their squared error leaves out ||X||^2, and `offset` is added in its place.
    """

    cdef gi_nmf_job job
    cdef const gi_nmf_steps *steps
    cdef Py_ssize_t genes, strips, parts, h_bytes, sums_bytes, scratch_bytes
    cdef int threads
    cdef char *sums
    cdef char *scratch
    cdef char *h_accepted  # job.h runs ahead of it under HALS, and is the same otherwise
    cdef double momentum, ceiling, last_loss, rounding, offset
    cdef bint measuring
    cdef double[::1] losses
    cdef dict held

    def __init__(self, str rule, x, weights, w, h, int threads, int isa, double offset=0):
        cdef gi_nmf_job *job = &self.job
        cdef Columns columns = x if isinstance(x, Columns) else None
        dtype = x.dtype if columns is None else columns.dtype
        cdef Py_ssize_t width = GI_STRIP_BYTES // dtype.itemsize
        self.steps = &gi_nmf(isa).f64 if dtype.itemsize == 8 else &gi_nmf(isa).f32
        self.held, self.offset = {"columns": columns}, offset
        if columns is not None:
            w, h = h.T.astype(dtype, copy=False), w.T
        self.genes, job.samples, job.rank = w.shape[0], h.shape[1], h.shape[0]
        self.strips = (self.genes + width - 1) // width
        job.rule = RULES[rule]
        job.ld = (job.samples + width - 1) // width * width
        job.w_passes = job.h_passes = 1

        # Blocks and parts follow from the shape alone, so that threads do not change the rounding.
        if columns is None:
            job.x, job.weights = self.hold("x", x), self.hold("weights", weights)
            job.block_strips = max(2, min(8, BLOCK_BYTES // (GI_STRIP_BYTES * job.samples)))
            self.parts = 1
            if x.size * job.rank >= PARALLEL_WORK:
                while self.parts < 64 and self.strips * width >= 2 * self.parts * max(256, 4 * job.rank):
                    self.parts *= 2
        else:
            job.lines, job.padded = &columns.lines, columns.whole_vectors(job.rank)
            job.ld = (job.ld // width | 1) * width  # odd, so that H's rows use different cache sets
            job.table = self.hold("table", aligned_empty((job.ld, job.padded), dtype))
            job.block_strips, self.parts = 1, columns.parts
        self.threads = min(threads, self.parts)
        self.losses = np.empty(self.parts)

        strips = to_strips(w, threads)
        padded = aligned_empty((job.rank, job.ld), dtype)
        padded[:, : job.samples], padded[:, job.samples :] = h, 0
        job.w = self.hold("w", strips)
        job.h = self.h_accepted = self.hold("h", padded)
        self.h_bytes = padded.nbytes
        if job.rule == GI_RULE_HALS:
            job.w_next = self.hold("w_next", empty_strips(self.strips, job.rank, dtype))
            job.w_plain = self.hold("w_plain", strips.copy())
            job.h = self.hold("h_ahead", aligned_empty(padded.shape, dtype))
            self.momentum, self.ceiling = FIRST_MOMENTUM, 1
            # A sparse loss is measured by the same sums as the free estimate, and no better.
            self.rounding = np.finfo(dtype).eps if columns is None else 0
            self.drop_momentum()
        self.sums_bytes = gi_nmf_sums_size(job) * dtype.itemsize
        cdef Py_ssize_t used = gi_nmf_scratch_rows(job) * GI_STRIP_BYTES
        self.scratch_bytes = used + THREAD_GAP * (self.threads > 1)
        job.h_summary = self.hold("h_summary", aligned_empty((self.sums_bytes,), "u1"))
        self.sums = self.hold("sums", aligned_empty((self.parts, self.sums_bytes), "u1"))
        scratch = aligned_empty((self.threads, self.scratch_bytes), "u1")
        scratch[:, :used] = 0
        self.scratch = self.hold("scratch", scratch)

    cdef char *hold(self, str name, array):
        """The address of an array, which is kept alive."""
        self.held[name] = array
        return NULL if array is None else address(array)

    def set_passes(self, int over_w, int over_h):
        self.job.w_passes, self.job.h_passes = over_w, over_h

    def set_penalties(self, double l1, double l2):
        self.job.l1, self.job.l2 = l1, l2

    def set_graph(self, double smoothing, starts, neighbours):
        self.job.smoothing = smoothing
        self.job.neighbour_starts = <Py_ssize_t *>self.hold("starts", starts)
        self.job.neighbours = <Py_ssize_t *>self.hold("neighbours", neighbours)

    def set_priors(self, gene_prior, sample_prior):
        """Terms for the normal equations of weighted HALS, as in csrc/nmf.h."""
        dtype = self.held["x"].dtype
        padded = np.zeros((sample_prior.shape[0], self.job.ld), dtype)
        padded[:, : self.job.samples] = sample_prior
        self.job.gene_prior = self.hold("gene_prior", gene_prior.astype(dtype))
        self.job.sample_prior = self.hold("sample_prior", padded)
        self.rounding = 0  # a measured loss would leave the priors out
        self.drop_momentum()

    def w(self):
        return self.inner_h().T if self.job.lines else self.inner_w()

    def h(self):
        return self.inner_w().T if self.job.lines else self.inner_h()

    cdef inner_w(self):
        strips = self.held["w" if address(self.held["w"]) == self.job.w else "w_next"]
        return np.array(strips.transpose(0, 2, 1), order="C").reshape(-1, self.job.rank)[: self.genes]

    cdef inner_h(self):
        return self.held["h"][:, : self.job.samples].copy()

    def advance(self, int iterations):
        cdef int _
        with nogil:
            for _ in range(iterations):
                self.update_w()
                if self.job.rule == GI_RULE_HALS:
                    self.judge(self.update_h())
                elif not self.job.fix_h:
                    self.update_h()

    def resize(self, wanted):
        """Give W's columns these lengths and keep W H. For multiplicative updates of a dense X."""
        w, h = self.held["w"], self.held["h"]
        lengths = np.sqrt(np.einsum("skg,skg->k", w, w))
        excess = np.divide(lengths, wanted, np.ones_like(lengths), where=lengths > 0)[:, None]
        w /= excess
        h *= excess

    def improved(self, h):
        """One KL update of `h`, with W left as it is."""
        if self.job.lines:
            self.job.fix_h = True
            self.job.w = self.hold("w", to_strips(h.T, self.threads))
        else:
            self.job.fix_w = True
            self.held["h"][:, : self.job.samples] = h
        self.advance(1)
        return self.h()

    def loss(self):
        cdef double loss
        with nogil:
            if self.job.lines and self.job.rule == GI_RULE_HALS and self.last_loss < INFINITY:
                loss = self.last_loss
            else:
                loss = self.loss_of(self.job.w, self.h_accepted)
        return max(loss + self.offset, 0.0)

    cdef double penalty_of(self, void *w, void *h) noexcept nogil:
        cdef gi_nmf_job *job = &self.job
        if job.l1 == 0 and job.l2 == 0:
            return 0
        cdef Py_ssize_t width = GI_STRIP_BYTES * job.rank * job.ld // self.h_bytes
        return (self.steps.penalty(job, self.strips * job.rank * width, w)
                + self.steps.penalty(job, job.rank * job.ld, h))

    cdef double loss_of(self, void *w, void *h) noexcept nogil:
        cdef Py_ssize_t part
        cdef double total = self.penalty_of(w, h)
        cdef gi_nmf_job job = self.job
        job.w, job.h = w, h
        if job.lines:
            self.steps.prepare(&job)
        for part in prange(self.parts, num_threads=self.threads, schedule="static"):
            self.losses[part] = self.steps.loss(
                &job, self.strips * part // self.parts, self.strips * (part + 1) // self.parts,
                self.scratch + threadid() * self.scratch_bytes)
        for part in range(self.parts):
            total = total + self.losses[part]
        return total

    cdef void update_w(self) noexcept nogil:
        cdef Py_ssize_t part
        self.steps.prepare(&self.job)
        if self.parts == 1:
            self.sweep(0, 0)
            return
        for part in prange(self.parts, num_threads=self.threads, schedule="static"):
            self.sweep(part, threadid())

    cdef double update_h(self) noexcept nogil:
        """In pieces if X is sparse, as its H is long and its sweeps are short."""
        cdef Py_ssize_t piece, pieces = self.parts if self.job.lines else 1
        cdef Py_ssize_t strips = self.h_bytes // (GI_STRIP_BYTES * self.job.rank)
        cdef double total = 0
        self.steps.prepare_h(&self.job, self.parts, self.sums)
        if pieces == 1:
            return self.steps.update_h(&self.job, self.parts, self.sums, 0, strips)
        for piece in prange(pieces, num_threads=self.threads, schedule="static"):
            self.losses[piece] = self.steps.update_h(
                &self.job, self.parts, self.sums, strips * piece // pieces,
                strips * (piece + 1) // pieces)
        for piece in range(pieces):
            total = total + self.losses[piece]
        return total

    cdef void sweep(self, Py_ssize_t part, int thread) noexcept nogil:
        self.steps.sweep(
            &self.job, self.strips * part // self.parts, self.strips * (part + 1) // self.parts,
            self.sums + part * self.sums_bytes,
            self.scratch + thread * self.scratch_bytes)

    cdef void judge(self, double loss) noexcept nogil:
        """Keep a HALS step, or, if its momentum raised the loss, go back for a plain one."""
        loss += self.penalty_of(self.job.w_next, self.job.h)
        # Once the free estimate changes by no more than its rounding, the loss must be measured.
        if not self.measuring and abs(loss - self.last_loss) < self.rounding * abs(loss):
            self.measuring = True
            self.last_loss = self.loss_of(self.job.w, self.h_accepted)
        if self.measuring:
            loss = self.loss_of(self.job.w_next, self.job.h)
        if self.job.momentum > 0 and not loss <= self.last_loss:
            self.ceiling = self.momentum
            self.momentum = max(self.momentum / MOMENTUM_CUT, 0.1)
            self.drop_momentum()
            return
        self.last_loss = loss
        self.job.w, self.job.w_next = self.job.w_next, self.job.w
        self.steps.extrapolate(
            self.job.rank * self.job.ld, self.job.h, self.h_accepted, self.job.momentum)
        self.job.momentum = self.momentum = min(self.ceiling, MOMENTUM_GROWTH * self.momentum)
        self.ceiling = min(1, CEILING_GROWTH * self.ceiling)

    cdef void drop_momentum(self) noexcept nogil:
        memcpy(self.job.h, self.h_accepted, self.h_bytes)
        self.job.momentum, self.last_loss = 0, INFINITY
