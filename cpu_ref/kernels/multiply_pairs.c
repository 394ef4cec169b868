/* The 16-bit integer arithmetic, which does twice the work of f32 in one instruction.
 *
 * Within a block, each row of the left factor and each column of the right is scaled to a fixed
 * Euclidean length. A dot product is at most the product of the lengths, so no 32-bit sum can
 * overflow, and the rounding error is a fixed share of the length however large an outlier is. */
#include "kernels/multiply.h"

/* With the half unit that rounding may add to each element, LEFT_LENGTH RIGHT_LENGTH < 2^31. */
#define LEFT_LENGTH 65400.0f
#define RIGHT_LENGTH 32700.0f
#define LARGEST_ELEMENT 32700.0f
/* More than all the squares that can underflow in one block. */
#define LEAST_SQUARES 1e-34f

/* A packed row is `depth` integers, then their scale. */
static size_t row_bytes(int depth)
{
    return (size_t)depth * sizeof(int16_t) + 32;
}

/* A value that is not finite makes the scale so too, and with it every product. */
static void pack_row(const float *values, int depth, void *out)
{
    vfloat squares[2] = {splat(0), splat(0)}, peak = splat(0);
    for (int k = 0; k < depth; k += 2 * LANES) {
        const vfloat a = load(values + k), b = load(values + k + LANES);
        squares[0] = multiply_add(a, a, squares[0]);
        squares[1] = multiply_add(b, b, squares[1]);
        peak = larger(peak, larger(magnitude(a), magnitude(b)));
    }
    const float length = sqrtf(lane_sum(squares[0] + squares[1]) + LEAST_SQUARES);
    const float for_peak = lane_max(peak) * (1 / LARGEST_ELEMENT);
    const float for_length = length * (1 / LEFT_LENGTH);
    const float scale = for_peak > for_length ? for_peak : for_length, inverse = 1 / scale;
    int16_t *integers = out;
    for (int k = 0; k < depth; k += LANES)
        store_i16(integers + k, to_int(load(values + k) * inverse));
    memcpy(integers + depth, &scale, sizeof scale);
}

/* The panel is [TILE / TILE_COLS][depth / 2][TILE_COLS] pairs. */
INLINE size_t pair_index(const panel *self, int col)
{
    return (size_t)(col / TILE_COLS) * (self->depth / 2) * TILE_COLS + col % TILE_COLS;
}

static void load_panel(panel *self)
{
    const int depth = self->depth;
    for (int col = self->cols.first; col < self->cols.end; col += LANES) {
        decode_strip(self, col, self->strip, LANES);
        const vfloat *strip = (const vfloat *)self->strip;
        vfloat squares[4] = {splat(LEAST_SQUARES)};
        for (int k = 0; k < depth; k += 4) {
            UNROLL
            for (int i = 0; i < 4; i++)
                squares[i] = multiply_add(strip[k + i], strip[k + i], squares[i]);
        }
        const vfloat length = square_root((squares[0] + squares[1]) + (squares[2] + squares[3]));
        const vfloat inverse = RIGHT_LENGTH / length;
        store(self->scales + col, length * (1 / RIGHT_LENGTH));
        int32_t *pairs = self->pairs + pair_index(self, col);
        for (int k = 0; k < depth; k += 2, pairs += TILE_COLS) {
            const vuint even = (vuint)to_int(strip[k] * inverse);
            const vuint odd = (vuint)to_int(strip[k + 1] * inverse);
            store_words(pairs, (vint)((even & 0xffff) | odd << 16));
        }
    }
}

INLINE void multiply_tile(int rows, int vectors, const uint8_t *left, const panel *right, int col,
                          float *sums)
{
    const size_t stride = row_bytes(right->depth);
    const uint8_t *left_end = left + right->depth * sizeof(int16_t);
    const int32_t *pairs = right->pairs + pair_index(right, col);
    vint tile[TILE_ROWS][4];
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        tile[i / vectors][i % vectors] = splat_int(0);
    do {
        vint across[4];
        UNROLL
        for (int v = 0; v < vectors; v++)
            across[v] = load_words(pairs + v * LANES);
        UNROLL
        for (int row = 0; row < rows; row++) {
            const vint pair = splat_word(left + row * stride);
            UNROLL
            for (int v = 0; v < vectors; v++)
                tile[row][v] = add_pair_products(tile[row][v], pair, across[v]);
        }
        pairs += TILE_COLS;
        left += sizeof *pairs;
    } while (left < left_end);
    UNROLL
    for (int row = 0; row < rows; row++) {
        const vfloat row_scale = (vfloat)splat_word(left_end + row * stride);
        UNROLL
        for (int v = 0; v < vectors; v++) {
            float *sum = sums + row * TILE + col + v * LANES;
            const vfloat scale = row_scale * load(right->scales + col + v * LANES);
            store(sum, multiply_add(to_float(tile[row][v]), scale, load(sum)));
        }
    }
}

static void multiply(const void *left, int rows, const panel *right, float *sums)
{
    for (int col = right->cols.first, end; col < right->cols.end; col = end) {
        end = MIN(right->cols.end, ROUND_UP(col + 1, TILE_COLS));
        WITH_TILE_SIZE(multiply_tile, rows, (end - col) / LANES, left, right, col, sums)
    }
}

const arithmetic pair_arithmetic = {2 * LANES, TILE_ROWS,  row_bytes,
                                    pack_row,  load_panel, multiply};
