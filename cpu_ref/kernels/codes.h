/* Reads tiles of codes, LANES rows at a time; tiled_weight.h has the layouts. Every format comes
 * out the same way: weight = scale x code - offset, with the codes as bytes. */
#ifndef VULKORA_KERNELS_CODES_H
#define VULKORA_KERNELS_CODES_H

#include "kernels/matrix.h"
#include "shaders/iq4_codes.h"

/* Calls `kernel`(format, ...) with a block format as a constant. */
#define FORMAT_CASE(kernel, format, ...) \
    case format:                         \
        kernel(format, __VA_ARGS__);     \
        break;
#define WITH_BLOCK_FORMAT(kernel, format, ...)          \
    switch (format) {                                   \
        FORMAT_CASE(kernel, WEIGHT_Q8_0, __VA_ARGS__)   \
        FORMAT_CASE(kernel, WEIGHT_Q4_0, __VA_ARGS__)   \
        FORMAT_CASE(kernel, WEIGHT_Q4_1, __VA_ARGS__)   \
        FORMAT_CASE(kernel, WEIGHT_Q5_0, __VA_ARGS__)   \
        FORMAT_CASE(kernel, WEIGHT_Q5_1, __VA_ARGS__)   \
        FORMAT_CASE(kernel, WEIGHT_Q4_K, __VA_ARGS__)   \
        FORMAT_CASE(kernel, WEIGHT_Q5_K, __VA_ARGS__)   \
        FORMAT_CASE(kernel, WEIGHT_Q6_K, __VA_ARGS__)   \
        FORMAT_CASE(kernel, WEIGHT_IQ4_NL, __VA_ARGS__) \
        FORMAT_CASE(kernel, WEIGHT_IQ4_XS, __VA_ARGS__) \
    default:                                            \
        unreachable();                                  \
    }

static const int8_t iq4_values[16] = {IQ4_CODE_VALUES};

/* NF4's values are not integers, so as bytes they are rounded; only serving reads them so. Of the
 * units that fit, these round least. */
constexpr float NF4_UNIT = HAS_BYTE_DOT ? 112.0f : 63.3f;
constexpr int NF4_ZERO = HAS_BYTE_DOT ? 128 : 64;

constexpr int EACH_BYTE = 0x01010101;

/* Codes are unsigned. With HAS_SIGNED_CODES, those that fill a byte come out less this. */
INLINE int code_bias(weight_format format)
{
    const code_layout layout = code_layout_of(format);
    return (layout.has_table || layout.bits == 8) && HAS_SIGNED_CODES ? 128 : 0;
}

typedef struct {
    const uint8_t *tile;
    const uint16_t *block_scales;
    weight_format scale_format;
} code_tile;

/* The tile that holds an element of the run. */
INLINE code_tile code_tile_at(weight_format format, const tiled_run *run, int row, int col)
{
    return (code_tile){weight_tile(run, row, col),
                       block_scales_at(run, code_layout_of(format), row, col), run->scale_format};
}

INLINE vint look_up_codes(weight_format format, vint codes)
{
    uint8_t table[16];
    UNROLL
    for (int i = 0; i < 16; i++) {
        table[i] = format == WEIGHT_NF4 ? (uint8_t)roundf(code_values[i] * NF4_UNIT + NF4_ZERO)
                                        : (uint8_t)(iq4_values[i] + code_layout_of(format).zero);
        table[i] ^= (uint8_t)code_bias(format);
    }
    return look_up_bytes(table, codes);
}

/* Where a row's word of a line of codes lies in its tile. Of the low bits, the lines of 32 columns,
 * or of a smaller group, are dealt out a vector at a time, so that a lone row reads them in order.
 */
INLINE size_t word_offset(code_layout layout, unsigned line, unsigned row)
{
    const bool is_high = layout.bits < 8 && line >= STEPS / 2;
    const unsigned together = is_high ? 1 : layout.bits == 8 ? 8 : layout.group == 16 ? 2 : 4;
    return (size_t)(line / together * TILE + row / LANES * LANES) * 4 * together +
           (size_t)(line % together * LANES + row % LANES) * 4;
}

/* `row` is a multiple of LANES. */
INLINE vuint load_line(code_layout layout, code_tile from, unsigned line, unsigned row)
{
    if (row % LANES != 0)
        unreachable();
    return (vuint)load_words(from.tile + word_offset(layout, line, row));
}

INLINE vint load_codes(weight_format format, code_tile from, unsigned step, int row)
{
    const code_layout layout = code_layout_of(format);
    if (step >= STEPS)
        unreachable();
    if (layout.bits == 8)
        return (vint)(load_line(layout, from, step, row) ^ (unsigned)code_bias(format) * EACH_BYTE);
    vuint codes = load_line(layout, from, step / 2, row) >> step % 2 * 4 & 15 * EACH_BYTE;
    if (layout.bits > 4) {
        const unsigned extra = layout.bits - 4, bit = step * extra % 8;
        const vuint high = load_line(layout, from, STEPS / 2 + step * extra / 8, row);
        const vuint moved = !__builtin_constant_p(bit) ? high >> bit << 4
                            : bit > 4                  ? high >> (bit - 4)
                                                       : high << (4 - bit);
        codes |= moved & ((1u << layout.bits) - 16) * EACH_BYTE;
    }
    return layout.has_table ? look_up_codes(format, (vint)codes) : (vint)codes;
}

typedef struct {
    vfloat scale, offset;
} code_scales;

/* A line of scales, or of leasts with `block_line` as 1. */
INLINE vfloat load_scale_line(code_layout layout, code_tile from, int line, int block_line, int row)
{
    const void *entries = from.tile + code_bytes(layout) + line * scale_line_bytes(layout);
    if (!layout.long_blocks)
        return load_f16((const uint16_t *)entries + row);
    return load_f16(from.block_scales + block_line * TILE + row) *
           to_float(load_i8((const int8_t *)entries + row));
}

/* Of the group that holds this column of the tile. */
INLINE code_scales load_scales(weight_format format, code_tile from, unsigned col, int row)
{
    const code_layout layout = code_layout_of(format);
    if (format == WEIGHT_NF4) {
        const vfloat scale = load_as(from.scale_format, from.tile + code_bytes(layout), row);
        return (code_scales){scale * (1 / NF4_UNIT),
                             scale * ((float)(NF4_ZERO - code_bias(format)) / NF4_UNIT)};
    }
    const int group = (int)(col / layout.group), groups = groups_in_tile(layout);
    const vfloat scale = load_scale_line(layout, from, group, 0, row);
    return (code_scales){scale, layout.has_least
                                    ? load_scale_line(layout, from, groups + group, 1, row)
                                    : scale * (float)(layout.zero - code_bias(format))};
}

#endif
