/* The filters that work through lists and dicts. Where Jinja gives a generator, so do these, as
 * templates can tell: it is always true, has no length, and can be read once. */
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

/* How a filter turns an item into what it compares or returns. */
typedef struct {
    value path;     /* an index, or names joined by dots; may be ABSENT or none */
    value fallback; /* replaces an undefined result, if given */
    bool ignore_case;
} item_key;

/* Cuts off the text before the first `separator`. `*rest` becomes ABSENT after the last part. */
static value next_part(runtime *rt, value *rest, value separator)
{
    const value whole = *rest;
    const size_t found =
        whole.kind == VALUE_STRING ? string_find(rt, whole, separator, 0) : NOT_FOUND;
    *rest = found == NOT_FOUND ? ABSENT : substring(whole, found + 1, whole.length);
    return found == NOT_FOUND ? whole : substring(whole, 0, found);
}

static value key_of(runtime *rt, value item, item_key key)
{
    while (is_given(key.path)) {
        const value part = next_part(rt, &key.path, LITERAL("."));
        item = value_item(rt, item, part.kind == VALUE_STRING ? key_from_text(part) : part);
        if (item.kind == VALUE_UNDEFINED && is_given(key.fallback))
            item = key.fallback;
    }
    return key.ignore_case && item.kind == VALUE_STRING ? string_in_case(rt, item, CASE_LOWER)
                                                        : item;
}

static value keys_of(runtime *rt, value list, item_key key)
{
    value keys = EMPTY(VALUE_LIST);
    for (size_t i = 0; i < list.length && jinja_spend(rt, 1); i++)
        list_append(rt, &keys, key_of(rt, list.items[i], key));
    return keys;
}

static value length_filter(runtime *rt, const invocation *in)
{
    return int_value(value_length(rt, in->self));
}

static value list_filter(runtime *rt, const invocation *in)
{
    return value_items(rt, in->self);
}

static value first_filter(runtime *rt, const invocation *in)
{
    if (in->self.kind == VALUE_GENERATOR)
        return value_or(list_take_first(in->self.cell), UNDEFINED);
    value list = in->self.kind == VALUE_STRING ? in->self : value_items(rt, in->self);
    list.markup = false; /* iterating gives plain characters */
    return value_item(rt, list, int_value(0));
}

static value last_filter(runtime *rt, const invocation *in)
{
    if (in->self.kind == VALUE_GENERATOR)
        return jinja_fail_type(rt, "a list", in->self);
    const value list = in->self.kind == VALUE_STRING ? in->self : value_items(rt, in->self);
    return value_item(rt, list, int_value(-1));
}

static value reverse_filter(runtime *rt, const invocation *in)
{
    const value list = in->self.kind == VALUE_STRING ? in->self : value_items(rt, in->self);
    const value reversed = value_slice(rt, list, NONE, NONE, int_value(-1));
    return in->self.kind == VALUE_STRING || in->self.kind == VALUE_GENERATOR
               ? reversed
               : cell_value(rt, VALUE_GENERATOR, reversed);
}

static value items_filter(runtime *rt, const invocation *in)
{
    if (in->self.kind == VALUE_UNDEFINED)
        return cell_value(rt, VALUE_GENERATOR, EMPTY(VALUE_LIST));
    if (in->self.kind != VALUE_DICT)
        return jinja_fail_type(rt, "a dict", in->self);
    return cell_value(rt, VALUE_GENERATOR, dict_view(rt, in->self, VALUE_DICT_ITEMS));
}

static value join_filter(runtime *rt, const invocation *in)
{
    value parts = keys_of(rt, value_items(rt, in->self), (item_key){.path = in->args[1]});
    for (size_t i = 0; i < parts.length; i++)
        parts.items[i] = value_to_string(rt, parts.items[i]);
    value separator = value_to_string(rt, value_or(in->args[0], LITERAL("")));
    separator.markup = false;
    return string_join(rt, separator, parts);
}

static value sum_filter(runtime *rt, const invocation *in)
{
    const value terms = keys_of(rt, value_items(rt, in->self), (item_key){.path = in->args[0]});
    value total = value_or(in->args[1], int_value(0));
    for (size_t i = 0; i < terms.length; i++)
        total = value_arithmetic(rt, ARITHMETIC_ADD, total, terms.items[i]);
    return total;
}

