#include "nucleus.h"

#include "block_score.h"
#include "ranking.h"
#include "simd.h"

enum { PANEL = GI_NUCLEUS_PANEL, ROWS = GI_NUCLEUS_ROWS, GROUP = GI_ANCHOR_GROUP, ABREAST = 4 };
/* The rows that vote on the columns, and the columns kept in each round of narrowing. */
enum { MOST_VOTERS = 32, WIDEST_FOCUS = 12, ROUNDS = 3 };
static const int FOCUS[ROUNDS] = {WIDEST_FOCUS, 8, 6};
/* A bicluster may be far tighter than delta, so cells are also judged at this share of it. */
#define TIGHTER (1.0 / 16)

typedef struct {
    float height, slope, tight_height, tight_slope;
} judge;

/* One anchor's search. A `width` of 0 stands for every column. */
typedef struct {
    ptrdiff_t p, q, width, columns[WIDEST_FOCUS], rows[MOST_VOTERS];
    float best[MOST_VOTERS];
} probe;

GI_INLINE const float *row_of(const gi_nucleus_space *space, ptrdiff_t row)
{
    return space->panels + row / PANEL * space->columns * PANEL + row % PANEL;
}

GI_INLINE float cell(const gi_nucleus_space *space, ptrdiff_t row, ptrdiff_t column)
{
    return row_of(space, row)[column * PANEL];
}

/* The log of how much likelier e is inside a bicluster than outside, or else 0; 0 for a gap. */
GI_INLINE vf evidence(judge by, vf e)
{
    const vf loose = by.height - by.slope * (e * e),
             tight = by.tight_height - by.tight_slope * (e * e);
    return vf_max(vf_max(loose, tight), (vf){0});
}

/* Keeps the best in descending order; the earlier row wins a tie. */
static void offer(probe *own, int voters, float sum, ptrdiff_t row)
{
    int place = voters - 1;
    if (!(sum > own->best[place])) return;
    for (; place > 0 && sum > own->best[place - 1]; place--)
        own->best[place] = own->best[place - 1], own->rows[place] = own->rows[place - 1];
    own->best[place] = sum, own->rows[place] = row;
}

/* The probes take turns on each band of rows, while it is in the cache. */
static void choose_rows(const gi_nucleus_space *space, judge by, int voters, probe *probes)
{
    for (probe *own = probes; own < probes + GROUP; own++)
        for (int i = 0; i < MOST_VOTERS; i++) own->rows[i] = -1, own->best[i] = 0;
    for (ptrdiff_t first = 0; first < space->rows; first += ABREAST * VF)
        for (probe *own = probes; own < probes + GROUP; own++) {
            const float *cells = row_of(space, first), *anchor = row_of(space, own->p);
            vf base[ABREAST], sums[ABREAST];
            GI_UNROLL for (int v = 0; v < ABREAST; v++) {
                base[v] = vf_load(cells + own->q * PANEL + v * VF) - anchor[own->q * PANEL];
                sums[v] = (vf){0};
            }
            for (ptrdiff_t k = 0; k < (own->width ? own->width : space->columns); k++) {
                const ptrdiff_t at = (own->width ? own->columns[k] : k) * PANEL;
                GI_UNROLL for (int v = 0; v < ABREAST; v++)
                    sums[v] += evidence(by, vf_load(cells + at + v * VF) - anchor[at] - base[v]);
            }
            GI_UNROLL for (int v = 0; v < ABREAST; v++) {
                float found[VF];
                vf_store(found, sums[v]);
                for (unsigned bits = vf_below(vf_splat(own->best[voters - 1]), sums[v]); bits;
                     bits &= bits - 1)
                    offer(own, voters, found[__builtin_ctz(bits)],
                          first + v * VF + __builtin_ctz(bits));
            }
        }
}

/* Keeps the columns, other than q, with the most evidence from the probe's rows. */
static void narrow(const gi_nucleus_space *space, judge by, probe *own, ptrdiff_t width,
                   uint64_t *keys)
{
    const float *voters[MOST_VOTERS];
    float base[MOST_VOTERS], cells[MOST_VOTERS];
    for (int i = 0; i < MOST_VOTERS; i++) {
        voters[i] = row_of(space, GI_MAX(own->rows[i], 0));
        base[i] = own->rows[i] < 0 ? NAN : voters[i][own->q * PANEL] - cell(space, own->p, own->q);
    }
    ptrdiff_t count = 0;
    for (ptrdiff_t j = 0; j < space->columns; j++) {
        vf sum = {0};
        for (int i = 0; i < MOST_VOTERS; i++) cells[i] = voters[i][j * PANEL];
        GI_UNROLL for (int i = 0; i < MOST_VOTERS; i += VF)
            sum += evidence(by, vf_load(cells + i) - cell(space, own->p, j) - vf_load(base + i));
        keys[count] = gi_key_of_size(1 / (1 + (double)vf_sum(sum)), j);
        count += j != own->q;
    }
    own->width = GI_MIN(width, (count + 1) / 2);
    GI_SIBLING(ranking).select(keys, count, own->width);
    for (ptrdiff_t k = 0; k < own->width; k++) own->columns[k] = gi_key_index(keys[k]);
}

