/* The methods of Python's str. */
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"
#include "text/utf8.h"

#include <utf8proc.h>

enum {
    MUST_FIND = 4 /* joins LEFT or RIGHT in a variant */
};

static value strip_method(runtime *rt, const invocation *in)
{
    return string_strip(rt, in->self, in->args[0], in->variant);
}

static value case_method(runtime *rt, const invocation *in)
{
    return string_in_case(rt, in->self, (letter_case)in->variant);
}

static value has_case_method(runtime *rt, const invocation *in)
{
    return bool_value(string_has_case(rt, in->self, (letter_case)in->variant));
}

/* The part that the start and end arguments select. ABSENT where the start lies past the end, as
 * not even the empty string is found there. */
static value searched_part(runtime *rt, const invocation *in)
{
    if (!is_given(in->args[1]) && !is_given(in->args[2]))
        return in->self;
    const int64_t end = value_length(rt, value_slice(rt, in->self, NONE, in->args[2], ABSENT));
    const int64_t start = is_given(in->args[1]) ? require_integer(rt, in->args[1]) : 0;
    if (start + (start < 0 ? value_length(rt, in->self) : 0) > end)
        return ABSENT;
    return value_slice(rt, in->self, in->args[1], in->args[2], ABSENT);
}

static bool has_affix(runtime *rt, value string, value affix, int side)
{
    affix = require_string(rt, affix);
    return string.kind == VALUE_STRING && affix.length <= string.length &&
           jinja_spend(rt, 1 + affix.length / JINJA_BYTES_PER_STEP) &&
           memcmp(string.text + (side == LEFT ? 0 : string.length - affix.length), affix.text,
                  affix.length) == 0;
}

static value has_affix_method(runtime *rt, const invocation *in)
{
    const value part = searched_part(rt, in), affixes = in->args[0];
    if (affixes.kind != VALUE_TUPLE)
        return bool_value(has_affix(rt, part, affixes, in->variant));
    for (size_t i = 0; i < affixes.length; i++)
        if (has_affix(rt, part, affixes.items[i], in->variant))
            return bool_value(true);
    return bool_value(false);
}

static value remove_affix_method(runtime *rt, const invocation *in)
{
    const value affix = require_string(rt, in->args[0]);
    const size_t cut = has_affix(rt, in->self, affix, in->variant) ? affix.length : 0;
    return in->variant == LEFT ? substring(in->self, cut, in->self.length)
                               : substring(in->self, 0, in->self.length - cut);
}

static size_t find_from_side(runtime *rt, value string, value part, int side)
{
    return side & LEFT ? string_find(rt, string, part, 0) : string_find_last(rt, string, part);
}

static value find_method(runtime *rt, const invocation *in)
{
    const value part = searched_part(rt, in), wanted = require_string(rt, in->args[0]);
    const size_t found =
        part.kind == VALUE_ABSENT ? NOT_FOUND : find_from_side(rt, part, wanted, in->variant);
    if (found == NOT_FOUND)
        return in->variant & MUST_FIND ? jinja_fail(rt, "index: the text was not found")
                                       : int_value(-1);
    const size_t offset = (size_t)(part.text - in->self.text) + found;
    return int_value(string_character_count(rt, substring(in->self, 0, offset)));
}

static value count_method(runtime *rt, const invocation *in)
{
    const value part = searched_part(rt, in), wanted = require_string(rt, in->args[0]);
    if (part.kind == VALUE_ABSENT)
        return int_value(0);
    if (wanted.length == 0)
        return int_value(string_character_count(rt, part) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = string_find(rt, part, wanted, at)) != NOT_FOUND; at += wanted.length)
        count++;
    return int_value(count);
}

static value replace_method(runtime *rt, const invocation *in)
{
    return string_replace(rt, in->self, require_string(rt, in->args[0]),
                          string_to_insert(rt, in->self, in->args[1]),
                          require_integer(rt, value_or(in->args[2], int_value(-1))));
}

/* The white-space character nearest to `side`, or an empty string. */
static value find_space(runtime *rt, value string, int side)
{
    size_t at = side == LEFT ? 0 : string.length;
    while ((side == LEFT ? at < string.length : at > 0) && jinja_spend(rt, 1)) {
        const size_t before = at;
        if (python_is_space((side == LEFT ? utf8_next : utf8_previous)(string.text, &at)))
            return substring(string, MIN(before, at), MAX(before, at));
    }
    return LITERAL("");
}

