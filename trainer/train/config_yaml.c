#include "train/config_yaml.h"

#include "base/numbers.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <yaml.h>

typedef struct anchor anchor;
struct anchor {
    const char *name;
    const config_node *node;
    size_t node_count;
    const anchor *earlier;
};

typedef struct {
    const char *name, *text;
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    arena *pool;
    const anchor *anchors;
    size_t node_count;
    error *err;
} reader;

bool config_text_is_null(const char *text)
{
    return !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
}

static status refuse(const reader *self, const char *fault)
{
    return error_set(self->err, ERR_INPUT, "%s:%zu: %s", self->name,
                     self->event.start_mark.line + 1, fault);
}

/* libyaml's own words do not name what comes with a config pasted from a page or a chat. */
static const char *likely_remedy(const char *text)
{
    if (strncmp(text, "```", 3) == 0 || strstr(text, "\n```"))
        return "remove the lines that start with ```";
    if (strstr(text, "\u00a0"))
        return "replace the no-break spaces (U+00A0) with ordinary ones";
    return "check the colons and quotes, and indent with spaces, not tabs";
}

static status advance(reader *self)
{
    yaml_event_delete(&self->event);
    if (yaml_parser_parse(&self->parser, &self->event))
        return OK;
    const yaml_parser_t *parser = &self->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return error_memory(self->err, "reading a config");
    if (parser->error == YAML_READER_ERROR)
        return error_set(self->err, ERR_INPUT, "%s: %s at byte %zu; save it as UTF-8 text",
                         self->name, parser->problem, parser->problem_offset);
    error_write(self->err, "%s; %s", parser->problem, likely_remedy(self->text));
    if (parser->context)
        error_prepend(self->err, "%s from line %zu", parser->context,
                      parser->context_mark.line + 1);
    return error_context(self->err, ERR_INPUT, "%s:%zu: not valid YAML", self->name,
                         parser->problem_mark.line + 1);
}

static status read_node(reader *self, int depth, config_node **out);

static status read_scalar(reader *self, config_node *node)
{
    const char *text = (const char *)self->event.data.scalar.value;
    if (strlen(text) != self->event.data.scalar.length)
        return refuse(self, "a value holds a NUL character; remove it");
    const bool plain = self->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    node->kind = plain && config_text_is_null(text) ? NODE_NULL : NODE_SCALAR;
    if (node->kind == NODE_SCALAR)
        node->text = arena_format(self->pool, "%s", text);
    return node->text ? OK : error_memory(self->err, "reading a config");
}

static status read_alias(reader *self, config_node *node)
{
    for (const anchor *known = self->anchors; known; known = known->earlier) {
        if (strcmp(known->name, (const char *)self->event.data.alias.anchor) == 0) {
            *node = *known->node;
            node->next = nullptr;
            self->node_count += known->node_count;
            return OK;
        }
    }
    return refuse(self, "no anchor has this name; quote a value that starts with *");
}

/* Gives `mapping` those pairs of `source` whose keys it lacks. */
static status inherit(reader *self, config_node *mapping, const config_node *source)
{
    if (source->kind != NODE_MAPPING)
        return refuse(self, "<< takes a mapping, or a list of mappings");
    for (const config_node *pair = source->first_child; pair; pair = pair->next) {
        config_node **link = &mapping->first_child;
        while (*link && strcmp((*link)->key, pair->key) != 0)
            link = &(*link)->next;
        if (*link)
            continue;
        *link = arena_alloc(self->pool, 1, sizeof **link);
        if (!*link)
            return error_memory(self->err, "reading a config");
        **link = *pair;
        (*link)->next = nullptr;
        mapping->child_count++;
    }
    return OK;
}

static status merge(reader *self, config_node *mapping, const config_node *merged)
{
    if (merged->kind != NODE_LIST)
        return inherit(self, mapping, merged);
    for (const config_node *source = merged->first_child; source; source = source->next)
        TRY(inherit(self, mapping, source));
    return OK;
}

