/* What annealing needs: a random stream (SplitMix64) for each chain, so that threads change
 * nothing, and a schedule. */
#ifndef GI_ANNEALING_H
#define GI_ANNEALING_H

#include <math.h>

#include "dispatch.h"

/* Callers hold this many evenly spaced quantiles of the exponential distribution. A move is taken
 * if it costs less than the temperature times one of them, which is Metropolis's rule. */
enum { GI_QUANTILES = 1024 };

static inline void gi_fill_quantiles(double *quantiles)
{
    for (int i = 0; i < GI_QUANTILES; i++) quantiles[i] = -log((i + 0.5) / GI_QUANTILES);
}

static inline uint64_t gi_draw(uint64_t *stream)
{
    uint64_t z = *stream += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static inline uint64_t gi_stream(uint64_t seed, uint64_t number)
{
    uint64_t mixed = gi_draw(&seed) ^ number;
    return gi_draw(&mixed);
}

/* The factor that steers the share of moves taken from 40% at the start to 10% at the end. */
static inline double gi_cooling(double taken, ptrdiff_t done, ptrdiff_t stages)
{
    return exp(3 * (0.4 - 0.3 * done / stages - taken));
}

#endif
