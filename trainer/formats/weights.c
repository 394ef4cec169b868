#include "formats/weights.h"

#include "base/numbers.h"
#include "formats/blocks.h"
#include "formats/quantize.h"

#include <math.h>

const float nf4_codes[16] = {NF4_CODE_VALUES};

const char *weight_format_name(weight_format format)
{
    static const char *const names[WEIGHT_FORMAT_COUNT] = {
        [WEIGHT_F32] = "f32",   [WEIGHT_F16] = "f16",       [WEIGHT_BF16] = "bf16",
        [WEIGHT_NF4] = "nf4",   [WEIGHT_BLOCKS] = "blocks", [WEIGHT_Q8_0] = "Q8_0",
        [WEIGHT_Q4_0] = "Q4_0", [WEIGHT_Q4_1] = "Q4_1",     [WEIGHT_Q5_0] = "Q5_0",
        [WEIGHT_Q5_1] = "Q5_1", [WEIGHT_Q4_K] = "Q4_K",     [WEIGHT_Q5_K] = "Q5_K",
        [WEIGHT_Q6_K] = "Q6_K", [WEIGHT_IQ4_NL] = "IQ4_NL", [WEIGHT_IQ4_XS] = "IQ4_XS",
    };
    return names[format];
}

size_t weight_block_values(weight_format format)
{
    return (size_t)weight_block_size(format).values;
}

size_t weight_values_bytes(weight_format format, size_t count)
{
    const block_size block = weight_block_size(format);
    return DIVIDE_UP(count * block.bytes, (size_t)block.values);
}

size_t weight_data_bytes(weight_shape shape)
{
    size_t bytes = weight_values_bytes(shape.format, (size_t)shape.rows * shape.cols);
    for (int i = 0; shape.format == WEIGHT_BLOCKS && i < WEIGHT_RUN_LIMIT; i++)
        bytes += weight_values_bytes(shape.runs[i].format, (size_t)shape.runs[i].rows * shape.cols);
    return bytes;
}

size_t weight_scale_bytes(weight_shape shape)
{
    if (shape.format != WEIGHT_NF4)
        return 0;
    return weight_values_bytes(shape.scale_format,
                               DIVIDE_UP((size_t)shape.rows * shape.cols, NF4_BLOCK));
}

static uint16_t half_at(const void *values, size_t index)
{
    uint16_t half;
    memcpy(&half, (const char *)values + index * sizeof half, sizeof half);
    return half;
}

CLONED_FOR_AVX2 static void decode_halves(bool bf16, const void *restrict halves, size_t count,
                                          float *restrict out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = bf16 ? bf16_to_f32(half_at(halves, i)) : f16_to_f32(half_at(halves, i));
}

CLONED_FOR_AVX2 static void encode_halves(bool bf16, const float *restrict values, size_t count,
                                          char *restrict out)
{
    for (size_t i = 0; i < count; i++) {
        const uint16_t half = bf16 ? f32_to_bf16(values[i]) : f32_to_f16(values[i]);
        memcpy(out + i * sizeof half, &half, sizeof half);
    }
}

void floats_decode(weight_format format, const void *values, size_t count, float *out)
{
    if (format == WEIGHT_F32)
        memcpy(out, values, count * sizeof *out);
    else if (weight_is_block(format))
        blocks_decode(format, values, count, out);
    else
        decode_halves(format == WEIGHT_BF16, values, count, out);
}

void floats_encode(weight_format format, const float *values, size_t count, void *out)
{
    if (format == WEIGHT_F32)
        memcpy(out, values, count * sizeof *values);
    else if (weight_is_block(format))
        blocks_quantize(format, values, count, out);
    else
        encode_halves(format == WEIGHT_BF16, values, count, out);
}

bool floats_are_finite(const float *values, size_t count)
{
    uint32_t faults = 0;
    for (size_t i = 0; i < count; i++)
        faults |= (f32_bits(values[i]) & 0x7f800000u) == 0x7f800000u;
    return !faults;
}

