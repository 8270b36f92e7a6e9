/* The vector types, and the operations whose implementation depends on the instruction set.
 * The including file defines REAL_BYTES and one of TARGET_AVX512, TARGET_AVX2, TARGET_NEON, TARGET_BASELINE. */
#include <math.h>
#include <string.h>

#include "simd.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(TARGET_NEON)
#include <arm_neon.h>
#endif

#define PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define BEGIN_TARGET(features) PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#define UNROLL PRAGMA(unroll)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC target(features))
#define END_TARGET
#define UNROLL PRAGMA(GCC unroll 16)
#endif
#if defined(__SANITIZE_ADDRESS__) /* instrumenting every unrolled tile takes minutes to compile */
#undef UNROLL
#define UNROLL
#endif
#define INLINE static inline __attribute__((always_inline))
#define CONCAT_(a, b) a##b
#define CONCAT(a, b) CONCAT_(a, b)

#if REAL_BYTES == 4
typedef float real;
typedef int32_t integer;
#define BY_TYPE(if_float, if_double) if_float
#else
typedef double real;
typedef int64_t integer;
#define BY_TYPE(if_float, if_double) if_double
#endif

#if defined(TARGET_AVX512)
BEGIN_TARGET(SIMD_AVX512_FEATURES)
#define TARGET_NAME avx512
#define VECTOR_BYTES 64
#define REGISTER_COUNT 32
#define X86(name) CONCAT(_mm512_##name, BY_TYPE(_ps, _pd))
#elif defined(TARGET_AVX2)
BEGIN_TARGET(SIMD_AVX2_FEATURES)
#define TARGET_NAME avx2
#define VECTOR_BYTES 32
#define REGISTER_COUNT 16
#define X86(name) CONCAT(_mm256_##name, BY_TYPE(_ps, _pd))
#elif defined(TARGET_NEON)
#define TARGET_NAME neon
#define VECTOR_BYTES 16
#define REGISTER_COUNT 32
#define NEON(name) CONCAT(name, BY_TYPE(_f32, _f64))
#else
#define TARGET_NAME baseline
#define VECTOR_BYTES 16
#define REGISTER_COUNT 16
#if defined(__x86_64__)
#define X86(name) CONCAT(_mm_##name, BY_TYPE(_ps, _pd))
#endif
#endif

#define LANES (VECTOR_BYTES / REAL_BYTES)

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef integer mask __attribute__((vector_size(VECTOR_BYTES)));
typedef real unaligned_vec __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES), may_alias));
typedef uint32_t uint32_vec __attribute__((vector_size(LANES * 4)));
typedef int32_t int32_vec __attribute__((vector_size(LANES * 4)));
typedef float float_vec __attribute__((vector_size(LANES * 4)));

/* EACH_LANE(f, x) expands to f(0, x), f(1, x), ..., f(LANES - 1, x). */
#define TWO_LANES(f, x, i) f(i, x), f(i + 1, x)
#define FOUR_LANES(f, x, i) TWO_LANES(f, x, i), TWO_LANES(f, x, i + 2)
#define EIGHT_LANES(f, x, i) FOUR_LANES(f, x, i), FOUR_LANES(f, x, i + 4)
#if LANES == 16
#define EACH_LANE(f, x) EIGHT_LANES(f, x, 0), EIGHT_LANES(f, x, 8)
#elif LANES == 8
#define EACH_LANE(f, x) EIGHT_LANES(f, x, 0)
#elif LANES == 4
#define EACH_LANE(f, x) FOUR_LANES(f, x, 0)
#else
#define EACH_LANE(f, x) TWO_LANES(f, x, 0)
#endif
#define LANE_INDEX(i, x) (i)
#define LANE_INDICES EACH_LANE(LANE_INDEX, 0)

/* Shuffle indices for exchange_blocks. Within four floats, deinterleaving twice gives the same
 * transpose as exchanging blocks of 1 and 2, and is one instruction on every instruction set. */
