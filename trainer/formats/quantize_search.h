/* The search for a group's scale, which quantize.c inlines into each format's loop.
 *
 * A group is the 16 or 32 values that share a scale. A batch lays groups side by side, one to a
 * lane, and the compiler vectorizes the loops over lanes. Each sum thus runs down one lane in a
 * fixed order, and the result does not depend on the width of the CPU's vectors. */
#ifndef VULKORA_FORMATS_QUANTIZE_SEARCH_H
#define VULKORA_FORMATS_QUANTIZE_SEARCH_H

#include "base/numbers.h"

#include <math.h>

constexpr int LANES = 16;
constexpr int GROUP_LIMIT = 32;
constexpr float F16_LARGEST = 65504;
constexpr float VALUE_LIMIT = 0x1p28f; /* beyond every format, with room for squares */

#define EACH_LANE _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++)

/* A value is scale x code - least, with the code in [lowest, highest]. */
typedef struct {
    int size; /* of a group */
    int lowest, highest;
    bool has_least;
} code_grid;

typedef struct {
    alignas(32) float values[GROUP_LIMIT][LANES];
    float low[LANES], high[LANES]; /* the extremes; a least cannot be negative, so low <= 0 */
    float sum[LANES];
} batch;

/* A scale and a least for each lane. `cost` is the squared error, less a constant. */
typedef struct {
    float scale[LANES], least[LANES], cost[LANES];
} fit;

/* Limits are applied to a float's bits, which order as its magnitude does. That vectorizes well,
 * and turns NaN into a number. */
ALWAYS_INLINE int32_t magnitude_bits(float value)
{
    return (int32_t)(f32_bits(value) & 0x7fffffffu);
}

ALWAYS_INLINE float limit_magnitude(float value, float low, float high)
{
    const int32_t raised = MAX(magnitude_bits(value), magnitude_bits(low));
    return copysignf(f32_from_bits((uint32_t)MIN(raised, magnitude_bits(high))), value);
}

constexpr float ROUNDER = 0x1.8p23f; /* its last bit is worth one */

/* ROUNDER plus the nearest integer in [low, high], ties to even. */
ALWAYS_INLINE float raised_nearest(float value, int32_t low, int32_t high)
{
    const int32_t zero = magnitude_bits(ROUNDER);
    const int32_t bits = MAX((int32_t)f32_bits(value + ROUNDER), zero + low);
    return f32_from_bits((uint32_t)MIN(bits, zero + high));
}

ALWAYS_INLINE int32_t nearest(float value, int32_t low, int32_t high)
{
    return (int32_t)(f32_bits(raised_nearest(value, low, high)) - f32_bits(ROUNDER));
}

/* `value`, or zero where `scale` is too small to matter. */
ALWAYS_INLINE float unless_negligible(float scale, float value)
{
    return f32_from_bits(f32_bits(value) & -(uint32_t)(fabsf(scale) > 0x1p-40f));
}

ALWAYS_INLINE float inverse_of(float scale)
{
    return unless_negligible(scale, 1 / scale);
}

/* The nearest finite f16. Among the few lowest, rounding down would clip much, so this leans up. */
ALWAYS_INLINE uint16_t stored_scale(float scale)
{
    const float raised = scale + copysignf(fabsf(scale) < 0x1p-20f ? 0x1.cp-26f : 0, scale);
    return f32_to_f16(unless_negligible(scale, limit_magnitude(raised, 0x1p-24f, F16_LARGEST)));
}

ALWAYS_INLINE float steps_to(code_grid grid, float value, float inverse, float least)
{
    return (grid.has_least ? value + least : value) * inverse;
}

/* Four values from each of four groups become four lanes of four rows. */
ALWAYS_INLINE void transpose_four(const float *from, int stride, float *to)
{
    typedef float four [[gnu::vector_size(16)]];
    four in[4];
    for (int i = 0; i < 4; i++)
        memcpy(&in[i], from + i * stride, sizeof in[i]);
    const four a = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
    const four b = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
    const four c = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
    const four d = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
    const four out[4] = {
        __builtin_shufflevector(a, b, 0, 1, 4, 5), __builtin_shufflevector(a, b, 2, 3, 6, 7),
        __builtin_shufflevector(c, d, 0, 1, 4, 5), __builtin_shufflevector(c, d, 2, 3, 6, 7)};
    for (int i = 0; i < 4; i++)
        memcpy(to + i * LANES, &out[i], sizeof out[i]);
}

