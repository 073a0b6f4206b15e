/* How a family of kernels is offered once per instruction set.
 *
 * NAME.h declares a struct of function pointers, gi_NAME_kernels, then says GI_DECLARE_KERNELS(NAME).
 * NAME.c ends with `GI_DEFINE_KERNELS(NAME) = {...};`. Callers get the table with gi_NAME(isa).
 */
#ifndef GI_DISPATCH_H
#define GI_DISPATCH_H

#include <stddef.h>
#include <stdint.h>

enum { GI_BASELINE, GI_AVX2, GI_AVX512 };

#if defined(__x86_64__)
#define GI_PICK(name, isa) \
    ((isa) == GI_AVX512 ? &name##_avx512 : (isa) == GI_AVX2 ? &name##_avx2 : &name##_baseline)
#else
#define GI_PICK(name, isa) ((void)(isa), &name##_baseline)
#endif

#define GI_DECLARE_KERNELS(name)                                                               \
    extern const gi_##name##_kernels gi_##name##_baseline, gi_##name##_avx2, gi_##name##_avx512; \
    static inline const gi_##name##_kernels *gi_##name(int isa) { return GI_PICK(gi_##name, isa); }

#define GI_JOIN_(a, b) a##_##b
#define GI_JOIN(a, b) GI_JOIN_(a, b)
#define GI_DEFINE_KERNELS(name) const gi_##name##_kernels GI_JOIN(gi_##name, GI_ISA)
/* Inside csrc: another family's table for the instruction set being compiled. */
#define GI_SIBLING(name) GI_JOIN(gi_##name, GI_ISA)

/* The widest instruction set that this processor and its operating system can run. */
static inline int gi_widest_isa(void)
{
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("popcnt"))
        return GI_BASELINE;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl"))
        return GI_AVX2;
    return GI_AVX512;
#else
    return GI_BASELINE;
#endif
}

#endif
