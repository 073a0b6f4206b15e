/* Stands in for the compiler's header, so that the AVX-512 kernels run on AVX2: see check-avx512.
 * SIMDe supplies the instructions. The few that it lacks follow Intel's descriptions. */
#pragma GCC system_header
#include_next <immintrin.h>

#define GI_WIDE_avx512 1
#if defined(GI_ISA) && !defined(GI_EMULATED)
#define GI_IS_WIDE_(isa) GI_WIDE_##isa
#define GI_IS_WIDE(isa) GI_IS_WIDE_(isa)
#if GI_IS_WIDE(GI_ISA)
#define GI_EMULATED
#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512BW_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* A lane that is masked off touches no memory. */
#define GI_STAND_INS(V, T, X)                                                  \
    static inline V gi_maskz_loadu_##X(unsigned mask, const T *from)           \
    {                                                                          \
        V v = {0};                                                             \
        for (unsigned i = 0; i < 64 / sizeof(T); i++)                          \
            if (mask >> i & 1) v[i] = from[i];                                 \
        return v;                                                              \
    }                                                                          \
    static inline void gi_mask_storeu_##X(T *to, unsigned mask, V v)           \
    {                                                                          \
        for (unsigned i = 0; i < 64 / sizeof(T); i++)                          \
            if (mask >> i & 1) to[i] = v[i];                                   \
    }                                                                          \
    static inline T gi_reduce_add_##X(V v)                                     \
    {                                                                          \
        for (unsigned half = 32 / sizeof(T); half; half /= 2)                  \
            for (unsigned i = 0; i < half; i++) v[i] += v[i + half];           \
        return v[0];                                                           \
    }
GI_STAND_INS(__m512, float, ps)
GI_STAND_INS(__m512d, double, pd)

static inline __m512i gi_alignr_epi64(__m512i high, __m512i low, int count)
{
    __m512i v = {0};
    for (int i = 0; i < 8; i++) v[i] = i + count < 8 ? low[i + count] : high[i + count - 8];
    return v;
}

static inline uint32_t gi_cmpgt_epi16_mask(__m512i a, __m512i b)
{
    uint32_t mask = 0;
    for (int i = 0; i < 32; i++) mask |= (uint32_t)(((__v32hi)a)[i] > ((__v32hi)b)[i]) << i;
    return mask;
}

#define _mm512_cmpgt_epi16_mask gi_cmpgt_epi16_mask
#define _mm512_cvtepi8_epi32(a) (__m512i) __builtin_convertvector((__v16qs)(a), __v16si)
#define _mm512_cvtepi16_epi32(a) (__m512i) __builtin_convertvector((__v16hi)(a), __v16si)
#define _mm512_maskz_loadu_ps gi_maskz_loadu_ps
#define _mm512_maskz_loadu_pd gi_maskz_loadu_pd
#define _mm512_mask_storeu_ps gi_mask_storeu_ps
#define _mm512_mask_storeu_pd gi_mask_storeu_pd
#define _mm512_reduce_add_ps gi_reduce_add_ps
#define _mm512_reduce_add_pd gi_reduce_add_pd
#define _mm512_alignr_epi64 gi_alignr_epi64
/* SIMDe 0.7 gives this name the arguments of the masked form. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

/* Defined last, or SIMDe would use the real instructions. */
#define __AVX512F__ 1
#endif
#endif
