"""The loop over genes of `differential`. See csrc/abundance.h."""

from cython.parallel cimport prange, threadid
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t

from ..arrays import aligned_empty

cdef extern from "abundance.h" nogil:
    enum:
        GI_LANES, GI_SCATTER_FIELDS, GI_TEST_FIELDS

    ctypedef struct gi_design:
        ptrdiff_t samples, subjects, groups, coefficients
        const ptrdiff_t *starts
        const ptrdiff_t *terms
        const double *loadings
        const ptrdiff_t *columns
        const ptrdiff_t *rows
        const int32_t *places
        const ptrdiff_t *sample_groups
        const ptrdiff_t *subject_groups

    ctypedef struct gi_variance_prior:
        const double *ratios
        double gene_scatter, group_scatter, slope

    ctypedef struct gi_detection_model:
        const double *limits
        double softness, dropout, gene_variance, group_variance

    ctypedef struct gi_tests:
        ptrdiff_t count, widest
        const ptrdiff_t *starts
        const double *rows
        double threshold

    ctypedef struct gi_study:
        gi_design design
        gi_variance_prior priors[2]
        gi_detection_model detection
        gi_tests tests

    ctypedef struct gi_gene_rows:
        const double *values
        const float *weights
        const double *typical
        double *scatter
        double *results
        double *predictions

    ctypedef struct gi_abundance_kernels:
        ptrdiff_t scratch_size(const gi_study *study) nogil
        void fit(
            const gi_study *study, const gi_gene_rows *data, const ptrdiff_t *genes,
            ptrdiff_t count, double *scratch,
        ) nogil

    const gi_abundance_kernels *gi_abundance(int isa)

LANES = GI_LANES
SCATTER_FIELDS = GI_SCATTER_FIELDS
TEST_FIELDS = GI_TEST_FIELDS


cdef const ptrdiff_t *indexes(const Py_ssize_t[::1] array):
    return <const ptrdiff_t *>&array[0]


cdef const double *doubles(const double[::1] array):
    return &array[0]


def fit(
    layout,
    priors,
    detection,
    const double[:, ::1] rows,
    const Py_ssize_t[::1] starts,
    double threshold,
    const double[:, ::1] values,
    const float[:, ::1] weights,
    const double[:, ::1] typical,
    const Py_ssize_t[::1] genes,
    double[:, :, :, ::1] scatter,
    double[:, :, ::1] results,
    double[:, :, ::1] predictions,
    int threads,
    int isa,
):
    """Fill the rows `genes` of the last three arrays.

    `layout`, each of the `priors`, and `detection` have the fields of the structs in the header.
    `detection`, `weights` and `predictions` may be None.
    """
    cdef const gi_abundance_kernels *kernels = gi_abundance(isa)
    cdef const int32_t[:, ::1] places = layout.places
    cdef gi_study study
    study.design = gi_design(
        values.shape[1], layout.subject_groups.size, scatter.shape[2], places.shape[0],
        indexes(layout.starts), indexes(layout.terms), doubles(layout.loadings),
        indexes(layout.columns), indexes(layout.rows), &places[0, 0],
        indexes(layout.sample_groups), indexes(layout.subject_groups),
    )
    for layer, prior in enumerate(priors):
        study.priors[layer] = gi_variance_prior(
            doubles(prior.ratios), prior.gene_scatter, prior.group_scatter, prior.slope
        )
    study.detection.limits = NULL
    if detection is not None:
        study.detection = gi_detection_model(
            doubles(detection.limits), detection.softness, detection.dropout,
            detection.gene_variance, detection.group_variance,
        )
    study.tests = gi_tests(starts.shape[0] - 1, 0, indexes(starts), &rows[0, 0], threshold)
    cdef Py_ssize_t at, count = genes.shape[0]
    for at in range(study.tests.count):
        study.tests.widest = max(study.tests.widest, starts[at + 1] - starts[at])
    cdef gi_gene_rows data = gi_gene_rows(
        &values[0, 0], NULL, &typical[0, 0], &scatter[0, 0, 0, 0], &results[0, 0, 0], NULL
    )
    if weights is not None:
        data.weights = &weights[0, 0]
    if predictions is not None:
        data.predictions = &predictions[0, 0, 0]
    cdef double[:, ::1] scratch = aligned_empty((threads, kernels.scratch_size(&study)), "f8")
    # Genes with gaps take differing numbers of steps, so each thread comes back for more. It takes
    # a run of them, since threads that write to neighbouring rows fight over the cache's lines.
    cdef Py_ssize_t run = max(count // (32 * GI_LANES * threads), 1)
    for at in prange(
        0, count, GI_LANES, nogil=True, num_threads=threads, schedule="dynamic", chunksize=run
    ):
        kernels.fit(
            &study, &data, <const ptrdiff_t *>&genes[at], min(count - at, <Py_ssize_t>GI_LANES),
            &scratch[threadid(), 0],
        )
