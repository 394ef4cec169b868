#include "datasets/json_row.h"

#include "base/numbers.h"
#include "datasets/input_limits.h"

#include <ctype.h>
#include <strings.h>

/* The index of the quote that closes a string whose text begins at `start`, or `size`. */
static size_t string_end(const char *text, size_t start, size_t size)
{
    for (const char *quote; (quote = memchr(text + start, '"', size - start));) {
        const size_t at = (size_t)(quote - text);
        size_t backslashes = 0;
        while (at - backslashes > start && text[at - backslashes - 1] == '\\')
            backslashes++;
        if (backslashes % 2 == 0)
            return at;
        start = at + 1;
    }
    return size;
}

json_extent json_scan(const char *text, size_t size)
{
    json_extent extent = {.size = size};
    size_t depth = 0;
    for (size_t i = 0; i < size; i++) {
        const char c = text[i];
        if (c == '"') {
            i = string_end(text, i + 1, size);
        } else if (c == ',') {
            extent.values++;
        } else if (c == '{' || c == '[') {
            depth++;
            extent.values++;
            extent.depth = MAX(extent.depth, depth);
        } else if ((c == '}' || c == ']') && depth > 0 && --depth == 0) {
            extent.size = i + 1;
            extent.closed = true;
            break;
        }
    }
    return extent;
}

status json_row_parse(const char *text, size_t size, json_t **out, error *err)
{
    *out = nullptr;
    const json_extent extent = json_scan(text, size);
    if (extent.depth > ROW_NESTING_LIMIT)
        return error_set(err, ERR_INPUT, "the JSON nests %zu deep, and the limit is %d",
                         extent.depth, ROW_NESTING_LIMIT);
    if (extent.values > ROW_VALUES_LIMIT)
        return error_set(err, ERR_INPUT, "the JSON has %zu values, and the limit for a row is %d",
                         extent.values, ROW_VALUES_LIMIT);
    json_error_t problem;
    *out = json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    if (*out)
        return OK;
    if (json_error_code(&problem) == json_error_out_of_memory)
        return error_memory(err, "parsing a row");
    if (json_error_code(&problem) == json_error_invalid_utf8)
        return error_set(err, ERR_INPUT, "the text is not UTF-8; save the file as UTF-8");
    if (problem.line > 1)
        return error_set(err, ERR_INPUT, "invalid JSON, %d lines further down: %s",
                         problem.line - 1, problem.text);
    return error_set(err, ERR_INPUT, "invalid JSON at character %d: %s", problem.column,
                     problem.text);
}

bool text_is_blank(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (!isspace((unsigned char)text[i]))
            return false;
    return true;
}

bool value_is_blank(const json_t *value)
{
    return !value || (json_is_string(value) &&
                      text_is_blank(json_string_value(value), json_string_length(value)));
}

bool names_match(const char *text, const char *name)
{
    while (isspace((unsigned char)*text))
        text++;
    if (tolower((unsigned char)*text) != tolower((unsigned char)*name))
        return false;
    const size_t length = strlen(name);
    return strncasecmp(text, name, length) == 0 &&
           text_is_blank(text + length, strlen(text + length));
}

json_t *row_column(const json_t *row, const char *name)
{
    json_t *object = (json_t *)row; /* Jansson's iterators only read it */
    json_t *match = nullptr;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        if (strcmp(key, name) == 0)
            return json_object_iter_value(at);
        if (!match && names_match(key, name))
            match = json_object_iter_value(at);
    }
    return match;
}

json_t *row_value(const json_t *row, const char *name)
{
    json_t *value = row_column(row, name);
    return json_is_null(value) ? nullptr : value;
}

status json_unquote(json_t *value, const char *what, json_t **out, error *err)
{
    *out = nullptr;
    if (!json_is_string(value)) {
        *out = json_incref(value);
        return OK;
    }
    if (value_is_blank(value))
        return OK;
    const status st = json_row_parse(json_string_value(value), json_string_length(value), out, err);
    return st == OK ? OK : error_context(err, st, "in the text of %s", what);
}