static status read_pair(reader *self, int depth, config_node **out)
{
    config_node *key;
    TRY(read_node(self, depth, &key));
    if (key->kind != NODE_SCALAR)
        return refuse(self, "a key must be a word; quote a value that has braces");
    TRY(advance(self));
    TRY(read_node(self, depth, out));
    (*out)->key = key->text;
    (*out)->line = key->line;
    return OK;
}

static status read_children(reader *self, int depth, config_node *node)
{
    config_node **link = &node->first_child;
    const config_node *merged = nullptr;
    for (;;) {
        TRY(advance(self));
        if (self->event.type == YAML_SEQUENCE_END_EVENT ||
            self->event.type == YAML_MAPPING_END_EVENT)
            return merged ? merge(self, node, merged) : OK;
        config_node *child;
        TRY(node->kind == NODE_MAPPING ? read_pair(self, depth, &child)
                                       : read_node(self, depth, &child));
        if (node->kind == NODE_MAPPING && !merged && strcmp(child->key, "<<") == 0) {
            merged = child;
            continue;
        }
        *link = child;
        link = &child->next;
        node->child_count++;
    }
}

static const char *anchor_name(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return (const char *)event->data.scalar.anchor;
    case YAML_SEQUENCE_START_EVENT:
        return (const char *)event->data.sequence_start.anchor;
    case YAML_MAPPING_START_EVENT:
        return (const char *)event->data.mapping_start.anchor;
    default:
        return nullptr;
    }
}

static status read_content(reader *self, int depth, config_node *node)
{
    if (self->event.type == YAML_SCALAR_EVENT)
        return read_scalar(self, node);
    if (self->event.type == YAML_ALIAS_EVENT)
        return read_alias(self, node);
    if (depth >= CONFIG_MAX_DEPTH)
        return refuse(self, "this is nested too deeply for a config");
    node->kind = self->event.type == YAML_MAPPING_START_EVENT ? NODE_MAPPING : NODE_LIST;
    return read_children(self, depth + 1, node);
}

/* Reads the node that starts at the current event, and stops on its last event. */
static status read_node(reader *self, int depth, config_node **out)
{
    config_node *node = arena_alloc(self->pool, 1, sizeof *node);
    anchor *label = arena_alloc(self->pool, 1, sizeof *label);
    if (!node || !label)
        return error_memory(self->err, "reading a config");
    if (anchor_name(&self->event))
        label->name = arena_format(self->pool, "%s", anchor_name(&self->event));
    *node = (config_node){.text = "", .line = self->event.start_mark.line + 1};

    const size_t count_before = self->node_count++;
    TRY(read_content(self, depth, node));
    if (self->node_count > CONFIG_MAX_NODES)
        return refuse(self, "there are too many values here for a config");
    if (label->name) {
        *label = (anchor){label->name, node, self->node_count - count_before, self->anchors};
        self->anchors = label;
    }
    *out = node;
    return OK;
}

static status read_stream(reader *self, config_node **root)
{
    *root = arena_alloc(self->pool, 1, sizeof **root);
    if (!*root)
        return error_memory(self->err, "reading a config");
    **root = (config_node){.text = "", .line = 1};
    while (self->event.type != YAML_STREAM_END_EVENT) {
        const bool starts_document = self->event.type == YAML_DOCUMENT_START_EVENT;
        TRY(advance(self));
        if (!starts_document)
            continue;
        config_node *document;
        TRY(read_node(self, 0, &document));
        if (document->kind != NODE_NULL && (*root)->kind != NODE_NULL)
            return refuse(self, "a second YAML document ends here; remove the --- before it");
        if (document->kind != NODE_NULL)
            *root = document;
    }
    return OK;
}

