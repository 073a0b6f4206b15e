/* The two products on strips (see nmf.h). Part of nmf_template.h. */

typedef struct {
    T *out;
    const T *coefficients, *in, *other;
    ptrdiff_t row_step, depth_step, depth;
} F(mixing);

/* `rows` and `finish` are constants at each call, so the loops unroll. */
GI_INLINE void F(mix_tile)(const F(mixing) *m, ptrdiff_t top, const int rows, const int finish)
{
    const ptrdiff_t row_step = m->row_step, depth_step = m->depth_step;
    for (int left = 0; left < STRIP; left += TILE_VECTORS * LANES) {
        V sum[TILE_ROWS][TILE_VECTORS];
        GI_UNROLL for (int r = 0; r < rows; r++)
            GI_UNROLL for (int v = 0; v < TILE_VECTORS; v++) sum[r][v] = (V){0};
        const T *c = m->coefficients + top * row_step, *in = m->in + left;
        ptrdiff_t d = m->depth;
        do {
            V x[TILE_VECTORS];
            GI_UNROLL for (int v = 0; v < TILE_VECTORS; v++) x[v] = OP(load)(in + v * LANES);
            GI_UNROLL for (int r = 0; r < rows; r++) {
                const V weight = OP(splat)(c[r * row_step]);
                GI_UNROLL for (int v = 0; v < TILE_VECTORS; v++) sum[r][v] += weight * x[v];
            }
            c += depth_step, in += STRIP;
        } while (--d);
        T *const out = m->out;
        const T *const other = m->other;
        GI_UNROLL for (int r = 0; r < rows; r++)
            GI_UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                const ptrdiff_t at = (top + r) * STRIP + left + v * LANES;
                if (finish == TIMES) sum[r][v] *= OP(load)(other + at);
                if (finish == INTO)
                    sum[r][v] = OP(load)(other + at) / OP(max)(sum[r][v], OP(splat)(TINY));
            }
        /* Stores come last: a load that follows one a multiple of 4 KB away would wait for it. */
        GI_UNROLL for (int r = 0; r < rows; r++)
            GI_UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                OP(store)(out + (top + r) * STRIP + left + v * LANES, sum[r][v]);
    }
}

/* Rows of the next tile. The last two share evenly, since a thin tile leaves the multipliers idle. */
GI_INLINE int F(tile_height)(ptrdiff_t left, int most)
{
    return left >= 2 * most ? most : left > most ? (left + 1) / 2 : left;
}

GI_INLINE void F(mix_rows)(const F(mixing) *m, ptrdiff_t rows, const int finish)
{
    for (ptrdiff_t top = 0, height; top < rows; top += height)
        switch (height = F(tile_height)(rows - top, TILE_ROWS)) {
        case 6: F(mix_tile)(m, top, 6, finish); break;
        case 5: F(mix_tile)(m, top, 5, finish); break;
        case 4: F(mix_tile)(m, top, 4, finish); break;
        case 3: F(mix_tile)(m, top, 3, finish); break;
        case 2: F(mix_tile)(m, top, 2, finish); break;
        default: F(mix_tile)(m, top, 1, finish);
        }
}

/* One strip of out[k] = sum over d of coefficients[k ld + d] in[d]. */
static void F(mix)(T *out, ptrdiff_t rows, const T *coefficients, ptrdiff_t ld, const T *in,
                   ptrdiff_t depth)
{
    F(mix_rows)(&(F(mixing)){out, coefficients, in, NULL, ld, 1, depth}, rows, KEEP);
}

/* One strip of X / WH or, with TIMES, of weights * WH. Without `other`, of WH itself. */
static void F(model)(const gi_nmf_job *job, T *out, const T *w, const T *other, int finish)
{
    const F(mixing) m = {out, job->h, w, other, 1, job->ld, job->rank};
    if (!other) F(mix_rows)(&m, job->samples, KEEP);
    else if (finish == TIMES) F(mix_rows)(&m, job->samples, TIMES);
    else F(mix_rows)(&m, job->samples, INTO);
}

/* Memory to draw into the cache, a little at each step of a product that does not need it. */
typedef struct {
    const char *at;
    ptrdiff_t step;
} F(lookahead);

typedef struct {
    T *out;
    const T *a, *b;
    ptrdiff_t ld, a_rows, b_rows, strips;
    F(lookahead) *ahead;
} F(dotting);

