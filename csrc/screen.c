#include "screen.h"

#include <math.h>

#include "simd.h"

enum { PANEL = GI_PANEL, TILE_TARGETS = GI_REGISTERS / 4, TILE_VECTORS = 2, PRUNE_EVERY = 8 };
/* The targets that stay in L2 while donors pass, and about how many times faster the integers are. */
enum { CACHED_TARGETS = 4 * PANEL, COARSE_GAIN = 4 };

GI_INLINE ptrdiff_t slot(ptrdiff_t position, ptrdiff_t panel_rows)
{
    return (position & -PANEL) * panel_rows + (position & (PANEL - 1));
}

/* What a pair of panels leaves for the lists: row t, bit d is set where the offer passes. */
typedef struct {
    float sums[PANEL * PANEL], counts[PANEL * PANEL];
    uint32_t to_target[PANEL], to_donor[PANEL];
} __attribute__((aligned(64))) offers;

#include "screen_coarse.h"

static void place(const gi_screen_state *s, ptrdiff_t position, const double *row,
                  const double *centre, double scale)
{
    float *values = s->panels + slot(position, s->columns);
    int32_t *observed = s->observed + slot(position, s->words);
    for (ptrdiff_t first = 0; first < s->columns; first += GI_WORD_COLUMNS) {
        const int count = GI_MIN(GI_WORD_COLUMNS, s->columns - first);
        int32_t bits = 0;
        for (int i = 0; i < count; i++) {
            const double x = row ? row[first + i] : NAN;
            const float scaled = (x - centre[first + i]) * scale;
            uint32_t pattern;
            memcpy(&pattern, &scaled, sizeof pattern);
            pattern |= (uint32_t)(x != x) << 31;
            memcpy(values + (first + i) * PANEL, &pattern, sizeof pattern);
            bits |= (x == x) << (i / 4 * 8 + i % 4);
        }
        observed[first / GI_WORD_COLUMNS * PANEL] = bits;
    }
    if (s->longest_row) place_coarse(s, position);
}

/* sum + (x - y)^2, or sum where either is a gap: max drops the NaN, so no mask is needed.
 * Gaps have the sign bit, which x86 arithmetic keeps, so there the integer max serves too, and
 * it does not compete with the subtraction for a port. With 16 registers the casts cost spills. */
GI_INLINE vf add_square(vf sum, vf x, vf y)
{
    const vf difference = x - y, next = difference * difference + sum;
#if defined(__AVX512F__)
    return (vf)GI_X86(max_epi32)((gi_x86_integers)next, (gi_x86_integers)sum);
#else
    return vf_max(next, sum);
#endif
}

/* How many columns the target shares with each of a vector of donors. */
GI_INLINE vf shared_columns(const int32_t *target, const int32_t *donors, ptrdiff_t words)
{
    vf_mask total = {0};
    ptrdiff_t w = 0;
    do {
        vf_mask bytes = {0}, bits;
        /* Fifteen words cannot overflow the byte that their counts are summed into. */
        const ptrdiff_t stop = GI_MIN(words, w + 15);
        do {
            memcpy(&bits, donors + w * PANEL, sizeof bits);
            bytes += gi_nibble_counts(bits & target[w * PANEL]);
        } while (++w < stop);
        total += (vf_mask)((vu)bytes * 0x01010101 >> 24);
    } while (w < words);
    return __builtin_convertvector(total, vf);
}

/* One register tile. It stops early once every partial sum has passed its limit, which is exact
 * since the sums only grow. Returns the columns visited. */
