cdef extern from "conditional.h" nogil:
    ctypedef struct gi_detection:
        const double *limit
        double softness, dropout, strength
        int by_gene


cdef inline gi_detection detection_of(detection):
    """It points into `detection`, which must outlive it."""
    if detection is None:
        return gi_detection(NULL, 0, 0, 0, 0)
    cdef const double[::1] limit = detection.limit
    return gi_detection(
        &limit[0], detection.softness, detection.dropout, detection.strength, detection.by_gene)
