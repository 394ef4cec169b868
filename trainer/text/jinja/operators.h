/* Python's comparisons and arithmetic. Integers have 64 bits, and overflow is a failure. */
#ifndef VULKORA_TEXT_JINJA_OPERATORS_H
#define VULKORA_TEXT_JINJA_OPERATORS_H

#include "text/jinja/runtime.h"

typedef enum {
    COMPARE_EQUAL,
    COMPARE_NOT_EQUAL,
    COMPARE_LESS,
    COMPARE_LESS_OR_EQUAL,
    COMPARE_GREATER,
    COMPARE_GREATER_OR_EQUAL,
    COMPARE_IN,
    COMPARE_NOT_IN,
} comparison;

bool value_equal(runtime *rt, value a, value b);
bool value_compare(runtime *rt, comparison test, value a, value b);

/* The items of `list` in the order of `keys`, a list of the same length. The sort is stable. */
value list_sorted(runtime *rt, value list, value keys, bool reverse);

typedef enum {
    ARITHMETIC_ADD,
    ARITHMETIC_SUBTRACT,
    ARITHMETIC_MULTIPLY,
    ARITHMETIC_DIVIDE,
    ARITHMETIC_FLOOR_DIVIDE,
    ARITHMETIC_MODULO,
    ARITHMETIC_POWER,
    ARITHMETIC_CONCATENATE, /* ~ */
} arithmetic;

const char *arithmetic_symbol(arithmetic operation);
value value_arithmetic(runtime *rt, arithmetic operation, value a, value b);

#endif
