"""Delimited text to numbers and strings, and back. `text` always ends in PADDING spare bytes."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cdef extern from "text.h" nogil:
    enum:
        GI_TEXT_PADDING, GI_LONGEST_NUMBER

    ctypedef struct gi_line:
        int64_t start, stop, number, odd_quotes

    ctypedef struct gi_dialect:
        char separator, point
        const char *marks

    ctypedef struct gi_style:
        char before[16]
        char after[16]
        char gap[16]
        int before_size, after_size, gap_size

    ctypedef struct gi_text_kernels:
        Py_ssize_t lines(
            const char *text, int64_t size, gi_line *cursor, gi_line *found, Py_ssize_t most) nogil
        Py_ssize_t parse(
            const char *line, const char *end, const gi_dialect *dialect, const int32_t *slots,
            Py_ssize_t count, double *values, Py_ssize_t *faults) nogil
        Py_ssize_t locate(
            const char *line, const char *end, char separator, const int32_t *slots,
            Py_ssize_t count, int64_t *spans) nogil
        char *format(
            char *to, const void *values, Py_ssize_t n, int single, const gi_style *style) nogil

    const gi_text_kernels *gi_text(int isa)

cdef enum:
    PARALLEL_BYTES = 1 << 19  # below this, waking threads costs more than it saves
    FIRST_LINES = 1 << 14

PADDING = GI_TEXT_PADDING


def lines(const unsigned char[::1] text, int64_t start, int64_t stop, int isa):
    """For the lines that begin from `start` up to `stop`: a table of them, and their count.

    The table leaves out blank ones. It has each one's start, stop, number and parity of quotes.
    """
    cdef const char *base = <const char *>&text[0]
    cdef int64_t size = text.shape[0] - GI_TEXT_PADDING
    cdef int64_t[:, ::1] found
    cdef Py_ssize_t count = 0, room = FIRST_LINES
    with nogil:
        stop = min(stop, size)
        start = next_line(base, start, stop)
        stop = next_line(base, stop, size) if start < stop else start
    cdef gi_line cursor = gi_line(start, 0, 1, 0)
    result = np.empty((0, 4), np.int64)
    while cursor.start < stop:
        full, result = result, np.empty((min(room, stop - start), 4), np.int64)
        result[:count] = full[:count]
        found = result
        with nogil:
            count += gi_text(isa).lines(
                base, stop, &cursor, <gi_line *>&found[count, 0], found.shape[0] - count)
        # Room for the rest at this rate, and to spare: pages that stay unused cost nothing.
        room = count + 1 + <Py_ssize_t>(1.25 * count * (stop - start) / (cursor.start - start))
    return result[:count], cursor.number - 1


cdef int64_t next_line(const char *text, int64_t at, int64_t stop) noexcept nogil:
    """The first place from `at` on where a line begins, or else `stop`."""
    while 0 < at < stop and text[at - 1] != c'\n' and (text[at - 1] != c'\r' or text[at] == c'\n'):
        at += 1
    return at


def widths(const unsigned char[::1] text, const int64_t[:, ::1] rows, char separator, int isa):
    """The number of fields in each line."""
    cdef const char *base = <const char *>&text[0]
    cdef Py_ssize_t row
    result = np.empty(rows.shape[0], np.intp)
    cdef Py_ssize_t[::1] counts = result
    with nogil:
        for row in range(rows.shape[0]):
            counts[row] = gi_text(isa).locate(
                base + rows[row, 0], base + rows[row, 1], separator, NULL, text.shape[0], NULL)
    return result


def parse(
    const unsigned char[::1] text, const int64_t[:, ::1] rows, char separator, char point,
    bytes marks, const int32_t[::1] slots, double[:, ::1] values, Py_ssize_t[::1] counts,
    Py_ssize_t[::1] faults, int threads, int isa,
):
    """Fill `values`, each row's count of fields, and its count of cells that are no number."""
    cdef const gi_text_kernels *kernels = gi_text(isa)
    cdef const char *base = <const char *>&text[0]
    cdef gi_dialect dialect = gi_dialect(separator, point, marks)
    cdef Py_ssize_t row, n = rows.shape[0]
    if n == 0 or rows[n - 1, 1] - rows[0, 0] < PARALLEL_BYTES:
        threads = 1
    for row in prange(n, nogil=True, num_threads=threads, schedule="guided"):
        faults[row] = 0
        counts[row] = kernels.parse(
            base + rows[row, 0], base + rows[row, 1], &dialect, &slots[0], slots.shape[0],
            &values[row, 0], &faults[row])


def strings(
    const unsigned char[::1] text, const int64_t[:, ::1] rows, char separator,
    const int32_t[::1] slots, bint strip, int isa,
):
    """A list of cells for each slot, unquoted. `strip` drops spaces outside the quotes."""
    cdef Py_ssize_t field, wanted = 0
    for field in range(slots.shape[0]):
        wanted = max(wanted, slots[field] + 1)
    cdef int64_t[:, ::1] spans = np.empty((wanted, 2), np.int64)
    cdef const char *line
    cdef Py_ssize_t row, slot
    cdef list columns = [[] for slot in range(wanted)]
    for row in range(rows.shape[0]):
        line = <const char *>&text[rows[row, 0]]
        for slot in range(wanted):
            spans[slot, 0] = spans[slot, 1] = 0
        gi_text(isa).locate(
            line, line + rows[row, 1] - rows[row, 0], separator, &slots[0], slots.shape[0],
            &spans[0, 0])
        for slot in range(wanted):
            (<list>columns[slot]).append(cell(line + spans[slot, 0], line + spans[slot, 1], strip))
    return columns


