#include "train/config_values.h"

#include "base/file.h"
#include "base/log.h"
#include "base/numbers.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#define NAME_SEPARATORS ", \t"

/* Puts the node's place before the message. On the command line, bad input is wrong usage. */
static status locate(const config_source *source, const config_node *node, status code)
{
    if (source->file)
        return error_context(source->err, code, "%s:%zu", source->file, node->line);
    return error_context(source->err, code == ERR_INPUT ? ERR_USAGE : code, "command line");
}

#define refuse(source, node, code, ...) \
    locate(source, node, error_set((source)->err, code, __VA_ARGS__))

static void describe_range(const config_key *key, buffer *out)
{
    buffer_append_text(out, key->kind == KEY_NUMBER ? "a number" : "a whole number");
    buffer_format(out, " from %.15g", key->low);
    if (key->high != INT_MAX && isfinite(key->high))
        buffer_format(out, " to %s%.15g", key->below_high ? "below " : "", key->high);
}

void config_describe_values(const config_key *key, buffer *out)
{
    static const char *const DESCRIPTIONS[] = {
        [KEY_TEXT] = "text",
        [KEY_PATH] = "a path",
        [KEY_INPUT] = "text",
        [KEY_FLAG] = "true or false",
        [KEY_BYTES] = "a size with its unit (GiB, GB, MiB, MB)",
        [KEY_LIST] = "a list of texts",
        [KEY_NAMES] = "a list of names",
        [KEY_MAPPING] = "a mapping",
        [KEY_DATASETS] = "a list of entries",
        [KEY_DATASET_TYPE] = "text or a mapping",
    };
    if (DESCRIPTIONS[key->kind])
        buffer_append_text(out, DESCRIPTIONS[key->kind]);
    else if (key->kind != KEY_CHOICE)
        describe_range(key, out);
    for (const key_choice *choice = key->choices; choice && choice->name; choice++) {
        const char *separator = choice[1].name ? ", " : " or ";
        buffer_format(out, "%s%s", choice == key->choices ? "" : separator, choice->name);
    }
}

static const char *describe_node(const config_node *node)
{
    if (node->kind == NODE_SCALAR)
        return *node->text ? node->text : "empty";
    if (node->kind == NODE_NULL)
        return "empty";
    return node->kind == NODE_LIST ? "a list" : "a mapping";
}

static status refuse_value(const config_source *source, const config_key *key,
                           const config_node *value)
{
    buffer wanted = {};
    config_describe_values(key, &wanted);
    error_write(source->err, "%s is %.80s, but must be %s", key->name, describe_node(value),
                buffer_text(&wanted));
    buffer_free(&wanted);
    return locate(source, value, ERR_INPUT);
}

/* Reads a finite number, in which YAML allows underscores. Gives the text after it, or nullptr. */
static const char *read_number(const char *text, double *out)
{
    char digits[64];
    size_t count = 0;
    for (; *text && strchr("0123456789_.eE+-", *text) && count + 1 < sizeof digits; text++)
        if (*text != '_')
            digits[count++] = *text;
    digits[count] = '\0';
    char *end;
    *out = strtod(digits, &end);
    return count > 0 && !*end && isfinite(*out) ? text : nullptr;
}

static bool store_number(const config_key *key, const char *text, void *field)
{
    double value;
    const char *rest = read_number(text, &value);
    if (!rest || *rest || value < key->low || value > key->high ||
        (key->below_high && value == key->high) ||
        (key->kind != KEY_NUMBER && value != floor(value)))
        return false;
    if (key->kind == KEY_NUMBER)
        *(double *)field = value;
    else if (key->kind == KEY_INT)
        *(int *)field = (int)value;
    else
        *(uint64_t *)field = (uint64_t)value;
    return true;
}

static bool store_bytes(const char *text, uint64_t *field)
{
    static const struct {
        const char *names;
        double bytes;
    } UNITS[] = {
        {"B", 1},          {"KB", 1e3},       {"MB", 1e6},       {"GB", 1e9},       {"TB", 1e12},
        {"K KiB", 0x1p10}, {"M MiB", 0x1p20}, {"G GiB", 0x1p30}, {"T TiB", 0x1p40},
    };
    double amount, unit_bytes = 0;
    const char *unit = read_number(text, &amount);
    if (!unit)
        return false;
    unit += strspn(unit, " ");
    for (size_t i = 0; i < COUNT_OF(UNITS); i++)
        if (config_word_listed(UNITS[i].names, *unit ? unit : "B"))
            unit_bytes = UNITS[i].bytes;
    /* A bare "8" has lost its unit. */
    const double bytes = amount * unit_bytes;
    if (unit_bytes == 0 || bytes > 0x1p50 || (bytes < 1000 && bytes != 0))
        return false;
    *field = (uint64_t)bytes;
    return true;
}

