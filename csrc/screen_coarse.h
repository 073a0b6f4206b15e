/* The screen in 16-bit integers, included by screen.c. It gives lower bounds, at a third of the work.
 *
 * With values counted in steps and gaps at 0, the sum of squares over shared columns is
 *     |x|^2 + |y|^2 - 2 x.y - (y^2 at x's gaps) - (x^2 at y's gaps).
 * Only the product visits every column, two to an instruction, and integers cancel without error.
 */

enum {
    LONGEST_ROW = 23000, /* two rows this long are under 2^31 apart, squared */
    TALLY = 255,         /* the low byte of `squares`, which counts the cells summed */
    /* Rounding moves a root distance r by up to a step, and (r - 1)^2 >= r^2 (1 - 1 / c) - c for any c. */
    TANGENT = 256,
    /* Nearer than this many steps, a bound is too loose for a list to prove its order. */
    FINEST = 96,
};

/* Rounds the floats that `place` has just stored. */
static void place_coarse(const gi_screen_state *s, ptrdiff_t position)
{
    const ptrdiff_t m = s->columns, couples = (m + 1) / 2;
    const float *values = s->panels + slot(position, m), per_step = LONGEST_ROW / s->longest_row;
    int32_t *out = s->couples + slot(position, couples), *squares = s->squares + slot(position, m);
    uint16_t *gaps = s->gaps + position * (s->most_gaps + 1);
    int64_t length = 0;
    ptrdiff_t missing = 0;
    uint32_t couple = 0;
    for (ptrdiff_t j = 0; j < m; j++) {
        const vf value = vf_splat(values[j * PANEL] * per_step), end = vf_splat(LONGEST_ROW + 1);
        const int gap = isnan(value[0]) != 0;
        const int32_t x = (int32_t)(vf_min(vf_max(vf_nan_to_zero(value), -end), end)[0] + 32768.5) - 32768;
        gaps[missing < s->most_gaps ? missing + 1 : 0] = j, missing += gap;
        length += x * x;
        squares[j * PANEL] = ((x * x + TALLY) & ~TALLY) + !gap;
        couple = j & 1 ? couple | (uint32_t)x << 16 : (uint16_t)x;
        out[j / 2 * PANEL] = couple;
    }
    const int fits = length <= LONGEST_ROW * LONGEST_ROW && missing <= s->most_gaps;
    gaps[0] = missing;
    s->lengths[position] = fits ? length : 0;
    s->present[position] = fits ? m - missing : 0;
}

/* Whether a panel's rows were all rounded and, if they take offers, all have a list that a step
 * cannot upset. A list that is not yet full gives no sign of that. */
GI_INLINE int suits_coarse(const gi_screen_state *s, ptrdiff_t panel, int takes_offers)
{
    const float finest = FINEST * s->longest_row / LONGEST_ROW;
    vf_mask bad = {0};
    GI_UNROLL for (int i = 0; i < PANEL; i += VF) {
        bad |= vf_load(s->present + panel + i) == 0;
        if (!takes_offers) continue;
        const vf threshold = vf_load(s->threshold + panel + i);
        bad |= ((threshold > 0) & (threshold < finest * finest)) | (threshold == INFINITY);
    }
    return !vf_below(__builtin_convertvector(bad, vf), (vf){0});
}

/* out[a][b]: the sum of gene b's `squares` at the gaps of gene a. */
GI_INLINE void sum_at_gaps(const gi_screen_state *s, ptrdiff_t gapped, ptrdiff_t summed, uint32_t *out)
{
    const ptrdiff_t stride = s->most_gaps + 1;
    const int32_t *squares = s->squares + summed * s->columns;
    const uint16_t *gaps = s->gaps + gapped * stride;
    for (int a = 0; a < PANEL; a++, gaps += stride) {
        vu sum[PANEL / VF] = {{0}};
        for (ptrdiff_t i = 1, count = gaps[0]; i <= count; i++) {
            const int32_t *column = squares + gaps[i] * PANEL;
            GI_UNROLL for (int v = 0; v < PANEL / VF; v++) sum[v] += vu_load(column + v * VF);
        }
        GI_UNROLL for (int v = 0; v < PANEL / VF; v++) vu_store(out + a * PANEL + v * VF, sum[v]);
    }
}

