#include "text/utf8.h"

#include <stdint.h>
#include <string.h>
#include <utf8proc.h>

size_t utf8_announced_length(unsigned char lead)
{
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;
    return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

size_t utf8_complete_length(const char *text, size_t length)
{
    for (size_t held = 1; held <= 3 && held <= length; held++) {
        const unsigned char byte = (unsigned char)text[length - held];
        if ((byte & 0xc0) != 0x80)
            return utf8_announced_length(byte) > held ? length - held : length;
    }
    return length;
}

size_t utf8_ascii_length(const char *text, size_t length)
{
    size_t at = 0;
    for (uint64_t eight; at + sizeof eight <= length; at += sizeof eight) {
        memcpy(&eight, text + at, sizeof eight);
        if (eight & 0x8080808080808080u)
            break;
    }
    while (at < length && (unsigned char)text[at] < 0x80)
        at++;
    return at;
}

size_t utf8_valid_length(const char *text, size_t length)
{
    size_t at = 0;
    while (at < length) {
        if ((unsigned char)text[at] < 0x80) {
            at += utf8_ascii_length(text + at, length - at);
            continue;
        }
        int32_t code;
        const utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(length - at), &code);
        if (size <= 0)
            break;
        at += (size_t)size;
    }
    return at;
}

bool json_is_plain_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && utf8_valid_length(text, strlen(text)) == json_string_length(value);
}

void utf8_append_repaired(buffer *out, const char *text, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        const size_t valid = utf8_valid_length(text + at, length - at);
        buffer_append(out, text + at, valid);
        at += valid;
        if (at < length)
            buffer_append_text(out, UTF8_REPLACEMENT);
    }
}

json_t *utf8_to_json(const char *text)
{
    buffer repaired = {};
    utf8_append_repaired(&repaired, text, strlen(text));
    json_t *string = repaired.failed ? nullptr : json_string(buffer_text(&repaired));
    buffer_free(&repaired);
    return string;
}

int32_t utf8_next(const char *text, size_t *at)
{
    const uint8_t *bytes = (const uint8_t *)text + *at;
    int32_t code = bytes[0];
    *at += code < 0x80 ? 1 : (size_t)utf8proc_iterate(bytes, -1, &code);
    return code;
}

int32_t utf8_previous(const char *text, size_t *at)
{
    while ((text[--*at] & 0xc0) == 0x80)
        continue;
    size_t start = *at;
    return utf8_next(text, &start);
}

bool unicode_is_space(int32_t code)
{
    if (code < 0x80)
        return code == ' ' || (code >= '\t' && code <= '\r');
    const utf8proc_category_t category = utf8proc_category(code);
    return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}
