/* Puts a frozen matrix into tiles, once; tiled_weight.h has the layouts. */
#include "formats/block_layouts.h"
#include "kernels/codes.h"
#include "kernels/ops.h"

/* Reorders eight codes from NF4's own order, the even one in each high nibble, to the tile's. */
static uint32_t spread_codes(const uint8_t codes[4])
{
    const uint32_t evens = codes[0] | codes[1] << 16, later = codes[2] | codes[3] << 16;
    const uint32_t nibbles = 0x000f000f;
    return (evens >> 4 & nibbles) | (evens & nibbles) << 8 | (later & nibbles << 4) |
           (later & nibbles) << 12;
}

static void place_nf4(const weight_matrix *source, int row, int col, const tiled_run *out)
{
    const size_t first = (size_t)row * out->cols + col;
    uint8_t *tile = weight_tile(out, row, col);
    UNROLL
    for (unsigned i = 0; i < TILE / 8; i++)
        *(uint32_t *)(tile + word_offset(code_layout_of(WEIGHT_NF4), i, row % TILE)) =
            spread_codes((const uint8_t *)source->data + first / 2 + 4 * i);
    const size_t size = weight_block_size(out->scale_format).bytes;
    memcpy(tile + code_bytes(code_layout_of(WEIGHT_NF4)) + row % TILE * size,
           (const uint8_t *)source->scales + first / NF4_BLOCK * size, size);
}

static void place_floats(const weight_matrix *source, int row, int col, const tiled_run *out)
{
    const size_t size = weight_block_size(out->format).bytes;
    memcpy(weight_tile(out, row, col) + row % TILE * size * TILE,
           (const char *)source->data + ((size_t)row * out->cols + col) * size,
           MIN(TILE, out->cols - col) * size);
}

/* Up to LONG_BLOCK columns of LANES rows. A scale or least is that of one block. */
typedef struct {
    int8_t codes[LANES][LONG_BLOCK];
    float scales[LONG_BLOCK / 32][LANES], leasts[LONG_BLOCK / 32][LANES];
    unpacked_block blocks[LANES]; /* the last of each row */
} block_strip;

/* From `row` and `col` of the tiles. Rows and columns outside the run become zeros. */
INLINE void unpack_strip(weight_format format, const weight_matrix *source, const tiled_run *run,
                         int row, int col, block_strip *out)
{
    const block_size size = weight_block_size(format);
    const int row_blocks = run->cols / size.values, first = col / size.values;
    NO_UNROLL
    for (int lane = 0; lane < LANES; lane++, row++) {
        unpacked_block *block = &out->blocks[lane];
        const bool present = row >= run->blank_rows && row < run->rows;
        NO_UNROLL
        for (int i = 0; i < LONG_BLOCK / size.values; i++) {
            const size_t index = (size_t)(row - run->blank_rows) * row_blocks + first + i;
            if (present && first + i < row_blocks)
                block_unpack(format, (const uint8_t *)source->data + index * size.bytes, block);
            else
                *block = (unpacked_block){};
            if (size.values == LONG_BLOCK)
                memcpy(out->codes[lane], block->codes, LONG_BLOCK);
            else
                memcpy(out->codes[lane] + 32 * i, block->codes, 32);
            out->scales[i][lane] = block->scale;
            out->leasts[i][lane] = block->least;
        }
    }
}

typedef int8_t vbytes [[gnu::vector_size(sizeof(vint))]];

/* From the signed values of block_unpack. IQ4's table rises, so an entry's index is the count of
 * those below it. */
INLINE vuint stored_codes(code_layout layout, vbytes values)
{
    typedef uint8_t wrapping [[gnu::vector_size(sizeof(vint))]];
    if (!layout.has_table)
        return (vuint)((wrapping)values + (uint8_t)layout.zero);
    vbytes index = {};
    UNROLL
    for (int i = 0; i < 15; i++)
        index -= values > iq4_values[i];
    return (vuint)index;
}

/* The lines that hold `bits` bits of each code, from `first_bit` on. */
INLINE void place_plane(code_layout layout, const vuint steps[STEPS], int first_bit, int bits,
                        int row, uint8_t *tile)
{
    const uint32_t mask = ((1u << bits) - 1) * EACH_BYTE;
    UNROLL
    for (int line = 0; line < STEPS * bits / 8; line++) {
        vuint words = {};
        UNROLL
        for (int i = 0; i < 8 / bits; i++)
            words |= (steps[line * (8 / bits) + i] >> first_bit & mask) << i * bits;
        store_words(tile + word_offset(layout, STEPS * first_bit / 8 + line, row), (vint)words);
    }
}

