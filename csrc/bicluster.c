#include "bicluster.h"

#include "bicluster_lines.h"
#include "block_score.h"
#include "ranking.h"
#include "residue.h"

enum { TRAITS = GI_OFFSETS | GI_GAPS | GI_SQUARES };
/* The paper deletes many lines at once only from a side that has this many. */
enum { MANY = 100 };
/* How closely the offsets are fitted: while searching, and for the verdict. */
#define ROUGHLY 1e-3
#define EXACTLY 1e-13

static void refit(gi_residue *block, double tolerance)
{
    gi_residue_refit(block, tolerance, TRAITS);
}

static gi_residue opened(const gi_search_space *space, double *members, double *scratch)
{
    gi_residue block = {0};
    memset(scratch, 0, 4 * gi_block_length(space) * sizeof(double));
    for (int axis = 0; axis < 2; axis++) {
        const ptrdiff_t n = gi_padded(space->lines[axis]);
        block.side[axis] = (gi_side){space->cells[axis],             space->lines[axis],
                                     gi_padded(space->lines[!axis]), members,
                                     .offset = scratch,              .sum = scratch + n,
                                     .count = scratch + 2 * n,       .squares = scratch + 3 * n};
        members += n, scratch += 4 * n;
    }
    refit(&block, EXACTLY);
    return block;
}

static void toggle(gi_residue *block, int axis, ptrdiff_t line)
{
    const gi_move move = gi_residue_propose(block, axis, line, TRAITS);
    gi_residue_apply(block, axis, line, &move, TRAITS);
}

/* Leaves the totals, and for a column the rows' sums, to the refit that must follow. */
static void drop(gi_residue *block, int axis, ptrdiff_t line)
{
    const gi_move move = {block->totals, .sign = -1, .offset = block->side[axis].offset[line]};
    if (axis == GI_ROWS) gi_residue_apply(block, axis, line, &move, TRAITS);
    else block->side[axis].member[line] = 0;
}

GI_INLINE double mean_residue(const gi_totals *t)
{
    return GI_MAX(gi_squared_residue(t), 0) / GI_MAX(t->count, 1);
}

static double cells_needed(const gi_search_space *space, const gi_residue *block, int axis)
{
    return GI_MAX(2, space->occupancy * block->totals.size[!axis]);
}

static ptrdiff_t spare_lines(const gi_search_space *space, const gi_residue *block, int axis)
{
    return block->totals.size[axis] - space->least[axis];
}

/* Keys of the members whose mean squared residue exceeds `floor`; the smallest is the worst line.
 */
static ptrdiff_t lines_above(const gi_side *side, double floor, uint64_t *keys)
{
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < side->lines; i += VD) {
        const vd cells = vd_load(side->count + i), squares = vd_load(side->squares + i);
        for (unsigned bits = vd_below(floor * cells, squares) & vd_below((vd){0}, cells); bits;
             bits &= bits - 1) {
            const ptrdiff_t line = i + __builtin_ctz(bits);
            keys[count++] = gi_key_of_size(side->count[line] / side->squares[line], line);
        }
    }
    return count;
}

static double worst_residue(const gi_side *side)
{
    vd worst = {0};
    for (ptrdiff_t i = 0; i < side->lines; i += VD) {
        const vd cells = vd_load(side->count + i);
        worst = vd_max(vd_select(cells > 0, vd_load(side->squares + i) / cells, (vd){0}), worst);
    }
    for (int i = 1; i < VD; i++) worst[0] = GI_MAX(worst[0], worst[i]);
    return worst[0];
}

/* Removes up to `most` of the worst lines above `floor`, and returns how many. */
static ptrdiff_t remove_worst(gi_residue *block, int axis, double floor, ptrdiff_t most,
                              uint64_t *keys)
{
    const ptrdiff_t above = lines_above(&block->side[axis], floor, keys),
                    count = GI_MIN(above, most);
    if (count <= 0) return 0;
    if (count < above) GI_SIBLING(ranking).select(keys, above, count);
    for (ptrdiff_t i = 0; i < count; i++) drop(block, axis, gi_key_index(keys[i]));
    refit(block, ROUGHLY);
    return count;
}