static float nf4_scale(weight_format format, const void *scales, size_t block)
{
    float scale;
    floats_decode(format, (const char *)scales + weight_values_bytes(format, block), 1, &scale);
    return scale;
}

static float nf4_code(const uint8_t *codes, size_t index)
{
    return nf4_codes[index % 2 ? codes[index / 2] & 15 : codes[index / 2] >> 4];
}

float nf4_value(const uint8_t *codes, weight_format scale_format, const void *scales, size_t index)
{
    return nf4_code(codes, index) * nf4_scale(scale_format, scales, index / NF4_BLOCK);
}

weight_matrix weight_run_at(const weight_matrix *matrix, int *row)
{
    weight_matrix run = *matrix;
    for (int i = 0; matrix->shape.format == WEIGHT_BLOCKS && i < WEIGHT_RUN_LIMIT; i++) {
        const weight_run own = matrix->shape.runs[i];
        run.shape = (weight_shape){.format = own.format, .rows = own.rows, .cols = run.shape.cols};
        if (*row < own.rows)
            break;
        *row -= own.rows;
        run.data = (const char *)run.data + weight_data_bytes(run.shape);
    }
    return run;
}

void weight_decode_row(const weight_matrix *whole, int row, float *out)
{
    const weight_matrix run = weight_run_at(whole, &row), *matrix = &run;
    const weight_shape *shape = &matrix->shape;
    const size_t cols = (size_t)shape->cols, first = (size_t)row * cols;
    const uint8_t *data = (const uint8_t *)matrix->data + weight_values_bytes(shape->format, first);
    if (shape->format != WEIGHT_NF4) {
        floats_decode(shape->format, data, cols, out);
        return;
    }
    for (size_t col = 0; col < cols; col += NF4_BLOCK) {
        const float scale =
            nf4_scale(shape->scale_format, matrix->scales, (first + col) / NF4_BLOCK);
        for (size_t i = col; i < col + NF4_BLOCK; i++)
            out[i] = nf4_code(data, i) * scale;
    }
}

/* Returns the scale. A code counts the midpoints below its value, so ties take the lower one.
 * Both loops are written for the vectorizer; the largest magnitude has the largest bits, and a NaN
 * has larger still, so it reaches the scale. */
static float quantize_block(const float values[NF4_BLOCK], uint8_t packed[NF4_BLOCK / 2])
{
    int32_t largest = 0;
    for (int i = 0; i < NF4_BLOCK; i++)
        largest = MAX(largest, (int32_t)(f32_bits(values[i]) & 0x7fffffffu));
    const float scale = f32_from_bits((uint32_t)largest), inverse = 1.0f / scale;

    int32_t codes[NF4_BLOCK];
    for (int i = 0; i < NF4_BLOCK; i++) {
        const float unit = values[i] * inverse;
        int32_t code = 0;
        for (int c = 0; c < 15; c++)
            code += unit > (nf4_codes[c] + nf4_codes[c + 1]) / 2;
        codes[i] = code;
    }
    for (size_t i = 0; i < NF4_BLOCK / 2; i++)
        packed[i] = (uint8_t)(codes[2 * i] << 4 | codes[2 * i + 1]);
    return scale;
}

void nf4_quantize(weight_format format, const void *values, size_t count, uint8_t *codes,
                  void *scales, int threads)
{
#pragma omp parallel for num_threads(threads) schedule(static) if (count > 65536)
    for (size_t first = 0; first < count; first += NF4_BLOCK) {
        const size_t present = MIN((size_t)NF4_BLOCK, count - first);
        float block[NF4_BLOCK] = {};
        uint8_t packed[NF4_BLOCK / 2];
        floats_decode(format, (const char *)values + weight_values_bytes(format, first), present,
                      block);
        const float scale = quantize_block(block, packed);
        memcpy(codes + first / 2, packed, (present + 1) / 2);
        floats_encode(format, &scale, 1,
                      (char *)scales + weight_values_bytes(format, first / NF4_BLOCK));
    }
}
