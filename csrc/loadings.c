#include "loadings.h"

#include <math.h>

#include "dense.h"
#include "probit.h"

#define DENSE GI_SIBLING(dense)
#define OWN(row) vf_load(new->own + (row) * new->lanes + j)
#define EACH_VECTOR(j) for (ptrdiff_t j = 0; j < new->count; j += VF)
/* No store can change a local copy, so its fields stay in registers. */
#define OWN_COPIES(shared, batch)                             \
    const gi_loadings_model model[1] = {*shared};             \
    const gi_new_samples new[1] = {*batch}

GI_INLINE vd vd_load_floats(const float *from)
{
    vd wide;
    GI_UNROLL for (int i = 0; i < VD; i++) wide[i] = from[i];
    return wide;
}

GI_INLINE vf vf_load_doubles(const double *from)
{
    vf narrow;
    GI_UNROLL for (int i = 0; i < VF; i++) narrow[i] = from[i];
    return narrow;
}

/* Some genes of one block, with their loadings as floats and their fitted deviations. */
typedef struct {
    int count;
    int32_t genes[GI_GENE_BLOCK];
    float *loadings, *fitted, *spare;
} block;

GI_INLINE void add_to(float *sums, vf terms) { vf_store(sums, vf_load(sums) + terms); }

GI_INLINE vf_mask was_seen(const gi_new_samples *new, ptrdiff_t gene, ptrdiff_t j)
{
    return (vu_load(new->seen + gene / 32 * new->lanes + j) & 1u << gene % 32) != 0;
}

GI_INLINE float *deviations_of(const gi_new_samples *new, ptrdiff_t gene)
{
    return new->deviations + new->places[gene] * new->lanes;
}

/* The genes from `top` on that have deviations or, if `wanted`, gaps to fill. */
GI_INLINE block gather(const gi_loadings_model *model, const gi_new_samples *new, ptrdiff_t top, int wanted, float *scratch)
{
    block some = {.loadings = scratch, .fitted = scratch + GI_GENE_BLOCK * model->width};
    some.spare = some.fitted + GI_GENE_BLOCK * new->lanes;
    for (ptrdiff_t gene = top; gene < GI_MIN(top + GI_GENE_BLOCK, model->genes); gene++) {
        some.genes[some.count] = gene;
        some.count += wanted ? new->wanted[gene] != 0 : new->places[gene] >= 0;
    }
    for (int i = 0; i < some.count; i++)
        for (ptrdiff_t k = 0; k < model->width; k += VF)
            vf_store(scratch + i * model->width + k, vf_load_shorts(model->loadings + some.genes[i] * model->width + k));
    return some;
}

GI_INLINE void predict(const gi_loadings_model *model, const gi_new_samples *new, const block *some)
{
    DENSE.product_f32(some->count, (new->count + VF - 1) / VF * VF, model->rank, 1, some->loadings, model->width,
                      new->scores, new->lanes, some->fitted, new->lanes, 0);
}

GI_INLINE void project(const gi_loadings_model *model, const gi_new_samples *new, const block *some, float *sums)
{
    if (some->count)
        DENSE.product_f32(new->count, model->width, some->count, 1, deviations_of(new, some->genes[0]), new->lanes,
                          some->loadings, model->width, sums + GI_SUMS * new->lanes, model->width,
                          GI_ACCUMULATE | GI_TRANSPOSE_A);
}

static void read_values(const gi_loadings_model *shared, const gi_new_samples *batch, ptrdiff_t first, ptrdiff_t end,
                        float *sums, float *scratch)
{
    OWN_COPIES(shared, batch);
    for (ptrdiff_t top = first; top < end; top += GI_GENE_BLOCK) {
        const block some = gather(model, new, top, 0, scratch);
        double *wide = (double *)some.spare;
        for (ptrdiff_t j = 0; j < new->lanes; j++) wide[j] = NAN;
        for (int i = 0; i < some.count; i++) {
            const ptrdiff_t gene = some.genes[i], at = gene * new->stride;
            float *row = deviations_of(new, gene);
            uint32_t *bits = new->seen + gene / 32 * new->lanes;
            const float mean = model->means[gene], weight = model->weights[gene];
            if (new->single) for (ptrdiff_t j = 0; j < new->count; j++) wide[j] = ((float *)new->values)[at + j];
            else for (ptrdiff_t j = 0; j < new->count; j += VD) {
                const int lanes = GI_MIN(VD, new->count - j);
                vd_store(wide + j, vd_load_first((double *)new->values + at + j, lanes));
            }
            GI_SIBLING(scale).transform(&shared->scaling, (new->count + VF - 1) / VF * VF, wide, row);
            EACH_VECTOR(j) {
                const vf y = (vf_load(row + j) - mean) * weight;
                vu_store(bits + j, vu_load(bits + j) | ((vu)(y == y) & 1u << gene % 32));
                vf_store(row + j, vf_nan_to_zero(y));
            }
        }
        project(model, new, &some, sums);
    }
}

