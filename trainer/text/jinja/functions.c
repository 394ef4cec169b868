/* The global functions, and the methods of lists and dicts. */
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

static value raise_exception(runtime *rt, const invocation *in)
{
    const value message = value_to_string(rt, in->args[0]);
    return jinja_fail(rt, "the template refuses this conversation: %.*s", SHOWN(message));
}

static value strftime_now(runtime *rt, const invocation *in)
{
    /* Python's clock has no time zone, and ours no microseconds. */
    static const char *const directives[][2] = {{"%z", ""}, {"%Z", ""}, {"%f", "000000"}};
    value format = require_string(rt, in->args[0]);
    for (size_t i = 0; i < COUNT_OF(directives); i++)
        format = string_replace(rt, format, c_string_value(directives[i][0]),
                                c_string_value(directives[i][1]), -1);
    const size_t capacity = 32 * (size_t)format.length + 1;
    char *text = jinja_alloc(rt, capacity);
    struct tm local;
    if (!text || !localtime_r(&rt->now, &local))
        return jinja_fail(rt, "the time cannot be read");
    return string_value(text, strftime(text, capacity, string_terminated(rt, format), &local));
}

static value make_range(runtime *rt, const invocation *in)
{
    const bool has_start = in->args[1].kind != VALUE_ABSENT;
    int64_t at = has_start ? require_integer(rt, in->args[0]) : 0;
    const int64_t stop = require_integer(rt, in->args[has_start]);
    const int64_t step = require_integer(rt, value_or(in->args[2], int_value(1)));
    if (step == 0)
        return jinja_fail(rt, "a range's step cannot be zero");
    if (step > 0 ? at >= stop : at <= stop)
        return EMPTY(VALUE_RANGE);
    const uint64_t count = 1 + (step > 0 ? ((uint64_t)stop - at - 1) / (uint64_t)step
                                         : ((uint64_t)at - stop - 1) / -(uint64_t)step);
    if (count > JINJA_MAX_RANGE)
        return jinja_fail(rt, "a range cannot have over %d items", JINJA_MAX_RANGE);
    value *items = jinja_alloc(rt, count * sizeof *items);
    if (!items)
        return UNDEFINED;
    items[0] = int_value(at);
    for (size_t i = 1; i < count; i++)
        items[i] = int_value(at += step);
    return (value){.kind = VALUE_RANGE, .length = (uint32_t)count, .items = items};
}

static value make_dict(runtime *rt, const invocation *in)
{
    value dict = EMPTY(VALUE_DICT), pairs = EMPTY(VALUE_LIST);
    const value source = in->rest.positional.length ? in->rest.positional.items[0] : pairs;
    if (in->rest.positional.length > 1 || source.kind == VALUE_UNDEFINED)
        return jinja_fail(rt, "expected one dict or list of pairs at most");
    if (source.kind == VALUE_DICT)
        list_extend(rt, &dict, source.items, source.length);
    else
        pairs = value_items(rt, source);
    for (size_t i = 0; i < pairs.length && jinja_spend(rt, 1); i++) {
        const value pair = value_items(rt, pairs.items[i]);
        if (pair.length != 2)
            return jinja_fail(rt, "a dict is made from pairs");
        dict_set(rt, &dict, pair.items[0], pair.items[1]);
    }
    for (size_t i = 0; i < in->rest.named.length; i += 2)
        dict_set(rt, &dict, in->rest.named.items[i], in->rest.named.items[i + 1]);
    return dict;
}

static void check_member_name(runtime *rt, value name)
{
    if (name.kind == VALUE_STRING && name.length > 0 && name.text[0] == '_')
        jinja_fail(rt, "a namespace's member cannot start with an underscore: '%.*s'", SHOWN(name));
}

void namespace_set(runtime *rt, value owner, value name, value v)
{
    check_member_name(rt, name);
    dict_set(rt, owner.cell, name, v);
}

static value make_namespace(runtime *rt, const invocation *in)
{
    const value members = make_dict(rt, in);
    for (size_t i = 0; i < members.length; i += 2)
        check_member_name(rt, members.items[i]);
    return cell_value(rt, VALUE_NAMESPACE, members);
}

/* A joiner is bound to a pair: what its next call returns, and what the later ones do. */
static value join_next([[maybe_unused]] runtime *rt, const invocation *in)
{
    const value next = in->self.items[0];
    in->self.items[0] = in->self.items[1];
    return next;
}

static value make_joiner(runtime *rt, const invocation *in)
{
    static const builtin next = {.name = "joiner", .function = join_next};
    return builtin_bind(rt, &next,
                        pair_value(rt, LITERAL(""), value_or(in->args[0], LITERAL(", "))));
}

