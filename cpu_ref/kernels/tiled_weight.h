/* A frozen matrix [out, in] in tiles of 64 x 64, padded with zeros. Each tile is one piece of
 * memory, so that both directions of a product read whole cache lines: its values, then, if the
 * format has them, a scale for each of its rows.
 *
 * A tile of NF4 is [TILE / 8][TILE] words, each eight columns of one row: the low nibbles of its
 * bytes are four columns, and the high nibbles the next four. Other formats are row-major for
 * training. For serving they become [TILE / 4][TILE] words, each four 8-bit columns of one row. */
#ifndef VULKORA_KERNELS_TILED_WEIGHT_H
#define VULKORA_KERNELS_TILED_WEIGHT_H

#include "base/numbers.h"
#include "formats/weights.h"

constexpr int TILE = NF4_BLOCK;

typedef struct {
    weight_shape shape; /* `scale_format` is that of the tiles' scales */
    bool serving;       /* then every format but NF4 is held as 8-bit integers */
    size_t value_bytes, tile_bytes;
    uint8_t *tiles;
} tiled_weight;

/* All but `tiles`. */
static inline tiled_weight tiled_weight_layout(weight_shape shape, bool serving)
{
    const size_t count = (size_t)TILE * TILE;
    if (shape.format == WEIGHT_BLOCKS)
        shape.format = WEIGHT_F32;
    const bool to_bytes = serving && shape.format != WEIGHT_NF4;
    if (to_bytes)
        shape.scale_format = WEIGHT_BF16;
    const size_t values = to_bytes ? count : weight_values_bytes(shape.format, count);
    const size_t scales =
        to_bytes || shape.format == WEIGHT_NF4 ? weight_values_bytes(shape.scale_format, TILE) : 0;
    return (tiled_weight){shape, serving, values, values + scales, nullptr};
}

static inline size_t tiled_weight_bytes(const tiled_weight *self)
{
    return self->tile_bytes * DIVIDE_UP(self->shape.rows, TILE) * DIVIDE_UP(self->shape.cols, TILE);
}

/* The tile that holds an element. */
static inline uint8_t *weight_tile(const tiled_weight *self, int row, int col)
{
    const size_t index = (size_t)(row / TILE) * DIVIDE_UP(self->shape.cols, TILE) + col / TILE;
    return self->tiles + index * self->tile_bytes;
}

#endif
