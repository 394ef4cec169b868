/* Filters, tests, methods and global functions. Each is a row of a table that ends with {}. */
#ifndef VULKORA_TEXT_JINJA_BUILTINS_H
#define VULKORA_TEXT_JINJA_BUILTINS_H

#include "text/jinja/runtime.h"

constexpr int BUILTIN_MAX_PARAMETERS = 4;

typedef struct {
    value positional; /* a tuple */
    value named;      /* a dict */
} arguments;

typedef struct {
    value self;                         /* a filter's or a test's input, or a method's owner */
    value args[BUILTIN_MAX_PARAMETERS]; /* by parameter; ABSENT where not given */
    arguments rest;
    int variant;
} invocation;

typedef struct builtin {
    const char *name;
    value (*function)(runtime *rt,
                      const invocation *in); /* nullptr for a method that is forbidden */
    const char *parameters[BUILTIN_MAX_PARAMETERS];
    int required;    /* how many of the parameters */
    int variant;     /* tells apart the rows that share a function */
    bool takes_more; /* other arguments go to `rest` */
} builtin;

extern const builtin jinja_functions[], jinja_tests[];
extern const builtin jinja_text_filters[], jinja_number_filters[], jinja_list_filters[];
extern const builtin jinja_string_methods[], jinja_list_methods[], jinja_dict_methods[],
    jinja_loop_methods[];

/* These return nullptr for an unknown name. */
const builtin *builtin_find(const builtin *table, value name);
const builtin *builtin_find_filter(value name);
const builtin *builtin_find_test(value name);
const builtin *builtin_find_method(value owner, value name);

typedef struct bound_builtin {
    const builtin *builtin;
    value self;
} bound_builtin;

value builtin_bind(runtime *rt, const builtin *row, value self);
value builtin_call(runtime *rt, const builtin *row, value self, const arguments *given);

void namespace_set(runtime *rt, value owner, value name, value v);

#endif
