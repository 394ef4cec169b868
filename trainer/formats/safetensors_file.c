#include "formats/safetensors_file.h"

#include "base/numbers.h"
#include "formats/stored_types.h"

#include <stdlib.h>

constexpr int LENGTH_BYTES = 8;
constexpr int HEADER_LIMIT = 100000000; /* the format's own */

/* Files that are often found under a safetensors name. */
static const struct {
    const char *start, *explanation;
} LOOKALIKES[] = {
    {"version https://git-lfs", "is a git-lfs pointer, not the weights; run `git lfs pull`"},
    {"PK\x03\x04", "is a zip or PyTorch file; convert it to safetensors"},
    {"GGUF", "is a GGUF file; use the model's safetensors weights"},
    {"<!", "is a web page, not the weights; download the file itself"},
    {"<html", "is a web page, not the weights; download the file itself"},
};

static status refuse_foreign(const safetensors_file *file, error *err)
{
    const char *explanation = "is not a safetensors file, or is damaged; download it again";
    for (size_t i = 0; i < COUNT_OF(LOOKALIKES); i++) {
        const size_t length = strlen(LOOKALIKES[i].start);
        if (file->mapping.size >= length &&
            memcmp(file->mapping.data, LOOKALIKES[i].start, length) == 0)
            explanation = LOOKALIKES[i].explanation;
    }
    return error_set(err, ERR_INPUT, "%s %s", file->path, explanation);
}

static status refuse_cut_off(const safetensors_file *file, size_t needed, error *err)
{
    return error_set(err, ERR_INPUT,
                     "%s is cut off: it has %zu bytes and needs at least %zu; download or copy it "
                     "again",
                     file->path, file->mapping.size, needed);
}

static status refuse_damaged(const safetensors_file *file, const char *name, const char *fault,
                             error *err)
{
    return error_set(err, ERR_INPUT, "%s is damaged: %.200s %s; download or save it again",
                     file->path, name, fault);
}

static status read_header(safetensors_file *file, size_t *data_start, error *err)
{
    const mapped_file *mapping = &file->mapping;
    if (mapping->size <= LENGTH_BYTES)
        return refuse_cut_off(file, LENGTH_BYTES + 2, err);
    uint64_t length;
    memcpy(&length, mapping->data, sizeof length);
    if (length > HEADER_LIMIT || mapping->data[LENGTH_BYTES] != '{')
        return refuse_foreign(file, err);
    *data_start = LENGTH_BYTES + (size_t)length;
    if (*data_start > mapping->size)
        return refuse_cut_off(file, *data_start, err);

    json_error_t problem;
    file->header = json_loadb((const char *)mapping->data + LENGTH_BYTES, (size_t)length,
                              JSON_REJECT_DUPLICATES, &problem);
    if (!file->header)
        return refuse_damaged(file, "its header is not valid JSON:", problem.text, err);
    return OK;
}

static bool read_size(const json_t *value, size_t *out)
{
    *out = (size_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool read_shape(const json_t *shape, stored_tensor *tensor)
{
    tensor->dims = json_array_size(shape);
    bool valid = json_is_array(shape) && tensor->dims <= STORED_MAX_DIMS;
    for (size_t i = 0; valid && i < tensor->dims; i++)
        valid = read_size(json_array_get(shape, i), &tensor->shape[i]);
    return valid;
}

static status read_tensor(safetensors_file *file, size_t data_start, const char *name,
                          const json_t *entry, error *err)
{
    const char *type_name = json_string_value(json_object_get(entry, "dtype"));
    if (!type_name)
        return refuse_damaged(file, name, "has no dtype", err);
    const stored_type_info *info = stored_type_named(type_name);
    if (!info)
        return error_set(err, ERR_UNSUPPORTED,
                         "%s: %.200s has the unknown type %.40s; use f32, f16 or bf16 weights",
                         file->path, name, type_name);

    stored_tensor tensor = {.name = name, .type = info->type, .file = file->path};
    if (!read_shape(json_object_get(entry, "shape"), &tensor) || !stored_measure(&tensor, info))
        return refuse_damaged(file, name, "has an impossible shape", err);

    const json_t *offsets = json_object_get(entry, "data_offsets");
    size_t begin, end;
    if (json_array_size(offsets) != 2 || !read_size(json_array_get(offsets, 0), &begin) ||
        !read_size(json_array_get(offsets, 1), &end) || end < begin || end - begin != tensor.bytes)
        return refuse_damaged(file, name, "has offsets that do not match its shape", err);
    if (end > file->mapping.size - data_start)
        return refuse_cut_off(file, data_start + end, err);

    tensor.data = file->mapping.data + data_start + begin;
    file->tensors[file->tensor_count++] = tensor;
    return OK;
}

static status check_metadata(const safetensors_file *file, json_t *metadata, error *err)
{
    bool valid = json_is_object(metadata) || json_is_null(metadata);
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value)
        valid = valid && json_is_string(value);
    return valid ? OK : refuse_damaged(file, "its metadata", "is not all text", err);
}

static int compare_places(const void *left, const void *right)
{
    const stored_tensor *a = left, *b = right;
    if (a->data != b->data)
        return (const char *)a->data < (const char *)b->data ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

/* The tensors must tile the rest of the file, with no gap and no overlap. */
static status check_layout(safetensors_file *file, size_t data_start, error *err)
{
    qsort(file->tensors, file->tensor_count, sizeof *file->tensors, compare_places);
    const unsigned char *next = file->mapping.data + data_start;
    for (size_t i = 0; i < file->tensor_count; i++) {
        if (file->tensors[i].data != next)
            return refuse_damaged(file, file->tensors[i].name,
                                  "does not start where the tensor before it ends", err);
        next += file->tensors[i].bytes;
    }
    if (next != file->mapping.data + file->mapping.size)
        return refuse_damaged(file, "it", "has bytes after its last tensor", err);
    return OK;
}

status safetensors_file_open(const char *path, safetensors_file *out, error *err)
{
    *out = (safetensors_file){.path = path};
    TRY(file_map(path, &out->mapping, err));
    size_t data_start = 0;
    TRY(read_header(out, &data_start, err));

    out->tensors = calloc(json_object_size(out->header) + 1, sizeof *out->tensors);
    if (!out->tensors)
        return error_memory(err, "reading a safetensors header");
    const char *name;
    json_t *entry;
    json_object_foreach (out->header, name, entry) {
        if (strcmp(name, SAFETENSORS_METADATA_KEY) == 0)
            TRY(check_metadata(out, entry, err));
        else
            TRY(read_tensor(out, data_start, name, entry, err));
    }
    return check_layout(out, data_start, err);
}

void safetensors_file_close(safetensors_file *file)
{
    free(file->tensors);
    json_decref(file->header);
    file_unmap(&file->mapping);
    *file = (safetensors_file){};
}
