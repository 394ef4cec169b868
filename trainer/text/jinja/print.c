#include "text/jinja/print.h"

#include "text/jinja/operators.h"
#include "text/jinja/strings.h"
#include "text/utf8.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The fewest digits that read back as the same number, laid out as Python does. */
static void print_real(runtime *rt, value *out, double real)
{
    if (!isfinite(real)) {
        string_append(rt, out, c_string_value(isnan(real) ? "nan" : real < 0 ? "-inf" : "inf"));
        return;
    }
    char text[32];
    int decimals = -1;
    do
        snprintf(text, sizeof text, "%.*e", ++decimals, real);
    while (jinja_spend(rt, 32) && strtod(text, nullptr) != real);
    const int exponent = (int)strtol(strchr(text, 'e') + 1, nullptr, 10);
    if (exponent < -4 || exponent >= 16)
        string_append(rt, out, c_string_value(text));
    else
        string_append_format(rt, out, "%.*f", MAX(decimals - exponent, 1), real);
}

static void print_quoted(runtime *rt, value *out, value string)
{
    const bool has_single = memchr(string.text, '\'', string.length);
    const char quote = has_single && !memchr(string.text, '"', string.length) ? '"' : '\'';
    string_append_code(rt, out, quote);
    for (size_t at = 0; at < string.length && jinja_spend(rt, 1);) {
        const int32_t code = utf8_next(string.text, &at);
        if (code == quote || code == '\\')
            string_append_format(rt, out, "\\%c", code);
        else if (python_is_printable(code))
            string_append_code(rt, out, code);
        else if (code == '\n' || code == '\r' || code == '\t')
            string_append_format(rt, out, "\\%c", code == '\n' ? 'n' : code == '\r' ? 'r' : 't');
        else if (code <= 0xff)
            string_append_format(rt, out, "\\x%02x", (unsigned)code);
        else
            string_append_format(rt, out, code <= 0xffff ? "\\u%04x" : "\\U%08x", (unsigned)code);
    }
    string_append_code(rt, out, quote);
}

static void print_container(runtime *rt, value *out, value v)
{
    static const char *const brackets[][2] = {
        [VALUE_LIST] = {"[", "]"},
        [VALUE_TUPLE] = {"(", ")"},
        [VALUE_DICT_KEYS] = {"dict_keys([", "])"},
        [VALUE_DICT_VALUES] = {"dict_values([", "])"},
        [VALUE_DICT_ITEMS] = {"dict_items([", "])"},
        [VALUE_DICT] = {"{", "}"},
    };
    string_append(rt, out, c_string_value(brackets[v.kind][0]));
    for (size_t i = 0; i < v.length && jinja_enter(rt); i++) {
        if (i > 0)
            string_append(rt, out, v.kind == VALUE_DICT && i % 2 ? LITERAL(": ") : LITERAL(", "));
        print_repr(rt, out, v.items[i]);
        jinja_leave(rt);
    }
    if (v.kind == VALUE_TUPLE && v.length == 1)
        string_append(rt, out, LITERAL(","));
    string_append(rt, out, c_string_value(brackets[v.kind][1]));
}

void print_repr(runtime *rt, value *out, value v)
{
    if (v.kind == VALUE_UNDEFINED) {
        string_append(rt, out, LITERAL("Undefined"));
    } else if (v.kind == VALUE_NONE) {
        string_append(rt, out, LITERAL("None"));
    } else if (v.kind == VALUE_BOOL) {
        string_append(rt, out, v.integer ? LITERAL("True") : LITERAL("False"));
    } else if (v.kind == VALUE_INT) {
        string_append_format(rt, out, "%" PRId64, v.integer);
    } else if (v.kind == VALUE_FLOAT) {
        print_real(rt, out, v.real);
    } else if (v.kind == VALUE_STRING) {
        string_append_repeated(rt, out, LITERAL("Markup("), v.markup);
        print_quoted(rt, out, v);
        string_append_repeated(rt, out, LITERAL(")"), v.markup);
    } else if (v.kind == VALUE_NAMESPACE) {
        string_append(rt, out, LITERAL("<Namespace "));
        print_container(rt, out, *v.cell);
        string_append(rt, out, LITERAL(">"));
    } else if (v.kind == VALUE_DICT || (is_listing(v) && v.kind != VALUE_RANGE)) {
        print_container(rt, out, v);
    } else {
        jinja_fail(rt, "%s cannot be printed", value_type_name(v));
    }
}

