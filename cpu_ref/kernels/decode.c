/* Weights for training: into tiles once, and out of them, a strip at a time, for every product. */
#include "kernels/multiply.h"

void copy_tile_scales(const weight_matrix *source, int first_row, int first_col, tiled_weight *out)
{
    const weight_shape shape = source->shape;
    const size_t size = weight_values_bytes(shape.scale_format, 1);
    uint8_t *scales = weight_tile(out, first_row, first_col) + out->value_bytes;
    for (int row = first_row; row < MIN(first_row + TILE, shape.rows); row++, scales += size) {
        const size_t block = ((size_t)row * shape.cols + first_col) / NF4_BLOCK;
        memcpy(scales, (const uint8_t *)source->scales + block * size, size);
    }
}

void tile_for_training(const weight_matrix *source, int tile_row, tiled_weight *out)
{
    const weight_shape shape = source->shape;
    const int first = tile_row * TILE, rows = MIN(TILE, shape.rows - first);
    const size_t stride = weight_values_bytes(shape.format, (size_t)shape.cols);
    const size_t line = out->value_bytes / TILE;
    for (int col = 0; col < shape.cols; col += TILE) {
        const uint8_t *from = (const uint8_t *)source->data + first * stride + col / TILE * line;
        const size_t size = weight_values_bytes(shape.format, (size_t)MIN(TILE, shape.cols - col));
        uint8_t *tile = weight_tile(out, first, col);
        for (int row = 0; row < rows; row++)
            memcpy(tile + row * line, from + row * stride, size);
        if (shape.format == WEIGHT_NF4)
            copy_tile_scales(source, first, col, out);
    }
}

/* Without NF4's scale. */
INLINE vfloat tile_values(weight_format format, const uint8_t *tile, int row, int col)
{
    if (format == WEIGHT_NF4)
        return load_nf4(tile + (size_t)row * (TILE / 2) + col / 2);
    return load_as(format, tile, row * TILE + col);
}

/* The strip is LANES columns of the tile. */
INLINE void decode_columns(weight_format format, const tiled_weight *weight, const uint8_t *tile,
                           int col, float *out, size_t stride)
{
    float scales[TILE];
    for (int row = 0; format == WEIGHT_NF4 && row < TILE; row += LANES)
        store(scales + row, load_as(weight->shape.scale_format, tile + weight->value_bytes, row));
    _Pragma("GCC unroll 8") for (int row = 0; row < TILE; row++)
    {
        const vfloat values = tile_values(format, tile, row, col);
        store(out + row * stride, format == WEIGHT_NF4 ? values * scales[row] : values);
    }
}

/* The strip is LANES rows of the tile, transposed. */
INLINE void decode_rows(weight_format format, const tiled_weight *weight, const uint8_t *tile,
                        int row, float *out, size_t stride)
{
    const vfloat scales = format == WEIGHT_NF4
                              ? load_as(weight->shape.scale_format, tile + weight->value_bytes, row)
                              : splat(1);
    for (int col = 0; col < TILE; col += LANES) {
        vfloat square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = tile_values(format, tile, row + i, col);
        transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++)
            store(out + (col + i) * stride, format == WEIGHT_NF4 ? square[i] * scales : square[i]);
    }
}

/* Whole tiles, so up to TILE - 1 rows more than the panel's depth. */
INLINE void decode_weight(weight_format format, const panel *self, int col, float *out,
                          size_t stride)
{
    const tiled_weight *weight = self->factor->weight;
    for (int k = 0; k < self->depth; k += TILE, out += TILE * stride) {
        const int depth = self->first_depth + k;
        if (self->factor->transposed)
            decode_rows(format, weight, weight_tile(weight, self->first_col, depth), col, out,
                        stride);
        else
            decode_columns(format, weight, weight_tile(weight, depth, self->first_col), col, out,
                           stride);
    }
}

static void decode_matrix(const panel *self, int col, float *out, size_t stride)
{
    const right_factor *factor = self->factor;
    matrix strip = {out, self->depth, LANES, stride};
    int first = self->first_col + col - factor->first_col;
    if (first < 0) { /* the factor starts within the vector */
        matrix_copy((matrix){0}, 0, strip);
        strip = matrix_cols(strip, -first, LANES);
        first = 0;
    }
    const int k = self->first_depth, depth = self->depth;
    if (factor->transposed)
        matrix_transpose(matrix_cols(matrix_rows(factor->values, first, LANES), k, depth), 1,
                         strip);
    else
        matrix_copy(matrix_cols(matrix_rows(factor->values, k, depth), first, LANES), 1, strip);
}

void decode_strip(const panel *self, int col, float *out, size_t stride)
{
    const tiled_weight *weight = self->factor->weight;
    if (!weight)
        decode_matrix(self, col, out, stride);
    else if (weight->shape.format == WEIGHT_NF4)
        decode_weight(WEIGHT_NF4, self, col, out, stride);
    else if (weight->shape.format == WEIGHT_BF16)
        decode_weight(WEIGHT_BF16, self, col, out, stride);
    else if (weight->shape.format == WEIGHT_F16)
        decode_weight(WEIGHT_F16, self, col, out, stride);
    else
        decode_weight(WEIGHT_F32, self, col, out, stride);
}