static bool store_flag(const char *text, bool *field)
{
    *field = config_word_listed("true yes on 1", text);
    return *field || config_word_listed("false no off 0", text);
}

static bool store_choice(const config_key *key, const char *text, void *field)
{
    for (const key_choice *choice = key->choices; choice->name; choice++) {
        if (config_same_name(text, choice->name)) {
            memcpy(field, &choice->value, sizeof choice->value);
            if (choice->notice)
                log_note("%s: %s %s", key->name, choice->name, choice->notice);
            return true;
        }
    }
    return false;
}

static bool path_exists(const char *path)
{
    return path_is_file(path) || path_is_folder(path);
}

/* Expands "~/". An input that is not in the working directory may be beside the config. */
static status store_path(const config_source *source, const config_key *key, const char *text,
                         const char **field)
{
    if (!*text)
        return OK;
    const char *home = getenv("HOME");
    const char *slash = source->file ? strrchr(source->file, '/') : nullptr;
    *field = text;
    if (home && strncmp(text, "~/", 2) == 0) {
        *field = arena_format(source->pool, "%s%s", home, text + 1);
    } else if (key->kind == KEY_INPUT && slash && text[0] != '/' && !path_exists(text)) {
        const char *beside =
            arena_format(source->pool, "%.*s/%s", (int)(slash - source->file), source->file, text);
        if (!beside || path_exists(beside))
            *field = beside;
    }
    return *field ? OK : error_memory(source->err, "reading a config");
}

static status store_scalar(const config_source *source, const config_key *key,
                           const config_node *value, void *field)
{
    bool valid = false;
    if (value->kind != NODE_SCALAR)
        return refuse_value(source, key, value);
    switch (key->kind) {
    case KEY_PATH:
    case KEY_INPUT:
        return store_path(source, key, value->text, field);
    case KEY_TEXT:
    case KEY_DATASET_TYPE:
        *(const char **)field = value->text;
        return OK;
    case KEY_FLAG:
        valid = store_flag(value->text, field);
        break;
    case KEY_BYTES:
        valid = store_bytes(value->text, field);
        break;
    case KEY_CHOICE:
        valid = store_choice(key, value->text, field);
        break;
    default:
        valid = store_number(key, value->text, field);
    }
    return valid ? OK : refuse_value(source, key, value);
}

/* These walk a list's items. Any other value is a list of itself alone. */
static const config_node *first_item(const config_node *value)
{
    return value->kind == NODE_LIST ? value->first_child : value;
}

static const config_node *next_item(const config_node *value, const config_node *item)
{
    return value->kind == NODE_LIST ? item->next : nullptr;
}

static status split_names(const config_source *source, const char *text, const char **items,
                          size_t *count)
{
    for (text += strspn(text, NAME_SEPARATORS); *text; text += strspn(text, NAME_SEPARATORS)) {
        const size_t length = strcspn(text, NAME_SEPARATORS);
        items[*count] = arena_copy_text(source->pool, text, length);
        if (!items[(*count)++])
            return error_memory(source->err, "reading a config");
        text += length;
    }
    return OK;
}

static status store_list(const config_source *source, const config_key *key,
                         const config_node *value, text_list *field)
{
    const bool split = key->kind == KEY_NAMES && value->kind == NODE_SCALAR;
    const size_t most = split ? strlen(value->text) : value->child_count + 1;
    const char **items = arena_alloc(source->pool, most, sizeof *items);
    if (!items)
        return error_memory(source->err, "reading a config");
    *field = (text_list){items, 0};
    if (split)
        return split_names(source, value->text, items, &field->count);
    for (const config_node *item = first_item(value); item; item = next_item(value, item)) {
        if (item->kind == NODE_SCALAR)
            items[field->count++] = item->text;
        else if (item->kind != NODE_NULL)
            return refuse_value(source, key, item);
    }
    return OK;
}

status config_check_unique(const config_source *source, const config_node *mapping,
                           const config_node *pair)
{
    for (const config_node *other = mapping->first_child; other != pair; other = other->next)
        if (config_same_name(other->key, pair->key))
            return refuse(source, pair, ERR_INPUT, "%.80s is also on line %zu; keep one of them",
                          pair->key, other->line);
    return OK;
}

