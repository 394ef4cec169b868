/* Finds keys in the tables. */
#include "base/suggest.h"
#include "train/config_keys.h"

#include <ctype.h>
#include <string.h>

static int fold(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

static bool starts_with(const char *text, const char *prefix, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (fold(text[i]) != fold(prefix[i]))
            return false;
    return true;
}

bool config_same_name(const char *a, const char *b)
{
    return starts_with(a, b, strlen(b) + 1);
}

static const char *next_word(const char *word)
{
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

bool config_word_listed(const char *list, const char *word)
{
    for (; *list; list = next_word(list)) {
        const size_t length = strcspn(list, " ");
        const bool is_prefix = length > 1 && memcmp(list + length - 2, "_*", 2) == 0;
        if (is_prefix ? starts_with(word, list, length - 1)
                      : starts_with(word, list, length) && !word[length])
            return true;
    }
    return false;
}

const config_key *config_key_find(const key_table *table, const char *name)
{
    for (size_t i = 0; i < table->count; i++)
        if (config_same_name(name, table->keys[i].name))
            return &table->keys[i];
    return nullptr;
}

const foreign_keys *config_foreign_find(const key_table *table, const char *name)
{
    for (const foreign_keys *row = table->foreign; row && row->names; row++)
        if (config_word_listed(row->names, name))
            return row;
    return nullptr;
}

const char *config_key_suggest(const key_table *table, const char *name, arena *pool)
{
    suggestion nearest = {.typed = name};
    for (size_t i = 0; i < table->count; i++)
        suggestion_offer(&nearest, table->keys[i].name);
    for (const foreign_keys *row = table->foreign; row && row->names; row++) {
        for (const char *word = row->names; *word; word = next_word(word)) {
            const char *known = arena_copy_text(pool, word, strcspn(word, " "));
            if (known && !strchr(known, '*'))
                suggestion_offer(&nearest, known);
        }
    }
    return nearest.best;
}
