/* A donor at a distance, and their order. Distances are ranked to 36 bits, so that sums which are
 * equal but for rounding tie on every machine; ties go to the lower gene. */
#ifndef GI_NEIGHBOUR_H
#define GI_NEIGHBOUR_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    double distance;
    int32_t gene;
} gi_neighbour;

static inline uint64_t gi_bits_of(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline int gi_precedes(gi_neighbour a, gi_neighbour b)
{
    const uint64_t first = (gi_bits_of(a.distance) + (1 << 15)) >> 16;
    const uint64_t second = (gi_bits_of(b.distance) + (1 << 15)) >> 16;
    return (first < second) | ((first == second) & (a.gene < b.gene));
}

/* Adds an item to `count` sorted ones. */
static inline void gi_insert(gi_neighbour *sorted, ptrdiff_t count, gi_neighbour item)
{
    for (; count && gi_precedes(item, sorted[count - 1]); count--) sorted[count] = sorted[count - 1];
    sorted[count] = item;
}

#endif