/* A normal cell against the detection curve, on the model's scale. */
typedef struct {
    vf limit, missed, seen, slope; /* the chances, and how the first grows with the limit */
    vf censored;                   /* given that it was missed: the chance that it was too low, */
    vf drop, variance;             /* how far under its mean it lies, and its variance about that */
} detection;

GI_INLINE detection against_curve(const gi_loadings_model *model, const gi_new_samples *new, ptrdiff_t gene,
                                  ptrdiff_t j, vf mean, vf variance)
{
    const vf limit = OWN(GI_OWN_LIMIT) + (model->floors ? model->floors[gene] : 0), kept = 1 - OWN(GI_OWN_DROPOUT);
    const vf per_width = 1 / vf_sqrt(variance + model->softness * model->softness);
    const vf z = vf_min(vf_max((limit - mean) * per_width, vf_splat(-8)), vf_splat(5)), reach = variance * per_width;
    const gi_probit at = vf_probit(z);
    const vf missed = OWN(GI_OWN_DROPOUT) + kept * at.below, censored = kept * at.below / missed, drop = reach * at.hazard;
    const vf narrowing = reach * reach * vf_min(at.hazard * (at.hazard + z), vf_splat(1));
    return (detection){limit, missed, kept * at.above, kept * at.density * per_width, censored, censored * drop,
                       variance - censored * (narrowing - (1 - censored) * drop * drop)};
}

static void censor(const gi_loadings_model *shared, const gi_new_samples *batch, ptrdiff_t first, ptrdiff_t end,
                   float *sums, float *scratch)
{
    OWN_COPIES(shared, batch);
    for (ptrdiff_t top = first; top < end; top += GI_GENE_BLOCK) {
        const block some = gather(model, new, top, 0, scratch);
        predict(model, new, &some);
        for (int i = 0; i < some.count; i++) {
            const ptrdiff_t gene = some.genes[i];
            const float weight = model->weights[gene], unit = 1 / weight, variance = model->variances[gene];
            float *row = deviations_of(new, gene);
            EACH_VECTOR(j) {
                const vf fitted = vf_load(some.fitted + i * new->lanes + j);
                const vf_mask seen = was_seen(new, gene, j);
                const detection cell = against_curve(model, new, gene, j, model->means[gene] + fitted * unit,
                                                     OWN(GI_OWN_NOISE) * (variance * unit * unit));
                const vf y = vf_select(seen, vf_load(row + j), fitted - cell.drop * weight);
                const vf doubt = vf_select(seen, (vf){0}, cell.variance * (weight * weight));
                vf_store(row + j, y);
                add_to(sums + j, ((y - fitted) * (y - fitted) + doubt) / variance);
                add_to(sums + new->lanes + j, cell.slope / vf_select(seen, -cell.seen, cell.missed));
                add_to(sums + 2 * new->lanes + j, cell.slope * cell.slope / (cell.missed * cell.seen));
                add_to(sums + 3 * new->lanes + j, vf_select(seen, (vf){0}, 1 - cell.censored));
            }
        }
        project(model, new, &some, sums);
    }
}

static void subtract(const gi_loadings_model *shared, const gi_new_samples *batch, ptrdiff_t first, ptrdiff_t end,
                     float *sums, float *scratch)
{
    OWN_COPIES(shared, batch);
    for (ptrdiff_t top = first; top < end; top += GI_GENE_BLOCK) {
        const block some = gather(model, new, top, 0, scratch);
        predict(model, new, &some);
        for (int i = 0; i < some.count; i++) {
            const float precision = 1 / model->variances[some.genes[i]];
            float *row = deviations_of(new, some.genes[i]);
            EACH_VECTOR(j) {
                /* Among faint genes only the high residuals are seen, so the censored ones count too. */
                const vf_mask known = was_seen(new, some.genes[i], j) | -model->censored;
                const vf residual = vf_load(row + j) - vf_load(some.fitted + i * new->lanes + j);
                vf_store(row + j, vf_select(known, residual, vf_splat(NAN)));
                add_to(sums + j, vf_select(known, residual * residual * precision, (vf){0}));
            }
        }
    }
}

