/* Vector types and primitives: the only file that knows the instruction set.
 *
 * vf holds VF floats and vd holds VD doubles. Arithmetic uses the compiler's vector operators,
 * and a * b + c is fused where the hardware can. No pointer needs alignment.
 */
#ifndef GI_SIMD_H
#define GI_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define GI_VECTOR_BYTES 64
#define GI_X86(op) _mm512_##op
#elif defined(__AVX2__)
#define GI_VECTOR_BYTES 32
#define GI_X86(op) _mm256_##op
#else
#define GI_VECTOR_BYTES 16
#if defined(__x86_64__)
#define GI_X86(op) _mm_##op
#endif
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define GI_REGISTERS 32
#else
#define GI_REGISTERS 16
#endif

#define GI_INLINE static inline __attribute__((always_inline))
#define GI_UNROLL _Pragma("GCC unroll 32")
#define GI_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GI_MAX(a, b) ((a) > (b) ? (a) : (b))

enum { VF = GI_VECTOR_BYTES / 4, VD = GI_VECTOR_BYTES / 8 };
typedef float vf __attribute__((vector_size(GI_VECTOR_BYTES)));
typedef double vd __attribute__((vector_size(GI_VECTOR_BYTES)));
/* What comparing two vf, or two vd, gives: -1 where true, 0 elsewhere. */
typedef int32_t vf_mask __attribute__((vector_size(GI_VECTOR_BYTES)));
typedef int64_t vd_mask __attribute__((vector_size(GI_VECTOR_BYTES)));

