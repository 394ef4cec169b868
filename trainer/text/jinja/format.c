/* Python's two ways to format: the % operator and str.format. */
#include "text/jinja/access.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

#include <math.h>

constexpr int MAX_PRECISION = 100;

typedef struct {
    value fill;
    char align, sign, grouping, type; /* 0 where not given */
    bool alternate;
    int64_t width, precision; /* the precision is -1 where not given */
} format_spec;

typedef struct {
    value text;
    size_t at;
} cursor;

static cursor start_reading(runtime *rt, value pattern)
{
    if (pattern.markup)
        jinja_fail(rt, "a format that is marked safe is not supported");
    jinja_spend(rt, pattern.length);
    return (cursor){pattern, 0};
}

/* Takes the next byte if it is one of `choices`. Otherwise returns 0. */
static char take(cursor *in, const char *choices)
{
    if (in->at == in->text.length || !in->text.text[in->at] ||
        !strchr(choices, in->text.text[in->at]))
        return 0;
    return in->text.text[in->at++];
}

static value take_until(cursor *in, const char *stops)
{
    const size_t start = in->at;
    while (in->at < in->text.length &&
           (!in->text.text[in->at] || !strchr(stops, in->text.text[in->at])))
        in->at++;
    return substring(in->text, start, in->at);
}

static int64_t take_number(cursor *in)
{
    int64_t number = 0;
    for (char digit; (digit = take(in, "0123456789"));)
        number = MIN(10 * number + (digit - '0'), INT32_MAX);
    return number;
}

