#include "bisa.h"

#include <math.h>

#include "dense.h"
#include "ranking.h"
#include "residue.h"

/* The weight in the anchored energy of the lines' scatter about their mean. */
#define SPREAD_WEIGHT 0.2
/* The adaptive schedule starts at this share of the mean cost of a move. */
#define FIRST_HEAT 0.2

GI_INLINE ptrdiff_t padded(ptrdiff_t n) { return (n + 7) / 8 * 8; }

/* The nearest genes that observe the sample. */
static ptrdiff_t pool_rows(const gi_bisa_cell *cell, ptrdiff_t most, ptrdiff_t *rows)
{
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < cell->nearest_count && count < most; i++) {
        rows[count] = cell->nearest[i];
        count += !isnan(cell->values[cell->nearest[i] * cell->samples + cell->sample]);
    }
    return count;
}

/* The gene's observed samples that are nearest to the cell's over those rows, in order. A constant
 * shift between two samples leaves no residue, so the anchored form does not count it. */
static ptrdiff_t pool_columns(const gi_bisa_cell *cell, const gi_bisa_settings *settings,
                              const ptrdiff_t *rows, ptrdiff_t row_count, ptrdiff_t *columns,
                              double *scratch)
{
    const ptrdiff_t m = cell->samples;
    double *distances = scratch;
    uint64_t *keys = (uint64_t *)(distances + padded(m));
    for (ptrdiff_t j = 0; j < m; j += VD) {
        const int lanes = GI_MIN(VD, m - j);
        const double *first = cell->filled + rows[0] * m;
        const vd origin =
            settings->anchored ? vd_load_first(first + j, lanes) - first[cell->sample] : (vd){0};
        vd sum = {0}, squares = {0};
        for (ptrdiff_t i = 0; i < row_count; i++) {
            const double *row = cell->filled + rows[i] * m;
            const vd difference = vd_load_first(row + j, lanes) - row[cell->sample] - origin;
            sum += difference, squares += difference * difference;
        }
        if (settings->anchored) squares -= sum * sum / (double)row_count;
        vd_store(distances + j, vd_max(squares, (vd){0}));
    }
    ptrdiff_t count = 0;
    for (ptrdiff_t j = 0; j < m; j++) {
        keys[count] = gi_key_of_size(distances[j], j);
        count += !isnan(cell->values[cell->gene * m + j]);
    }
    if (count > settings->pool_columns) {
        GI_SIBLING(ranking).select(keys, count, settings->pool_columns);
        count = settings->pool_columns;
    }
    GI_SIBLING(ranking).sort(keys, count);
    for (ptrdiff_t j = 0; j < count; j++) columns[j] = gi_key_index(keys[j]);
    return count;
}

/* The pool's votes, both ways round, and each line's share of the fill. */
typedef struct {
    double *votes[2], *shares[2];
    ptrdiff_t lines[2];
} ballot;

/* Votes are held relative to the first, which is returned, so that large values do not cancel. */
static double cast_votes(const gi_bisa_cell *cell, const ptrdiff_t *rows, const ptrdiff_t *columns,
                         const ballot *pool)
{
    const ptrdiff_t m = cell->samples, q = cell->sample;
    const ptrdiff_t tall = padded(pool->lines[GI_ROWS]), wide = padded(pool->lines[GI_COLUMNS]);
    const double *gene = cell->filled + cell->gene * m, *first = cell->filled + rows[0] * m;
    const double origin = gene[columns[0]] - first[columns[0]] + first[q];
    double *restrict by_row = pool->votes[GI_ROWS], *restrict by_column = pool->votes[GI_COLUMNS];
    for (ptrdiff_t i = 0; i < pool->lines[GI_ROWS]; i++) {
        const double *row = cell->filled + rows[i] * m, lift = row[q] - origin;
        for (ptrdiff_t j = 0; j < pool->lines[GI_COLUMNS]; j++)
            by_row[i * wide + j] = by_column[j * tall + i] =
                gene[columns[j]] - row[columns[j]] + lift;
    }
    return origin;
}

/* The block of the pool's first rows and columns. `state` holds two numbers for each padded line.
 */