GI_INLINE ptrdiff_t compare_tile(const gi_screen_state *s, ptrdiff_t target, ptrdiff_t donor,
                                 const int mutual, const ptrdiff_t words, offers *out)
{
    const ptrdiff_t m = s->columns;
    const int row = target & (PANEL - 1), lane = donor & (PANEL - 1);
    float *const sums = out->sums + row * PANEL + lane, *const counts = out->counts + row * PANEL + lane;
    vf limit[TILE_TARGETS][TILE_VECTORS], sum[TILE_TARGETS][TILE_VECTORS];
    GI_UNROLL for (int t = 0; t < TILE_TARGETS; t++)
        GI_UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
            const vf shared = shared_columns(s->observed + slot(target, words) + t,
                                             s->observed + slot(donor, words) + v * VF, words);
            vf threshold = vf_splat(s->threshold[target + t]);
            if (mutual) threshold = vf_max(threshold, vf_load(s->threshold + donor + v * VF));
            vf_store(counts + t * PANEL + v * VF, shared);
            limit[t][v] = threshold * shared, sum[t][v] = (vf){0};
        }

    const float *x = s->panels + slot(target, m), *y = s->panels + slot(donor, m);
    for (ptrdiff_t j = 0; j < m;) {
        for (const ptrdiff_t stop = GI_MIN(m, j + GI_MAX(PRUNE_EVERY, j / 2)); j < stop; j++)
            GI_UNROLL for (int t = 0; t < TILE_TARGETS; t++)
                GI_UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                    sum[t][v] = add_square(sum[t][v], vf_splat(x[j * PANEL + t]),
                                           vf_load(y + j * PANEL + v * VF));
        vf slack = {0};
        GI_UNROLL for (int t = 0; t < TILE_TARGETS; t++)
            slack = vf_max(limit[t][0] - sum[t][0], vf_max(limit[t][1] - sum[t][1], slack));
        if (!vf_below((vf){0}, slack)) return j;
    }

    GI_UNROLL for (int t = 0; t < TILE_TARGETS; t++) {
        uint32_t to_target = 0, to_donor = 0;
        GI_UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
            const vf shared = vf_load(counts + t * PANEL + v * VF);
            vf_store(sums + t * PANEL + v * VF, sum[t][v]);
            to_target |= vf_below(sum[t][v], s->threshold[target + t] * shared) << v * VF;
            if (mutual) to_donor |= vf_below(sum[t][v], vf_load(s->threshold + donor + v * VF) * shared) << v * VF;
        }
        out->to_target[row + t] |= to_target << lane;
        out->to_donor[row + t] |= to_donor << lane;
    }
    return m;
}

/* list[i] = min(list[i], max(list[i - 1], entry)) inserts in order, without a branch. */
GI_INLINE void insert(const gi_screen_state *s, ptrdiff_t owner, ptrdiff_t other, float distance)
{
    double entry = distance, *list = s->lists + owner * s->capacity;
    uint64_t bits;
    memcpy(&bits, &entry, sizeof bits);
    bits |= other;
    memcpy(&entry, &bits, sizeof bits);
    vd before = {0};
    for (ptrdiff_t i = 0, capacity = s->capacity; i < capacity; i += VD) {
        const vd old = vd_load(list + i);
        vd_store(list + i, vd_min(old, vd_max(vd_shift_in(before, old), vd_splat(entry))));
        before = old;
    }
}

GI_INLINE void accept(const gi_screen_state *state, const offers *in, ptrdiff_t targets,
                      ptrdiff_t donors, const int reverse)
{
    const gi_screen_state copy = *state, *s = &copy; /* lets the fields stay in registers */
    const uint32_t *rows = reverse ? in->to_donor : in->to_target;
    const ptrdiff_t owners = reverse ? donors : targets, others = reverse ? targets : donors;
    int32_t pairs[PANEL * PANEL + 4], *end = pairs, touched[PANEL + 4];
    uint32_t any = 0, changed = 0;
    for (int t = 0; t < PANEL; t++) any |= rows[t];
    if (!any) return;
    for (int t = 0; t < PANEL; t += 2)
        end = gi_append_set_bits(end, t * PANEL, rows[t] | (uint64_t)rows[t + 1] << 32);
    for (const int32_t *pair = pairs; pair < end; pair++) {
        const unsigned t = (unsigned)*pair / PANEL, d = (unsigned)*pair % PANEL, own = reverse ? d : t;
        const ptrdiff_t other = others + (reverse ? t : d);
        if (in->counts[*pair] >= s->donor_limit[other]) continue;
        insert(s, owners + own, other, in->sums[*pair] / in->counts[*pair]);
        changed |= 1u << own;
    }
    end = gi_append_set_bits(touched, owners, changed);
    for (const int32_t *owner = touched; owner < end; owner++)
        s->threshold[*owner] = s->lists[*owner * s->capacity + s->depth[*owner] - 1];
}

