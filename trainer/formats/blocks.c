#include "formats/blocks.h"

#include "formats/block_layouts.h"
#include "formats/weights.h"

ALWAYS_INLINE void decode_as(weight_format format, size_t values, const uint8_t *restrict blocks,
                             size_t count, float *restrict out)
{
    const size_t bytes = weight_values_bytes(format, values);
    unpacked_block block = {};
    for (size_t done = 0; done < count; done += values, blocks += bytes) {
        block_unpack(format, blocks, &block);
        for (size_t group = 0; group < values / BLOCK_GROUP; group++, out += BLOCK_GROUP) {
            const float scale = block.scale * block.group_scales[group];
            const float least = block.least * block.group_leasts[group];
#pragma omp simd
            for (size_t i = 0; i < BLOCK_GROUP; i++)
                out[i] = scale * block.codes[group * BLOCK_GROUP + i] - least;
        }
    }
}

CLONED_FOR_AVX2 static void decode(weight_format format, const uint8_t *blocks, size_t count,
                                   float *out)
{
    if (weight_block_values(format) == 32) /* a constant size unrolls the loops */
        decode_as(format, 32, blocks, count, out);
    else
        decode_as(format, BLOCK_VALUES_LIMIT, blocks, count, out);
}

void blocks_decode(weight_format format, const uint8_t *blocks, size_t count, float *out)
{
    decode(format, blocks, count, out);
}
