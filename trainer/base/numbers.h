/* Integer helpers, and conversions between f32 and the 16-bit float types. */
#ifndef VULKORA_BASE_NUMBERS_H
#define VULKORA_BASE_NUMBERS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define DIVIDE_UP(n, unit) (((n) + (unit) - 1) / (unit))
#define ROUND_UP(n, unit) (DIVIDE_UP(n, unit) * (unit))

/* For the helpers of a cloned function, which would otherwise be compiled for the baseline. */
#define ALWAYS_INLINE [[gnu::always_inline]] static inline

/* Compiles a function, with what it inlines, for AVX2 as well; the loader picks the copy. */
#if defined(__x86_64__) && !defined(VULKORA_NO_CLONES)
#define CLONED_FOR_AVX2 [[gnu::target_clones("avx2", "default")]]
#else
#define CLONED_FOR_AVX2
#endif

constexpr size_t MIB = (size_t)1 << 20;
constexpr size_t GIB = (size_t)1 << 30;

static inline uint32_t f32_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float f32_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float bf16_to_f32(uint16_t half)
{
    return f32_from_bits((uint32_t)half << 16);
}

/* Rounds to nearest, ties to even. */
static inline uint16_t f32_to_bf16(float value)
{
    const uint32_t bits = f32_bits(value);
    if ((bits & 0x7fffffffu) > 0x7f800000u)
        return (uint16_t)(bits >> 16 | 0x40u);
    return (uint16_t)((bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
}

/* Like the next, it computes every case and then selects, so that loops over it vectorize. */
static inline float f16_to_f32(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000u) << 16;
    const int32_t magnitude = half & 0x7fff;
    const uint32_t subnormal = f32_bits((float)magnitude * 0x1p-24f);
    const uint32_t bias = magnitude >= 0x7c00 ? 224u : 112u; /* infinity and NaN stay so */
    const uint32_t normal = ((uint32_t)magnitude << 13) + (bias << 23);
    return f32_from_bits(sign | (magnitude < 0x0400 ? subnormal : normal));
}

/* Rounds to nearest, ties to even; overflows to infinity. */
static inline uint16_t f32_to_f16(float value)
{
    const uint32_t sign = f32_bits(value) >> 16 & 0x8000u;
    const int32_t magnitude = (int32_t)(f32_bits(value) & 0x7fffffffu);
    /* Adding 0.5 rounds to a multiple of 2^-24. */
    const int32_t subnormal =
        (int32_t)(f32_bits(f32_from_bits((uint32_t)magnitude) + 0.5f) - f32_bits(0.5f));
    const int32_t normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const int32_t finite = magnitude < (int32_t)f32_bits(0x1p-14f) ? subnormal : normal;
    return (uint16_t)(sign | (magnitude > 0x7f800000 ? 0x7e00 : MIN(finite, 0x7c00)));
}

#endif