#define GI_COMMON_PRIMITIVES(V, T, LANES)                                                  \
    GI_INLINE V V##_load(const T *from) { V v; memcpy(&v, from, sizeof v); return v; }     \
    GI_INLINE void V##_store(T *to, V v) { memcpy(to, &v, sizeof v); }                     \
    GI_INLINE V V##_splat(T x) { return x - (V){0}; }                                      \
    GI_INLINE V V##_select(V##_mask where, V yes, V no)                                    \
    {                                                                                      \
        return (V)((where & (V##_mask)yes) | (~where & (V##_mask)no));                     \
    }                                                                                      \
    GI_INLINE V V##_nan_to_zero(V v) { return (V)((V##_mask)(v == v) & (V##_mask)v); }
GI_COMMON_PRIMITIVES(vf, float, VF)
GI_COMMON_PRIMITIVES(vd, double, VD)

/* max and min give b where either argument is NaN. */
#if defined(__x86_64__)
#define GI_ARITHMETIC_PRIMITIVES(V, LANES, X)                                \
    GI_INLINE V V##_max(V a, V b) { return GI_X86(max_##X)(a, b); }          \
    GI_INLINE V V##_min(V a, V b) { return GI_X86(min_##X)(a, b); }          \
    GI_INLINE V V##_sqrt(V a) { return GI_X86(sqrt_##X)(a); }
#else
#define GI_ARITHMETIC_PRIMITIVES(V, LANES, X)                                \
    GI_INLINE V V##_max(V a, V b) { return V##_select(a > b, a, b); }        \
    GI_INLINE V V##_min(V a, V b) { return V##_select(a < b, a, b); }        \
    GI_INLINE V V##_sqrt(V a)                                                \
    {                                                                        \
        for (int i = 0; i < LANES; i++) a[i] = __builtin_sqrt(a[i]);         \
        return a;                                                            \
    }
#endif
GI_ARITHMETIC_PRIMITIVES(vf, VF, ps)
GI_ARITHMETIC_PRIMITIVES(vd, VD, pd)

/* below(a, b): bit i is set where a[i] < b[i].
 * load_first, store_first: the first `count` lanes only, 0 <= count <= LANES; the rest load as 0.
 * sum: the total of the lanes. */
#if defined(__AVX512F__)
#define GI_LANE_PRIMITIVES(V, T, LANES, X)                                                       \
    GI_INLINE unsigned V##_below(V a, V b) { return _mm512_cmp_##X##_mask(a, b, _CMP_LT_OQ); }   \
    GI_INLINE V V##_load_first(const T *from, int count)                                         \
    {                                                                                            \
        return _mm512_maskz_loadu_##X((1u << count) - 1, from);                                  \
    }                                                                                            \
    GI_INLINE void V##_store_first(T *to, V v, int count)                                        \
    {                                                                                            \
        _mm512_mask_storeu_##X(to, (1u << count) - 1, v);                                        \
    }                                                                                            \
    GI_INLINE T V##_sum(V v) { return _mm512_reduce_add_##X(v); }
#else
#if defined(__x86_64__)
#define GI_BELOW(V, LANES, X) return GI_X86(movemask_##X)((V)(a < b));
#else
#define GI_BELOW(V, LANES, X)                                               \
    unsigned bits = 0;                                                      \
    for (int i = 0; i < LANES; i++) bits |= (unsigned)(a[i] < b[i]) << i;   \
    return bits;
#endif
#if defined(__AVX2__)
GI_INLINE __m256i gi_first_bytes(int bytes)
{
    return (__m256i)((vf_mask){0, 4, 8, 12, 16, 20, 24, 28} < bytes);
}
#define GI_LOAD_FIRST(V, T, LANES, X) \
    return _mm256_maskload_##X(from, gi_first_bytes(count * (int)sizeof(T)));
#else
#define GI_LOAD_FIRST(V, T, LANES, X)                                       \
    V v = {0};                                                              \
    GI_UNROLL for (int i = 0; i < LANES; i++) if (i < count) v[i] = from[i]; \
    return v;
#endif
#define GI_LANE_PRIMITIVES(V, T, LANES, X)                                                     \
    GI_INLINE unsigned V##_below(V a, V b) { GI_BELOW(V, LANES, X) }                           \
    GI_INLINE V V##_load_first(const T *from, int count) { GI_LOAD_FIRST(V, T, LANES, X) }     \
    GI_INLINE void V##_store_first(T *to, V v, int count)                                      \
    {                                                                                          \
        if (count == LANES) V##_store(to, v);                                                  \
        else GI_UNROLL for (int i = 0; i < LANES - 1; i++) if (i < count) to[i] = v[i];        \
    }                                                                                          \
    GI_INLINE T V##_sum(V v)                                                                   \
    {                                                                                          \
        GI_UNROLL for (int half = LANES / 2; half; half /= 2)                                  \
            GI_UNROLL for (int i = 0; i < half; i++) v[i] += v[i + half];                      \
        return v[0];                                                                           \
    }
#endif
GI_LANE_PRIMITIVES(vf, float, VF, ps)
GI_LANE_PRIMITIVES(vd, double, VD, pd)

/* shift_in: the last lane of `before`, then all but the last lane of v.
 * nibble_counts: each byte, which must be below 16, becomes the number of its set bits. */
#if defined(__AVX512F__)
GI_INLINE vd vd_shift_in(vd before, vd v)
{
    return (vd)_mm512_alignr_epi64((__m512i)v, (__m512i)before, 7);
}
#elif defined(__AVX2__)
GI_INLINE vd vd_shift_in(vd before, vd v)
{
    return _mm256_shuffle_pd(_mm256_permute2f128_pd(before, v, 0x21), v, 5);
}
#else
GI_INLINE vd vd_shift_in(vd before, vd v) { return (vd){before[1], v[0]}; }
#endif

GI_INLINE vf_mask gi_nibble_counts(vf_mask bytes)
{
#if defined(__AVX2__)
    const __typeof__(GI_X86(set1_epi32)(0)) nibbles = (__typeof__(nibbles))bytes;
    vf_mask table;
    GI_UNROLL for (int i = 0; i < VF; i++)
        table[i] = 0x02010100 + 0x01010101 * ((i & 1) + (i >> 1 & 1));
    return (vf_mask)GI_X86(shuffle_epi8)((__typeof__(nibbles))table, nibbles);
#else
    bytes -= bytes >> 1 & 0x05050505;
    return (bytes & 0x03030303) + (bytes >> 2 & 0x03030303);
#endif
}

/* vu holds VF words, whose arithmetic wraps.
 * couple_products: each word is two signed 16-bit numbers; low x low + high x high.
 * load_turned: out[c][i] = from[i * stride + c], for four columns of VF rows. */
typedef uint32_t vu __attribute__((vector_size(GI_VECTOR_BYTES)));
GI_INLINE vu vu_load(const void *from) { vu v; memcpy(&v, from, sizeof v); return v; }
GI_INLINE void vu_store(void *to, vu v) { memcpy(to, &v, sizeof v); }

#if defined(__x86_64__)
typedef __typeof__(GI_X86(set1_epi32)(0)) gi_x86_integers;

GI_INLINE vu vu_couple_products(vu a, vu b)
{
    return (vu)GI_X86(madd_epi16)((gi_x86_integers)a, (gi_x86_integers)b);
}

GI_INLINE void vu_load_turned(const uint32_t *from, ptrdiff_t stride, vu out[4])
{
    /* Quarter q of rows[r] is row 4 q + r, and the unpacking works within quarters. */
    gi_x86_integers rows[4];
#define GI_QUARTER(q) _mm_loadu_si128((const __m128i *)(from + (4 * q + r) * stride))
    GI_UNROLL for (int r = 0; r < 4; r++) {
#if defined(__AVX512F__)
        rows[r] = _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_set_m128i(GI_QUARTER(1), GI_QUARTER(0))),
                                     _mm256_set_m128i(GI_QUARTER(3), GI_QUARTER(2)), 1);
#elif defined(__AVX2__)
        rows[r] = _mm256_set_m128i(GI_QUARTER(1), GI_QUARTER(0));
#else
        rows[r] = GI_QUARTER(0);
#endif
    }
#undef GI_QUARTER
    const gi_x86_integers a = GI_X86(unpacklo_epi32)(rows[0], rows[1]), b = GI_X86(unpacklo_epi32)(rows[2], rows[3]);
    const gi_x86_integers c = GI_X86(unpackhi_epi32)(rows[0], rows[1]), d = GI_X86(unpackhi_epi32)(rows[2], rows[3]);
    out[0] = (vu)GI_X86(unpacklo_epi64)(a, b), out[1] = (vu)GI_X86(unpackhi_epi64)(a, b);
    out[2] = (vu)GI_X86(unpacklo_epi64)(c, d), out[3] = (vu)GI_X86(unpackhi_epi64)(c, d);
}
#else
GI_INLINE vu vu_couple_products(vu a, vu b)
{
    return (vu)((vf_mask)(a << 16) >> 16) * (vu)((vf_mask)(b << 16) >> 16) +
           (vu)((vf_mask)a >> 16) * (vu)((vf_mask)b >> 16);
}

GI_INLINE void vu_load_turned(const uint32_t *from, ptrdiff_t stride, vu out[4])
{
    GI_UNROLL for (int c = 0; c < 4; c++)
        GI_UNROLL for (int i = 0; i < VF; i++) out[c][i] = from[i * stride + c];
}
#endif

/* vs holds 2 VF signed 16-bit numbers, and vs_wrapping the same with arithmetic that wraps.
 * byte_products: each number is two bytes, those of a below 128 and those of b signed;
 * low x low + high x high. */
typedef int16_t vs __attribute__((vector_size(GI_VECTOR_BYTES)));
typedef uint16_t vs_wrapping __attribute__((vector_size(GI_VECTOR_BYTES)));

GI_INLINE vs_wrapping vs_byte_products(vu a, vu b)
{
#if defined(__AVX2__)
    return (vs_wrapping)GI_X86(maddubs_epi16)((gi_x86_integers)a, (gi_x86_integers)b);
#else
    const vs low = (vs)((vs_wrapping)b << 8) >> 8, high = (vs)b >> 8;
    return (vs_wrapping)(((vs)a & 255) * low + ((vs)a >> 8) * high);
#endif
}

/* Bit i is set where number i, of the 64 at `from`, is larger in size than `bound`. */
GI_INLINE uint64_t gi_shorts_beyond(const int16_t *from, int16_t bound)
{
    uint64_t bits = 0;
    GI_UNROLL for (int i = 0; i < 64; i += 2 * VF) {
        const vs x = (vs)vu_load(from + i);
#if defined(__AVX512F__)
        const __m512i sizes = _mm512_abs_epi16((__m512i)x);
        bits |= (uint64_t)_mm512_cmpgt_epi16_mask(sizes, _mm512_set1_epi16(bound)) << i;
#elif defined(__AVX2__)
        const __m256i sizes = _mm256_abs_epi16((__m256i)x);
        const __m256i beyond = _mm256_cmpgt_epi16(sizes, _mm256_set1_epi16(bound));
        const __m128i high = _mm256_extracti128_si256(beyond, 1);
        const __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(beyond), high);
        bits |= (uint64_t)_mm_movemask_epi8(bytes) << i;
#else
        const vs beyond = ((x > bound) | (x < (int16_t)-bound)) & (vs){1, 2, 4, 8, 16, 32, 64, 128};
        GI_UNROLL for (int k = 0; k < 8; k++) bits |= (uint64_t)beyond[k] << i;
#endif
    }
    return bits;
}

