/* Solve A x = b over one gene's gaps, where A is P over those gaps, plus a diagonal of `sites`.
 *
 * A few gaps among a few columns are solved directly. Otherwise conjugate gradients are used,
 * with each block that the gene lacks solved by that block's shared inverse.
 */
#ifndef GI_GAP_SOLVER_H
#define GI_GAP_SOLVER_H

#include <math.h>

#include "precision.h"

/* Up to so many gaps, an inverse costs no more than the steps of conjugate gradients. */
enum { GI_MOST_DIRECT = 48, GI_MOST_STEPS = 300 };

/* Vectors by gap hold zeros from `count` up to `padded`. */
typedef struct {
    const gi_precision *p;
    ptrdiff_t count, padded;
    int direct, lacked; /* lacked: the number of blocks that it lacks */
    int32_t *gaps;
    float *sites;
    float *plain, *inverse; /* if direct: P over the gaps, and the inverse of A */
    /* the diagonal of the inverse of A: exact if direct, and else estimated */
    float *marginals;
    float *diagonal, *jacobi, *direction, *image, *solved, *scores, *moved_scores;
    /* of the lacked blocks: columns, their gaps, where each ends */
    int32_t *tally, *members, *places, *ends;
} gi_solver;

/* Lays the solver out from `scratch`, and returns its size in floats. */
static ptrdiff_t gi_carve_solver(const gi_precision *p, float *scratch, gi_solver *s)
{
    const ptrdiff_t m = gi_padded(p->columns) + 16;
    const ptrdiff_t k = gi_padded(GI_MAX(p->factor.rank, p->block_factor.rank));
    ptrdiff_t used = 0;
    s->p = p;
    GI_TAKE(s->gaps, m), GI_TAKE(s->sites, m), GI_TAKE(s->marginals, m), GI_TAKE(s->diagonal, m);
    GI_TAKE(s->jacobi, m), GI_TAKE(s->direction, m), GI_TAKE(s->image, m), GI_TAKE(s->solved, m);
    GI_TAKE(s->plain, GI_MOST_DIRECT * GI_MOST_DIRECT);
    GI_TAKE(s->inverse, GI_MOST_DIRECT * GI_MOST_DIRECT);
    GI_TAKE(s->scores, k), GI_TAKE(s->moved_scores, k);
    GI_TAKE(s->tally, p->blocks), GI_TAKE(s->ends, p->blocks), GI_TAKE(s->members, m);
    GI_TAKE(s->places, m);
    return used;
}

/* Before a vector by gap is written a number at a time. */
GI_INLINE void gi_clear_tail(const gi_solver *s, float *vector)
{
    vf_store(vector + s->padded - VF, (vf){0});
}

/* Turns to a gene, with no sites yet. */
static void gi_choose_gene(gi_solver *s, const gi_rows *rows, ptrdiff_t gene)
{
    const gi_precision *p = s->p;
    const ptrdiff_t count = s->count = gi_list_gaps(rows->missing, p->columns, gene, s->gaps);
    s->padded = GI_MAX((count + VF - 1) & -VF, VF);
    s->direct = p->matrix && count <= GI_MOST_DIRECT, s->lacked = 0;
    memset(s->sites, 0, s->padded * sizeof(float));
    for (ptrdiff_t i = 0; s->direct && i < count; i++) {
        const float *row = p->matrix + s->gaps[i] * p->stride;
        float *to = s->plain + i * s->padded;
        gi_clear_tail(s, to);
        for (ptrdiff_t j = 0; j < count; j++) to[j] = row[s->gaps[j]];
    }
    gi_clear_tail(s, s->diagonal);
    for (ptrdiff_t i = 0; i < count; i++) s->diagonal[i] = p->diagonal[s->gaps[i]];
}

/* Sweeping every pivot of a symmetric matrix leaves minus its inverse. Returns whether one was not
 * positive. */
GI_INLINE int gi_sweep(ptrdiff_t count, const int vectors, float *block)
{
    vf lane;
    GI_UNROLL for (int i = 0; i < VF; i++) lane[i] = i;
    for (ptrdiff_t k = 0; k < count; k++) {
        float *pivot_row = block + k * vectors * VF, column[GI_MOST_DIRECT];
        if (!(pivot_row[k] > 0)) return 1;
        const float reciprocal = 1 / pivot_row[k];
        vf scaled[GI_MOST_DIRECT / VF], keep[GI_MOST_DIRECT / VF];
        for (int v = 0; v < vectors; v++) {
            const vf values = vf_load(pivot_row + v * VF);
            const vf_mask at_pivot = lane == (float)(k - v * VF);
            vf_store(column + v * VF, values);
            scaled[v] = vf_select(at_pivot, vf_splat(-1), values) * reciprocal;
            keep[v] = vf_select(at_pivot, (vf){0}, vf_splat(1));
        }
        for (ptrdiff_t i = 0; i < count; i++)
            for (int v = 0; v < vectors; v++) {
                float *cells = block + (i * vectors + v) * VF;
                vf_store(cells, vf_load(cells) * keep[v] - column[i] * scaled[v]);
            }
        for (int v = 0; v < vectors; v++) vf_store(pivot_row + v * VF, scaled[v]);
    }
    for (ptrdiff_t i = 0; i < count * vectors * VF; i += VF)
        vf_store(block + i, -vf_load(block + i));
    return 0;
}

