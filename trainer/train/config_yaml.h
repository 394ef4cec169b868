/* YAML through libyaml, as a small tree. Scalars stay text, so that each key converts its own. */
#ifndef VULKORA_TRAIN_CONFIG_YAML_H
#define VULKORA_TRAIN_CONFIG_YAML_H

#include "base/arena.h"
#include "base/buffer.h"

#include <jansson.h>

constexpr int CONFIG_MAX_DEPTH = 32;
constexpr int CONFIG_MAX_NODES = 20000; /* with aliases expanded */

typedef enum {
    NODE_NULL,
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAPPING,
} config_node_kind;

typedef struct config_node config_node;
struct config_node {
    config_node_kind kind;
    const char *key;  /* in the mapping that holds it, or nullptr */
    const char *text; /* of a scalar; otherwise empty */
    size_t line;      /* of its key, if it has one */
    config_node *first_child, *next;
    size_t child_count;
};

/* Whether plain YAML text means "no value". */
bool config_text_is_null(const char *text);

/* Parses one document, with its aliases and merge keys, into `pool`. `text` has a terminator
 * after its `size` bytes; `name` is for messages. */
status config_yaml_parse(const char *name, const char *text, size_t size, arena *pool,
                         config_node **root, error *err);

/* Appends `value` as block YAML. Text that could be taken for another type is quoted. */
status config_yaml_emit(json_t *value, buffer *out, error *err);

#endif
