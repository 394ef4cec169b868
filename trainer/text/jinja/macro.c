#include "text/jinja/interpreter.h"
#include "text/jinja/operators.h"

static bool mentions(const node *definition, uint32_t name)
{
    return definition->code & 1 << name;
}

/* Removes a named argument and returns it, or ABSENT. */
static value take_named(runtime *rt, value *named, value name)
{
    const value found = dict_get(rt, *named, name);
    if (found.kind == VALUE_ABSENT)
        return found;
    value rest = EMPTY(VALUE_DICT);
    for (size_t i = 0; i < named->length; i += 2)
        if (!value_equal(rt, named->items[i], name))
            list_extend(rt, &rest, named->items + i, 2);
    *named = rest;
    return found;
}

/* Binds the parameters, and leaves in `given` what they did not take. */
static void bind_parameters(runtime *rt, scope *inner, const node *definition, arguments *given)
{
    for (const node *parameter = definition->items; parameter && jinja_spend(rt, 1);
         parameter = parameter->next) {
        value argument = list_take_first(&given->positional);
        if (argument.kind == VALUE_ABSENT)
            argument = take_named(rt, &given->named, parameter->constant);
        if (argument.kind == VALUE_ABSENT)
            argument = parameter->right ? jinja_evaluate(rt, inner, parameter->right)
                                        : undefined_named(parameter->constant);
        scope_set(rt, inner, parameter->name, argument);
    }
}

/* A macro takes further arguments only if its body names caller, varargs or kwargs. */
static void bind_the_rest(runtime *rt, scope *inner, const node *definition, arguments *rest)
{
    if (mentions(definition, NAME_CALLER)) {
        const value name = LITERAL("caller");
        scope_set(rt, inner, NAME_CALLER,
                  value_or(take_named(rt, &rest->named, name), undefined_named(name)));
    }
    if (mentions(definition, NAME_KWARGS))
        scope_set(rt, inner, NAME_KWARGS, rest->named);
    else if (rest->named.length > 0)
        jinja_fail(rt, "the macro '%.*s' takes no argument '%.*s'", SHOWN(definition->constant),
                   SHOWN(rest->named.items[0]));
    if (mentions(definition, NAME_VARARGS))
        scope_set(rt, inner, NAME_VARARGS, rest->positional);
    else if (rest->positional.length > 0)
        jinja_fail(rt, "the macro '%.*s' got too many arguments", SHOWN(definition->constant));
}

value macro_call(runtime *rt, const closure *macro, const arguments *given)
{
    const uint32_t line = rt->line;
    scope *inner = scope_create(rt, macro->outer);
    arguments rest = *given;
    bind_parameters(rt, inner, macro->definition, &rest);
    bind_the_rest(rt, inner, macro->definition, &rest);
    value saved;
    capture_begin(rt, &saved);
    jinja_execute(rt, inner, macro->definition->body);
    rt->line = line;
    return capture_end(rt, &saved);
}
