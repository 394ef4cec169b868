/* A template's syntax tree. */
#ifndef VULKORA_TEXT_JINJA_SYNTAX_H
#define VULKORA_TEXT_JINJA_SYNTAX_H

#include "text/jinja/runtime.h"

/* Beside each kind stand the fields that it uses. */
typedef enum {
    /* Expressions. */
    NODE_CONSTANT,    /* constant */
    NODE_NAME,        /* name, and its text in constant */
    NODE_LIST,        /* items; code is VALUE_LIST, VALUE_TUPLE or VALUE_DICT */
    NODE_ATTRIBUTE,   /* left.constant */
    NODE_ITEM,        /* left[right] */
    NODE_SLICE,       /* left[items], with three constants or expressions */
    NODE_CALL,        /* left(items) */
    NODE_BUILTIN,     /* left | builtin(items), or left is builtin(items); its name in constant */
    NODE_NOT,         /* left */
    NODE_SIGN,        /* left; code is 1 or -1 */
    NODE_AND,         /* left, right */
    NODE_OR,          /* left, right */
    NODE_ARITHMETIC,  /* left, right; code is an `arithmetic` */
    NODE_COMPARE,     /* left, then the operands in items */
    NODE_CONDITIONAL, /* left if test else right; right may be nullptr */
    NODE_CAPTURE,     /* the text that body prints; code is 1 in a generation block */
    NODE_MACRO,       /* items are NODE_NAME, with any default in right; body; code; constant */

    /* Parts of expressions. */
    NODE_OPERAND, /* left; code is a `comparison` */
    NODE_KEYWORD, /* constant=left */
    NODE_SPREAD,  /* *left or **left; code counts the stars */

    /* Statements. Any expression is one too, and prints its value. */
    NODE_SET,  /* left = right */
    NODE_IF,   /* test, body, otherwise */
    NODE_FOR,  /* for left in right if test: body, otherwise; code is 1 if it is recursive */
    NODE_WITH, /* items are NODE_SET; body */
    NODE_JUMP, /* code is a `control_flow` */
} node_kind;

/* Names with a meaning of their own take the first indices. A macro's code has bit 1 << NAME_...
 * set for each that its body mentions. */
enum {
    NAME_CALLER,
    NAME_VARARGS,
    NAME_KWARGS,
    NAME_LOOP,
    RESERVED_NAME_COUNT,
};

typedef struct node node;

struct node {
    node_kind kind;
    uint32_t line;
    int code;
    uint32_t name;
    value constant;
    const struct builtin *builtin; /* nullptr where the name is unknown */
    node *left, *right, *test;
    node *items, *body, *otherwise; /* lists, through `next` */
    node *next;
};

typedef struct {
    node *body;
    json_t *name_indices; /* of the names that the caller's variables can set */
    value globals;        /* a list: each name's value before those are set */
    bool marks_generation;
} jinja_program;

/* The program borrows from rt->pool. The caller releases name_indices, even after a failure. */
void jinja_parse(runtime *rt, const char *source, size_t length, jinja_program *out);

#endif
