/* The body of dense.c, included once per precision with T, V, LANES and P defined. */
#define F(name) GI_JOIN(name, P)
#define OP(name) GI_JOIN(V, name)

typedef struct {
    const T *a, *b;
    T *c;
    ptrdiff_t a_row, a_step, ldb, ldc, depth;
    T alpha;
    int accumulate, last_lanes;
} F(tile);

/* One register tile of C. `rows` and `vectors` are constants at each call, so the loops unroll. */
GI_INLINE void F(product_tile)(const F(tile) *t, const int rows, const int vectors, const int ragged)
{
    V sum[TILE_ROWS][TILE_VECTORS];
    GI_UNROLL for (int r = 0; r < rows; r++)
        GI_UNROLL for (int v = 0; v < vectors; v++) sum[r][v] = (V){0};
    const T *a = t->a, *b = t->b;
    const ptrdiff_t a_row = t->a_row, a_step = t->a_step, ldb = t->ldb, ldc = t->ldc;
    const int last = t->last_lanes, accumulate = t->accumulate;
    for (ptrdiff_t k = t->depth; k > 0; k--, a += a_step, b += ldb) {
        V right[TILE_VECTORS];
        GI_UNROLL for (int v = 0; v < vectors; v++)
            right[v] = ragged && v == vectors - 1 ? OP(load_first)(b + v * LANES, last)
                                                  : OP(load)(b + v * LANES);
        GI_UNROLL for (int r = 0; r < rows; r++) {
            V left = OP(splat)(a[r * a_row]);
            GI_UNROLL for (int v = 0; v < vectors; v++) sum[r][v] += left * right[v];
        }
    }
    const T alpha = t->alpha;
    T *const corner = t->c;
    GI_UNROLL for (int r = 0; r < rows; r++)
        GI_UNROLL for (int v = 0; v < vectors; v++) {
            T *c = corner + r * ldc + v * LANES;
            V scaled = alpha * sum[r][v];
            if (ragged && v == vectors - 1)
                OP(store_first)(c, accumulate ? scaled + OP(load_first)(c, last) : scaled, last);
            else
                OP(store)(c, accumulate ? scaled + OP(load)(c) : scaled);
        }
}

GI_INLINE void F(product_rows)(const F(tile) *t, const int rows, int vectors)
{
    if (vectors == TILE_VECTORS && t->last_lanes == LANES) F(product_tile)(t, rows, TILE_VECTORS, 0);
    else if (vectors == TILE_VECTORS) F(product_tile)(t, rows, TILE_VECTORS, 1);
    else if (TILE_VECTORS > 3 && vectors == 3) F(product_tile)(t, rows, GI_MIN(3, TILE_VECTORS), 1);
    else if (TILE_VECTORS > 2 && vectors == 2) F(product_tile)(t, rows, 2, 1);
    else F(product_tile)(t, rows, 1, 1);
}

static void F(product)(ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t depth, T alpha, const T *a,
                       ptrdiff_t lda, const T *b, ptrdiff_t ldb, T *c, ptrdiff_t ldc, int flags)
{
    const int transposed = flags & GI_TRANSPOSE_A;
    F(tile) t = {.a_row = transposed ? 1 : lda, .a_step = transposed ? lda : 1,
                 .ldb = ldb, .ldc = ldc, .alpha = alpha};
    for (ptrdiff_t k = 0; k == 0 || k < depth; k += DEPTH_BLOCK) {
        t.depth = GI_MIN(DEPTH_BLOCK, depth - k);
        t.accumulate = k > 0 || flags & GI_ACCUMULATE;
        for (ptrdiff_t top = 0; top < rows; top += ROW_BLOCK)
            for (ptrdiff_t j = 0; j < cols; j += TILE_VECTORS * LANES) {
                const int width = GI_MIN(TILE_VECTORS * LANES, cols - j);
                const int vectors = (width + LANES - 1) / LANES;
                ptrdiff_t bottom = GI_MIN(rows, top + ROW_BLOCK);
                if (flags & GI_UPPER) bottom = GI_MIN(bottom, j + width);
                t.last_lanes = width - (vectors - 1) * LANES;
                for (ptrdiff_t i = top; i < bottom;) {
                    const int skip = flags & GI_UPPER && i > j ? (i - j) / LANES : 0;
                    t.a = a + i * t.a_row + k * t.a_step;
                    t.b = b + k * ldb + j + skip * LANES;
                    t.c = c + i * ldc + j + skip * LANES;
                    if (bottom - i >= TILE_ROWS)
                        F(product_rows)(&t, TILE_ROWS, vectors - skip), i += TILE_ROWS;
                    else if (bottom - i >= 2)
                        F(product_rows)(&t, 2, vectors - skip), i += 2;
                    else
                        F(product_rows)(&t, 1, vectors - skip), i += 1;
                }
            }
    }
}

static inline T F(dot)(ptrdiff_t n, const T *x, const T *y)
{
    V even = {0}, odd = {0};
    ptrdiff_t i = 0;
    for (; i + 2 * LANES <= n; i += 2 * LANES) {
        even += OP(load)(x + i) * OP(load)(y + i);
        odd += OP(load)(x + i + LANES) * OP(load)(y + i + LANES);
    }
    if (i + LANES <= n) even += OP(load)(x + i) * OP(load)(y + i), i += LANES;
    if (i < n) odd += OP(load_first)(x + i, n - i) * OP(load_first)(y + i, n - i);
    return OP(sum)(even + odd);
}

