/* The squared residue of a block of rows and columns, kept current by running sums.
 *
 * With e = cell - row offset - column offset, the sum of squared residues is
 *     sum e^2 - sum_i (row sum)^2 / count_i - sum_j (column sum)^2 / count_j + total^2 / count.
 * Without gaps this is exact for any offsets, which only guard against cancellation. With gaps, the
 * residues are those of the observed cells about their least-squares additive fit: the formula is
 * exact once gi_residue_refit has made the offsets that fit, and close while the block stays near.
 *
 * Rows and columns are treated alike, as the lines of two sides. A move costs one pass over a line.
 * This header is for csrc only; `traits` must be a constant, so that unused work is compiled out.
 */
#ifndef GI_RESIDUE_H
#define GI_RESIDUE_H

#include <math.h>

#include "simd.h"

enum { GI_ROWS, GI_COLUMNS };
enum { GI_OFFSETS = 1, GI_GAPS = 2, GI_SQUARES = 4 };

/* The arrays have a number for each line, and are padded with zeros to whole vectors. */
typedef struct {
    const double *cells; /* line i starts at i * stride, and is padded likewise */
    ptrdiff_t lines, stride;
    double *member; /* 1 or 0 */
    double *offset, *sum, *count; /* sum and count are 0 outside the block */
    double *squares;              /* the members' sums of e^2, as of the last recount */
} gi_side;

typedef struct {
    double size[2], explained[2]; /* by side: the members, and their sum^2 / count */
    double squares, total, count;
} gi_totals;

typedef struct {
    gi_side side[2];
    gi_totals totals;
} gi_residue;

/* A line joining the block (sign 1) or leaving it (-1), and the totals that would follow. */
typedef struct {
    gi_totals totals;
    double sign, offset, sum, count;
} gi_move;

GI_INLINE double gi_squared_residue(const gi_totals *t)
{
    return t->squares - t->explained[0] - t->explained[1] +
           t->total * t->total / GI_MAX(t->count, 1);
}

/* One vector of a line: e, and in `weight` 1 where it counts. Both are 0 elsewhere. */
GI_INLINE vd gi_deviations(const double *cells, const gi_side *across, ptrdiff_t j, double offset,
                           vd *weight, const int traits)
{
    vd e = vd_load(cells + j);
    *weight = vd_load(across->member + j);
    if (traits & GI_GAPS) *weight = vd_select(e == e, *weight, (vd){0});
    if (traits & GI_OFFSETS) e = e - vd_load(across->offset + j) - offset;
    return *weight * (traits & GI_GAPS ? vd_nan_to_zero(e) : e);
}

/* The offset that gives a line a sum of zero. */
GI_INLINE double gi_fitting_offset(const gi_residue *r, int axis, ptrdiff_t line, const int traits)
{
    const gi_side *own = &r->side[axis], *across = &r->side[!axis];
    vd sum = {0}, count = {0}, weight;
    for (ptrdiff_t j = 0; j < across->lines; j += VD) {
        sum += gi_deviations(own->cells + line * own->stride, across, j, 0, &weight, traits);
        count += weight;
    }
    const double cells = traits & GI_GAPS ? vd_sum(count) : r->totals.size[!axis];
    return vd_sum(sum) / GI_MAX(cells, 1);
}

GI_INLINE gi_move gi_residue_propose(const gi_residue *r, const int axis, ptrdiff_t line,
                                     const int traits)
{
    const gi_side *own = &r->side[axis], *across = &r->side[!axis];
    const double sign = 1 - 2 * own->member[line];
    gi_move move = {.totals = r->totals, .sign = sign};
    if (traits & GI_OFFSETS)
        move.offset = sign > 0 ? gi_fitting_offset(r, axis, line, traits) : own->offset[line];

    vd sum = {0}, squares = {0}, count = {0}, explained = {0}, weight;
    for (ptrdiff_t j = 0; j < across->lines; j += VD) {
        const vd e =
            gi_deviations(own->cells + line * own->stride, across, j, move.offset, &weight, traits);
        const vd after = vd_load(across->sum + j) + sign * e;
        sum += e, squares += e * e, count += weight;
        if (traits & GI_GAPS)
            explained +=
                after * after / vd_max(vd_load(across->count + j) + sign * weight, vd_splat(1));
        else explained += after * after;
    }
    gi_totals *t = &move.totals;
    move.sum = vd_sum(sum), move.count = traits & GI_GAPS ? vd_sum(count) : t->size[!axis];
    t->size[axis] += sign, t->count += sign * move.count;
    t->squares += sign * vd_sum(squares), t->total += sign * move.sum;
    t->explained[axis] += move.sum * move.sum * (sign / GI_MAX(move.count, 1));
    t->explained[!axis] = vd_sum(explained) * (traits & GI_GAPS ? 1 : 1 / GI_MAX(t->size[axis], 1));
    return move;
}