/* Cuts off the part before the first separator, seen from `side`. ABSENT if there is none. */
static value cut_part(runtime *rt, value *rest, value separator, int side)
{
    const value whole = *rest;
    size_t found;
    if (is_given(separator)) {
        found = find_from_side(rt, whole, separator, side);
    } else {
        separator = find_space(rt, whole, side);
        found = separator.length > 0 ? (size_t)(separator.text - whole.text) : NOT_FOUND;
    }
    if (found == NOT_FOUND)
        return ABSENT;
    const value before = substring(whole, 0, found);
    const value after = substring(whole, found + separator.length, whole.length);
    *rest = side == LEFT ? after : before;
    return side == LEFT ? before : after;
}

static value require_separator(runtime *rt, value separator)
{
    separator = require_string(rt, separator);
    if (separator.length == 0)
        jinja_fail(rt, "the separator is empty");
    return separator;
}

static value split_method(runtime *rt, const invocation *in)
{
    const bool on_space = !is_given(in->args[0]);
    const value separator = on_space ? NONE : require_separator(rt, in->args[0]);
    int64_t limit = require_integer(rt, value_or(in->args[1], int_value(-1)));
    value parts = EMPTY(VALUE_LIST), rest = in->self;
    for (;; limit -= limit > 0) {
        if (on_space)
            rest = string_strip(rt, rest, NONE, in->variant);
        const value part = limit != 0 ? cut_part(rt, &rest, separator, in->variant) : ABSENT;
        if (part.kind == VALUE_ABSENT)
            break;
        list_append(rt, &parts, part);
    }
    if (!on_space || rest.length > 0)
        list_append(rt, &parts, rest);
    return in->variant == LEFT ? parts : value_slice(rt, parts, NONE, NONE, int_value(-1));
}

static value partition_method(runtime *rt, const invocation *in)
{
    value rest = in->self, middle = require_separator(rt, in->args[0]);
    value part = cut_part(rt, &rest, middle, in->variant);
    middle.markup = in->self.markup;
    if (part.kind == VALUE_ABSENT) {
        part = rest;
        rest = middle = substring(middle, 0, 0);
    }
    const bool from_left = in->variant == LEFT;
    value parts = EMPTY(VALUE_TUPLE);
    list_extend(rt, &parts, (value[]){from_left ? part : rest, middle, from_left ? rest : part}, 3);
    return parts;
}

static value splitlines_method(runtime *rt, const invocation *in)
{
    return string_lines(rt, in->self, value_is_true(in->args[0]));
}

static value join_method(runtime *rt, const invocation *in)
{
    return string_join(rt, in->self, value_items(rt, in->args[0]));
}

static value format_method(runtime *rt, const invocation *in)
{
    return format_with_braces(rt, in->self, in->rest.positional, in->rest.named);
}

static value format_map_method(runtime *rt, const invocation *in)
{
    if (in->args[0].kind != VALUE_DICT)
        return jinja_fail_type(rt, "a dict", in->args[0]);
    return format_with_braces(rt, in->self, EMPTY(VALUE_TUPLE), in->args[0]);
}

static value pad_method(runtime *rt, const invocation *in)
{
    const value fill = string_to_insert(rt, in->self, value_or(in->args[1], LITERAL(" ")));
    if (string_character_count(rt, fill) != 1)
        return jinja_fail(rt, "the fill must be one character");
    return string_pad(rt, in->self, require_integer(rt, in->args[0]), fill, in->variant);
}

static value zfill_method(runtime *rt, const invocation *in)
{
    const value text = in->self;
    const bool has_sign = text.length > 0 && (text.text[0] == '-' || text.text[0] == '+');
    const int64_t width = require_integer(rt, in->args[0]);
    value out = substring(text, 0, has_sign);
    string_append(rt, &out,
                  string_pad(rt, substring(text, has_sign, text.length), MAX(width, 0) - has_sign,
                             LITERAL("0"), LEFT));
    return out;
}

static value expandtabs_method(runtime *rt, const invocation *in)
{
    const int64_t size = require_integer(rt, value_or(in->args[0], int_value(8)));
    value out = substring(in->self, 0, 0);
    for (size_t at = 0, column = 0; at < in->self.length && jinja_spend(rt, 1);) {
        const value character = string_next_character(in->self, &at);
        const bool is_tab = string_is(character, "\t");
        if (!is_tab)
            string_append(rt, &out, character);
        else if (size > 0)
            string_append_repeated(rt, &out, LITERAL(" "), size - (int64_t)column % size);
        column =
            is_tab || string_is(character, "\n") || string_is(character, "\r") ? 0 : column + 1;
    }
    return out;
}

typedef enum {
    CLASS_SPACE,
    CLASS_LETTER,
    CLASS_ALPHANUMERIC,
    CLASS_DECIMAL,
    CLASS_NUMERIC,
    CLASS_IDENTIFIER,
    CLASS_PRINTABLE, /* this and the next hold for the empty string */
    CLASS_ASCII,
} character_class;

