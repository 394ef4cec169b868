/* Private to the GGUF reader and writer: the format's numbers, and one file's header. */
#ifndef VULKORA_FORMATS_GGUF_FORMAT_H
#define VULKORA_FORMATS_GGUF_FORMAT_H

#include "base/file.h"
#include "formats/gguf.h"

#include <stdint.h>

#define GGUF_MAGIC "GGUF"

constexpr int GGUF_ALIGNMENT = 32; /* unless general.alignment gives another */

typedef enum : uint32_t {
    VALUE_U8,
    VALUE_I8,
    VALUE_U16,
    VALUE_I16,
    VALUE_U32,
    VALUE_I32,
    VALUE_F32,
    VALUE_BOOL,
    VALUE_STRING,
    VALUE_ARRAY,
    VALUE_U64,
    VALUE_I64,
    VALUE_F64,
    VALUE_TYPE_COUNT
} gguf_value_type;

/* The number that a file gives to a float or a block format. */
uint32_t gguf_type_id(weight_format format);

/* Reads the metadata into a new object, and appends a gguf_tensor for each tensor. Names live in
 * `pool`; `path` must last as long. Messages leave it to the caller to name the file. */
status gguf_read_header(mapped_file file, const char *path, arena *pool, json_t **metadata,
                        buffer *tensors, error *err);

#endif
