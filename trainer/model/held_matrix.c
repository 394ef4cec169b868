#include "model/held_matrix.h"

#include "base/file.h"
#include "base/numbers.h"
#include "formats/weights.h"
#include "ops/view.h"

#include <stdlib.h>

constexpr int QUANTIZE_CHUNK = 4096; /* values */

status held_create(weight_shape shape, held_matrix *out, error *err)
{
    const size_t bytes = weight_data_bytes(shape);
    char *memory = calloc(bytes + weight_scale_bytes(shape), 1);
    *out = (held_matrix){};
    if (!memory)
        return error_memory(err, "loading weights");
    *out = (held_matrix){{shape, memory, memory + bytes}, .owned = memory};
    return OK;
}

void held_release(held_matrix *self)
{
    if (self->is_mapped)
        file_release_pages(self->matrix.data, weight_data_bytes(self->matrix.shape));
    free(self->owned);
    *self = (held_matrix){};
}

void held_replace(held_matrix *self, held_matrix other)
{
    held_release(self);
    *self = other;
}

weight_shape held_nf4_shape(weight_shape shape)
{
    shape.format = WEIGHT_NF4;
    if (shape.cols % NF4_BLOCK != 0)
        shape.format = shape.scale_format = WEIGHT_F32;
    return shape;
}

status held_align_nf4(held_matrix *self, error *err)
{
    const weight_matrix *from = &self->matrix;
    const weight_shape shape = held_nf4_shape(from->shape);
    if (shape.format == WEIGHT_NF4)
        return OK;
    held_matrix wide;
    TRY(held_create(shape, &wide, err));
    for (size_t i = 0; i < (size_t)shape.rows * shape.cols; i++)
        ((float *)wide.owned)[i] = nf4_value(from->data, from->shape.scale_format, from->scales, i);
    held_replace(self, wide);
    return OK;
}

weight_shape held_quantized_shape(weight_shape shape, weight_format format)
{
    if (format == WEIGHT_NF4)
        return held_nf4_shape(shape);
    if (shape.cols % weight_block_values(format) != 0)
        return shape;
    return (weight_shape){format, WEIGHT_F32, shape.rows, .cols = shape.cols};
}

static void quantize_blocks(const weight_matrix *from, weight_format format, char *out, int threads)
{
    const size_t count = (size_t)from->shape.rows * from->shape.cols;
#pragma omp parallel for num_threads(threads) schedule(static)
    for (size_t first = 0; first < count; first += QUANTIZE_CHUNK) {
        const size_t present = MIN((size_t)QUANTIZE_CHUNK, count - first);
        float values[QUANTIZE_CHUNK];
        floats_decode(from->shape.format,
                      (const char *)from->data + weight_values_bytes(from->shape.format, first),
                      present, values);
        floats_encode(format, values, present, out + weight_values_bytes(format, first));
    }
}

status held_quantize(held_matrix *self, weight_format format, int threads, error *err)
{
    const weight_matrix from = self->matrix;
    weight_shape shape = from.shape;
    if (format == WEIGHT_NF4)
        shape.format = WEIGHT_NF4;
    else
        shape = held_quantized_shape(shape, format);
    if (shape.format != format)
        return OK;
    held_matrix small;
    TRY(held_create(shape, &small, err));
    if (format == WEIGHT_NF4)
        nf4_quantize(from.shape.format, from.data, (size_t)shape.rows * shape.cols, small.owned,
                     (void *)small.matrix.scales, threads);
    else
        quantize_blocks(&from, format, small.owned, threads);
    held_replace(self, small);
    return format == WEIGHT_NF4 ? held_align_nf4(self, err) : OK;
}

weight_shape held_joined_shape(const weight_shape *parts, int count)
{
    weight_shape joined = {parts[0].format, parts[0].scale_format,
                           .cols = ROUND_UP(parts[0].cols, WIDTH_UNIT)};
    weight_shape blocks = {WEIGHT_BLOCKS, .cols = joined.cols};
    bool all_blocks = true;
    for (int n = 0, run = 0; n < count; n++) {
        const int rows = ROUND_UP(parts[n].rows, WIDTH_UNIT);
        blocks.rows = joined.rows += rows;
        all_blocks &= weight_is_block(parts[n].format);
        run += n > 0 && parts[n].format != parts[n - 1].format;
        blocks.runs[run] = (weight_run){parts[n].format, blocks.runs[run].rows + rows};
        if (parts[n].format != joined.format)
            joined.format = joined.scale_format = WEIGHT_F32;
        if (parts[n].scale_format != joined.scale_format)
            joined.scale_format = WEIGHT_F32;
    }
    return all_blocks ? blocks : joined;
}

/* Puts `part` into `joined`, which starts as zeros, from `first_row` on. */
static void place_part(const weight_matrix *part, const weight_matrix *joined, int first_row,
                       int threads)
{
    const weight_matrix run = weight_run_at(joined, &first_row);
    const weight_shape from = part->shape, to = run.shape;
    const size_t from_bytes = weight_values_bytes(from.format, (size_t)from.cols);
    const size_t to_bytes = weight_values_bytes(to.format, (size_t)to.cols);
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int row = 0; row < from.rows; row++) {
        void *place = (char *)run.data + (size_t)(first_row + row) * to_bytes;
        if (from.format == to.format)
            memcpy(place, (const char *)part->data + row * from_bytes, from_bytes);
        else
            weight_decode_row(part, row, place);
    }
    if (to.format != WEIGHT_NF4)
        return;
    const size_t per_row = (size_t)to.cols / NF4_BLOCK;
    void *scales = (char *)run.scales + weight_values_bytes(to.scale_format, first_row * per_row);
    if (from.scale_format == to.scale_format)
        memcpy(scales, part->scales, weight_scale_bytes(from));
    else
        floats_decode(from.scale_format, part->scales, from.rows * per_row, scales);
}

status held_join(held_matrix *parts, int count, int threads, held_matrix *out, error *err)
{
    weight_shape shapes[WEIGHT_RUN_LIMIT] = {};
    for (int n = 0; n < count; n++)
        shapes[n] = parts[n].matrix.shape;
    const weight_shape shape = held_joined_shape(shapes, count);
    if (count == 1 && shapes[0].rows == shape.rows && shapes[0].cols == shape.cols) {
        *out = parts[0];
        out->matrix.shape = shape;
        parts[0] = (held_matrix){};
        return OK;
    }
    TRY(held_create(shape, out, err));
    for (int n = 0, row = 0; n < count; n++) {
        place_part(&parts[n].matrix, &out->matrix, row, threads);
        row += ROUND_UP(shapes[n].rows, WIDTH_UNIT);
        held_release(&parts[n]);
    }
    return OK;
}
