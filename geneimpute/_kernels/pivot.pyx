"""The two passes that turn a long report's lines into a matrix."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np


def numbered(const int64_t[::1] keys, int64_t span=0):
    """Each key's number, in order of first appearance, and each number's first line.

    If the keys are known to lie from 0 to below `span`, a plain table may hold them all.
    """
    if 0 < span <= 4 * keys.shape[0]:
        return numbered_directly(keys, span)
    cdef Py_ssize_t n = keys.shape[0], line = 0, count = 0, code, slot
    cdef int bits = 10
    codes_array, firsts_array = np.empty(n, np.int32), np.empty(0, np.intp)
    cdef int32_t[::1] codes = codes_array, slots
    cdef Py_ssize_t[::1] firsts
    cdef int64_t[::1] known
    while line < n:
        # An open-addressed table, made anew and larger whenever it is a quarter full.
        bits += 2
        slots, known = np.full(1 << bits, -1, np.int32), np.empty(1 << bits, np.int64)
        firsts = firsts_array = np.concatenate(
            [firsts_array, np.empty((1 << (bits - 2)) - count, np.intp)])
        with nogil:
            for code in range(count):
                slot = slot_of(keys[firsts[code]], &slots[0], &known[0], bits)
                slots[slot], known[slot] = code, keys[firsts[code]]
            while line < n and count < firsts.shape[0]:
                slot = slot_of(keys[line], &slots[0], &known[0], bits)
                if slots[slot] < 0:
                    slots[slot], known[slot], firsts[count] = count, keys[line], line
                    count += 1
                codes[line] = slots[slot]
                line += 1
    return codes_array, firsts_array[:count]


cdef tuple numbered_directly(const int64_t[::1] keys, int64_t span):
    cdef Py_ssize_t n = keys.shape[0], line, count = 0
    codes_array, firsts_array = np.empty(n, np.int32), np.empty(n, np.intp)
    cdef int32_t[::1] codes = codes_array, known = np.full(span, -1, np.int32)
    cdef Py_ssize_t[::1] firsts = firsts_array
    with nogil:
        for line in range(n):
            if known[keys[line]] < 0:
                known[keys[line]], firsts[count] = count, line
                count += 1
            codes[line] = known[keys[line]]
    return codes_array, firsts_array[:count]


cdef inline Py_ssize_t slot_of(
    int64_t key, const int32_t *slots, const int64_t *known, int bits
) noexcept nogil:
    cdef uint64_t slot = (<uint64_t>key * 0x9E3779B97F4A7C15ULL) >> (64 - bits)
    while slots[slot] >= 0 and known[slot] != key:
        slot = (slot + 1) & ((1ULL << bits) - 1)
    return slot


def scatter(
    const int32_t[::1] rows, const int32_t[::1] columns, const double[::1] cells,
    double[:, ::1] values, bint zero_gives_way,
):
    """Put the cells into `values`, all NaN at first. Returns a line that clashes, or -1."""
    cdef Py_ssize_t line, clash = -1
    cdef double *place
    with nogil:
        for line in range(cells.shape[0]):
            place = &values[rows[line], columns[line]]
            if place[0] == cells[line] or isnan(cells[line]):
                continue
            if isnan(place[0]) or (zero_gives_way and place[0] == 0):
                place[0] = cells[line]
            elif not (zero_gives_way and cells[line] == 0):
                clash = line
                break
    return clash