/* Takes the columns in order of their variance about column q, as far as raises the score.
 * Writes `marks` only if the score beats `record`. */
static double choose_columns(const gi_nucleus_space *space, ptrdiff_t q, const ptrdiff_t *rows,
                             double record, uint8_t *marks, double *scratch)
{
    const ptrdiff_t m = space->columns;
    double *squares = scratch, *freedoms = squares + m, *effects = freedoms + m;
    uint64_t *keys = (uint64_t *)(effects + m);
    ptrdiff_t count = 0, kept = 0;
    for (ptrdiff_t j = 0; j < m; j++) {
        double cells = 0, sum = 0, sum_of_squares = 0;
        for (int i = 0; i < ROWS && rows[i] >= 0; i++) {
            const double difference = cell(space, rows[i], j) - cell(space, rows[i], q);
            if (isfinite(difference))
                cells++, sum += difference, sum_of_squares += difference * difference;
        }
        if (j == q || cells < 3) continue;
        squares[j] = GI_MAX(sum_of_squares - sum * sum / cells, 0) / 2, freedoms[j] = cells - 1;
        effects[j] = sum / cells;
        keys[count++] = gi_key_of_size(squares[j] / freedoms[j], j);
    }
    GI_SIBLING(ranking).sort(keys, count);
    double best = -INFINITY, total = 0, freedom = 0;
    gi_pattern pattern = {0};
    gi_pattern_add(&pattern, 0, space->levels[q], ROWS);
    for (ptrdiff_t size = 2; size <= count + 1; size++) {
        const ptrdiff_t j = gi_key_index(keys[size - 2]);
        total += squares[j], freedom += freedoms[j];
        gi_pattern_add(&pattern, effects[j], space->levels[j], freedoms[j] + 1);
        const double variance = GI_MAX(total / freedom, TIGHTER * TIGHTER * space->delta);
        if (variance > space->delta && kept) break;
        const double score = gi_coherence(&pattern, 0, freedom, variance) - gi_naming_cost(size, m);
        if (size >= space->least_columns && score > best) best = score, kept = size - 1;
    }
    if (best <= record) return best;
    memset(marks, 0, m);
    marks[q] = 1;
    for (ptrdiff_t i = 0; i < kept; i++) marks[gi_key_index(keys[i])] = 1;
    return best;
}

static void nuclei(const gi_nucleus_space *space, const ptrdiff_t *anchors, ptrdiff_t *rows,
                   uint8_t *columns, double *scores, double *scratch)
{
    const double loose = space->delta, tight = TIGHTER * loose;
    const judge by = {-0.5 * log(loose), (1 / loose - 1) / 8, -0.5 * log(tight),
                      (1 / tight - 1) / 8};
    const int voters = GI_MIN(GI_MAX(space->rows / 32, ROWS), MOST_VOTERS);
    probe probes[GROUP];
    for (int a = 0; a < GROUP; a++)
        probes[a] = (probe){.p = anchors[2 * a], .q = anchors[2 * a + 1]}, scores[a] = -INFINITY;
    for (int round = 0; round <= ROUNDS; round++) {
        for (int a = 0; a < GROUP && round; a++)
            narrow(space, by, probes + a, FOCUS[round - 1], (uint64_t *)scratch);
        choose_rows(space, by, round < ROUNDS ? voters : ROWS, probes);
        for (int a = 0; a < GROUP && (round == 0 || round == ROUNDS); a++) {
            const double score = choose_columns(space, probes[a].q, probes[a].rows, scores[a],
                                                columns + a * space->columns, scratch);
            if (score <= scores[a]) continue;
            scores[a] = score;
            memcpy(rows + a * ROWS, probes[a].rows, ROWS * sizeof(ptrdiff_t));
        }
    }
}

GI_DEFINE_KERNELS(nucleus) = {nuclei};
