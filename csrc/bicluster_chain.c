#include "bicluster_chain.h"

#include "bicluster_lines.h"
#include "block_score.h"
#include "ranking.h"

enum { ROWS, COLUMNS };

typedef struct {
    const gi_search_space *space;
    double *member[2], *offset[2], size[2];
    double *room;       /* for the sums of one side */
    gi_line_sums sums;  /* of the side last fitted; dd is then the residue, and xx `own` */
    gi_pattern pattern; /* as of the last fit of the columns */
    double cells, freedom, squares, own_squares, noise;
} chain;

/* Fits the offset of every line of a side to the members across. */
GI_INLINE void fit(chain *block, const int axis)
{
    const gi_line_sums sums = block->sums =
        gi_sum_lines(block->space, axis, block->member[!axis], block->offset[!axis], block->room,
                     axis == ROWS);
    for (ptrdiff_t i = 0; i < block->space->lines[axis]; i += VD) {
        const vd share = 1 / vd_max(vd_load(sums.count + i), vd_splat(1));
        const vd d = vd_load(sums.d + i), dd = vd_load(sums.dd + i);
        vd_store(block->offset[axis] + i, d * share);
        vd_store(sums.dd + i, dd - d * d * share);
        /* The rows' offsets are the genes' means, so a column's own squares are those of d. */
        if (axis == COLUMNS) vd_store(sums.xx + i, dd);
        else {
            const vd x = vd_load(sums.x + i);
            vd_store(sums.xx + i, vd_load(sums.xx + i) - x * x * share);
        }
    }
}

/* Totals the members of the side last fitted. */
GI_INLINE void total(chain *block, const int axis)
{
    const gi_search_space *space = block->space;
    vd size = {0}, cells = {0}, squares = {0}, own = {0};
    for (ptrdiff_t i = 0; i < space->lines[axis]; i += VD) {
        const vd member = vd_load(block->member[axis] + i);
        size += member, cells += member * vd_load(block->sums.count + i);
        squares += vd_select(member > 0, vd_load(block->sums.dd + i), (vd){0});
        own += vd_select(member > 0, vd_load(block->sums.xx + i), (vd){0});
    }
    block->size[axis] = vd_sum(size), block->cells = vd_sum(cells);
    block->squares = vd_sum(squares), block->own_squares = vd_sum(own);
    block->freedom = GI_MAX(block->cells - block->size[ROWS] - block->size[COLUMNS] + 1, 1);
    block->noise = GI_MAX(block->squares / block->freedom, GI_TIGHTEST * space->delta);
    if (axis == ROWS) return;
    block->pattern = (gi_pattern){.unseen = block->pattern.unseen};
    for (ptrdiff_t j = 0; j < space->lines[COLUMNS]; j++)
        if (block->member[COLUMNS][j])
            gi_pattern_add(&block->pattern, block->offset[COLUMNS][j], space->levels[j],
                           block->sums.count[j]);
}

static double share_of(const chain *block) { return block->size[ROWS] / block->space->lines[ROWS]; }

static void centre_columns(chain *block)
{
    const double mean = block->pattern.sum[0] / GI_MAX(block->pattern.weight, 1);
    for (ptrdiff_t j = 0; j < block->space->lines[COLUMNS]; j++) block->offset[COLUMNS][j] -= mean;
}

/* The factor by which the block exceeds delta, or the noise that the least correlation allows. */
static double excess_of(const chain *block, double correlation)
{
    const double pattern = gi_pattern_variance(&block->pattern, 1, block->noise);
    const double over_delta = block->squares / GI_MAX(block->cells, 1) / block->space->delta;
    const double over_pattern = block->noise * correlation / (1 - correlation) / (pattern + 1e-300);
    return GI_MAX(GI_MAX(over_delta, over_pattern), GI_TIGHTEST);
}

/* Adds the `wanted` outsiders of most worth. Returns whether there were so many. */
static int recruit(double *member, const double *worth, ptrdiff_t lines, ptrdiff_t wanted,
                   uint64_t *keys)
{
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < lines; i++)
        if (!member[i] && worth[i] > -INFINITY)
            keys[count++] = gi_key_of_size(worth[i] < 0 ? 1 - worth[i] : 1 / (1 + worth[i]), i);
    if (count < wanted) return 0;
    GI_SIBLING(ranking).select(keys, count, wanted);
    for (ptrdiff_t i = 0; i < wanted; i++) member[gi_key_index(keys[i])] = 1;
    return 1;
}

/* Offers every line of the side last fitted its move, with the noise taken to be `price`. Returns
 * the number of moves taken, or -1 if too few lines have enough cells. */
