#include "model/weight_files.h"

#include "base/numbers.h"
#include "base/random.h"
#include "formats/bitsandbytes.h"
#include "formats/weights.h"
#include "model/gguf_config.h"

#include <stdlib.h>

struct weight_files {
    const model_source *source;
    const architecture *shape;
    safetensors *folder; /* nullptr for a GGUF */
};

/* A tensor of either kind of file. */
typedef struct {
    const char *name, *file; /* nullptr where there is no such tensor */
    weight_format format;
    size_t dims, rows, cols; /* a vector is one column */
    const void *data;
    bnb_matrix packed; /* for NF4 */
} found_tensor;

static module_path name_of(const weight_files *self, tensor_id id)
{
    return self->folder ? tensor_name(self->shape, id) : tensor_gguf_name(self->shape, id);
}

static status describe_stored(const weight_files *self, const stored_tensor *stored,
                              found_tensor *out, error *err)
{
    *out = (found_tensor){stored->name,
                          stored->file,
                          .dims = stored->dims,
                          .rows = stored->shape[0],
                          .cols = stored->dims > 1 ? stored->shape[1] : 1,
                          .data = stored->data};
    if (bnb_is_packed(self->folder, stored)) {
        TRY(bnb_describe(self->folder, stored, &out->packed, err));
        out->format = WEIGHT_NF4;
        out->dims = 2;
        out->rows = out->packed.rows;
        out->cols = out->packed.cols;
        return OK;
    }
    if (stored->type != STORED_F32 && stored->type != STORED_F16 && stored->type != STORED_BF16)
        return error_set(err, ERR_UNSUPPORTED, "%s: %s is %s; use a model in F32, F16 or BF16",
                         stored->file, stored->name, stored->type_name);
    out->format = stored->type == STORED_F32   ? WEIGHT_F32
                  : stored->type == STORED_F16 ? WEIGHT_F16
                                               : WEIGHT_BF16;
    return OK;
}

static status find_exactly(const weight_files *self, tensor_id id, found_tensor *out, error *err)
{
    const module_path name = name_of(self, id);
    *out = (found_tensor){};
    if (self->folder) {
        const stored_tensor *stored = safetensors_find(self->folder, name.text);
        return stored ? describe_stored(self, stored, out, err) : OK;
    }
    const gguf_tensor *own = gguf_find(self->source->file, name.text);
    if (own)
        *out = (found_tensor){own->name,
                              own->file,
                              own->format,
                              (size_t)own->dims,
                              own->dims > 1 ? own->rows : own->cols,
                              own->dims > 1 ? own->cols : 1,
                              .data = own->data};
    return OK;
}

/* Of a tied pair, either may be the one that was saved. Where both were, each is used. */
static status find(const weight_files *self, tensor_id id, found_tensor *out, error *err)
{
    TRY(find_exactly(self, id, out, err));
    if (out->name || !self->shape->tied_head ||
        (id.module != MODULE_HEAD && id.module != MODULE_EMBEDDING))
        return OK;
    id.module = id.module == MODULE_HEAD ? MODULE_EMBEDDING : MODULE_HEAD;
    return find_exactly(self, id, out, err);
}

/* For a tensor that has passed its check. */
static found_tensor found(const weight_files *self, tensor_id id)
{
    found_tensor tensor;
    find(self, id, &tensor, &(error){});
    return tensor;
}

static const char *settings_name(const weight_files *self)
{
    return self->folder ? "config.json" : "the header";
}

static short_text size_text(size_t dims, size_t rows, size_t cols)
{
    short_text size;
    snprintf(size.text, sizeof size.text,
             dims == 1   ? "[%zu]"
             : dims == 2 ? "[%zu, %zu]"
                         : "[%zu, ...]",
             rows, cols);
    return size;
}

static status check_tensor(const weight_files *self, tensor_id id, error *err)
{
    const matrix_size size = tensor_size(self->shape, id);
    const size_t dims = size.in ? 2 : 1, cols = (size_t)MAX(size.in, 1);
    found_tensor tensor;
    TRY(find(self, id, &tensor, err));
    if (!tensor.name)
        return error_set(
            err, ERR_INPUT,
            "%s: the weights lack %s, which %s calls for; the two must come from one model",
            self->source->place.path.text, name_of(self, id).text, settings_name(self));
    if (tensor.dims != dims || tensor.rows != (size_t)size.out || tensor.cols != cols)
        return error_set(
            err, ERR_INPUT,
            "%s: %s has the shape %s, but %s calls for %s; the two must come from one model",
            tensor.file, tensor.name, size_text(tensor.dims, tensor.rows, tensor.cols).text,
            settings_name(self), size_text(dims, (size_t)size.out, cols).text);
    if (dims == 1 && !weight_is_float(tensor.format))
        return error_set(err, ERR_UNSUPPORTED, "%s: %s is %s, where a float type is needed",
                         tensor.file, tensor.name, weight_format_name(tensor.format));
    return OK;
}

/* A folder may hold buffers and parts that a language model does not run, so only the tensors that
 * would change its mathematics are looked for. */
static status refuse_stored_extras(const weight_files *self, error *err)
{
    const architecture *shape = self->shape;
    const stored_tensor *extra = safetensors_find(
        self->folder, name_of(self, (tensor_id){shape->layer_count, MODULE_MLP_NORM, false}).text);
    if (extra)
        return error_set(err, ERR_INPUT, "%s has %s, but config.json calls for only %d layers",
                         extra->file, extra->name, shape->layer_count);
    for (int index = 0; index < shape->layer_count * MATMUL_COUNT; index++) {
        const int layer = index / MATMUL_COUNT, kind = index % MATMUL_COUNT;
        for (projection p = matmul_projections[kind].first; p < matmul_projections[kind].end; p++) {
            extra = safetensors_find(self->folder, name_of(self, (tensor_id){layer, p, true}).text);
            if (extra && !shape->layers[layer].biased[kind])
                return error_set(err, ERR_INPUT,
                                 "%s has %s, but config.json calls for no such bias", extra->file,
                                 extra->name);
        }
    }
    return OK;
}

