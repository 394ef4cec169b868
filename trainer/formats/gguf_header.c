/* Parses and checks the header of one GGUF file. */
#include "base/json.h"
#include "base/numbers.h"
#include "formats/gguf_format.h"
#include "formats/weights.h"

#include <stdlib.h>

constexpr size_t VALUE_LIMIT = 1 << 23; /* in all arrays; the largest tokenizers have 1.5 million */
constexpr size_t ENTRY_LIMIT = 1 << 16; /* of keys, and of tensors */
constexpr size_t NAME_LIMIT = 1024;
constexpr uint64_t ELEMENT_LIMIT = (uint64_t)1 << 40;

#define DAMAGED "; the file is damaged, so download or make it again"

static const uint32_t type_ids[WEIGHT_FORMAT_COUNT] = {
    [WEIGHT_F32] = 0,     [WEIGHT_F16] = 1,   [WEIGHT_Q4_0] = 2,  [WEIGHT_Q4_1] = 3,
    [WEIGHT_Q5_0] = 6,    [WEIGHT_Q5_1] = 7,  [WEIGHT_Q8_0] = 8,  [WEIGHT_Q4_K] = 12,
    [WEIGHT_Q5_K] = 13,   [WEIGHT_Q6_K] = 14, [WEIGHT_BF16] = 30, [WEIGHT_IQ4_NL] = 20,
    [WEIGHT_IQ4_XS] = 23,
};

static const char *const unsupported_names[] = {
    [9] = "Q8_1",    [10] = "Q2_K",    [11] = "Q3_K",  [15] = "Q8_K",  [16] = "IQ2_XXS",
    [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S", [21] = "IQ3_S", [22] = "IQ2_S",
    [24] = "I8",     [25] = "I16",     [26] = "I32",   [27] = "I64",   [28] = "F64",
    [29] = "IQ1_M",  [34] = "TQ1_0",   [35] = "TQ2_0", [39] = "MXFP4", [40] = "NVFP4",
};

uint32_t gguf_type_id(weight_format format)
{
    return type_ids[format];
}

/* Reading past the end gives zeros and sets `cut`. */
typedef struct {
    mapped_file file;
    size_t at, values;
    bool cut;
    arena *pool;
} cursor;

static const char *take_bytes(cursor *self, uint64_t size)
{
    self->cut |= size > self->file.size - self->at;
    if (self->cut)
        return nullptr;
    self->at += size;
    return (const char *)self->file.data + self->at - size;
}

static uint64_t take_number(cursor *self, size_t size)
{
    uint64_t number = 0;
    const char *bytes = take_bytes(self, size);
    if (bytes)
        memcpy(&number, bytes, size);
    return number;
}

static status check_whole(const cursor *self, const char *place, error *err)
{
    if (self->cut)
        return error_set(err, ERR_INPUT, "the header is cut off at %.200s" DAMAGED, place);
    return OK;
}

static status take_name(cursor *self, const char *place, const char **out, error *err)
{
    const uint64_t length = take_number(self, 8);
    const char *bytes = take_bytes(self, length);
    TRY(check_whole(self, place, err));
    if (length > NAME_LIMIT || memchr(bytes, 0, length))
        return error_set(err, ERR_INPUT, "%s is not text" DAMAGED, place);
    *out = arena_copy_text(self->pool, bytes, length);
    return *out ? OK : error_memory(err, "reading a GGUF header");
}

static json_t *take_scalar(cursor *self, gguf_value_type type)
{
    static const uint8_t sizes[VALUE_TYPE_COUNT] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};
    const uint64_t bits = take_number(self, sizes[type]);
    switch (type) {
    case VALUE_I8:
        return json_integer((int8_t)bits);
    case VALUE_I16:
        return json_integer((int16_t)bits);
    case VALUE_I32:
        return json_integer((int32_t)bits);
    case VALUE_F32:
        return json_from_number(f32_from_bits((uint32_t)bits));
    case VALUE_F64: {
        double value;
        memcpy(&value, &bits, sizeof value);
        return json_from_number(value);
    }
    case VALUE_BOOL:
        return json_boolean(bits);
    case VALUE_STRING: {
        const char *text = take_bytes(self, bits);
        return text ? json_stringn_nocheck(text, bits) : json_null();
    }
    default:
        return json_integer((json_int_t)bits);
    }
}

static status read_entry(cursor *self, json_t *metadata, error *err)
{
    const char *key;
    TRY(take_name(self, "a key's name", &key, err));
    gguf_value_type type = (gguf_value_type)take_number(self, 4);
    const bool is_array = type == VALUE_ARRAY;
    type = is_array ? (gguf_value_type)take_number(self, 4) : type;
    const uint64_t count = is_array ? take_number(self, 8) : 0;
    if (type >= VALUE_TYPE_COUNT || type == VALUE_ARRAY)
        return error_set(err, ERR_INPUT, "the key %s has the unknown type %u" DAMAGED, key, type);
    if (json_object_get(metadata, key))
        return error_set(err, ERR_INPUT, "the key %s stands twice" DAMAGED, key);
    if (count > VALUE_LIMIT - self->values)
        return error_set(err, ERR_INPUT, "%s takes the header past its limit of %zu values" DAMAGED,
                         key, VALUE_LIMIT);
    self->values += count;

    json_t *value = is_array ? json_array() : take_scalar(self, type);
    bool stored = json_object_set_new_nocheck(metadata, key, value) == 0;
    for (size_t i = 0; stored && !self->cut && i < count; i++)
        stored = json_array_append_new(value, take_scalar(self, type)) == 0;
    return stored ? check_whole(self, key, err) : error_memory(err, "reading a GGUF header");
}

