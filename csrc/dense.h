/* Small dense linear algebra for use inside parallel loops, where BLAS and LAPACK calls would
 * queue on a lock and spend longer packing than computing.
 *
 * Matrices are row-major with a row stride (ld*). Symmetric ones use the upper triangle only.
 * Each kernel exists as NAME_f64 and NAME_f32, allocates nothing, and is single-threaded.
 */
#ifndef GI_DENSE_H
#define GI_DENSE_H

#include "dispatch.h"

/* Flags of `product`. With GI_UPPER, cells below the diagonal are left undefined. */
enum { GI_ACCUMULATE = 1, GI_TRANSPOSE_A = 2, GI_UPPER = 4 };

#define GI_DENSE_MEMBERS(T, P)                                                                   \
    /* C (rows x cols) = alpha A B. A is rows x depth, or depth x rows with GI_TRANSPOSE_A. */   \
    void (*product_##P)(ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t depth, T alpha, const T *a,    \
                        ptrdiff_t lda, const T *b, ptrdiff_t ldb, T *c, ptrdiff_t ldc, int flags); \
    T (*dot_##P)(ptrdiff_t n, const T *x, const T *y);                                           \
    /* y += alpha x */                                                                           \
    void (*axpy_##P)(ptrdiff_t n, T alpha, const T *x, T *y);                                    \
    /* A = U'U in place. The `extra` columns to the right of A become U'^-1 times themselves.    \
     * Returns 0, or 1 + the row whose pivot was not positive. */                                \
    int (*cholesky_##P)(ptrdiff_t n, ptrdiff_t extra, T *a, ptrdiff_t lda);                      \
    /* x = U'^-1 x, and x = U^-1 x. One after the other, they solve A x = b. */                  \
    void (*forward_##P)(ptrdiff_t n, const T *u, ptrdiff_t ldu, T *x);                           \
    void (*backward_##P)(ptrdiff_t n, const T *u, ptrdiff_t ldu, T *x);                          \
    /* W = U^-1, with zeros below the diagonal. */                                               \
    void (*invert_triangle_##P)(ptrdiff_t n, const T *u, ptrdiff_t ldu, T *w, ptrdiff_t ldw);    \
    /* U is replaced by the whole of A^-1. Scratch holds 2 n^2 numbers. */                       \
    void (*invert_factored_##P)(ptrdiff_t n, T *u, ptrdiff_t ldu, T *scratch);

typedef struct {
    GI_DENSE_MEMBERS(double, f64)
    GI_DENSE_MEMBERS(float, f32)
} gi_dense_kernels;

GI_DECLARE_KERNELS(dense)

#endif