GI_INLINE uint32_t vu_sum(vu v)
{
    typedef uint32_t four __attribute__((vector_size(16)));
    union { vu whole; four parts[VF / 4]; } all = {v};
    GI_UNROLL for (int i = 1; i < VF / 4; i++) all.parts[0] += all.parts[i];
    return (all.parts[0][0] + all.parts[0][2]) + (all.parts[0][1] + all.parts[0][3]);
}

/* VF small integers, as floats. */
GI_INLINE vf vf_load_bytes(const int8_t *from)
{
#if defined(__AVX512F__)
    const vf_mask words = (vf_mask)_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)from));
#elif defined(__AVX2__)
    const vf_mask words = (vf_mask)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)from));
#else
    const vf_mask words = {from[0], from[1], from[2], from[3]};
#endif
    return __builtin_convertvector(words, vf);
}

GI_INLINE vf vf_load_shorts(const int16_t *from)
{
#if defined(__AVX512F__)
    const vf_mask words = (vf_mask)_mm512_cvtepi16_epi32(_mm256_loadu_si256((const void *)from));
#elif defined(__AVX2__)
    const vf_mask words = (vf_mask)_mm256_cvtepi16_epi32(_mm_loadu_si128((const void *)from));
#else
    const vf_mask words = {from[0], from[1], from[2], from[3]};
#endif
    return __builtin_convertvector(words, vf);
}

