#include "text.h"

#include "text_from_number.h"
#include "text_to_number.h"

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

static double read_cell(const char *from, const char *end, const gi_dialect *dialect)
{
    double value;
    trim(&from, &end);
    if (from == end) return NAN;
    if (*from <= '9' && read_any_number(from, end, dialect, &value)) return value;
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
        if (LIKELY(read_plain_number(line, start, stop, point, dialect->powers, value))) continue;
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

/* Values go through each step a batch at a time, so that the processor can overlap them. */
GI_INLINE char *format_as(char *to, const char *values, ptrdiff_t n, const gi_style *given,
                          int bytes, int width, int bias)
{
    const gi_style style = *given;
    const uint64_t sign = 1ull << (8 * bytes - 1), infinity = (2ull * bias + 1) << width;
    for (; n > 0; n -= TEXT_BATCH, values += TEXT_BATCH * bytes) {
        const int count = GI_MIN(n, TEXT_BATCH);
        uint64_t bits[TEXT_BATCH], sizes[TEXT_BATCH];
        short_decimals brief;
        decimal decimals[TEXT_BATCH];
        spellings spelt;
        int others = 0;
        if (bytes == 8) find_short((const double *)values, count, &brief);
        for (int i = 0; i < count; i++) {
            bits[i] = 0, memcpy(bits + i, values + i * bytes, bytes);
            const uint64_t size = sizes[others] = bits[i] & ~sign;
            if (bytes == 4) brief.fits[i] = size == 0, brief.whole[i] = brief.fraction[i] = 0;
            others += !brief.fits[i] & (size < infinity);
        }
        for (int i = 0; i < others; i++)
            decimals[i] = shortest_of_bits(sizes[i], width, bias, style.powers);
        spell(decimals, others, &spelt);
        for (int i = 0, next = 0; i < count; i++) {
            if ((bits[i] & ~sign) >= infinity) {
                memcpy(to, style.gap, 16), to += style.gap_size;
                continue;
            }
            memcpy(to, style.before, 16), to += style.before_size;
            *to = '-', to += bits[i] >= sign;
            to = brief.fits[i] ? put_short(to, brief.whole[i], brief.fraction[i])
                               : put_spelling(to, spelling_at(&spelt, next++));
            memcpy(to, style.after, 16), to += style.after_size;
        }
    }
    return to;
}

static char *format(char *to, const void *values, ptrdiff_t n, int single, const gi_style *style)
{
    return single ? format_as(to, values, n, style, 4, 23, 127)
                  : format_as(to, values, n, style, 8, 52, 1023);
}

GI_DEFINE_KERNELS(text) = {lines, parse, locate, format};
