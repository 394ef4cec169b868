#include "datasets/card.h"

#include "base/file.h"
#include "base/numbers.h"
#include "datasets/json_row.h"

#include <yaml.h>

constexpr size_t CARD_BYTES_LIMIT = 16 * MIB;
constexpr int CARD_FILES_LIMIT = 100000; /* YAML's aliases could multiply a small card */

typedef struct {
    yaml_document_t document;
    arena *pool;
    buffer *out;
    const char *folder; /* the configuration's data_dir */
} card;

static const char *text_of(const yaml_node_t *node)
{
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : nullptr;
}

static yaml_node_t *member(card *self, const yaml_node_t *node, const char *key)
{
    if (!node || node->type != YAML_MAPPING_NODE)
        return nullptr;
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const char *name = text_of(yaml_document_get_node(&self->document, pair->key));
        if (name && strcmp(name, key) == 0)
            return yaml_document_get_node(&self->document, pair->value);
    }
    return nullptr;
}

/* nullptr past the end. Anything but a list is a list of itself. */
static yaml_node_t *item(card *self, yaml_node_t *node, size_t index)
{
    if (!node || node->type != YAML_SEQUENCE_NODE)
        return index == 0 ? node : nullptr;
    const yaml_node_item_t *items = node->data.sequence.items.start;
    if (index >= (size_t)(node->data.sequence.items.top - items))
        return nullptr;
    return yaml_document_get_node(&self->document, items[index]);
}

static status add_pattern(card *self, const char *split, const char *pattern, error *err)
{
    if (!pattern || self->out->size > CARD_FILES_LIMIT * sizeof(card_files))
        return error_set(err, ERR_INPUT, "its data_files cannot be read; set data_files yourself");
    const card_files files = {
        split ? arena_format(self->pool, "%s", split) : nullptr,
        arena_format(self->pool, "%s%s%s", self->folder ? self->folder : "",
                     self->folder ? "/" : "", pattern),
    };
    buffer_append(self->out, &files, sizeof files);
    if (!files.pattern || (split && !files.split) || self->out->failed)
        return error_memory(err, "reading a dataset's card");
    return OK;
}

static status add_files(card *self, const yaml_node_t *config, error *err)
{
    self->folder = text_of(member(self, config, "data_dir"));
    yaml_node_t *all = member(self, config, "data_files");
    if (!all)
        return add_pattern(self, nullptr, "**", err);
    yaml_node_t *files = nullptr;
    for (size_t i = 0; (files = item(self, all, i)); i++) {
        const char *split = text_of(member(self, files, "split"));
        yaml_node_t *paths = split ? member(self, files, "path") : files;
        for (size_t j = 0; j == 0 || item(self, paths, j); j++)
            TRY(add_pattern(self, split ? split : "train", text_of(item(self, paths, j)), err));
    }
    return OK;
}

static status choose_config(card *self, const char *wanted, error *err)
{
    yaml_node_t *configs = member(self, yaml_document_get_root_node(&self->document), "configs");
    if (!text_of(member(self, item(self, configs, 0), "config_name")))
        return OK;
    buffer names = {};
    const yaml_node_t *config = nullptr;
    for (size_t i = 0; (config = item(self, configs, i)); i++) {
        const char *name = text_of(member(self, config, "config_name"));
        const char *marked = text_of(member(self, config, "default"));
        if (!name)
            continue;
        const bool is_default = !item(self, configs, 1) || strcmp(name, "default") == 0 ||
                                (marked && names_match(marked, "true"));
        if (wanted ? strcmp(name, wanted) == 0 : is_default)
            break;
        if (names.size < 400)
            buffer_format(&names, "%s%s", names.size > 0 ? ", " : "", name);
    }
    const status st = config
                          ? add_files(self, config, err)
                          : error_set(err, ERR_INPUT, "set `name` to one of its configurations: %s",
                                      buffer_text(&names));
    buffer_free(&names);
    return st;
}

static status parse_card(card *self, const char *text, const char *name, error *err)
{
    const char *end = strncmp(text, "---", 3) == 0 ? strstr(text, "\n---") : nullptr;
    const char *configs = strstr(text, "\nconfigs:");
    if (!end || !configs || configs > end)
        return OK;
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return error_memory(err, "reading a dataset's card");
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, (size_t)(end - text) + 1);
    status st = OK;
    if (yaml_parser_load(&parser, &self->document)) {
        st = choose_config(self, name, err);
        yaml_document_delete(&self->document);
    } else {
        st = error_set(err, ERR_INPUT, "README.md: line %zu: %s; set data_files yourself",
                       parser.problem_mark.line + 1, parser.problem ? parser.problem : "bad YAML");
    }
    yaml_parser_delete(&parser);
    return st;
}

status card_read(const char *path, const char *name, arena *pool, buffer *out, error *err)
{
    buffer text = {};
    card self = {.pool = pool, .out = out};
    status st = file_read_text(path, CARD_BYTES_LIMIT, &text, err);
    if (st == OK)
        st = parse_card(&self, buffer_text(&text), name, err);
    buffer_free(&text);
    return st;
}