static gi_residue leading_block(const ballot *pool, ptrdiff_t rows, ptrdiff_t columns,
                                double *state)
{
    gi_residue block;
    for (int axis = 0; axis < 2; axis++) {
        const ptrdiff_t lines = pool->lines[axis], members = GI_MIN(axis ? columns : rows, lines);
        block.side[axis] = (gi_side){pool->votes[axis], lines, padded(pool->lines[!axis]),
                                     .member = state, .sum = state + padded(lines)};
        for (ptrdiff_t i = 0; i < padded(lines); i++) state[i] = i < members;
        state += 2 * padded(lines);
    }
    gi_residue_recount(&block, 0);
    return block;
}

/* Mean squared residue of the block with row p and column q, when the cell holds the mean vote. */
GI_INLINE double residue_with_cell(const gi_totals *t)
{
    const double rows = t->size[GI_ROWS] + 1, columns = t->size[GI_COLUMNS] + 1;
    const double level = t->total * t->total / t->count;
    return (gi_squared_residue(t) + (t->explained[GI_COLUMNS] - level) / rows +
            (t->explained[GI_ROWS] - level) / columns) / (rows * columns);
}

/* For rows: the mean squared residue of row p, plus some of the rows' own. Likewise for columns. */
GI_INLINE double anchored_energy(const gi_totals *t, const int axis)
{
    const double share = 1 / t->count;
    const double misfit = t->explained[!axis] - t->total * t->total * share;
    const double spread = t->squares - t->explained[axis];
    return (misfit + SPREAD_WEIGHT * spread) * share;
}

/* What a chain moves: the lines of one side under the anchored energy, or all under the residue. */
enum { BOTH_SIDES = 2 };

GI_INLINE double energy_of(const gi_totals *t, const int moving)
{
    return moving == BOTH_SIDES ? residue_with_cell(t) : anchored_energy(t, moving);
}

typedef struct {
    gi_residue block;
    double energy, temperature;
    uint64_t stream;
} chain;

typedef struct {
    double proposed, taken, cost;
} tally;

/* Offer each line of a side its move, by Metropolis's rule; or, to `probe`, only cost the moves. */
GI_INLINE void sweep(chain *c, const gi_bisa_settings *settings, const int moving, const int axis,
                     const int probe, tally *moves)
{
    const gi_side *side = &c->block.side[axis];
    for (ptrdiff_t line = 0; line < side->lines; line++) {
        if ((moving == BOTH_SIDES || c->block.totals.size[axis] == 1) && side->member[line])
            continue;
        const gi_move move = gi_residue_propose(&c->block, axis, line, 0);
        const double energy = energy_of(&move.totals, moving), cost = energy - c->energy;
        moves->proposed++;
        if (probe) moves->cost += fabs(cost);
        else if (cost < c->temperature * settings->quantiles[gi_draw(&c->stream) % GI_QUANTILES]) {
            gi_residue_apply(&c->block, axis, line, &move, 0);
            c->energy = energy, moves->taken++;
        }
    }
}

GI_INLINE tally stage(chain *c, const gi_bisa_settings *settings, const int moving, const int probe)
{
    tally moves = {0};
    if (moving != GI_COLUMNS) sweep(c, settings, moving, GI_ROWS, probe, &moves);
    if (moving != GI_ROWS) sweep(c, settings, moving, GI_COLUMNS, probe, &moves);
    moves.proposed = GI_MAX(moves.proposed, 1);
    return moves;
}

GI_INLINE void add_shares(const gi_residue *block, const int moving, double weight,
                          const ballot *pool)
{
    for (int axis = 0; axis < 2; axis++)
        if (moving != !axis)
            GI_SIBLING(dense).axpy_f64(padded(pool->lines[axis]), weight / block->totals.size[axis],
                                       block->side[axis].member, pool->shares[axis]);
}

/* Anneals `block`, and gives the moving lines their shares: of the last block, or over the chain.
 */
