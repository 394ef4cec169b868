/* The products of the 8-bit arithmetic; see bytes.h. */
#include "kernels/bytes.h"
#include "kernels/multiply.h"

static size_t row_bytes(int depth)
{
    return (size_t)depth / TILE * sizeof(input_block);
}

/* `half` is 0 for the low nibbles, and 1 for the high. */
INLINE vint codes_to_bytes(vint words, int half)
{
    uint8_t table[16];
    UNROLL
    for (int i = 0; i < 16; i++)
        table[i] = (uint8_t)(code_values[i] * NF4_UNIT + NF4_BIAS + 0.5f);
    return look_up_bytes(table, words >> 4 * half & 0x0f0f0f0f);
}

/* Few rows wait for memory, and turn codes into bytes on the way. More share one unpacked copy. */
typedef enum {
    FROM_BYTES,
    FROM_CODES,
    FROM_UNPACKED_CODES
} weight_source;

static weight_source source_of(const panel *self)
{
    if (self->factor->weight->shape.format != WEIGHT_NF4)
        return FROM_BYTES;
    return self->rows > 2 ? FROM_UNPACKED_CODES : FROM_CODES;
}

INLINE vfloat scales_of(bool is_nf4, const tiled_weight *weight, const uint8_t *tile, int col)
{
    const uint8_t *scales = tile + weight->value_bytes;
    return is_nf4 ? load_as(weight->shape.scale_format, scales, col) * (1 / NF4_UNIT)
                  : load_as(WEIGHT_BF16, scales, col);
}

static void load_panel(panel *self)
{
    if (source_of(self) != FROM_UNPACKED_CODES)
        return;
    const tiled_weight *weight = self->factor->weight;
    for (int k = 0; k < self->depth; k += TILE) {
        const uint8_t *tile = weight_tile(weight, self->first_col, self->first_depth + k);
        unpacked_tile *out = &self->unpacked[k / TILE];
        for (int col = 0; col < TILE; col += LANES) {
            store(out->scales + col, scales_of(true, weight, tile, col));
            UNROLL
            for (int step = 0; step < STEPS; step++)
                store_words(
                    out->bytes + step * LINE_BYTES + col * 4,
                    codes_to_bytes(load_words(tile + step / 2 * LINE_BYTES + col * 4), step % 2));
        }
    }
}

typedef vint register_tile[BYTE_TILE_ROWS][TILE_VECTORS];

INLINE vint load_weights(weight_source source, const uint8_t *values, unsigned step, int v)
{
    const vint words = load_words(
        values + (size_t)(source == FROM_CODES ? step / 2 : step) * LINE_BYTES + v * sizeof(vint));
    return source == FROM_CODES ? codes_to_bytes(words, step % 2) : words;
}

INLINE vint start_sums(weight_source source, int32_t correction)
{
    return splat_int(source != FROM_BYTES || BYTE_BIAS > 0 ? correction : 0);
}

INLINE vint add_products(weight_source source, vint sums, vint weights, vint inputs)
{
    return source == FROM_BYTES ? add_byte_products(sums, weights, inputs)
                                : add_code_products(sums, weights, inputs);
}

/* total + unit * sums, where add_products made the sums. */
INLINE vint add_sums(weight_source source, vint total, int unit, vint sums)
{
    if (source == FROM_BYTES || GROUPS == 1)
        return total + sums * unit;
    return add_pair_products(total, sums, splat_int(unit * 0x00010001));
}

INLINE void add_step(int rows, weight_source source, const input_block *left, size_t stride,
                     const uint8_t *values, int step, register_tile tile)
{
    vint across[TILE_VECTORS];
    UNROLL
    for (int v = 0; v < TILE_VECTORS; v++)
        across[v] = load_weights(source, values, step, v);
    UNROLL
    for (int row = 0; row < rows; row++) {
        const vint inputs = splat_word(&left[row * stride].values[step * 4]);
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            tile[row][v] = add_products(source, tile[row][v], across[v], inputs);
    }
}

/* Over a block's steps, prefetches TILE_COLS columns' worth of a tile, with room for its scales. */
INLINE void prefetch_for_step(weight_source source, const uint8_t *ahead, int step)
{
    const int col_bytes = source == FROM_UNPACKED_CODES ? 0
                          : source == FROM_CODES        ? TILE / 2 + 4
                                                        : TILE + 4;
    const int lines = DIVIDE_UP(TILE_COLS * col_bytes, 64);
    UNROLL
    for (int line = lines * step / STEPS; line < lines * (step + 1) / STEPS; line++)
        __builtin_prefetch(ahead + line * 64, 0, 2);
}