def hashes(
    const unsigned char[::1] text, const int64_t[:, ::1] rows, char separator,
    const int32_t[::1] slots, int threads, int isa,
):
    """A 64-bit hash of each row's cell in slot 0, so that no string is made for it."""
    cdef const gi_text_kernels *kernels = gi_text(isa)
    cdef const char *base = <const char *>&text[0]
    cdef Py_ssize_t row, n = rows.shape[0]
    result = np.empty(n, np.int64)
    cdef int64_t[::1] found = result
    if n == 0 or rows[n - 1, 1] - rows[0, 0] < PARALLEL_BYTES:
        threads = 1
    for row in prange(n, nogil=True, num_threads=threads, schedule="static"):
        found[row] = <int64_t>hash_cell(
            kernels, base + rows[row, 0], base + rows[row, 1], separator, &slots[0], slots.shape[0])
    return result


cdef inline uint64_t hash_cell(
    const gi_text_kernels *kernels, const char *line, const char *end, char separator,
    const int32_t *slots, Py_ssize_t count,
) noexcept nogil:
    """A name is the same with and without quotes or spaces around it."""
    cdef int64_t span[2]
    span[0] = span[1] = 0
    kernels.locate(line, end, separator, slots, count, span)
    while span[0] < span[1] and (line[span[0]] == c' ' or line[span[0]] == c'"'):
        span[0] += 1
    while span[0] < span[1] and (line[span[1] - 1] == c' ' or line[span[1] - 1] == c'"'):
        span[1] -= 1
    return hash_of(line + span[0], span[1] - span[0])


cdef inline uint64_t hash_of(const char *start, int64_t size) noexcept nogil:
    """Each word goes through SplitMix64's finaliser, in which every bit affects every other."""
    cdef uint64_t word, state = <uint64_t>size * 0x9E3779B97F4A7C15ULL
    while size > 0:
        memcpy(&word, start, 8)
        state ^= word << (8 * (8 - min(size, 8)))
        state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9ULL
        state = (state ^ (state >> 27)) * 0x94D049BB133111EBULL
        state ^= state >> 31
        start, size = start + 8, size - 8
    return state


cdef str cell(const char *start, const char *stop, bint strip):
    cdef const char *first = start
    cdef const char *last = stop
    while first < last and first[0] == c' ':
        first += 1
    while first < last and (last - 1)[0] == c' ':
        last -= 1
    if last - first >= 2 and first[0] == c'"' and (last - 1)[0] == c'"':
        return PyUnicode_DecodeUTF8(first + 1, last - first - 2, NULL).replace('""', '"')
    if strip:
        start, stop = first, last
    return PyUnicode_DecodeUTF8(start, stop - start, NULL)


def format_rows(
    values, const unsigned char[::1] pieces, const Py_ssize_t[::1] ends,
    const Py_ssize_t[::1] cuts, bytes before, bytes after, bytes gap, int isa,
):
    """Rows of text. Each has a piece of text before column cuts[i], for each i.

    That of row r lies between the bytes at ends[j] and ends[j + 1], where j is i * rows + r. The
    last byte of each row gives way to a line end.
    """
    cdef const unsigned char[:, ::1] cells = values.view(np.uint8)
    cdef Py_ssize_t n = cells.shape[0], per_row = cuts.shape[0], itemsize = values.itemsize
    cdef Py_ssize_t row, cut, size, piece, done, stop, columns = values.shape[1]
    cdef gi_style style
    if max(len(before), len(after), len(gap)) > 16:
        raise ValueError("a cell's wrapping is at most 16 bytes")
    style.before, style.before_size = before.ljust(16), len(before)
    style.after, style.after_size = after.ljust(16), len(after)
    style.gap, style.gap_size = gap.ljust(16), len(gap)
    room = values.size * (GI_LONGEST_NUMBER + len(before) + len(after))
    result = np.empty(room + ends[n * per_row] - ends[0] + GI_TEXT_PADDING, np.uint8)
    cdef unsigned char[::1] output = result
    cdef char *to = <char *>&output[0]
    with nogil:
        for row in range(n):
            done = 0
            for cut in range(per_row + 1):
                stop = cuts[cut] if cut < per_row else columns
                if stop > done:
                    to = gi_text(isa).format(
                        to, &cells[row, done * itemsize], stop - done, itemsize == 4, &style)
                    done = stop
                if cut < per_row:
                    piece = cut * n + row
                    size = ends[piece + 1] - ends[piece] - 1
                    memcpy(to, &pieces[ends[piece] + 1], size)
                    to += size
            (to - 1)[0] = c'\n'
    return result[: to - <char *>&output[0]]
