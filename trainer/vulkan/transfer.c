/* Moves weights and tensors between the host's formats and the device's. */
#include "base/numbers.h"
#include "formats/weights.h"
#include "vulkan/block_scales.h"
#include "vulkan/engine.h"

#include <math.h>

/* Weights never change, so their peak can sit near the top of f16's range. */
constexpr int WEIGHT_PEAK_TARGET = 13;

static float scale_for(float peak, int target_exponent)
{
    const int exponent = peak > 0 ? target_exponent - ilogbf(peak) : 0;
    return ldexpf(1, MAX(-SCALE_EXPONENT_LIMIT, MIN(exponent, SCALE_EXPONENT_LIMIT)));
}

/* The largest magnitude; not finite if any value is not. Magnitudes order as their bits do. */
static float peak_of(weight_format format, const unsigned char *values, size_t count)
{
    uint32_t wide = 0;
    uint16_t narrow = 0;
    for (size_t i = 0; format == WEIGHT_F32 && i < count; i++) {
        uint32_t bits;
        memcpy(&bits, values + i * sizeof bits, sizeof bits);
        wide = MAX(wide, bits & 0x7fffffffu);
    }
    for (size_t i = 0; format != WEIGHT_F32 && i < count; i++) {
        uint16_t bits;
        memcpy(&bits, values + i * sizeof bits, sizeof bits);
        narrow = (uint16_t)MAX(narrow, bits & 0x7fffu);
    }
    float peak;
    floats_decode(format, format == WEIGHT_F32 ? (void *)&wide : (void *)&narrow, 1, &peak);
    return peak;
}

/* Leaves `count` values, times `scale` and as operands, in `out`, which may be `values`. */
static void convert(engine *self, weight_format format, const void *values, size_t count,
                    float scale, uint16_t *out)
{
    floats_decode(format, values, count, self->floats);
    for (size_t i = 0; i < count; i++)
        self->floats[i] *= scale;
    floats_encode((weight_format)self->target.operand, self->floats, count, out);
}

/* Fills `to` with scaled operands. Many 16-bit values go faster through a table. */
static void upload_operands(engine *self, weight_format format, const unsigned char *values,
                            float scale, gpu_range to)
{
    const size_t half = sizeof(uint16_t), total = to.bytes / half;
    const bool by_table = format != WEIGHT_F32 && total > CONVERTED_VALUES;
    if (by_table) {
        for (size_t i = 0; i < CONVERTED_VALUES; i++)
            self->conversions[i] = (uint16_t)i;
        convert(self, format, self->conversions, CONVERTED_VALUES, scale, self->conversions);
    }
    for (size_t done = 0; done < total; done += CONVERTED_VALUES) {
        const size_t count = MIN(total - done, CONVERTED_VALUES);
        const unsigned char *next = values + weight_values_bytes(format, done);
        if (by_table) {
            memcpy(self->halves, next, count * half);
            for (size_t i = 0; i < count; i++)
                self->halves[i] = self->conversions[self->halves[i]];
        } else {
            convert(self, format, next, count, scale, self->halves);
        }
        queue_upload(&self->commands, self->halves, range_part(to, done * half, count * half));
    }
}

static status choose_weight_scale(const weight_matrix *matrix, float *scale, error *err)
{
    const weight_shape shape = matrix->shape;
    const size_t count = (size_t)shape.rows * shape.cols;
    const float peak = shape.format == WEIGHT_BLOCKS ? blocks_bound(matrix)
                       : shape.format == WEIGHT_NF4
                           ? peak_of(shape.scale_format, matrix->scales, count / NF4_BLOCK)
                           : peak_of(shape.format, matrix->data, count);
    if (!isfinite(peak))
        return error_set(
            err, ERR_INPUT,
            "a weight of shape [%d, %d] holds NaN or infinity; download the model again",
            shape.rows, shape.cols);
    *scale = scale_for(peak, WEIGHT_PEAK_TARGET);
    return OK;
}