/* out[t][d] = x.y for a register tile. Kept apart, the loop has every register to itself. */
static __attribute__((noinline)) void multiply_panels(const int32_t *x, const int32_t *y, ptrdiff_t couples,
                                                      uint32_t *out)
{
    for (int d = 0; d < PANEL; d += TILE_VECTORS * VF)
        for (int top = 0; top < PANEL; top += TILE_TARGETS) {
            vu sum[TILE_TARGETS][TILE_VECTORS] = {{{0}}};
            for (ptrdiff_t j = 0; j < couples * PANEL; j += PANEL)
                GI_UNROLL for (int t = 0; t < TILE_TARGETS; t++)
                    GI_UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                        sum[t][v] += vu_couple_products((uint32_t)x[j + top + t] + (vu){0},
                                                        vu_load(y + j + d + v * VF));
            GI_UNROLL for (int t = 0; t < TILE_TARGETS; t++)
                GI_UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                    vu_store(out + (top + t) * PANEL + d + v * VF, sum[t][v]);
        }
}

GI_INLINE void compare_coarse(const gi_screen_state *s, ptrdiff_t targets, ptrdiff_t donors,
                              const int mutual, offers *out)
{
    uint32_t products[PANEL * PANEL] __attribute__((aligned(64)));
    uint32_t of_donor[PANEL * PANEL] __attribute__((aligned(64)));
    uint32_t of_target[PANEL * PANEL] __attribute__((aligned(64)));
    const ptrdiff_t couples = (s->columns + 1) / 2;
    multiply_panels(s->couples + targets * couples, s->couples + donors * couples, couples, products);
    sum_at_gaps(s, targets, donors, of_donor);
    sum_at_gaps(s, donors, targets, of_target);

    /* The 1.01 covers the float32 arithmetic here and in place_coarse. */
    const float step = s->longest_row / LONGEST_ROW;
    const float slope = step * step * (1 - 1.01f / TANGENT), offset = step * step * 1.01f * TANGENT;
    const int32_t *target_lengths = s->lengths + targets, *donor_lengths = s->lengths + donors;
    const float *target_threshold = s->threshold + targets, *donor_threshold = s->threshold + donors;
    const float *present = s->present + donors;
    for (int top = 0; top < PANEL; top += 4) {
        uint32_t to_target[4] = {0}, to_donor[4] = {0};
        GI_UNROLL for (int d = 0; d < PANEL; d += VF) {
            vu turned[4];
            vu_load_turned(of_target + d * PANEL + top, PANEL, turned);
            GI_UNROLL for (int t = 0; t < 4; t++) {
                const int at = (top + t) * PANEL + d;
                const vu lost = vu_load(of_donor + at), product = vu_load(products + at);
                const vu total = (uint32_t)target_lengths[top + t] + vu_load(donor_lengths + d) - lost -
                                 turned[t] - product - product;
                const vf shared = vf_load(present + d) - __builtin_convertvector((vf_mask)(lost & TALLY), vf);
                const vf sum = vf_max(__builtin_convertvector((vf_mask)total, vf) * slope - shared * offset, (vf){0});
                vf_store(out->sums + at, sum), vf_store(out->counts + at, shared);
                to_target[t] |= vf_below(sum, target_threshold[top + t] * shared) << d;
                if (mutual) to_donor[t] |= vf_below(sum, vf_load(donor_threshold + d) * shared) << d;
            }
        }
        memcpy(out->to_target + top, to_target, sizeof to_target);
        memcpy(out->to_donor + top, to_donor, sizeof to_donor);
    }
}
