#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

typedef enum {
    ORDER_LESS,
    ORDER_SAME,
    ORDER_GREATER,
    ORDER_NONE, /* with NaN */
} ordering;

static ordering order_numbers(value a, value b)
{
    if (is_integer(a) && is_integer(b))
        return (ordering)(ORDER_SAME + (a.integer > b.integer) - (a.integer < b.integer));
    const double x = number_as_real(a), y = number_as_real(b);
    return x == y ? ORDER_SAME : x < y ? ORDER_LESS : x > y ? ORDER_GREATER : ORDER_NONE;
}

static bool containers_equal(runtime *rt, value a, value b)
{
    if (a.items == b.items || !jinja_enter(rt))
        return true;
    bool equal = true;
    for (size_t i = 0; equal && i < a.length && jinja_spend(rt, 1); i++) {
        if (a.kind == VALUE_DICT_KEYS || a.kind == VALUE_DICT_ITEMS) /* these are sets */
            equal = value_compare(rt, COMPARE_IN, a.items[i], b);
        else if (a.kind != VALUE_DICT)
            equal = value_equal(rt, a.items[i], b.items[i]);
        else if (i % 2 == 1)
            equal = value_equal(rt, a.items[i], dict_get(rt, b, a.items[i - 1]));
    }
    jinja_leave(rt);
    return equal;
}

bool value_equal(runtime *rt, value a, value b)
{
    if (a.kind == VALUE_STRING && b.kind == VALUE_STRING)
        return a.length == b.length && jinja_spend(rt, a.length / JINJA_BYTES_PER_STEP) &&
               memcmp(a.text, b.text, a.length) == 0;
    if (is_number(a) && is_number(b))
        return order_numbers(a, b) == ORDER_SAME;
    if (a.kind != b.kind)
        return false;
    if (is_listing(a) || a.kind == VALUE_DICT)
        return a.length == b.length && containers_equal(rt, a, b);
    return a.kind <= VALUE_NONE || a.cell == b.cell;
}

static ordering order(runtime *rt, value a, value b)
{
    if (is_number(a) && is_number(b))
        return order_numbers(a, b);
    if (a.kind != b.kind || a.kind < VALUE_STRING || a.kind > VALUE_TUPLE) {
        jinja_fail(rt, "cannot order %s and %s", value_type_name(a), value_type_name(b));
        return ORDER_NONE;
    }
    const size_t shared = MIN(a.length, b.length);
    if (a.kind == VALUE_STRING) { /* UTF-8 sorts as its code points do */
        jinja_spend(rt, shared / JINJA_BYTES_PER_STEP);
        const int sign = memcmp(a.text, b.text, shared);
        if (sign != 0)
            return sign < 0 ? ORDER_LESS : ORDER_GREATER;
    }
    for (size_t i = 0; a.kind != VALUE_STRING && i < shared && jinja_enter(rt); i++) {
        const bool equal = value_equal(rt, a.items[i], b.items[i]);
        const ordering result = equal ? ORDER_SAME : order(rt, a.items[i], b.items[i]);
        jinja_leave(rt);
        if (!equal)
            return result;
    }
    return order_numbers(int_value(a.length), int_value(b.length));
}

static bool contains(runtime *rt, value container, value item)
{
    if (container.kind == VALUE_STRING)
        return string_find(rt, container, require_string(rt, item), 0) != NOT_FOUND;
    if (container.kind == VALUE_DICT)
        return require_hashable(rt, item) && dict_get(rt, container, item).kind != VALUE_ABSENT;
    value list = value_items(rt, container);
    bool found = false;
    while (!found && list.length > 0 && jinja_spend(rt, 1))
        found = value_equal(rt, list_take_first(&list), item);
    if (container.kind == VALUE_GENERATOR) /* it keeps what the search did not reach */
        *container.cell = list;
    return found;
}

bool value_compare(runtime *rt, comparison test, value a, value b)
{
    if (test == COMPARE_EQUAL || test == COMPARE_NOT_EQUAL)
        return value_equal(rt, a, b) == (test == COMPARE_EQUAL);
    if (test == COMPARE_IN || test == COMPARE_NOT_IN)
        return contains(rt, b, a) == (test == COMPARE_IN);
    const ordering result = order(rt, a, b);
    if (result == ORDER_SAME)
        return test == COMPARE_LESS_OR_EQUAL || test == COMPARE_GREATER_OR_EQUAL;
    return result == (test <= COMPARE_LESS_OR_EQUAL ? ORDER_LESS : ORDER_GREATER);
}

/* A merge sort of indices into `keys`. */
static void sort_indices(runtime *rt, const value *keys, comparison precedes, uint32_t *indices,
                         uint32_t *spare, size_t count)
{
    if (count < 2 || !jinja_spend(rt, count))
        return;
    const size_t half = count / 2;
    sort_indices(rt, keys, precedes, indices, spare, half);
    sort_indices(rt, keys, precedes, indices + half, spare, count - half);
    memcpy(spare, indices, half * sizeof *spare);
    for (size_t left = 0, right = half, at = 0; left < half; at++) {
        const bool right_first =
            right < count && rt->result == OK &&
            value_compare(rt, precedes, keys[indices[right]], keys[spare[left]]);
        indices[at] = right_first ? indices[right++] : spare[left++];
    }
}

value list_sorted(runtime *rt, value list, value keys, bool reverse)
{
    value sorted = EMPTY(VALUE_LIST);
    uint32_t *indices = jinja_alloc(rt, (2 * (size_t)list.length + 1) * sizeof *indices);
    if (!indices)
        return sorted;
    for (uint32_t i = 0; i < list.length; i++)
        indices[i] = i;
    sort_indices(rt, keys.items, reverse ? COMPARE_GREATER : COMPARE_LESS, indices,
                 indices + list.length, list.length);
    for (size_t i = 0; i < list.length; i++)
        list_append(rt, &sorted, list.items[indices[i]]);
    return sorted;
}
