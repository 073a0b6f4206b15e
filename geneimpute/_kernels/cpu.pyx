"""What the processor and the OpenMP runtime offer."""

cdef extern from "dispatch.h":
    int gi_widest_isa()

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define GI_HAS_OPENMP 1
    #define gi_openmp_threads() omp_get_max_threads()
    #else
    #define GI_HAS_OPENMP 0
    #define gi_openmp_threads() 1
    #endif
    #if defined(_OPENMP) && (__GNUC__ >= 9 && !defined(__clang__))
    #define gi_release_threads() omp_pause_resource_all(omp_pause_soft)
    #else
    /* LLVM's runtime looks after forks itself. */
    #define gi_release_threads() ((void)0)
    #endif
    """
    bint GI_HAS_OPENMP
    int gi_openmp_threads()
    void gi_release_threads()


def widest_isa():
    return gi_widest_isa()


def has_openmp():
    return GI_HAS_OPENMP


def openmp_threads():
    return gi_openmp_threads()


def release_threads():
    gi_release_threads()
