#include "text/jinja/strings.h"

#include "text/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

bool python_is_space(int32_t code)
{
    return unicode_is_space(code) || (code >= 0x1c && code <= 0x1f);
}

bool python_is_letter(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool python_is_alphanumeric(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return python_is_letter(code) ||
           (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO);
}

bool python_is_printable(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

value string_next_character(value string, size_t *at)
{
    const size_t start = *at;
    utf8_next(string.text, at);
    return string_value(string.text + start, *at - start);
}

void string_append_code(runtime *rt, value *string, int32_t code)
{
    uint8_t bytes[4];
    const size_t length = (size_t)utf8proc_encode_char(code, bytes);
    string_append(rt, string, string_value((const char *)bytes, length));
}

void string_append_format(runtime *rt, value *string, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    string_append(rt, string, c_string_value(text));
    jinja_spend(rt, 16); /* printf is slow */
}

const char *string_terminated(runtime *rt, value string)
{
    char *copy = jinja_alloc(rt, string.length + 1);
    if (!copy)
        return "";
    memcpy(copy, string.text, string.length);
    copy[string.length] = '\0';
    return copy;
}

int64_t string_character_count(runtime *rt, value string)
{
    const size_t ascii = utf8_ascii_length(string.text, string.length);
    int64_t count = (int64_t)ascii;
    for (size_t at = ascii; at < string.length; at++)
        count += (string.text[at] & 0xc0) != 0x80;
    jinja_spend(rt, string.length / JINJA_BYTES_PER_STEP);
    return count;
}

size_t string_offset(runtime *rt, value string, int64_t index)
{
    size_t at = utf8_ascii_length(string.text, MIN((size_t)index, string.length));
    for (index -= (int64_t)at; at < string.length; at++)
        if ((string.text[at] & 0xc0) != 0x80 && index-- == 0)
            break;
    jinja_spend(rt, at / JINJA_BYTES_PER_STEP);
    return at;
}

size_t string_find(runtime *rt, value string, value part, size_t from)
{
    const char *found = memmem(string.text + from, string.length - from, part.text, part.length);
    const size_t end = found ? (size_t)(found - string.text) + part.length : string.length;
    const bool going = jinja_spend(rt, 1 + (end - from) / JINJA_BYTES_PER_STEP);
    return found && going ? end - part.length : NOT_FOUND;
}

size_t string_find_last(runtime *rt, value string, value part)
{
    for (int64_t at = (int64_t)string.length - part.length; at >= 0; at--) {
        if (!jinja_spend(rt, 1 + part.length / JINJA_BYTES_PER_STEP))
            break;
        if (memcmp(string.text + at, part.text, part.length) == 0)
            return (size_t)at;
    }
    return NOT_FOUND;
}

static bool is_stripped(runtime *rt, value string, size_t start, value characters)
{
    if (is_given(characters))
        return string_find(rt, characters, string_next_character(string, &start), 0) != NOT_FOUND;
    return jinja_spend(rt, 1) && python_is_space(utf8_next(string.text, &start));
}

value string_strip(runtime *rt, value string, value characters, int sides)
{
    if (is_given(characters))
        characters = require_string(rt, characters);
    size_t start = 0, end = string.length;
    while ((sides & LEFT) && start < end && is_stripped(rt, string, start, characters))
        utf8_next(string.text, &start);
    for (size_t last = end; (sides & RIGHT) && start < end; end = last) {
        utf8_previous(string.text, &last);
        if (!is_stripped(rt, string, last, characters))
            break;
    }
    return substring(string, start, end);
}

value string_replace(runtime *rt, value string, value old, value replacement, int64_t limit)
{
    value out = substring(string, 0, 0);
    size_t copied = 0;
    for (size_t from = 0; limit != 0; limit -= limit > 0) {
        const size_t found = string_find(rt, string, old, from);
        if (found == NOT_FOUND)
            break;
        string_append(rt, &out, substring(string, copied, found));
        string_append(rt, &out, replacement);
        from = copied = found + old.length;
        if (from == string.length)
            break;
        if (old.length == 0) /* it matches between all characters */
            utf8_next(string.text, &from);
    }
    if (copied == 0 && out.length == 0)
        return string;
    string_append(rt, &out, substring(string, copied, string.length));
    return out;
}

static bool ends_line(int32_t code)
{
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

value string_lines(runtime *rt, value string, bool keep_ends)
{
    value lines = EMPTY(VALUE_LIST);
    size_t start = 0;
    for (size_t at = 0; at < string.length && jinja_spend(rt, 1);) {
        const size_t end = at;
        const int32_t code = utf8_next(string.text, &at);
        if (!ends_line(code))
            continue;
        at += code == '\r' && at < string.length && string.text[at] == '\n';
        list_append(rt, &lines, substring(string, start, keep_ends ? at : end));
        start = at;
    }
    if (start < string.length)
        list_append(rt, &lines, substring(string, start, string.length));
    return lines;
}

value string_join(runtime *rt, value separator, value list)
{
    value out = substring(separator, 0, 0);
    for (size_t i = 0; i < list.length && jinja_spend(rt, 1); i++) {
        if (i > 0)
            string_append(rt, &out, separator);
        string_append(rt, &out, string_to_insert(rt, separator, list.items[i]));
    }
    return out;
}

value string_pad(runtime *rt, value string, int64_t width, value fill, int sides)
{
    const int64_t count = string_character_count(rt, string);
    if (width <= count)
        return string;
    const int64_t missing = width - count;
    int64_t before = sides == LEFT ? missing : 0;
    if (sides == (LEFT | RIGHT))
        before = missing / 2 + (missing & width & 1); /* as str.center rounds */
    value out = substring(string, 0, 0);
    string_append_repeated(rt, &out, fill, before);
    string_append(rt, &out, string);
    string_append_repeated(rt, &out, fill, missing - before);
    return out;
}

value string_escape(runtime *rt, value string)
{
    static const char *const entities[][2] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"},
    };
    for (size_t i = 0; i < COUNT_OF(entities) && !string.markup; i++)
        string = string_replace(rt, string, c_string_value(entities[i][0]),
                                c_string_value(entities[i][1]), -1);
    string.markup = true;
    return string;
}

value string_to_insert(runtime *rt, value host, value part)
{
    part = require_string(rt, part);
    return host.markup ? string_escape(rt, part) : part;
}
