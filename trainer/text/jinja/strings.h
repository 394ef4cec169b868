/* Python's string operations. Offsets count bytes, and indices count characters. */
#ifndef VULKORA_TEXT_JINJA_STRINGS_H
#define VULKORA_TEXT_JINJA_STRINGS_H

#include "text/jinja/runtime.h"

constexpr size_t NOT_FOUND = SIZE_MAX;

bool python_is_space(int32_t code);
bool python_is_letter(int32_t code);
bool python_is_alphanumeric(int32_t code);
bool python_is_printable(int32_t code);

/* The character at offset `*at`, which moves past it. */
value string_next_character(value string, size_t *at);
void string_append_code(runtime *rt, value *string, int32_t code);
/* Appends at most 511 bytes. */
[[gnu::format(printf, 3, 4)]]
void string_append_format(runtime *rt, value *string, const char *format, ...);
/* A copy with a terminator. */
const char *string_terminated(runtime *rt, value string);

int64_t string_character_count(runtime *rt, value string);
/* The offset of character `index`, or the length if there are too few. */
size_t string_offset(runtime *rt, value string, int64_t index);

/* The offset of the first `part` at or after `from`, or of the last one of all. */
size_t string_find(runtime *rt, value string, value part, size_t from);
size_t string_find_last(runtime *rt, value string, value part);

enum {
    LEFT = 1,
    RIGHT = 2,
};

/* Removes `characters`, or white space if none are given, from the LEFT and RIGHT `sides`. */
value string_strip(runtime *rt, value string, value characters, int sides);
/* A negative `limit` replaces all. */
value string_replace(runtime *rt, value string, value old, value replacement, int64_t limit);
value string_lines(runtime *rt, value string, bool keep_ends);
value string_join(runtime *rt, value separator, value list);
/* Pads the LEFT and RIGHT `sides` to `width` characters. */
value string_pad(runtime *rt, value string, int64_t width, value fill, int sides);
/* Escapes HTML, unless the string is markup already. The result is markup. */
value string_escape(runtime *rt, value string);
/* `part`, which must be a string, escaped if `host` is markup. */
value string_to_insert(runtime *rt, value host, value part);

typedef enum {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITALIZED,
    CASE_TITLE,
    CASE_SWAPPED,
    CASE_FOLDED,
} letter_case;

value string_in_case(runtime *rt, value string, letter_case wanted);
/* Whether the string has cased letters, and all are in this case. */
bool string_has_case(runtime *rt, value string, letter_case wanted);

#endif
