/* The score of a block: the log of its odds against chance. In a block,
 *     cell = gene effect + sample effect + noise,
 * and its pattern is the variance of the sample effects. By chance, its genes would vary as much,
 * pattern + noise, but each in its own way. So flat genes earn nothing, however well they fit.
 * The score is the block's coherence, less the cost of naming its rows and its columns.
 */
#ifndef GI_BLOCK_SCORE_H
#define GI_BLOCK_SCORE_H

#include <math.h>

#include "simd.h"

/* No block counts as tighter than this share of delta, so that chance ties earn little. */
#define GI_TIGHTEST 1e-4

/* Weighted sums of the sample effects: [0] about the levels that the samples have in all genes,
 * and [1] with those levels, as the user's matrix shows them. */
typedef struct {
    double samples, weight, sum[2], squares[2];
    double unseen; /* the share of the effects that no gene shows: see gi_pattern_check */
} gi_pattern;

static inline void gi_pattern_add(gi_pattern *pattern, double effect, double level, double weight)
{
    pattern->samples++, pattern->weight += weight;
    for (int i = 0; i < 2; i++, effect += level)
        pattern->sum[i] += weight * effect, pattern->squares[i] += weight * effect * effect;
}

static inline double gi_pattern_squares(const gi_pattern *pattern, int with_levels)
{
    const double sum = pattern->sum[with_levels];
    return pattern->squares[with_levels] - sum * sum / GI_MAX(pattern->weight, 1);
}

/* `explained` is what the effects take from the squares about the genes' means. Without gaps, it
 * equals their own squares. But where two groups of genes are observed in different samples, the
 * fit can set those samples any distance apart, though no gene rises between them. */
static inline void gi_pattern_check(gi_pattern *pattern, double explained)
{
    const double squares = gi_pattern_squares(pattern, 0);
    pattern->unseen = squares > 0 ? 1 - GI_MIN(GI_MAX(explained / squares, 0), 1) : 0;
}

/* The variance of the effects, less the part that noise gives them. */
static inline double gi_pattern_variance(const gi_pattern *pattern, int with_levels, double noise)
{
    const double squares = (1 - pattern->unseen) * gi_pattern_squares(pattern, with_levels);
    const double beyond_noise = GI_MAX(squares / GI_MAX(pattern->samples - 1, 1) - noise, 0);
    return beyond_noise * pattern->samples / GI_MAX(pattern->weight, 1);
}

/* The pattern that counts, for a block that holds `share` of the genes. The levels have taken that
 * share of its effects, so it differs from the other genes by effect / (1 - share); a tenth of the
 * genes is the least to trust for that. It counts only as far as it shows with the levels too:
 * without them, constant genes would seem to have a pattern. */
static inline double gi_own_pattern(const gi_pattern *pattern, double share, double noise)
{
    const double others = GI_MAX(1 - share, 0.1);
    const double apart = gi_pattern_variance(pattern, 0, noise) / (others * others),
                 shown = gi_pattern_variance(pattern, 1, noise);
    return GI_MIN(apart, shown);
}

/* The log of the likelihood ratio, for normal sample effects. For n genes in m samples, with
 * s = pattern / noise, it is (m - 1) / 2 * (n log(1 + s) - log(1 + n s)). */
static inline double gi_coherence(const gi_pattern *pattern, double share, double freedom,
                                  double noise)
{
    const double s = gi_own_pattern(pattern, share, noise) / noise;
    const double effects = GI_MAX(pattern->samples - 1, 1), n = 1 + freedom / effects;
    return 0.5 * effects * (n * log1p(s) - log1p(n * s));
}

/* A bound on the log of the number of ways to choose that many lines. */
static inline double gi_naming_cost(double chosen, double lines)
{
    return chosen * (1 + log(lines / chosen));
}

#endif