/* The variant is the comparison that a new best item wins. */
static value extreme_filter(runtime *rt, const invocation *in)
{
    const value list = value_items(rt, in->self);
    const item_key key = {.path = in->args[1], .ignore_case = !value_is_true(in->args[0])};
    const value keys = keys_of(rt, list, key);
    size_t best = 0;
    for (size_t i = 1; i < keys.length && jinja_spend(rt, 1); i++)
        if (value_compare(rt, (comparison)in->variant, keys.items[i], keys.items[best]))
            best = i;
    return list.length > 0 ? list.items[best] : UNDEFINED;
}

static value unique_filter(runtime *rt, const invocation *in)
{
    const value list = value_items(rt, in->self);
    const item_key key = {.path = in->args[1], .ignore_case = !value_is_true(in->args[0])};
    value seen = EMPTY(VALUE_DICT);
    for (size_t i = 0; i < list.length && jinja_spend(rt, 1); i++) {
        const value identity = key_of(rt, list.items[i], key);
        if (dict_get(rt, seen, identity).kind == VALUE_ABSENT)
            dict_set(rt, &seen, identity, list.items[i]);
    }
    return cell_value(rt, VALUE_GENERATOR, dict_view(rt, seen, VALUE_DICT_VALUES));
}

static value sort_filter(runtime *rt, const invocation *in)
{
    const value list = value_items(rt, in->self);
    item_key key = {.ignore_case = !value_is_true(in->args[1])};
    value keys = EMPTY(VALUE_LIST);
    for (size_t i = 0; i < list.length && jinja_spend(rt, 1); i++) {
        value parts = EMPTY(VALUE_LIST), paths = in->args[2];
        do {
            key.path = next_part(rt, &paths, LITERAL(","));
            list_append(rt, &parts, key_of(rt, list.items[i], key));
        } while (is_given(paths));
        list_append(rt, &keys, parts);
    }
    return list_sorted(rt, list, keys, value_is_true(in->args[0]));
}

static value dictsort_filter(runtime *rt, const invocation *in)
{
    const value by = require_string(rt, value_or(in->args[1], LITERAL("key")));
    if (in->self.kind != VALUE_DICT)
        return jinja_fail_type(rt, "a dict", in->self);
    if (!string_is(by, "key") && !string_is(by, "value"))
        return jinja_fail(rt, "dictsort sorts by 'key' or by 'value'");
    const value pairs = dict_view(rt, in->self, VALUE_DICT_ITEMS);
    const item_key key = {.path = int_value(string_is(by, "value")),
                          .ignore_case = !value_is_true(in->args[0])};
    return list_sorted(rt, pairs, keys_of(rt, pairs, key), value_is_true(in->args[2]));
}

static value groupby_filter(runtime *rt, const invocation *in)
{
    const item_key shown = {in->args[0], in->args[1], false};
    const item_key compared = {in->args[0], in->args[1], !value_is_true(in->args[2])};
    value list = value_items(rt, in->self);
    list = list_sorted(rt, list, keys_of(rt, list, compared), false);
    const value keys = keys_of(rt, list, compared);
    value groups = EMPTY(VALUE_LIST);
    for (uint32_t start = 0, end = 1; start < keys.length; start = end++) {
        while (end < keys.length && value_equal(rt, keys.items[start], keys.items[end]))
            end++;
        const value members = value_slice(rt, list, int_value(start), int_value(end), NONE);
        value group = pair_value(rt, key_of(rt, list.items[start], shown), members);
        group.is_group = group.length > 0;
        list_append(rt, &groups, group);
    }
    return groups;
}

static value batch_filter(runtime *rt, const invocation *in)
{
    const value list = value_items(rt, in->self);
    const int64_t size = require_integer(rt, in->args[0]);
    if (size < 1 || size > INT32_MAX)
        return jinja_fail(rt, "batch needs a positive size");
    value batches = EMPTY(VALUE_LIST);
    for (int64_t start = 0; start < list.length && jinja_spend(rt, 1); start += size) {
        value batch = value_slice(rt, list, int_value(start), int_value(start + size), NONE);
        while (is_given(in->args[1]) && batch.length < size && jinja_spend(rt, 1))
            list_append(rt, &batch, in->args[1]);
        list_append(rt, &batches, batch);
    }
    return cell_value(rt, VALUE_GENERATOR, batches);
}

static value slice_filter(runtime *rt, const invocation *in)
{
    const value list = value_items(rt, in->self);
    const int64_t count = require_integer(rt, in->args[0]);
    if (count < 1)
        return jinja_fail(rt, "slice needs a positive count");
    value columns = EMPTY(VALUE_LIST);
    for (int64_t i = 0, start = 0; i < count && jinja_spend(rt, 1); i++) {
        const bool is_longer = i < list.length % count;
        const int64_t end = start + list.length / count + is_longer;
        value column = value_slice(rt, list, int_value(start), int_value(end), NONE);
        if (!is_longer && is_given(in->args[1]))
            list_append(rt, &column, in->args[1]);
        list_append(rt, &columns, column);
        start = end;
    }
    return cell_value(rt, VALUE_GENERATOR, columns);
}

