/* Decodes a strip of a right factor to f32, from any format and in either direction. */
#include "kernels/codes.h"
#include "kernels/multiply.h"

/* Where a word of NF4 holds each of its columns, twice over. */
static const int32_t code_shifts[16] = {0, 8, 16, 24, 4, 12, 20, 28, 0, 8, 16, 24, 4, 12, 20, 28};

INLINE vfloat scales_of(const tiled_run *weight, const uint8_t *tile, int row)
{
    return load_as(weight->scale_format, tile + code_bytes(code_layout_of(WEIGHT_NF4)), row);
}

/* The strip is LANES columns of the tile. */
INLINE void decode_nf4_columns(const tiled_run *weight, const uint8_t *tile, int col, float *out,
                               size_t stride)
{
    float scales[TILE];
    for (int row = 0; row < TILE; row += LANES)
        store(scales + row, scales_of(weight, tile, row));
    const code_layout layout = code_layout_of(WEIGHT_NF4);
    const unsigned line = (unsigned)col % TILE / 8;
    const vuint shifts = (vuint)load_words(code_shifts + col % 8);
    for (unsigned first = 0; first < TILE; first += LANES) {
        const uint32_t *words = (const uint32_t *)(tile + word_offset(layout, line, first));
        UNROLL
        for (int i = 0; i < LANES; i++, out += stride) {
            vfloat codes = (vfloat)splat_word(words + i);
            if (LANES > 8) /* then the line is even, and the next one follows it */
                codes = choose(counting_from(0) < 8, codes, (vfloat)splat_word(words + LANES + i));
            store(out, look_up_nf4((vuint)codes >> shifts) * scales[first + i]);
        }
    }
}

/* The strip is LANES rows of the tile, transposed. */
INLINE void decode_nf4_rows(const tiled_run *weight, const uint8_t *tile, int row, float *out,
                            size_t stride)
{
    const vfloat scales = scales_of(weight, tile, row);
    for (int col = 0; col < TILE; col += 8) {
        const vuint codes =
            load_line(code_layout_of(WEIGHT_NF4), (code_tile){.tile = tile}, col / 8, row);
        UNROLL
        for (int i = 0; i < 8; i++)
            store(out + (col + i) * stride, look_up_nf4(codes >> code_shifts[i]) * scales);
    }
}

INLINE void decode_columns(weight_format format, const uint8_t *tile, int col, float *out,
                           size_t stride)
{
    _Pragma("GCC unroll 8") for (int row = 0; row < TILE; row++)
        store(out + row * stride, load_as(format, tile, row * TILE + col));
}

INLINE void decode_rows(weight_format format, const uint8_t *tile, int row, float *out,
                        size_t stride)
{
    /* Two bf16 go through the transposition as one word. */
    const int width = format == WEIGHT_BF16 ? 2 : 1;
    for (int col = 0; col < TILE; col += width * LANES) {
        vfloat square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] =
                load_as(width == 2 ? WEIGHT_F32 : format, tile, ((row + i) * TILE + col) / width);
        transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++) {
            float *to = out + (col + width * i) * stride;
            store(to, width == 2 ? (vfloat)((vuint)square[i] << 16) : square[i]);
            if (width == 2)
                store(to + stride, (vfloat)((vuint)square[i] & 0xffff0000));
        }
    }
}

/* Whole tiles, so up to TILE - 1 rows more than the panel's depth. */
INLINE void decode_weight(weight_format format, const panel *self, int col, float *out,
                          size_t stride)
{
    const right_factor factor = *self->factor;
    for (int k = 0; k < self->depth; k += TILE, out += TILE * stride) {
        const uint8_t *tile = factor_tile(&factor, self->first_depth + k, self->first_col);
        if (format == WEIGHT_NF4 && factor.transposed)
            decode_nf4_rows(factor.weight, tile, col, out, stride);
        else if (format == WEIGHT_NF4)
            decode_nf4_columns(factor.weight, tile, col, out, stride);
        else if (factor.transposed)
            decode_rows(format, tile, col, out, stride);
        else
            decode_columns(format, tile, col, out, stride);
    }
}