/* `row` is within the tile, and `col` within the strip. */
INLINE void place_codes(code_layout layout, const block_strip *strip, int row, int col,
                        uint8_t *tile)
{
    vuint steps[STEPS];
    UNROLL
    for (int first = 0; first < STEPS; first += LANES) {
        vfloat square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = (vfloat)load_words(strip->codes[i] + col + 4 * first);
        transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++)
            steps[first + i] = stored_codes(layout, (vbytes)square[i]);
    }
    const int low_bits = layout.bits == 8 ? 8 : 4;
    place_plane(layout, steps, 0, low_bits, row, tile);
    if (layout.bits > low_bits)
        place_plane(layout, steps, low_bits, layout.bits - low_bits, row, tile);
}

/* `lines` is where the tile's scales start; `row` is within the tile, and `col` within the strip.
 */
INLINE void place_scales(code_layout layout, const block_strip *strip, int row, int col,
                         uint8_t *lines)
{
    const int groups = groups_in_tile(layout);
    for (int group = 0; group < groups; group++, col += layout.group) {
        uint8_t *scales = lines + group * scale_line_bytes(layout);
        uint8_t *leasts = scales + groups * scale_line_bytes(layout);
        for (int i = 0; layout.long_blocks && i < LANES; i++) {
            scales[row + i] = (uint8_t)strip->blocks[i].group_scales[col / BLOCK_GROUP];
            if (layout.has_least)
                leasts[row + i] = strip->blocks[i].group_leasts[col / BLOCK_GROUP];
        }
        if (layout.long_blocks)
            continue;
        store_f16((uint16_t *)scales + row, load(strip->scales[col / 32]));
        if (layout.has_least)
            store_f16((uint16_t *)leasts + row, load(strip->leasts[col / 32]));
    }
}

/* A strip reads a little of many rows, which no processor foresees. So the strips across a band of
 * rows each ask for their share of the next band. */
INLINE void prefetch_next_strip(weight_format format, const weight_matrix *source, int row, int col,
                                const tiled_run *run)
{
    const block_size size = weight_block_size(format);
    const int next = row + LANES - run->blank_rows;
    if (next < 0 || next + LANES > source->shape.rows)
        return;
    const size_t first =
        ((size_t)next * run->cols + (size_t)col * LANES) / size.values * size.bytes;
    for (int byte = 0; byte < LANES * LONG_BLOCK / size.values * size.bytes; byte += 64)
        __builtin_prefetch((const char *)source->data + first + byte, 0, 2);
}

INLINE void place_blocks(weight_format format, const weight_matrix *source, int row, int first_col,
                         const tiled_run *out)
{
    const code_layout layout = code_layout_of(format);
    block_strip strip;
    prefetch_next_strip(format, source, row, first_col, out);
    unpack_strip(format, source, out, row, first_col, &strip);
    for (int col = 0; col < MIN(LONG_BLOCK, out->cols - first_col); col += TILE) {
        uint8_t *tile = weight_tile(out, row, first_col + col);
        place_codes(layout, &strip, row % TILE, col, tile);
        place_scales(layout, &strip, row % TILE, col, tile + code_bytes(layout));
    }
    if (!layout.long_blocks)
        return;
    uint16_t *own = block_scales_at(out, layout, row, first_col) + row % TILE;
    store_f16(own, load(strip.scales[0]));
    if (layout.has_least)
        store_f16(own + TILE, load(strip.leasts[0]));
}

void tile_weight(const weight_matrix *source, int tile_row, const tiled_run *out)
{
    const bool blocks = weight_is_block(out->format);
    const int end = MIN((tile_row + 1) * TILE, out->rows);
    for (int row = tile_row * TILE; row < end; row += blocks ? LANES : 1) {
        for (int col = 0; col < out->cols; col += blocks ? LONG_BLOCK : TILE) {
            if (blocks)
                WITH_BLOCK_FORMAT(place_blocks, out->format, source, row, col, out)
            else if (out->format == WEIGHT_NF4)
                place_nf4(source, row, col, out);
            else
                place_floats(source, row, col, out);
        }
    }
}
