/* The primitives of portable.h on AVX-512 with VNNI. Include simd.h. */
#ifndef VULKORA_KERNELS_SIMD_AVX512_H
#define VULKORA_KERNELS_SIMD_AVX512_H

#include <immintrin.h>

#define PER_SET(name) name##_avx512

constexpr int LANES = 16;
constexpr int TILE_ROWS = 6;
constexpr int TILE_VECTORS = 4;
constexpr bool HAS_PAIR_PRODUCTS = true;
constexpr bool CAN_FOLD = true;
constexpr bool HAS_BYTE_DOT = true;
constexpr bool HAS_SIGNED_CODES = false;

typedef float vfloat [[gnu::vector_size(64)]];
typedef int32_t vint [[gnu::vector_size(64)]];
typedef uint32_t vuint [[gnu::vector_size(64)]];

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vfloat larger(vfloat a, vfloat b)
{
    return _mm512_max_ps(a, b);
}

INLINE vfloat smaller(vfloat a, vfloat b)
{
    return _mm512_min_ps(a, b);
}

INLINE vfloat square_root(vfloat v)
{
    return _mm512_sqrt_ps(v);
}

INLINE float lane_sum(vfloat v)
{
    return _mm512_reduce_add_ps(v);
}

INLINE float lane_max(vfloat v)
{
    return _mm512_reduce_max_ps(v);
}

INLINE vint to_int(vfloat v)
{
    return (vint)_mm512_cvtps_epi32(v);
}

/* Four rounds of interleaving the first half of the rows with the second. */
INLINE void transpose(vfloat rows[LANES])
{
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = (__m512i)((vint)low + 8);
    UNROLL
    for (int round = 0; round < 4; round++) {
        vfloat mixed[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            mixed[i] = _mm512_permutex2var_ps(rows[i / 2], i % 2 ? high : low, rows[i / 2 + 8]);
        UNROLL
        for (int i = 0; i < LANES; i++)
            rows[i] = mixed[i];
    }
}

INLINE __mmask16 first_lanes(int count)
{
    /* The count is never negative, since ops/validate.c has matched the operands' widths. */
    /* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift) */
    return (__mmask16)((1u << count) - 1);
}

INLINE vfloat load_first(const float *from, int count)
{
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void store_first(float *to, int count, vfloat v)
{
    _mm512_mask_storeu_ps(to, first_lanes(count), v);
}

INLINE vfloat load_f16(const uint16_t *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
}

INLINE void store_f16(uint16_t *to, vfloat v)
{
    _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vfloat load_bf16(const uint16_t *from)
{
    return (vfloat)((vuint)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from)) << 16);
}

INLINE vfloat look_up_nf4(vuint codes)
{
    return _mm512_permutexvar_ps((__m512i)codes, _mm512_loadu_ps(code_values));
}

INLINE vint load_i8(const int8_t *from)
{
    return (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)from));
}

INLINE void store_i16(int16_t *to, vint v)
{
    _mm256_storeu_si256((void *)to, _mm512_cvtepi32_epi16((__m512i)v));
}

INLINE vint look_up_bytes(const uint8_t table[16], vint indices)
{
    const __m512i entries = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table));
    return (vint)_mm512_shuffle_epi8(entries, (__m512i)indices);
}

/* With the intrinsics for these two, GCC copies the sums from register to register. */
INLINE vint add_pair_products(vint sums, vint a, vint b)
{
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

INLINE vint add_byte_products(vint sums, vint codes, vint inputs)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(inputs));
    return sums;
}

INLINE vint byte_products(vint codes, vint inputs)
{
    return add_byte_products((vint){}, codes, inputs);
}

INLINE vint widen(vint sums, int unit)
{
    return sums * unit;
}

INLINE vint add_widened(vint totals, vint sums, int unit)
{
    return totals + sums * unit;
}

#endif