enum { MEAN_VECTORS = 4 }; /* as many sums as the registers hold */

/* A gene's partners, with a bit for each one that has residuals. */
typedef struct {
    uint64_t known;
    const int32_t *places;
    const int16_t *offsets;
    const uint8_t *likeness;
} partners;

GI_INLINE partners find_partners(const gi_loadings_model *model, const gi_new_samples *new, ptrdiff_t gene)
{
    const ptrdiff_t listed = model->partners;
    partners found = {0, new->places + gene, model->offsets + gene * listed, model->likeness + gene * listed};
    for (ptrdiff_t k = 0; k < listed; k += GI_PARTNER_STEP) {
        uint64_t lacking = 0;
        GI_UNROLL for (int i = GI_PARTNER_STEP - 1; i >= 0; i--)
            lacking = 2 * lacking + ((uint32_t)found.places[found.offsets[k + i]] >> 31);
        found.known |= (lacking ^ ((1u << GI_PARTNER_STEP) - 1)) << k;
    }
    return found;
}

/* The broad and the close mean for `vectors` of the samples. If they are `alike` in their gaps, no
 * residual is NaN, and the same bits take half the work. */
GI_INLINE void some_means(const gi_loadings_model *model, const gi_new_samples *new, const partners *found, ptrdiff_t j,
                          float *means, const int vectors, const int alike)
{
    const ptrdiff_t lanes = new->lanes;
    vf sums[2][MEAN_VECTORS], weights[2][MEAN_VECTORS];
    GI_UNROLL for (int kind = 0; kind < 2; kind++)
        GI_UNROLL for (int v = 0; v < vectors; v++) sums[kind][v] = (vf){0}, weights[kind][v] = vf_splat(model->kernel_priors[kind]);
    for (uint64_t left = found->known; left; left &= left - 1) {
        const size_t k = __builtin_ctzll(left);
        const float *row = new->deviations + found->places[found->offsets[k]] * lanes + j;
        const float *kernel = model->kernels + 2 * (size_t)found->likeness[k];
        GI_UNROLL for (int v = 0; v < vectors; v++) {
            const vf residual = vf_load(row + v * VF);
            const vf known = alike ? residual : vf_nan_to_zero(residual);
            const vf counted = alike ? vf_splat(1) : (vf)((residual == residual) & (vf_mask)vf_splat(1));
            GI_UNROLL for (int kind = 0; kind < 2; kind++) {
                sums[kind][v] += kernel[kind] * known;
                if (!alike || !v) weights[kind][v] += kernel[kind] * counted;
            }
        }
    }
    GI_UNROLL for (int kind = 0; kind < 2; kind++)
        GI_UNROLL for (int v = 0; v < vectors; v++)
            vf_store(means + kind * lanes + j + v * VF, sums[kind][v] * (1 / weights[kind][alike ? 0 : v]));
}

GI_INLINE void all_means(const gi_loadings_model *model, const gi_new_samples *new, const partners *found, float *means,
                         const int alike)
{
    const ptrdiff_t count = new->count;
    ptrdiff_t j = 0;
    for (; j + (MEAN_VECTORS - 1) * VF < count; j += MEAN_VECTORS * VF) some_means(model, new, found, j, means, MEAN_VECTORS, alike);
    if (j + 2 * VF < count) some_means(model, new, found, j, means, 3, alike);
    else if (j + VF < count) some_means(model, new, found, j, means, 2, alike);
    else if (j < count) some_means(model, new, found, j, means, 1, alike);
}

/* `means` is 2 x lanes. */
static void partner_means(const gi_loadings_model *model, const gi_new_samples *new, ptrdiff_t gene, float *means)
{
    const partners found = find_partners(model, new, gene);
    if (new->alike || model->censored) all_means(model, new, &found, means, 1);
    else all_means(model, new, &found, means, 0);
}

