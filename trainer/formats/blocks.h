/* GGUF's block formats. Each block is a few scales and a code for each of its values. */
#ifndef VULKORA_FORMATS_BLOCKS_H
#define VULKORA_FORMATS_BLOCKS_H

#include "ops/weight.h"

#include <stddef.h>
#include <stdint.h>

constexpr int BLOCK_VALUES_LIMIT = 256;
constexpr int BLOCK_GROUP = 16;

/* Any block in one form, without loss. In f32, as llama.cpp computes it:
 *   value[i] = scale x group_scales[g] x codes[i] - least x group_leasts[g],  g = i / BLOCK_GROUP.
 * Only Q6_K has a scale for each group; in the others two neighbours share one. */
typedef struct {
    float scale, least;
    int8_t group_scales[BLOCK_VALUES_LIMIT / BLOCK_GROUP];
    uint8_t group_leasts[BLOCK_VALUES_LIMIT / BLOCK_GROUP];
    int8_t codes[BLOCK_VALUES_LIMIT];
} unpacked_block;

/* `count` is a whole number of blocks. */
void blocks_decode(weight_format format, const uint8_t *blocks, size_t count, float *out);

#endif