GI_INLINE void gi_residue_apply(gi_residue *r, const int axis, ptrdiff_t line, const gi_move *move,
                                const int traits)
{
    const gi_side *own = &r->side[axis], *across = &r->side[!axis];
    vd weight;
    for (ptrdiff_t j = 0; j < across->lines; j += VD) {
        const vd e = gi_deviations(own->cells + line * own->stride, across, j, move->offset,
                                   &weight, traits);
        vd_store(across->sum + j, vd_load(across->sum + j) + move->sign * e);
        if (traits & GI_GAPS)
            vd_store(across->count + j, vd_load(across->count + j) + move->sign * weight);
    }
    const double member = 0.5 + 0.5 * move->sign;
    own->member[line] = member, own->sum[line] = member * move->sum;
    if (traits & GI_GAPS) own->count[line] = member * move->count;
    if (traits & GI_OFFSETS) own->offset[line] = move->offset;
    r->totals = move->totals;
}

/* Recompute the sums from the members, in one pass over the member rows. With offsets, each row's
 * is fitted to the columns' first. */
GI_INLINE void gi_residue_recount(gi_residue *r, const int traits)
{
    const gi_side rows = r->side[GI_ROWS], columns = r->side[GI_COLUMNS];
    gi_totals t = {0};
    for (ptrdiff_t j = 0; j < columns.lines; j += VD) {
        t.size[GI_COLUMNS] += vd_sum(vd_load(columns.member + j));
        vd_store(columns.sum + j, (vd){0});
        if (traits & GI_GAPS) vd_store(columns.count + j, (vd){0});
        if (traits & GI_SQUARES) vd_store(columns.squares + j, (vd){0});
    }
    r->totals = t;
    for (ptrdiff_t i = 0; i < rows.lines; i += VD) {
        vd_store(rows.sum + i, (vd){0});
        if (traits & GI_GAPS) vd_store(rows.count + i, (vd){0});
    }
    /* The offsets get a loop of their own, so that one row's division need not hold up the next. */
    for (ptrdiff_t first = 0; first < rows.lines; first += 16) {
        int32_t members[16 + 4], *end = members;
        for (ptrdiff_t i = first; i < GI_MIN(first + 16, rows.lines); i += VD)
            end = gi_append_set_bits(end, i, vd_below((vd){0}, vd_load(rows.member + i)));
        for (const int32_t *i = members; i < end && traits & GI_OFFSETS; i++)
            rows.offset[*i] = gi_fitting_offset(r, GI_ROWS, *i, traits);
        for (const int32_t *i = members; i < end; i++) {
            const double offset = traits & GI_OFFSETS ? rows.offset[*i] : 0;
            vd sum = {0}, squares = {0}, count = {0}, weight;
            for (ptrdiff_t j = 0; j < columns.lines; j += VD) {
                const vd e = gi_deviations(rows.cells + *i * rows.stride, &columns, j, offset,
                                           &weight, traits);
                sum += e, squares += e * e, count += weight;
                vd_store(columns.sum + j, vd_load(columns.sum + j) + e);
                if (traits & GI_GAPS)
                    vd_store(columns.count + j, vd_load(columns.count + j) + weight);
                if (traits & GI_SQUARES)
                    vd_store(columns.squares + j, vd_load(columns.squares + j) + e * e);
            }
            const double cells = traits & GI_GAPS ? vd_sum(count) : t.size[GI_COLUMNS];
            t.size[GI_ROWS]++, t.count += cells, t.squares += vd_sum(squares);
            if (traits & GI_GAPS) rows.count[*i] = cells;
            if (traits & GI_SQUARES) rows.squares[*i] = vd_sum(squares);
            if (traits & GI_OFFSETS) continue;
            t.total += rows.sum[*i] = vd_sum(sum);
            t.explained[GI_ROWS] += rows.sum[*i] * rows.sum[*i] / GI_MAX(cells, 1);
        }
    }
    for (ptrdiff_t j = 0; j < columns.lines; j += VD) {
        const vd sum = vd_load(columns.sum + j);
        const vd count = traits & GI_GAPS ? vd_load(columns.count + j) : vd_splat(t.size[GI_ROWS]);
        t.explained[GI_COLUMNS] += vd_sum(sum * sum / vd_max(count, vd_splat(1)));
    }
    r->totals = t;
}

/* Alternate between the columns' and the rows' offsets, until a turn would remove less than
 * `tolerance` of the squares. If the sums are current and there is no gap, one turn is enough. */
GI_INLINE void gi_residue_refit(gi_residue *r, double tolerance, const int traits)
{
    const gi_side *columns = &r->side[GI_COLUMNS];
    for (int turn = 0; turn < 200; turn++) {
        /* The first member's offset is held at 0, or a departed outlier could leave them all huge.
         */
        double first = NAN;
        for (ptrdiff_t j = 0; j < columns->lines; j++) {
            const double count = traits & GI_GAPS ? columns->count[j] : r->totals.size[GI_ROWS];
            const double offset = columns->offset[j] + columns->sum[j] / GI_MAX(count, 1);
            if (columns->member[j] && isnan(first)) first = offset;
            columns->offset[j] = columns->member[j] ? offset - first : 0;
        }
        gi_residue_recount(r, traits);
        if (r->totals.explained[GI_COLUMNS] <= tolerance * r->totals.squares + 1e-28) break;
    }
}

#endif