GI_INLINE ptrdiff_t move_lines(chain *block, const int axis, double price, double temperature,
                               const gi_schedule *schedule, uint64_t *stream)
{
    const gi_search_space *space = block->space;
    const gi_line_sums sums = block->sums;
    const double size = block->size[axis];
    /* The other genes lie at -k times the block's effects b, so chance would centre on that. */
    const double pattern = gi_pattern_variance(&block->pattern, 0, block->noise);
    const double apart =
        GI_MAX(gi_own_pattern(&block->pattern, share_of(block), block->noise), pattern);
    const double k = pattern > 0 ? sqrt(apart / pattern) - 1 : 0, variance = block->noise + apart;
    const double reward = 0.5 * (log(variance / price) + schedule->generosity);
    const double naming = log(space->lines[axis] / size);
    const double needed = GI_MAX(2, space->occupancy * block->size[!axis]);
    /* Each line is judged against the fit of the other members. */
    const vd inside = vd_splat(size / GI_MAX(size - 1, 1)), outside = vd_splat(size / (size + 1));
    double *member = block->member[axis], *worth = sums.d;
    vd taken = {0}, members = {0};
    for (ptrdiff_t i = 0; i < space->lines[axis]; i += VD) {
        const vd was = vd_load(member + i), count = vd_load(sums.count + i);
        const vd half = 0.5 * vd_select(was > 0, inside, outside);
        const vd plain = vd_load(sums.xx + i), residue = vd_load(sums.dd + i);
        /* sum (x + k b)^2, from sum x^2 and sum (x - b)^2 */
        const vd own = axis == ROWS
                           ? 0.5 * ((1 + k) * (plain + k * pattern * (count - 1)) - k * residue)
                           : half * (residue + (1 + k) * (1 + k) * (plain - residue));
        vd gain = own * (1 / variance) - half * residue * (1 / price);
        gain += reward * (count - 1) - naming;
        vd heat = {0}, place;
        GI_UNROLL for (int lane = 0; lane < VD; lane++) place[lane] = i + lane;
        for (int lane = 0; lane < VD && i + lane < space->lines[axis] && temperature > 0; lane++)
            heat[lane] = schedule->quantiles[gi_draw(stream) % GI_QUANTILES];
        heat *= 0.5 * temperature * (count - 1);
        gain = vd_select((count >= needed) & (place < (double)space->lines[axis]), gain,
                         vd_splat(-INFINITY));
        const vd is = vd_select(gain > vd_select(was > 0, heat, -heat), vd_splat(1), (vd){0});
        vd_store(member + i, is), vd_store(worth + i, gain);
        members += is, taken += (is - was) * (is - was);
    }
    const ptrdiff_t wanted = space->least[axis] - (ptrdiff_t)vd_sum(members);
    if (wanted > 0 && !recruit(member, worth, space->lines[axis], wanted, (uint64_t *)sums.x))
        return -1;
    total(block, axis);
    return vd_sum(taken);
}

static double anneal(const gi_search_space *space, const gi_schedule *schedule, uint64_t stream,
                     double *members, double *scratch)
{
    const ptrdiff_t height = gi_padded(space->lines[ROWS]), length = gi_block_length(space);
    chain block = {space, {members, members + height}, {scratch, scratch + height},
                   .room = scratch + length};
    memset(scratch, 0, length * sizeof(double));
    fit(&block, ROWS), total(&block, ROWS);
    fit(&block, COLUMNS), total(&block, COLUMNS);

    double price = space->delta, temperature = schedule->temperature;
    for (ptrdiff_t left = schedule->stages; left > 0; left--) {
        ptrdiff_t taken = 0;
        if (left == 1) temperature = 0;
        centre_columns(&block);
        GI_UNROLL for (int axis = 0; axis < 2; axis++) {
            fit(&block, axis), total(&block, axis);
            if (axis == ROWS) gi_pattern_check(&block.pattern, block.own_squares - block.squares);
            /* A block that is too loose is priced as a tighter one, until it fits. */
            const double excess = excess_of(&block, schedule->correlation);
            price = GI_MIN(block.noise, price / GI_MIN(excess, 2));
            price = GI_MAX(price, GI_TIGHTEST * space->delta);
            const ptrdiff_t moves = move_lines(&block, axis, price, temperature, schedule, &stream);
            if (moves < 0) return -INFINITY;
            taken += moves + (excess > 1 || price < block.noise);
        }
        if (!taken) break;
        temperature *= schedule->cooling;
    }
    double score = gi_coherence(&block.pattern, share_of(&block), block.freedom, block.noise);
    if (!(score > 0)) return -INFINITY;
    for (int axis = 0; axis < 2; axis++)
        score -= gi_naming_cost(block.size[axis], space->lines[axis]);
    return score;
}

GI_DEFINE_KERNELS(bicluster_chain) = {anneal};
