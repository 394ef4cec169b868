#include "kernels/matrix.h"

INLINE vfloat load_or_zero(matrix m, int row, int col)
{
    return row < m.rows && col < m.cols ? matrix_load(m, row, col) : splat(0);
}

void matrix_copy(matrix from, float scale, matrix to)
{
    const int whole = MIN(from.cols, to.cols) / LANES * LANES;
    for (int row = 0; row < to.rows; row++) {
        int col = 0;
        for (; row < from.rows && col < whole; col += LANES)
            store(matrix_at(to, row, col), load(matrix_at(from, row, col)) * scale);
        for (; col < to.cols; col += LANES)
            matrix_store(to, row, col, load_or_zero(from, row, col) * scale);
    }
}

/* One square of LANES x LANES, which is inside both matrices if it is `whole`. */
INLINE void transpose_square(bool whole, matrix from, float scale, matrix to, int row, int col)
{
    vfloat square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        square[i] = scale * (whole ? load(matrix_at(from, col + i, row))
                                   : load_or_zero(from, col + i, row));
    transpose(square);
    UNROLL
    for (int i = 0; i < LANES; i++) {
        if (whole)
            store(matrix_at(to, row + i, col), square[i]);
        else if (row + i < to.rows)
            matrix_store(to, row + i, col, square[i]);
    }
}

void matrix_transpose(matrix from, float scale, matrix to)
{
    for (int col = 0; col < to.cols; col += LANES) {
        for (int row = 0; row < to.rows; row += LANES) {
            if (row + LANES <= MIN(to.rows, from.cols) && col + LANES <= MIN(to.cols, from.rows))
                transpose_square(true, from, scale, to, row, col);
            else
                transpose_square(false, from, scale, to, row, col);
        }
    }
}

void matrix_add(matrix from, matrix to)
{
    for (int row = 0; row < to.rows; row++) {
        for (int col = 0; col < to.cols; col += LANES)
            matrix_store(to, row, col, matrix_load(to, row, col) + matrix_load(from, row, col));
    }
}

void apply_dropout(const dropout *mask, int first_row, int first_col, matrix piece)
{
    const uint32_t key = mask->key, threshold = mask->threshold;
    for (int row = 0; threshold > 0 && row < piece.rows; row++) {
        const uint32_t row_key = (uint32_t)index_at(mask->row_keys, first_row + row, 0);
        float *values = matrix_at(piece, row, 0);
#pragma omp simd
        for (int col = 0; col < piece.cols; col++)
            values[col] = dropout_keeps(row_key, key, first_col + col, threshold) ? values[col] : 0;
    }
}