/* Removes the lines with too few cells, from the side that has the emptiest; returns how many. */
static ptrdiff_t remove_sparse(const gi_search_space *space, gi_residue *block)
{
    double emptiest[2];
    for (int axis = 0; axis < 2; axis++) {
        const gi_side *side = &block->side[axis];
        vd least = vd_splat(INFINITY);
        for (ptrdiff_t i = 0; i < side->lines; i += VD)
            least = vd_select(vd_load(side->member + i) > 0,
                              vd_min(vd_load(side->count + i), least), least);
        for (int i = 1; i < VD; i++) least[0] = GI_MIN(least[0], least[i]);
        emptiest[axis] = least[0] / cells_needed(space, block, axis);
    }
    const int axis = emptiest[GI_COLUMNS] < emptiest[GI_ROWS];
    if (emptiest[axis] >= 1) return 0;
    const gi_side *side = &block->side[axis];
    const double needed = cells_needed(space, block, axis);
    ptrdiff_t removed = 0;
    for (ptrdiff_t i = 0; i < side->lines; i++)
        if (side->member[i] && side->count[i] < needed) drop(block, axis, i), removed++;
    refit(block, ROUGHLY);
    return removed;
}

/* The worst line leaves. So do up to 1% of its side, if they are worse than any line across:
 * one at a time, the time would grow with the square of the lines. */
static ptrdiff_t remove_few(const gi_search_space *space, gi_residue *block, uint64_t *keys)
{
    double worst[2];
    for (int axis = 0; axis < 2; axis++)
        worst[axis] = spare_lines(space, block, axis) > 0 ? worst_residue(&block->side[axis]) : 0;
    const int axis = worst[GI_COLUMNS] > worst[GI_ROWS];
    const ptrdiff_t most = GI_MAX(1, (ptrdiff_t)block->totals.size[axis] / MANY);
    return remove_worst(block, axis, (1 - 1e-12) * worst[!axis],
                        GI_MIN(most, spare_lines(space, block, axis)), keys);
}

/* Returns whether a block of the least size or more is left, within delta. */
static int delete_lines(const gi_search_space *space, gi_residue *block, double alpha,
                        uint64_t *keys)
{
    for (int in_bulk = isfinite(alpha);;) {
        if (spare_lines(space, block, GI_ROWS) < 0 || spare_lines(space, block, GI_COLUMNS) < 0)
            return 0;
        if (remove_sparse(space, block)) continue;
        if (mean_residue(&block->totals) <= space->delta) {
            refit(block, EXACTLY);
            if (mean_residue(&block->totals) <= space->delta) return 1;
        }
        ptrdiff_t removed = 0;
        for (int axis = 0; axis < 2 && in_bulk; axis++)
            if (block->totals.size[axis] >= MANY)
                removed += remove_worst(block, axis, alpha * mean_residue(&block->totals),
                                        spare_lines(space, block, axis), keys);
        in_bulk = removed > 0;
        if (!in_bulk && !remove_few(space, block, keys)) return 0;
    }
}

/* A line joins if it fits as well as the block does. All are judged before any joins. */
static int fits(const gi_search_space *space, const gi_residue *block, int axis, double count,
                double squares)
{
    const double rounding = GI_TIGHTEST * GI_TIGHTEST * space->delta;
    return count >= cells_needed(space, block, axis) &&
           squares <= GI_MAX(mean_residue(&block->totals), rounding) * count;
}

static ptrdiff_t add_rows(const gi_search_space *space, gi_residue *block, uint64_t *joining)
{
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < space->lines[GI_ROWS]; i++) {
        if (block->side[GI_ROWS].member[i]) continue;
        const double offset = gi_fitting_offset(block, GI_ROWS, i, TRAITS);
        const gi_side *rows = &block->side[GI_ROWS], *columns = &block->side[GI_COLUMNS];
        vd cells = {0}, squares = {0}, weight;
        for (ptrdiff_t j = 0; j < columns->lines; j += VD) {
            const vd e =
                gi_deviations(rows->cells + i * rows->stride, columns, j, offset, &weight, TRAITS);
            cells += weight, squares += e * e;
        }
        joining[count] = i;
        count += fits(space, block, GI_ROWS, vd_sum(cells), vd_sum(squares));
    }
    for (ptrdiff_t i = 0; i < count; i++) toggle(block, GI_ROWS, joining[i]);
    if (count) refit(block, ROUGHLY);
    return count;
}