/* high_products: the upper 16 bits of each product. */
#if defined(__x86_64__)
GI_INLINE vs vs_max(vs a, vs b)
{
    return (vs)GI_X86(max_epi16)((gi_x86_integers)a, (gi_x86_integers)b);
}

GI_INLINE vs vs_high_products(vs a, vs b)
{
    return (vs)GI_X86(mulhi_epi16)((gi_x86_integers)a, (gi_x86_integers)b);
}
#else
GI_INLINE vs vs_max(vs a, vs b) { return (a & (a > b)) | (b & (a <= b)); }

GI_INLINE vs vs_high_products(vs a, vs b)
{
    GI_UNROLL for (int i = 0; i < 2 * VF; i++) a[i] = a[i] * b[i] >> 16;
    return a;
}
#endif

/* Appends base + the position of each set bit, and returns the new end. Writing four at a time,
 * up to four past the end, spares a mispredicted branch on most words. */
GI_INLINE int32_t *gi_append_set_bits(int32_t *out, int32_t base, uint64_t bits)
{
    int32_t *const end = out + __builtin_popcountll(bits);
    do {
        GI_UNROLL for (int i = 0; i < 4; i++) {
            *out++ = base + __builtin_ctzll(bits | 1ull << 63);
            bits &= bits - 1;
        }
    } while (bits);
    return end;
}

/* Bit i is set where byte i, of the 64 at `from`, equals `wanted`. */
GI_INLINE uint64_t gi_bytes_equal(const char *from, char wanted)
{
#if defined(__AVX512F__)
    return _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(from), _mm512_set1_epi8(wanted));
#elif defined(__x86_64__)
    typedef char bytes __attribute__((vector_size(GI_VECTOR_BYTES)));
    typedef long long words __attribute__((vector_size(GI_VECTOR_BYTES)));
    uint64_t bits = 0;
    GI_UNROLL for (int i = 0; i < 64; i += GI_VECTOR_BYTES) {
        bytes v;
        memcpy(&v, from + i, sizeof v);
        bits |= (uint64_t)(uint32_t)GI_X86(movemask_epi8)((words)(v == wanted)) << i;
    }
    return bits;
#else
    typedef char bytes __attribute__((vector_size(8)));
    uint64_t bits = 0;
    GI_UNROLL for (int i = 0; i < 64; i += 8) {
        bytes v;
        memcpy(&v, from + i, sizeof v);
        /* The product gathers the lowest bit of each byte into the top byte. */
        bits |= (((uint64_t)(v == wanted) & 0x0101010101010101) * 0x0102040810204080 >> 56) << i;
    }
    return bits;
#endif
}

#endif
