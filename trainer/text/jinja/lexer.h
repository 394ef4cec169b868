/* Cuts a template into lexemes, applying trim_blocks, lstrip_blocks and the - and + marks. */
#ifndef VULKORA_TEXT_JINJA_LEXER_H
#define VULKORA_TEXT_JINJA_LEXER_H

#include "base/buffer.h"
#include "text/jinja/runtime.h"

typedef enum {
    LEXEME_END,
    LEXEME_TEXT,
    LEXEME_NAME,
    LEXEME_SYMBOL,   /* an operator, a bracket, or one of {{ }} {% %} */
    LEXEME_CONSTANT, /* a string or a number */
} lexeme_kind;

typedef struct {
    lexeme_kind kind;
    uint32_t line;
    value content;
} lexeme;

/* Appends lexemes to `out`, the last being LEXEME_END. Their contents live in rt->pool. */
void jinja_lex(runtime *rt, const char *source, size_t length, buffer *out);

/* Each reads the literal at `*at`, in terminated text, and moves past it. */
value jinja_lex_string(runtime *rt, const char **at);
value jinja_lex_number(runtime *rt, const char **at, bool integer_only);

#endif
