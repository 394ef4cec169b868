#include "text/jinja/value.h"

#include "text/jinja/interpreter.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

bool value_is_true(value v)
{
    if (v.kind <= VALUE_NONE)
        return false;
    if (is_number(v))
        return number_as_real(v) != 0;
    return v.kind > VALUE_DICT || v.length > 0;
}

const char *value_type_name(value v)
{
    static const char *const names[] = {
        [VALUE_ABSENT] = "nothing",
        [VALUE_UNDEFINED] = "an undefined value",
        [VALUE_NONE] = "none",
        [VALUE_BOOL] = "a boolean",
        [VALUE_INT] = "an integer",
        [VALUE_FLOAT] = "a float",
        [VALUE_STRING] = "a string",
        [VALUE_LIST] = "a list",
        [VALUE_TUPLE] = "a tuple",
        [VALUE_RANGE] = "a range",
        [VALUE_DICT_KEYS] = "dict_keys",
        [VALUE_DICT_VALUES] = "dict_values",
        [VALUE_DICT_ITEMS] = "dict_items",
        [VALUE_DICT] = "a dict",
        [VALUE_GENERATOR] = "a generator",
        [VALUE_NAMESPACE] = "a namespace",
        [VALUE_LOOP] = "a loop",
        [VALUE_MACRO] = "a macro",
        [VALUE_FUNCTION] = "a function",
    };
    return names[v.kind];
}

/* Stands just before growable contents, and counts bytes. Of the values that share the contents,
 * only one that reaches `used` may append in place. */
typedef struct {
    uint32_t used, capacity;
} growth_header;

/* Adds `more` bytes after the `size` bytes of the contents, and returns them for filling. */
static void *grow(runtime *rt, value *v, size_t size, size_t more)
{
    growth_header *header = v->growable ? (growth_header *)v->items - 1 : nullptr;
    if (!header || header->used != size || header->capacity - size < more) {
        const size_t capacity = 2 * size + more + 64;
        header = jinja_alloc(rt, sizeof *header + capacity);
        if (!header)
            return nullptr;
        header->capacity = (uint32_t)capacity;
        if (size > 0)
            memcpy(header + 1, v->items, size);
        v->items = (value *)(header + 1);
        v->growable = true;
    }
    header->used = (uint32_t)(size + more);
    return (char *)(header + 1) + size;
}

static char *grow_string(runtime *rt, value *string, size_t more)
{
    if (more > JINJA_MAX_TEXT_BYTES || string->length + more > JINJA_MAX_TEXT_BYTES) {
        jinja_fail(rt, "the template makes over %zu MiB of text; shorten the conversation",
                   JINJA_MAX_TEXT_BYTES / MIB);
        return nullptr;
    }
    char *place = grow(rt, string, string->length, more);
    if (place)
        string->length += (uint32_t)more;
    return place;
}

void string_append(runtime *rt, value *string, value more)
{
    char *place = more.length > 0 ? grow_string(rt, string, more.length) : nullptr;
    if (place)
        memcpy(place, more.text, more.length);
}

void string_append_repeated(runtime *rt, value *string, value more, int64_t times)
{
    if (times <= 0 || more.length == 0)
        return;
    const size_t size = MIN((size_t)times, JINJA_MAX_TEXT_BYTES + 1) * more.length;
    char *place = grow_string(rt, string, size);
    for (size_t at = 0; place && at < size; at += more.length)
        memcpy(place + at, more.text, more.length);
}

void list_extend(runtime *rt, value *list, const value *items, size_t count)
{
    value *place =
        count > 0 ? grow(rt, list, list->length * sizeof(value), count * sizeof(value)) : nullptr;
    if (place) {
        memcpy(place, items, count * sizeof(value));
        list->length += (uint32_t)count;
    }
}

void list_append(runtime *rt, value *list, value item)
{
    list_extend(rt, list, &item, 1);
}

value list_take_first(value *list)
{
    if (list->length == 0)
        return ABSENT;
    list->length--;
    list->growable = list->is_group = false;
    return *list->items++;
}

value pair_value(runtime *rt, value first, value second)
{
    value pair = EMPTY(VALUE_TUPLE);
    list_extend(rt, &pair, (value[]){first, second}, 2);
    return pair;
}

value cell_value(runtime *rt, value_kind kind, value contents)
{
    value *cell = jinja_alloc(rt, sizeof *cell);
    if (!cell)
        return UNDEFINED;
    *cell = contents;
    return (value){.kind = (uint8_t)kind, .cell = cell};
}

