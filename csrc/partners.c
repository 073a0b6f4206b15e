#include "partners.h"

#include <math.h>
#include <stdlib.h>

#include "simd_math.h"

enum { TILE = GI_PARTNER_TILE, PANEL = GI_SKETCH_PANEL, BLOCK = GI_POOL_BLOCK };
enum { ZERO = GI_ZERO_BYTE };
/* A gene has at most PARTNERS. TARGETS genes share each pass over VECTORS of sketches. */
enum { PARTNERS = 16, TARGETS = 4 };
enum { PER_PANEL = 2 * PANEL / GI_VECTOR_BYTES, VECTORS = GI_MAX(PER_PANEL, 2) };
enum { MEANS = GI_BY_ADJACENT - GI_BY_LIKENESS };
/* So many rows on each side are candidates, and the nearest of them may be twins. */
enum { REACH = 4, TWIN_REACH = 3, WINDOWS = 3 };
static const int WINDOW_REACHES[WINDOWS] = {5, 20, 100};
/* The squared z score that an adjacent row must pass. Few are tried, so few pass by chance. */
static const float ADJACENT_CHANCE = 6;
/* Correlations over different cells need not agree, so no partner or gap is ever wholly
 * explained. */
static const float LEAST_PIVOT = 0.01f;
/* A partner's ridge is the inverse of its evidence, so one with less would have next to no
 * weight. */
static const float LEAST_EVIDENCE = 0.05f;
/* In sd: an adjacent row's outlier is most likely its own. */
static const float LARGEST_SCORE = 5;

typedef struct {
    int64_t entries[2 * PARTNERS]; /* the size of a score, above its row */
    int count;
    int16_t least; /* what a score must exceed */
} shortlist;

typedef struct {
    const gi_packed *pool;
    ptrdiff_t row, observed;
    float scale; /* brings the mean square of its whitened bytes, over the observed cells, to 1 */
    float correlation, shared, evidence;
} partner;

typedef struct {
    uint32_t *pairs; /* each target's sketch, two bytes twice over in a word */
    int16_t *scores; /* targets x BLOCK */
    int32_t *gaps;   /* of all targets, one after another */
    float *estimates;
    ptrdiff_t ends[TILE + 1];
    uint16_t starts[TILE]; /* undo the pool's ZERO */
    shortlist lists[TILE];
    float totals[TILE][MEANS];
} workspace;

static ptrdiff_t carve(const gi_search *search, ptrdiff_t most_gaps, float *scratch, workspace *w)
{
    ptrdiff_t used = 0;
    GI_TAKE(w->pairs, TILE * search->depth / 2), GI_TAKE(w->scores, TILE * BLOCK / 2);
    GI_TAKE(w->gaps, TILE * most_gaps + 4), GI_TAKE(w->estimates, most_gaps);
    return used;
}

static ptrdiff_t scratch_size(const gi_search *search, ptrdiff_t most_gaps)
{
    workspace w;
    return carve(search, most_gaps, NULL, &w);
}

/* The squared z score that the last of a list would reach if no gene were related, and a margin. */
static float chance_in_pool(const gi_search *search)
{
    return GI_MAX(2.6f * logf((float)search->genes.count / PARTNERS), ADJACENT_CHANCE);
}