static void try_partners(const gi_loadings_model *shared, const gi_new_samples *batch, ptrdiff_t first, ptrdiff_t end,
                         float *sums, float *scratch)
{
    const gi_new_samples new[1] = {*batch};
    const ptrdiff_t lanes = new->lanes;
    float most = 0;
    for (ptrdiff_t j = 0; j < new->count; j++) most = GI_MAX(most, new->own[GI_OWN_TRIED * lanes + j]);
    for (ptrdiff_t gene = first; gene < end; gene++) {
        /* Steps of the golden ratio spread the tried genes evenly, whatever their share. */
        const float turn = (uint32_t)(gene * 2654435769u) * 0x1p-32f;
        if ((new->places[gene] < 0) | (turn >= most)) continue;
        partner_means(shared, batch, gene, scratch);
        EACH_VECTOR(j) {
            const vf_mask tried = was_seen(new, gene, j) & (turn < OWN(GI_OWN_TRIED));
            const vf x[3] = {vf_load(scratch + j), vf_load(scratch + lanes + j), vf_load(deviations_of(new, gene) + j)};
            static const int pairs[GI_SUMS][2] = {{0, 0}, {0, 1}, {1, 1}, {0, 2}, {1, 2}, {2, 2}};
            GI_UNROLL for (int k = 0; k < GI_SUMS; k++)
                add_to(sums + k * lanes + j, vf_select(tried, x[pairs[k][0]] * x[pairs[k][1]], (vf){0}));
        }
    }
}

/* For each gap of the block, the variance that its sample's scores pass on to it. */
GI_INLINE void find_leverages(const gi_loadings_model *model, const gi_new_samples *new, const block *some, float *leverages)
{
    const ptrdiff_t width = model->width;
    float *lacking = leverages + GI_GENE_BLOCK * new->lanes, *images = lacking + GI_GENE_BLOCK * width;
    memset(leverages, 0, some->count * new->lanes * sizeof(float));
    /* Patterns are numbered in the order of their first samples. */
    for (ptrdiff_t sample = 0, pattern = 0; pattern < new->patterns; sample++) {
        if (new->pattern_of[sample] != pattern) continue;
        int rows[GI_GENE_BLOCK], count = 0;
        for (int i = 0; i < some->count; i++)
            if (!(new->seen[some->genes[i] / 32 * new->lanes + sample] >> some->genes[i] % 32 & 1)) {
                memcpy(lacking + count * width, some->loadings + i * width, width * sizeof(float));
                rows[count++] = i;
            }
        DENSE.product_f32(count, width, model->rank, 1, lacking, width, new->inverses + pattern * model->rank * width,
                          width, images, width, 0);
        for (int k = 0; k < count; k++) {
            const float leverage = DENSE.dot_f32(width, images + k * width, images + k * width);
            float *row = leverages + rows[k] * new->lanes;
            for (ptrdiff_t j = sample; j < new->count; j++) row[j] = new->pattern_of[j] == pattern ? leverage : row[j];
        }
        pattern++;
    }
}

/* `cells` and `slopes` get the values on the user's scale, and how fast they grow on the model's. */
GI_INLINE void restore(const gi_loadings_model *model, const gi_new_samples *new, const float *fills, double *cells,
                       double *slopes)
{
    const double unit = 1 / model->scaling.per_unit, centre = model->scaling.centre;
    const double half_cofactor = model->scaling.per_cofactor ? 0.5 / model->scaling.per_cofactor : 0;
    const double *least = new->least, *most = new->most;
    for (ptrdiff_t j = 0, count = new->count; j < count; j += VD) {
        vd x = vd_load_floats(fills + j) * unit + centre, slope = vd_splat(unit);
        if (half_cofactor) {
            const vd power = vd_min(vd_max(x * 1.4426950408889634, vd_splat(-1000)), vd_splat(1000));
            vd both[2] = {power, -power};
            vd_exp2_each(both, 2);
            x = (both[0] - both[1]) * half_cofactor, slope *= (both[0] + both[1]) * half_cofactor;
        }
        vd_store(cells + j, vd_min(vd_max(x, vd_load(least + j)), vd_load(most + j)));
        if (slopes) vd_store(slopes + j, slope);
    }
}

