/* Vectors of LANES 32-bit numbers. The kernels are written once on these, and compiled once for
 * each instruction set. Arithmetic uses the operators of GCC's and Clang's vector types; the rest
 * comes from one of the four headers below, of which portable.h states what each function means.
 */
#ifndef VULKORA_KERNELS_SIMD_H
#define VULKORA_KERNELS_SIMD_H

#include "base/numbers.h"
#include "formats/weights.h"

#include <math.h>

/* For functions whose constant arguments must shape the code. With the sanitizers' checks in each
 * copy, that would take many minutes to compile. */
#ifdef KERNELS_SANITIZED
#define INLINE static inline
#define UNROLL
#else
#define INLINE [[gnu::always_inline]] static inline
#define UNROLL _Pragma("GCC unroll 32")
#endif
#define NO_UNROLL _Pragma("GCC unroll 1")

/* Adding this rounds a float below 2^22 to a whole number, which is then in the sum's low bits. */
constexpr float ROUNDER = 0x1.8p23f;

/* A copy that the compiler can see into, and so keep in a register. */
static const float code_values[16] = {NF4_CODE_VALUES};

#if defined(KERNELS_AVX512)
#include "kernels/simd/avx512.h"
#elif defined(KERNELS_AVX2)
#include "kernels/simd/avx2.h"
#elif defined(KERNELS_NEON)
#include "kernels/simd/neon.h"
#else
#include "kernels/simd/portable.h"
#endif

constexpr float LOG2_E = 1.44269504f;

INLINE vfloat load(const float *from)
{
    vfloat v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE vint load_words(const void *from)
{
    vint v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(float *to, vfloat v)
{
    memcpy(to, &v, sizeof v);
}

INLINE void store_words(void *to, vint v)
{
    memcpy(to, &v, sizeof v);
}

INLINE vfloat splat(float value)
{
    return value - (vfloat){};
}

INLINE vint splat_int(int32_t value)
{
    return value + (vint){};
}

INLINE vint splat_word(const void *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    return splat_int(word);
}

/* `format` is F32, F16 or BF16. */
INLINE vfloat load_as(weight_format format, const void *values, int index)
{
    if (format == WEIGHT_F32)
        return load((const float *)values + index);
    const uint16_t *halves = (const uint16_t *)values + index;
    return format == WEIGHT_F16 ? load_f16(halves) : load_bf16(halves);
}

INLINE vfloat to_float(vint v)
{
    return __builtin_convertvector(v, vfloat);
}

INLINE vfloat magnitude(vfloat v)
{
    return (vfloat)((vint)v & 0x7fffffff);
}

/* Adds the two 16-bit halves of each lane apart, wrapping. */
INLINE vint add_halves(vint a, vint b)
{
    typedef uint16_t halves [[gnu::vector_size(sizeof(vint))]];
    return (vint)((halves)a + (halves)b);
}

/* `mask` is the result of a comparison. */
INLINE vfloat choose(vint mask, vfloat if_true, vfloat if_false)
{
    return (vfloat)((mask & (vint)if_true) | (~mask & (vint)if_false));
}

/* first, first + 1, ... */
INLINE vint counting_from(int first)
{
    static const int32_t counts[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_words(counts) + first;
}

/* 2^x within 2e-7; exactly 0 from -127 down, and at most 2^127. NaN stays NaN. */
INLINE vfloat power_of_two(vfloat x)
{
    /* Adding this rounds to a whole number, and leaves its biased exponent in the low bits. */
    const float rounder = ROUNDER + 127;
    x = smaller(splat(127), larger(splat(-127), x));
    const vfloat rounded = x + rounder, fraction = x - (rounded - rounder);
    vfloat series = multiply_add(splat(0.00132186725f), fraction, splat(0.00967169794f));
    series = multiply_add(series, fraction, splat(0.0555089295f));
    series = multiply_add(series, fraction, splat(0.24022238f));
    series = multiply_add(series, fraction, splat(0.693146856f));
    series = multiply_add(series, fraction, splat(1));
    return series * (vfloat)((vuint)rounded << 23);
}

INLINE vfloat sigmoid(vfloat x)
{
    return 1 / (1 + power_of_two(x * -LOG2_E));
}

/* Two vectors as the 16-bit halves of one. `offset` includes ROUNDER. */
INLINE vint round_pair(vfloat even, vfloat odd, vfloat inverse, vfloat offset)
{
    return (vint)(((vuint)multiply_add(even, inverse, offset) & 0xffff) |
                  (vuint)multiply_add(odd, inverse, offset) << 16);
}

#endif