/* The products of TARGETS sketches with a block of the pool's. The true ones fit in 16 bits. */
static void score_block(const gi_search *search, ptrdiff_t first, const uint32_t *pairs,
                        const uint16_t *starts, int16_t *scores)
{
    const ptrdiff_t depth = search->depth;
    for (ptrdiff_t at = 0; at < BLOCK; at += VECTORS * 2 * VF) {
        const uint8_t *panel = search->panels + (first + at) * depth;
        const uint32_t *pair = pairs;
        vs_wrapping sums[TARGETS][VECTORS];
        GI_UNROLL for (int t = 0; t < TARGETS; t++)
            GI_UNROLL for (int v = 0; v < VECTORS; v++) sums[t][v] = starts[t] + (vs_wrapping){0};
        _Pragma("GCC unroll 2")
        for (ptrdiff_t s = 0; s < depth / 2; s++, panel += 2 * PANEL, pair += TARGETS)
            GI_UNROLL for (int t = 0; t < TARGETS; t++)
                GI_UNROLL for (int v = 0; v < VECTORS; v++) {
                    const uint8_t *cells =
                        panel + v / PER_PANEL * PANEL * depth + v % PER_PANEL * GI_VECTOR_BYTES;
                    sums[t][v] += vs_byte_products(vu_load(cells), pair[t] + (vu){0});
                }
        GI_UNROLL for (int t = 0; t < TARGETS; t++)
            GI_UNROLL for (int v = 0; v < VECTORS; v++)
                vu_store(scores + t * BLOCK + at + v * 2 * VF, (vu)sums[t][v]);
    }
}

/* Keeps the PARTNERS largest entries. Ranking by counting has no branch to mispredict. */
static void shorten(shortlist *list)
{
    if (list->count <= PARTNERS) return;
    int64_t kept[2 * PARTNERS];
    memset(list->entries + list->count, 0, (2 * PARTNERS - list->count) * sizeof *kept);
    for (int a = 0; a < list->count; a++) {
        int rank = 0;
        for (int b = 0; b < 2 * PARTNERS; b++) rank += list->entries[b] > list->entries[a];
        kept[rank] = list->entries[a];
    }
    memcpy(list->entries, kept, PARTNERS * sizeof *kept);
    list->count = PARTNERS, list->least = kept[PARTNERS - 1] >> 32;
}

/* Keeps the largest scores, of either sign. */
static void offer(shortlist *list, const int16_t *scores, ptrdiff_t first)
{
    int32_t found[BLOCK + 4], *end = found;
    uint64_t bits[BLOCK / 64], any = 0;
    GI_UNROLL for (int w = 0; w < BLOCK / 64; w++)
        any |= bits[w] = gi_shorts_beyond(scores + 64 * w, list->least);
    if (!any) return;
    GI_UNROLL for (int w = 0; w < BLOCK / 64; w++) end = gi_append_set_bits(end, 64 * w, bits[w]);
    for (const int32_t *at = found; at < end; at++) {
        list->entries[list->count++] = (int64_t)abs(scores[*at]) << 32 | (first + *at);
        if (list->count == 2 * PARTNERS) shorten(list);
    }
}

static void weigh(const gi_packed *pool, ptrdiff_t first, const float *restrict weights, float unit,
                  int16_t *restrict cells)
{
    const float per_unit = 1 / unit;
    for (ptrdiff_t j = 0; j < pool->columns; j++, cells += BLOCK) {
        const int8_t *restrict bytes = pool->residuals + j * pool->stride + first;
        for (int i = 0; i < BLOCK; i++)
            cells[i] = (int32_t)(bytes[i] * (weights[i] * per_unit) + 1024.5f) - 1024;
    }
}

/* Scores, less their centre, are multiplied by this to fill 16 bits. */
static int16_t magnification(const gi_search *search)
{
    return GI_MAX(30000 / (search->length * search->length + fabsf(search->centre)), 1);
}

GI_INLINE void add_four_totals(float *to, const vu each[MEANS])
{
    vf sums[MEANS];
    GI_UNROLL for (int k = 0; k < MEANS; k++)
        sums[k] = __builtin_convertvector((vf_mask)each[k], vf);
    vf_add_four_sums(to, sums);
}

/* Adds a block of the pool's `cells` to the weighted sums at a gene's gaps, and the weights to
 * `totals`. A square keeps its upper 16 bits. */
