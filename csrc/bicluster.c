#include "bicluster.h"

#include "block_score.h"
#include "ranking.h"
#include "residue.h"

enum { TRAITS = GI_OFFSETS | GI_GAPS | GI_SQUARES };
/* The paper deletes many lines at once only from a side that has this many. */
enum { MANY = 100 };
/* How closely the offsets are fitted: while searching, and for the verdict. */
#define ROUGHLY 1e-3
#define EXACTLY 1e-13
/* No block counts as tighter than this share of delta, so that chance ties earn little. */
#define TIGHTEST 1e-4

GI_INLINE ptrdiff_t padded(ptrdiff_t n) { return (n + 7) / 8 * 8; }

static void refit(gi_residue *block, double tolerance)
{
    gi_residue_refit(block, tolerance, TRAITS);
}

static gi_residue opened(const gi_search_space *space, double *members, double *scratch)
{
    gi_residue block = {0};
    memset(scratch, 0, 4 * gi_block_length(space) * sizeof(double));
    for (int axis = 0; axis < 2; axis++) {
        const ptrdiff_t n = padded(space->lines[axis]);
        block.side[axis] = (gi_side){space->cells[axis],          space->lines[axis],
                                     padded(space->lines[!axis]), members,
                                     .offset = scratch,           .sum = scratch + n,
                                     .count = scratch + 2 * n,    .squares = scratch + 3 * n};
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

/* Quicker than `toggle`, but leaves the totals for the refit that must follow. */
static void drop(gi_residue *block, int axis, ptrdiff_t line)
{
    const gi_move move = {block->totals, .sign = -1, .offset = block->side[axis].offset[line]};
    gi_residue_apply(block, axis, line, &move, TRAITS);
}

GI_INLINE double mean_residue(const gi_totals *t)
{
    return GI_MAX(gi_squared_residue(t), 0) / GI_MAX(t->count, 1);
}

GI_INLINE double freedom(const gi_totals *t)
{
    return GI_MAX(t->count - t->size[0] - t->size[1] + 1, 1);
}

static double variance_of(const gi_search_space *space, const gi_totals *t)
{
    return GI_MAX(gi_squared_residue(t) / freedom(t), TIGHTEST * space->delta);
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

/* Adds the lines that fit as well as the block does, all judged before any joins. */
static ptrdiff_t add_lines(const gi_search_space *space, gi_residue *block, int axis,
                           uint64_t *joining)
{
    const double bar = GI_MAX(mean_residue(&block->totals), TIGHTEST * TIGHTEST * space->delta);
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < space->lines[axis]; i++) {
        if (block->side[axis].member[i]) continue;
        const gi_move move = gi_residue_propose(block, axis, i, TRAITS);
        joining[count] = i;
        count += move.count >= cells_needed(space, block, axis) &&
                 move.totals.squares - block->totals.squares <= bar * move.count;
    }
    for (ptrdiff_t i = 0; i < count; i++) toggle(block, axis, joining[i]);
    if (count) refit(block, ROUGHLY);
    return count;
}

static gi_outcome trimmed(const gi_search_space *space, gi_residue *block, uint64_t *keys)
{
    if (!delete_lines(space, block, INFINITY, keys)) return (gi_outcome){NAN, -INFINITY};
    const gi_totals *t = &block->totals;
    double score = gi_coherence(freedom(t), variance_of(space, t));
    for (int axis = 0; axis < 2; axis++) score -= gi_naming_cost(t->size[axis], space->lines[axis]);
    return (gi_outcome){mean_residue(t), score};
}

static gi_outcome prune(const gi_search_space *space, double alpha, int adds, double *members,
                        double *scratch)
{
    uint64_t *keys = (uint64_t *)(scratch + 4 * gi_block_length(space));
    gi_residue block = opened(space, members, scratch);
    if (delete_lines(space, &block, alpha, keys))
        while (adds) {
            adds = add_lines(space, &block, GI_COLUMNS, keys) > 0;
            adds |= add_lines(space, &block, GI_ROWS, keys) > 0;
        }
    return trimmed(space, &block, keys);
}

/* Offers each line of a side its move. The cost is the fall in score at a fixed variance, in
 * units of squared residue. Returns the number of moves taken. */
GI_INLINE ptrdiff_t sweep(const gi_search_space *space, gi_residue *block, const int axis,
                          double variance, double temperature, const gi_schedule *schedule,
                          uint64_t *stream)
{
    const double unit = 2 * variance / (1 - variance);
    const double reward = schedule->generosity * variance - 0.5 * unit * log(variance);
    const double naming = unit * log(space->lines[axis] / block->totals.size[axis]);
    const double needed = cells_needed(space, block, axis);
    ptrdiff_t taken = 0;
    for (ptrdiff_t i = 0; i < space->lines[axis]; i++) {
        const double heat =
            temperature * variance * schedule->quantiles[gi_draw(stream) % GI_QUANTILES];
        if (block->side[axis].member[i] && spare_lines(space, block, axis) <= 0) continue;
        const gi_move move = gi_residue_propose(block, axis, i, TRAITS);
        const double cost = gi_squared_residue(&move.totals) - gi_squared_residue(&block->totals) +
                            move.sign * (naming - reward * (move.count - 1));
        if (move.count < needed ? move.sign < 0 : cost < heat * (move.count - 1))
            gi_residue_apply(block, axis, i, &move, TRAITS), taken++;
    }
    return taken;
}

static gi_outcome anneal(const gi_search_space *space, const gi_schedule *schedule, uint64_t stream,
                         double *members, double *scratch)
{
    gi_residue block = opened(space, members, scratch);
    double variance = space->delta, temperature = schedule->temperature;
    for (ptrdiff_t left = schedule->stages; left > 0; left--) {
        /* A block that outgrows delta is priced as a tighter one, until it fits. */
        const double excess = GI_MAX(mean_residue(&block.totals) / space->delta, TIGHTEST);
        variance = GI_MIN(variance_of(space, &block.totals), variance / GI_MIN(excess, 2));
        variance = GI_MAX(variance, TIGHTEST * space->delta);
        if (left == 1) temperature = 0;
        ptrdiff_t taken = sweep(space, &block, GI_ROWS, variance, temperature, schedule, &stream);
        taken += sweep(space, &block, GI_COLUMNS, variance, temperature, schedule, &stream);
        if (!taken && excess <= 1 && variance >= variance_of(space, &block.totals)) break;
        refit(&block, ROUGHLY);
        temperature *= schedule->cooling;
    }
    return trimmed(space, &block, (uint64_t *)(scratch + 4 * gi_block_length(space)));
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

GI_DEFINE_KERNELS(bicluster) = {prune, anneal, walk};
