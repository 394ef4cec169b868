/* Finds a model's files, and joins their tensors into one sorted list. */
#include "formats/safetensors.h"

#include "formats/safetensors_file.h"
#include "formats/shards.h"

#include <stdlib.h>
#include <string.h>

struct safetensors {
    arena pool;
    safetensors_file *files;
    size_t file_count;
    stored_tensor *tensors; /* of all files, by name */
    size_t tensor_count;
};

static status reserve_files(safetensors *self, size_t count, error *err)
{
    self->files = arena_alloc(&self->pool, count, sizeof *self->files);
    return self->files ? OK : error_memory(err, "opening weights");
}

static status add_file(safetensors *self, const char *path, error *err)
{
    const char *kept = arena_format(&self->pool, "%s", path);
    if (!kept)
        return error_memory(err, "opening weights");
    return safetensors_file_open(kept, &self->files[self->file_count++], err);
}

static status open_single(safetensors *self, const char *path, error *err)
{
    TRY(reserve_files(self, 1, err));
    return add_file(self, path, err);
}

static status open_listed_shards(safetensors *self, const char *folder, json_t *shards, error *err)
{
    TRY(reserve_files(self, json_object_size(shards), err));
    const char *shard;
    json_t *names;
    json_object_foreach (shards, shard, names) {
        file_path path;
        TRY(path_format(&path, err, "%s/%s", folder, shard));
        if (!path_is_file(path.text))
            return error_set(err, ERR_INPUT, "%s is missing, though %s lists it; download it",
                             path.text, SHARD_INDEX_FILE);
        TRY(add_file(self, path.text, err));
        for (size_t i = 0; i < json_array_size(names); i++) {
            const char *name = json_string_value(json_array_get(names, i));
            if (!json_object_get(self->files[self->file_count - 1].header, name))
                return error_set(err, ERR_INPUT,
                                 "%s lacks %.200s, though %s places it there; download the model "
                                 "again",
                                 path.text, name, SHARD_INDEX_FILE);
        }
    }
    return OK;
}

static status refuse_folder(safetensors *self, const char *folder, error *err)
{
    char **names;
    size_t count;
    TRY(folder_list(folder, &self->pool, &names, &count, err));
    for (size_t i = 0; i < count; i++)
        if (strncmp(names[i], "pytorch_model", strlen("pytorch_model")) == 0)
            return error_set(err, ERR_UNSUPPORTED,
                             "%s has only PyTorch weights (%s), which can hold code; convert them "
                             "to safetensors, by save_pretrained in transformers",
                             folder, names[i]);
    return error_set(err, ERR_INPUT, "%s has no weights: it needs %s, or %s and its shards", folder,
                     WEIGHTS_FILE, SHARD_INDEX_FILE);
}

static status open_folder(safetensors *self, const char *folder, error *err)
{
    file_path path;
    TRY(path_format(&path, err, "%s/%s", folder, WEIGHTS_FILE));
    if (path_is_file(path.text))
        return open_single(self, path.text, err);
    TRY(path_format(&path, err, "%s/%s", folder, SHARD_INDEX_FILE));
    if (!path_is_file(path.text))
        return refuse_folder(self, folder, err);
    json_t *shards;
    TRY(shard_index_read(path.text, &shards, err));
    const status st = open_listed_shards(self, folder, shards, err);
    json_decref(shards);
    return st;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const stored_tensor *)a)->name, ((const stored_tensor *)b)->name);
}

static status join_tensors(safetensors *self, error *err)
{
    size_t total = 0;
    for (size_t i = 0; i < self->file_count; i++)
        total += self->files[i].tensor_count;
    self->tensors = arena_alloc(&self->pool, total, sizeof *self->tensors);
    if (!self->tensors)
        return error_memory(err, "opening weights");
    for (size_t i = 0; i < self->file_count; i++)
        for (size_t j = 0; j < self->files[i].tensor_count; j++)
            self->tensors[self->tensor_count++] = self->files[i].tensors[j];

    qsort(self->tensors, total, sizeof *self->tensors, compare_names);
    for (size_t i = 1; i < total; i++) {
        const stored_tensor *a = &self->tensors[i - 1], *b = &self->tensors[i];
        if (compare_names(a, b) == 0)
            return error_set(err, ERR_INPUT,
                             "%.200s is in both %s and %s; download the model again", a->name,
                             a->file, b->file);
    }
    return OK;
}

status safetensors_open(const char *path, safetensors **out, error *err)
{
    *out = nullptr;
    safetensors *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "opening weights");
    status st = path_is_folder(path) ? open_folder(self, path, err) : open_single(self, path, err);
    if (st == OK)
        st = join_tensors(self, err);
    if (st != OK) {
        safetensors_close(self);
        return st;
    }
    *out = self;
    return OK;
}

void safetensors_close(safetensors *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->file_count; i++)
        safetensors_file_close(&self->files[i]);
    arena_free(&self->pool);
    free(self);
}

const stored_tensor *safetensors_find(const safetensors *self, const char *name)
{
    const stored_tensor wanted = {.name = name};
    return bsearch(&wanted, self->tensors, self->tensor_count, sizeof wanted, compare_names);
}

size_t safetensors_count(const safetensors *self)
{
    return self->tensor_count;
}

const stored_tensor *safetensors_at(const safetensors *self, size_t index)
{
    return &self->tensors[index];
}

const char *safetensors_metadata(const safetensors *self, const char *key)
{
    for (size_t i = 0; i < self->file_count; i++) {
        const json_t *metadata = json_object_get(self->files[i].header, SAFETENSORS_METADATA_KEY);
        const char *value = json_string_value(json_object_get(metadata, key));
        if (value)
            return value;
    }
    return nullptr;
}