static void add_to_means(const gi_search *search, const int16_t *cells, const int16_t *scores,
                         const int32_t *gaps, ptrdiff_t count, float *totals, float *pulls)
{
    enum { STEPS = BLOCK / (2 * VF) };
    const int16_t centre = search->centre, times = magnification(search);
    const vs lowest = (int16_t)(GI_MAX(centre, 0) - INT16_MAX) + (vs){0};
    const vs one = (int16_t)GI_MIN(search->sd * times, INT16_MAX) + (vs){0};
    const vs two = (int16_t)GI_MIN(2 * search->sd * times, INT16_MAX) + (vs){0};
    vu weights[STEPS][MEANS], sums[MEANS] = {{0}};
    for (int i = 0; i < STEPS; i++) {
        const vs z = (vs_max((vs)vu_load(scores + i * 2 * VF), lowest) - centre) * times;
        const vs near = vs_max(z, one) - one, nearer = vs_max(z, two) - two;
        const vs each[MEANS] = {z, vs_high_products(z, z), vs_high_products(near, near),
                                vs_high_products(nearer, nearer)};
        GI_UNROLL for (int k = 0; k < MEANS; k++) {
            weights[i][k] = (vu)each[k];
            sums[k] += vu_couple_products((vu)(k ? each[k] : vs_max(z, -z)), 0x10001 + (vu){0});
        }
    }
    add_four_totals(totals, sums);
    for (ptrdiff_t g = 0; g < count; g++) {
        const int16_t *column = cells + gaps[g] * BLOCK;
        vu products[MEANS] = {{0}};
        GI_UNROLL for (int i = 0; i < STEPS; i++)
            GI_UNROLL for (int k = 0; k < MEANS; k++)
                products[k] += vu_couple_products(vu_load(column + i * 2 * VF), weights[i][k]);
        add_four_totals(pulls + g * GI_PULLS + GI_BY_LIKENESS, products);
    }
}

static void screen(const gi_search *search, const gi_targets *targets, const ptrdiff_t *wanted,
                   ptrdiff_t count, float *pulls, workspace *w)
{
    const int listing = chance_in_pool(search) < search->genes.columns;
    for (ptrdiff_t first = 0; first < search->genes.count; first += BLOCK) {
        const int averaging = first / BLOCK % search->block_step == 0;
        const int16_t *cells =
            search->cells + first / BLOCK / search->block_step * BLOCK * search->genes.columns;
        for (ptrdiff_t t = 0; t < count && (listing || averaging); t++) {
            int16_t *scores = w->scores + t * BLOCK;
            if (t % TARGETS == 0)
                score_block(search, first, w->pairs + t * search->depth / 2, w->starts + t, scores);
            if (targets->pooled && (size_t)(wanted[t] - first) < BLOCK)
                scores[wanted[t] - first] = search->centre;
            if (listing) offer(w->lists + t, scores, first);
            if (!averaging) continue;
            for (ptrdiff_t i = search->genes.count - first; i < BLOCK; i++)
                scores[i] = search->centre;
            add_to_means(search, cells, scores, w->gaps + w->ends[t], w->ends[t + 1] - w->ends[t],
                         w->totals[t], pulls + w->ends[t] * GI_PULLS);
        }
    }
}

GI_INLINE const uint64_t *gaps_of(const partner *a)
{
    return a->pool->missing + a->row * (a->pool->width / 64);
}

GI_INLINE ptrdiff_t shared_cells(const partner *a, const partner *b)
{
    ptrdiff_t count = a->pool->columns;
    for (ptrdiff_t i = 0; i < a->pool->width / 64; i++)
        count -= __builtin_popcountll(gaps_of(a)[i] | gaps_of(b)[i]);
    return GI_MAX(count, 1);
}

GI_INLINE partner partner_at(const gi_packed *pool, ptrdiff_t row)
{
    partner a = {pool, row};
    a.observed = shared_cells(&a, &a), a.scale = sqrtf(a.observed) / pool->norms[row];
    return a;
}