GI_INLINE void F(dot_tiles)(const F(dotting) *d, ptrdiff_t top, const int rows)
{
    const ptrdiff_t a_strip = d->a_rows * STRIP, b_strip = d->b_rows * STRIP;
    const char *ahead = d->ahead->at;
    const ptrdiff_t step = d->ahead->step;
    const ptrdiff_t right = d->a == d->b ? top + rows : d->b_rows;
    for (ptrdiff_t left = 0; left < right; left += DOT_COLUMNS) {
        /* The last tile reads rows beyond the end, which callers provide, and drops their sums. */
        const int columns = GI_MIN(DOT_COLUMNS, d->b_rows - left);
        V sum[DOT_ROWS][4];
        GI_UNROLL for (int r = 0; r < rows; r++)
            GI_UNROLL for (int c = 0; c < DOT_COLUMNS; c++) sum[r][c] = (V){0};
        const T *a = d->a + top * STRIP, *b = d->b + left * STRIP;
        ptrdiff_t strips = d->strips;
        do {
            _Pragma("GCC unroll 1") for (int at = 0; at < STRIP; at += LANES) {
                V w[DOT_ROWS];
                GI_UNROLL for (int r = 0; r < rows; r++) w[r] = OP(load)(a + r * STRIP + at);
                GI_UNROLL for (int c = 0; c < DOT_COLUMNS; c++) {
                    V x = OP(load)(b + c * STRIP + at);
                    GI_IN_REGISTER(x);
                    GI_UNROLL for (int r = 0; r < rows; r++) sum[r][c] += w[r] * x;
                }
                GI_UNROLL for (int line = 0; line < PREFETCHES; line++, ahead += step)
                    __builtin_prefetch(ahead, 0, 2);
            }
            a += a_strip, b += b_strip;
        } while (--strips);
        GI_UNROLL for (int r = 0; r < rows; r++) {
            V total = OP(pair_sums)(sum[r][0], sum[r][1]);
            if (DOT_COLUMNS == 4) total = OP(pair_sums)(total, OP(pair_sums)(sum[r][2], sum[r][3]));
            GI_UNROLL for (int n = LANES; n > DOT_COLUMNS; n /= 2) total = OP(pair_sums)(total, total);
            typedef T few __attribute__((vector_size(DOT_COLUMNS * sizeof(T)), aligned(sizeof(T)), may_alias));
            T *out = d->out + (top + r) * d->ld + left;
            few first;
            memcpy(&first, &total, sizeof first);
            if (columns == DOT_COLUMNS) *(few *)out += first;
            else GI_UNROLL for (int c = 0; c < DOT_COLUMNS - 1; c++) if (c < columns) out[c] += first[c];
        }
    }
    d->ahead->at = ahead;
}

/* out[k ld + j] += the sum of a[k] b[j] over the genes of `strips` strips.
 * If a is b, cells above the diagonal are undefined.
 * Meanwhile `next`, if given, is fetched: a block of the same size as b. */
static void F(dots)(T *out, ptrdiff_t ld, const T *a, ptrdiff_t a_rows, const T *b, ptrdiff_t b_rows,
                    ptrdiff_t strips, const T *next)
{
    const ptrdiff_t bands = (a_rows + DOT_ROWS - 1) / DOT_ROWS;
    F(lookahead) ahead = {(const char *)(next ? next : b),
                          next ? (DOT_COLUMNS * GI_VECTOR_BYTES / PREFETCHES + bands - 1) / bands : 0};
    const F(dotting) d = {out, a, b, ld, a_rows, b_rows, strips, &ahead};
    for (ptrdiff_t top = 0, height; top < a_rows; top += height)
        switch (height = F(tile_height)(a_rows - top, DOT_ROWS)) {
        case 6: F(dot_tiles)(&d, top, GI_MIN(6, DOT_ROWS)); break;
        case 5: F(dot_tiles)(&d, top, GI_MIN(5, DOT_ROWS)); break;
        case 4: F(dot_tiles)(&d, top, GI_MIN(4, DOT_ROWS)); break;
        case 3: F(dot_tiles)(&d, top, 3); break;
        case 2: F(dot_tiles)(&d, top, 2); break;
        default: F(dot_tiles)(&d, top, 1);
        }
}