#define DEINTERLEAVE(i, odd) (((i) & ~3) + ((i) & 2 ? LANES : 0) + ((i) & 1) * 2 + odd)
#define EVEN_BLOCKS(i, n) (REAL_BYTES == 4 && n < 4 ? DEINTERLEAVE(i, 0) : ((i) & n) ? LANES + (i) - n : (i))
#define ODD_BLOCKS(i, n) (REAL_BYTES == 4 && n < 4 ? DEINTERLEAVE(i, 1) : ((i) & n) ? LANES + (i) : ((i) + n) % LANES)
#define EXCHANGE_CASE(n)                                               \
    case n:                                                            \
        *a = __builtin_shufflevector(x, y, EACH_LANE(EVEN_BLOCKS, n)); \
        *b = __builtin_shufflevector(x, y, EACH_LANE(ODD_BLOCKS, n));  \
        break;

/* Exchange the odd blocks of a with the even blocks of b: one stage of a transpose. */
INLINE void exchange_blocks(vec *a, vec *b, int block_lanes) {
    const vec x = *a, y = *b;
    switch (block_lanes) { EXCHANGE_CASE(1) EXCHANGE_CASE(2) EXCHANGE_CASE(4) EXCHANGE_CASE(8) }
}

/* Transpose LANES vectors in place. */
INLINE void transpose_square(vec *square) {
    UNROLL for (int block_lanes = 1; block_lanes < LANES; block_lanes *= 2)
        UNROLL for (int i = 0; i < LANES; i++)
            if (!(i & block_lanes)) exchange_blocks(&square[i], &square[i | block_lanes], block_lanes);
}

