/* One safetensors file: an 8-byte length, a JSON header of that length, and the tensors' bytes. */
#ifndef VULKORA_FORMATS_SAFETENSORS_FILE_H
#define VULKORA_FORMATS_SAFETENSORS_FILE_H

#include "base/file.h"
#include "formats/safetensors.h"

#include <jansson.h>

#define SAFETENSORS_METADATA_KEY "__metadata__"

typedef struct {
    const char *path;
    mapped_file mapping;
    json_t *header;         /* owns the tensors' names */
    stored_tensor *tensors; /* in the order of their bytes */
    size_t tensor_count;
} safetensors_file;

/* Maps and checks the file. `path` must outlive it. Close it whether or not this succeeds. */
status safetensors_file_open(const char *path, safetensors_file *out, error *err);
void safetensors_file_close(safetensors_file *file);

#endif
