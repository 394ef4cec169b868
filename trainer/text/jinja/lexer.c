#include "text/jinja/lexer.h"

#include "text/jinja/strings.h"
#include "text/utf8.h"

typedef struct {
    runtime *rt;
    const char *start, *at; /* in terminated text */
    const char *counted;    /* rt->line is the line of this place */
    buffer *out;
} lexer;

static void count_lines(lexer *self)
{
    for (; self->counted < self->at; self->counted++)
        self->rt->line += *self->counted == '\n';
}

static void emit(lexer *self, lexeme_kind kind, value content)
{
    content.growable = false; /* threads will share it */
    buffer_append(self->out, &(lexeme){kind, self->rt->line, content}, sizeof(lexeme));
    count_lines(self);
}

static bool skip(const char **at, const char *text)
{
    if (strncmp(*at, text, strlen(text)) != 0)
        return false;
    *at += strlen(text);
    return true;
}

static void skip_while(const char **at, bool (*belongs)(int32_t code))
{
    for (size_t size = 0; belongs(utf8_next(*at, &size)); size = 0)
        *at += size;
}

/* Skips `closing`, if it stands here, with the white space that it takes along. */
static bool skip_closing(const char **at, const char *closing, bool trims_newline)
{
    const char *past = *at;
    const bool strips = skip(&past, "-");
    const bool keeps = !strips && trims_newline && skip(&past, "+");
    if (!skip(&past, closing))
        return false;
    if (strips)
        skip_while(&past, python_is_space);
    else if (trims_newline && !keeps)
        skip(&past, "\n");
    *at = past;
    return true;
}

/* Emits the text up to the opening of a tag, and moves past that opening and its mark. */
static void lex_text(lexer *self, const char *tag)
{
    value text = string_value(self->at, (size_t)(tag - self->at));
    const value stripped = string_strip(self->rt, text, ABSENT, RIGHT);
    if (tag[2] == '-') {
        text = stripped;
    } else if (tag[2] != '+' && tag[1] != '{') { /* drop the indentation of a block or comment */
        const char *line = tag;
        while (line > stripped.text + stripped.length && line[-1] != '\n')
            line--;
        if (line == self->start || line[-1] == '\n')
            text.length = (uint32_t)(line - self->at);
    }
    self->at = tag + 2 + (tag[2] == '-' || tag[2] == '+');
    if (text.length > 0)
        emit(self, LEXEME_TEXT, text);
    count_lines(self);
}

/* Skips the rest of a block tag, if `word` is all that it holds. */
static bool skip_lone_word(const char **at, const char *word, bool trims_newline)
{
    const char *past = *at;
    skip_while(&past, python_is_space);
    if (!skip(&past, word))
        return false;
    skip_while(&past, python_is_space);
    if (!skip_closing(&past, "%}", trims_newline))
        return false;
    *at = past;
    return true;
}

static void lex_raw(lexer *self)
{
    for (const char *tag = self->at; (tag = strstr(tag, "{%")); tag++) {
        const char *past = tag + 2 + (tag[2] == '-' || tag[2] == '+');
        if (skip_lone_word(&past, "endraw", true)) {
            lex_text(self, tag);
            self->at = past;
            return;
        }
    }
    jinja_fail(self->rt, "this raw block has no endraw");
}

static void lex_comment(lexer *self)
{
    while (*self->at && !skip_closing(&self->at, "#}", true))
        self->at++;
    if (!*self->at && !strstr(self->counted, "#}"))
        jinja_fail(self->rt, "this comment has no #}");
}

static bool is_name_character(int32_t code)
{
    return code == '_' || python_is_alphanumeric(code);
}

/* `*open` counts unclosed brackets. */
static void lex_symbol(lexer *self, int *open)
{
    static const char *const pairs[] = {"//", "**", "==", "!=", ">=", "<="};
    const char *start = self->at;
    for (size_t i = 0; i < COUNT_OF(pairs) && self->at == start; i++)
        skip(&self->at, pairs[i]);
    if (self->at == start && !strchr("+-/*%~[](){}<>=.:|,;", *self->at++)) {
        size_t size = 0;
        utf8_next(start, &size);
        jinja_fail(self->rt, "unexpected character '%.*s'", (int)size, start);
    }
    *open += (strchr("([{", *start) != nullptr) - (strchr(")]}", *start) != nullptr);
    emit(self, LEXEME_SYMBOL, string_value(start, (size_t)(self->at - start)));
}

static void lex_code(lexer *self, bool is_block)
{
    const char *closing = is_block ? "%}" : "}}";
    emit(self, LEXEME_SYMBOL, is_block ? LITERAL("{%") : LITERAL("{{"));
    for (int open = 0; self->rt->result == OK;) {
        skip_while(&self->at, python_is_space);
        count_lines(self);
        const char *start = self->at;
        if (!*start)
            return;
        if (open <= 0 && skip_closing(&self->at, closing, is_block))
            break;
        if (*start == '\'' || *start == '"') {
            emit(self, LEXEME_CONSTANT, jinja_lex_string(self->rt, &self->at));
        } else if (*start >= '0' && *start <= '9') {
            emit(self, LEXEME_CONSTANT, jinja_lex_number(self->rt, &self->at, start[-1] == '.'));
        } else {
            skip_while(&self->at, is_name_character);
            if (self->at > start)
                emit(self, LEXEME_NAME, string_value(start, (size_t)(self->at - start)));
            else
                lex_symbol(self, &open);
        }
    }
    emit(self, LEXEME_SYMBOL, c_string_value(closing));
}

/* Jinja makes every line end "\n", and drops the last one. */
static const char *clean_source(runtime *rt, value source)
{
    if (source.length > JINJA_MAX_SOURCE_BYTES)
        jinja_fail(rt, "the template is over %zu bytes long", JINJA_MAX_SOURCE_BYTES);
    else if (utf8_valid_length(source.text, source.length) < source.length ||
             memchr(source.text, '\0', source.length))
        jinja_fail(rt, "the template is not UTF-8 text; save it as UTF-8");
    if (rt->result != OK)
        return "";
    source = string_replace(rt, source, LITERAL("\r\n"), LITERAL("\n"), -1);
    source = string_replace(rt, source, LITERAL("\r"), LITERAL("\n"), -1);
    source.length -= source.length > 0 && source.text[source.length - 1] == '\n';
    return string_terminated(rt, source);
}

static const char *find_tag(const char *at)
{
    while ((at = strchr(at, '{')) && at[1] != '{' && at[1] != '%' && at[1] != '#')
        at++;
    return at;
}

void jinja_lex(runtime *rt, const char *source, size_t length, buffer *out)
{
    const char *text =
        clean_source(rt, string_value(source, MIN(length, JINJA_MAX_SOURCE_BYTES + 1)));
    lexer self = {.rt = rt, .start = text, .at = text, .counted = text, .out = out};
    rt->line = 1;
    for (const char *tag; rt->result == OK && (tag = find_tag(self.at));) {
        lex_text(&self, tag);
        if (tag[1] == '#')
            lex_comment(&self);
        else if (tag[1] == '%' && skip_lone_word(&self.at, "raw", false))
            lex_raw(&self);
        else
            lex_code(&self, tag[1] == '%');
    }
    const value rest = c_string_value(self.at);
    self.at += rest.length;
    if (rest.length > 0)
        emit(&self, LEXEME_TEXT, rest);
    emit(&self, LEXEME_END, LITERAL(""));
}
