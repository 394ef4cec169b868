/* The f32 arithmetic. */
#include "kernels/multiply.h"

INLINE void multiply_tile(int rows, int vectors, strided left, matrix right, matrix sums, bool add)
{
    vfloat tile[TILE_ROWS][4];
    UNROLL
    for (int row = 0; row < rows; row++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            tile[row][v] = add ? load(matrix_at(sums, row, v * LANES)) : splat(0);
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
        for (int v = 0; v < vectors; v++)
            store(matrix_at(sums, row, v * LANES), tile[row][v]);
    }
}

void multiply_floats(strided left, matrix right, matrix sums, bool add)
{
    for (int row = 0; row < sums.rows; row += TILE_ROWS) {
        const strided rows = {left.data + row * left.row_step, left.row_step, left.depth_step};
        for (int col = 0; col < sums.cols; col += TILE_COLS) {
            const matrix cols = matrix_cols(right, col, TILE_COLS);
            const matrix tile = matrix_cols(matrix_rows(sums, row, TILE_ROWS), col, TILE_COLS);
            WITH_TILE_SIZE(multiply_tile, tile.rows, tile.cols / LANES, rows, cols, tile, add)
        }
    }
}

static size_t row_bytes(int depth)
{
    return (size_t)depth * sizeof(float);
}

static void pack_row(const float *values, int depth, void *out)
{
    memcpy(out, values, row_bytes(depth));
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

const arithmetic float_arithmetic = {LANES, TILE_ROWS, row_bytes, pack_row, load_panel, multiply};