/* The mean product over the cells that both observe, whose number goes to `shared`. */
GI_INLINE float correlation(const partner *a, const partner *b, float *shared)
{
    const ptrdiff_t width = a->pool->width;
    const uint8_t *x = a->pool->whitened + a->row * width, *y = b->pool->whitened + b->row * width;
    const vu ones = 0x10001 + (vu){0};
    vu sums = {0};
    for (ptrdiff_t j = 0; j < width; j += GI_VECTOR_BYTES)
        sums += vu_couple_products((vu)vs_byte_products(vu_load(x + j), vu_load(y + j)), ones);
    /* The sum may wrap, but what is left without the ZEROs fits. */
    const uint32_t zeros = ZERO * ((uint32_t)a->pool->totals[a->row] +
                                   (uint32_t)b->pool->totals[b->row] + ZERO * (uint32_t)width);
    const uint32_t total = vu_sum(sums) - zeros;
    *shared = shared_cells(a, b);
    const float mean = (int32_t)total * a->scale * b->scale / *shared;
    return GI_MAX(GI_MIN(mean, 1), -1);
}

/* Keeps the candidate, in descending order of evidence, if its squared z score passes `chance`. */
static int consider(const partner *gene, partner *candidate, float chance, partner *kept, int count)
{
    const float r = candidate->correlation = correlation(gene, candidate, &candidate->shared);
    const float evidence = candidate->evidence = r * r * candidate->shared / chance - 1;
    if (!(evidence > LEAST_EVIDENCE) ||
        (count == PARTNERS && evidence <= kept[PARTNERS - 1].evidence))
        return count;
    int at = GI_MIN(count, PARTNERS - 1);
    for (; at && kept[at - 1].evidence < evidence; at--) kept[at] = kept[at - 1];
    kept[at] = *candidate;
    return GI_MIN(count + 1, PARTNERS);
}

/* `likeness` gets the correlations of the rows from TWIN_REACH before the gene to as many after. */
static int choose(const gi_search *search, const gi_targets *targets, const partner *gene,
                  shortlist *list, partner *kept, float *likeness)
{
    const ptrdiff_t row = gene->row, from = GI_MAX(row - REACH, targets->segments[2 * row]);
    const ptrdiff_t to = GI_MIN(row + REACH + 1, targets->segments[2 * row + 1]);
    int count = 0;
    for (ptrdiff_t i = from; i < to; i++) {
        if (i == row) continue;
        partner candidate = partner_at(&targets->genes, i);
        count = consider(gene, &candidate, ADJACENT_CHANCE, kept, count);
        if (llabs(i - row) <= TWIN_REACH) likeness[i - row + TWIN_REACH] = candidate.correlation;
    }
    const float chance = chance_in_pool(search);
    shorten(list);
    for (int c = 0; c < list->count; c++) {
        const int32_t other = list->entries[c];
        if (targets->pooled && from <= other && other < to) continue;
        partner candidate = partner_at(&search->genes, other);
        count = consider(gene, &candidate, chance, kept, count);
    }
    return count;
}

/* With the partners' correlations G = L D L', theirs with the gene c, and their residuals u, the
 * estimate is (L^-1 c)' D^-1 (L^-1 u). Gaps sit in lanes, and a missing partner has 0 for 1 / D. */