/* Returns whether all values are within VALUE_LIMIT. */
ALWAYS_INLINE bool summarize(code_grid grid, batch *b)
{
    float low[LANES] = {}, high[LANES], sum[LANES] = {};
    memcpy(high, b->values[0], sizeof high);
    for (int i = 0; i < grid.size; i++)
        EACH_LANE {
            const float x = b->values[i][lane];
            low[lane] = MIN(x, low[lane]);
            high[lane] = MAX(x, high[lane]);
            sum[lane] += grid.has_least ? x : 0;
        }
    int beyond = 0;
#pragma omp simd reduction(| : beyond)
    for (int lane = 0; lane < LANES; lane++) {
        b->low[lane] = low[lane];
        b->high[lane] = high[lane];
        b->sum[lane] = sum[lane];
        beyond |= (low[lane] < -VALUE_LIMIT) | (high[lane] > VALUE_LIMIT);
    }
    return !beyond;
}

/* Takes LANES groups. */
ALWAYS_INLINE void batch_load(code_grid grid, const float *values, batch *b)
{
    for (int lane = 0; lane < LANES; lane += 4)
        for (int i = 0; i < grid.size; i += 4)
            transpose_four(values + lane * grid.size + i, grid.size, &b->values[i][lane]);
    while (!summarize(grid, b))
        for (int i = 0; i < grid.size; i++)
            EACH_LANE
                b->values[i][lane] = limit_magnitude(b->values[i][lane], 0, VALUE_LIMIT);
}

/* Rounds each lane to the codes of `trial`, and sets its cost. With `refit`, the scale and the
 * least first move to the least-squares line through those codes. Without `clip`, the caller knows
 * that no code leaves the grid. */
ALWAYS_INLINE void measure(code_grid grid, const batch *b, bool clip, bool refit, fit *trial)
{
    float inverses[LANES], sum_q[LANES] = {}, sum_qq[LANES] = {}, sum_qx[LANES] = {};
    EACH_LANE
        inverses[lane] = inverse_of(trial->scale[lane]);
    for (int i = 0; i < grid.size; i++)
        EACH_LANE {
            const float x = b->values[i][lane];
            const float steps = steps_to(grid, x, inverses[lane], trial->least[lane]);
            const float q =
                (clip ? raised_nearest(steps, grid.lowest, grid.highest) : steps + ROUNDER) -
                ROUNDER;
            sum_q[lane] += q;
            sum_qq[lane] += q * q;
            sum_qx[lane] += q * x;
        }
    EACH_LANE {
        const float n = (float)grid.size, x = b->sum[lane];
        const float q = sum_q[lane], qq = sum_qq[lane], qx = sum_qx[lane];
        float scale = trial->scale[lane], least = trial->least[lane];
        if (refit && grid.has_least) {
            const float spread = n * qq - q * q, free = (q * qx - qq * x) / spread;
            least = spread > 0 ? MAX(free, 0) : least;
        }
        if (refit)
            scale = qq > 0 ? (grid.has_least ? qx + least * q : qx) / qq : scale;
        trial->scale[lane] = scale;
        trial->least[lane] = least;
        trial->cost[lane] = scale * (scale * qq - 2 * qx);
        if (grid.has_least)
            trial->cost[lane] += least * (least * n + 2 * (x - scale * q));
    }
}

ALWAYS_INLINE void keep_better(const fit *trial, bool first, fit *best)
{
    EACH_LANE {
        const bool better = first | (trial->cost[lane] < best->cost[lane]);
        best->scale[lane] = better ? trial->scale[lane] : best->scale[lane];
        best->least[lane] = better ? trial->least[lane] : best->least[lane];
        best->cost[lane] = better ? trial->cost[lane] : best->cost[lane];
    }
}

/* Where a trial puts a group's extremes, in steps. Without a least, the largest magnitude is `span`
 * from zero, on the negative side, which has one more code. With one, the lowest value is at
 * `start` and the highest `span` above it. Whole numbers find a grid that the values already lie
 * on; the others clip an extreme, or just happen to round well. */
typedef struct {
    float span, start;
} placement;

/* All errors weigh the same: favouring large values gave no better a model. Unrolling makes a
 * short list's placements constants. */
ALWAYS_INLINE void search(code_grid grid, const batch *b, const placement *places, int count,
                          fit *best)
{
    *best = (fit){};
#pragma GCC unroll 2
    for (int i = 0; i < count; i++) {
        const float share = 1 / places[i].span;
        fit trial;
        EACH_LANE {
            const float low = b->low[lane], high = b->high[lane];
            const float scale = share * (grid.has_least ? high - low : high > -low ? -high : -low);
            trial.scale[lane] = scale;
            trial.least[lane] = grid.has_least ? places[i].start * scale - low : 0;
        }
        const bool clip = grid.has_least || places[i].span > (float)grid.highest;
        measure(grid, b, clip, true, &trial);
        keep_better(&trial, i == 0, best);
    }
}

#endif
