// Frozen weights. 16-bit operands meet dense weights of their own type, which the host has scaled;
// NF4 is scaled here.
#include "nf4_codes.h"

INPUT(dense, MATMUL_WEIGHT, WEIGHT_FORMAT)
SCALARS(codes, MATMUL_WEIGHT, uint, readonly)
SCALARS(block_scales, MATMUL_WEIGHT_SCALES, uint, readonly)

shared float nf4_table[16];

// A barrier must follow.
void prepare_weights()
{
    const float values[16] = {NF4_CODE_VALUES};
    for (uint i = THREAD; WEIGHT_FORMAT == FORMAT_NF4 && i < 16; i += THREADS)
        nf4_table[i] = values[i] * args.weight_scale;
}

// For NF4: eight codes, the word that holds their scale, and where in that word it starts.
octet fetch_weights(uint row, uint col)
{
    if (WEIGHT_FORMAT != FORMAT_NF4)
        return dense_raw(row, col);
    const uint at = row * (STRIDE(MATMUL_WEIGHT) / 8) + col / 8, block = at / (NF4_BLOCK / 8);
    const uint scale_word = block_scales[SCALE_FORMAT == FORMAT_F32 ? block : block / 2];
    return octet(uvec4(codes[at], scale_word, block % 2 * 16, 0), uvec4(0));
}

floats8 decode_nf4(octet raw)
{
    const float scale = SCALE_FORMAT == FORMAT_F32
                            ? uintBitsToFloat(raw.low.y)
                            : unpack4(SCALE_FORMAT, uvec2(raw.low.y >> raw.low.z, 0)).x;
    floats8 values;
    [[unroll]] for (uint i = 0; i < 8; i++) // the even column is in the high nibble
        values[i / 4][i % 4] = nf4_table[raw.low.x >> 4 * (i ^ 1) & 15u] * scale;
    return values;
}