static status find_format(const char *name, uint32_t id, weight_format *out, error *err)
{
    for (*out = 0; *out < WEIGHT_FORMAT_COUNT; (*out)++)
        if (type_ids[*out] == id)
            return OK;
    char number[32];
    snprintf(number, sizeof number, "number %u", id);
    const char *known = id < COUNT_OF(unsupported_names) ? unsupported_names[id] : nullptr;
    return error_set(err, ERR_UNSUPPORTED,
                     "the tensor %s has the type %s, which is not supported; use a copy of the "
                     "model with 4 bits or more, such as Q4_K_M or Q8_0",
                     name, known ? known : number);
}

typedef struct {
    gguf_tensor tensor;
    uint64_t offset; /* from the start of the data */
} listed_tensor;

static status read_tensor(cursor *self, listed_tensor *out, error *err)
{
    gguf_tensor *tensor = &out->tensor;
    TRY(take_name(self, "a tensor's name", &tensor->name, err));
    const uint64_t dims = take_number(self, 4);
    uint64_t elements = 1;
    for (uint64_t i = 0; i < MIN(dims, 4); i++) {
        const uint64_t size = take_number(self, 8);
        tensor->cols = i == 0 ? size : tensor->cols;
        elements = size > 0 && elements <= ELEMENT_LIMIT / size ? elements * size : 0;
    }
    const uint32_t type = (uint32_t)take_number(self, 4);
    out->offset = take_number(self, 8);
    TRY(check_whole(self, tensor->name, err));
    if (dims < 1 || dims > 4 || elements == 0)
        return error_set(err, ERR_INPUT, "the tensor %s has an impossible shape" DAMAGED,
                         tensor->name);
    TRY(find_format(tensor->name, type, &tensor->format, err));
    if (tensor->cols % weight_block_values(tensor->format) != 0)
        return error_set(
            err, ERR_INPUT,
            "the tensor %s has rows of %zu values, which %s blocks do not fill" DAMAGED,
            tensor->name, tensor->cols, weight_format_name(tensor->format));
    tensor->dims = (int)dims;
    tensor->rows = elements / tensor->cols;
    tensor->bytes = weight_values_bytes(tensor->format, elements);
    return OK;
}

static int compare_offsets(const void *a, const void *b)
{
    const uint64_t x = ((const listed_tensor *)a)->offset, y = ((const listed_tensor *)b)->offset;
    return (x > y) - (x < y);
}

static status place_tensors(const cursor *self, const json_t *metadata, listed_tensor *listed,
                            size_t count, error *err)
{
    const json_t *given = json_object_get(metadata, "general.alignment");
    const uint64_t alignment = given ? (uint64_t)json_integer_value(given) : GGUF_ALIGNMENT;
    if (alignment == 0 || alignment > GIB || (alignment & (alignment - 1)) != 0)
        return error_set(err, ERR_INPUT, "general.alignment is no power of two" DAMAGED);
    const size_t start = MIN(ROUND_UP(self->at, alignment), self->file.size);
    const size_t room = self->file.size - start;
    qsort(listed, count, sizeof *listed, compare_offsets);
    for (size_t i = 0, end = 0; i < count; i++) {
        gguf_tensor *tensor = &listed[i].tensor;
        const uint64_t offset = listed[i].offset;
        if (offset > room || tensor->bytes > room - offset)
            return error_set(err, ERR_INPUT,
                             "the file ends before the tensor %s does; it is cut off, so download "
                             "or copy it again",
                             tensor->name);
        if (offset < end || offset % alignment != 0)
            return error_set(err, ERR_INPUT, "the tensor %s %s" DAMAGED, tensor->name,
                             offset < end ? "overlaps another" : "is not aligned");
        tensor->data = self->file.data + start + offset;
        end = offset + tensor->bytes;
    }
    return OK;
}

status gguf_read_header(mapped_file file, const char *path, arena *pool, json_t **metadata,
                        buffer *tensors, error *err)
{
    cursor self = {.file = file, .pool = pool};
    const char *magic = take_bytes(&self, 4);
    if (!magic || memcmp(magic, GGUF_MAGIC, 4) != 0)
        return error_set(err, ERR_INPUT,
                         "this is not a GGUF file; if it is a saved web page or a Git LFS pointer, "
                         "download the file itself");
    const uint64_t version = take_number(&self, 4), count = take_number(&self, 8);
    const uint64_t keys = take_number(&self, 8);
    TRY(check_whole(&self, "its start", err));
    if (version != 2 && version != 3)
        return error_set(err, ERR_UNSUPPORTED,
                         "only little-endian GGUF of version 2 or 3 is supported; convert the "
                         "model again with a current llama.cpp");
    if (count > ENTRY_LIMIT || keys > ENTRY_LIMIT)
        return error_set(err, ERR_INPUT, "the header lists over %zu keys or tensors" DAMAGED,
                         ENTRY_LIMIT);
    listed_tensor *listed = arena_alloc(pool, count + 1, sizeof *listed);
    *metadata = json_object();
    if (!listed || !*metadata)
        return error_memory(err, "reading a GGUF header");
    for (size_t i = 0; i < keys; i++)
        TRY(read_entry(&self, *metadata, err));
    for (size_t i = 0; i < count; i++)
        TRY(read_tensor(&self, &listed[i], err));
    TRY(place_tensors(&self, *metadata, listed, count, err));
    for (size_t i = 0; i < count; i++) {
        listed[i].tensor.file = path;
        buffer_append(tensors, &listed[i].tensor, sizeof(gguf_tensor));
    }
    return tensors->failed ? error_memory(err, "reading a GGUF header") : OK;
}
