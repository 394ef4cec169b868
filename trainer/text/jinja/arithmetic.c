#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

#include <math.h>
#include <stdckdint.h>

const char *arithmetic_symbol(arithmetic operation)
{
    static const char *const symbols[] = {"+", "-", "*", "/", "//", "%", "**", "~"};
    return symbols[operation];
}

static value real_arithmetic(runtime *rt, arithmetic operation, double a, double b)
{
    if (operation == ARITHMETIC_ADD || operation == ARITHMETIC_SUBTRACT)
        return float_value(operation == ARITHMETIC_ADD ? a + b : a - b);
    if (operation == ARITHMETIC_MULTIPLY)
        return float_value(a * b);
    if (operation == ARITHMETIC_POWER)
        return isfinite(pow(a, b)) ? float_value(pow(a, b))
                                   : jinja_fail(rt, "this power is not a finite real number");
    if (b == 0)
        return jinja_fail(rt, "division by zero");
    if (operation == ARITHMETIC_DIVIDE)
        return float_value(a / b);
    double remainder = fmod(a, b); /* Python's takes the sign of the divisor */
    if (remainder != 0 && (remainder < 0) != (b < 0))
        remainder += b;
    return float_value(operation == ARITHMETIC_MODULO
                           ? copysign(remainder, b)
                           : copysign(round((a - remainder) / b), a / b));
}

/* Returns whether the result overflowed. */
static bool integer_power(int64_t base, int64_t exponent, int64_t *result)
{
    for (*result = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 == 1 && ckd_mul(result, *result, base))
            return true;
        if (exponent > 1 && ckd_mul(&base, base, base))
            return true;
    }
    return false;
}

static value integer_arithmetic(runtime *rt, arithmetic operation, int64_t a, int64_t b)
{
    int64_t result = 0;
    bool overflowed = false;
    if (operation == ARITHMETIC_ADD) {
        overflowed = ckd_add(&result, a, b);
    } else if (operation == ARITHMETIC_SUBTRACT) {
        overflowed = ckd_sub(&result, a, b);
    } else if (operation == ARITHMETIC_MULTIPLY) {
        overflowed = ckd_mul(&result, a, b);
    } else if (operation == ARITHMETIC_POWER && b >= 0) {
        overflowed = integer_power(a, b, &result);
    } else if (operation == ARITHMETIC_POWER || operation == ARITHMETIC_DIVIDE || b == 0) {
        return real_arithmetic(rt, operation, (double)a, (double)b);
    } else if (a == INT64_MIN && b == -1) {
        overflowed = true;
    } else { /* Python rounds the quotient down */
        const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
        result = operation == ARITHMETIC_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    }
    return overflowed ? jinja_fail(rt, "an integer needs over 64 bits") : int_value(result);
}

static bool is_repeatable(value v)
{
    return v.kind >= VALUE_STRING && v.kind <= VALUE_TUPLE;
}

static value joined(runtime *rt, value a, value b)
{
    if (a.kind != VALUE_STRING) {
        list_extend(rt, &a, b.items, b.length);
        return a;
    }
    if (a.markup != b.markup) {
        a = string_escape(rt, a);
        b = string_escape(rt, b);
    }
    string_append(rt, &a, b);
    return a;
}

static value repeated(runtime *rt, value v, int64_t times)
{
    value out = v.kind == VALUE_STRING ? substring(v, 0, 0) : EMPTY(v.kind);
    if (v.kind == VALUE_STRING)
        string_append_repeated(rt, &out, v, times);
    else
        for (; times > 0 && v.length > 0 && jinja_spend(rt, 1); times--)
            list_extend(rt, &out, v.items, v.length);
    return out;
}

value value_arithmetic(runtime *rt, arithmetic operation, value a, value b)
{
    if (operation == ARITHMETIC_CONCATENATE) {
        value out = value_to_string(rt, a);
        out.markup = false;
        print_str(rt, &out, b);
        return out;
    }
    if (operation == ARITHMETIC_ADD && a.kind == b.kind && is_repeatable(a))
        return joined(rt, a, b);
    if (is_integer(a) && is_integer(b))
        return integer_arithmetic(rt, operation, a.integer, b.integer);
    if (is_number(a) && is_number(b))
        return real_arithmetic(rt, operation, number_as_real(a), number_as_real(b));
    if (operation == ARITHMETIC_MULTIPLY && is_repeatable(a) && is_integer(b))
        return repeated(rt, a, b.integer);
    if (operation == ARITHMETIC_MULTIPLY && is_integer(a) && is_repeatable(b))
        return repeated(rt, b, a.integer);
    if (operation == ARITHMETIC_MODULO && a.kind == VALUE_STRING)
        return format_with_percent(rt, a, b);
    const value missing = a.kind == VALUE_UNDEFINED ? a : b;
    if (missing.kind == VALUE_UNDEFINED)
        return jinja_fail(rt, "cannot apply %s to %s and %s: '%.*s' is undefined",
                          arithmetic_symbol(operation), value_type_name(a), value_type_name(b),
                          SHOWN(missing));
    return jinja_fail(rt, "cannot apply %s to %s and %s", arithmetic_symbol(operation),
                      value_type_name(a), value_type_name(b));
}
