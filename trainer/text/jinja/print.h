/* Values as text. Each print function appends to the string `out`. */
#ifndef VULKORA_TEXT_JINJA_PRINT_H
#define VULKORA_TEXT_JINJA_PRINT_H

#include "text/jinja/runtime.h"

/* Python's str() and repr(). Values whose text would hold an address are refused. */
value value_to_string(runtime *rt, value v);
void print_str(runtime *rt, value *out, value v);
void print_repr(runtime *rt, value *out, value v);

typedef struct {
    value indent; /* a string, or ABSENT for one line */
    value item_separator, key_separator;
    bool ensure_ascii, sort_keys;
} json_style;

/* Python's json.dumps(). */
void print_json(runtime *rt, value *out, value v, const json_style *style);

/* `pattern % arguments`, and `pattern.format(*positional, **named)`. */
value format_with_percent(runtime *rt, value pattern, value arguments);
value format_with_braces(runtime *rt, value pattern, value positional, value named);

#endif