/* A cycler is a namespace of items, pos and current. The variant is 1 for next, 0 for reset. */
static value cycler_move(runtime *rt, const invocation *in)
{
    const value items = value_attribute(rt, in->self, LITERAL("items"));
    const value current = value_attribute(rt, in->self, LITERAL("current"));
    value place = value_attribute(rt, in->self, LITERAL("pos"));
    place = in->variant ? value_arithmetic(rt, ARITHMETIC_ADD, place, int_value(1)) : int_value(0);
    place = value_arithmetic(rt, ARITHMETIC_MODULO, place, int_value(value_length(rt, items)));
    namespace_set(rt, in->self, LITERAL("pos"), place);
    namespace_set(rt, in->self, LITERAL("current"), value_item(rt, items, place));
    return in->variant ? current : NONE;
}

static value make_cycler(runtime *rt, const invocation *in)
{
    static const builtin next = {"next", cycler_move, .variant = 1};
    static const builtin reset = {"reset", cycler_move, .variant = 0};
    const value cycler = cell_value(rt, VALUE_NAMESPACE, EMPTY(VALUE_DICT));
    if (cycler.kind != VALUE_NAMESPACE || in->rest.positional.length == 0)
        return jinja_fail(rt, "a cycler needs something to cycle through");
    namespace_set(rt, cycler, LITERAL("items"), in->rest.positional);
    namespace_set(rt, cycler, LITERAL("next"), builtin_bind(rt, &next, cycler));
    namespace_set(rt, cycler, LITERAL("reset"), builtin_bind(rt, &reset, cycler));
    cycler_move(rt, &(invocation){.self = cycler});
    return cycler;
}

const builtin jinja_functions[] = {
    {"raise_exception", raise_exception, {"message"}, .required = 1},
    {"strftime_now", strftime_now, {"format"}, .required = 1},
    {"range", make_range, {"start", "stop", "step"}, .required = 1},
    {"dict", make_dict, .takes_more = true},
    {"namespace", make_namespace, .takes_more = true},
    {"joiner", make_joiner, .parameters = {"sep"}},
    {"cycler", make_cycler, .takes_more = true},
    {},
};

static value copy_method([[maybe_unused]] runtime *rt, const invocation *in)
{
    return in->self; /* nothing can change either */
}

static value list_count(runtime *rt, const invocation *in)
{
    int64_t count = 0;
    for (size_t i = 0; i < in->self.length && jinja_spend(rt, 1); i++)
        count += value_equal(rt, in->self.items[i], in->args[0]);
    return int_value(count);
}

static value list_index(runtime *rt, const invocation *in)
{
    const value part = value_slice(rt, in->self, in->args[1], in->args[2], ABSENT);
    for (size_t i = 0; i < part.length && jinja_spend(rt, 1); i++)
        if (value_equal(rt, part.items[i], in->args[0]))
            return int_value(part.items + i - in->self.items);
    return jinja_fail(rt, "index: the item is not in the list");
}

const builtin jinja_list_methods[] = {
    {"count", list_count, {"value"}, .required = 1},
    {"index", list_index, {"value", "start", "stop"}, .required = 1},
    {.name = "copy", .function = copy_method},
    {},
};

static value dict_get_method(runtime *rt, const invocation *in)
{
    require_hashable(rt, in->args[0]);
    return value_or(dict_get(rt, in->self, in->args[0]), value_or(in->args[1], NONE));
}

static value dict_view_method(runtime *rt, const invocation *in)
{
    return dict_view(rt, in->self, (value_kind)in->variant);
}

static value dict_from_keys(runtime *rt, const invocation *in)
{
    const value keys = value_items(rt, in->args[0]);
    value dict = EMPTY(VALUE_DICT);
    for (size_t i = 0; i < keys.length && jinja_spend(rt, 1); i++)
        dict_set(rt, &dict, keys.items[i], value_or(in->args[1], NONE));
    return dict;
}

const builtin jinja_dict_methods[] = {
    {"fromkeys", dict_from_keys, {"iterable", "value"}, .required = 1},
    {"get", dict_get_method, {"key", "default"}, .required = 1},
    {"items", dict_view_method, .variant = VALUE_DICT_ITEMS},
    {"keys", dict_view_method, .variant = VALUE_DICT_KEYS},
    {"values", dict_view_method, .variant = VALUE_DICT_VALUES},
    {.name = "copy", .function = copy_method},
    {.name = "clear"},
    {.name = "pop"},
    {.name = "popitem"},
    {.name = "setdefault"},
    {.name = "update"},
    {},
};
