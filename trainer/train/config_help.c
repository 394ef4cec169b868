/* The key tables as --help text and as the reference page. */
#include "train/config_values.h"

#include <string.h>

constexpr int HELP_COLUMN = 36;
constexpr int LINE_WIDTH = 100;

/* Prints words from `column` on, and continues long text at `indent`. */
static void print_wrapped(FILE *stream, const char *text, int column, int indent, const char *quote)
{
    for (const char *word = text; *word; word += strspn(word, " ")) {
        const int length = (int)strcspn(word, " "), width = length + 2 * (int)strlen(quote);
        if (word != text && column + 1 + width > LINE_WIDTH)
            column = fprintf(stream, "\n%*s", indent, "") - 1;
        else if (word != text)
            column += fprintf(stream, " ");
        column += fprintf(stream, "%s%.*s%s", quote, length, word, quote);
        word += length;
    }
    fputc('\n', stream);
}

static void print_option(FILE *stream, const config_key *key)
{
    int column = fprintf(stream, "  --");
    for (const char *c = key->name; *c; c++, column++)
        fputc(*c == '_' ? '-' : *c, stream);
    fprintf(stream, "%*s", HELP_COLUMN - column, "");

    buffer text = {};
    buffer_append_text(&text, key->help);
    if (key->choices) {
        buffer_append_text(&text, " Takes ");
        config_describe_values(key, &text);
        buffer_append_text(&text, ".");
    }
    if (key->fallback)
        buffer_format(&text, " [%s]", key->fallback);
    print_wrapped(stream, buffer_text(&text), HELP_COLUMN, HELP_COLUMN, "");
    buffer_free(&text);
}

void config_print_options(FILE *stream)
{
    for (size_t i = 0; i < CONFIG_TABLE.count; i++) {
        const config_key *key = &CONFIG_TABLE.keys[i];
        if (key->heading)
            fprintf(stream, "\n%s:\n", key->heading);
        print_option(stream, key);
    }
}

static void print_row(FILE *stream, const config_key *key, bool top_level)
{
    static const char *const ON_RESUMING[] = {
        [AFFECTS_RESULT] = "no",
        [AFFECTS_SELECTION] = "unless keeping the best",
        [AFFECTS_NOTHING] = "yes",
    };
    buffer values = {};
    config_describe_values(key, &values);
    fprintf(stream, "|`%s`|%s|%s|", key->name, key->help, buffer_text(&values));
    buffer_free(&values);
    if (top_level && key->fallback)
        fprintf(stream, "`%s`", key->fallback);
    if (top_level)
        fprintf(stream, "|%s|", ON_RESUMING[key->effect]);
    fputc('\n', stream);
}

static void print_nested_tables(FILE *stream, const key_table *parent)
{
    for (size_t i = 0; i < parent->count; i++) {
        const key_table *table = parent->keys[i].members;
        if (!table || (i > 0 && table == parent->keys[i - 1].members))
            continue;
        fprintf(stream, "\n### %s\n\n|Key|Meaning|Takes|\n|---|---|---|\n", table->title);
        for (size_t j = 0; j < table->count; j++)
            print_row(stream, &table->keys[j], false);
        print_nested_tables(stream, table);
    }
}

static void print_foreign(FILE *stream, const foreign_keys *rows, bool ignored)
{
    for (; rows->names; rows++) {
        if ((strcmp(rows->harmless, "*") == 0) != ignored)
            continue;
        print_wrapped(stream, rows->names, fprintf(stream, "- "), 2, "`");
        if (!ignored)
            print_wrapped(stream, rows->harmless, fprintf(stream, "  - Accepted: "), 4, "`");
    }
}

void config_print_reference(FILE *stream)
{
    fputs("## Keys\n", stream);
    for (size_t i = 0; i < CONFIG_TABLE.count; i++) {
        const config_key *key = &CONFIG_TABLE.keys[i];
        if (key->heading)
            fprintf(stream,
                    "\n### %s\n\n|Key|Meaning|Takes|Default|May change on resuming|\n"
                    "|---|---|---|---|---|\n",
                    key->heading);
        print_row(stream, key, true);
    }
    print_nested_tables(stream, &CONFIG_TABLE);

    fputs("\n## Axolotl's keys that have no effect\n\n"
          "These take any value, and are listed in one line when the config loads.\n\n",
          stream);
    print_foreign(stream, CONFIG_FOREIGN_KEYS, true);
    print_foreign(stream, CONFIG_FOREIGN_DATASET_KEYS, true);
    fputs("\n## Axolotl's keys that are not supported\n\n"
          "These pass when empty or with a value shown. Any other value is an error.\n\n",
          stream);
    print_foreign(stream, CONFIG_FOREIGN_KEYS, false);
    print_foreign(stream, CONFIG_FOREIGN_DATASET_KEYS, false);
    print_foreign(stream, CONFIG_FOREIGN_TOKEN_KEYS, false);
}
