#version 450
// Decodes one run of GGUF blocks into scratch memory, as scaled operands for a dense matmul.
// trainer/formats/blocks.c describes the layouts.
//
// Most blocks are only 2-byte aligned. So a workgroup first copies its blocks to shared memory in
// 16-byte loads, and each invocation then picks out eight neighbouring values at a time.
#define ARGUMENTS decode_arguments
#include "common.glsl"
#include "iq4_codes.h"

layout(constant_id = ID_BLOCK_VALUES) const uint BLOCK_VALUES = 32;
layout(constant_id = ID_BLOCK_BYTES) const uint BLOCK_BYTES = 34;
#define IS(name) (WEIGHT_FORMAT == FORMAT_##name)

const uint GROUP_OCTETS = THREADS * DECODE_ITEMS, BLOCK_OCTETS = BLOCK_VALUES / 8;
const uint GROUP_QUADS = GROUP_OCTETS / BLOCK_OCTETS * BLOCK_BYTES / 16;

SCALARS(blocks, MATMUL_WEIGHT, uvec4, readonly)
SCALARS(decoded, MATMUL_OUTPUT, uvec4, writeonly)

shared uint staged[4 * GROUP_QUADS + 1]; // an unaligned read looks one word further
shared float iq4_table[16];

// Eight values are scale x (code - centre) - least.
struct coded {
    uvec2 codes; // a byte each
    float centre, scale, least;
};

// From here on, `block` and `at` count the bytes of `staged`, and `i` the values of a block.
uint bits_at(uint at, uint first, uint count)
{
    return bitfieldExtract(staged[at / 4], int(at % 4 * 8 + first), int(count));
}

// By hand below the normal range, which drivers may flush, and where Q6_K's scales often lie.
float half_at(uint at)
{
    const uint bits = bits_at(at, 0, 16);
    const float tiny = float(bits & 0x3ffu) * (bits >= 0x8000u ? -1.0 : 1.0) / float(1 << 24);
    return ((bits & 0x7c00u) == 0 ? tiny : unpackHalf2x16(bits).x) * args.weight_scale;
}

// `count` bits of each of eight bytes, from bit `first` on.
uvec2 fields_at(uint at, uint first, uint count)
{
    uvec2 bytes = uvec2(staged[at / 4], staged[at / 4 + 1]);
    if (BLOCK_BYTES % 4 != 0) {
        const uvec2 straddling = bytes >> 16 | uvec2(bytes.y, staged[at / 4 + 2]) << 16;
        bytes = at % 4 == 0 ? bytes : straddling;
    }
    return bytes >> first & 0x01010101u * ((1u << count) - 1);
}

// `count` bytes hold the first `count` codes in their low nibbles, and the next in their high.
uvec2 nibbles_at(uint at, uint count, uint i)
{
    return fields_at(at + i / (2 * count) * count + i % count, i / count % 2 * 4, 4);
}

coded read_small(uint block, uint i)
{
    const bool has_offset = IS(Q4_1) || IS(Q5_1), five_bits = IS(Q5_0) || IS(Q5_1);
    const uint fifths = block + (has_offset ? 4 : 2);
    uvec2 codes = nibbles_at(fifths + (five_bits ? 4 : 0), 16, i);
    if (five_bits) { // the product spreads four bits over four bytes
        const uint bits = bits_at(fifths + i / 8, 0, 8);
        codes |= (uvec2(bits & 15u, bits >> 4) * 0x00204081u & 0x01010101u) << 4;
    }
    return coded(codes, IS(Q4_0) ? 8 : IS(Q5_0) ? 16 : 0, half_at(block),
                 has_offset ? -half_at(block + 2) : 0);
}

coded read_q8_0(uint block, uint i)
{
    return coded(fields_at(block + 2 + i, 0, 8) ^ 0x80808080u, 128, half_at(block), 0);
}

// The 6-bit scale (`which` 0) or least (1) of a group of 32.
float six_bits(uint block, uint group, uint which)
{
    const uint own = bits_at(block + 4 + 4 * which + group % 4, 0, 8);
    return group < 4 ? own & 63u : bits_at(block + 12 + group % 4, 4 * which, 4) | own >> 6 << 4;
}