/* Puts `cells` in a gene's row of `matrix`, where `values` has gaps. The two may be the same. */
#define PUT(T, V, LANES, LOAD)                                                                               \
    GI_INLINE void put_##T(const gi_new_samples *new, ptrdiff_t gene, const double *cells, T *matrix)        \
    {                                                                                                        \
        const ptrdiff_t count = new->count;                                                                  \
        const T *given = (const T *)new->values + gene * new->stride;                                        \
        T *row = matrix + gene * new->stride;                                                                \
        if (new->places[gene] < 0) {                                                                         \
            for (ptrdiff_t j = 0; j < count; j++) row[j] = cells[j];                                         \
            return;                                                                                          \
        }                                                                                                    \
        for (ptrdiff_t j = 0; j < count; j += LANES) {                                                       \
            const int lanes = GI_MIN(LANES, count - j);                                                      \
            const V old = V##_load_first(given + j, lanes);                                                  \
            V##_store_first(row + j, V##_select(old == old, V##_load_first(row + j, lanes), LOAD(cells + j)), lanes); \
        }                                                                                                    \
    }
PUT(float, vf, VF, vf_load_doubles)
PUT(double, vd, VD, vd_load)

GI_INLINE void put(const gi_new_samples *new, ptrdiff_t gene, const double *cells, void *matrix)
{
    if (new->single) put_float(new, gene, cells, matrix);
    else put_double(new, gene, cells, matrix);
}

static void write_fills(const gi_loadings_model *shared, const gi_new_samples *batch, ptrdiff_t first, ptrdiff_t end,
                        float *sums, float *scratch)
{
    OWN_COPIES(shared, batch);
    (void)sums;
    float *means = scratch;
    double *cells = (double *)(scratch + 2 * new->lanes), *slopes = cells + new->lanes;
    memset(scratch, 0, 6 * new->lanes * sizeof(float));
    for (ptrdiff_t top = first; top < end; top += GI_GENE_BLOCK) {
        const block some = gather(model, new, top, 1, scratch + 6 * new->lanes);
        predict(model, new, &some);
        if (new->errors) find_leverages(model, new, &some, some.spare);
        for (int i = 0; i < some.count; i++) {
            const ptrdiff_t gene = some.genes[i];
            const float mean = model->means[gene], unit = 1 / model->weights[gene], variance = model->variances[gene];
            const int censored = model->censored && new->places[gene] >= 0;
            float *fills = some.fitted + i * new->lanes, *sds = some.spare + i * new->lanes;
            if (model->partners) partner_means(shared, batch, gene, means);
            EACH_VECTOR(j) {
                const vf correction = OWN(GI_OWN_BROAD) * vf_load(means + j) + OWN(GI_OWN_CLOSE) * vf_load(means + new->lanes + j);
                vf fill = mean + (vf_load(fills + j) + correction) * unit, kept = vf_splat(1);
                if (censored) {
                    const vf before = OWN(GI_OWN_NOISE) * (variance * unit * unit);
                    const detection cell = against_curve(model, new, gene, j, fill, before);
                    fill -= cell.drop, kept = vf_max(cell.variance / before, (vf){0});
                    fill += (1 - model->depth) * cell.censored * vf_max(cell.limit - fill, (vf){0});
                }
                vf_store(fills + j, vf_min(vf_max(fill, OWN(GI_OWN_LOW)), OWN(GI_OWN_HIGH)));
                if (!new->errors) continue;
                if (model->censored) kept += model->missed[gene];
                vf_store(sds + j, unit * vf_sqrt(OWN(GI_OWN_ERROR) * (variance * kept + OWN(GI_OWN_DOUBT) * vf_load(sds + j))));
            }
            restore(model, new, fills, cells, new->errors ? slopes : NULL);
            if (new->errors) {
                for (ptrdiff_t j = 0; j < new->count; j++) slopes[j] *= sds[j];
                put(new, gene, slopes, new->errors);
            }
            put(new, gene, cells, new->values);
        }
    }
}

/* Each word of `couples` holds two genes' loadings. So many couples cannot overflow 32 bits. */
enum { COUPLES = GI_GENE_BLOCK, TILE_ROWS = 8, TILE_VECTORS = GI_REGISTERS / 16 };

