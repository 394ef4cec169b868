/* Opens a GGUF model, in one file or in parts. */
#include "base/numbers.h"
#include "formats/gguf_format.h"

#include <stdlib.h>

constexpr int PART_LIMIT = 999;

struct gguf {
    arena pool;
    json_t *metadata;
    buffer tensors; /* gguf_tensor */
    mapped_file parts[PART_LIMIT];
    int part_count;
};

static json_int_t integer_at(const json_t *metadata, const char *key)
{
    return json_integer_value(json_object_get(metadata, key));
}

static status open_part(gguf *self, const char *path, json_t **metadata, error *err)
{
    const char *kept = arena_copy_text(&self->pool, path, strlen(path));
    if (!kept)
        return error_memory(err, "opening a GGUF");
    TRY(file_map(path, &self->parts[self->part_count], err));
    const status st = gguf_read_header(self->parts[self->part_count++], kept, &self->pool, metadata,
                                       &self->tensors, err);
    return st == OK ? OK : error_context(err, st, "%s", path);
}

/* The first part has the model's metadata, and each part has its own number. */
static status open_sibling(gguf *self, const char *path, int index, int count, error *err)
{
    if (!path_is_file(path))
        return error_set(err, ERR_INPUT, "%s is missing; put all %d parts in one folder", path,
                         count);
    json_t *metadata = nullptr;
    status st = open_part(self, path, &metadata, err);
    if (st == OK &&
        (integer_at(metadata, "split.no") != index || integer_at(metadata, "split.count") != count))
        st = error_set(err, ERR_INPUT, "%s is not part %d of %d; take all parts from one model",
                       path, index + 1, count);
    if (index == 0) {
        json_decref(self->metadata);
        self->metadata = json_incref(metadata);
    }
    json_decref(metadata);
    return st;
}

static status open_siblings(gguf *self, const char *path, error *err)
{
    const json_int_t count = integer_at(self->metadata, "split.count");
    const json_int_t own = integer_at(self->metadata, "split.no");
    if (count <= 1)
        return OK;
    if (count > PART_LIMIT || own < 0 || own >= count)
        return error_set(err, ERR_INPUT, "%s has impossible split.* keys; download it again", path);
    char suffix[64];
    snprintf(suffix, sizeof suffix, "-%05d-of-%05d.gguf", (int)own + 1, (int)count);
    if (!path_has_suffix(path, suffix))
        return error_set(err, ERR_INPUT,
                         "%s is one part of a split model; its name must end with %s, with the "
                         "other parts beside it",
                         path, suffix);
    const size_t stem = strlen(path) - strlen(suffix);
    for (int index = 0; index < count; index++) {
        file_path sibling;
        TRY(path_format(&sibling, err, "%.*s-%05d%s", (int)stem, path, index + 1,
                        path + stem + strlen("-00000")));
        if (index != own)
            TRY(open_sibling(self, sibling.text, index, (int)count, err));
    }
    const json_int_t promised = integer_at(self->metadata, "split.tensors.count");
    if (promised != (json_int_t)gguf_count(self))
        return error_set(err, ERR_INPUT,
                         "the parts of %s hold %zu tensors, not %lld; take all from one model",
                         path, gguf_count(self), promised);
    return OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const gguf_tensor *)a)->name, ((const gguf_tensor *)b)->name);
}

static status open_all(gguf *self, const char *path, error *err)
{
    TRY(open_part(self, path, &self->metadata, err));
    TRY(open_siblings(self, path, err));
    if (gguf_count(self) > 0)
        qsort(self->tensors.data, gguf_count(self), sizeof(gguf_tensor), compare_names);
    for (size_t i = 1; i < gguf_count(self); i++)
        if (compare_names(gguf_at(self, i - 1), gguf_at(self, i)) == 0)
            return error_set(err, ERR_INPUT, "%s has the tensor %s twice; download it again",
                             gguf_at(self, i)->file, gguf_at(self, i)->name);
    return OK;
}

status gguf_open(const char *path, gguf **out, error *err)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return error_memory(err, "opening a GGUF");
    const status st = open_all(*out, path, err);
    if (st != OK) {
        gguf_close(*out);
        *out = nullptr;
    }
    return st;
}

void gguf_close(gguf *self)
{
    if (!self)
        return;
    for (int i = 0; i < self->part_count; i++)
        file_unmap(&self->parts[i]);
    json_decref(self->metadata);
    buffer_free(&self->tensors);
    arena_free(&self->pool);
    free(self);
}

const json_t *gguf_metadata(const gguf *self)
{
    return self->metadata;
}

const gguf_tensor *gguf_find(const gguf *self, const char *name)
{
    if (gguf_count(self) == 0)
        return nullptr;
    return bsearch(&(gguf_tensor){.name = name}, self->tensors.data, gguf_count(self),
                   sizeof(gguf_tensor), compare_names);
}

size_t gguf_count(const gguf *self)
{
    return self->tensors.size / sizeof(gguf_tensor);
}

const gguf_tensor *gguf_at(const gguf *self, size_t index)
{
    return (const gguf_tensor *)self->tensors.data + index;
}