/* Returns the columns visited, summed over pairs. */
GI_INLINE int64_t compare_fine(const gi_screen_state *s, ptrdiff_t targets, ptrdiff_t donors,
                               const int mutual, const ptrdiff_t words, offers *out)
{
    int64_t visited = 0;
    memset(out->to_target, 0, sizeof out->to_target);
    memset(out->to_donor, 0, sizeof out->to_donor);
    for (int d = 0; d < PANEL; d += TILE_VECTORS * VF)
        for (int t = 0; t < PANEL; t += TILE_TARGETS)
            visited += compare_tile(s, targets + t, donors + d, mutual, words, out);
    return visited * TILE_TARGETS * TILE_VECTORS * VF;
}

GI_INLINE int64_t offer_panels(const gi_screen_state *s, ptrdiff_t targets_from, ptrdiff_t targets_to,
                               ptrdiff_t donors_from, ptrdiff_t donors_to, const int mutual)
{
    const int64_t whole = PANEL * PANEL * s->columns;
    /* Between distant genes float32 stops early, and beats the integers, which cannot. So it goes
     * first, and keeps its turn for as long as it does. */
    int64_t visited = 0, last_fine = 0;
    offers found;
    for (ptrdiff_t first = targets_from; first < targets_to; first += CACHED_TARGETS)
        for (ptrdiff_t donors = donors_from; donors < donors_to; donors += PANEL)
            for (ptrdiff_t targets = first; targets < GI_MIN(targets_to, first + CACHED_TARGETS); targets += PANEL) {
                if (s->longest_row && COARSE_GAIN * last_fine > whole && suits_coarse(s, targets, 1) &&
                    suits_coarse(s, donors, mutual))
                    compare_coarse(s, targets, donors, mutual, &found), visited += whole;
                else
                    visited += last_fine = s->words == 1 ? compare_fine(s, targets, donors, mutual, 1, &found)
                                                         : compare_fine(s, targets, donors, mutual, s->words, &found);
                if (targets == donors)
                    for (int t = 0; t < PANEL; t++) found.to_target[t] &= ~(1u << t);
                accept(s, &found, targets, donors, 0);
                if (mutual) accept(s, &found, targets, donors, 1);
            }
    return visited;
}

static int64_t offer(const gi_screen_state *s, ptrdiff_t targets_from, ptrdiff_t targets_to,
                     ptrdiff_t donors_from, ptrdiff_t donors_to, int mutual)
{
    return mutual ? offer_panels(s, targets_from, targets_to, donors_from, donors_to, 1)
                  : offer_panels(s, targets_from, targets_to, donors_from, donors_to, 0);
}

static void scan(const gi_screen_state *s, ptrdiff_t target, ptrdiff_t donors_from,
                 ptrdiff_t donors_to, float *distances)
{
    enum { VECTORS = PANEL / VF, CHAINS = VECTORS < 8 ? 8 / VECTORS : 1 };
    const ptrdiff_t m = s->columns;
    const float *x = s->panels + slot(target, m);
    for (ptrdiff_t donors = donors_from; donors < donors_to; donors += PANEL) {
        const float *y = s->panels + donors * m;
        vf sum[CHAINS][VECTORS] = {{{0}}};
        for (ptrdiff_t j = 0; j < m; j += CHAINS)
            GI_UNROLL for (int c = 0; c < CHAINS; c++)
                if (j + c < m)
                    GI_UNROLL for (int v = 0; v < VECTORS; v++)
                        sum[c][v] = add_square(sum[c][v], vf_splat(x[(j + c) * PANEL]),
                                               vf_load(y + (j + c) * PANEL + v * VF));
        GI_UNROLL for (int v = 0; v < VECTORS; v++) {
            GI_UNROLL for (int c = 1; c < CHAINS; c++) sum[0][v] += sum[c][v];
            const vf shared = shared_columns(s->observed + slot(target, s->words),
                                             s->observed + donors * s->words + v * VF, s->words);
            const vf_mask eligible = (shared > 0) & (shared < vf_load(s->donor_limit + donors + v * VF));
            vf_store(distances + donors + v * VF,
                     vf_select(eligible, sum[0][v] / shared, vf_splat(INFINITY)));
        }
    }
    if (donors_from <= target && target < donors_to) distances[target] = INFINITY;
}

GI_DEFINE_KERNELS(screen) = {place, offer, scan};
