/* How a model's folder names its weight files. */
#ifndef VULKORA_FORMATS_SHARDS_H
#define VULKORA_FORMATS_SHARDS_H

#include "base/error.h"

#include <jansson.h>

#define WEIGHTS_FILE "model.safetensors"
#define SHARD_INDEX_FILE "model.safetensors.index.json"

/* Whether `name`, put after "FOLDER/", stays inside that folder: it is relative, has no empty, "."
 * or ".." part, and holds no backslash or control character. */
bool name_stays_inside(const char *name);

/* Reads an index, and gives an object that maps each shard's checked name to an array of the names
 * of its tensors. The caller releases it with json_decref. */
status shard_index_read(const char *path, json_t **shards, error *err);

#endif
