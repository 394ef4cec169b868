/* The f32 arithmetic for a lone row and the transpose of a weight of floats. That waits for memory,
 * so the tiles are read once and in order, with no panel between. */
#include "kernels/multiply.h"

constexpr int TURN_ROWS = 4; /* of a tile, before the next stream has its turn */

/* For each row of a tile, a vector of partial sums. */
typedef vfloat partial_sums[TILE];

INLINE void multiply_tiles(weight_format format, const float *left, const uint8_t *const *tiles,
                           int count, partial_sums *partial)
{
    const int row_bytes = TILE * weight_block_size(format).bytes;
    vfloat inputs[TILE / LANES];
    UNROLL
    for (int v = 0; v < TILE / LANES; v++)
        inputs[v] = load(left + v * LANES);
    for (int first = 0; first < TILE; first += TURN_ROWS) {
        for (int i = 0; i < count; i++) {
            UNROLL
            for (int row = first; row < first + TURN_ROWS; row++) {
                const uint8_t *weights = tiles[i] + row * row_bytes;
                UNROLL
                for (int byte = 0; byte < row_bytes; byte += 64)
                    __builtin_prefetch(weights + PREFETCH_BYTES + byte, 0, 2);
                vfloat even = partial[i][row], odd = splat(0);
                UNROLL
                for (int v = 0; v < TILE / LANES; v += 2) {
                    even = multiply_add(load_as(format, weights, v * LANES), inputs[v], even);
                    odd =
                        multiply_add(load_as(format, weights, (v + 1) * LANES), inputs[v + 1], odd);
                }
                partial[i][row] = even + odd;
            }
        }
    }
}

static void add_partial_sums(partial_sums partial, float *sums)
{
    for (int col = 0; col < TILE; col += LANES) {
        transpose(partial + col);
        vfloat sum = load(sums + col);
        UNROLL
        for (int i = 0; i < LANES; i++)
            sum += partial[col + i];
        store(sums + col, sum);
    }
}

static void multiply_round(const float *left, const tiled_run *run, int first, stream_round round,
                           float *sums)
{
    partial_sums partial[STREAMS] = {};
    for (int k = 0; k < run->cols; k += TILE) {
        const uint8_t *tiles[STREAMS];
        for (int i = 0; i < round.count; i++)
            tiles[i] = weight_tile(run, (first + round.rows[i]) * TILE, k);
        if (run->format == WEIGHT_BF16)
            multiply_tiles(WEIGHT_BF16, left + k, tiles, round.count, partial);
        else if (run->format == WEIGHT_F16)
            multiply_tiles(WEIGHT_F16, left + k, tiles, round.count, partial);
        else
            multiply_tiles(WEIGHT_F32, left + k, tiles, round.count, partial);
    }
    for (int i = 0; i < round.count; i++)
        add_partial_sums(partial[i], sums + round.rows[i] * TILE);
}

static void stream(const void *left, const tiled_run *run, int first, int count, float *sums)
{
    for (int i = 0; i < stream_rounds(count); i++)
        multiply_round(left, run, first, round_of(count, i), sums);
}

const arithmetic tile_arithmetic = {TILE,           STREAM_DEPTH_LIMIT, 1, float_row_bytes,
                                    pack_float_row, .stream = stream};
