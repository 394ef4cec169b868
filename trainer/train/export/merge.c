#include "train/export/merge.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"
#include "formats/weights.h"

#include <errno.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>

constexpr size_t CHUNK_VALUES = 1 << 23; /* written at once */
constexpr int TASK_ROWS =
    16; /* quantized in one call, which fills the vectors whatever the width */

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
CLONED_FOR_AVX2 static void add_update(const peft_module *module, int row, float *restrict values)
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

CLONED_FOR_AVX2 static row_fault find_fault(const float *values, size_t count, weight_format format)
{
    int32_t largest = 0; /* as bits, in which NaN is larger still */
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, (int32_t)(f32_bits(values[i]) & 0x7fffffffu));
    const bool has_f16_range = format != WEIGHT_F32 && format != WEIGHT_BF16;
    return largest >= (int32_t)f32_bits(INFINITY)                ? ROW_NOT_FINITE
           : has_f16_range && largest > (int32_t)f32_bits(65504) ? ROW_TOO_LARGE
                                                                 : ROW_SOUND;
}

/* `values` is scratch memory for the rows. */
static row_fault convert_rows(const merging *self, int first, int count, float *values, char *out)
{
    const size_t cols = (size_t)self->base->shape.cols;
    const size_t bytes = weight_values_bytes(self->format, cols);
    /* Quantizing again could only lose. */
    const bool copies = !self->module && self->base->shape.format == self->format;
    for (int i = 0; i < count; i++) {
        const int row = self->owner->gguf_order
                            ? tensor_row_at_gguf_row(self->owner->shape, self->id, first + i)
                            : first + i;
        weight_decode_row(self->base, row, values + i * cols);
        if (self->module)
            add_update(self->module, row, values + i * cols);
        if (copies)
            memcpy(out + i * bytes, (const char *)self->base->data + row * bytes, bytes);
    }
    const row_fault fault = find_fault(values, count * cols, self->format);
    if (!copies && fault == ROW_SOUND)
        floats_encode(self->format, values, count * cols, out);
    return fault;
}

static status write_rows(const merging *self, int first, int count, float *scratch, char *out,
                         FILE *stream, error *err)
{
    const size_t cols = (size_t)self->base->shape.cols;
    const size_t bytes = weight_values_bytes(self->format, cols);
    int worst = ROW_SOUND;
#pragma omp parallel for num_threads(self->owner->model->threads) schedule(dynamic) \
    reduction(max : worst) if (cols > 1)
    for (int i = 0; i < count; i += TASK_ROWS) {
        float *own = scratch + (size_t)omp_get_thread_num() * TASK_ROWS * cols;
        const int fault =
            convert_rows(self, first + i, MIN(TASK_ROWS, count - i), own, out + i * bytes);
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
    float *scratch =
        calloc((size_t)self->owner->model->threads * TASK_ROWS * cols, sizeof *scratch);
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
