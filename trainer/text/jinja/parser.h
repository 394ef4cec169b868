/* What the two halves of the recursive-descent parser share. After a failure every lexeme reads as
 * LEXEME_END and every new node is `spare`, so parsing winds down without checks. */
#ifndef VULKORA_TEXT_JINJA_PARSER_H
#define VULKORA_TEXT_JINJA_PARSER_H

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

typedef struct {
    runtime *rt;
    const lexeme *at;
    jinja_program *program;
    json_t *names;  /* every name's index */
    int mentioned;  /* a bit for each reserved name read since the innermost macro began */
    int scopes;     /* loops, macros and blocks around this place */
    int conditions; /* if tags around this place */
    bool in_loop;
    node spare;
} parser;

const lexeme *parser_peek(const parser *self, size_t ahead);
/* These take a name or a symbol. */
bool parser_sees(const parser *self, size_t ahead, const char *word);
bool parser_accept(parser *self, const char *word);
void parser_expect(parser *self, const char *word);
value parser_expect_name(parser *self);
node *parser_fail_expecting(parser *self, const char *wanted);

node *parser_node(parser *self, node contents);
/* Puts `item` at the end of a list, and returns the list's new end. */
node **parser_link(node **end, node *item);

/* A NODE_NAME. Each use of it must be noted, in the order of evaluation. */
node *parser_name(parser *self, value text);
void parser_note_use(parser *self, const node *name, bool assigns);

node *parse_expression(parser *self);
/* Expressions with commas between them, which make a tuple. */
node *parse_tuple(parser *self, bool allow_conditional);
/* A filter's name and arguments, then any further filters. */
node *parse_filters(parser *self, node *input);

node *parse_template(parser *self);

#endif