coded read_k(uint block, uint i)
{
    uvec2 codes = nibbles_at(block + (IS(Q5_K) ? 48 : 16), 32, i);
    if (IS(Q5_K))
        codes |= fields_at(block + 16 + i % 32, i / 32, 1) << 4;
    return coded(codes, 0, half_at(block) * six_bits(block, i / 32, 0),
                 half_at(block + 2) * six_bits(block, i / 32, 1));
}

coded read_q6_k(uint block, uint i)
{
    const uvec2 tops = fields_at(block + 128 + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2);
    const float group_scale = float(bits_at(block + 192 + i / 16, 0, 8) ^ 128u) - 128;
    return coded(nibbles_at(block, 64, i) | tops << 4, 32, half_at(block + 208) * group_scale, 0);
}

coded read_iq4_xs(uint block, uint i)
{
    const uint group = i / 32;
    const uint bits = bits_at(block + 4, 4 * group, 4) | bits_at(block + 2, 2 * group, 2) << 4;
    return coded(nibbles_at(block + 8, 16, i), 0, half_at(block) * (float(bits) - 32), 0);
}

// A scale times a short code often lies midway between two operands. pack8 rounds all such values
// outwards, which would make the weights larger on average; this sends them to the even neighbour.
float break_tie(float value)
{
    const uint bits = floatBitsToUint(value), midway = OPERAND == FORMAT_F16 ? 0x1000u : 0x8000u;
    const bool inwards = OPERAND != FORMAT_F32 && bits % (4 * midway) == midway;
    return uintBitsToFloat(bits - uint(inwards));
}

floats8 decode(uint block, uint i)
{
    const coded c = IS(Q8_0)               ? read_q8_0(block, i)
                    : IS(Q4_K) || IS(Q5_K) ? read_k(block, i)
                    : IS(Q6_K)             ? read_q6_k(block, i)
                    : IS(IQ4_XS)           ? read_iq4_xs(block, i)
                                           : read_small(block, i);
    floats8 values;
    [[unroll]] for (uint n = 0; n < 8; n++) {
        const uint code = c.codes[n / 4] >> n % 4 * 8 & 255u;
        const float level = IS(IQ4_NL) || IS(IQ4_XS) ? iq4_table[code] : float(code) - c.centre;
        values[n / 4][n % 4] = break_tie(c.scale * level - c.least);
    }
    return values;
}

// Every load is issued before the first is waited for. Those past the end repeat the last.
void stage_blocks()
{
    const uint LOADS = (GROUP_QUADS + THREADS - 1) / THREADS;
    uvec4 quads[LOADS];
    [[unroll]] for (uint n = 0; n < LOADS; n++) {
        const uint own = min(n * THREADS + THREAD, GROUP_QUADS - 1);
        quads[n] = blocks[args.first_quad + min(GROUP * GROUP_QUADS + own, args.quads - 1)];
    }
    [[unroll]] for (uint n = 0; n < LOADS; n++) {
        const uint own = n * THREADS + THREAD;
        if (own < GROUP_QUADS)
            [[unroll]] for (uint part = 0; part < 4; part++)
                staged[4 * own + part] = quads[n][part];
    }
}

void main()
{
    const float levels[16] = {IQ4_CODE_VALUES};
    if ((IS(IQ4_NL) || IS(IQ4_XS)) && THREAD < 16)
        iq4_table[THREAD] = levels[THREAD];
    stage_blocks();
    barrier();
    [[unroll]] for (uint item = 0; item < DECODE_ITEMS; item++) {
        const uint own = item * THREADS + THREAD, at = GROUP * GROUP_OCTETS + own;
        const octet made =
            pack8(OPERAND, decode(own / BLOCK_OCTETS * BLOCK_BYTES, own % BLOCK_OCTETS * 8));
        if (at < args.octets && OPERAND == FORMAT_F32) {
            decoded[2 * at] = made.low;
            decoded[2 * at + 1] = made.high;
        } else if (at < args.octets) {
            decoded[at] = made.low;
        }
    }
}
