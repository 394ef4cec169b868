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

/* A value is scale x code - least, with the code in [lowest, highest]. */
typedef struct {
    int size; /* of a group */
    float lowest, highest;
    bool has_least;
} code_grid;

typedef struct {
    alignas(32) float values[GROUP_LIMIT][LANES];
    float weights[GROUP_LIMIT][LANES]; /* of each value's squared error */
    float low[LANES], high[LANES];     /* the extremes */
    float w[LANES], wx[LANES];         /* the sums of weights and of weighted values */
} batch;

/* A scale and a least for each lane. `cost` is the weighted squared error, less a constant. */
typedef struct {
    float scale[LANES], least[LANES], cost[LANES];
} fit;

/* NaN becomes `low`. */
INLINE float clamp(float value, float low, float high)
{
    const float raised = MAX(value, low);
    return MIN(raised, high);
}

/* Adding this leaves the nearest integer in a float's low bits, in two's complement. */
constexpr float ROUNDER = 0x1.8p23f;

INLINE float nearest(float value)
{
    return value + ROUNDER - ROUNDER;
}

/* Zero for a scale too small to store, which makes every code zero. */
INLINE float inverse_of(float scale)
{
    return fabsf(scale) > 0x1p-40f ? 1 / scale : 0;
}

/* The nearest finite f16, but never zero in place of a scale that could give a code. */
INLINE float storable(float scale)
{
    const float size = fabsf(scale) > 0x1p-40f ? clamp(fabsf(scale), 0x1p-24f, F16_LARGEST) : 0;
    return f16_to_f32(f32_to_f16(size > 0 ? copysignf(size, scale) : 0));
}

INLINE float code_of(code_grid grid, float value, float inverse, float least)
{
    const float shifted = grid.has_least ? value + least : value;
    return nearest(clamp(shifted * inverse, grid.lowest, grid.highest));
}

/* Four values from each of four groups become four lanes of four rows. */
INLINE void transpose_four(const float *from, int stride, float *to)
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

/* Takes LANES groups. Values are limited to what no format exceeds, so no sum overflows. */
INLINE void batch_load(code_grid grid, const float *values, batch *b)
{
    for (int lane = 0; lane < LANES; lane += 4)
        for (int i = 0; i < grid.size; i += 4)
            transpose_four(values + lane * grid.size + i, grid.size, &b->values[i][lane]);
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
        float low = 0, high = -0x1p28f, w = 0, wx = 0, sum = 0;
        for (int i = 0; i < grid.size; i++) {
            const float x = b->values[i][lane] = clamp(b->values[i][lane], -0x1p28f, 0x1p28f);
            low = MIN(x, low);
            high = MAX(x, high);
            sum += fabsf(x);
        }
        for (int i = 0; i < grid.size; i++) {
            const float x = b->values[i][lane];
            const float weight = b->weights[i][lane] = sum / (float)grid.size + fabsf(x);
            w += weight;
            wx += weight * x;
        }
        b->low[lane] = low;
        b->high[lane] = high;
        b->w[lane] = w;
        b->wx[lane] = wx;
    }
}

/* Rounds each lane to the codes of `trial`, and sets its cost. With `refit`, the scale and the
 * least first move to the least-squares line through those codes. */
INLINE void measure(code_grid grid, const batch *b, bool refit, fit *trial)
{
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
        float scale = trial->scale[lane], least = trial->least[lane], wq = 0, wqq = 0, wqx = 0;
        const float inverse = inverse_of(scale), w = b->w[lane], wx = b->wx[lane];
        for (int i = 0; i < grid.size; i++) {
            const float x = b->values[i][lane], code = code_of(grid, x, inverse, least);
            const float weighted = b->weights[i][lane] * code;
            wq += weighted;
            wqq += weighted * code;
            wqx += weighted * x;
        }
        if (refit && grid.has_least) { /* a least cannot be negative */
            const float spread = w * wqq - wq * wq, free = (wq * wqx - wqq * wx) / spread;
            least = spread > 0x1p-16f * w * wqq ? MAX(free, 0) : least;
        }
        if (refit)
            scale = wqq > 0 ? (grid.has_least ? wqx + least * wq : wqx) / wqq : scale;
        trial->scale[lane] = scale;
        trial->least[lane] = least;
        trial->cost[lane] = scale * (scale * wqq - 2 * wqx) +
                            (grid.has_least ? least * (least * w + 2 * (wx - scale * wq)) : 0);
    }
}

INLINE void keep_better(const fit *trial, bool first, fit *best)
{
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
        const bool better = first || trial->cost[lane] < best->cost[lane];
        best->scale[lane] = better ? trial->scale[lane] : best->scale[lane];
        best->least[lane] = better ? trial->least[lane] : best->least[lane];
        best->cost[lane] = better ? trial->cost[lane] : best->cost[lane];
    }
}

/* Tries each of `spans`: the number of steps between a group's extremes or, without a least, from
 * zero to its largest magnitude, which goes to the negative side, where there is one more code.
 * Whole spans find the grid of values that were quantized before. */
INLINE void search(code_grid grid, const batch *b, const float *spans, int count, fit *best)
{
    for (int i = 0; i < count; i++) {
        const float share = 1 / spans[i], clipped = MAX(spans[i] - grid.highest, 0) / 2;
        fit trial;
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            const float low = b->low[lane], high = b->high[lane];
            const float scale = share * (grid.has_least ? high - low : high > -low ? -high : -low);
            trial.scale[lane] = scale;
            trial.least[lane] = grid.has_least ? -low - clipped * scale : 0;
        }
        measure(grid, b, true, &trial);
        keep_better(&trial, i == 0, best);
    }
}

#endif