GI_INLINE void add_tile(const uint32_t *couples, int count, ptrdiff_t width, ptrdiff_t top, ptrdiff_t left, double sign,
                        double *products, ptrdiff_t stride, const int vectors)
{
    typedef int32_t half __attribute__((vector_size(GI_VECTOR_BYTES / 2)));
    vu sums[TILE_ROWS][TILE_VECTORS];
    GI_UNROLL for (int r = 0; r < TILE_ROWS; r++)
        GI_UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = (vu){0};
    for (const uint32_t *row = couples; row < couples + count * width; row += width)
        GI_UNROLL for (int r = 0; r < TILE_ROWS; r++)
            GI_UNROLL for (int v = 0; v < vectors; v++)
                sums[r][v] += vu_couple_products(row[top + r] + (vu){0}, vu_load(row + left + v * VF));
    GI_UNROLL for (int r = 0; r < TILE_ROWS; r++)
        GI_UNROLL for (int v = 0; v < vectors; v++) {
            const union { vu whole; half halves[2]; } sum = {sums[r][v]};
            GI_UNROLL for (int h = 0; h < 2; h++) {
                double *to = products + (top + r) * stride + left + v * VF + h * VD;
                vd_store(to, vd_load(to) + sign * __builtin_convertvector(sum.halves[h], vd));
            }
        }
}

static void add_products(const gi_loadings_model *model, const uint32_t *bits, ptrdiff_t first, ptrdiff_t end, double sign,
                         double *products, ptrdiff_t stride, float *scratch)
{
    const ptrdiff_t width = model->width;
    uint32_t *couples = (uint32_t *)scratch;
    int32_t genes[2 * COUPLES + 4];
    while (first < end) {
        int32_t *last = genes;
        for (; first < end && last - genes <= 2 * COUPLES - 32; first++) last = gi_append_set_bits(last, 32 * first, bits[first]);
        const int count = last - genes;
        for (int i = 0; i < count; i += 2) {
            const uint16_t *low = (const uint16_t *)model->loadings + genes[i] * width;
            const uint16_t *high = (const uint16_t *)model->loadings + genes[GI_MIN(i + 1, count - 1)] * width;
            const uint32_t paired = i + 1 < count ? ~0u : 0xffff;
            for (ptrdiff_t k = 0; k < width; k++) couples[i / 2 * width + k] = (low[k] | (uint32_t)high[k] << 16) & paired;
        }
        for (ptrdiff_t left = 0; count && left < width; left += TILE_VECTORS * VF)
            for (ptrdiff_t top = 0; top < GI_MIN(model->rank, left + TILE_VECTORS * VF); top += TILE_ROWS)
                if (left + TILE_VECTORS * VF <= width)
                    add_tile(couples, (count + 1) / 2, width, top, left, sign, products, stride, TILE_VECTORS);
                else
                    add_tile(couples, (count + 1) / 2, width, top, left, sign, products, stride, 1);
    }
}

static int solve(ptrdiff_t rank, ptrdiff_t count, double *system, ptrdiff_t stride)
{
    enum { BAND = 6 };
    if (DENSE.cholesky_f64(rank, count, system, stride)) return 1;
    double *right = system + rank;
    for (ptrdiff_t end = rank; end > 0; end -= BAND) {
        const ptrdiff_t top = GI_MAX(end - BAND, 0);
        DENSE.product_f64(end - top, count, rank - end, -1, system + top * stride + end, stride, right + end * stride, stride,
                          right + top * stride, stride, GI_ACCUMULATE);
        for (ptrdiff_t i = end - 1; i >= top; i--)
            for (ptrdiff_t j = 0; j < count; j += VD) {
                const int lanes = GI_MIN(VD, count - j);
                vd x = vd_load_first(right + i * stride + j, lanes);
                for (ptrdiff_t k = i + 1; k < end; k++) x -= system[i * stride + k] * vd_load_first(right + k * stride + j, lanes);
                vd_store_first(right + i * stride + j, x * (1 / system[i * stride + i]), lanes);
            }
    }
    return 0;
}

#define TAKE(T)                                                                                                        \
    static ptrdiff_t take_##T(ptrdiff_t count, const T *restrict from, T *restrict to, T *restrict lowest,             \
                              T *restrict highest, int32_t *restrict counts)                                           \
    {                                                                                                                  \
        int32_t seen = 0;                                                                                              \
        if (!from) for (ptrdiff_t j = 0; j < count; j++) to[j] = NAN;                                                  \
        else for (ptrdiff_t j = 0; j < count; j++) {                                                                   \
            const T x = to[j] = from[j];                                                                               \
            lowest[j] = GI_MIN(x, lowest[j]), highest[j] = GI_MAX(x, highest[j]);                                      \
            counts[j] += x == x, seen += x == x;                                                                       \
        }                                                                                                              \
        return seen;                                                                                                   \
    }
TAKE(float)
TAKE(double)

GI_DEFINE_KERNELS(loadings) = {
    {read_values, censor, subtract, try_partners, write_fills}, add_products, solve, take_float, take_double};
