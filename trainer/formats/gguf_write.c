#include "base/numbers.h"
#include "formats/gguf_format.h"
#include "formats/weights.h"

typedef struct {
    FILE *stream;
    size_t written;
} output;

static void put_bytes(output *self, const void *bytes, size_t size)
{
    fwrite(bytes, 1, size, self->stream);
    self->written += size;
}

static void put_number(output *self, uint64_t number, size_t size)
{
    put_bytes(self, &number, size);
}

static void put_text(output *self, const char *text, size_t length)
{
    put_number(self, length, 8);
    put_bytes(self, text, length);
}

static gguf_value_type type_of(const json_t *value, gguf_value_type of_integers)
{
    return json_is_array(value)     ? VALUE_ARRAY
           : json_is_boolean(value) ? VALUE_BOOL
           : json_is_integer(value) ? of_integers
           : json_is_real(value)    ? VALUE_F32
                                    : VALUE_STRING;
}

static void put_scalar(output *self, gguf_value_type type, const json_t *value)
{
    if (type == VALUE_STRING)
        put_text(self, json_is_string(value) ? json_string_value(value) : "",
                 json_string_length(value));
    else if (type == VALUE_BOOL)
        put_number(self, json_is_true(value), 1);
    else if (type == VALUE_F32)
        put_number(self, f32_bits((float)json_number_value(value)), 4);
    else
        put_number(self, (uint64_t)json_integer_value(value), 4);
}

static void put_value(output *self, const json_t *value)
{
    const gguf_value_type type = type_of(value, VALUE_U32);
    put_number(self, type, 4);
    if (type != VALUE_ARRAY) {
        put_scalar(self, type, value);
        return;
    }
    const gguf_value_type item_type = type_of(json_array_get(value, 0), VALUE_I32);
    put_number(self, item_type, 4);
    put_number(self, json_array_size(value), 8);
    for (size_t i = 0; i < json_array_size(value); i++)
        put_scalar(self, item_type, json_array_get(value, i));
}

void gguf_write_header(FILE *stream, const json_t *metadata, const gguf_tensor *tensors,
                       size_t count)
{
    output self = {.stream = stream};
    put_bytes(&self, GGUF_MAGIC, 4);
    put_number(&self, 3, 4);
    put_number(&self, count, 8);
    put_number(&self, json_object_size(metadata), 8);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)metadata, key, value) {
        put_text(&self, key, strlen(key));
        put_value(&self, value);
    }
    size_t offset = 0;
    for (const gguf_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        put_text(&self, tensor->name, strlen(tensor->name));
        put_number(&self, (uint64_t)tensor->dims, 4);
        put_number(&self, tensor->cols, 8);
        if (tensor->dims > 1)
            put_number(&self, tensor->rows, 8);
        put_number(&self, gguf_type_id(tensor->format), 4);
        put_number(&self, offset, 8);
        offset += ROUND_UP(weight_values_bytes(tensor->format, tensor->rows * tensor->cols),
                           GGUF_ALIGNMENT);
    }
    gguf_write_padding(stream, self.written);
}

void gguf_write_padding(FILE *stream, size_t written)
{
    static const char zeros[GGUF_ALIGNMENT];
    fwrite(zeros, 1, ROUND_UP(written, GGUF_ALIGNMENT) - written, stream);
}