INLINE ptrdiff_t min_size(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE ptrdiff_t count_vectors(ptrdiff_t length) { return (ptrdiff_t)((size_t)(length + LANES - 1) / LANES); }

INLINE vec splat(real x) { return x - (vec){0}; }
INLINE vec load(const real *source) { return *(const unaligned_vec *)source; }
INLINE void store(real *target, vec x) { *(unaligned_vec *)target = x; }
INLINE vec select_lanes(mask condition, vec if_true, vec if_false) {
    return (vec)((condition & (mask)if_true) | (~condition & (mask)if_false));
}
INLINE vec zero_unless(mask condition, vec x) { return (vec)(condition & (mask)x); }
INLINE mask make_prefix_mask(ptrdiff_t lane_count) { return (mask){LANE_INDICES} < (integer)lane_count; }
#define ADJACENT_LANE(i, x) ((i) ^ 1)
INLINE vec swap_adjacent_lanes(vec x) { return __builtin_shufflevector(x, x, EACH_LANE(ADJACENT_LANE, 0)); }
INLINE vec vec_abs(vec x) { return zero_unless(~(mask)splat((real)-0.0), x); }

/* a * b + c. Compiler contraction is off, so that every call site rounds identically. */
INLINE vec multiply_add(vec a, vec b, vec c) {
#if defined(TARGET_NEON)
    return NEON(vfmaq)(c, a, b);
#elif defined(TARGET_BASELINE)
    return a * b + c;
#else
    return X86(fmadd)(a, b, c);
#endif
}

/* vec_max and vec_min propagate a NaN in x. */
#if defined(X86)
INLINE vec vec_max(vec x, vec low) { return X86(max)(low, x); }
INLINE vec vec_min(vec x, vec high) { return X86(min)(high, x); }
INLINE vec vec_sqrt(vec x) { return X86(sqrt)(x); }
#elif defined(TARGET_NEON)
INLINE vec vec_max(vec x, vec low) { return NEON(vmaxq)(x, low); }
INLINE vec vec_min(vec x, vec high) { return NEON(vminq)(x, high); }
INLINE vec vec_sqrt(vec x) { return NEON(vsqrtq)(x); }
#else
INLINE vec vec_max(vec x, vec low) { return select_lanes(x < low, low, x); }
INLINE vec vec_min(vec x, vec high) { return select_lanes(x > high, high, x); }
INLINE vec vec_sqrt(vec x) {
    for (int i = 0; i < LANES; i++) x[i] = BY_TYPE(sqrtf, sqrt)(x[i]);
    return x;
}
#endif

/* Load 1 <= lane_count <= LANES elements and zero the other lanes. Memory past them is not read. */
INLINE vec load_partial(const real *source, ptrdiff_t lane_count) {
#if defined(TARGET_AVX512)
    return X86(maskz_loadu)(_bzhi_u32(~0u, lane_count), source);
#elif defined(TARGET_AVX2)
    return X86(maskload)(source, (__m256i)make_prefix_mask(lane_count));
#else
    if (lane_count == LANES) return load(source);
    vec x = {0};
    UNROLL for (int i = 0; i < LANES - 1; i++) if (i < lane_count) x[i] = source[i];
    return x;
#endif
}

/* Like load_partial, but a half-width load avoids fetching the cache line after a short row. */
INLINE vec load_short_row(const real *source, ptrdiff_t lane_count) {
#if defined(TARGET_AVX512)
    if (lane_count <= LANES / 2)
        return BY_TYPE(_mm512_zextps256_ps512, _mm512_zextpd256_pd512)(
            BY_TYPE(_mm256_maskz_loadu_ps, _mm256_maskz_loadu_pd)(_bzhi_u32(~0u, lane_count), source));
#endif
    return load_partial(source, lane_count);
}

INLINE void store_partial(real *target, vec x, ptrdiff_t lane_count) {
#if defined(TARGET_AVX512)
    X86(mask_storeu)(target, _bzhi_u32(~0u, lane_count), x);
#else
    if (lane_count == LANES) {
        store(target, x);
        return;
    }
    const real *source = (const real *)&x; /* the masked store of AVX2 is slow on AMD processors */
    UNROLL for (int length = LANES / 2; length; length /= 2)
        if (lane_count & length) memcpy(target, source, length * sizeof(real)), target += length, source += length;
#endif
}

INLINE void store_or_add(real *target, vec x, ptrdiff_t lane_count, int accumulate) {
    store_partial(target, accumulate ? x + load_partial(target, lane_count) : x, lane_count);
}

/* Bit i of the result is set if lane i is nonzero. */
INLINE uint64_t get_nonzero_bits(vec x) {
#if defined(TARGET_AVX512)
    return BY_TYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(x, splat(0), _CMP_NEQ_UQ);
#elif defined(X86)
    return (uint64_t)X86(movemask)((vec)(x != 0));
#else
    uint64_t bits = 0;
    UNROLL for (int i = 0; i < LANES; i++) bits |= (uint64_t)(x[i] != 0) << i;
    return bits;
#endif
}

INLINE uint64_t set_lowest_clear_bits(uint64_t bits, int bit_count) {
#if defined(TARGET_AVX512) /* pdep is microcoded on some processors that only have AVX2 */
    return bits | _pdep_u64(_bzhi_u64(~0ull, bit_count), ~bits);
#else
    while (bit_count--) bits |= bits + 1;
    return bits;
#endif
}

/* Add adjacent blocks pairwise. The even blocks of the result hold the sums of a, the odd ones those of b. */
INLINE vec add_adjacent_blocks(vec a, vec b, int block_lanes) {
    exchange_blocks(&a, &b, block_lanes);
    return a + b;
}

INLINE real sum_lanes(vec x) {
    UNROLL for (int block_lanes = LANES / 2; block_lanes; block_lanes /= 2) x = add_adjacent_blocks(x, x, block_lanes);
    return x[0];
}

/* An optimization barrier that keeps the pointer in its own register. Otherwise the compiler derives
 * it from another pointer, which costs more registers or slower addressing modes. */
INLINE const real *pin_to_register(const real *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* Call function(..., vector_count), with a constant for narrow rows, where loop overhead would dominate. */
#define SPECIALIZE_VECTOR_COUNT(function, width, ...)        \
    if ((width) <= LANES) function(__VA_ARGS__, 1);          \
    else if ((width) <= 2 * LANES) function(__VA_ARGS__, 2); \
    else function(__VA_ARGS__, count_vectors(width))

INLINE real *get_row(const simd_matrix *matrix, ptrdiff_t row) { return (real *)matrix->data + row * matrix->stride; }
