/* The 8-bit integer arithmetic, for serving. Inputs and weights have a scale for each TILE of
 * depth. NF4's codes become bytes by a table.
 *
 * Inputs have outliers, which would set the scale and leave few bits to the rest. So the step that
 * holds a block's largest input is taken twice, once in units of COARSE_UNIT times the scale.
 *
 * Where there is no instruction that sums four byte products, two are summed into each 16-bit half
 * of a lane, and a group of steps goes by before the halves are widened. The inputs' scale bounds
 * the length of what each half meets, so that the true sum fits; on the way it may wrap. */
#ifndef VULKORA_KERNELS_BYTES_H
#define VULKORA_KERNELS_BYTES_H

#include "kernels/matrix.h"

/* A step is four of depth. */
constexpr int STEPS = TILE / 4;
constexpr int GROUPS = STEPS / GROUP_STEPS;
constexpr int BYTE_TILE_ROWS = GROUPS > 1 ? 3 : 4; /* each takes two sets of sums in registers */
constexpr int COARSE_UNIT = 16;
constexpr int LINE_BYTES = TILE * 4;

/* Of the scales that fit, the one that rounds NF4's values least. */
constexpr float NF4_UNIT = GROUPS > 1 ? 63.3f : 112.0f;
constexpr int NF4_BIAS = GROUPS > 1 ? 64 : 128;

typedef struct {
    int8_t values[TILE];
    float scale;
    int32_t corrections[GROUPS]; /* each cancels the weights' bias in one group */
    int8_t coarse[4];
    int32_t coarse_step, coarse_correction;
} input_block;

/* Fills depth / TILE input blocks. */
#define pack_inputs PER_SET(pack_inputs)
void pack_inputs(const float *values, int depth, void *out);

/* NaN counts as the largest. */
INLINE float peak_of(const float values[TILE])
{
    vfloat peak = splat(0), sum = splat(0);
    UNROLL
    for (int k = 0; k < TILE; k += LANES) {
        peak = larger(peak, magnitude(load(values + k)));
        sum += load(values + k);
    }
    return lane_max(peak) + 0 * lane_sum(sum);
}

/* Returns what the values were multiplied by. */
INLINE float round_to_bytes(const float values[TILE], float scale, int8_t out[TILE])
{
    const float inverse = scale > 1e-30f ? 1 / scale : 0;
    UNROLL
    for (int k = 0; k < TILE; k += LANES)
        store_i8(out + k, to_int(load(values + k) * inverse));
    return inverse;
}

#endif
