/* The f32 arithmetic. */
#include "kernels/multiply.h"

constexpr int F16_TILE_ROWS = 3;
constexpr int F16_VECTORS = 4;

/* Earlier sums are added last. Were they the start, a large one would swallow each tiny product, as
 * a target's gradient does those of the rest of the vocabulary. */
INLINE void multiply_tile(int rows, int vectors, strided left, matrix right, matrix sums, bool add)
{
    vfloat tile[TILE_ROWS][4];
    UNROLL
    for (int row = 0; row < rows; row++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            tile[row][v] = splat(0);
    }
    for (int k = 0; k < right.rows; k++, left.data += left.depth_step) {
        vfloat across[4];
        UNROLL
        for (int v = 0; v < vectors; v++)
            across[v] = load(matrix_at(right, k, v * LANES));
        UNROLL
        for (int row = 0; row < rows; row++) {
            const vfloat factor = splat(left.data[row * left.row_step]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                tile[row][v] = multiply_add(factor, across[v], tile[row][v]);
        }
    }
    UNROLL
    for (int row = 0; row < rows; row++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            float *to = matrix_at(sums, row, v * LANES);
            store(to, add ? load(to) + tile[row][v] : tile[row][v]);
        }
    }
}

void multiply_and_prefetch(strided left, matrix right, matrix sums, bool add, matrix upcoming)
{
    for (int row = 0; row < sums.rows; row += TILE_ROWS) {
        if (row < upcoming.rows)
            matrix_prefetch(matrix_rows(upcoming, row, TILE_ROWS));
        const strided rows = {left.data + row * left.row_step, left.row_step, left.depth_step};
        for (int col = 0; col < sums.cols; col += TILE_COLS) {
            const matrix cols = matrix_cols(right, col, TILE_COLS);
            const matrix tile = matrix_cols(matrix_rows(sums, row, TILE_ROWS), col, TILE_COLS);
            WITH_TILE_SIZE(multiply_tile, tile.rows, tile.cols / LANES, rows, cols, tile, add)
        }
    }
}

/* `ahead` is prefetched as `right` is read. */
INLINE void multiply_f16_tile(int rows, matrix left, const uint16_t *right, size_t stride,
                              const uint16_t *ahead, float *sums, size_t sums_stride)
{
    vfloat tile[F16_TILE_ROWS][F16_VECTORS];
    UNROLL
    for (int i = 0; i < rows * F16_VECTORS; i++)
        tile[i / F16_VECTORS][i % F16_VECTORS] =
            load(sums + i / F16_VECTORS * sums_stride + i % F16_VECTORS * LANES);
    for (int k = 0; k < left.cols; k++, right += stride) {
        UNROLL
        for (int v = 0; v < F16_VECTORS; v++, ahead += LANES) {
            if (v * LANES % 32 == 0)
                __builtin_prefetch(ahead);
            const vfloat across = load_f16(right + v * LANES);
            UNROLL
            for (int row = 0; row < rows; row++)
                tile[row][v] = multiply_add(splat(*matrix_at(left, row, k)), across, tile[row][v]);
        }
    }
    UNROLL
    for (int i = 0; i < rows * F16_VECTORS; i++)
        store(sums + i / F16_VECTORS * sums_stride + i % F16_VECTORS * LANES,
              tile[i / F16_VECTORS][i % F16_VECTORS]);
}

void multiply_f16(matrix left, const uint16_t *right, const uint16_t *ahead, matrix sums)
{
    for (int row = 0; row < sums.rows; row += F16_TILE_ROWS) {
        const matrix rows = matrix_rows(left, row, F16_TILE_ROWS);
        for (int col = 0; col < sums.cols; col += F16_VECTORS * LANES) {
            const uint16_t *next = ahead + (size_t)col * left.cols;
            float *tile = matrix_at(sums, row, col);
            if (rows.rows == 1)
                multiply_f16_tile(1, rows, right + col, sums.cols, next, tile, sums.stride);
            else if (rows.rows == 2)
                multiply_f16_tile(2, rows, right + col, sums.cols, next, tile, sums.stride);
            else
                multiply_f16_tile(3, rows, right + col, sums.cols, next, tile, sums.stride);
        }
    }
}

static void load_panel(panel *self)
{
    for (int col = self->cols.first; col < self->cols.end; col += LANES)
        decode_strip(self, col, self->floats + col, TILE);
}

static void multiply(const void *left, int rows, const panel *right, float *sums)
{
    const int first = right->cols.first, cols = right->cols.end - first;
    multiply_floats((strided){left, (size_t)right->depth, 1},
                    (matrix){(float *)right->floats + first, right->depth, cols, TILE},
                    (matrix){sums + first, rows, cols, TILE}, true);
}

const arithmetic float_arithmetic = {
    LANES,          DEPTH_LIMIT, TILE_ROWS,           float_row_bytes,
    pack_float_row, load_panel,  .multiply = multiply};