static inline void F(axpy)(ptrdiff_t n, T alpha, const T *x, T *y)
{
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) OP(store)(y + i, OP(load)(y + i) + alpha * OP(load)(x + i));
    if (i < n) {
        V sum = OP(load_first)(y + i, n - i) + alpha * OP(load_first)(x + i, n - i);
        OP(store_first)(y + i, sum, n - i);
    }
}

/* row = scale (row - sum over k < count of weight[k] rows[k]), for columns from..to - 1. */
GI_INLINE void F(eliminate)(T *row, const T *rows, ptrdiff_t ld, const T *weight, int count,
                            T scale, ptrdiff_t from, ptrdiff_t to)
{
    for (ptrdiff_t j = from; j < to; j += LANES) {
        const int lanes = GI_MIN(LANES, to - j);
        V x = OP(load_first)(row + j, lanes);
        for (int k = 0; k < count; k++) x -= weight[k] * OP(load_first)(rows + k * ld + j, lanes);
        OP(store_first)(row + j, scale * x, lanes);
    }
}

static int F(cholesky)(ptrdiff_t n, ptrdiff_t extra, T *a, ptrdiff_t lda)
{
    for (ptrdiff_t top = 0; top < n; top += TILE_ROWS) {
        const int rows = GI_MIN(TILE_ROWS, n - top);
        T *band = a + top * lda;
        if (top)
            F(product)(rows, n + extra - top, top, -1, a + top, lda, a + top, lda, band + top, lda,
                       GI_ACCUMULATE | GI_TRANSPOSE_A);
        for (int r = 0; r < rows; r++) {
            T above[TILE_ROWS], pivot = band[r * lda + top + r];
            for (int k = 0; k < r; k++) above[k] = band[k * lda + top + r], pivot -= above[k] * above[k];
            if (!(pivot > 0)) return top + r + 1;
            /* Starting at `top` keeps loads and stores on the same vectors from row to row. */
            F(eliminate)(band + r * lda, band, lda, above, r, 1 / (T)sqrt(pivot), top, n + extra);
        }
    }
    return 0;
}

static void F(forward)(ptrdiff_t n, const T *u, ptrdiff_t ldu, T *x)
{
    for (ptrdiff_t top = 0; top < n; top += LANES) {
        const int rows = GI_MIN(LANES, n - top);
        if (top) F(product)(1, rows, top, -1, x, 0, u + top, ldu, x + top, 0, GI_ACCUMULATE);
        for (ptrdiff_t i = top; i < top + rows; i++) {
            T rest = x[i];
            for (ptrdiff_t k = top; k < i; k++) rest -= x[k] * u[k * ldu + i];
            x[i] = rest * (1 / u[i * ldu + i]);
        }
    }
}

static void F(backward)(ptrdiff_t n, const T *u, ptrdiff_t ldu, T *x)
{
    for (ptrdiff_t end = n; end > 0; end -= LANES)
        for (ptrdiff_t i = end - 1; i >= GI_MAX(0, end - LANES); i--) {
            T rest = x[i] - F(dot)(n - end, u + i * ldu + end, x + end);
            for (ptrdiff_t k = end - 1; k > i; k--) rest -= u[i * ldu + k] * x[k];
            x[i] = rest * (1 / u[i * ldu + i]);
        }
}

static void F(invert_triangle)(ptrdiff_t n, const T *u, ptrdiff_t ldu, T *w, ptrdiff_t ldw)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        memset(w + i * ldw, 0, n * sizeof(T));
        w[i * ldw + i] = 1;
    }
    /* Row i of W is (e_i - sum over k > i of U_ik W_k) / U_ii. */
    for (ptrdiff_t end = n; end > 0; end -= TILE_ROWS) {
        const ptrdiff_t top = GI_MAX(0, end - TILE_ROWS);
        for (ptrdiff_t j = end; j < n; j += TILE_VECTORS * LANES) {
            const ptrdiff_t right = GI_MIN(n, j + TILE_VECTORS * LANES);
            F(product)(end - top, right - j, right - end, -1, u + top * ldu + end, ldu,
                       w + end * ldw + j, ldw, w + top * ldw + j, ldw, 0);
        }
        for (ptrdiff_t i = end - 1; i >= top; i--)
            F(eliminate)(w + i * ldw, w + (i + 1) * ldw, ldw, u + i * ldu + i + 1, end - 1 - i,
                         1 / u[i * ldu + i], top, n);
    }
}

static void F(invert_factored)(ptrdiff_t n, T *u, ptrdiff_t ldu, T *scratch)
{
    T *w = scratch, *transposed = scratch + n * n;
    F(invert_triangle)(n, u, ldu, w, n);
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t j = 0; j < n; j++) transposed[i * n + j] = w[j * n + i];
    /* A^-1 = W W'; column j of W' is zero above row j. */
    for (ptrdiff_t j = 0; j < n; j += TILE_VECTORS * LANES) {
        const ptrdiff_t right = GI_MIN(n, j + TILE_VECTORS * LANES);
        F(product)(right, right - j, n - j, 1, w + j, n, transposed + j * n + j, n, u + j, ldu, 0);
    }
    for (ptrdiff_t i = 1; i < n; i++)
        for (ptrdiff_t j = 0; j < i; j++) u[i * ldu + j] = u[j * ldu + i];
}

#undef F
#undef OP
#undef T
#undef V
#undef LANES
#undef P
