/* The layout of each of GGUF's block formats. It is inline, so that each caller gets a copy for its
 * own instruction set and format. Below, `scale` and `least` are f16, and sizes are in bytes. */
#ifndef VULKORA_FORMATS_BLOCK_LAYOUTS_H
#define VULKORA_FORMATS_BLOCK_LAYOUTS_H

#include "base/numbers.h"
#include "formats/blocks.h"
#include "shaders/iq4_codes.h"

ALWAYS_INLINE float half_at(const uint8_t *bytes)
{
    return f16_to_f32((uint16_t)(bytes[0] | bytes[1] << 8));
}

/* `count` bytes hold the first `count` codes in their low nibbles, and the rest in their high. */
ALWAYS_INLINE void split_nibbles(const uint8_t *restrict bytes, int count, int8_t *restrict codes)
{
    for (int i = 0; i < count; i++) {
        codes[i] = (int8_t)(bytes[i] & 15);
        codes[count + i] = (int8_t)(bytes[i] >> 4);
    }
}

ALWAYS_INLINE void look_up_iq4(int8_t *codes, int count)
{
    static const int8_t values[16] = {IQ4_CODE_VALUES};
    for (int i = 0; i < count; i++)
        codes[i] = values[codes[i]];
}

ALWAYS_INLINE void set_pair(unpacked_block *out, int pair, int scale, int least)
{
    out->group_scales[2 * pair] = out->group_scales[2 * pair + 1] = (int8_t)scale;
    out->group_leasts[2 * pair] = out->group_leasts[2 * pair + 1] = (uint8_t)least;
}

/* Q4_0, Q4_1, Q5_0, Q5_1 and IQ4_NL: scale, an offset in the _1 formats, a fifth bit for each code
 * [4] in the Q5 formats, nibbles [16]. Without an offset the codes are centred on zero. */
ALWAYS_INLINE void unpack_small(const uint8_t *block, bool has_offset, bool five_bits, int centre,
                                unpacked_block *out)
{
    static const uint16_t bit_masks[16] = {1,   2,   4,    8,    16,   32,   64,    128,
                                           256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    const uint8_t *fifths = block + (has_offset ? 4 : 2);
    uint32_t fifth_bits = 0;
    if (five_bits)
        memcpy(&fifth_bits, fifths, sizeof fifth_bits);
    out->scale = half_at(block);
    out->least = has_offset ? -half_at(block + 2) : 0;
    set_pair(out, 0, 1, has_offset);
    const uint8_t *nibbles = fifths + (five_bits ? 4 : 0);
    for (int half = 0; half < 2; half++)
#pragma omp simd
        for (int i = 0; i < 16; i++) {
            const int fifth = (uint16_t)(fifth_bits >> 16 * half) & bit_masks[i] ? 16 : 0;
            out->codes[16 * half + i] = (int8_t)((nibbles[i] >> 4 * half & 15) + fifth - centre);
        }
}

/* Scale, codes [32]. */
ALWAYS_INLINE void unpack_q8_0(const uint8_t *block, unpacked_block *out)
{
    out->scale = half_at(block);
    out->least = 0;
    set_pair(out, 0, 1, 0);
    memcpy(out->codes, block + 2, 32);
}

/* Q4_K and Q5_K: scale, least, eight 6-bit scales and leasts [12], in Q5_K fifth bits [32], and
 * nibbles [4][32]. The last four scales and leasts keep their top bits above the first four. */
ALWAYS_INLINE void unpack_k(const uint8_t *block, bool five_bits, unpacked_block *out)
{
    const uint8_t *packed = block + 4, *fifths = block + 16;
    out->scale = half_at(block);
    out->least = half_at(block + 2);
    for (int i = 0; i < 4; i++) {
        set_pair(out, i, packed[i] & 63, packed[i + 4] & 63);
        set_pair(out, i + 4, (packed[i + 8] & 15) | packed[i] >> 6 << 4,
                 packed[i + 8] >> 4 | packed[i + 4] >> 6 << 4);
        split_nibbles(fifths + (five_bits ? 32 : 0) + 32 * i, 32, out->codes + 64 * i);
    }
    for (int pair = 0; five_bits && pair < 8; pair++)
        for (int i = 0; i < 32; i++)
            out->codes[32 * pair + i] |= (int8_t)((fifths[i] >> pair & 1) << 4);
}

/* Nibbles [2][64], top two bits [2][32], signed group scales [16], scale. */
ALWAYS_INLINE void unpack_q6_k(const uint8_t *block, unpacked_block *out)
{
    out->scale = half_at(block + 208);
    out->least = 0;
    memcpy(out->group_scales, block + 192, 16);
    memset(out->group_leasts, 0, 16);
    for (int half = 0; half < 2; half++) {
        const uint8_t *tops = block + 128 + 32 * half;
        int8_t *codes = out->codes + 128 * half;
        split_nibbles(block + 64 * half, 64, codes);
        for (int quarter = 0; quarter < 4; quarter++, codes += 32)
            for (int i = 0; i < 32; i++)
                codes[i] = (int8_t)((codes[i] | (tops[i] >> 2 * quarter & 3) << 4) - 32);
    }
}

/* Scale, the top two bits of eight scales [2], their low nibbles [4], nibbles [8][16]. */
ALWAYS_INLINE void unpack_iq4_xs(const uint8_t *block, unpacked_block *out)
{
    const int tops = block[2] | block[3] << 8;
    out->scale = half_at(block);
    out->least = 0;
    for (int pair = 0; pair < 8; pair++) {
        const int low = block[4 + pair / 2] >> 4 * (pair % 2) & 15;
        set_pair(out, pair, (low | (tops >> 2 * pair & 3) << 4) - 32, 0);
        split_nibbles(block + 8 + 16 * pair, 16, out->codes + 32 * pair);
    }
    look_up_iq4(out->codes, 256);
}

/* Fills as much of `out` as one block of the format has values for. */
ALWAYS_INLINE void block_unpack(weight_format format, const uint8_t *block, unpacked_block *out)
{
    switch (format) {
    case WEIGHT_Q4_0:
        unpack_small(block, false, false, 8, out);
        break;
    case WEIGHT_Q4_1:
        unpack_small(block, true, false, 0, out);
        break;
    case WEIGHT_Q5_0:
        unpack_small(block, false, true, 16, out);
        break;
    case WEIGHT_Q5_1:
        unpack_small(block, true, true, 0, out);
        break;
    case WEIGHT_IQ4_NL:
        unpack_small(block, false, false, 0, out);
        look_up_iq4(out->codes, 32);
        break;
    case WEIGHT_Q4_K:
    case WEIGHT_Q5_K:
        unpack_k(block, format == WEIGHT_Q5_K, out);
        break;
    case WEIGHT_Q6_K:
        unpack_q6_k(block, out);
        break;
    case WEIGHT_IQ4_XS:
        unpack_iq4_xs(block, out);
        break;
    default:
        unpack_q8_0(block, out);
    }
}

#endif