/* One step of LANES rows, as a vector for each of its columns. */
INLINE void decode_step(weight_format format, code_tile tile, code_scales scales, unsigned step,
                        int row, vfloat out[4])
{
    const vuint codes = (vuint)load_codes(format, tile, step, row);
    UNROLL
    for (int i = 0; i < 4; i++) {
        const vint code =
            code_bias(format) ? (vint)(codes << (24 - 8 * i)) >> 24 : (vint)(codes >> 8 * i & 255);
        out[i] = multiply_add(to_float(code), scales.scale, -scales.offset);
    }
}

INLINE void decode_block_rows(weight_format format, code_tile tile, int row, float *out,
                              size_t stride)
{
    const unsigned group = code_layout_of(format).group;
    for (unsigned col = 0; col < TILE; col += group) {
        const code_scales scales = load_scales(format, tile, col, row);
        UNROLL
        for (unsigned step = 0; step < group / 4; step++) {
            vfloat four[4];
            decode_step(format, tile, scales, col / 4 + step, row, four);
            UNROLL
            for (int i = 0; i < 4; i++, out += stride)
                store(out, four[i]);
        }
    }
}

INLINE void decode_block_columns(weight_format format, code_tile tile, unsigned col, float *out,
                                 size_t stride)
{
    for (int row = 0; row < TILE; row += LANES) {
        const code_scales scales = load_scales(format, tile, col, row);
        vfloat square[LANES];
        UNROLL
        for (unsigned i = 0; i < LANES; i += 4)
            decode_step(format, tile, scales, col / LANES * (LANES / 4) + i / 4, row, square + i);
        transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++, out += stride)
            store(out, square[i]);
    }
}

/* Whole tiles, as in decode_weight. */
INLINE void decode_blocks(weight_format format, const panel *self, int col, float *out,
                          size_t stride)
{
    const tiled_run run = *self->factor->weight;
    const int first_col = self->first_col - self->factor->first_col;
    const int end = self->first_depth + self->depth;
    for (int k = self->first_depth; k < end; k += TILE, out += TILE * stride) {
        if (self->factor->transposed)
            decode_block_rows(format, code_tile_at(format, &run, first_col, k), col, out, stride);
        else
            decode_block_columns(format, code_tile_at(format, &run, k, first_col), col, out,
                                 stride);
    }
}

static void decode_matrix(const panel *self, int col, float *out, size_t stride)
{
    const right_factor *factor = self->factor;
    matrix strip = {out, self->depth, LANES, stride};
    int first = self->first_col + col - factor->first_col;
    if (first < 0) { /* the factor starts within the vector */
        matrix_copy((matrix){}, 0, strip);
        strip = matrix_cols(strip, -first, LANES);
        first = 0;
    }
    const int k = self->first_depth, depth = self->depth;
    if (!factor->transposed) {
        matrix_copy(matrix_cols(matrix_rows(factor->values, k, depth), first, LANES), 1, strip);
        return;
    }
    const matrix values = matrix_cols(factor->values, k, depth);
    if (first + TILE < values.rows) /* for the next panel */
        matrix_prefetch(matrix_rows(values, first + TILE, LANES));
    matrix_transpose(matrix_rows(values, first, LANES), 1, strip);
}

void decode_strip(const panel *self, int col, float *out, size_t stride)
{
    const tiled_run *weight = self->factor->weight;
    if (!weight)
        decode_matrix(self, col, out, stride);
    else if (weight->format == WEIGHT_NF4)
        decode_weight(WEIGHT_NF4, self, col, out, stride);
    else if (weight->format == WEIGHT_BF16)
        decode_weight(WEIGHT_BF16, self, col, out, stride);
    else if (weight->format == WEIGHT_F16)
        decode_weight(WEIGHT_F16, self, col, out, stride);
    else if (weight->format == WEIGHT_F32)
        decode_weight(WEIGHT_F32, self, col, out, stride);
    else
        WITH_BLOCK_FORMAT(decode_blocks, weight->format, self, col, out, stride)
}
