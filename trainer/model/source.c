#include "model/source.h"

#include "model/gguf_config.h"
#include "text/gguf_tokenizer.h"

static status open_gguf(model_source *self, architecture *shape, error *err)
{
    const char *path = self->place.path.text;
    TRY(gguf_open(path, &self->file, err));
    json_t *config = json_object();
    self->made = json_pack("{so}", "config.json", config);
    if (!self->made)
        return error_memory(err, "opening the model");
    const status st = gguf_config_read(self->file, config, shape, err);
    if (st != OK)
        return error_context(err, st, "%s", path);
    /* Rows of input_ids and benchmarks need no tokenizer, so a fault waits until one is wanted. */
    if (tokenizer_files_from_gguf(gguf_metadata(self->file), self->made, &self->text_fault) != OK)
        error_prepend(&self->text_fault, "%s", path);
    else
        self->text_fault = (error){};
    return OK;
}

/* Only the folder is resolved: a file's own name may be a link, into the Hub's cache for one, and
 * the other parts of a split model are found by that name. */
static status make_absolute(file_path *path, bool is_file, error *err)
{
    const file_path given = *path;
    if (!is_file)
        return path_absolute(given.text, path, err);
    file_path folder, absolute;
    TRY(path_parent(given.text, &folder, err));
    TRY(path_absolute(folder.text, &absolute, err));
    return path_format(path, err, "%s/%s", absolute.text, path_name(given.text));
}

status model_source_open(const char *name, const char *revision, model_source *out,
                         architecture *shape, error *err)
{
    *out = (model_source){};
    TRY(hub_model_open(name, revision, &out->place, err));
    /* An adapter names its base, and must find it from any working directory. */
    if (!*out->place.id)
        TRY(make_absolute(&out->place.path, out->place.is_gguf, err));
    return out->place.is_gguf ? open_gguf(out, shape, err)
                              : architecture_read(out->place.path.text, shape, err);
}

void model_source_close(model_source *self)
{
    gguf_close(self->file);
    json_decref(self->made);
    *self = (model_source){};
}

model_files model_source_files(const model_source *self)
{
    return (model_files){.place = self->place.path.text,
                         .made = self->made,
                         .fault = *self->text_fault.message ? &self->text_fault : nullptr};
}

const char *model_source_name(const model_source *self)
{
    return *self->place.id ? self->place.id : self->place.path.text;
}