bool require_hashable(runtime *rt, value key)
{
    if (key.kind == VALUE_LIST || key.kind == VALUE_DICT)
        jinja_fail(rt, "%s cannot be a key", value_type_name(key));
    return rt->result == OK;
}

static value *dict_find(runtime *rt, value dict, value key)
{
    if (!jinja_spend(rt, dict.length / 8))
        return nullptr;
    for (size_t i = 0; i < dict.length; i += 2) {
        const value other = dict.items[i];
        if ((key.kind != VALUE_STRING || key.length == other.length) && value_equal(rt, key, other))
            return &dict.items[i + 1];
    }
    return nullptr;
}

value dict_get(runtime *rt, value dict, value key)
{
    const value *found = dict_find(rt, dict, key);
    return found ? *found : ABSENT;
}

void dict_set(runtime *rt, value *dict, value key, value item)
{
    value *found = dict_find(rt, *dict, key);
    if (found)
        *found = item;
    else if (require_hashable(rt, key))
        list_extend(rt, dict, (value[]){key, item}, 2);
}

value dict_view(runtime *rt, value dict, value_kind kind)
{
    value view = EMPTY((uint8_t)kind);
    for (size_t i = 0; i < dict.length && jinja_spend(rt, 1); i += 2) {
        const value pair = {.kind = VALUE_TUPLE, .length = 2, .items = dict.items + i};
        list_append(rt, &view,
                    kind == VALUE_DICT_ITEMS ? pair : pair.items[kind == VALUE_DICT_VALUES]);
    }
    return view;
}

value value_items(runtime *rt, value v)
{
    value list = EMPTY(VALUE_LIST);
    if (is_listing(v)) {
        list = v;
    } else if (v.kind == VALUE_DICT) {
        list = dict_view(rt, v, VALUE_DICT_KEYS);
    } else if (v.kind == VALUE_GENERATOR) {
        list = *v.cell;
        *v.cell = EMPTY(VALUE_LIST);
    } else if (v.kind == VALUE_STRING) {
        for (size_t at = 0; at < v.length && jinja_spend(rt, 1);)
            list_append(rt, &list, string_next_character(v, &at));
    } else if (v.kind != VALUE_UNDEFINED) {
        jinja_fail_type(rt, "something to loop over", v);
    }
    list.kind = VALUE_LIST;
    return list;
}

int64_t value_length(runtime *rt, value v)
{
    if (is_listing(v))
        return v.length;
    if (v.kind == VALUE_DICT)
        return v.length / 2;
    if (v.kind == VALUE_STRING)
        return string_character_count(rt, v);
    if (v.kind == VALUE_LOOP)
        return loop_attribute(rt, v.loop, LITERAL("length")).integer;
    if (v.kind != VALUE_UNDEFINED)
        jinja_fail_type(rt, "something with a length", v);
    return 0;
}

static value container_from_json(runtime *rt, json_t *json)
{
    const bool is_array = json_is_array(json);
    const size_t length = is_array ? json_array_size(json) : 2 * json_object_size(json);
    value *items = length > 0 ? jinja_alloc(rt, length * sizeof *items) : nullptr;
    if (!items || !jinja_enter(rt))
        return EMPTY(is_array ? VALUE_LIST : VALUE_DICT);
    size_t count = 0;
    for (; is_array && count < length; count++)
        items[count] = value_from_json(rt, json_array_get(json, count));
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        items[count++] = c_string_value(json_object_iter_key(at));
        items[count++] = value_from_json(rt, json_object_iter_value(at));
    }
    jinja_leave(rt);
    return (value){
        .kind = is_array ? VALUE_LIST : VALUE_DICT, .length = (uint32_t)length, .items = items};
}

value value_from_json(runtime *rt, const json_t *json)
{
    switch (json ? json_typeof(json) : JSON_NULL) {
    case JSON_OBJECT:
    case JSON_ARRAY:
        return container_from_json(rt, (json_t *)json); /* Jansson's iterators lack const */
    case JSON_STRING:
        if (json_string_length(json) > JINJA_MAX_TEXT_BYTES)
            return jinja_fail(rt, "a text is over %zu MiB; split it", JINJA_MAX_TEXT_BYTES / MIB);
        return string_value(json_string_value(json), json_string_length(json));
    case JSON_INTEGER:
        return int_value(json_integer_value(json));
    case JSON_REAL:
        return float_value(json_real_value(json));
    case JSON_TRUE:
    case JSON_FALSE:
        return bool_value(json_is_true(json));
    default:
        return NONE;
    }
}
