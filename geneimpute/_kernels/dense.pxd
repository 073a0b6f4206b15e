"""Declarations of csrc/dense.h, which documents them."""

cdef extern from "dense.h" nogil:
    enum:
        GI_ACCUMULATE
        GI_TRANSPOSE_A
        GI_UPPER

    ctypedef struct gi_dense_kernels:
        void product_f64(
            Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t depth, double alpha, const double *a,
            Py_ssize_t lda, const double *b, Py_ssize_t ldb, double *c, Py_ssize_t ldc, int flags) nogil
        double dot_f64(Py_ssize_t n, const double *x, const double *y) nogil
        void axpy_f64(Py_ssize_t n, double alpha, const double *x, double *y) nogil
        int cholesky_f64(Py_ssize_t n, Py_ssize_t extra, double *a, Py_ssize_t lda) nogil
        void forward_f64(Py_ssize_t n, const double *u, Py_ssize_t ldu, double *x) nogil
        void backward_f64(Py_ssize_t n, const double *u, Py_ssize_t ldu, double *x) nogil
        void invert_triangle_f64(
            Py_ssize_t n, const double *u, Py_ssize_t ldu, double *w, Py_ssize_t ldw) nogil
        void invert_factored_f64(Py_ssize_t n, double *u, Py_ssize_t ldu, double *scratch) nogil

        void product_f32(
            Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t depth, float alpha, const float *a,
            Py_ssize_t lda, const float *b, Py_ssize_t ldb, float *c, Py_ssize_t ldc, int flags) nogil
        float dot_f32(Py_ssize_t n, const float *x, const float *y) nogil
        void axpy_f32(Py_ssize_t n, float alpha, const float *x, float *y) nogil
        int cholesky_f32(Py_ssize_t n, Py_ssize_t extra, float *a, Py_ssize_t lda) nogil
        void forward_f32(Py_ssize_t n, const float *u, Py_ssize_t ldu, float *x) nogil
        void backward_f32(Py_ssize_t n, const float *u, Py_ssize_t ldu, float *x) nogil
        void invert_triangle_f32(
            Py_ssize_t n, const float *u, Py_ssize_t ldu, float *w, Py_ssize_t ldw) nogil
        void invert_factored_f32(Py_ssize_t n, float *u, Py_ssize_t ldu, float *scratch) nogil

    const gi_dense_kernels *gi_dense(int isa)
