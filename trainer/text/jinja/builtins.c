#include "text/jinja/builtins.h"

const builtin *builtin_find(const builtin *table, value name)
{
    while (table->name && !string_is(name, table->name))
        table++;
    return table->name ? table : nullptr;
}

const builtin *builtin_find_filter(value name)
{
    const builtin *found = builtin_find(jinja_text_filters, name);
    found = found ? found : builtin_find(jinja_list_filters, name);
    return found ? found : builtin_find(jinja_number_filters, name);
}

const builtin *builtin_find_test(value name)
{
    return builtin_find(jinja_tests, name);
}

const builtin *builtin_find_method(value owner, value name)
{
    switch (owner.kind) {
    case VALUE_STRING:
        return builtin_find(jinja_string_methods, name);
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_RANGE:
        return builtin_find(jinja_list_methods, name);
    case VALUE_DICT:
        return builtin_find(jinja_dict_methods, name);
    case VALUE_FUNCTION: /* for dict.fromkeys */
        return string_is(name, "fromkeys") ? builtin_find(jinja_dict_methods, name) : nullptr;
    case VALUE_LOOP:
        return builtin_find(jinja_loop_methods, name);
    default:
        return nullptr;
    }
}

value builtin_bind(runtime *rt, const builtin *row, value self)
{
    bound_builtin *bound = jinja_alloc(rt, sizeof *bound);
    if (!bound)
        return UNDEFINED;
    *bound = (bound_builtin){row, self};
    return (value){.kind = VALUE_FUNCTION, .function = bound};
}

static void place_named(runtime *rt, const builtin *row, invocation *in, value name, value v)
{
    for (size_t i = 0; i < BUILTIN_MAX_PARAMETERS && row->parameters[i]; i++) {
        if (in->args[i].kind == VALUE_ABSENT && string_is(name, row->parameters[i])) {
            in->args[i] = v;
            return;
        }
    }
    if (row->takes_more)
        dict_set(rt, &in->rest.named, name, v);
    else
        jinja_fail(rt, "%s does not take the argument '%.*s' here", row->name, SHOWN(name));
}

value builtin_call(runtime *rt, const builtin *row, value self, const arguments *given)
{
    invocation in = {
        .self = self, .rest = {given->positional, EMPTY(VALUE_DICT)}, .variant = row->variant};
    for (size_t i = 0; i < BUILTIN_MAX_PARAMETERS && row->parameters[i]; i++)
        in.args[i] = list_take_first(&in.rest.positional);
    for (size_t i = 0; i < given->named.length; i += 2)
        place_named(rt, row, &in, given->named.items[i], given->named.items[i + 1]);
    if (in.rest.positional.length > 0 && !row->takes_more)
        jinja_fail(rt, "%s got too many arguments", row->name);
    for (int i = 0; i < row->required; i++)
        if (in.args[i].kind == VALUE_ABSENT)
            jinja_fail(rt, "%s needs the argument '%s'", row->name, row->parameters[i]);
    if (!jinja_enter(rt))
        return UNDEFINED;
    const value result = row->function(rt, &in);
    jinja_leave(rt);
    return result;
}