static bool is_in_class(int32_t code, character_class wanted, bool is_first)
{
    switch (wanted) {
    case CLASS_SPACE:
        return python_is_space(code);
    case CLASS_LETTER:
        return python_is_letter(code);
    case CLASS_ALPHANUMERIC:
        return python_is_alphanumeric(code);
    case CLASS_DECIMAL:
        return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
    case CLASS_NUMERIC:
        return python_is_alphanumeric(code) && !python_is_letter(code);
    case CLASS_IDENTIFIER:
        return code == '_' || (is_first ? python_is_letter(code) : python_is_alphanumeric(code));
    case CLASS_PRINTABLE:
        return python_is_printable(code);
    default:
        return code < 0x80;
    }
}

static value class_method(runtime *rt, const invocation *in)
{
    for (size_t at = 0; at < in->self.length && jinja_spend(rt, 1);) {
        const bool is_first = at == 0;
        if (!is_in_class(utf8_next(in->self.text, &at), (character_class)in->variant, is_first))
            return bool_value(false);
    }
    return bool_value(in->self.length > 0 || in->variant >= CLASS_PRINTABLE);
}

#define SEARCH(name, function, side) \
    {name, function, {"sub", "start", "end"}, .required = 1, .variant = (side)}

const builtin jinja_string_methods[] = {
    SEARCH("startswith", has_affix_method, LEFT),
    SEARCH("endswith", has_affix_method, RIGHT),
    {"split", split_method, {"sep", "maxsplit"}, .variant = LEFT},
    {"rsplit", split_method, {"sep", "maxsplit"}, .variant = RIGHT},
    {"strip", strip_method, {"chars"}, .variant = LEFT | RIGHT},
    {"lstrip", strip_method, {"chars"}, .variant = LEFT},
    {"rstrip", strip_method, {"chars"}, .variant = RIGHT},
    {"replace", replace_method, {"old", "new", "count"}, .required = 2},
    SEARCH("find", find_method, LEFT),
    SEARCH("rfind", find_method, RIGHT),
    SEARCH("index", find_method, LEFT | MUST_FIND),
    SEARCH("rindex", find_method, RIGHT | MUST_FIND),
    SEARCH("count", count_method, LEFT),
    {"removeprefix", remove_affix_method, {"prefix"}, .required = 1, .variant = LEFT},
    {"removesuffix", remove_affix_method, {"suffix"}, .required = 1, .variant = RIGHT},
    {"partition", partition_method, {"sep"}, .required = 1, .variant = LEFT},
    {"rpartition", partition_method, {"sep"}, .required = 1, .variant = RIGHT},
    {"splitlines", splitlines_method, .parameters = {"keepends"}},
    {"join", join_method, {"iterable"}, .required = 1},
    {"format", format_method, .takes_more = true},
    {"format_map", format_map_method, {"mapping"}, .required = 1},
    {"lower", case_method, .variant = CASE_LOWER},
    {"upper", case_method, .variant = CASE_UPPER},
    {"capitalize", case_method, .variant = CASE_CAPITALIZED},
    {"title", case_method, .variant = CASE_TITLE},
    {"swapcase", case_method, .variant = CASE_SWAPPED},
    {"casefold", case_method, .variant = CASE_FOLDED},
    {"center", pad_method, {"width", "fillchar"}, .required = 1, .variant = LEFT | RIGHT},
    {"ljust", pad_method, {"width", "fillchar"}, .required = 1, .variant = RIGHT},
    {"rjust", pad_method, {"width", "fillchar"}, .required = 1, .variant = LEFT},
    {"zfill", zfill_method, {"width"}, .required = 1},
    {"expandtabs", expandtabs_method, .parameters = {"tabsize"}},
    {"islower", has_case_method, .variant = CASE_LOWER},
    {"isupper", has_case_method, .variant = CASE_UPPER},
    {"istitle", has_case_method, .variant = CASE_TITLE},
    {"isspace", class_method, .variant = CLASS_SPACE},
    {"isalpha", class_method, .variant = CLASS_LETTER},
    {"isalnum", class_method, .variant = CLASS_ALPHANUMERIC},
    {"isdigit", class_method, .variant = CLASS_DECIMAL},
    {"isdecimal", class_method, .variant = CLASS_DECIMAL},
    {"isnumeric", class_method, .variant = CLASS_NUMERIC},
    {"isidentifier", class_method, .variant = CLASS_IDENTIFIER},
    {"isprintable", class_method, .variant = CLASS_PRINTABLE},
    {"isascii", class_method, .variant = CLASS_ASCII},
    {},
};