static void regress(const partner *gene, const partner *kept, int count, const int32_t *columns,
                    ptrdiff_t gaps, float *estimates, float *explained)
{
    float gram[PARTNERS][PARTNERS], units[PARTNERS], shared;
    for (int a = 0; a < count; a++) {
        for (int b = 0; b < a; b++) gram[a][b] = correlation(kept + a, kept + b, &shared);
        /* Ridges for doubt that the partner is real, for sampling, and for unshared cells. */
        const float sampling = count / kept[a].shared;
        gram[a][a] = 1 + 1 / kept[a].evidence + sampling +
                     0.5f * (1 - kept[a].shared / gene->observed) * sqrtf(sampling);
        units[a] = kept[a].pool->steps[kept[a].row] * sqrtf(kept[a].observed) /
                   kept[a].pool->lengths[kept[a].row];
    }
    const float size = gene->pool->lengths[gene->row] / sqrtf(gene->observed);
    for (ptrdiff_t top = 0; top < gaps; top += VF) {
        const int lanes = GI_MIN(VF, gaps - top);
        vf lower[PARTNERS][PARTNERS], inverse[PARTNERS], c[PARTNERS], u[PARTNERS], estimate = {0};
        vf share = {0};
        float cells[PARTNERS][VF], seen[PARTNERS][VF];
        for (int a = 0; a < count; a++) {
            vf_store(cells[a], (vf){0}), vf_store(seen[a], (vf){0});
            for (int i = 0; i < lanes; i++) {
                const uint32_t j = columns[top + i];
                cells[a][i] = kept[a].pool->residuals[j * kept[a].pool->stride + kept[a].row];
                seen[a][i] = (int)(~gaps_of(kept + a)[j / 64] >> j % 64 & 1);
            }
        }
        for (int a = 0; a < count; a++) {
            vf row[PARTNERS], pivot = vf_splat(gram[a][a]);
            c[a] = vf_splat(kept[a].correlation), u[a] = units[a] * vf_load(cells[a]);
            for (int b = 0; b < a; b++) {
                vf sum = vf_splat(gram[a][b]);
                for (int i = 0; i < b; i++) sum -= row[i] * lower[b][i];
                row[b] = sum, lower[a][b] = sum * inverse[b];
                pivot -= sum * lower[a][b], c[a] -= lower[a][b] * c[b], u[a] -= lower[a][b] * u[b];
            }
            const vf_mask sound = (pivot > LEAST_PIVOT) & (c[a] * c[a] < (1 - share) * pivot);
            inverse[a] = vf_select(sound, vf_load(seen[a]) / pivot, (vf){0});
            estimate += c[a] * inverse[a] * u[a], share += c[a] * inverse[a] * c[a];
        }
        vf_store_first(estimates + top, size * estimate, lanes);
        vf_store_first(explained + top, share, lanes);
    }
}

/* The adjacent rows' residuals in column j, each in its own sd, averaged in several ways. */
static void average_adjacent(const gi_targets *targets, ptrdiff_t row, ptrdiff_t j,
                             const float *likeness, float *out)
{
    const gi_packed *own = &targets->genes;
    const int32_t *segment = targets->segments + 2 * row;
    const ptrdiff_t reach = WINDOW_REACHES[WINDOWS - 1], from = GI_MAX(row - reach, segment[0]);
    const ptrdiff_t to = GI_MIN(row + reach + 1, segment[1]);
    float near[2 * reach + 1 + 2 * VF], *scores = near + reach - row;
    vf lane, sums[4] = {{0}};
    GI_UNROLL for (int i = 0; i < VF; i++) lane[i] = i;
    memset(scores + row - TWIN_REACH, 0, (2 * TWIN_REACH + 1) * sizeof(float));
    for (ptrdiff_t i = from; i < to; i += VF) {
        const vf away = lane + (float)(i - row), distance = vf_max(away, -away);
        vf score =
            vf_load_bytes(own->residuals + j * own->stride + i) * vf_load(targets->to_scores + i);
        score = vf_min(vf_max(score, vf_splat(-LARGEST_SCORE)), vf_splat(LARGEST_SCORE));
        score = vf_select((away < (float)(to - row)) & (distance > 0), score, (vf){0});
        vf_store(scores + i, score);
        GI_UNROLL for (int k = 0; k < WINDOWS; k++)
            sums[k] += vf_select(distance <= (float)WINDOW_REACHES[k], score, (vf){0});
    }
    vf_add_four_sums(out + 2, sums);
    for (int k = 0; k < WINDOWS; k++)
        out[2 + k] /=
            GI_MIN(row + WINDOW_REACHES[k] + 1, to) - GI_MAX(row - WINDOW_REACHES[k], from);
    for (int k = 1; k <= 2; k++) out[k - 1] = (scores[row - k] + scores[row + k]) / 4;
    for (int k = -TWIN_REACH; k <= TWIN_REACH; k++)
        out[2 + WINDOWS] += likeness[k + TWIN_REACH] * scores[row + k];
}

