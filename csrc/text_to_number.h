/* Decimal text to the nearest double. Digits are handled eight at a time in one 64-bit word. */
#ifndef GI_TEXT_TO_NUMBER_H
#define GI_TEXT_TO_NUMBER_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "simd.h"
#include "text.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the text kernels need a little-endian processor"
#endif

#define EACH_BYTE(byte) (0x0101010101010101u * (uint8_t)(byte))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
typedef unsigned __int128 uint128;

static const uint64_t TENS[20] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                                  1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19};
static const double EXACT_TENS[23] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                      1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                      1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

GI_INLINE int floor_log2_of_ten_to(int power) { return power * 1741647 >> 19; }

typedef struct {
    uint64_t digits;
    int points;   /* 0 or 1 */
    int decimals; /* digits after the point */
} piece;

/* Read 1 to 8 bytes. Fails unless they are digits with at most one point. */
GI_INLINE int read_piece(const char *from, int size, char point, piece *read)
{
    uint64_t word;
    memcpy(&word, from, 8);
    word = (word ^ EACH_BYTE('0')) << (64 - 8 * size); /* digit values, led by zeros */
    const uint64_t others = ((word + EACH_BYTE(0x76)) | word) & EACH_BYTE(0x80);
    const uint64_t at_point = others >> 7, has_point = others != 0;
    word ^= at_point * (uint8_t)(point ^ '0');
    if ((others & (others - 1)) | (word & at_point * 0xFF)) return 0;
    word += (word & (at_point - has_point)) * 0xFF; /* the digits before the point move onto it */
    word = (word * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF;
    word = (word * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF;
    read->digits = word * (1 + (10000ull << 32)) >> 32;
    read->points = has_point;
    read->decimals = (63 - __builtin_ctzll(others | 1ull << 63)) >> 3;
    return 1;
}

/* Join pieces into digits x 10^-decimals. Fails past 19 significant digits. */
GI_INLINE int read_digits(const char *from, const char *end, char point, piece *all)
{
    const ptrdiff_t length = end - from;
    *all = (piece){0};
    if (length > 40) return 0;
    for (; from < end; from += 8) {
        piece next;
        const int size = GI_MIN(end - from, 8);
        if (!read_piece(from, size, point, &next)) return 0;
        const int count = size - next.points;
        if ((all->points & next.points) | (all->digits >= TENS[19 - count])) return 0;
        all->digits = all->digits * TENS[count] + next.digits;
        all->decimals += all->points ? count : next.decimals;
        all->points |= next.points;
    }
    return length > all->points;
}

/* As read_digits, for the 2 to 24 bytes before `end`, in one vector. `before` bytes precede `end`. */
GI_INLINE int read_long_digits(const char *end, ptrdiff_t size, ptrdiff_t before, char point,
                               piece *all)
{
#ifdef __AVX2__
    if (LIKELY((size_t)size - 2 <= 22 && before > 32)) {
        typedef signed char bytes __attribute__((vector_size(32)));
        const bytes from_end = {32, 31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17,
                                16, 15, 14, 13, 12, 11, 10, 9,  8,  7,  6,  5,  4,  3,  2,  1};
        bytes text, shifted;
        memcpy(&text, end - 32, 32), memcpy(&shifted, end - 33, 32);
        const uint32_t points = _mm256_movemask_epi8((__m256i)(text == (signed char)point));
        const int after = __builtin_clz(points | 1), has_point = after < size;
        /* The digits before the point move onto it. */
        const bytes stays = from_end <= (signed char)after;
        const bytes kept = from_end <= (signed char)(size - has_point);
        const bytes digits = (((text & stays) | (shifted & ~stays)) ^ '0') & kept;
        const __m256i excess = _mm256_subs_epu8((__m256i)digits, _mm256_set1_epi8(9));
        __m256i sums = _mm256_maddubs_epi16((__m256i)digits, _mm256_set1_epi16(10 + (1 << 8)));
        sums = _mm256_madd_epi16(sums, _mm256_set1_epi32(100 + (1 << 16)));
        sums = _mm256_madd_epi16(_mm256_packus_epi32(sums, sums), _mm256_set1_epi32(10000 + (1 << 16)));
        const uint64_t first = (uint64_t)sums[0] >> 32, rest = sums[2];
        all->digits = first * TENS[16] + (uint32_t)rest * TENS[8] + (rest >> 32);
        all->points = has_point, all->decimals = after & -has_point;
        return _mm256_testz_si256(excess, excess) & (first < 1000);
    }
#endif
    return read_digits(end - size, end, point, all);
}

/* digits x 10^power, as Eisel and Lemire do it. Fails if subnormal, too large, or so near a tie
 * that the table's rounding could matter. */
GI_INLINE int scale(uint64_t digits, int power, const gi_power *powers, double *value)
{
    if (digits == 0) return *value = 0, 1;
    if (power < GI_LOWEST_POWER || power > GI_HIGHEST_POWER) return 0;
    const gi_power ten = powers[power - GI_LOWEST_POWER];
    const int shift = __builtin_clzll(digits);
    digits <<= shift;
    /* The true product exceeds this by less than 2. */
    const uint128 product = (uint128)digits * ten.high + ((uint128)digits * ten.low >> 64);
    const uint64_t high = product >> 64, low = product;
    const int spare = 10 + (high >> 63), exponent = floor_log2_of_ten_to(power) - shift + spare + 1075;
    const uint64_t half = 1ull << (spare - 1), rest = (high & (2 * half - 1)) + (low + 2 < low);
    if (((rest == half) & (low + 2 <= 2)) | (exponent < 0) | (exponent > 2044)) return 0;
    const uint64_t bits = ((uint64_t)exponent << 52) + (high >> spare) + ((high & half) != 0);
    memcpy(value, &bits, 8);
    return 1;
}

/* Any number of digits, through the C library. It is given no point, so locales do not matter. */
static int read_exactly(const char *from, const char *end, char point, long power, double *value)
{
    enum { DECISIVE = 780 }; /* later digits can only break a tie */
    char digits[DECISIVE + 32];
    int count = 0, points = 0, any = 0, beyond = 0;
    for (; from < end; from++) {
        if (*from == point && !points++) continue;
        if (*from < '0' || *from > '9') return 0;
        any = 1, power -= points;
        if (count == DECISIVE) power++, beyond |= *from != '0';
        else if (count || *from != '0') digits[count++] = *from;
    }
    snprintf(digits + count, 32, "%de%ld", beyond, power - 1);
    *value = strtod(digits, NULL);
    return any && isfinite(*value);
}

/* Any form: a sign, digits with a point, an exponent. */
static int read_any_number(const char *from, const char *end, const gi_dialect *dialect,
                           double *value)
{
    const int negative = *from == '-';
    from += negative | (*from == '+');
    const char *stop = end;
    long power = 0;
    while (stop > from && stop[-1] >= '0' && stop[-1] <= '9') stop--;
    const char *sign = stop - (stop > from && (stop[-1] == '-' || stop[-1] == '+'));
    if (stop < end && sign > from && (sign[-1] | 0x20) == 'e') {
        for (; stop < end; stop++) power = GI_MIN(power * 10 + (*stop - '0'), 99999999);
        power = *sign == '-' ? -power : power;
        end = sign - 1;
    }
    piece all;
    if (!(read_digits(from, end, dialect->point, &all) &&
          scale(all.digits, power - all.decimals, dialect->powers, value)) &&
        !read_exactly(from, end, dialect->point, power, value))
        return 0;
    *value = negative ? -*value : *value;
    return 1;
}

/* The usual form, with no branch on its sign or its point. It may fail on a good number. */
GI_INLINE int read_plain_number(const char *line, const char *from, const char *end, char point,
                                const gi_power *powers, double *value)
{
    const uint64_t negative = *from == '-';
    from += negative;
    const ptrdiff_t size = end - from;
    piece all;
    double magnitude;
    if (LIKELY((size_t)size - 1 < 8)) {
        if (!read_piece(from, size, point, &all) || size == all.points) return 0;
        /* Both are exact, so the quotient is correctly rounded. */
        magnitude = (double)(int64_t)all.digits / EXACT_TENS[all.decimals];
    } else if (!read_long_digits(end, size, end - line, point, &all) ||
               !scale(all.digits, -all.decimals, powers, &magnitude))
        return 0;
    uint64_t bits;
    memcpy(&bits, &magnitude, 8);
    bits |= negative << 63;
    memcpy(value, &bits, 8);
    return 1;
}

#endif