/* llama.cpp runs every tensor of a GGUF. */
static status refuse_gguf_extras(const weight_files *self, const tensor_id *ids, int count,
                                 error *err)
{
    const gguf *file = self->source->file;
    bool *used = calloc(gguf_count(file), sizeof *used);
    if (!used)
        return error_memory(err, "opening the weights");
    for (int i = 0; i < count; i++)
        used[gguf_find(file, found(self, ids[i]).name) - gguf_at(file, 0)] = true;
    const gguf_tensor *extra = nullptr;
    for (size_t i = 0; i < gguf_count(file) && !extra; i++)
        if (!used[i] && strcmp(gguf_at(file, i)->name, GGUF_ROPE_DIVISORS) != 0)
            extra = gguf_at(file, i);
    free(used);
    if (extra)
        return error_set(err, ERR_UNSUPPORTED,
                         "%s has the tensor %s, which is no part of the %s model that its header "
                         "describes; use a standard conversion of the model",
                         extra->file, extra->name, self->shape->family->gguf.architecture);
    return OK;
}

static status check_all(weight_files *self, error *err)
{
    if (!self->source->file)
        TRY(safetensors_open(self->source->place.path.text, &self->folder, err));
    tensor_id ids[MODEL_TENSOR_LIMIT];
    const int count = tensors_list(self->shape, ids);
    for (int i = 0; i < count; i++)
        TRY(check_tensor(self, ids[i], err));
    return self->folder ? refuse_stored_extras(self, err)
                        : refuse_gguf_extras(self, ids, count, err);
}

status weight_files_open(const model_source *source, const architecture *shape, weight_files **out,
                         error *err)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return error_memory(err, "opening the weights");
    **out = (weight_files){.source = source, .shape = shape};
    const status st = check_all(*out, err);
    if (st != OK) {
        weight_files_close(*out);
        *out = nullptr;
    }
    return st;
}

void weight_files_close(weight_files *self)
{
    if (self)
        safetensors_close(self->folder);
    free(self);
}

static weight_shape shape_in_file(const found_tensor *tensor)
{
    const weight_format format = tensor->format;
    return (weight_shape){format, weight_is_float(format) ? format : WEIGHT_F32, (int)tensor->rows,
                          .cols = (int)tensor->cols};
}

weight_shape weight_files_shape(const weight_files *self, tensor_id id)
{
    const found_tensor tensor = found(self, id);
    const weight_shape shape = shape_in_file(&tensor);
    return shape.format == WEIGHT_NF4 ? held_nf4_shape(shape) : shape;
}

static status read_packed(const bnb_matrix *packed, held_matrix *self, error *err)
{
    float *scales = calloc(DIVIDE_UP(packed->rows * packed->cols, NF4_BLOCK), sizeof *scales);
    if (!scales)
        return error_memory(err, "loading weights");
    bnb_decode_scales(packed, scales);
    self->matrix.scales = self->owned = scales;
    return held_align_nf4(self, err);
}

static status undo_interleaving(const architecture *shape, tensor_id id, held_matrix *self,
                                error *err)
{
    const weight_shape own = self->matrix.shape;
    const size_t bytes = weight_values_bytes(own.format, (size_t)own.cols);
    held_matrix ordered;
    TRY(held_create(own, &ordered, err));
    for (int row = 0; row < own.rows; row++)
        memcpy((char *)ordered.owned + tensor_row_at_gguf_row(shape, id, row) * bytes,
               (const char *)self->matrix.data + row * bytes, bytes);
    held_replace(self, ordered);
    return OK;
}

status weight_files_read(const weight_files *self, tensor_id id, held_matrix *out, error *err)
{
    const found_tensor tensor = found(self, id);
    *out = (held_matrix){{shape_in_file(&tensor), tensor.data, nullptr}, .is_mapped = true};
    if (tensor.format == WEIGHT_NF4)
        return read_packed(&tensor.packed, out, err);
    if (!self->folder && tensor_is_interleaved(self->shape, id))
        return undo_interleaving(self->shape, id, out, err);
    return OK;
}

error weight_files_place(const weight_files *self, tensor_id id)
{
    const found_tensor tensor = found(self, id);
    error place;
    error_write(&place, "%s: %s", tensor.file, tensor.name);
    return place;
}

static uint64_t hash_ends(uint64_t hash, const char *data, size_t bytes)
{
    const size_t sample = MIN(bytes, 4096);
    hash = hash_bytes(hash_combine(hash, bytes), data, sample);
    return hash_bytes(hash, data + bytes - sample, sample);
}

uint64_t weight_files_fingerprint(const weight_files *self, uint64_t hash)
{
    const gguf *file = self->source->file;
    for (size_t i = 0; file && i < gguf_count(file); i++)
        hash = hash_ends(hash, gguf_at(file, i)->data, gguf_at(file, i)->bytes);
    for (size_t i = 0; self->folder && i < safetensors_count(self->folder); i++)
        hash = hash_ends(hash, safetensors_at(self->folder, i)->data,
                         safetensors_at(self->folder, i)->bytes);
    return hash;
}