static void estimate(const gi_search *search, const gi_targets *targets, const ptrdiff_t *wanted,
                     ptrdiff_t count, ptrdiff_t most_gaps, float *pulls, float *explained,
                     float *scratch)
{
    const ptrdiff_t depth = search->depth, m = search->genes.columns;
    workspace w;
    carve(search, most_gaps, scratch, &w);
    /* Folding adds noise, which may hide a partner that would pass. */
    const float least = (depth > m ? 0.95f : 0.7f) *
                        sqrtf(chance_in_pool(search) / GI_MIN(depth, m)) * search->length *
                        search->length;
    w.ends[0] = 0;
    for (ptrdiff_t t = 0; t < (count + TARGETS - 1) / TARGETS * TARGETS; t++) {
        const int8_t *sketch = targets->sketches + wanted[GI_MIN(t, count - 1)] * depth;
        uint32_t *pairs = w.pairs + (t - t % TARGETS) * depth / 2 + t % TARGETS;
        int32_t total = 0;
        for (ptrdiff_t j = 0; j < depth; j += 2) {
            pairs[j / 2 * TARGETS] = ((uint8_t)sketch[j] | (uint8_t)sketch[j + 1] << 8) * 0x10001u;
            total += sketch[j] + sketch[j + 1];
        }
        w.starts[t] = -ZERO * total;
        w.lists[t].count = 0;
        if (t >= count) continue;
        const ptrdiff_t gaps =
            gi_list_gaps(targets->genes.missing, m, wanted[t], w.gaps + w.ends[t]);
        w.ends[t + 1] = w.ends[t] + gaps;
        w.lists[t].least = GI_MIN(least * sqrtf(1 - (float)gaps / m), INT16_MAX);
    }
    memset(w.totals, 0, sizeof w.totals);
    memset(pulls, 0, w.ends[count] * GI_PULLS * sizeof(float));
    screen(search, targets, wanted, count, pulls, &w);

    const float sd = search->sd * magnification(search);
    for (ptrdiff_t t = 0; t < count; t++) {
        const ptrdiff_t row = wanted[t], gaps = w.ends[t + 1] - w.ends[t];
        const int32_t *columns = w.gaps + w.ends[t];
        const partner gene = partner_at(&targets->genes, row);
        partner kept[PARTNERS];
        float likeness[2 * TWIN_REACH + 1] = {0}, scales[GI_PULLS];
        const int partners = choose(search, targets, &gene, w.lists + t, kept, likeness);
        regress(&gene, kept, partners, columns, gaps, w.estimates, explained + w.ends[t]);
        for (int e = 0; e < GI_PULLS; e++)
            scales[e] = e < GI_BY_ADJACENT ? 1 : targets->genes.sizes[row];
        scales[GI_BY_COLUMNS] = targets->genes.steps[row];
        /* One more weight of 1 shrinks a mean that rests on next to no gene. */
        for (int k = 0; k < MEANS; k++)
            scales[GI_BY_LIKENESS + k] =
                search->unit * targets->scales[row] / (w.totals[t][k] + (k ? sd * sd / 65536 : sd));
        for (ptrdiff_t i = 0; i < gaps; i++) {
            float *out = pulls + (w.ends[t] + i) * GI_PULLS;
            out[GI_BY_PARTNERS] = w.estimates[i];
            for (ptrdiff_t at = search->first_twin[columns[i]];
                 at < search->first_twin[columns[i] + 1]; at++)
                out[GI_BY_COLUMNS] +=
                    search->slopes[at] *
                    targets->genes.residuals[search->twins[at] * targets->genes.stride + row];
            average_adjacent(targets, row, columns[i], likeness, out + GI_BY_ADJACENT);
            for (int e = GI_OWN_PULLS; e < GI_PULLS; e++)
                out[e] *= scales[e] * targets->roots[columns[i]];
            memcpy(out, targets->own_pulls + (targets->first_gap[row] + i) * GI_OWN_PULLS,
                   GI_OWN_PULLS * sizeof(float));
        }
    }
}

GI_DEFINE_KERNELS(partners) = {scratch_size, weigh, estimate};
