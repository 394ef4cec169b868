/* Rounding blocks of TILE values to 8 bits, for serving's weights and inputs alike. */
#ifndef VULKORA_KERNELS_BYTES_H
#define VULKORA_KERNELS_BYTES_H

#include "kernels/matrix.h"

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

/* Returns the sum of the integers. */
INLINE int32_t round_to_bytes(const float values[TILE], float scale, int8_t out[TILE])
{
    const float inverse = scale > 1e-30f ? 1 / scale : 0;
    vfloat sum = splat(0);
    UNROLL
    for (int k = 0; k < TILE; k += LANES) {
        const vint rounded = to_int(load(values + k) * inverse);
        store_i8(out + k, rounded);
        sum += to_float(rounded);
    }
    return isfinite(scale) ? (int32_t)lane_sum(sum) : 0;
}

#endif
