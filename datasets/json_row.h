/* JSON from users' rows: parsed within the limits, and looked up as people spell it. */
#ifndef VULKORA_DATASETS_JSON_ROW_H
#define VULKORA_DATASETS_JSON_ROW_H

#include "base/error.h"

#include <jansson.h>

typedef struct {
    size_t size; /* up to the bracket that closes the first one, or all that was scanned */
    bool closed;
    size_t depth, values;
} json_extent;

/* Follows brackets and strings only, building nothing. */
json_extent json_scan(const char *text, size_t size);

/* The caller releases `*out` with json_decref. */
status json_row_parse(const char *text, size_t size, json_t **out, error *err);

/* Whether the text is `name`, but for letter case and spaces around it. */
bool names_match(const char *text, const char *name);

/* The member whose key matches `name`, the exact spelling first. It may be a JSON null. */
json_t *row_column(const json_t *row, const char *name);

/* The same, with nullptr for a JSON null. */
json_t *row_value(const json_t *row, const char *name);

/* A new reference to the value or, if it is a string, to the JSON that it holds, which is how
 * tables keep lists. nullptr and blank strings give nullptr. `what` names the value in a message.
 */
status json_unquote(json_t *value, const char *what, json_t **out, error *err);

bool text_is_blank(const char *text, size_t size);
bool value_is_blank(const json_t *value); /* nullptr, or a string of nothing but white space */

#endif
