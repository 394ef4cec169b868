#include "text/gguf/templates.h"

#include "base/file.h"
#include "base/json.h"
#include "text/jinja/interpreter.h"
#include "text/utf8.h"

#include <string.h>

#define DEFAULT_KEY "tokenizer.chat_template"
#define NAMED_KEY DEFAULT_KEY "."
#define NAMES_KEY "tokenizer.chat_templates"

static status list_templates(json_t *metadata, json_t *list, error *err)
{
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *key = json_object_iter_key(at);
        const bool is_default = strcmp(key, DEFAULT_KEY) == 0;
        if (!is_default && strncmp(key, NAMED_KEY, strlen(NAMED_KEY)) != 0)
            continue;
        json_t *source = json_object_iter_value(at);
        if (!json_is_plain_text(source))
            return error_set(err, ERR_INPUT, "%.80s is not UTF-8 text; replace the file", key);
        json_t *name = utf8_to_json(is_default ? "default" : key + strlen(NAMED_KEY));
        if (json_array_append_new(list, json_pack("{so sO}", "name", name, "template", source)))
            return error_memory(err, "reading the chat templates");
    }
    return OK;
}

status templates_from_gguf(const json_t *metadata, json_t *config, error *err)
{
    json_t *list = json_array();
    status st = list_templates((json_t *)metadata, list, err);
    json_t *usual = json_member(metadata, DEFAULT_KEY);
    const size_t count = json_array_size(list);
    if (st == OK && count > 0 &&
        json_object_set(config, "chat_template", usual && count == 1 ? usual : list) != 0)
        st = error_memory(err, "reading the chat templates");
    json_decref(list);
    return st;
}

static status put_template(json_t *metadata, const char *name, json_t *source, error *err)
{
    if (!name || !json_is_string(source))
        return error_set(err, ERR_INPUT, "each chat template must be UTF-8 text, with a name");
    const bool is_default = strcmp(name, "default") == 0;
    file_path key;
    TRY(path_format(&key, err, NAMED_KEY "%s", name));
    int failed = json_object_set(metadata, is_default ? DEFAULT_KEY : key.text, source);
    if (!is_default) {
        if (!json_member(metadata, NAMES_KEY))
            failed |= json_object_set_new(metadata, NAMES_KEY, json_array());
        failed |= json_array_append_new(json_member(metadata, NAMES_KEY), json_string(name));
    }
    return failed ? error_memory(err, "listing the chat templates") : OK;
}

static status put_file(json_t *metadata, const char *name, const char *path, error *err)
{
    buffer text = {};
    status st = file_read_text(path, JINJA_MAX_SOURCE_BYTES, &text, err);
    json_t *source = json_stringn(buffer_text(&text), text.size);
    if (st == OK && (st = put_template(metadata, name, source, err)) != OK)
        error_prepend(err, "%s", path);
    json_decref(source);
    buffer_free(&text);
    return st;
}

static status put_folder(json_t *metadata, const char *folder, arena *pool, error *err)
{
    char **names;
    size_t count;
    TRY(folder_list(folder, pool, &names, &count, err));
    for (size_t i = 0; i < count; i++) {
        if (!path_has_suffix(names[i], ".jinja"))
            continue;
        file_path path;
        TRY(path_format(&path, err, "%s/%s", folder, names[i]));
        names[i][strlen(names[i]) - strlen(".jinja")] = '\0';
        TRY(put_file(metadata, names[i], path.text, err));
    }
    return OK;
}

/* `entry` is one template, or several by name: as an object, or a list of {name, template}. */
static status put_entry(json_t *metadata, json_t *entry, error *err)
{
    if (entry && !json_is_array(entry) && !json_is_object(entry))
        return put_template(metadata, "default", entry, err);
    for (size_t i = 0; i < json_array_size(entry); i++) {
        const json_t *item = json_array_get(entry, i);
        TRY(put_template(metadata, json_string_value(json_member(item, "name")),
                         json_member(item, "template"), err));
    }
    for (void *at = json_object_iter(entry); at; at = json_object_iter_next(entry, at))
        TRY(put_template(metadata, json_object_iter_key(at), json_object_iter_value(at), err));
    return OK;
}

status templates_to_gguf(model_files files, const json_t *config, json_t *metadata, error *err)
{
    json_object_del(metadata, NAMES_KEY);
    file_path path;
    TRY(path_format(&path, err, "%s/chat_template.jinja", files.place));
    if (files.made || !path_is_file(path.text)) {
        const status st = put_entry(metadata, json_member(config, "chat_template"), err);
        return st == OK ? OK : error_context(err, st, "%s/tokenizer_config.json", files.place);
    }
    TRY(put_file(metadata, "default", path.text, err));
    TRY(path_format(&path, err, "%s/additional_chat_templates", files.place));
    arena pool = {};
    const status st = path_is_folder(path.text) ? put_folder(metadata, path.text, &pool, err) : OK;
    arena_free(&pool);
    return st;
}
