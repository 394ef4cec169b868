/* The filters that make or take numbers. */
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

/* The text without outer white space, or the underscores that Python allows between digits. */
static value bare_number(runtime *rt, value text)
{
    text = string_strip(rt, text, NONE, LEFT | RIGHT);
    value out = LITERAL("");
    for (size_t at = 0; at < text.length && jinja_spend(rt, 1); at++)
        if (text.text[at] != '_' || at == 0 || at + 1 == text.length ||
            !isxdigit((unsigned char)text.text[at - 1]) ||
            !isxdigit((unsigned char)text.text[at + 1]))
            string_append(rt, &out, substring(text, at, at + 1));
    return out;
}

/* Python's float(), or ABSENT where that raises a TypeError or a ValueError. */
static value to_real(runtime *rt, value v)
{
    if (v.kind == VALUE_UNDEFINED || is_number(v))
        return float_value(require_number(rt, v));
    if (v.kind != VALUE_STRING)
        return ABSENT;
    const value bare = bare_number(rt, v);
    const char *text = string_terminated(rt, bare);
    char *end;
    const double real = strtod(text, &end);
    const bool is_whole = bare.length > 0 && (size_t)(end - text) == bare.length;
    return is_whole && !strpbrk(text, "xX(") ? float_value(real) : ABSENT;
}

static value float_filter(runtime *rt, const invocation *in)
{
    return value_or(to_real(rt, in->self), value_or(in->args[0], float_value(0)));
}

static value parse_integer(runtime *rt, value string, int64_t base)
{
    const value bare = bare_number(rt, string);
    const char *text = string_terminated(rt, bare);
    const bool has_prefix = text[0] == '0' && ((base == 2 && tolower((uint8_t)text[1]) == 'b') ||
                                               (base == 8 && tolower((uint8_t)text[1]) == 'o'));
    const char *digits = text + (has_prefix ? 2 : 0);
    if (base < 0 || base == 1 || base > 36)
        return ABSENT;
    char *end;
    errno = 0;
    const int64_t integer = strtoll(digits, &end, (int)base);
    if (end == digits || (size_t)(end - text) != bare.length)
        return ABSENT;
    return errno == ERANGE ? jinja_fail(rt, "an integer needs over 64 bits") : int_value(integer);
}

static value int_filter(runtime *rt, const invocation *in)
{
    if (is_integer(in->self))
        return int_value(in->self.integer);
    if (in->self.kind == VALUE_STRING) {
        const int64_t base = require_integer(rt, value_or(in->args[1], int_value(10)));
        const value parsed = parse_integer(rt, in->self, base);
        if (parsed.kind != VALUE_ABSENT)
            return parsed;
    }
    const value real = to_real(rt, in->self);
    if (real.kind == VALUE_ABSENT || !isfinite(real.real))
        return value_or(in->args[0], int_value(0));
    return fabs(real.real) < 0x1p63 ? int_value((int64_t)real.real)
                                    : jinja_fail(rt, "an integer needs over 64 bits");
}

static value abs_filter(runtime *rt, const invocation *in)
{
    const double real = require_number(rt, in->self);
    return value_arithmetic(rt, ARITHMETIC_MULTIPLY, in->self, int_value(signbit(real) ? -1 : 1));
}

/* Python's round(): to the nearest, ties to even, judged on the exact value. */
static value round_to_nearest(runtime *rt, value v, int decimals)
{
    if (decimals < 0) {
        const double unit = pow(10, -decimals), real = nearbyint(number_as_real(v) / unit) * unit;
        return is_integer(v) ? int_filter(rt, &(invocation){.self = float_value(real)})
                             : float_value(real);
    }
    if (is_integer(v))
        return int_value(v.integer);
    value text = LITERAL("");
    string_append_format(rt, &text, "%.*f", decimals, v.real);
    return float_value(strtod(string_terminated(rt, text), nullptr));
}

static value round_filter(runtime *rt, const invocation *in)
{
    const double real = require_number(rt, in->self);
    const int64_t wanted = require_integer(rt, value_or(in->args[0], int_value(0)));
    const int decimals = (int)MAX(MIN(wanted, 100), -100);
    const value method = require_string(rt, value_or(in->args[1], LITERAL("common")));
    if (rt->result == OK && string_is(method, "common"))
        return round_to_nearest(rt, in->self, decimals);
    if (!string_is(method, "ceil") && !string_is(method, "floor"))
        return jinja_fail(rt, "round's method must be common, ceil or floor");
    const double scale = pow(10, decimals);
    /* Adding zero clears the sign of a negative zero. */
    return float_value(((string_is(method, "ceil") ? ceil : floor)(real * scale) + 0.0) / scale);
}

static value filesizeformat_filter(runtime *rt, const invocation *in)
{
    const double bytes = require_number(rt, value_or(to_real(rt, in->self), in->self));
    const bool binary = value_is_true(in->args[0]);
    const double base = binary ? 1024 : 1000;
    value out = LITERAL("");
    if (bytes < base) {
        string_append_format(rt, &out, "%.0f Byte%s", trunc(bytes) + 0.0, bytes == 1 ? "" : "s");
        return out;
    }
    const char *prefix = binary ? "KMGTPEZY" : "kMGTPEZY";
    double unit = base * base;
    for (; bytes >= unit && prefix[1]; prefix++)
        unit *= base;
    string_append_format(rt, &out, "%.1f %c%sB", base * bytes / unit, *prefix, binary ? "i" : "");
    return out;
}

const builtin jinja_number_filters[] = {
    {"int", int_filter, .parameters = {"default", "base"}},
    {"float", float_filter, .parameters = {"default"}},
    {.name = "abs", .function = abs_filter},
    {"round", round_filter, .parameters = {"precision", "method"}},
    {"filesizeformat", filesizeformat_filter, .parameters = {"binary"}},
    {},
};