/* Takes the name of a filter or a test from the arguments, leaving its own. nullptr on failure. */
static const builtin *take_builtin(runtime *rt, arguments *given, const builtin *(*find)(value))
{
    const value name = require_string(rt, list_take_first(&given->positional));
    const builtin *found = find(name);
    if (!found)
        jinja_fail(rt, "the filter or test '%.*s' is not supported", SHOWN(name));
    return found;
}

/* Jinja's map and select treat any false input, none included, as empty. */
static value items_if_true(runtime *rt, value v)
{
    return value_is_true(v) ? value_items(rt, v) : EMPTY(VALUE_LIST);
}

static value map_filter(runtime *rt, const invocation *in)
{
    const value list = items_if_true(rt, in->self);
    arguments given = in->rest;
    const item_key key = {.path = dict_get(rt, given.named, LITERAL("attribute")),
                          .fallback = dict_get(rt, given.named, LITERAL("default"))};
    if (list.length == 0 || (given.positional.length == 0 && key.path.kind != VALUE_ABSENT))
        return cell_value(rt, VALUE_GENERATOR, keys_of(rt, list, key));
    const builtin *filter = take_builtin(rt, &given, builtin_find_filter);
    value mapped = EMPTY(VALUE_LIST);
    for (size_t i = 0; i < list.length && jinja_spend(rt, 1); i++)
        list_append(rt, &mapped, builtin_call(rt, filter, list.items[i], &given));
    return cell_value(rt, VALUE_GENERATOR, mapped);
}

enum {
    KEEP_FAILING = 1,
    TEST_ATTRIBUTE = 2,
};

static value select_filter(runtime *rt, const invocation *in)
{
    const value list = items_if_true(rt, in->self);
    arguments given = in->rest;
    item_key key = {};
    if (in->variant & TEST_ATTRIBUTE) {
        key.path = list_take_first(&given.positional);
        if (key.path.kind == VALUE_ABSENT && list.length > 0)
            return jinja_fail(rt, "selectattr and rejectattr need an attribute");
    }
    const bool has_test = given.positional.length > 0 && list.length > 0;
    const builtin *test = has_test ? take_builtin(rt, &given, builtin_find_test) : nullptr;
    value kept = EMPTY(VALUE_LIST);
    for (size_t i = 0; i < list.length && jinja_spend(rt, 1); i++) {
        const value tested = key_of(rt, list.items[i], key);
        const bool passes = value_is_true(test ? builtin_call(rt, test, tested, &given) : tested);
        if (passes != (in->variant & KEEP_FAILING))
            list_append(rt, &kept, list.items[i]);
    }
    return cell_value(rt, VALUE_GENERATOR, kept);
}

const builtin jinja_list_filters[] = {
    {.name = "length", .function = length_filter},
    {.name = "count", .function = length_filter},
    {.name = "list", .function = list_filter},
    {.name = "first", .function = first_filter},
    {.name = "last", .function = last_filter},
    {.name = "reverse", .function = reverse_filter},
    {.name = "items", .function = items_filter},
    {"join", join_filter, .parameters = {"d", "attribute"}},
    {"sum", sum_filter, .parameters = {"attribute", "start"}},
    {"min", extreme_filter, {"case_sensitive", "attribute"}, .variant = COMPARE_LESS},
    {"max", extreme_filter, {"case_sensitive", "attribute"}, .variant = COMPARE_GREATER},
    {"unique", unique_filter, .parameters = {"case_sensitive", "attribute"}},
    {"sort", sort_filter, .parameters = {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", dictsort_filter, .parameters = {"case_sensitive", "by", "reverse"}},
    {"groupby", groupby_filter, {"attribute", "default", "case_sensitive"}, .required = 1},
    {"batch", batch_filter, {"linecount", "fill_with"}, .required = 1},
    {"slice", slice_filter, {"slices", "fill_with"}, .required = 1},
    {"map", map_filter, .takes_more = true},
    {"select", select_filter, .takes_more = true},
    {"reject", select_filter, .variant = KEEP_FAILING, .takes_more = true},
    {"selectattr", select_filter, .variant = TEST_ATTRIBUTE, .takes_more = true},
    {"rejectattr", select_filter, .variant = TEST_ATTRIBUTE | KEEP_FAILING, .takes_more = true},
    {},
};
