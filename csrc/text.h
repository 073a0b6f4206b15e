/* Delimited text: lines, fields and decimal numbers, in both directions.
 *
 * Kernels read up to GI_TEXT_PADDING bytes past their input, and write as far past their output.
 */
#ifndef GI_TEXT_H
#define GI_TEXT_H

#include "dispatch.h"
#include "text_numbers.h"

enum { GI_TEXT_PADDING = 128 };

typedef struct {
    int64_t start, stop;
    int64_t number;     /* counted from 1, blank lines included */
    int64_t odd_quotes; /* whether a quoted field may run on into the next line */
} gi_line;

typedef struct {
    char separator;    /* a space stands for any run of spaces */
    char point;        /* the decimal mark */
    const char *marks; /* words for a gap, in lower case; each ends in a NUL, as does the list */
} gi_dialect;

/* What a written cell is: before, number, after; or gap. Each holds at most 16 bytes. */
typedef struct {
    char before[16], after[16], gap[16];
    int before_size, after_size, gap_size;
} gi_style;

/* In parse and locate, slots[f] is where field f goes, or -1; fields from `count` on have none. */
typedef struct {
    /* Find up to `most` lines that hold more than separators, going on from `cursor`, whose
     * start and number are those of the next line. Returns how many. */
    ptrdiff_t (*lines)(const char *text, int64_t size, gi_line *cursor, gi_line *found,
                       ptrdiff_t most);
    /* Read a line's numbers, correctly rounded. A gap becomes NaN. Anything but a finite number
     * becomes infinity, and is counted in *faults. Returns the number of fields, less any empty
     * ones that trail past `count`. */
    ptrdiff_t (*parse)(const char *line, const char *end, const gi_dialect *dialect,
                       const int32_t *slots, ptrdiff_t count, double *values, ptrdiff_t *faults);
    /* Give each wanted field's start and stop, as offsets into the line. Returns the number of
     * fields passed, at most `count`. Without slots it only counts. */
    ptrdiff_t (*locate)(const char *line, const char *end, char separator, const int32_t *slots,
                        ptrdiff_t count, int64_t *spans);
    /* Write n floats or doubles, with the fewest digits that read back. Returns the new end. */
    char *(*format)(char *to, const void *values, ptrdiff_t n, int single, const gi_style *style);
} gi_text_kernels;

GI_DECLARE_KERNELS(text)

#endif
