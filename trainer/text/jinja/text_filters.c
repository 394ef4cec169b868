/* The filters that make text. */
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"
#include "text/utf8.h"

#include <ctype.h>

static value string_filter(runtime *rt, const invocation *in)
{
    return value_to_string(rt, in->self);
}

static value default_filter([[maybe_unused]] runtime *rt, const invocation *in)
{
    const bool is_missing =
        value_is_true(in->args[1]) ? !value_is_true(in->self) : in->self.kind == VALUE_UNDEFINED;
    return is_missing ? value_or(in->args[0], LITERAL("")) : in->self;
}

static value attr_filter(runtime *rt, const invocation *in)
{
    const value name = require_string(rt, in->args[0]);
    return value_or(value_own_attribute(rt, in->self, name), undefined_named(name));
}

/* transformers' own tojson, which is json.dumps and escapes no HTML. */
static value tojson_filter(runtime *rt, const invocation *in)
{
    const value indent = in->args[1];
    json_style style = {
        .indent = is_given(indent) ? LITERAL("") : ABSENT,
        .item_separator = is_given(indent) ? LITERAL(",") : LITERAL(", "),
        .key_separator = LITERAL(": "),
        .ensure_ascii = value_is_true(in->args[0]),
        .sort_keys = value_is_true(in->args[3]),
    };
    if (indent.kind == VALUE_STRING)
        style.indent = indent;
    else if (is_given(indent))
        string_append_repeated(rt, &style.indent, LITERAL(" "), require_integer(rt, indent));
    if (is_given(in->args[2])) {
        const value separators = value_items(rt, in->args[2]);
        if (separators.length != 2)
            return jinja_fail(rt, "tojson needs two separators");
        style.item_separator = require_string(rt, separators.items[0]);
        style.key_separator = require_string(rt, separators.items[1]);
    }
    value out = LITERAL("");
    print_json(rt, &out, in->self, &style);
    return out;
}

static value trim_filter(runtime *rt, const invocation *in)
{
    return string_strip(rt, value_to_string(rt, in->self), in->args[0], LEFT | RIGHT);
}

static value case_filter(runtime *rt, const invocation *in)
{
    return string_in_case(rt, value_to_string(rt, in->self), (letter_case)in->variant);
}

/* Unlike str.title, this starts words only after white space, hyphens and opening brackets. */
static value title_filter(runtime *rt, const invocation *in)
{
    const value text = value_to_string(rt, in->self);
    value out = LITERAL("");
    for (size_t at = 0; at < text.length && jinja_spend(rt, 1);) {
        const size_t start = at;
        size_t second = at;
        utf8_next(text.text, &second);
        for (bool ended = false; !ended && at < text.length;) {
            const int32_t code = utf8_next(text.text, &at);
            ended = python_is_space(code) || (code > 0 && code < 0x80 && strchr("-({[<", code));
        }
        string_append(rt, &out, string_in_case(rt, substring(text, start, second), CASE_UPPER));
        string_append(rt, &out, string_in_case(rt, substring(text, second, at), CASE_LOWER));
    }
    return out;
}

static value replace_filter(runtime *rt, const invocation *in)
{
    value out = string_replace(rt, value_to_string(rt, in->self), value_to_string(rt, in->args[0]),
                               value_to_string(rt, in->args[1]),
                               is_given(in->args[2]) ? require_integer(rt, in->args[2]) : -1);
    out.markup = false;
    return out;
}

static value indent_filter(runtime *rt, const invocation *in)
{
    value text = require_string(rt, in->self), margin = value_or(in->args[0], int_value(4));
    if (margin.kind != VALUE_STRING)
        margin = string_pad(rt, LITERAL(""), require_integer(rt, margin), LITERAL(" "), LEFT);
    value out = substring(text, 0, 0);
    string_append(rt, &text, LITERAL("\n"));
    const value lines = string_lines(rt, text, false);
    for (size_t i = 0; i < lines.length; i++) {
        if (i > 0)
            string_append(rt, &out, LITERAL("\n"));
        if (i == 0 ? value_is_true(in->args[1])
                   : lines.items[i].length > 0 || value_is_true(in->args[2]))
            string_append(rt, &out, margin);
        string_append(rt, &out, lines.items[i]);
    }
    return out;
}

static value center_filter(runtime *rt, const invocation *in)
{
    const int64_t width = require_integer(rt, value_or(in->args[0], int_value(80)));
    return string_pad(rt, value_to_string(rt, in->self), width, LITERAL(" "), LEFT | RIGHT);
}

static value truncate_filter(runtime *rt, const invocation *in)
{
    const int64_t length = require_integer(rt, value_or(in->args[0], int_value(255)));
    const value ending = require_string(rt, value_or(in->args[2], LITERAL("...")));
    const int64_t leeway = is_given(in->args[3]) ? require_integer(rt, in->args[3]) : 5;
    const int64_t ending_length = string_character_count(rt, ending);
    if (length < ending_length || leeway < 0)
        return jinja_fail(rt, "truncate needs room for its ending, and no negative leeway");
    if (value_length(rt, in->self) - leeway <= length)
        return in->self;
    value kept = require_string(rt, in->self);
    kept = substring(kept, 0, string_offset(rt, kept, length - ending_length));
    const size_t space = string_find_last(rt, kept, LITERAL(" "));
    if (!value_is_true(in->args[1]) && space != NOT_FOUND)
        kept.length = (uint32_t)space;
    string_append(rt, &kept, ending);
    return kept;
}

