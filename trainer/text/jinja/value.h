/* The values of a template, which behave as Python's do. They are small, passed by value, and
 * borrow their contents. Only namespaces, generators and loops change once built. */
#ifndef VULKORA_TEXT_JINJA_VALUE_H
#define VULKORA_TEXT_JINJA_VALUE_H

#include "base/numbers.h"

#include <jansson.h>
#include <stdint.h>
#include <string.h>

typedef enum {
    VALUE_ABSENT,    /* no argument, variable or entry; templates never see it */
    VALUE_UNDEFINED, /* text: the name that was missing */
    VALUE_NONE,
    VALUE_BOOL, /* integer */
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING, /* text: valid UTF-8, with no terminator */
    VALUE_LIST,   /* items, as in the next five */
    VALUE_TUPLE,
    VALUE_RANGE,
    VALUE_DICT_KEYS,
    VALUE_DICT_VALUES,
    VALUE_DICT_ITEMS,
    VALUE_DICT,      /* items: each key, then its value; `length` counts both */
    VALUE_GENERATOR, /* cell: a list of what has not been taken yet */
    VALUE_NAMESPACE, /* cell: a dict */
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
} value_kind;

typedef struct runtime runtime;
typedef struct value value;

struct value {
    uint8_t kind;
    bool growable; /* the contents were allocated with room to append */
    bool markup;   /* a string marked safe: adding it to another escapes the other */
    bool is_group; /* a pair from groupby, whose items are also .grouper and .list */
    uint32_t length;
    union {
        int64_t integer;
        double real;
        const char *text;
        value *items;
        value *cell;
        struct loop_state *loop;
        const struct closure *macro;
        const struct bound_builtin *function;
    };
};

#define ABSENT ((value){.kind = VALUE_ABSENT})
#define UNDEFINED ((value){.kind = VALUE_UNDEFINED, .text = ""})
#define NONE ((value){.kind = VALUE_NONE})
#define EMPTY(container_kind) ((value){.kind = (container_kind)})
#define LITERAL(words) string_value("" words, sizeof(words) - 1)

/* The arguments for "%.*s". */
#define SHOWN(string) (int)((string).length < 500 ? (string).length : 500), (string).text

static inline value bool_value(bool truth)
{
    return (value){.kind = VALUE_BOOL, .integer = truth};
}

static inline value int_value(int64_t integer)
{
    return (value){.kind = VALUE_INT, .integer = integer};
}

static inline value float_value(double real)
{
    return (value){.kind = VALUE_FLOAT, .real = real};
}

static inline value string_value(const char *text, size_t length)
{
    return (value){.kind = VALUE_STRING, .length = (uint32_t)length, .text = text};
}

static inline value c_string_value(const char *text)
{
    return string_value(text, strlen(text));
}

/* The bytes [start, end) of a string. */
static inline value substring(value string, size_t start, size_t end)
{
    value part = string_value(string.text + start, end - start);
    part.markup = string.markup;
    return part;
}

static inline bool string_is(value string, const char *text)
{
    return (string.length == 0 || string.text[0] == text[0]) && strlen(text) == string.length &&
           memcmp(string.text, text, string.length) == 0;
}

static inline bool is_integer(value v)
{
    return v.kind == VALUE_BOOL || v.kind == VALUE_INT;
}

static inline bool is_number(value v)
{
    return is_integer(v) || v.kind == VALUE_FLOAT;
}

/* Whether `items` are what iterating gives. */
static inline bool is_listing(value v)
{
    return v.kind >= VALUE_LIST && v.kind <= VALUE_DICT_ITEMS;
}

/* An argument that was passed, and is not none. */
static inline bool is_given(value v)
{
    return v.kind != VALUE_ABSENT && v.kind != VALUE_NONE;
}

static inline value value_or(value v, value fallback)
{
    return v.kind == VALUE_ABSENT ? fallback : v;
}

static inline double number_as_real(value v)
{
    return v.kind == VALUE_FLOAT ? v.real : (double)v.integer;
}

static inline value undefined_named(value name)
{
    name = name.kind == VALUE_STRING ? substring(name, 0, name.length) : LITERAL("");
    name.kind = VALUE_UNDEFINED;
    return name;
}

bool value_is_true(value v);
const char *value_type_name(value v);

/* Appending never disturbs other values that share the contents, and takes amortized constant
 * time. After a failure it does nothing. */
void string_append(runtime *rt, value *string, value more);
void string_append_repeated(runtime *rt, value *string, value more, int64_t times);
void list_append(runtime *rt, value *list, value item);
void list_extend(runtime *rt, value *list, const value *items, size_t count);
/* Shortens this one value, and not its contents. ABSENT if it is empty. */
value list_take_first(value *list);
value pair_value(runtime *rt, value first, value second);
/* A generator or a namespace. */
value cell_value(runtime *rt, value_kind kind, value contents);

/* Fails unless `key` can be a dict's key. */
bool require_hashable(runtime *rt, value key);
value dict_get(runtime *rt, value dict, value key); /* ABSENT without that key */
/* For a dict that nothing else shares. */
void dict_set(runtime *rt, value *dict, value key, value item);
/* `kind` is VALUE_DICT_KEYS, VALUE_DICT_VALUES or VALUE_DICT_ITEMS. */
value dict_view(runtime *rt, value dict, value_kind kind);

/* A list of what iterating gives. It uses up a generator. */
value value_items(runtime *rt, value v);
int64_t value_length(runtime *rt, value v);

/* Borrows the strings of `json`. */
value value_from_json(runtime *rt, const json_t *json);

#endif
