#include "formats/safetensors.h"

#include "base/numbers.h"
#include "formats/safetensors_file.h"
#include "formats/stored_types.h"

#include <stdlib.h>

/* The header is padded to this, and wider types come first, so every tensor is aligned. */
constexpr int DATA_ALIGNMENT = 8;

static int compare_for_layout(const void *left, const void *right)
{
    const stored_tensor *a = left, *b = right;
    const size_t a_bits = stored_type_of(a->type)->bits, b_bits = stored_type_of(b->type)->bits;
    if (a_bits != b_bits)
        return a_bits > b_bits ? -1 : 1;
    return strcmp(a->name, b->name);
}

static json_t *describe_tensor(const stored_tensor *tensor, size_t offset)
{
    const size_t end = offset + tensor->bytes;
    json_t *shape = json_array();
    for (size_t i = 0; i < tensor->dims; i++) {
        if (json_array_append_new(shape, json_integer((json_int_t)tensor->shape[i])) != 0) {
            json_decref(shape);
            return nullptr;
        }
    }
    return json_pack("{s:s, s:o, s:[I,I]}", "dtype", tensor->type_name, "shape", shape,
                     "data_offsets", (json_int_t)offset, (json_int_t)end);
}

static status describe_metadata(json_t *header, const metadata_entry *metadata, size_t count,
                                error *err)
{
    if (count == 0)
        return OK;
    json_t *object = json_object();
    if (json_object_set_new(header, SAFETENSORS_METADATA_KEY, object) != 0)
        return error_memory(err, "writing safetensors");
    for (size_t i = 0; i < count; i++)
        if (json_object_set_new(object, metadata[i].key, json_string(metadata[i].value)) != 0)
            return error_set(err, ERR_INPUT, "the metadata %s is not UTF-8 text", metadata[i].key);
    return OK;
}

/* Sorts `tensors` into the order of their bytes, and adds them to the header. */
static status lay_out(json_t *header, stored_tensor *tensors, size_t count, error *err)
{
    for (size_t i = 0; i < count; i++) {
        const stored_type_info *info = stored_type_of(tensors[i].type);
        if (!info || tensors[i].dims > STORED_MAX_DIMS || !stored_measure(&tensors[i], info))
            return error_set(err, ERR_INTERNAL, "%s has no storable type and shape",
                             tensors[i].name);
    }
    qsort(tensors, count, sizeof *tensors, compare_for_layout);
    size_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        if (json_object_get(header, tensors[i].name))
            return error_set(err, ERR_INTERNAL, "two tensors are named %s", tensors[i].name);
        if (json_object_set_new(header, tensors[i].name, describe_tensor(&tensors[i], offset)) != 0)
            return error_memory(err, "writing safetensors");
        offset += tensors[i].bytes;
    }
    return OK;
}

static status write_file(const char *path, const json_t *header, const stored_tensor *tensors,
                         size_t count, tensor_source source, error *err)
{
    char *text = json_dumps(header, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        return error_memory(err, "writing safetensors");
    file_writer writer;
    status st = file_create(path, &writer, err);
    if (st == OK) {
        const uint64_t length = ROUND_UP(strlen(text), DATA_ALIGNMENT);
        fwrite(&length, sizeof length, 1, writer.stream);
        fprintf(writer.stream, "%-*s", (int)length, text);
        for (size_t i = 0; st == OK && i < count; i++)
            st = source.write(source.context, &tensors[i], writer.stream, err);
    }
    free(text);
    if (st == OK)
        return file_commit(&writer, err);
    file_abandon(&writer);
    return st;
}

status safetensors_stream(const char *path, const stored_tensor *tensors, size_t tensor_count,
                          const metadata_entry *metadata, size_t metadata_count,
                          tensor_source source, error *err)
{
    stored_tensor *sorted = calloc(tensor_count + 1, sizeof *sorted);
    if (!sorted)
        return error_memory(err, "writing safetensors");
    for (size_t i = 0; i < tensor_count; i++)
        sorted[i] = tensors[i];
    json_t *header = json_object();
    status st = describe_metadata(header, metadata, metadata_count, err);
    if (st == OK)
        st = lay_out(header, sorted, tensor_count, err);
    if (st == OK)
        st = write_file(path, header, sorted, tensor_count, source, err);
    json_decref(header);
    free(sorted);
    return st;
}

static status write_from_memory(void *, const stored_tensor *tensor, FILE *stream, error *)
{
    if (tensor->bytes > 0)
        fwrite(tensor->data, 1, tensor->bytes, stream);
    return OK;
}

status safetensors_write(const char *path, const stored_tensor *tensors, size_t tensor_count,
                         const metadata_entry *metadata, size_t metadata_count, error *err)
{
    return safetensors_stream(path, tensors, tensor_count, metadata, metadata_count,
                              (tensor_source){.write = write_from_memory}, err);
}