static value wordcount_filter(runtime *rt, const invocation *in)
{
    const value text = value_to_string(rt, in->self);
    int64_t count = 0;
    bool in_word = false;
    for (size_t at = 0; at < text.length && jinja_spend(rt, 1);) {
        const int32_t code = utf8_next(text.text, &at);
        const bool is_word = code == '_' || python_is_alphanumeric(code);
        count += is_word && !in_word;
        in_word = is_word;
    }
    return int_value(count);
}

static value format_filter(runtime *rt, const invocation *in)
{
    if (in->rest.positional.length > 0 && in->rest.named.length > 0)
        return jinja_fail(rt, "format takes positional or named arguments, and not both");
    return format_with_percent(rt, value_to_string(rt, in->self),
                               in->rest.named.length > 0 ? in->rest.named : in->rest.positional);
}

enum {
    ESCAPE_NEVER,
    ESCAPE_UNLESS_SAFE,
    ESCAPE_ALWAYS,
};

static value escape_filter(runtime *rt, const invocation *in)
{
    value text = value_to_string(rt, in->self);
    if (in->variant != ESCAPE_UNLESS_SAFE)
        text.markup = in->variant == ESCAPE_NEVER;
    return string_escape(rt, text);
}

static void print_url_part(runtime *rt, value *out, value v, bool in_query)
{
    const value text = value_to_string(rt, v);
    for (size_t at = 0; at < text.length && jinja_spend(rt, 1); at++) {
        const unsigned char byte = (unsigned char)text.text[at];
        if (isalnum(byte) || memchr("_.-~/", byte, in_query ? 4 : 5))
            string_append_code(rt, out, byte);
        else if (byte == ' ' && in_query)
            string_append_code(rt, out, '+');
        else
            string_append_format(rt, out, "%%%02X", byte);
    }
}

static value urlencode_filter(runtime *rt, const invocation *in)
{
    value out = LITERAL("");
    if (in->self.kind <= VALUE_STRING || in->self.kind > VALUE_GENERATOR) {
        print_url_part(rt, &out, in->self, false);
        return out;
    }
    const value pairs = in->self.kind == VALUE_DICT ? dict_view(rt, in->self, VALUE_DICT_ITEMS)
                                                    : value_items(rt, in->self);
    for (size_t i = 0; i < pairs.length && jinja_spend(rt, 1); i++) {
        const value pair = value_items(rt, pairs.items[i]);
        if (pair.length != 2)
            return jinja_fail(rt, "urlencode needs text, a dict or pairs");
        string_append_repeated(rt, &out, LITERAL("&"), i > 0);
        print_url_part(rt, &out, pair.items[0], true);
        string_append(rt, &out, LITERAL("="));
        print_url_part(rt, &out, pair.items[1], true);
    }
    return out;
}

static value xmlattr_filter(runtime *rt, const invocation *in)
{
    if (in->self.kind != VALUE_DICT)
        return jinja_fail_type(rt, "a dict", in->self);
    const bool leading_space = value_is_true(value_or(in->args[0], bool_value(true)));
    value out = LITERAL("");
    for (size_t i = 0; i < in->self.length && jinja_spend(rt, 1); i += 2) {
        if (in->self.items[i + 1].kind <= VALUE_NONE)
            continue;
        const value name = require_string(rt, in->self.items[i]);
        if (strpbrk(string_terminated(rt, name), " \t\n\v\f\r/>="))
            return jinja_fail(rt, "'%.*s' cannot name an attribute", SHOWN(name));
        string_append_repeated(rt, &out, LITERAL(" "), leading_space || out.length > 0);
        string_append(rt, &out, string_escape(rt, name));
        string_append(rt, &out, LITERAL("=\""));
        string_append(rt, &out, string_escape(rt, value_to_string(rt, in->self.items[i + 1])));
        string_append(rt, &out, LITERAL("\""));
    }
    return out;
}

const builtin jinja_text_filters[] = {
    {.name = "string", .function = string_filter},
    {"default", default_filter, .parameters = {"default_value", "boolean"}},
    {"d", default_filter, .parameters = {"default_value", "boolean"}},
    {"attr", attr_filter, {"name"}, .required = 1},
    {"tojson", tojson_filter, .parameters = {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", trim_filter, .parameters = {"chars"}},
    {"lower", case_filter, .variant = CASE_LOWER},
    {"upper", case_filter, .variant = CASE_UPPER},
    {"capitalize", case_filter, .variant = CASE_CAPITALIZED},
    {.name = "title", .function = title_filter},
    {"replace", replace_filter, {"old", "new", "count"}, .required = 2},
    {"indent", indent_filter, .parameters = {"width", "first", "blank"}},
    {"center", center_filter, .parameters = {"width"}},
    {"truncate", truncate_filter, .parameters = {"length", "killwords", "end", "leeway"}},
    {.name = "wordcount", .function = wordcount_filter},
    {"format", format_filter, .takes_more = true},
    {"safe", escape_filter, .variant = ESCAPE_NEVER},
    {"escape", escape_filter, .variant = ESCAPE_UNLESS_SAFE},
    {"e", escape_filter, .variant = ESCAPE_UNLESS_SAFE},
    {"forceescape", escape_filter, .variant = ESCAPE_ALWAYS},
    {.name = "urlencode", .function = urlencode_filter},
    {"xmlattr", xmlattr_filter, .parameters = {"autospace"}},
    {},
};
