/* What can follow `is`. */
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

#define KIND(name) (1 << VALUE_##name)

/* Jinja's undefined value can be iterated, indexed and called, if only to fail. */
enum {
    NUMBERS = KIND(BOOL) | KIND(INT) | KIND(FLOAT),
    SEQUENCES =
        KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(DICT_KEYS) | KIND(DICT_VALUES) | KIND(DICT_ITEMS) |
                KIND(GENERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION),
};

static value has_kind([[maybe_unused]] runtime *rt, const invocation *in)
{
    return bool_value(in->variant & 1 << in->self.kind);
}

static value is_boolean_constant([[maybe_unused]] runtime *rt, const invocation *in)
{
    return bool_value(in->self.kind == VALUE_BOOL && in->self.integer == in->variant);
}

static value is_escaped([[maybe_unused]] runtime *rt, const invocation *in)
{
    return bool_value(in->self.kind == VALUE_STRING && in->self.markup);
}

/* The variant is the remainder to look for. */
static value has_remainder(runtime *rt, const invocation *in)
{
    const value divisor = value_or(in->args[0], int_value(2));
    const value remainder = value_arithmetic(rt, ARITHMETIC_MODULO, in->self, divisor);
    return bool_value(value_equal(rt, remainder, int_value(in->variant)));
}

static value has_case(runtime *rt, const invocation *in)
{
    return bool_value(string_has_case(rt, value_to_string(rt, in->self), (letter_case)in->variant));
}

static value is_same_object(runtime *rt, const invocation *in)
{
    const value a = in->self, b = in->args[0];
    if (a.kind != b.kind || a.kind == VALUE_UNDEFINED)
        return bool_value(false);
    return bool_value(a.kind <= VALUE_STRING ? value_equal(rt, a, b)
                                             : a.items == b.items && a.length == b.length);
}

/* The variant is 1 for filters, and 0 for tests. */
static value names_builtin(runtime *rt, const invocation *in)
{
    return bool_value(require_hashable(rt, in->self) && in->self.kind == VALUE_STRING &&
                      (in->variant ? builtin_find_filter : builtin_find_test)(in->self));
}

static value compares(runtime *rt, const invocation *in)
{
    return bool_value(value_compare(rt, (comparison)in->variant, in->self, in->args[0]));
}

#define COMPARISON(name, test) {name, compares, {"other"}, .required = 1, .variant = (test)}

const builtin jinja_tests[] = {
    {"defined", has_kind, .variant = ~KIND(UNDEFINED)},
    {"undefined", has_kind, .variant = KIND(UNDEFINED)},
    {"none", has_kind, .variant = KIND(NONE)},
    {"boolean", has_kind, .variant = KIND(BOOL)},
    {"integer", has_kind, .variant = KIND(INT)},
    {"float", has_kind, .variant = KIND(FLOAT)},
    {"number", has_kind, .variant = NUMBERS},
    {"string", has_kind, .variant = KIND(STRING)},
    {"mapping", has_kind, .variant = KIND(DICT)},
    {"sequence", has_kind, .variant = SEQUENCES},
    {"iterable", has_kind, .variant = ITERABLES},
    {"callable", has_kind, .variant = CALLABLES},
    {"true", is_boolean_constant, .variant = 1},
    {"false", is_boolean_constant, .variant = 0},
    {.name = "escaped", .function = is_escaped},
    {"odd", has_remainder, .variant = 1},
    {"even", has_remainder, .variant = 0},
    {"divisibleby", has_remainder, {"num"}, .required = 1},
    {"lower", has_case, .variant = CASE_LOWER},
    {"upper", has_case, .variant = CASE_UPPER},
    {"sameas", is_same_object, {"other"}, .required = 1},
    {"filter", names_builtin, .variant = 1},
    {"test", names_builtin, .variant = 0},
    COMPARISON("in", COMPARE_IN),
    COMPARISON("==", COMPARE_EQUAL),
    COMPARISON("eq", COMPARE_EQUAL),
    COMPARISON("equalto", COMPARE_EQUAL),
    COMPARISON("!=", COMPARE_NOT_EQUAL),
    COMPARISON("ne", COMPARE_NOT_EQUAL),
    COMPARISON("<", COMPARE_LESS),
    COMPARISON("lt", COMPARE_LESS),
    COMPARISON("lessthan", COMPARE_LESS),
    COMPARISON("<=", COMPARE_LESS_OR_EQUAL),
    COMPARISON("le", COMPARE_LESS_OR_EQUAL),
    COMPARISON(">", COMPARE_GREATER),
    COMPARISON("gt", COMPARE_GREATER),
    COMPARISON("greaterthan", COMPARE_GREATER),
    COMPARISON(">=", COMPARE_GREATER_OR_EQUAL),
    COMPARISON("ge", COMPARE_GREATER_OR_EQUAL),
    {},
};
