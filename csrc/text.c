#include "text.h"

#include <math.h>
#include <string.h>

#include "simd.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)

static int is_blank(const char *from, const char *end)
{
    while (from < end && (*from == ' ' || *from == '\t' || *from == ',' || *from == ';' || *from == '"'))
        from++;
    return from == end;
}

static ptrdiff_t lines(const char *text, int64_t size, gi_line *cursor, gi_line *found,
                       ptrdiff_t most)
{
    int64_t start = cursor->start, number = cursor->number;
    ptrdiff_t count = 0;
    for (; start < size && count < most; number++) {
        int64_t stop = start;
        uint64_t quotes = 0, ends = 0;
        for (; !ends; stop += 64) {
            ends = gi_bytes_equal(text + stop, '\n') | gi_bytes_equal(text + stop, '\r');
            if (size - stop < 64) ends |= 1ull << (size - stop);
            quotes ^= gi_bytes_equal(text + stop, '"') & (ends ^ (ends - 1));
        }
        stop += __builtin_ctzll(ends) - 64;
        if (!is_blank(text + start, text + stop))
            found[count++] = (gi_line){start, stop, number, __builtin_parityll(quotes)};
        start = stop + 1 + (text[stop] == '\r' && text[stop + 1] == '\n');
    }
    cursor->start = start, cursor->number = number;
    return count;
}

/* Walks a line's fields. `ahead` marks the separators yet to come in the 64 bytes at `block`. */
typedef struct {
    const char *next, *end, *block;
    uint64_t ahead;
    char separator;
    int may_close; /* a failed search for a closing quote is not repeated */
} walk;

GI_INLINE walk walk_of(const char *line, const char *end, char separator)
{
    while (separator == ' ' && end > line && end[-1] == ' ') end--;
    return (walk){line, end, line, gi_bytes_equal(line, separator), separator, 1};
}

/* A quote closes a field only just before a separator or the line's end. */
static const char *closing_quote(const char *from, const char *end, char separator)
{
    for (; from < end; from++) {
        if (*from != '"') continue;
        const char *after = from + 1;
        while (after < end && *after == ' ' && separator != ' ') after++;
        if (after == end || *after == separator) return from;
        from += from[1] == '"';
    }
    return NULL;
}

GI_INLINE int next_field(walk *w, const char **start, const char **stop)
{
    const char *from = w->next;
    if (from > w->end) return 0;
    if (!LIKELY(*from != '"' && *from != ' ')) {
        const char *resume = from;
        while (resume < w->end && *resume == ' ') resume++;
        if (w->separator == ' ') from = resume;
        if (*resume == '"' && w->may_close) {
            const char *closing = closing_quote(resume + 1, w->end, w->separator);
            if (closing) resume = closing;
            else w->may_close = 0;
        }
        w->block = resume, w->ahead = gi_bytes_equal(resume, w->separator);
    }
    while (!w->ahead) {
        w->block += 64;
        w->ahead = w->block < w->end ? gi_bytes_equal(w->block, w->separator) : 1;
    }
    *start = from, *stop = GI_MIN(w->block + __builtin_ctzll(w->ahead), w->end);
    w->next = *stop + 1, w->ahead &= w->ahead - 1;
    return 1;
}

static void trim(const char **from, const char **end)
{
    while (*from < *end && (**from == ' ' || **from == '"')) ++*from;
    while (*from < *end && ((*end)[-1] == ' ' || (*end)[-1] == '"')) --*end;
}

static int is_gap(const char *from, const char *end, const char *marks)
{
    for (; *marks; marks += strlen(marks) + 1) {
        const char *mark = marks, *at = from;
        while (at < end && *mark && *mark == (*at >= 'A' && *at <= 'Z' ? *at + 32 : *at))
            at++, mark++;
        if (at == end && !*mark) return 1;
    }
    return 0;
}

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the text kernels need a little-endian processor"
#endif
#define EACH_BYTE(byte) (0x0101010101010101u * (uint8_t)(byte))

