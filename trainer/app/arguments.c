#include "app/arguments.h"

#include "base/suggest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char text[64];
} option_name;

/* "--max_tokens=3" gives "max-tokens". */
static option_name name_of(const char *word)
{
    option_name name = {};
    word += strspn(word, "-");
    for (size_t i = 0; word[i] && word[i] != '=' && i + 1 < sizeof name.text; i++)
        name.text[i] = word[i] == '_' ? '-' : word[i];
    return name;
}

static const option *find_option(const command_syntax *syntax, const char *word)
{
    for (size_t i = 0; i < syntax->option_count; i++)
        if (strcmp(syntax->options[i].name, name_of(word).text) == 0)
            return &syntax->options[i];
    return nullptr;
}

static status refuse_option(const command_syntax *syntax, const char *word, error *err)
{
    const option_name name = name_of(word);
    suggestion near = {.typed = name.text};
    for (size_t i = 0; i < syntax->option_count; i++)
        suggestion_offer(&near, syntax->options[i].name);
    if (near.best)
        return error_set(err, ERR_USAGE, "unknown option %.100s; did you mean --%s?", word,
                         near.best);
    return error_set(err, ERR_USAGE, "unknown option %.100s", word);
}

static status store_value(const option *self, const char *value, error *err)
{
    if (self->text) {
        *self->text = value;
        return OK;
    }
    char *end;
    const double number = strtod(value, &end);
    if (end == value || *end || !(number >= self->low && number <= self->high) ||
        (self->integer && number != floor(number)))
        return error_set(err, ERR_USAGE,
                         "--%s takes a %snumber from %.10g to %.10g, not \"%.100s\"", self->name,
                         self->integer ? "whole " : "", self->low, self->high, value);
    if (self->integer)
        *self->integer = (int)number;
    else
        *self->number = number;
    return OK;
}

/* Reads the option at words[*at], and leaves *at on its last word. */
static status read_option(const option *self, int count, char **words, int *at, error *err)
{
    const char *joined = strchr(words[*at], '=');
    if (self->flag) {
        *self->flag = true;
        return joined ? error_set(err, ERR_USAGE, "--%s takes no value", self->name) : OK;
    }
    if (!joined && *at + 1 == count)
        return error_set(err, ERR_USAGE, "--%s needs a value", self->name);
    return store_value(self, joined ? joined + 1 : words[++*at], err);
}

status arguments_parse(const command_syntax *syntax, int count, char **words, arguments *out,
                       error *err)
{
    *out = (arguments){.overrides = words};
    bool may_be_value = false; /* of a config key: only config_load knows which keys take one */
    for (int i = 0; i < count; i++) {
        char *word = words[i];
        const bool named = strncmp(word, "--", 2) == 0;
        const option *own = named ? find_option(syntax, word) : nullptr;
        if (own)
            TRY(read_option(own, count, words, &i, err));
        else if (named ? syntax->takes_config_keys : may_be_value)
            words[out->override_count++] = word;
        else if (word[0] == '-')
            return refuse_option(syntax, word, err);
        else if (syntax->operand && !out->operand)
            out->operand = word;
        else
            return error_set(err, ERR_USAGE,
                             "unexpected argument \"%.100s\"; put text with spaces in quotes",
                             word);
        may_be_value = named && !own && !strchr(word, '=');
    }
    if (syntax->operand && !syntax->operand_is_optional && !out->operand)
        return error_set(err, ERR_USAGE, "%s is missing; give it before the options",
                         syntax->operand);
    return OK;
}

status print_json_result(json_t *result, error *err)
{
    if (!result)
        return error_memory(err, "writing the result");
    json_dumpf(result, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(result);
    return OK;
}
