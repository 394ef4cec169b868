#include "vulkan/block_scales.h"

#include "base/numbers.h"
#include "base/random.h"
#include "formats/weights.h"

#include <math.h>

constexpr int SCALE_LIMIT = 2;

/* Where a block's scale is, and the most that it is multiplied by; then the same for the least
 * value or the offset, which follows it in the formats that have one. */
static const struct {
    size_t offset;
    float reaches[SCALE_LIMIT];
} scales[WEIGHT_FORMAT_COUNT] = {
    [WEIGHT_Q8_0] = {0, {128}},         [WEIGHT_Q4_0] = {0, {8}},
    [WEIGHT_Q4_1] = {0, {15, 1}},       [WEIGHT_Q5_0] = {0, {16}},
    [WEIGHT_Q5_1] = {0, {31, 1}},       [WEIGHT_Q4_K] = {0, {63 * 15, 63}},
    [WEIGHT_Q5_K] = {0, {63 * 31, 63}}, [WEIGHT_Q6_K] = {208, {128 * 32}},
    [WEIGHT_IQ4_NL] = {0, {127}},       [WEIGHT_IQ4_XS] = {0, {32 * 127}},
};

static size_t block_bytes(weight_format format)
{
    return weight_values_bytes(format, weight_block_values(format));
}

static int scale_count(weight_format format)
{
    return scales[format].reaches[1] > 0 ? 2 : 1;
}

/* Magnitudes order as their bits do, with infinity and NaN on top. */
static float run_bound(const weight_matrix *run)
{
    const weight_format format = run->shape.format;
    const size_t bytes = weight_data_bytes(run->shape), step = block_bytes(format);
    float bound = 0;
    for (int n = 0; n < scale_count(format); n++) {
        uint16_t largest = 0, bits;
        for (size_t at = scales[format].offset + n * sizeof bits; at < bytes; at += step) {
            memcpy(&bits, (const uint8_t *)run->data + at, sizeof bits);
            largest = (uint16_t)MAX(largest, bits & 0x7fffu);
        }
        bound += f16_to_f32(largest) * scales[format].reaches[n];
    }
    return bound;
}

float blocks_bound(const weight_matrix *matrix)
{
    float bound = 0;
    for (int first = 0; first < matrix->shape.rows && isfinite(bound);) {
        const weight_matrix run = weight_run_at(matrix, &(int){first});
        const float own = run_bound(&run);
        bound = own <= bound ? bound : own;
        first += run.shape.rows;
    }
    return bound;
}

void blocks_invent(weight_shape shape, uint8_t *out)
{
    random_stream random = {};
    for (size_t i = 0; i < weight_data_bytes(shape); i++)
        out[i] = (uint8_t)random_bits(&random);
    for (const weight_run *run = shape.runs; run < shape.runs + WEIGHT_RUN_LIMIT; run++) {
        const uint8_t *end = out + weight_values_bytes(run->format, (size_t)run->rows * shape.cols);
        for (; out < end; out += block_bytes(run->format))
            for (int n = 0; n < scale_count(run->format); n++)
                out[scales[run->format].offset + n * sizeof(uint16_t) + 1] &= 0x87;
    }
}
