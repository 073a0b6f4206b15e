/* A double or a float to the shortest decimal that reads back as it. */
#ifndef GI_TEXT_FROM_NUMBER_H
#define GI_TEXT_FROM_NUMBER_H

#include "text_to_number.h"

enum { TEXT_BATCH = 64 };

typedef struct {
    uint64_t digits;
    int power;
} decimal;

/* The top word of ten x n, made odd if anything was cut off. */
GI_INLINE uint64_t sticky_product(gi_power ten, uint64_t n)
{
    const uint128 product = (uint128)ten.high * n + ((uint128)(ten.low + 1) * n >> 64);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

/* Giulietti's Schubfach, for significand x 2^exponent. The unit 10^power is chosen so that the
 * interval that rounds to the value holds at least one multiple of it, and at most one of ten
 * times it. Everything is counted in quarters of that unit. */
GI_INLINE decimal shortest(uint64_t significand, int exponent, int lopsided, const gi_power *powers)
{
    const int power = (exponent * 1262611 - lopsided * 524031) >> 22;
    const int shift = exponent + floor_log2_of_ten_to(-power) + 1;
    const gi_power ten = powers[-power - GI_LOWEST_POWER];
    const uint64_t open = significand & 1, quarters = 4 * significand;
    const uint64_t lower = sticky_product(ten, (quarters - 2 + lopsided) << shift) + open;
    const uint64_t upper = sticky_product(ten, (quarters + 2) << shift) - open;
    const uint64_t value = sticky_product(ten, quarters << shift);
    const uint64_t round = upper / 40 * 10, below = value / 4;
    const uint64_t nearer_above = value + (below & 1) > 4 * below + 2;
    const uint64_t nearest = below + ((4 * below < lower) | (nearer_above & (4 * below + 4 <= upper)));
    const uint64_t take_round = -(uint64_t)(4 * round >= lower);
    return (decimal){(round & take_round) | (nearest & ~take_round), power};
}

/* The eight digits of n < 10^8, one in each byte, the first lowest. */
GI_INLINE uint64_t spread_digits(uint64_t n)
{
    n = (n << 32) - (n * 109951163 >> 40) * ((10000ull << 32) - 1);
    n = (n << 16) - (n * 5243 >> 19 & 0x0000007F0000007F) * ((100 << 16) - 1);
    return (n << 8) - (n * 103 >> 10 & 0x000F000F000F000F) * ((10 << 8) - 1);
}

/* Of a word from spread_digits, without its trailing zeros. A digit fills half of its byte, so the
 * shift makes room for a bit that stands for none. */
GI_INLINE int used_digits(uint64_t word) { return (70 - __builtin_clzll(word << 1 | 1)) >> 3; }

/* A positive decimal with 17 digits, the first of them not 0: 0.ddd x 10^point. */
typedef struct {
    uint64_t first, middle, last; /* one digit, then two words from spread_digits */
    int count, point;             /* count leaves out trailing zeros */
} spelling;

typedef struct {
    uint64_t first[TEXT_BATCH], middle[TEXT_BATCH], last[TEXT_BATCH];
    int point[TEXT_BATCH];
} spellings;

/* Short loops overlap better than one long one, and the last is vectorised. */
GI_INLINE void spell(const decimal *numbers, int count, spellings *s)
{
    for (int i = 0; i < count; i++) {
        const uint64_t digits = numbers[i].digits;
        int length = (64 - __builtin_clzll(digits)) * 1233 >> 12;
        length += digits >= TENS[length];
        s->last[i] = digits * TENS[17 - length], s->point[i] = length + numbers[i].power;
    }
    for (int i = 0; i < count; i++) {
        const uint64_t first = s->last[i] / 10000000000000000, upper = s->last[i] / 100000000;
        s->first[i] = first, s->middle[i] = upper - first * 100000000;
        s->last[i] -= upper * 100000000;
    }
    for (int i = 0; i < count; i++)
        s->middle[i] = spread_digits(s->middle[i]), s->last[i] = spread_digits(s->last[i]);
}

GI_INLINE spelling spelling_at(const spellings *s, int i)
{
    const int in_middle = used_digits(s->middle[i]), in_last = used_digits(s->last[i]);
    return (spelling){s->first[i], s->middle[i], s->last[i],
                      1 + (in_last ? 8 + in_last : in_middle), s->point[i]};
}

GI_INLINE void put_word(char *to, uint64_t digits)
{
    digits |= EACH_BYTE('0');
    memcpy(to, &digits, 8);
}

GI_INLINE void put_digits(char *to, spelling s)
{
    to[0] = '0' + s.first;
    put_word(to + 1, s.middle);
    put_word(to + 9, s.last);
}

/* Plain notation from 0.0001 to below 1e16, and whole numbers without a point. */
GI_INLINE char *put_spelling(char *to, spelling s)
{
    if (LIKELY(s.point > -4 && s.point < 9)) {
        /* Write the digits where they stand after the point; then put those before it on top. */
        const int zeros = GI_MAX(1 - s.point, 0), whole = s.point + zeros, count = s.count + zeros;
        put_word(to, 0);
        put_digits(to + 1 + zeros, s);
        const uint64_t head = (s.first | s.middle << 8) << 8 * zeros;
        const uint64_t before = ~0ull >> (64 - 8 * whole);
        put_word(to, (head & before) | (head << 8 & ~before));
        to[whole] = '.';
        return to + whole + ((count + 1 - whole) & -(count > whole));
    }
    const int plain = s.point > 0 && s.point <= 16, whole = plain ? s.point : 1;
    put_digits(to + 1, s);
    for (int i = 0; i < whole; i++) to[i] = to[i + 1];
    to[whole] = '.';
    to += s.count > whole ? s.count + 1 : whole;
    if (plain) return to;
    const int exponent = abs(s.point - 1);
    *to++ = 'e', *to++ = s.point > 0 ? '+' : '-';
    if (exponent >= 100) *to++ = '0' + exponent / 100;
    *to++ = '0' + exponent / 10 % 10, *to++ = '0' + exponent % 10;
    return to;
}

/* A measured value has few digits: at most seven before the point and eight after it. With 15 or
 * fewer in all, any decimal that reads back is the shortest, once its zeros are dropped. */
typedef struct {
    uint64_t whole[TEXT_BATCH], fraction[TEXT_BATCH]; /* from spread_digits */
    uint64_t fits[TEXT_BATCH];
} short_decimals;

/* Written without branches or conversions, so that it is vectorised. */
GI_INLINE void find_short(const double *values, int count, short_decimals *found)
{
    const double integral = 0x1p52; /* a sum with it is whole, and is its own low bits */
    for (int i = 0; i < count; i++) {
        const double size = fabs(values[i]), units = size * 1e8 + integral - integral;
        found->fits[i] = (units / 1e8 == size) & (size < 1e7) & ((size >= 1e-4) | (size == 0));
        const double whole = size - (0.5 - 5e-9) + (integral + integral / 2);
        const double fraction = units - (whole - (integral + integral / 2)) * 1e8 + integral;
        uint64_t bits[2];
        memcpy(bits, &whole, 8), memcpy(bits + 1, &fraction, 8);
        found->whole[i] = spread_digits((uint32_t)bits[0]);
        found->fraction[i] = spread_digits((uint32_t)bits[1]);
    }
}

GI_INLINE char *put_short(char *to, uint64_t whole, uint64_t fraction)
{
    const int zeros = __builtin_ctzll(whole | 1ull << 56) >> 3, decimals = used_digits(fraction);
    put_word(to, whole >> 8 * zeros);
    to += 8 - zeros;
    *to = '.';
    put_word(to + 1, fraction);
    return to + decimals + (decimals > 0);
}

/* The bits of a finite, positive number with `width` bits of fraction and this bias. */
GI_INLINE decimal shortest_of_bits(uint64_t bits, int width, int bias, const gi_power *powers)
{
    const uint64_t fraction = bits & ((1ull << width) - 1);
    const int biased = bits >> width;
    return shortest(fraction | (uint64_t)(biased > 0) << width, GI_MAX(biased, 1) - bias - width,
                    (fraction == 0) & (biased > 1), powers);
}

#endif
