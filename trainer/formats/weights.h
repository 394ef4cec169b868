/* Weight formats: their sizes, their scalar decoders, and quantization to NF4. */
#ifndef VULKORA_FORMATS_WEIGHTS_H
#define VULKORA_FORMATS_WEIGHTS_H

#include "ops/weight.h"
#include "shaders/nf4_codes.h"

#include <stddef.h>
#include <stdint.h>

extern const float nf4_codes[16];

const char *weight_format_name(weight_format format);

/* A row of the format is a multiple of this many values. */
size_t weight_block_values(weight_format format);

/* The bytes of `count` values, without NF4's scales. */
size_t weight_values_bytes(weight_format format, size_t count);
size_t weight_data_bytes(weight_shape shape);
size_t weight_scale_bytes(weight_shape shape);

/* Convert between f32 and an array, which may be unaligned, in a float or a block format. Only the
 * block formats of blocks_quantize can be encoded. */
void floats_decode(weight_format format, const void *values, size_t count, float *out);
void floats_encode(weight_format format, const float *values, size_t count, void *out);

bool floats_are_finite(const float *values, size_t count);

/* The run of a WEIGHT_BLOCKS matrix that holds `*row`, as a matrix of the run's own format; `*row`
 * becomes the row within it. Any other matrix is returned as it is. */
weight_matrix weight_run_at(const weight_matrix *matrix, int *row);

/* One row of a matrix of any format, as `cols` f32 values. */
void weight_decode_row(const weight_matrix *whole, int row, float *out);

/* Quantizes `count` F32, F16 or BF16 values as bitsandbytes does, in blocks of NF4_BLOCK, into
 * (count + 1) / 2 bytes of codes and a scale for each block, in the values' own format. */
void nf4_quantize(weight_format format, const void *values, size_t count, uint8_t *codes,
                  void *scales, int threads);

/* The value at `index` of what nf4_quantize made. */
float nf4_value(const uint8_t *codes, weight_format scale_format, const void *scales, size_t index);

#endif
