/* The 8-bit integer arithmetic, for serving. Inputs and weights have a scale for each TILE of
 * depth. NF4's codes become bytes by a table. */
#include "kernels/bytes.h"
#include "kernels/multiply.h"

/* Of the scales up to 127, this one rounds NF4's values least: by 0.0017 (root mean square). */
#define NF4_UNIT 112.0f

typedef struct {
    int8_t values[TILE];
    float scale;
    int32_t correction; /* cancels the weights' BYTE_BIAS in a dot product */
} input_block;

static size_t row_bytes(int depth)
{
    return (size_t)depth / TILE * sizeof(input_block);
}

static void pack_row(const float *values, int depth, void *out)
{
    input_block *block = out;
    for (int k = 0; k < depth; k += TILE, block++) {
        block->scale = peak_of(values + k) * (1.0f / 127);
        block->correction = -BYTE_BIAS * round_to_bytes(values + k, block->scale, block->values);
    }
}

INLINE void make_code_table(uint8_t table[16])
{
    static const float codes[16] = {NF4_CODE_VALUES};
    UNROLL
    for (int i = 0; i < 16; i++)
        table[i] = (uint8_t)((int)(codes[i] * NF4_UNIT + 128.5f) - 128 + BYTE_BIAS);
}

/* `half` is 0 for the low nibbles, and 1 for the high. */
INLINE vint codes_to_bytes(const uint8_t table[16], vint words, int half)
{
    return look_up_bytes(table, words >> 4 * half & 0x0f0f0f0f);
}

/* Few rows wait for memory, and turn codes into bytes on the way. More share one unpacked copy. */
static bool unpacks_codes(const panel *self)
{
    return self->factor->weight->shape.format == WEIGHT_NF4 && self->rows > 2;
}

static void load_panel(panel *self)
{
    if (!unpacks_codes(self))
        return;
    uint8_t table[16];
    make_code_table(table);
    const size_t line = (size_t)TILE * 4;
    uint8_t *out = self->bytes;
    for (int k = 0; k < self->depth; k += TILE) {
        const uint8_t *codes =
            weight_tile(self->factor->weight, self->first_col, self->first_depth + k);
        for (int step = 0; step < TILE; step += 8, codes += line, out += 2 * line) {
            for (size_t i = 0; i < line; i += sizeof(vint)) {
                store_words(out + i, codes_to_bytes(table, load_words(codes + i), 0));
                store_words(out + line + i, codes_to_bytes(table, load_words(codes + i), 1));
            }
        }
    }
}

/* One tile of weights, with `values` at the first column to multiply. */
typedef struct {
    const uint8_t *values;
    vfloat scales[TILE_VECTORS];
} weight_block;

INLINE void multiply_block(int rows, bool as_codes, const input_block *left, size_t stride,
                           const weight_block *right, float *sums)
{
    uint8_t table[16];
    make_code_table(table);
    vint tile[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++)
        tile[i / TILE_VECTORS][i % TILE_VECTORS] =
            splat_int(left[i / TILE_VECTORS * stride].correction);
    _Pragma("GCC unroll 2") for (int step = 0; step < TILE / 4; step++)
    {
        const uint8_t *line = right->values + (size_t)(as_codes ? step / 2 : step) * TILE * 4;
        vint across[TILE_VECTORS];
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) {
            const vint words = load_words(line + v * sizeof words);
            across[v] = as_codes ? codes_to_bytes(table, words, step % 2) : words;
        }
        UNROLL
        for (int row = 0; row < rows; row++) {
            const vint inputs = splat_word(&left[row * stride].values[step * 4]);
            UNROLL
            for (int v = 0; v < TILE_VECTORS; v++)
                tile[row][v] = add_byte_products(tile[row][v], across[v], inputs);
        }
    }
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++) {
        const int row = i / TILE_VECTORS, v = i % TILE_VECTORS;
        float *sum = sums + row * TILE + v * LANES;
        const vfloat scale = right->scales[v] * left[row * stride].scale;
        store(sum, multiply_add(to_float(tile[row][v]), scale, load(sum)));
    }
}

INLINE void multiply_rows(int rows, bool as_codes, const input_block *left, const panel *right,
                          float *sums)
{
    const tiled_weight *weight = right->factor->weight;
    const float unit = weight->shape.format == WEIGHT_NF4 ? 1 / NF4_UNIT : 1;
    const bool unpacked = unpacks_codes(right);
    const size_t blocks = (size_t)right->depth / TILE;
    const uint8_t *tile = weight_tile(weight, right->first_col, right->first_depth);
    for (size_t i = 0; i < blocks; i++, tile += weight->tile_bytes) {
        const uint8_t *values = unpacked ? right->bytes + i * TILE * TILE : tile;
        for (int col = 0; col < TILE; col += TILE_COLS) {
            weight_block block = {.values = values + col * 4};
            UNROLL
            for (int v = 0; v < TILE_VECTORS; v++)
                block.scales[v] = unit * load_as(weight->shape.scale_format,
                                                 tile + weight->value_bytes, col + v * LANES);
            multiply_block(rows, as_codes, left + i, blocks, &block, sums + col);
        }
    }
}

static void multiply(const void *left, int rows, const panel *right, float *sums)
{
    if (right->factor->weight->shape.format != WEIGHT_NF4 || unpacks_codes(right))
        WITH_ROWS(multiply_rows, rows, false, left, right, sums)
    else if (rows == 1)
        multiply_rows(1, true, left, right, sums);
    else
        multiply_rows(2, true, left, right, sums);
}

const arithmetic byte_arithmetic = {TILE,     BYTE_TILE_ROWS, row_bytes,
                                    pack_row, load_panel,     multiply};
