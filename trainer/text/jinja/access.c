#include "text/jinja/access.h"

#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/strings.h"

value value_own_attribute(runtime *rt, value owner, value name)
{
    if (owner.kind == VALUE_UNDEFINED)
        return jinja_fail_type(rt, "something to look into", owner);
    if (owner.kind == VALUE_NAMESPACE)
        return dict_get(rt, *owner.cell, name);
    if (owner.is_group && (string_is(name, "grouper") || string_is(name, "list")))
        return owner.items[string_is(name, "list")];
    const builtin *method = builtin_find_method(owner, name);
    if (method && !method->function) /* it would change its owner, so the sandbox hides it */
        return undefined_named(name);
    if (method)
        return builtin_bind(rt, method, owner);
    return owner.kind == VALUE_LOOP ? loop_attribute(rt, owner.loop, name) : ABSENT;
}

value value_attribute(runtime *rt, value owner, value name)
{
    value found = value_own_attribute(rt, owner, name);
    if (found.kind == VALUE_ABSENT && owner.kind == VALUE_DICT)
        found = dict_get(rt, owner, name);
    return value_or(found, undefined_named(name));
}

static bool is_indexable(value v)
{
    return v.kind >= VALUE_STRING && v.kind <= VALUE_RANGE;
}

static value item_at(runtime *rt, value owner, int64_t index)
{
    if (index < 0)
        index += value_length(rt, owner);
    if (index < 0 || index >= owner.length)
        return ABSENT;
    if (owner.kind != VALUE_STRING)
        return owner.items[index];
    const size_t start = string_offset(rt, owner, index);
    if (start == owner.length)
        return ABSENT;
    size_t end = start;
    string_next_character(owner, &end);
    return substring(owner, start, end);
}

value value_item(runtime *rt, value owner, value key)
{
    value found = ABSENT;
    if (owner.kind == VALUE_DICT)
        found = dict_get(rt, owner, key);
    else if (is_indexable(owner) && is_integer(key))
        found = item_at(rt, owner, key.integer);
    if (found.kind == VALUE_ABSENT && (key.kind == VALUE_STRING || owner.kind == VALUE_UNDEFINED))
        found = value_own_attribute(rt, owner, key);
    return value_or(found, undefined_named(key));
}

/* Counts a negative bound from the end, and keeps it within [lowest, lowest + length]. */
static int64_t resolve_bound(runtime *rt, value bound, int64_t length, int64_t lowest,
                             int64_t fallback)
{
    if (!is_given(bound))
        return fallback;
    const int64_t index = require_integer(rt, bound);
    return index < 0 ? MAX(index + length, lowest) : MIN(index, lowest + length);
}

value value_slice(runtime *rt, value owner, value start, value stop, value step)
{
    if (!is_indexable(owner))
        return jinja_fail_type(rt, "something to slice", owner);
    int64_t stride = is_given(step) ? require_integer(rt, step) : 1;
    if (stride == 0)
        return jinja_fail(rt, "a slice's step cannot be zero");
    stride = MAX(MIN(stride, INT32_MAX), -INT32_MAX);
    const int64_t length = value_length(rt, owner), lowest = stride < 0 ? -1 : 0;
    const int64_t first = resolve_bound(rt, start, length, lowest, stride < 0 ? length - 1 : 0);
    const int64_t end = resolve_bound(rt, stop, length, lowest, stride < 0 ? -1 : length);
    if (stride == 1 && owner.kind == VALUE_STRING)
        return substring(owner, string_offset(rt, owner, first),
                         string_offset(rt, owner, MAX(first, end)));
    if (stride == 1 && first < end)
        return (value){
            .kind = owner.kind, .length = (uint32_t)(end - first), .items = owner.items + first};

    const value all = value_items(rt, owner);
    value picked = EMPTY(owner.kind == VALUE_STRING ? VALUE_LIST : owner.kind);
    for (int64_t i = first; (stride < 0 ? i > end : i < end) && jinja_spend(rt, 1); i += stride)
        list_append(rt, &picked, all.items[i]);
    if (owner.kind == VALUE_STRING)
        picked = string_join(rt, LITERAL(""), picked);
    picked.markup = owner.markup;
    return picked;
}

value key_from_text(value text)
{
    int64_t number = 0;
    for (size_t at = 0; at < text.length; at++) {
        if (text.text[at] < '0' || text.text[at] > '9' || number > INT32_MAX)
            return text;
        number = 10 * number + (text.text[at] - '0');
    }
    return text.length > 0 ? int_value(number) : text;
}
