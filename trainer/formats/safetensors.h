/* Safetensors files: a mapped reader, for one file or a model's folder, and a writer. */
#ifndef VULKORA_FORMATS_SAFETENSORS_H
#define VULKORA_FORMATS_SAFETENSORS_H

#include "base/error.h"
#include "base/log.h"

#include <stddef.h>
#include <stdio.h>

typedef enum {
    STORED_F32,
    STORED_F16,
    STORED_BF16,
    STORED_F64,
    STORED_I32,
    STORED_I64,
    STORED_U8,
    STORED_OTHER, /* see `type_name` */
} stored_type;

constexpr int STORED_MAX_DIMS = 8;

/* A row-major, little-endian tensor. The reader fills every field, with pointers that last until
 * safetensors_close. The writer needs only the first five. */
typedef struct {
    const char *name;
    stored_type type;
    size_t dims;
    size_t shape[STORED_MAX_DIMS];
    const void *data; /* when read: in the mapped file, and possibly unaligned */

    size_t elements, bytes;
    const char *type_name; /* as the file spells it: "BF16", "F8_E4M3" */
    const char *file;      /* the path of the file that holds it */
} stored_tensor;

/* Converts an F32, F16 or BF16 tensor into `elements` floats. False for any other type. */
bool stored_to_f32(const stored_tensor *tensor, float *out);

/* "[576, 1536]", for messages. */
short_text stored_shape_text(const stored_tensor *tensor);

/* Any thread may use an open reader. */
typedef struct safetensors safetensors;

/* Opens a file, or a folder with model.safetensors or with model.safetensors.index.json and its
 * shards. Every header is checked in full, so each tensor's bytes lie within its file and match its
 * shape. No tensor data is read. */
status safetensors_open(const char *path, safetensors **out, error *err);
void safetensors_close(safetensors *self);

/* nullptr when there is no such tensor. */
const stored_tensor *safetensors_find(const safetensors *self, const char *name);

/* The tensors, sorted bytewise by name. */
size_t safetensors_count(const safetensors *self);
const stored_tensor *safetensors_at(const safetensors *self, size_t index);

/* A metadata value (of the first shard that has the key), or nullptr. */
const char *safetensors_metadata(const safetensors *self, const char *key);

typedef struct {
    const char *key, *value;
} metadata_entry;

/* Writes the file whole or not at all. Its bytes depend on the contents alone, and not on the order
 * of the arguments. Each tensor is aligned for its type. */
status safetensors_write(const char *path, const stored_tensor *tensors, size_t tensor_count,
                         const metadata_entry *metadata, size_t metadata_count, error *err);

/* Writes one tensor's bytes. Its `data` is whatever the caller put there. */
typedef struct {
    status (*write)(void *context, const stored_tensor *tensor, FILE *stream, error *err);
    void *context;
} tensor_source;

/* The same, for tensors that are made as they are written. */
status safetensors_stream(const char *path, const stored_tensor *tensors, size_t tensor_count,
                          const metadata_entry *metadata, size_t metadata_count,
                          tensor_source source, error *err);

#endif
