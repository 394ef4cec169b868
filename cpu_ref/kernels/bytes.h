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

INLINE void round_to_bytes(const float values[TILE], float scale, int8_t out[TILE])
{
    const float inverse = scale > 1e-30f ? 1 / scale : 0;
    UNROLL
    for (int k = 0; k < TILE; k += LANES)
        store_i8(out + k, to_int(load(values + k) * inverse));
}

#endif
