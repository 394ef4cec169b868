/* Rounds the inputs of the 8-bit arithmetic; see bytes.h. */
#include "kernels/bytes.h"

/* 2^15 / (63 sqrt(8)), less what rounding and the coarse step's remainder may add. */
constexpr float HALF_LENGTH = 182.0f;

static float longest_half(const float values[TILE])
{
    float longest = 0;
    for (int k = 0; k < TILE; k += 4 * GROUP_STEPS) {
        float squares[4] = {};
        for (int i = k; i < k + 4 * GROUP_STEPS; i += 4) {
            for (int n = 0; n < 4; n++)
                squares[n] += values[i + n] * values[i + n];
        }
        longest = MAX(longest, MAX(squares[0] + squares[1], squares[2] + squares[3]));
    }
    return sqrtf(longest);
}

/* For `steps` steps of inputs, summed as add_code_products sums them. */
INLINE int32_t correction_of(const int8_t *inputs, int steps)
{
    if (GROUPS == 1) {
        int32_t sum = 0;
        for (int i = 0; i < 4 * steps; i++)
            sum += inputs[i];
        return -NF4_BIAS * sum;
    }
    vint sums = splat_int(0);
    for (int step = 0; step < steps; step++)
        sums = add_code_products(sums, splat_int(NF4_BIAS * 0x01010101u),
                                 splat_word(inputs + 4 * step));
    return add_halves(~sums, splat_int(0x00010001))[0];
}

/* Each magnitude carries its step in its lowest bits. */
INLINE int step_of_peak(const float values[TILE])
{
    vfloat peak = splat(0);
    UNROLL
    for (int k = 0; k < TILE; k += LANES)
        peak = larger(
            peak, (vfloat)(((vint)magnitude(load(values + k)) & -STEPS) | counting_from(k) >> 2));
    return (int)(f32_bits(lane_max(peak)) % STEPS);
}

INLINE void pack_block(const float values[TILE], input_block *out)
{
    const int step = out->coarse_step = step_of_peak(values);
    float rest[TILE];
    UNROLL
    for (int k = 0; k < TILE; k += LANES)
        store(rest + k, choose(counting_from(k) >> 2 == step, splat(0), load(values + k)));
    const float for_peak = peak_of(values) * (1.0f / (127 * COARSE_UNIT));
    const float for_length = GROUPS > 1 ? longest_half(rest) * (1 / HALF_LENGTH) : 0;
    const float for_rest = MAX(for_length, peak_of(rest) * (1.0f / 127));
    out->scale = for_rest > for_peak ? for_rest : for_peak; /* which keeps a NaN */
    const float inverse = round_to_bytes(rest, out->scale, out->values);
    const vfloat large = load_first(values + 4 * step, 4) * inverse;
    const vint coarse = to_int(large * (1.0f / COARSE_UNIT));
    const vint fine = to_int(large - to_float(coarse) * (float)COARSE_UNIT);
    for (int i = 0; i < 4; i++) {
        out->coarse[i] = (int8_t)coarse[i];
        out->values[4 * step + i] = (int8_t)fine[i];
    }
}

void pack_inputs(const float *values, int depth, void *out)
{
    input_block *blocks = out;
    for (int i = 0; i < depth / TILE; i++)
        pack_block(values + i * TILE, &blocks[i]);
    for (input_block *block = blocks; block < blocks + depth / TILE; block++) {
        block->coarse_correction = correction_of(block->coarse, 1);
        for (int group = 0; group < GROUPS; group++)
            block->corrections[group] =
                correction_of(block->values + group * 4 * GROUP_STEPS, GROUP_STEPS);
    }
}
