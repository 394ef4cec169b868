/* The f32 arithmetic for a few rows and the transpose of a weight of floats. Those wait for memory,
 * so the tiles are read once and in order, with no panel between. */
#include "kernels/multiply.h"

/* Adds to a vector of partial sums for each of the tile's rows. */
INLINE void multiply_tile(weight_format format, const float *left, const uint8_t *tile,
                          vfloat partial[TILE])
{
    const int row_bytes = TILE * weight_block_size(format).bytes;
    vfloat inputs[TILE / LANES];
    UNROLL
    for (int v = 0; v < TILE / LANES; v++)
        inputs[v] = load(left + v * LANES);
    for (int row = 0; row < TILE; row++, tile += row_bytes) {
        UNROLL
        for (int byte = 0; byte < row_bytes; byte += 64)
            __builtin_prefetch(tile + PREFETCH_BYTES + byte, 0, 2);
        vfloat even = partial[row], odd = splat(0);
        UNROLL
        for (int v = 0; v < TILE / LANES; v += 2) {
            even = multiply_add(load_as(format, tile, v * LANES), inputs[v], even);
            odd = multiply_add(load_as(format, tile, (v + 1) * LANES), inputs[v + 1], odd);
        }
        partial[row] = even + odd;
    }
}

static void multiply(const void *left, [[maybe_unused]] int rows, const panel *right, float *sums)
{
    const weight_format format = right->factor->weight->format;
    vfloat partial[TILE] = {};
    for (int k = 0; k < right->depth; k += TILE) {
        const uint8_t *tile = factor_tile(right->factor, right->first_depth + k, right->first_col);
        const float *inputs = (const float *)left + k;
        if (format == WEIGHT_BF16)
            multiply_tile(WEIGHT_BF16, inputs, tile, partial);
        else if (format == WEIGHT_F16)
            multiply_tile(WEIGHT_F16, inputs, tile, partial);
        else
            multiply_tile(WEIGHT_F32, inputs, tile, partial);
    }
    for (int col = 0; col < TILE; col += LANES) {
        transpose(partial + col);
        vfloat sum = load(sums + col);
        UNROLL
        for (int i = 0; i < LANES; i++)
            sum += partial[col + i];
        store(sums + col, sum);
    }
}

const arithmetic tile_arithmetic = {
    TILE, STREAM_DEPTH_LIMIT, 1, float_row_bytes, pack_float_row, nullptr, multiply};
