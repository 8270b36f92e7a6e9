/* Run-time selection of the instruction set, and control of the floating-point mode. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "simd.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

extern const simd_kernels simd_avx512_f32, simd_avx512_f64, simd_avx2_f32, simd_avx2_f64, simd_neon_f32, simd_neon_f64,
    simd_baseline_f32, simd_baseline_f64;

enum { INVALID = -1, UNINITIALIZED, BASELINE, NEON, AVX2, AVX512 };

static int read_instruction_set_limit(void) {
    static const char *const names[] = {[BASELINE] = "baseline", [NEON] = "neon", [AVX2] = "avx2", [AVX512] = "avx512"};
    const char *requested = getenv("HINTFAST_SIMD");
    if (!requested || !*requested) return AVX512;
    for (int instruction_set = BASELINE; instruction_set <= AVX512; instruction_set++)
        if (!strcmp(requested, names[instruction_set])) return instruction_set;
    return INVALID;
}

static int detect_instruction_set(void) {
    const int limit = read_instruction_set_limit();
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
    __builtin_cpu_init();
    const int has_avx2 = HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") && HAS("popcnt");
    const int has_avx512 = has_avx2 && HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512bw");
    if (limit >= AVX512 && has_avx512) return AVX512;
    if (limit >= AVX2 && has_avx2) return AVX2;
#elif defined(__aarch64__)
    if (limit >= NEON) return NEON;
#endif
    return limit == INVALID ? INVALID : BASELINE;
}

const simd_kernels *simd_select_kernels(ptrdiff_t element_size) {
    static atomic_int instruction_set;
    if (instruction_set == UNINITIALIZED) instruction_set = detect_instruction_set();
    switch (atomic_load(&instruction_set)) {
#if defined(__x86_64__)
    case AVX512: return element_size == 4 ? &simd_avx512_f32 : &simd_avx512_f64;
    case AVX2: return element_size == 4 ? &simd_avx2_f32 : &simd_avx2_f64;
#elif defined(__aarch64__)
    case NEON: return element_size == 4 ? &simd_neon_f32 : &simd_neon_f64;
#endif
    case BASELINE: return element_size == 4 ? &simd_baseline_f32 : &simd_baseline_f64;
    default: return NULL;
    }
}

uint64_t simd_flush_denormals(void) {
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = _mm_getcsr();
    simd_set_float_mode(mode | 0x8040); /* MXCSR.FTZ and MXCSR.DAZ */
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    simd_set_float_mode(mode | 1u << 24); /* FPCR.FZ */
#endif
    return mode;
}

void simd_set_float_mode(uint64_t mode) {
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
    (void)mode;
#endif
}
