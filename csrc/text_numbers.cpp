// Decimal text to numbers and back, through the C++ standard library.
#include <algorithm>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "text_numbers.h"

namespace {

// The C library's reading, which takes the locale's decimal mark. It also rounds 1e-999 to zero.
bool read_slowly(const char *from, const char *end, double *value)
{
    std::string text(from, end);
    if (text.find_first_not_of("0123456789.eE+-") != text.npos) return false;
    std::replace(text.begin(), text.end(), '.', *std::localeconv()->decimal_point);
    char *stop;
    *value = std::strtod(text.c_str(), &stop);
    return !text.empty() && !*stop;
}

#ifdef __cpp_lib_to_chars

bool read(const char *from, const char *end, double *value)
{
    const auto [stop, error] = std::from_chars(from, end, *value);
    if (error == std::errc::result_out_of_range) return read_slowly(from, end, value);
    return error == std::errc() && stop == end;
}

template <typename Float> char *write(char *to, Float value, bool plain)
{
    const auto notation = plain ? std::chars_format::fixed : std::chars_format::scientific;
    return std::to_chars(to, to + GI_LONGEST_NUMBER, value, notation).ptr;
}

#else // Libraries without these functions for floats: GCC's before 11, and Apple's.

bool read(const char *from, const char *end, double *value)
{
    return read_slowly(from, end, value);
}

template <typename Float> char *write(char *to, Float value, bool plain)
{
    const int most = sizeof value == 4 ? 9 : 17;
    int digits = std::isnormal(value) ? (sizeof value == 4 ? 6 : 15) : 1, size;
    do size = std::snprintf(to, 32, "%.*g", digits, double(value));
    while (Float(std::strtod(to, nullptr)) != value && digits++ < most);
    if (plain && std::memchr(to, 'e', size))
        size = std::snprintf(to, 32, "%.0f", std::strtod(to, nullptr));
    std::replace(to, to + size, *std::localeconv()->decimal_point, '.');
    return to + size;
}

#endif

// Most measured values have at most four decimals, and integers print several times faster. With
// 15 digits or fewer, a decimal that reads back is the shortest, once its last zeros are dropped.
char *write_if_short(char *to, double value)
{
    const double size = std::fabs(value);
    if (!(size < 1e11)) return nullptr;
    const long long units = size * 1e4 + 0.5;
    if (units / 1e4 != size) return nullptr;
    *to = '-', to += std::signbit(value);
    to = std::to_chars(to, to + GI_LONGEST_NUMBER, static_cast<unsigned long long>(units / 10000)).ptr;
    const unsigned fraction = units % 10000;
    std::to_chars(to, to + 5, 10000 + fraction), *to = '.';
    return to + 5 - (fraction % 10 == 0) - (fraction % 100 == 0) - (fraction % 1000 == 0) -
           2 * (fraction == 0);
}

template <typename Float> bool is_plain(Float value)
{
    return value == 0 || (std::fabs(value) >= Float(1e-4) && std::fabs(value) < Float(1e16));
}

} // namespace

int gi_read_number(const char *from, const char *end, char point, double *value)
{
    if (end - from > 1 && *from == '+' && from[1] != '-' && from[1] != '+') from++;
    if (point == '.') return read(from, end, value) && std::isfinite(*value);
    std::string text(from, end);
    if (text.find('.') != text.npos) return 0;
    std::replace(text.begin(), text.end(), point, '.');
    return read(text.data(), text.data() + text.size(), value) && std::isfinite(*value);
}

char *gi_write_double(char *to, double value)
{
    char *end = write_if_short(to, value);
    return end ? end : write(to, value, is_plain(value));
}

char *gi_write_float(char *to, float value)
{
    if (!is_plain(value) || std::fabs(value) < 0x1p24f) return write(to, value, is_plain(value));
    // Plain notation would give all the digits of a large float, not the fewest.
    double shortest;
    read(to, write(to, value, false), &shortest);
    return gi_write_double(to, shortest);
}