/* Most measured values fit in eight bytes after the sign. Taken as one word, they read three times
 * faster than through the library, which gets all else. */
GI_INLINE int read_if_short(const char *from, const char *end, char point, double *value)
{
    static const double tens[2][8] = {{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7},
                                      {-1, -1e1, -1e2, -1e3, -1e4, -1e5, -1e6, -1e7}};
    const int negative = *from == '-';
    const ptrdiff_t size = end - from - negative;
    if (size < 1 || size > 8) return 0;
    uint64_t word;
    memcpy(&word, from + negative, 8);
    word = (word ^ EACH_BYTE('0')) << (64 - 8 * size); /* digit values, led by zeros */
    const uint64_t others = ((word + EACH_BYTE(0x76)) | word) & EACH_BYTE(0x80);
    const uint64_t at_point = others >> 7, has_point = others != 0;
    word ^= at_point * (uint8_t)(point ^ '0');
    if ((others & (others - 1)) | (word & at_point * 0xFF) | (size == (ptrdiff_t)has_point)) return 0;
    word += (word & (at_point - has_point)) * 0xFF; /* the digits before the point move onto it */
    word = (word * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF;
    word = (word * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF;
    const int64_t digits = word * (1 + (10000ull << 32)) >> 32;
    /* Both are exact, so the quotient is correctly rounded. */
    *value = digits / tens[negative][(63 - __builtin_ctzll(others | 1ull << 63)) >> 3];
    return 1;
}

static double read_cell(const char *from, const char *end, const gi_dialect *dialect)
{
    double value;
    trim(&from, &end);
    if (from == end) return NAN;
    if (*from <= '9' && gi_read_number(from, end, dialect->point, &value)) return value;
    return is_gap(from, end, dialect->marks) ? NAN : INFINITY;
}

static ptrdiff_t parse(const char *line, const char *end, const gi_dialect *dialect,
                       const int32_t *slots, ptrdiff_t count, double *values, ptrdiff_t *faults)
{
    walk w = walk_of(line, end, dialect->separator);
    const char point = dialect->point, *start, *stop;
    ptrdiff_t field = 0;
    for (; field < count && next_field(&w, &start, &stop); field++) {
        if (slots[field] < 0) continue;
        double *value = values + slots[field];
        if (LIKELY(read_if_short(start, stop, point, value))) continue;
        *value = read_cell(start, stop, dialect);
        *faults += *value == INFINITY;
    }
    ptrdiff_t width = field;
    for (; field < count; field++)
        if (slots[field] >= 0) values[slots[field]] = NAN;
    while (next_field(&w, &start, &stop)) {
        field++, trim(&start, &stop);
        if (start < stop) width = field;
    }
    return width;
}

static ptrdiff_t locate(const char *line, const char *end, char separator, const int32_t *slots,
                        ptrdiff_t count, int64_t *spans)
{
    walk w = walk_of(line, end, separator);
    const char *start, *stop;
    ptrdiff_t field = 0;
    for (; field < count && next_field(&w, &start, &stop); field++)
        if (slots && slots[field] >= 0)
            spans[2 * slots[field]] = start - line, spans[2 * slots[field] + 1] = stop - line;
    return field;
}

static char *format(char *to, const void *values, ptrdiff_t n, int single, const gi_style *given)
{
    const gi_style style = *given;
    for (ptrdiff_t i = 0; i < n; i++) {
        const double value = single ? ((const float *)values)[i] : ((const double *)values)[i];
        if (!isfinite(value)) {
            memcpy(to, style.gap, 16), to += style.gap_size;
            continue;
        }
        memcpy(to, style.before, 16), to += style.before_size;
        to = single ? gi_write_float(to, value) : gi_write_double(to, value);
        memcpy(to, style.after, 16), to += style.after_size;
    }
    return to;
}

GI_DEFINE_KERNELS(text) = {lines, parse, locate, format};
