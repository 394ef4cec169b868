/* The 16-bit integer arithmetic, which does twice the work of f32 in one instruction.
 *
 * Within a block, each row of the left factor and each column of the right is scaled to a fixed
 * Euclidean length. A dot product is at most the product of the lengths, so no 32-bit sum can
 * overflow, and the rounding error is a fixed share of the length however large an outlier is.
 *
 * A column's mean is taken out first, and multiplied by the row's sum in f32. The rows of a head
 * share a large mean, which would magnify the loss of a softmax's tail to rounding. */
#include "kernels/multiply.h"

/* With the unit that rounding may add to each element, LEFT_LENGTH RIGHT_LENGTH < 2^31. */
#define LEFT_LENGTH 65400.0f
#define RIGHT_LENGTH 32700.0f
#define LARGEST_ELEMENT 32700.0f
/* More than all the squares that can underflow in one block. */
#define LEAST_SQUARES 1e-34f

/* A packed row is `depth` integers, then this. */
typedef struct {
    alignas(16) float scale;
    float sum;
} row_summary;

static size_t row_bytes(int depth)
{
    return (size_t)depth * sizeof(int16_t) + sizeof(row_summary);
}

/* A value that is not finite makes the sum so too, and with it every product. */
static void pack_row(const float *values, int depth, void *out)
{
    vfloat squares = splat(0), sum = splat(0), peak = splat(0);
    for (int k = 0; k < depth; k += 16) {
        UNROLL
        for (int i = 0; i < 16; i += 2 * LANES) {
            const vfloat a = load(values + k + i);
            const vfloat b = LANES < 16 ? load(values + k + i + LANES) : splat(0);
            squares += multiply_add(a, a, b * b);
            sum += a + b;
            peak = larger(peak, larger(magnitude(a), magnitude(b)));
        }
    }
    const float for_length = sqrtf(lane_sum(squares) + LEAST_SQUARES) * (1 / LEFT_LENGTH);
    const float for_peak = lane_max(peak) * (1 / LARGEST_ELEMENT);
    const float scale = MAX(for_peak, for_length), inverse = 1 / scale;
    int16_t *integers = out;
    for (int k = 0; k < depth; k += LANES)
        store_i16(integers + k, to_int(load(values + k) * inverse));
    *(row_summary *)(integers + depth) = (row_summary){scale, lane_sum(sum)};
}

/* The panel is [TILE / TILE_COLS][depth / 2][TILE_COLS] pairs. */
INLINE size_t pair_index(const panel *self, int col)
{
    return (size_t)(col / TILE_COLS) * (self->depth / 2) * TILE_COLS + col % TILE_COLS;
}

static void pack_strip(panel *self, int col)
{
    const int depth = self->depth;
    const vfloat *strip = (const vfloat *)self->strip;
    vfloat squares[4] = {splat(LEAST_SQUARES)}, sums[4] = {splat(0)};
    for (int k = 0; k < depth; k += 4) {
        UNROLL
        for (int i = 0; i < 4; i++) {
            squares[i] = multiply_add(strip[k + i], strip[k + i], squares[i]);
            sums[i] += strip[k + i];
        }
    }
    /* Taking out the mean can only shorten the column. */
    const vfloat length = square_root((squares[0] + squares[1]) + (squares[2] + squares[3]));
    const vfloat mean = ((sums[0] + sums[1]) + (sums[2] + sums[3])) / (float)depth;
    const vfloat scale = length * (1 / RIGHT_LENGTH), inverse = 1 / scale;
    const vfloat offset = ROUNDER - mean * inverse;
    store(self->scales + col, scale);
    store(self->means + col, (ROUNDER - offset) * scale);
    int32_t *pairs = self->pairs + pair_index(self, col);
    for (int k = 0; k < depth; k += 2, pairs += TILE_COLS) {
        const vuint even = (vuint)multiply_add(strip[k], inverse, offset);
        const vuint odd = (vuint)multiply_add(strip[k + 1], inverse, offset);
        store_words(pairs, (vint)((even & 0xffff) | odd << 16));
    }
}

static void load_panel(panel *self)
{
    for (int col = self->cols.first; col < self->cols.end; col += LANES) {
        decode_strip(self, col, self->strip, LANES);
        pack_strip(self, col);
    }
}

INLINE void multiply_tile(int rows, int vectors, const uint8_t *left, const panel *right, int col,
                          float *sums)
{
    const size_t stride = row_bytes(right->depth);
    const uint8_t *left_end = left + right->depth * sizeof(int16_t), *ahead = left + rows * stride;
    const int32_t *pairs = right->pairs + pair_index(right, col);
    vint tile[TILE_ROWS][4];
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        tile[i / vectors][i % vectors] = splat_int(0);
    do {
        __builtin_prefetch(ahead);
        ahead += 56; /* a little more than this loop reads, to cover the summaries too */
        UNROLL
        for (int step = 0; step < 2; step++, pairs += TILE_COLS, left += sizeof *pairs) {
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
        }
    } while (left < left_end);
    UNROLL
    for (int row = 0; row < rows; row++) {
        const row_summary summary = *(const row_summary *)(left_end + row * stride);
        UNROLL
        for (int v = 0; v < vectors; v++) {
            const int first = col + v * LANES;
            float *sum = sums + row * TILE + first;
            const vfloat scale = summary.scale * load(right->scales + first);
            const vfloat rest =
                multiply_add(splat(summary.sum), load(right->means + first), load(sum));
            store(sum, multiply_add(to_float(tile[row][v]), scale, rest));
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

const arithmetic pair_arithmetic = {16, TILE_ROWS, row_bytes, pack_row, load_panel, multiply};