status config_yaml_parse(const char *name, const char *text, size_t size, arena *pool,
                         config_node **root, error *err)
{
    reader self = {.name = name, .text = text, .pool = pool, .err = err};
    if (!yaml_parser_initialize(&self.parser))
        return error_memory(err, "reading a config");
    yaml_parser_set_input_string(&self.parser, (const unsigned char *)text, size);
    const status st = read_stream(&self, root);
    yaml_event_delete(&self.event);
    yaml_parser_delete(&self.parser);
    return st;
}

/* Whether a YAML 1.1 reader could take the text, unquoted, for anything else. */
static bool needs_quotes(const char *text)
{
    static const char *const WORDS[] = {"null", "true", "false", "yes", "no", "on", "off"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (strcasecmp(text, WORDS[i]) == 0)
            return true;
    return strchr(text, '\n') || !(isalpha((unsigned char)text[0]) || text[0] == '/');
}

/* The fewest digits that read back the same, with the point that YAML 1.1 wants before an "e". */
static void format_real(double value, char *text, size_t size)
{
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, size, "%.*g", digits, value);
        if (strtod(text, nullptr) == value)
            break;
    }
    if (strchr(text, 'e') && !strchr(text, '.'))
        snprintf(text, size, "%.1e", value);
}

/* These give the new node's id, or 0 on failure. */
static int add_scalar(yaml_document_t *document, const char *text, bool quoted)
{
    return yaml_document_add_scalar(document, nullptr, (const yaml_char_t *)text, -1,
                                    quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                           : YAML_PLAIN_SCALAR_STYLE);
}

static int add_value(yaml_document_t *document, json_t *value);

static int add_mapping(yaml_document_t *document, json_t *object)
{
    const int mapping = yaml_document_add_mapping(document, nullptr, YAML_BLOCK_MAPPING_STYLE);
    const char *name;
    json_t *member;
    json_object_foreach (object, name, member) {
        const int key = add_scalar(document, name, false), value = add_value(document, member);
        if (!mapping || !key || !value ||
            !yaml_document_append_mapping_pair(document, mapping, key, value))
            return 0;
    }
    return mapping;
}

static int add_list(yaml_document_t *document, json_t *array)
{
    const bool long_items = json_is_object(json_array_get(array, 0));
    const int list = yaml_document_add_sequence(
        document, nullptr, long_items ? YAML_BLOCK_SEQUENCE_STYLE : YAML_FLOW_SEQUENCE_STYLE);
    for (size_t i = 0; i < json_array_size(array); i++) {
        const int item = add_value(document, json_array_get(array, i));
        if (!list || !item || !yaml_document_append_sequence_item(document, list, item))
            return 0;
    }
    return list;
}

static int add_value(yaml_document_t *document, json_t *value)
{
    if (json_is_object(value))
        return add_mapping(document, value);
    if (json_is_array(value))
        return add_list(document, value);
    const char *text = json_string_value(value);
    if (text)
        return add_scalar(document, text, needs_quotes(text));
    if (json_is_boolean(value))
        return add_scalar(document, json_is_true(value) ? "true" : "false", false);
    char number[32];
    format_real(json_number_value(value), number, sizeof number);
    return add_scalar(document, number, false);
}

static int append_output(void *context, unsigned char *bytes, size_t size)
{
    buffer *out = context;
    buffer_append(out, bytes, size);
    return !out->failed;
}

status config_yaml_emit(json_t *value, buffer *out, error *err)
{
    yaml_emitter_t emitter;
    yaml_document_t document;
    if (!value || !yaml_emitter_initialize(&emitter))
        return error_set(err, ERR_INPUT, "cannot write a config: its paths must be UTF-8 text");
    yaml_emitter_set_output(&emitter, append_output, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    bool written = yaml_document_initialize(&document, nullptr, nullptr, nullptr, 1, 1);
    if (written && !add_value(&document, value)) {
        yaml_document_delete(&document);
        written = false;
    }
    /* Dumping frees the document. */
    written = written && yaml_emitter_dump(&emitter, &document) && yaml_emitter_flush(&emitter);
    yaml_emitter_delete(&emitter);
    return written ? OK : error_memory(err, "writing a config");
}
