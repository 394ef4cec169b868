/* Puts a frozen matrix into tiles, once; tiled_weight.h has the layouts. */
#include "formats/blocks.h"
#include "kernels/bytes.h"
#include "kernels/ops.h"

/* Reorders eight codes from NF4's own order, the even one in each high nibble, to the tile's. */
static uint32_t spread_codes(const uint8_t codes[4])
{
    const uint32_t evens = codes[0] | codes[1] << 16, later = codes[2] | codes[3] << 16;
    const uint32_t nibbles = 0x000f000f;
    return (evens >> 4 & nibbles) | (evens & nibbles) << 8 | (later & nibbles << 4) |
           (later & nibbles) << 12;
}

static void place_codes(const weight_matrix *source, int row, int col, const tiled_weight *out)
{
    const size_t first = (size_t)row * source->shape.cols + col;
    uint8_t *tile = weight_tile(out, row, col);
    for (size_t i = 0; i < TILE / 8; i++)
        ((uint32_t *)tile)[i * TILE + row % TILE] =
            spread_codes((const uint8_t *)source->data + first / 2 + 4 * i);
    const size_t size = (out->tile_bytes - out->value_bytes) / TILE;
    memcpy(tile + out->value_bytes + row % TILE * size,
           (const uint8_t *)source->scales + first / NF4_BLOCK * size, size);
}

/* Up to TILE values of a row, as they are stored. */
static void copy_values(const weight_matrix *source, int row, int col, void *to)
{
    const weight_shape shape = source->shape;
    if (shape.format == WEIGHT_BLOCKS) {
        const weight_matrix run = weight_run_at(source, &row);
        const weight_format format = run.shape.format;
        const int block = MAX((int)weight_block_values(format), TILE), first = col / block * block;
        float values[BLOCK_VALUES_LIMIT];
        floats_decode(format,
                      (const char *)run.data +
                          weight_values_bytes(format, (size_t)row * shape.cols + first),
                      MIN(block, shape.cols - first), values);
        memcpy(to, values + col - first, MIN(TILE, shape.cols - col) * sizeof(float));
        return;
    }
    const size_t size = weight_values_bytes(shape.format, 1);
    memcpy(to, (const char *)source->data + ((size_t)row * shape.cols + col) * size,
           MIN(TILE, shape.cols - col) * size);
}

static void place_bytes(const weight_matrix *source, int row, int col, const tiled_weight *out)
{
    union {
        float floats[TILE];
        uint16_t halves[TILE];
    } stored = {};
    copy_values(source, row, col, &stored);
    float values[TILE];
    for (int k = 0; k < TILE; k += LANES)
        store(values + k, load_as(out->shape.format, &stored, k));

    const uint16_t scale = f32_to_bf16(peak_of(values) / 126.5f); /* which rounds by up to 1/256 */
    uint32_t bytes[TILE / 4];
    round_to_bytes(values, bf16_to_f32(scale), (int8_t *)bytes);
    uint8_t *tile = weight_tile(out, row, col);
    for (size_t i = 0; i < TILE / 4; i++)
        ((uint32_t *)tile)[i * TILE + row % TILE] = bytes[i] ^ BYTE_BIAS * 0x01010101u;
    ((uint16_t *)(tile + out->value_bytes))[row % TILE] = scale;
}

void tile_weight(const weight_matrix *source, int tile_row, const tiled_weight *out)
{
    const weight_shape shape = source->shape;
    for (int row = tile_row * TILE; row < MIN((tile_row + 1) * TILE, shape.rows); row++) {
        for (int col = 0; col < shape.cols; col += TILE) {
            if (shape.format == WEIGHT_NF4)
                place_codes(source, row, col, out);
            else if (out->serving)
                place_bytes(source, row, col, out);
            else
                copy_values(source, row, col,
                            weight_tile(out, row, col) + row % TILE * (out->value_bytes / TILE));
        }
    }
}