static status store_members(const config_source *source, const config_key *key,
                            const config_node *value, void *record)
{
    if (value->kind != NODE_MAPPING)
        return refuse_value(source, key, value);
    for (const config_node *pair = value->first_child; pair; pair = pair->next) {
        TRY(config_check_unique(source, value, pair));
        TRY(config_store_pair(source, key->members, pair, record));
    }
    return OK;
}

static status store_datasets(const config_source *source, const config_key *key,
                             const config_node *value, dataset_list *field)
{
    dataset_settings *entries = arena_alloc(source->pool, value->child_count + 1, sizeof *entries);
    if (!entries)
        return error_memory(source->err, "reading a config");
    *field = (dataset_list){entries, 0};
    for (const config_node *item = first_item(value); item; item = next_item(value, item)) {
        if (item->kind == NODE_NULL)
            continue;
        dataset_settings *entry = &entries[field->count++];
        if (item->kind == NODE_SCALAR)
            TRY(config_store(source, config_key_find(key->members, "path"), item, entry));
        else
            TRY(store_members(source, key, item, entry));
        if (!entry->path)
            return refuse(source, item, ERR_INPUT,
                          "an entry of %s has no path; each starts with \"- path: FILE\"",
                          key->name);
    }
    return OK;
}

status config_store(const config_source *source, const config_key *key, const config_node *value,
                    void *record)
{
    void *field = (char *)record + key->offset;
    if (value->kind == NODE_NULL)
        return OK;
    if (key->kind == KEY_LIST || key->kind == KEY_NAMES)
        return store_list(source, key, value, field);
    if (key->kind == KEY_DATASETS)
        return store_datasets(source, key, value, field);
    if (key->kind == KEY_DATASET_TYPE && value->kind == NODE_MAPPING) {
        ((dataset_settings *)record)->custom.given = true;
        return store_members(source, key, value, record);
    }
    if (key->kind == KEY_MAPPING)
        return store_members(source, key, value, record);
    return store_scalar(source, key, value, field);
}

/* The part of `value` that would change the result, or nullptr. */
static const config_node *find_harm(const foreign_keys *foreign, const config_node *value)
{
    for (const config_node *item = first_item(value); item; item = next_item(value, item)) {
        /* As an item of a list, 0 is an index, and not "off". */
        const bool is_index = value->kind == NODE_LIST && strcmp(item->text, "0") == 0;
        if (item->child_count > 0 || is_index ||
            (*item->text && !config_word_listed(foreign->harmless, item->text)))
            return item;
    }
    return nullptr;
}

static status pass_foreign(const config_source *source, const foreign_keys *foreign,
                           const config_node *pair)
{
    const bool any_value = strcmp(foreign->harmless, "*") == 0;
    const config_node *harm = any_value ? nullptr : find_harm(foreign, pair);
    if (harm)
        return refuse(source, pair, ERR_UNSUPPORTED,
                      "%.80s%s%.120s is not supported, and would change the result; %s", pair->key,
                      *harm->text ? ": " : "", harm->text,
                      foreign->remedy ? foreign->remedy : "remove it");
    /* A feature that is off is not worth a mention. */
    if ((any_value && pair->kind != NODE_NULL) || pair->child_count > 0)
        buffer_format(source->ignored, "%s%s", source->ignored->size > 0 ? ", " : "", pair->key);
    return OK;
}

static status refuse_unknown(const config_source *source, const key_table *table,
                             const config_node *pair)
{
    const bool top = table == &CONFIG_TABLE;
    if (config_key_find(top ? &CONFIG_DATASET_TABLE : &CONFIG_TABLE, pair->key))
        return refuse(source, pair, ERR_INPUT, "%s belongs %s", pair->key,
                      top ? "in an entry of datasets" : "at the top level; remove its indentation");
    const char *nearest = config_key_suggest(table, pair->key, source->pool);
    if (nearest)
        return refuse(source, pair, ERR_INPUT, "unknown key %.80s; did you mean %s?", pair->key,
                      nearest);
    return refuse(source, pair, ERR_INPUT, "unknown key %.80s; docs/config.md lists the keys",
                  pair->key);
}

status config_store_pair(const config_source *source, const key_table *table,
                         const config_node *pair, void *record)
{
    const config_key *key = config_key_find(table, pair->key);
    if (key)
        return config_store(source, key, pair, record);
    const foreign_keys *foreign = config_foreign_find(table, pair->key);
    if (foreign)
        return pass_foreign(source, foreign, pair);
    /* Old configs list many keys with no value. On the command line, one is a mistake. */
    return pair->kind == NODE_NULL && source->file ? OK : refuse_unknown(source, table, pair);
}
