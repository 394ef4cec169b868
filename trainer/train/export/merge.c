#include "train/export/merge.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"
#include "formats/weights.h"

#include <errno.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>

constexpr size_t CHUNK_VALUES = 1 << 21; /* written at once */

/* One tensor on its way. */
typedef struct {
    const merger *owner;
    tensor_id id;
    const weight_matrix *base;
    const peft_module *module; /* nullptr where nothing is added */
    weight_format format;
} merging;

typedef enum {
    ROW_SOUND,
    ROW_TOO_LARGE,
    ROW_NOT_FINITE
} row_fault;

status merger_open(const export_model *model, const char *path, bool gguf_order, merger **out,
                   error *err)
{
    merger *self = *out = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "exporting");
    self->model = model;
    self->shape = store_architecture(model->weights);
    self->path = path;
    self->gguf_order = gguf_order;
    self->tied = store_head_is_tied(model->weights);
    self->count = tensors_list(self->shape, self->ids) - self->tied;
    return adapter_bind(self->shape, model->adapter, &self->map, err);
}

status merger_check_room(const merger *self, size_t bytes, error *err)
{
    file_path folder;
    TRY(path_parent(self->path, &folder, err));
    const size_t room = folder_free_bytes(folder.text);
    if (bytes > room)
        return error_set(err, ERR_IO,
                         "the export needs %s, and its disk has %s free; make room, or choose "
                         "another --out",
                         format_bytes(bytes).text, format_bytes(room).text);
    return OK;
}

/* values += scale B[row] A. Four ranks at a time spare three of every four passes over `values`. */
static void add_update(const peft_module *module, int row, float *restrict values)
{
    const size_t cols = module->in;
    for (size_t first = 0; first < module->rank; first += 4) {
        const float *a[4];
        float b[4];
        for (size_t i = 0; i < 4; i++) {
            const size_t r = MIN(first + i, module->rank - 1);
            a[i] = module->a + r * cols;
            b[i] = r == first + i ? (float)(module->scale * module->b[row * module->rank + r]) : 0;
        }
        for (size_t col = 0; col < cols; col++)
            values[col] +=
                b[0] * a[0][col] + b[1] * a[1][col] + b[2] * a[2][col] + b[3] * a[3][col];
    }
}

static row_fault find_fault(const float *values, size_t count, weight_format format)
{
    int32_t largest = 0; /* as bits, in which NaN is larger still */
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, (int32_t)(f32_bits(values[i]) & 0x7fffffffu));
    const bool has_f16_range = format != WEIGHT_F32 && format != WEIGHT_BF16;
    return largest >= (int32_t)f32_bits(INFINITY)                ? ROW_NOT_FINITE
           : has_f16_range && largest > (int32_t)f32_bits(65504) ? ROW_TOO_LARGE
                                                                 : ROW_SOUND;
}

/* `values` is scratch memory for one row. */
static row_fault convert_row(const merging *self, int row, float *values, char *out)
{
    const weight_shape from = self->base->shape;
    if (self->owner->gguf_order)
        row = tensor_row_at_gguf_row(self->owner->shape, self->id, row);
    weight_decode_row(self->base, row, values);
    if (self->module)
        add_update(self->module, row, values);
    const row_fault fault = find_fault(values, (size_t)from.cols, self->format);
    const size_t bytes = weight_values_bytes(self->format, (size_t)from.cols);
    if (!self->module && from.format == self->format) /* quantizing again could only lose */
        memcpy(out, (const char *)self->base->data + row * bytes, bytes);
    else if (fault == ROW_SOUND)
        floats_encode(self->format, values, (size_t)from.cols, out);
    return fault;
}

static status write_rows(const merging *self, int first, int count, float *scratch, char *out,
                         FILE *stream, error *err)
{
    const size_t cols = (size_t)self->base->shape.cols;
    const size_t bytes = weight_values_bytes(self->format, cols);
    int worst = ROW_SOUND;
#pragma omp parallel for num_threads(self->owner->model->threads) schedule(dynamic, 16) \
    reduction(max : worst) if (cols > 1)
    for (int i = 0; i < count; i++) {
        const int fault =
            convert_row(self, first + i, scratch + omp_get_thread_num() * cols, out + i * bytes);
        worst = MAX(worst, fault);
    }
    const module_path name = tensor_name(self->owner->shape, self->id);
    if (worst == ROW_NOT_FINITE)
        return error_set(err, ERR_INPUT, "%s: %s holds NaN or infinity; replace the damaged model",
                         model_source_name(self->owner->model->source), name.text);
    if (worst == ROW_TOO_LARGE)
        return error_set(err, ERR_NUMERIC, "%s has values beyond the range of %s; use --quant BF16",
                         name.text, weight_format_name(self->format));
    if (fwrite(out, bytes, (size_t)count, stream) != (size_t)count)
        return error_set(err, ERR_IO, "cannot write %s: %s", self->owner->path, strerror(errno));
    return interrupt_requested() ? error_set(err, ERR_IO, "the export was interrupted") : OK;
}

static status write_matrix(const merging *self, bool is_mapped, FILE *stream, error *err)
{
    const weight_shape shape = self->base->shape;
    const size_t cols = (size_t)shape.cols;
    const int step = (int)MIN(DIVIDE_UP(CHUNK_VALUES, cols), (size_t)shape.rows);
    float *scratch = calloc((size_t)self->owner->model->threads * cols, sizeof *scratch);
    char *out = malloc(weight_values_bytes(self->format, step * cols));
    status st = scratch && out ? OK : error_memory(err, "exporting");
    for (int first = 0; st == OK && first < shape.rows; first += step) {
        const int count = MIN(step, shape.rows - first);
        st = write_rows(self, first, count, scratch, out, stream, err);
        if (is_mapped)
            file_release_pages((const char *)self->base->data +
                                   weight_values_bytes(shape.format, first * cols),
                               weight_values_bytes(shape.format, count * cols));
    }
    free(scratch);
    free(out);
    return st;
}

status merger_write(merger *self, tensor_id id, weight_format format, FILE *stream, error *err)
{
    const bool adaptable = id.module < PROJECTION_COUNT && !id.is_bias;
    held_matrix base = {};
    const merging work = {self, id, &base.matrix,
                          adaptable ? self->map.modules[id.layer][id.module] : nullptr, format};
    status st = store_read_tensor(self->model->weights, id, &base, err);
    if (st == OK)
        st = write_matrix(&work, base.is_mapped, stream, err);
    held_release(&base);
    self->done++;
    if (st == OK)
        log_progress(self->done == self->count, "writing: %d of %d tensors", self->done,
                     self->count);
    return st;
}