GI_INLINE void anneal(gi_residue *block, const gi_bisa_settings *settings, const int moving,
                      uint64_t stream, const ballot *pool)
{
    const ptrdiff_t stages = settings->stages;
    chain c = {*block, energy_of(&block->totals, moving), 0, stream};
    c.temperature = settings->temperature * c.energy;
    if (settings->temperature < 0 && stages) {
        const tally moves = stage(&c, settings, moving, 1);
        c.temperature = FIRST_HEAT * moves.cost / moves.proposed;
    }
    for (ptrdiff_t done = 1; done <= stages; done++) {
        const tally moves = stage(&c, settings, moving, 0);
        c.temperature *= settings->cooling ? settings->cooling
                                           : gi_cooling(moves.taken / moves.proposed, done, stages);
        if (moving != BOTH_SIDES) add_shares(&c.block, moving, 1.0 / stages, pool);
    }
    if (moving == BOTH_SIDES || !stages) add_shares(&c.block, moving, 1, pool);
    *block = c.block;
}

/* Returns the last block. The anchored form judges the rows over all the pool's columns, and the
 * columns over all its rows: otherwise each side picks the lines that flatter the other. */
static gi_residue search(const ballot *pool, const gi_bisa_settings *settings, uint64_t stream,
                         double *state)
{
    const ptrdiff_t *lines = pool->lines;
    if (!settings->anchored) {
        gi_residue block = leading_block(pool, settings->seed_rows, settings->seed_columns, state);
        anneal(&block, settings, BOTH_SIDES, stream, pool);
        return block;
    }
    gi_residue rows = leading_block(pool, settings->seed_rows, lines[GI_COLUMNS], state);
    anneal(&rows, settings, GI_ROWS, gi_stream(stream, GI_ROWS), pool);
    state += 2 * (padded(lines[GI_ROWS]) + padded(lines[GI_COLUMNS]));
    gi_residue columns = leading_block(pool, lines[GI_ROWS], settings->seed_columns, state);
    anneal(&columns, settings, GI_COLUMNS, gi_stream(stream, GI_COLUMNS), pool);
    rows.side[GI_COLUMNS] = columns.side[GI_COLUMNS];
    gi_residue_recount(&rows, 0);
    return rows;
}

static gi_bisa_result fill(const gi_bisa_cell *cell, const gi_bisa_settings *settings,
                           gi_bisa_trace *trace, double *scratch)
{
    ptrdiff_t *rows = (ptrdiff_t *)scratch, *columns = rows + padded(settings->pool_rows);
    scratch += padded(settings->pool_rows) + padded(settings->pool_columns);
    const ptrdiff_t row_count = pool_rows(cell, settings->pool_rows, rows);
    if (!row_count) return (gi_bisa_result){NAN, NAN, NAN, NAN};
    const ptrdiff_t column_count = pool_columns(cell, settings, rows, row_count, columns, scratch);

    const ptrdiff_t tall = padded(row_count), wide = padded(column_count);
    double *shares = scratch + 2 * tall * wide, *state = shares + tall + wide;
    const ballot pool = {{scratch, scratch + tall * wide}, {shares, shares + tall},
                         {row_count, column_count}};
    memset(scratch, 0, (state - scratch) * sizeof(double));
    double estimate = cast_votes(cell, rows, columns, &pool);
    const uint64_t stream = gi_stream(cell->seed, cell->gene * cell->samples + cell->sample);
    const gi_residue last = search(&pool, settings, stream, state);
    for (ptrdiff_t j = 0; j < column_count; j++)
        estimate += pool.shares[GI_COLUMNS][j] *
                    GI_SIBLING(dense).dot_f64(tall, pool.votes[GI_COLUMNS] + j * tall, shares);

    for (int axis = 0; axis < 2 && trace; axis++)
        for (ptrdiff_t i = 0; i < pool.lines[axis]; i++)
            trace[axis * settings->pool_rows + i] = (gi_bisa_trace){
                axis ? columns[i] : rows[i], pool.shares[axis][i], last.side[axis].member[i]};
    return (gi_bisa_result){estimate, last.totals.size[GI_ROWS] + 1,
                            last.totals.size[GI_COLUMNS] + 1,
                            GI_MAX(residue_with_cell(&last.totals), 0)};
}

GI_DEFINE_KERNELS(bisa) = {fill};
