#include "text/jinja/parser.h"

#include "text/jinja/builtins.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

const lexeme *parser_peek(const parser *self, size_t ahead)
{
    static const lexeme end = {.kind = LEXEME_END};
    if (self->rt->result != OK)
        return &end;
    const lexeme *at = self->at;
    self->rt->line = at->line;
    for (; ahead > 0 && at->kind != LEXEME_END; ahead--)
        at++;
    return at;
}

bool parser_sees(const parser *self, size_t ahead, const char *word)
{
    const lexeme *next = parser_peek(self, ahead);
    return (next->kind == LEXEME_NAME || next->kind == LEXEME_SYMBOL) &&
           string_is(next->content, word);
}

bool parser_accept(parser *self, const char *word)
{
    const bool seen = parser_sees(self, 0, word);
    self->at += seen;
    return seen;
}

node *parser_fail_expecting(parser *self, const char *wanted)
{
    const lexeme *next = parser_peek(self, 0);
    if (next->kind == LEXEME_END) {
        jinja_fail(self->rt, "expected %s before the template ends", wanted);
    } else {
        const value found = value_to_string(self->rt, next->content);
        jinja_fail(self->rt, "expected %s, not '%.*s'", wanted, SHOWN(found));
    }
    return &self->spare;
}

void parser_expect(parser *self, const char *word)
{
    if (parser_accept(self, word))
        return;
    value quoted = LITERAL("");
    print_repr(self->rt, &quoted, c_string_value(word));
    parser_fail_expecting(self, string_terminated(self->rt, quoted));
}

value parser_expect_name(parser *self)
{
    if (parser_peek(self, 0)->kind == LEXEME_NAME)
        return self->at++->content;
    parser_fail_expecting(self, "a name");
    return LITERAL("");
}

node *parser_node(parser *self, node contents)
{
    node *made = jinja_alloc(self->rt, sizeof *made);
    if (!made)
        return &self->spare;
    *made = contents;
    made->line = self->at[-1].line;
    return made;
}

node **parser_link(node **end, node *item)
{
    *end = item;
    return &item->next;
}

static void record_index(parser *self, json_t *table, value text, json_t *index)
{
    if (json_object_set_new(table, string_terminated(self->rt, text), index) != 0)
        jinja_fail(self->rt, "out of memory");
}

static uint32_t name_index(parser *self, value text)
{
    const json_t *known = json_object_get(self->names, string_terminated(self->rt, text));
    if (known)
        return (uint32_t)json_integer_value(known);
    value *globals = &self->program->globals;
    const uint32_t index = globals->length;
    const builtin *function = builtin_find(jinja_functions, text);
    list_append(self->rt, globals,
                function ? builtin_bind(self->rt, function, NONE) : undefined_named(text));
    record_index(self, self->names, text, json_integer(index));
    return index;
}

node *parser_name(parser *self, value text)
{
    return parser_node(self,
                       (node){.kind = NODE_NAME, .name = name_index(self, text), .constant = text});
}

/* Jinja hides a caller's variable, even from earlier loops and macros, when the first thing that
 * the top level does with its name is to assign to it unconditionally. Null marks such a name. */
void parser_note_use(parser *self, const node *name, bool assigns)
{
    if (!assigns && name->name < RESERVED_NAME_COUNT)
        self->mentioned |= 1 << name->name;
    json_t *table = self->program->name_indices;
    if (self->scopes > 0 || json_object_get(table, string_terminated(self->rt, name->constant)))
        return;
    const bool hides = assigns && self->conditions == 0;
    record_index(self, table, name->constant, hides ? json_null() : json_integer(name->name));
}

void jinja_parse(runtime *rt, const char *source, size_t length, jinja_program *out)
{
    static const char *const reserved[RESERVED_NAME_COUNT] = {"caller", "varargs", "kwargs",
                                                              "loop"};
    *out = (jinja_program){.name_indices = json_object(), .globals = EMPTY(VALUE_LIST)};
    buffer lexemes = {};
    buffer_append(&lexemes, &(lexeme){.line = 1}, sizeof(lexeme)); /* so that at[-1] exists */
    jinja_lex(rt, source, length, &lexemes);
    parser self = {.rt = rt, .program = out, .names = json_object()};
    if (lexemes.failed || !self.names || !out->name_indices) {
        jinja_fail(rt, "out of memory");
    } else {
        self.at = (const lexeme *)lexemes.data + 1;
        for (size_t i = 0; i < RESERVED_NAME_COUNT; i++)
            name_index(&self, c_string_value(reserved[i]));
        out->body = parse_template(&self);
        if (json_object_update_missing(out->name_indices, self.names) != 0)
            jinja_fail(rt, "out of memory");
    }
    json_decref(self.names);
    buffer_free(&lexemes);
}