/* The integer products of one block of inputs, and TILE_COLS columns of one tile. */
INLINE void multiply_block(int rows, weight_source source, const input_block *left, size_t stride,
                           const uint8_t *values, const uint8_t *ahead, register_tile totals)
{
    UNROLL
    for (int group = 0; group < GROUPS; group++) {
        register_tile tile;
        UNROLL
        for (int row = 0; row < rows; row++)
            UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            tile[row][v] = start_sums(source, left[row * stride].corrections[group]);
        UNROLL
        for (int i = 0; i < GROUP_STEPS; i++) {
            prefetch_for_step(source, ahead, group * GROUP_STEPS + i);
            add_step(rows, source, left, stride, values, group * GROUP_STEPS + i, tile);
        }
        UNROLL
        for (int row = 0; row < rows; row++)
            UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            totals[row][v] =
                add_sums(source, group > 0 ? totals[row][v] : splat_int(0), 1, tile[row][v]);
    }
    UNROLL
    for (int row = 0; row < rows; row++)
        UNROLL
    for (int v = 0; v < TILE_VECTORS; v++) {
        const input_block *block = &left[row * stride];
        const vint sums = add_products(source, start_sums(source, block->coarse_correction),
                                       load_weights(source, values, block->coarse_step, v),
                                       splat_word(block->coarse));
        totals[row][v] = add_sums(source, totals[row][v], COARSE_UNIT, sums);
    }
}

/* For the TILE_COLS columns from `first`. */
INLINE void multiply_tile(int rows, weight_source source, const input_block *left,
                          const panel *right, int first, float *sums)
{
    if (rows > (source == FROM_CODES ? 2 : BYTE_TILE_ROWS))
        unreachable();
    const tiled_weight weight = *right->factor->weight;
    const size_t blocks = (size_t)right->depth / TILE;
    const uint8_t *tile = weight_tile(&weight, right->first_col, right->first_depth);
    /* Each block prefetches its share of what the next call reads. */
    const bool unpacked = source == FROM_UNPACKED_CODES;
    const size_t bytes = unpacked ? rows * sizeof *left : weight.tile_bytes;
    const size_t share = DIVIDE_UP(bytes * TILE_COLS, TILE);
    const uint8_t *ahead =
        (unpacked ? (const uint8_t *)left : tile) + blocks * (bytes + share * (first / TILE_COLS));

    vfloat running[BYTE_TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++)
        running[i / TILE_VECTORS][i % TILE_VECTORS] =
            load(sums + i / TILE_VECTORS * TILE + first + i % TILE_VECTORS * LANES);
    for (size_t i = 0; i < blocks; i++, tile += weight.tile_bytes, ahead += share) {
        for (size_t byte = 0; unpacked && byte < share; byte += 64)
            __builtin_prefetch(ahead + byte, 0, 2);
        register_tile totals;
        multiply_block(rows, source, left + i, blocks,
                       (unpacked ? right->unpacked[i].bytes : tile) + first * 4, ahead, totals);
        UNROLL
        for (int v = 0, col = first; v < TILE_VECTORS; v++, col += LANES) {
            const vfloat scales = unpacked ? load(right->unpacked[i].scales + col)
                                           : scales_of(source == FROM_CODES, &weight, tile, col);
            UNROLL
            for (int row = 0; row < rows; row++)
                running[row][v] =
                    multiply_add(to_float(totals[row][v]), scales * left[row * blocks + i].scale,
                                 running[row][v]);
        }
    }
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++)
        store(sums + i / TILE_VECTORS * TILE + first + i % TILE_VECTORS * LANES,
              running[i / TILE_VECTORS][i % TILE_VECTORS]);
}

INLINE void multiply_from(weight_source source, const void *left, int rows, const panel *right,
                          float *sums)
{
    _Pragma("GCC unroll 1") for (int first = 0; first < TILE; first += TILE_COLS)
    {
        WITH_ROWS(multiply_tile, rows, source, left, right, first, sums)
    }
}

static void multiply_bytes(const void *left, int rows, const panel *right, float *sums)
{
    const weight_source source = source_of(right);
    if (source == FROM_BYTES)
        multiply_from(FROM_BYTES, left, rows, right, sums);
    else if (source == FROM_CODES)
        multiply_from(FROM_CODES, left, rows, right, sums);
    else
        multiply_from(FROM_UNPACKED_CODES, left, rows, right, sums);
}

const arithmetic byte_arithmetic = {TILE,        BYTE_DEPTH_LIMIT, BYTE_TILE_ROWS, row_bytes,
                                    pack_inputs, load_panel,       multiply_bytes};
