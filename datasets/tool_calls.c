#include "datasets/tool_calls.h"

#include "datasets/json_row.h"

const char *tool_name(const json_t *item)
{
    return json_string_value(json_object_get(json_object_get(item, "function"), "name"));
}

static status decode_member(json_t *function, const char *key, const char *what, error *err)
{
    json_t *value = nullptr;
    TRY(json_unquote(row_value(function, key), what, &value, err));
    if (json_object_set_new(function, key, value ? value : json_object()) != 0)
        return error_memory(err, "reading a tool");
    return OK;
}

/* A new reference. A bare function is wrapped, and its id moves to the wrapper. */
static json_t *wrap(json_t *item)
{
    if (json_object_get(item, "function"))
        return json_incref(item);
    json_t *id = json_object_get(item, "id");
    json_t *wrapper = json_pack("{sssOsO*}", "type", "function", "function", item, "id", id);
    json_object_del(item, "id");
    if (json_equal(json_object_get(item, "type"), json_object_get(wrapper, "type")))
        json_object_del(item, "type");
    return wrapper;
}

static status add_item(json_t *list, json_t *given, bool is_call, error *err)
{
    json_t *item = nullptr;
    TRY(json_unquote(given, is_call ? "a tool call" : "a tool", &item, err));
    json_t *wrapper = wrap(item);
    json_decref(item);
    if (json_array_append_new(list, wrapper) != 0 || !tool_name(wrapper) || !*tool_name(wrapper))
        return error_set(err, ERR_INPUT, "%s %zu must be an object with a function's name",
                         is_call ? "tool call" : "tool", json_array_size(list) + !wrapper);
    json_t *function = json_object_get(wrapper, "function");
    if (is_call)
        return decode_member(function, "arguments", "a tool call's arguments", err);
    if (json_is_string(json_object_get(function, "parameters")))
        return decode_member(function, "parameters", "a tool's parameters", err);
    return OK;
}

static status normalize(json_t *given, bool are_calls, json_t **out, error *err)
{
    *out = nullptr;
    json_t *items = nullptr;
    TRY(json_unquote(given, are_calls ? "the tool calls" : "the tools", &items, err));
    if (!items)
        return OK;
    json_t *list = json_array();
    status st = list ? OK : error_memory(err, "reading a tool");
    if (st == OK && !json_is_array(items))
        st = add_item(list, items, are_calls, err);
    for (size_t i = 0; st == OK && i < json_array_size(items); i++)
        st = add_item(list, json_array_get(items, i), are_calls, err);
    if (st == OK && json_array_size(list) > 0)
        *out = json_incref(list);
    json_decref(list);
    json_decref(items);
    return st;
}

status tool_calls_normalize(json_t *given, json_t **out, error *err)
{
    return normalize(given, true, out, err);
}

status tools_normalize(json_t *given, json_t **out, error *err)
{
    return normalize(given, false, out, err);
}
