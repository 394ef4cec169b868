/* The primitives of portable.h on AVX2, FMA and F16C. Include simd.h. */
#ifndef VULKORA_KERNELS_SIMD_AVX2_H
#define VULKORA_KERNELS_SIMD_AVX2_H

#include <immintrin.h>

#define PER_SET(name) name##_avx2

constexpr int LANES = 8;
constexpr int TILE_ROWS = 6;
constexpr int TILE_VECTORS = 2;
constexpr bool HAS_PAIR_PRODUCTS = true;
constexpr bool CAN_FOLD = false;
constexpr bool HAS_BYTE_DOT = false;
constexpr bool HAS_SIGNED_CODES = false;

typedef float vfloat [[gnu::vector_size(32)]];
typedef int32_t vint [[gnu::vector_size(32)]];
typedef uint32_t vuint [[gnu::vector_size(32)]];

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vfloat larger(vfloat a, vfloat b)
{
    return _mm256_max_ps(a, b);
}

INLINE vfloat smaller(vfloat a, vfloat b)
{
    return _mm256_min_ps(a, b);
}

INLINE vfloat square_root(vfloat v)
{
    return _mm256_sqrt_ps(v);
}

INLINE float lane_sum(vfloat v)
{
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

INLINE float lane_max(vfloat v)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return MAX(half[0], half[1]);
}

INLINE vint to_int(vfloat v)
{
    return (vint)_mm256_cvtps_epi32(v);
}

INLINE void transpose(vfloat rows[LANES])
{
    vfloat pairs[LANES], fours[LANES];
    UNROLL
    for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLL
    for (int i = 0; i < LANES; i += 2) {
        const int from = i / 4 * 4 + i / 2 % 2;
        fours[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        fours[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
    }
}

INLINE __m256i first_lanes(int count)
{
    return (__m256i)((vint){0, 1, 2, 3, 4, 5, 6, 7} < count);
}

INLINE vfloat load_first(const float *from, int count)
{
    return _mm256_maskload_ps(from, first_lanes(count));
}

INLINE void store_first(float *to, int count, vfloat v)
{
    _mm256_maskstore_ps(to, first_lanes(count), v);
}

INLINE vfloat load_f16(const uint16_t *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}

INLINE void store_f16(uint16_t *to, vfloat v)
{
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vfloat load_bf16(const uint16_t *from)
{
    return (vfloat)((vuint)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from)) << 16);
}

INLINE vfloat look_up_nf4(vuint codes)
{
    const __m256 low = _mm256_permutevar8x32_ps(_mm256_loadu_ps(code_values), (__m256i)codes);
    const __m256 high = _mm256_permutevar8x32_ps(_mm256_loadu_ps(code_values + 8), (__m256i)codes);
    return _mm256_blendv_ps(low, high, (__m256)(codes << 28));
}

INLINE vint load_i8(const int8_t *from)
{
    return (vint)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)from));
}

INLINE void store_i16(int16_t *to, vint v)
{
    _mm_storeu_si128((void *)to, _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v),
                                                 _mm256_extracti128_si256((__m256i)v, 1)));
}

INLINE vint look_up_bytes(const uint8_t table[16], vint indices)
{
    const __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return (vint)_mm256_shuffle_epi8(entries, (__m256i)indices);
}

/* With intrinsics, GCC regroups unrolled sums and runs out of registers. */
INLINE vint add_pair_products(vint sums, vint a, vint b)
{
    vint products;
    __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=x"(products) : "x"(a), "x"(b));
    return sums;
}

INLINE vint byte_products(vint codes, vint inputs)
{
    return (vint)_mm256_maddubs_epi16((__m256i)codes, (__m256i)inputs);
}

INLINE vint add_byte_products(vint sums, vint codes, vint inputs)
{
    vint products;
    __asm__("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
            : "+x"(sums), "=x"(products)
            : "x"(codes), "x"(inputs));
    return sums;
}

INLINE vint widen(vint sums, int unit)
{
    return (vint)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16((short)unit));
}

INLINE vint add_widened(vint totals, vint sums, int unit)
{
    __asm__("vpmaddwd %2, %1, %1; vpaddd %1, %0, %0"
            : "+x"(totals), "+x"(sums)
            : "xm"(_mm256_set1_epi16((short)unit)));
    return totals;
}

#endif
