/* A loaded config as JSON and YAML, and its comparison with a saved one. */
#include "base/file.h"
#include "train/config_keys.h"
#include "train/config_yaml.h"

#include <stdlib.h>
#include <string.h>

static json_t *describe_record(const train_config *config, const key_table *table,
                               const void *record);

/* Resolves only a file's folder: a link's own name, and so its extension, must stay. */
static json_t *describe_input(const char *path)
{
    error unused;
    file_path folder, absolute;
    if (path_is_folder(path) && path_absolute(path, &absolute, &unused) == OK)
        return json_string(absolute.text);
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (path_is_file(path) &&
        path_format(&folder, &unused, "%.*s.", (int)(name - path), path) == OK &&
        path_absolute(folder.text, &absolute, &unused) == OK)
        return json_sprintf("%s/%s", strcmp(absolute.text, "/") == 0 ? "" : absolute.text, name);
    return json_string(path);
}

/* Returns `array` with `item`, or nullptr, having released both. */
static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return nullptr;
}

static json_t *describe_list(const text_list *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        array = append(array, json_string(list->items[i]));
    return array;
}

static json_t *describe_datasets(const train_config *config, const dataset_list *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        array = append(array, describe_record(config, &CONFIG_DATASET_TABLE, &list->items[i]));
    return array;
}

static json_t *describe_choice(const config_key *key, const void *field)
{
    int value;
    memcpy(&value, field, sizeof value);
    const key_choice *choice = key->choices;
    while (choice->name && choice->value != value)
        choice++;
    return json_string(choice->name);
}

static json_t *describe_text(const config_key *key, const char *text)
{
    if (!text)
        return json_null();
    return key->kind == KEY_INPUT || key->kind == KEY_PATH ? describe_input(text)
                                                           : json_string(text);
}

static json_t *describe_field(const train_config *config, const config_key *key, const void *record)
{
    const void *field = (const char *)record + key->offset;
    switch (key->kind) {
    case KEY_FLAG:
        return json_boolean(*(const bool *)field);
    case KEY_INT:
        return json_integer(*(const int *)field);
    case KEY_SEED:
    case KEY_BYTES:
        return json_integer((json_int_t) * (const uint64_t *)field);
    case KEY_NUMBER:
        return json_real(*(const double *)field);
    case KEY_CHOICE:
        return describe_choice(key, field);
    case KEY_LIST:
    case KEY_NAMES:
        return describe_list(field);
    case KEY_DATASETS:
        return describe_datasets(config, field);
    case KEY_MAPPING:
        return describe_record(config, key->members, record);
    default:
        if (key->kind == KEY_DATASET_TYPE && ((const dataset_settings *)record)->custom.given)
            return describe_record(config, key->members, record);
        return describe_text(key, *(const char *const *)field);
    }
}

/* Whether the value says more than leaving the key out would. */
static bool worth_writing(const train_config *config, const config_key *key, const json_t *value)
{
    if (json_is_array(value))
        return json_array_size(value) > 0;
    if (json_is_object(value))
        return json_object_size(value) > 0 || key->kind == KEY_DATASET_TYPE;
    if (key->zero_matters && config_is_set(config, key->name))
        return true;
    return key->fallback || json_is_string(value) || json_is_true(value) ||
           json_number_value(value) != 0;
}

static json_t *describe_record(const train_config *config, const key_table *table,
                               const void *record)
{
    json_t *object = json_object();
    for (size_t i = 0; i < table->count; i++) {
        const config_key *key = &table->keys[i];
        json_t *value = describe_field(config, key, record);
        if (value && !worth_writing(config, key, value)) {
            json_decref(value);
        } else if (json_object_set_new(object, key->name, value) != 0) {
            json_decref(object);
            return nullptr;
        }
    }
    return object;
}

json_t *config_to_json(const train_config *config)
{
    json_t *settings = describe_record(config, &CONFIG_TABLE, config);
    /* `adapter` says the first. The others were requests to one command, and repeating them unasked
     * would destroy a run. */
    json_object_del(settings, "load_in_4bit");
    json_object_del(settings, "overwrite_output_dir");
    json_object_del(settings, "resume_from_checkpoint");
    return settings;
}

status config_write(const train_config *config, const char *path, error *err)
{
    json_t *settings = config_to_json(config);
    buffer text = {};
    status st = config_yaml_emit(settings, &text, err);
    if (st == OK)
        st = file_write(path, text.data, text.size, err);
    buffer_free(&text);
    json_decref(settings);
    return st;
}

bool config_affects_result(const train_config *config, const char *key)
{
    const config_key *row = config_key_find(&CONFIG_TABLE, key);
    return row && (row->effect == AFFECTS_RESULT ||
                   (row->effect == AFFECTS_SELECTION && config->load_best_model_at_end));
}

/* Compares as text, at the precision with which JSON files are written. */
static void note_change(const char *name, const json_t *before, const json_t *now, buffer *changes)
{
    const size_t flags = JSON_ENCODE_ANY | JSON_SORT_KEYS | JSON_REAL_PRECISION(15);
    char *before_text = json_dumps(before, flags), *now_text = json_dumps(now, flags);
    const char *was = before_text ? before_text : "unset", *is = now_text ? now_text : "unset";
    if (strcmp(was, is) != 0)
        buffer_format(changes, "%s%s (was %.200s, now %.200s)", changes->size > 0 ? ", " : "", name,
                      was, is);
    changes->failed |= (before && !before_text) || (now && !now_text);
    free(before_text);
    free(now_text);
}

status config_check_unchanged(const train_config *config, const json_t *saved, error *err)
{
    json_t *settings = config_to_json(config);
    buffer changes = {.failed = !settings};
    for (size_t i = 0; i < CONFIG_TABLE.count; i++) {
        const char *name = CONFIG_TABLE.keys[i].name;
        if (config_affects_result(config, name))
            note_change(name, json_object_get(saved, name), json_object_get(settings, name),
                        &changes);
    }
    status st = OK;
    if (changes.failed)
        st = error_memory(err, "comparing settings");
    else if (changes.size > 0)
        st = error_set(err, ERR_INPUT,
                       "settings have changed since the checkpoint: %.800s; restore them, or start "
                       "a new run in another output_dir",
                       buffer_text(&changes));
    buffer_free(&changes);
    json_decref(settings);
    return st;
}
