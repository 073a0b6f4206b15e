"""NMF's iteration over strips of genes. csrc/nmf.h describes the layout."""

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.string cimport memcpy

import numpy as np

from ..arrays import aligned_empty

cdef extern from "nmf.h" nogil:
    enum:
        GI_STRIP_BYTES
        GI_SPARE_ROWS
        GI_RULE_MU
        GI_RULE_KL
        GI_RULE_HALS

    ctypedef struct gi_nmf_job:
        int rule, fix_w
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
        double update_h(const gi_nmf_job *job, Py_ssize_t parts, void *sums) nogil
        void extrapolate(Py_ssize_t n, void *update, void *previous, double momentum) nogil
        double loss(const gi_nmf_job *job, Py_ssize_t first, Py_ssize_t last, void *scratch) nogil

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


cdef class Sweeps:
    """W and H, and the steps that improve them. No step raises the loss."""

    cdef gi_nmf_job job
    cdef const gi_nmf_steps *steps
    cdef Py_ssize_t genes, strips, parts, h_bytes, sums_bytes, scratch_bytes
    cdef int threads
    cdef char *sums
    cdef char *scratch
    cdef char *h_accepted  # job.h runs ahead of it under HALS, and is the same otherwise
    cdef double momentum, ceiling, last_loss, rounding
    cdef bint measuring
    cdef double[::1] losses
    cdef dict held

    def __init__(self, str rule, x, weights, w, h, int threads, int isa):
        cdef gi_nmf_job *job = &self.job
        cdef Py_ssize_t width = x.shape[2]
        self.steps = &gi_nmf(isa).f64 if x.itemsize == 8 else &gi_nmf(isa).f32
        self.held = {}
        self.strips, job.samples, job.rank = x.shape[0], x.shape[1], h.shape[0]
        self.genes = w.shape[0]
        job.rule = RULES[rule]
        job.ld = (job.samples + width - 1) // width * width
        job.w_passes = job.h_passes = 1
        job.x, job.weights = self.hold("x", x), self.hold("weights", weights)

        # Blocks and parts follow from the shape alone, so that threads do not change the rounding.
        job.block_strips = max(2, min(8, BLOCK_BYTES // (GI_STRIP_BYTES * job.samples)))
        self.parts = 1
        if x.size * job.rank >= PARALLEL_WORK:
            while self.parts < 64 and self.strips * width >= 2 * self.parts * max(256, 4 * job.rank):
                self.parts *= 2
        self.threads = min(threads, self.parts)
        self.losses = np.empty(self.parts)

        strips = to_strips(w, threads)
        padded = aligned_empty((job.rank, job.ld), x.dtype)
        padded[:, : job.samples], padded[:, job.samples :] = h, 0
        job.w = self.hold("w", strips)
        job.h = self.h_accepted = self.hold("h", padded)
        self.h_bytes = padded.nbytes
        if job.rule == GI_RULE_HALS:
            job.w_next = self.hold("w_next", empty_strips(self.strips, job.rank, x.dtype))
            job.w_plain = self.hold("w_plain", strips.copy())
            job.h = self.hold("h_ahead", aligned_empty(padded.shape, x.dtype))
            self.momentum, self.ceiling = FIRST_MOMENTUM, 1
            self.rounding = np.finfo(x.dtype).eps
            self.drop_momentum()
        self.sums_bytes = gi_nmf_sums_size(job) * x.itemsize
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
        strips = self.held["w" if address(self.held["w"]) == self.job.w else "w_next"]
        return np.array(strips.transpose(0, 2, 1), order="C").reshape(-1, self.job.rank)[: self.genes]

    def h(self):
        return self.held["h"][:, : self.job.samples].copy()

    def advance(self, int iterations):
        cdef int _
        with nogil:
            for _ in range(iterations):
                self.update_w()
                if self.job.rule == GI_RULE_HALS:
                    self.judge(self.steps.update_h(&self.job, self.parts, self.sums))
                else:
                    self.steps.update_h(&self.job, self.parts, self.sums)

    def improved(self, h):
        """One KL update of `h`, with W left as it is."""
        self.job.fix_w = True
        self.held["h"][:, : self.job.samples] = h
        self.advance(1)
        return self.h()

    def loss(self):
        cdef double loss
        with nogil:
            loss = self.loss_of(self.job.w, self.h_accepted)
        return loss

    cdef double loss_of(self, void *w, void *h) noexcept nogil:
        cdef Py_ssize_t part
        cdef double total = 0
        cdef gi_nmf_job job = self.job
        job.w, job.h = w, h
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

    cdef void sweep(self, Py_ssize_t part, int thread) noexcept nogil:
        self.steps.sweep(
            &self.job, self.strips * part // self.parts, self.strips * (part + 1) // self.parts,
            self.sums + part * self.sums_bytes,
            self.scratch + thread * self.scratch_bytes)

    cdef void judge(self, double loss) noexcept nogil:
        """Keep a HALS step, or, if its momentum raised the loss, go back for a plain one."""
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