static ptrdiff_t add_columns(const gi_search_space *space, gi_residue *block, double *room)
{
    const gi_side *rows = &block->side[GI_ROWS], *columns = &block->side[GI_COLUMNS];
    const gi_line_sums sums = gi_sum_lines(space, GI_COLUMNS, rows->member, rows->offset, room, 0);
    ptrdiff_t count = 0;
    for (ptrdiff_t j = 0; j < columns->lines; j++) {
        const double offset = sums.d[j] / GI_MAX(sums.count[j], 1);
        const double squares = sums.dd[j] - offset * sums.d[j];
        /* Where the sums cancel, a small result is only rounding. */
        if (columns->member[j] ||
            !fits(space, block, GI_COLUMNS, sums.count[j], squares + 1e-15 * sums.dd[j]))
            continue;
        columns->member[j] = 1, columns->offset[j] = offset, count++;
    }
    if (count) refit(block, ROUGHLY);
    return count;
}

/* The block's sum of squares about its rows' means. */
static double squares_within_rows(const gi_residue *block)
{
    const gi_side *rows = &block->side[GI_ROWS], *columns = &block->side[GI_COLUMNS];
    double total = 0;
    for (ptrdiff_t i = 0; i < rows->lines; i++) {
        if (!rows->member[i]) continue;
        vd sums = {0}, squares = {0}, weight;
        for (ptrdiff_t j = 0; j < columns->lines; j += VD) {
            const vd x =
                gi_deviations(rows->cells + i * rows->stride, columns, j, 0, &weight, GI_GAPS);
            sums += x, squares += x * x;
        }
        total += vd_sum(squares) - vd_sum(sums) * vd_sum(sums) / rows->count[i];
    }
    return total;
}

static double score_of(const gi_search_space *space, const gi_residue *block)
{
    const gi_totals *t = &block->totals;
    const gi_side *columns = &block->side[GI_COLUMNS];
    gi_pattern pattern = {0};
    for (ptrdiff_t j = 0; j < columns->lines; j++)
        if (columns->member[j])
            gi_pattern_add(&pattern, columns->offset[j], space->levels[j], columns->count[j]);
    if (t->count < t->size[GI_ROWS] * t->size[GI_COLUMNS])
        gi_pattern_check(&pattern, squares_within_rows(block) - gi_squared_residue(t));
    const double freedom = GI_MAX(t->count - t->size[0] - t->size[1] + 1, 1);
    const double noise = GI_MAX(gi_squared_residue(t) / freedom, GI_TIGHTEST * space->delta);
    double score = gi_coherence(&pattern, t->size[GI_ROWS] / space->lines[GI_ROWS], freedom, noise);
    for (int axis = 0; axis < 2; axis++) score -= gi_naming_cost(t->size[axis], space->lines[axis]);
    return score;
}

static gi_outcome prune(const gi_search_space *space, double alpha, int adds, double *members,
                        double *scratch)
{
    double *room = scratch + 4 * gi_block_length(space);
    uint64_t *keys = (uint64_t *)room;
    gi_residue block = opened(space, members, scratch);
    int exists = delete_lines(space, &block, alpha, keys);
    if (exists && adds) {
        while (adds) {
            adds = add_columns(space, &block, room) > 0;
            adds |= add_rows(space, &block, keys) > 0;
        }
        exists = delete_lines(space, &block, INFINITY, keys);
    }
    if (!exists) return (gi_outcome){NAN, -INFINITY};
    return (gi_outcome){mean_residue(&block.totals), score_of(space, &block)};
}

static void walk(const gi_search_space *space, const ptrdiff_t *lines, ptrdiff_t count,
                 double *squares, double *members, double *scratch)
{
    gi_residue block = opened(space, members, scratch);
    for (ptrdiff_t i = 0; i < count; i++) {
        const int axis = lines[i] >= space->lines[GI_ROWS];
        toggle(&block, axis, lines[i] - axis * space->lines[GI_ROWS]);
        squares[i] = gi_squared_residue(&block.totals);
    }
}

GI_DEFINE_KERNELS(bicluster) = {prune, walk};
