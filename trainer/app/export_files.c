#include "app/export_files.h"

#include "app/export_runners.h"
#include "base/json.h"
#include "model/gguf_adapter.h"

#include <string.h>

static status name_files(const export_plan *self, const tuned_model *tuned, const char *path,
                         export_paths *out, error *err)
{
    const int stem = (int)strlen(path) - (path_has_suffix(path, ".gguf") ? 5 : 0);
    TRY(path_format(&out->main, err, "%s", path));
    if (export_is_folder(self->format))
        return OK;
    if (self->format == EXPORT_GGUF_LORA && !tuned->source.file)
        TRY(path_format(&out->base, err, "%.*s-base.gguf", stem, path));
    return path_format(&out->modelfile, err, "%.*s.Modelfile", stem, path);
}

static bool is_same_place(const char *a, const char *b)
{
    file_path first, second;
    return b && path_absolute(a, &first, &(error){}) == OK &&
           path_absolute(b, &second, &(error){}) == OK && strcmp(first.text, second.text) == 0;
}

static bool folder_is_empty(const char *path)
{
    arena pool = {};
    char **names;
    size_t count = 1;
    const bool empty = folder_list(path, &pool, &names, &count, &(error){}) == OK && count == 0;
    arena_free(&pool);
    return empty;
}

static status check_place(const char *path, bool as_folder, const tuned_model *tuned,
                          bool overwrite, error *err)
{
    if (!*path)
        return OK;
    if (is_same_place(path, tuned->adapter_path) ||
        is_same_place(path, tuned->source.place.path.text) ||
        folder_has_file(path, RUN_RECORD_FILE))
        return error_set(err, ERR_INPUT,
                         "%s is a run or this export's own source; choose another --out", path);
    if (as_folder ? path_is_file(path) : path_is_folder(path) || !*path_name(path))
        return error_set(err, ERR_INPUT,
                         "%s is a %s, and this format is a %s; choose another --out", path,
                         as_folder ? "file" : "folder", as_folder ? "folder" : "file");
    const bool taken = path_is_file(path) || (path_is_folder(path) && !folder_is_empty(path));
    if (taken && !overwrite)
        return error_set(err, ERR_INPUT,
                         "%s is already there; choose another --out, or add --overwrite", path);
    return OK;
}

/* transformers would load the old files in place of the new, or on top of them. */
static status check_kind_of_folder(const export_plan *self, error *err)
{
    const char *other = self->format == EXPORT_PEFT ? "config.json" : PEFT_CONFIG_FILE;
    if (export_is_folder(self->format) && folder_has_file(self->final.main.text, other))
        return error_set(err, ERR_INPUT,
                         "%s holds %s, and an adapter and a model cannot share a folder; choose "
                         "another --out",
                         self->final.main.text, other);
    return OK;
}

status export_plan_paths(export_plan *self, const tuned_model *tuned, const char *out,
                         bool overwrite, error *err)
{
    const bool as_folder = export_is_folder(self->format);
    TRY(name_files(self, tuned, out, &self->final, err));
    TRY(check_place(self->final.main.text, as_folder, tuned, overwrite, err));
    TRY(check_place(self->final.modelfile.text, false, tuned, overwrite, err));
    TRY(check_place(self->final.base.text, false, tuned, overwrite, err));
    TRY(check_kind_of_folder(self, err));
    file_path parent, staged;
    TRY(path_parent(out, &parent, err));
    TRY(staging_open(as_folder ? out : parent.text, &self->stage, err));
    TRY(path_format(&staged, err, "%s/%s", self->stage.folder.text,
                    as_folder ? "" : path_name(out)));
    return name_files(self, tuned, staged.text, &self->staged, err);
}

export_model export_model_of(const tuned_model *tuned, const weight_store *weights, int threads)
{
    const tokenizer *tokens = tuned->tokens;
    return (export_model){.source = &tuned->source,
                          .weights = weights,
                          .adapter = tuned->adapter_path ? &tuned->adapter : nullptr,
                          .special = tokens ? tokenizer_special_tokens(tokens) : nullptr,
                          .chat = tuned->chat.template,
                          .stops = tuned->stops,
                          .eos = tokens ? tokenizer_special_id(tokens, SPECIAL_EOS) : TOKEN_NONE,
                          .terminator = tokens ? tuned->chat.terminator : TOKEN_NONE,
                          .threads = threads};
}

/* A folder's files are copied, which keeps every setting of an adapter from elsewhere. */
static status write_peft(const tuned_model *tuned, const char *folder, error *err)
{
    const char *from = tuned->adapter_path, *base = model_source_name(&tuned->source);
    if (path_is_file(from)) {
        peft_adapter named = tuned->adapter;
        named.base_model = base;
        return peft_write(folder, &named, err);
    }
    TRY(folder_copy_file(from, folder, PEFT_WEIGHTS_FILE, err));
    file_path path;
    json_t *config;
    TRY(path_format(&path, err, "%s/" PEFT_CONFIG_FILE, folder));
    TRY(read_optional_json(files_in_folder(from), PEFT_CONFIG_FILE, &config, err));
    const bool named =
        json_object_set_new(config, "base_model_name_or_path", json_string_nocheck(base)) == 0;
    const status st = json_write_file(path.text, named ? config : nullptr, err);
    json_decref(config);
    return st;
}

status export_write(const export_plan *self, const tuned_model *tuned, const export_model *content,
                    error *err)
{
    const char *path = self->staged.main.text;
    export_model model = *content;
    TRY(export_is_folder(self->format) ? export_text_files(content, path, err)
                                       : export_for_runners(self, tuned, &model.omits_bos, err));
    if (*self->staged.base.text) {
        export_model base = model;
        base.adapter = nullptr;
        TRY(export_gguf(&base, self->type, self->staged.base.text, err));
    }
    switch (self->format) {
    case EXPORT_PEFT:
        return write_peft(tuned, path, err);
    case EXPORT_GGUF_LORA:
        return gguf_adapter_write(path, &tuned->shape, &tuned->adapter, err);
    case EXPORT_MERGED:
        return export_merged(content, self->type->usual, path, err);
    default:
        return export_gguf(&model, self->type, path, err);
    }
}
