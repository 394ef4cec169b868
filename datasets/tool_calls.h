/* Tool calls and tool definitions, in OpenAI's form: {"type": "function", "function": {...}}.
 * Each takes a list, one item, or either as JSON text, and gives a new list, or nullptr for none.
 */
#ifndef VULKORA_DATASETS_TOOL_CALLS_H
#define VULKORA_DATASETS_TOOL_CALLS_H

#include "base/error.h"

#include <jansson.h>

/* Arguments that are given as JSON text are decoded, since templates encode them again. */
status tool_calls_normalize(json_t *given, json_t **out, error *err);
status tools_normalize(json_t *given, json_t **out, error *err);

/* The function's name, in an item of either list. */
const char *tool_name(const json_t *item);

#endif
