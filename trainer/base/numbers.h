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

#define INLINE [[gnu::always_inline]] static inline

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

static inline float f16_to_f32(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000u) << 16;
    const uint32_t magnitude = half & 0x7fffu;
    if (magnitude >= 0x7c00u) /* infinity or NaN */
        return f32_from_bits(sign | 0x7f800000u | magnitude << 13);
    if (magnitude < 0x0400u) /* subnormal */
        return f32_from_bits(sign | f32_bits((float)magnitude * 0x1p-24f));
    return f32_from_bits(sign | ((magnitude << 13) + (112u << 23)));
}

/* Rounds to nearest, ties to even; overflows to infinity. */
static inline uint16_t f32_to_f16(float value)
{
    const uint32_t sign = f32_bits(value) >> 16 & 0x8000u;
    const uint32_t magnitude = f32_bits(value) & 0x7fffffffu;
    if (magnitude > 0x7f800000u)
        return (uint16_t)(sign | 0x7e00u);
    if (magnitude >= f32_bits(65520.0f))
        return (uint16_t)(sign | 0x7c00u);
    if (magnitude < f32_bits(0x1p-14f)) /* adding 0.5 rounds to a multiple of 2^-24 */
        return (uint16_t)(sign | (f32_bits(f32_from_bits(magnitude) + 0.5f) - f32_bits(0.5f)));
    return (uint16_t)(sign | (magnitude - (112u << 23) + 0xfffu + (magnitude >> 13 & 1u)) >> 13);
}

#endif