void print_str(runtime *rt, value *out, value v)
{
    if (v.kind == VALUE_STRING)
        string_append(rt, out, v);
    else if (v.kind != VALUE_UNDEFINED)
        print_repr(rt, out, v);
}

value value_to_string(runtime *rt, value v)
{
    if (v.kind == VALUE_STRING)
        return v;
    value out = LITERAL("");
    print_str(rt, &out, v);
    return out;
}

static void print_json_escape(runtime *rt, value *out, int32_t code)
{
    static const char plain[] = "\"\\\b\f\n\r\t", escaped[] = "\"\\bfnrt";
    const char *found = code < 0x80 ? memchr(plain, code, sizeof plain - 1) : nullptr;
    if (found)
        string_append(rt, out, string_value((char[]){'\\', escaped[found - plain]}, 2));
    else if (code <= 0xffff)
        string_append_format(rt, out, "\\u%04x", (unsigned)code);
    else /* a surrogate pair */
        string_append_format(rt, out, "\\u%04x\\u%04x", 0xd800u + ((code - 0x10000) >> 10),
                             0xdc00u + (code & 0x3ff));
}

static void print_json_string(runtime *rt, value *out, value string, bool ensure_ascii)
{
    string_append(rt, out, LITERAL("\""));
    size_t copied = 0;
    for (size_t at = 0; at < string.length && rt->result == OK;) {
        const unsigned char byte = (unsigned char)string.text[at];
        if (byte >= ' ' && byte != '"' && byte != '\\' && (byte < 0x7f || !ensure_ascii)) {
            at++;
            continue;
        }
        string_append(rt, out, substring(string, copied, at));
        print_json_escape(rt, out, utf8_next(string.text, &at));
        copied = at;
    }
    string_append(rt, out, substring(string, copied, string.length));
    string_append(rt, out, LITERAL("\""));
}

static void print_json_scalar(runtime *rt, value *out, value v)
{
    if (v.kind == VALUE_NONE)
        string_append(rt, out, LITERAL("null"));
    else if (v.kind == VALUE_BOOL)
        string_append(rt, out, v.integer ? LITERAL("true") : LITERAL("false"));
    else if (v.kind == VALUE_FLOAT && isnan(v.real))
        string_append(rt, out, LITERAL("NaN"));
    else if (v.kind == VALUE_FLOAT && isinf(v.real))
        string_append(rt, out, v.real < 0 ? LITERAL("-Infinity") : LITERAL("Infinity"));
    else if (is_number(v))
        print_repr(rt, out, v);
    else
        jinja_fail_type(rt, "something that JSON can hold", v);
}

static void print_json_key(runtime *rt, value *out, value key, const json_style *style)
{
    value text = key;
    if (key.kind != VALUE_STRING) {
        text = LITERAL("");
        print_json_scalar(rt, &text, key);
    }
    print_json_string(rt, out, text, style->ensure_ascii);
    string_append(rt, out, style->key_separator);
}

static void start_json_line(runtime *rt, value *out, const json_style *style, int level)
{
    if (style->indent.kind == VALUE_STRING) {
        string_append(rt, out, LITERAL("\n"));
        string_append_repeated(rt, out, style->indent, level);
    }
}

static void print_json_at(runtime *rt, value *out, value v, const json_style *style, int level)
{
    const bool is_dict = v.kind == VALUE_DICT;
    if (v.kind == VALUE_STRING) {
        print_json_string(rt, out, v, style->ensure_ascii);
        return;
    }
    if (!is_dict && v.kind != VALUE_LIST && v.kind != VALUE_TUPLE) {
        print_json_scalar(rt, out, v);
        return;
    }
    value entries = is_dict ? dict_view(rt, v, VALUE_DICT_ITEMS) : v;
    if (is_dict && style->sort_keys)
        entries = list_sorted(rt, entries, entries, false);
    string_append(rt, out, is_dict ? LITERAL("{") : LITERAL("["));
    for (size_t i = 0; i < entries.length && jinja_enter(rt); i++) {
        const value entry = entries.items[i];
        if (i > 0)
            string_append(rt, out, style->item_separator);
        start_json_line(rt, out, style, level + 1);
        if (is_dict)
            print_json_key(rt, out, entry.items[0], style);
        print_json_at(rt, out, is_dict ? entry.items[1] : entry, style, level + 1);
        jinja_leave(rt);
    }
    if (entries.length > 0)
        start_json_line(rt, out, style, level);
    string_append(rt, out, is_dict ? LITERAL("}") : LITERAL("]"));
}

void print_json(runtime *rt, value *out, value v, const json_style *style)
{
    print_json_at(rt, out, v, style, 0);
}