static int gi_invert(gi_solver *s)
{
    const ptrdiff_t count = s->count, padded = s->padded;
    memcpy(s->inverse, s->plain, count * padded * sizeof(float));
    for (ptrdiff_t i = 0; i < count; i++) s->inverse[i * (padded + 1)] += s->sites[i];
    if (padded == VF) return gi_sweep(count, 1, s->inverse);
    if (padded == 2 * VF) return gi_sweep(count, 2, s->inverse);
    if (padded == 3 * VF) return gi_sweep(count, 3, s->inverse);
    if (padded == 4 * VF) return gi_sweep(count, GI_MIN(4, GI_MOST_DIRECT / VF), s->inverse);
    return gi_sweep(count, padded / VF, s->inverse);
}

/* Lists the blocks that the gene lacks whole, and of which the sites tell little. */
static void gi_find_blocks(gi_solver *s)
{
    const gi_precision *p = s->p;
    memset(s->tally, 0, p->blocks * sizeof *s->tally);
    for (ptrdiff_t i = 0; i < s->count; i++) {
        const int32_t j = s->gaps[i];
        if (p->block_of[j] >= 0)
            s->tally[p->block_of[j]] += s->sites[i] * p->block_variances[j] < 0.1f;
    }
    s->lacked = 0;
    for (ptrdiff_t b = 0, end = 0; b < p->blocks; b++) {
        const int whole = s->tally[b] == p->block_sizes[b];
        s->tally[b] = whole ? end : -1;
        if (whole) s->ends[s->lacked++] = end += p->block_sizes[b];
    }
    for (ptrdiff_t i = 0; s->lacked && i < s->count; i++) {
        const int32_t b = p->block_of[s->gaps[i]];
        if (b >= 0 && s->tally[b] >= 0)
            s->members[s->tally[b]] = s->gaps[i], s->places[s->tally[b]++] = i;
    }
}

/* The marginals that gaps in random places would have. A site counts as the share of a known cell
 * by which it narrows its gap. */
static void gi_estimate_marginals(gi_solver *s)
{
    const gi_precision *p = s->p;
    const ptrdiff_t in_blocks = s->lacked ? s->ends[s->lacked - 1] : 0;
    const ptrdiff_t known = p->columns - s->count;
    float inflation = p->inflation[known];
    for (int round = 0; round < 3; round++) {
        vf shares = {0};
        for (ptrdiff_t i = 0; i < s->count; i += VF) {
            const vf site = inflation * vf_load(s->sites + i);
            shares += site / (site + vf_load(s->diagonal + i) + 1e-30f);
        }
        inflation = p->inflation[known + GI_MIN((ptrdiff_t)vf_sum(shares), s->count)];
    }
    for (ptrdiff_t i = 0; i < s->count; i += VF) {
        const vf site = vf_load(s->sites + i), diagonal = vf_load(s->diagonal + i);
        const vf_mask gap = diagonal > 0;
        vf_store(s->marginals + i,
                 vf_select(gap, inflation / (diagonal + inflation * site), (vf){0}));
        vf_store(s->jacobi + i, vf_select(gap, 1 / (diagonal + site), (vf){0}));
    }
    const float beyond = inflation / p->inflation[p->columns - in_blocks];
    for (ptrdiff_t at = 0; at < in_blocks; at++) {
        const float variance = GI_MAX(beyond, 1) * p->block_variances[s->members[at]];
        s->marginals[s->places[at]] = variance / (1 + variance * s->sites[s->places[at]]);
    }
}

/* Takes in the present sites. Rounding may leave A indefinite, which conjugate gradients bear
 * better. */
static void gi_prepare(gi_solver *s)
{
    if (s->direct && !gi_invert(s)) {
        gi_clear_tail(s, s->marginals);
        for (ptrdiff_t i = 0; i < s->count; i++) s->marginals[i] = s->inverse[i * (s->padded + 1)];
        return;
    }
    s->direct = 0;
    if (s->p->blocks) gi_find_blocks(s);
    gi_estimate_marginals(s);
}