static value integer_digits(runtime *rt, uint64_t magnitude, char type)
{
    const unsigned base = type == 'b' ? 2 : type == 'o' ? 8 : type == 'd' ? 10 : 16;
    char digits[64];
    size_t start = sizeof digits;
    do {
        digits[--start] = (type == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[magnitude % base];
        magnitude /= base;
    } while (magnitude > 0);
    value out = LITERAL("");
    string_append(rt, &out, string_value(digits + start, sizeof digits - start));
    return out;
}

static value real_digits(runtime *rt, double magnitude, const format_spec *spec)
{
    const int precision = spec->precision < 0 ? 6 : (int)spec->precision;
    value out = LITERAL("");
    if (spec->precision > MAX_PRECISION) {
        jinja_fail(rt, "a precision over %d is not supported", MAX_PRECISION);
    } else if (spec->type == '%') {
        string_append_format(rt, &out, "%.*f%%", precision, 100 * magnitude);
    } else if (spec->type) {
        const char format[] = {'%', '.', '*', spec->type, '\0'};
        string_append_format(rt, &out, format, precision, magnitude);
    } else if (spec->precision < 0) {
        print_repr(rt, &out, float_value(magnitude));
    } else {
        jinja_fail(rt, "a precision without a type is not supported; add one, as in .2f");
    }
    return out;
}

static value group_thousands(runtime *rt, value digits, char separator)
{
    cursor in = {digits, 0};
    take_number(&in);
    value out = LITERAL("");
    for (size_t at = 0; at < digits.length; at++) {
        if (at > 0 && at < in.at && (in.at - at) % 3 == 0)
            string_append_code(rt, &out, separator);
        string_append(rt, &out, substring(digits, at, at + 1));
    }
    return out;
}

static void print_aligned(runtime *rt, value *out, value prefix, value body, format_spec spec)
{
    const int64_t missing = MAX(spec.width - prefix.length - string_character_count(rt, body), 0);
    const int64_t before = spec.align == '>' ? missing : spec.align == '^' ? missing / 2 : 0;
    const int64_t inside = spec.align == '=' ? missing : 0;
    string_append_repeated(rt, out, spec.fill, before);
    string_append(rt, out, prefix);
    string_append_repeated(rt, out, spec.fill, inside);
    string_append(rt, out, body);
    string_append_repeated(rt, out, spec.fill, missing - before - inside);
}

static void print_number(runtime *rt, value *out, value v, format_spec spec)
{
    const double real = require_number(rt, v);
    if (!spec.type && is_integer(v))
        spec.type = 'd';
    value prefix = LITERAL(""), digits;
    if (signbit(real) && !isnan(real))
        string_append(rt, &prefix, LITERAL("-"));
    else if (spec.sign == '+' || spec.sign == ' ')
        string_append_code(rt, &prefix, spec.sign);
    if (spec.type && strchr("bdoxX", spec.type)) {
        const uint64_t bits = (uint64_t)require_integer(rt, v);
        digits = integer_digits(rt, real < 0 ? -bits : bits, spec.type);
        digits = string_pad(rt, digits, spec.precision, LITERAL("0"), LEFT);
        if (spec.alternate && spec.type != 'd')
            string_append_format(rt, &prefix, "0%c", spec.type);
    } else {
        digits = real_digits(rt, fabs(real), &spec);
    }
    if (spec.grouping)
        digits = group_thousands(rt, digits, spec.grouping);
    print_aligned(rt, out, prefix, digits, spec);
}

static void print_formatted(runtime *rt, value *out, value v, format_spec spec)
{
    if (spec.type != 's') {
        print_number(rt, out, v, spec);
        return;
    }
    value text = require_string(rt, v);
    if (spec.precision >= 0)
        text = substring(text, 0, string_offset(rt, text, spec.precision));
    print_aligned(rt, out, LITERAL(""), text, spec);
}

/* Applies the conversion 's' or 'r'. */
static value converted(runtime *rt, value v, char conversion)
{
    value out = LITERAL("");
    (conversion == 'r' ? print_repr : print_str)(rt, &out, v);
    return out;
}

/* Reads what follows the % and any (key). */
static format_spec read_percent_spec(runtime *rt, cursor *in)
{
    format_spec spec = {.fill = LITERAL(" "), .align = '>'};
    bool zeros = false;
    for (char flag; (flag = take(in, "-+ #0"));) {
        if (flag == '-')
            spec.align = '<';
        else if (flag == '+' || (flag == ' ' && !spec.sign))
            spec.sign = flag;
        zeros = zeros || flag == '0';
        spec.alternate = spec.alternate || flag == '#';
    }
    spec.width = take_number(in);
    spec.precision = take(in, ".") ? take_number(in) : -1;
    spec.type = take(in, "srdiuoxXeEfFgG");
    if (!spec.type)
        jinja_fail(rt, "this %% format is not supported");
    if (spec.type == 'i' || spec.type == 'u')
        spec.type = 'd';
    if (zeros && spec.align == '>' && spec.type != 's' && spec.type != 'r') {
        spec.fill = LITERAL("0");
        spec.align = '=';
    }
    return spec;
}

static void print_percent_field(runtime *rt, value *out, value v, format_spec spec)
{
    if (v.kind == VALUE_ABSENT) {
        jinja_fail(rt, "the format needs an argument that was not given");
        return;
    }
    if (spec.type == 's' || spec.type == 'r') {
        v = converted(rt, v, spec.type);
        spec.type = 's';
    } else if (spec.type == 'd' && v.kind == VALUE_FLOAT && fabs(v.real) < 0x1p63) {
        v = int_value((int64_t)v.real);
    }
    print_formatted(rt, out, v, spec);
}

value format_with_percent(runtime *rt, value pattern, value arguments)
{
    const bool is_tuple = arguments.kind == VALUE_TUPLE;
    const value *positional = is_tuple ? arguments.items : &arguments;
    const size_t count = is_tuple ? arguments.length : 1;
    size_t used = 0;
    value out = LITERAL("");
    cursor in = start_reading(rt, pattern);
    while (jinja_spend(rt, 1)) {
        string_append(rt, &out, take_until(&in, "%"));
        if (!take(&in, "%"))
            break;
        if (take(&in, "%")) {
            string_append(rt, &out, LITERAL("%"));
            continue;
        }
        value field = ABSENT;
        if (arguments.kind == VALUE_DICT && take(&in, "(")) {
            field = dict_get(rt, arguments, take_until(&in, ")"));
            take(&in, ")");
        } else if (used < count) {
            field = positional[used++];
        }
        print_percent_field(rt, &out, field, read_percent_spec(rt, &in));
    }
    const bool may_be_unused = arguments.kind == VALUE_DICT || arguments.kind == VALUE_LIST ||
                               arguments.kind == VALUE_RANGE || arguments.kind == VALUE_UNDEFINED;
    return used < count && !may_be_unused ? jinja_fail(rt, "the format has too many arguments")
                                          : out;
}

/* Reads [[fill]align][sign][#][0][width][grouping][.precision][type]. */
static format_spec read_brace_spec(runtime *rt, value text, bool for_text)
{
    cursor in = {text, 0};
    format_spec spec = {.fill = string_next_character(text, &in.at)};
    spec.align = take(&in, "<>^=");
    const bool has_fill = spec.align;
    if (!has_fill) {
        in.at = 0;
        spec = (format_spec){.fill = LITERAL(" "), .align = take(&in, "<>^=")};
    }
    spec.sign = take(&in, "+- ");
    spec.alternate = take(&in, "#");
    const bool zeros = !has_fill && take(&in, "0");
    if (zeros)
        spec.fill = LITERAL("0");
    if (!spec.align)
        spec.align = (char)(for_text ? '<' : zeros ? '=' : '>');
    spec.width = take_number(&in);
    spec.grouping = take(&in, ",_");
    spec.precision = take(&in, ".") ? take_number(&in) : -1;
    spec.type = take(&in, "sbdoxXeEfFgG%");
    if (for_text && !spec.type)
        spec.type = 's';
    const bool is_decimal = !spec.type || !strchr("boxX", spec.type);
    if (in.at < text.length || (spec.grouping && (zeros || !is_decimal)))
        jinja_fail(rt, "the format '%.*s' is not supported", SHOWN(text));
    return spec;
}

typedef struct {
    value positional, named;
    size_t next_automatic;
} brace_arguments;

/* Reads a field's name, such as 0, user.name or items[2], and returns its value. */
static value read_field(runtime *rt, cursor *in, brace_arguments *arguments)
{
    const value name = take_until(in, ".[!:}");
    value key = key_from_text(name), field = ABSENT;
    if (name.length == 0)
        key = int_value((int64_t)arguments->next_automatic++);
    if (key.kind == VALUE_STRING)
        field = dict_get(rt, arguments->named, key);
    else if (key.integer < arguments->positional.length)
        field = arguments->positional.items[key.integer];
    if (field.kind == VALUE_ABSENT)
        return jinja_fail(rt, "the format needs an argument that was not given");
    for (char step; (step = take(in, ".["));) {
        if (step == '.') {
            field = value_attribute(rt, field, take_until(in, ".[!:}"));
        } else {
            field = value_item(rt, field, key_from_text(take_until(in, "]")));
            take(in, "]");
        }
    }
    return field;
}

static void print_brace_field(runtime *rt, value *out, cursor *in, brace_arguments *arguments)
{
    value field = read_field(rt, in, arguments);
    const char conversion = (char)(take(in, "!") ? take(in, "rs") : 0);
    if (conversion)
        field = converted(rt, field, conversion);
    const value spec = take(in, ":") ? take_until(in, "{}") : LITERAL("");
    if (!take(in, "}"))
        jinja_fail(rt, "a field of this format is unclosed or not supported");
    else if (spec.length == 0)
        print_str(rt, out, field);
    else
        print_formatted(rt, out, field, read_brace_spec(rt, spec, field.kind == VALUE_STRING));
}

value format_with_braces(runtime *rt, value pattern, value positional, value named)
{
    brace_arguments arguments = {positional, named, 0};
    value out = LITERAL("");
    cursor in = start_reading(rt, pattern);
    while (jinja_spend(rt, 1)) {
        string_append(rt, &out, take_until(&in, "{}"));
        const char brace = take(&in, "{}");
        if (!brace)
            break;
        if (take(&in, brace == '{' ? "{" : "}"))
            string_append_code(rt, &out, brace);
        else if (brace == '{')
            print_brace_field(rt, &out, &in, &arguments);
        else
            jinja_fail(rt, "the format has a single '}'");
    }
    return out;
}