status engine_load_weight(backend *base, int index, const weight_matrix *matrix, error *err)
{
    engine *self = (engine *)base;
    device_weight *weight = &self->memory.weights[index];
    if (self->target.operand == FORMAT_F16)
        TRY(choose_weight_scale(matrix, &weight->scale, err));
    const unsigned char *data = matrix->data, *scales = matrix->scales;
    for (const weight_piece *piece = weight->pieces; piece < weight->pieces + weight->piece_count;
         piece++) {
        const weight_shape shape = piece_shape(matrix->shape, piece);
        if (!weight_is_float(shape.format) || self->target.operand == FORMAT_F32)
            queue_upload(&self->commands, data, piece->data);
        else
            upload_operands(self, shape.format, data, weight->scale, piece->data);
        data += weight_data_bytes(shape);
        if (shape.format == WEIGHT_NF4) {
            queue_upload(&self->commands, scales,
                         range_part(piece->scales, 0, weight_scale_bytes(shape)));
            scales += weight_scale_bytes(shape);
        }
    }
    queue_submit(&self->commands);
    return queue_status(&self->commands, err);
}

static gpu_range scale_cell(const engine *self, view v)
{
    const size_t slot = (size_t)self->memory.slots.of_tensor[v.tensor];
    return range_part(self->memory.scales, slot * sizeof(float), sizeof(float));
}

static float download_scale(engine *self, view v)
{
    float scale = 1;
    queue_download(&self->commands, scale_cell(self, v), &scale);
    return scale;
}

/* Writing a whole f16 tensor gives it a new scale; writing part of one keeps the old. */
static float scale_for_writing(engine *self, view to, const float *values)
{
    const size_t count = (size_t)to.rows * to.cols;
    if (self->target.operand != FORMAT_F16 ||
        count < view_extent(self->code->tensors[to.tensor].whole))
        return download_scale(self, to);
    float peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = isfinite(values[i]) ? fmaxf(peak, fabsf(values[i])) : peak;
    const float scale = scale_for(peak, PEAK_TARGET);
    queue_fill(&self->commands, scale_cell(self, to), f32_bits(scale));
    return scale;
}

/* A view as stretches of memory without gaps: one, or one for each row. */
static int stretch_count(view v)
{
    return v.stride == v.cols ? MIN(v.rows, 1) : v.rows;
}

static gpu_range stretch_range(const engine *self, view v, int stretch)
{
    if (v.stride != v.cols) {
        v.offset += (size_t)stretch * v.stride;
        v.rows = 1;
    }
    return layout_range(&self->memory, v);
}

status engine_write(backend *base, view to, const void *data, error *err)
{
    engine *self = (engine *)base;
    const float scale = to.type == TYPE_F16 ? scale_for_writing(self, to, data) : 1;
    for (int i = 0; i < stretch_count(to); i++) {
        const unsigned char *values = (const unsigned char *)data + sizeof(float) * i * to.cols;
        if (to.type == TYPE_F16)
            upload_operands(self, WEIGHT_F32, values, scale, stretch_range(self, to, i));
        else
            queue_upload(&self->commands, values, stretch_range(self, to, i));
    }
    return queue_status(&self->commands, err);
}

static void download_operands(engine *self, gpu_range from, float scale, float *out)
{
    const size_t half = sizeof(uint16_t), total = from.bytes / half;
    for (size_t done = 0; done < total; done += CONVERTED_VALUES) {
        const size_t count = MIN(total - done, CONVERTED_VALUES);
        queue_download(&self->commands, range_part(from, done * half, count * half), self->halves);
        floats_decode((weight_format)self->target.operand, self->halves, count, out + done);
    }
    for (size_t i = 0; i < total; i++)
        out[i] /= scale;
}

status engine_read(backend *base, view from, void *data, error *err)
{
    engine *self = (engine *)base;
    const float scale = from.type == TYPE_F16 ? download_scale(self, from) : 1;
    for (int i = 0; i < stretch_count(from); i++) {
        float *values = (float *)data + (size_t)i * from.cols;
        if (from.type == TYPE_F16)
            download_operands(self, stretch_range(self, from, i), scale, values);
        else
            queue_download(&self->commands, stretch_range(self, from, i), values);
    }
    return queue_status(&self->commands, err);
}