static void gi_precondition(gi_solver *s, const float *b, float *out)
{
    const gi_precision *p = s->p;
    for (ptrdiff_t i = 0; i < s->count; i += VF)
        vf_store(out + i, vf_load(b + i) * vf_load(s->jacobi + i));
    for (ptrdiff_t block = 0, start = 0; block < s->lacked; start = s->ends[block++]) {
        const ptrdiff_t size = s->ends[block] - start;
        const int32_t *members = s->members + start, *places = s->places + start;
        gi_factor factor = p->block_factor;
        if (!p->noise) factor.rank = size;
        for (ptrdiff_t i = 0; i < size; i++) s->image[i] = b[places[i]];
        gi_sum_rows(&factor, members, size, s->image, s->scores);
        gi_dot_rows(&factor, members, size, s->scores, s->image);
        for (ptrdiff_t i = 0; i < size; i++)
            out[places[i]] = s->image[i] + (p->noise ? b[places[i]] / p->noise[members[i]] : 0);
    }
}

/* When to stop. The error e of x is measured as e'A e, so that no fill is off by more than the root
 * of that times its own sd. */
typedef struct {
    float reduction; /* an estimate of the error may be this share of the first... */
    float ceiling;   /* ...but no more than this, for each gap, of the gene's variance */
    int proven;      /* instead, a bound on the error must be under the ceiling */
} gi_tolerance;

/* b becomes what x leaves of it. `distance` is the gene's squared distance at x = 0, from which its
 * variance follows. Unless direct, `moved_scores` become those of x. Returns whether it stopped
 * short. */
static int gi_solve(gi_solver *s, float *b, float *x, gi_tolerance tolerance, float distance)
{
    const gi_precision *p = s->p;
    const ptrdiff_t count = s->count, padded = s->padded, rank = p->factor.rank;
    if (s->direct) {
        for (ptrdiff_t j = 0; j < padded; j += VF) {
            vf sum = {0};
            for (ptrdiff_t i = 0; i < count; i++)
                sum += b[i] * vf_load(s->inverse + i * padded + j);
            vf_store(x + j, sum);
        }
        memset(b, 0, padded * sizeof(float));
        return 0;
    }
    memset(x, 0, padded * sizeof(float));
    memset(s->moved_scores, 0, gi_padded(rank) * sizeof(float));
    /* Knowing cells only narrows the gaps, so no eigenvalue of A^-1 exceeds their summed
     * variance. */
    float widest = 0;
    for (ptrdiff_t i = 0; tolerance.proven && i < count; i++)
        widest += p->variances[s->gaps[i]] / (1 + p->variances[s->gaps[i]] * s->sites[i]);
    const float prior = p->spread_prior * p->usual_distance;
    const float per_cell = count / (p->spread_prior + p->columns - count);
    float energy = 0, first = 0;
    for (int step = 0; step < GI_MOST_STEPS; step++) {
        const float allowed = tolerance.ceiling * (prior + GI_MAX(distance, 0)) * per_cell;
        if (tolerance.proven && !(widest * gi_dot(count, b, b) > allowed)) return 0;
        gi_precondition(s, b, s->solved);
        const float next = gi_dot(count, b, s->solved), carry = step ? next / energy : 0;
        first = step ? first : next;
        if (!tolerance.proven && !(next > GI_MIN(tolerance.reduction * first, allowed))) return 0;
        for (ptrdiff_t i = 0; i < count; i += VF)
            vf_store(s->direction + i,
                     vf_load(s->solved + i) + (step ? carry * vf_load(s->direction + i) : (vf){0}));
        energy = next;

        gi_sum_rows(&p->factor, s->gaps, count, s->direction, s->scores);
        gi_clear_tail(s, s->image);
        gi_gradient(p, s->gaps, count, s->direction, s->scores, s->image);
        for (ptrdiff_t i = 0; i < count; i += VF)
            vf_store(s->image + i,
                     vf_load(s->image + i) + vf_load(s->sites + i) * vf_load(s->direction + i));
        const float length = energy / gi_dot(count, s->direction, s->image);
        /* Rounding is all that is left. */
        if (!(length > 0 && length < INFINITY)) return 0;
        for (ptrdiff_t i = 0; i < count; i += VF) {
            vf_store(x + i, vf_load(x + i) + length * vf_load(s->direction + i));
            vf_store(b + i, vf_load(b + i) - length * vf_load(s->image + i));
        }
        for (ptrdiff_t c = 0; c < rank; c += VF)
            vf_store(s->moved_scores + c,
                     vf_load(s->moved_scores + c) + length * vf_load(s->scores + c));
        distance -= length * energy;
    }
    return 1;
}

#endif
