/* Decimal text to numbers and back. Compiled once, for the baseline. */
#ifndef GI_TEXT_NUMBERS_H
#define GI_TEXT_NUMBERS_H

#ifdef __cplusplus
extern "C" {
#endif

enum { GI_LONGEST_NUMBER = 24 };

/* Whether all the text is one finite number, which is then correctly rounded. */
int gi_read_number(const char *from, const char *end, char point, double *value);

/* The fewest digits that read back as this finite number, in plain notation from 0.0001 to below
 * 1e16. They may write a few bytes past the end, which they return. */
char *gi_write_double(char *to, double value);
char *gi_write_float(char *to, float value);

#ifdef __cplusplus
}
#endif

#endif
