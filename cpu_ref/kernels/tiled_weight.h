/* A frozen matrix [out, in] in tiles of 64 x 64, padded with zeros. Each tile is one piece of
 * memory, so that both directions of a product read whole cache lines. Tiling loses nothing.
 *
 * A tile of floats is row-major. A tile of codes is made of lines, with an entry for each of its
 * rows. A step is four neighbouring columns, whose unsigned codes lie in the four bytes of a word:
 *
 *   low bits      8 lines of words, each with a step in its low nibbles and the next in its high;
 *                 or for 8-bit codes 16 lines, each with one step
 *   high bits     2 lines of words for 5-bit codes or 4 for 6-bit, with the steps from bit 0 up
 *   scales        a line for each group of columns
 *   leasts        likewise, where the format has them
 *
 * The lines of codes are interleaved by vectors, as word_offset in codes.h says, so their order is
 * that of one instruction set.
 *
 * In the formats with blocks of 256, scales and leasts are bytes, to be multiplied by their block's
 * own. Those follow all the tiles, as a line of f16 scales and maybe one of leasts for each block.
 */
#ifndef VULKORA_KERNELS_TILED_WEIGHT_H
#define VULKORA_KERNELS_TILED_WEIGHT_H

#include "base/numbers.h"
#include "formats/blocks.h"
#include "formats/weights.h"

constexpr int TILE = NF4_BLOCK;
constexpr int STEPS = TILE / 4;
constexpr int LINE_BYTES = TILE * 4; /* of words */
constexpr int LONG_BLOCK = BLOCK_VALUES_LIMIT;

/* weight = scale x (code - zero) - least. Where there is a table, its entry replaces the code. */
typedef struct {
    int bits, zero;
    int group; /* the columns that share a scale */
    bool has_table, has_least, long_blocks;
} code_layout;

[[gnu::always_inline]] static inline code_layout code_layout_of(weight_format format)
{
    static const code_layout layouts[WEIGHT_FORMAT_COUNT] = {
        [WEIGHT_NF4] = {4, 0, NF4_BLOCK, .has_table = true},
        [WEIGHT_Q8_0] = {8, 128, .group = 32},
        [WEIGHT_Q4_0] = {4, 8, .group = 32},
        [WEIGHT_Q4_1] = {4, 0, 32, .has_least = true},
        [WEIGHT_Q5_0] = {5, 16, .group = 32},
        [WEIGHT_Q5_1] = {5, 0, 32, .has_least = true},
        [WEIGHT_Q4_K] = {4, 0, 32, .has_least = true, .long_blocks = true},
        [WEIGHT_Q5_K] = {5, 0, 32, .has_least = true, .long_blocks = true},
        [WEIGHT_Q6_K] = {6, 32, 16, .long_blocks = true},
        [WEIGHT_IQ4_NL] = {4, 128, 32, .has_table = true},
        [WEIGHT_IQ4_XS] = {4, 128, 32, .has_table = true, .long_blocks = true},
    };
    return layouts[format];
}

/* The rows of a matrix that are in one format. Its tiles lie on the whole matrix's grid, so where
 * two runs meet within a row of tiles, each has that row, with zeros in place of the other. */
typedef struct {
    weight_format format;
    weight_format scale_format; /* for NF4 */
    int first_row;              /* of its tiles, in the whole matrix */
    int blank_rows, rows, cols; /* `rows` counts the blank ones above the run */
    size_t tile_bytes;
    uint8_t *tiles, *block_scales;
} tiled_run;

typedef struct {
    tiled_run runs[WEIGHT_RUN_LIMIT];
    int run_count;
    size_t bytes;
} tiled_weight;

/* With `memory` as nullptr, only its size is of use. */
tiled_weight tiled_weight_layout(weight_shape shape, uint8_t *memory);

/* The tile that holds an element of the run. */
static inline uint8_t *weight_tile(const tiled_run *self, int row, int col)
{
    const size_t index = (size_t)(row / TILE) * DIVIDE_UP(self->cols, TILE) + col / TILE;
    return self->tiles + index * self->tile_bytes;
}

/* The lines of the long block that holds an element. */
static inline uint16_t *block_scales_at(const tiled_run *self, code_layout layout, int row, int col)
{
    const size_t index = (size_t)(row / TILE) * (self->cols / LONG_BLOCK) + col / LONG_BLOCK;
    return layout.long_blocks
               ? (uint16_t *)self->block_scales + index * TILE * (1 + layout.has_least)
               : nullptr;
}

static inline int groups_in_tile(code_layout layout)
{
    return TILE / MAX(layout.group, 1);
}

/* Where a tile's scales start. */
static inline size_t code_bytes(code_layout layout)
{
    return (size_t)TILE * TILE * layout.bits / 8;
}

/* Of a line of GGUF's scales or leasts. */
static inline size_t scale_line_bytes(code_layout layout)
{
    return layout.long_blocks ? TILE : TILE * sizeof(uint16_t);
}

#endif
