#include "text/bpe/merges.h"

#include "base/json.h"
#include "base/numbers.h"
#include "text/utf8.h"

#include <stdio.h>
#include <stdlib.h>

bool split_merge(const json_t *merge, merge_parts *out)
{
    if (json_is_string(merge)) {
        const char *text = json_string_value(merge), *space = strchr(text, ' ');
        if (!space)
            return false;
        const size_t cut = (size_t)(space - text);
        *out = (merge_parts){{text, space + 1}, {cut, json_string_length(merge) - cut - 1}};
        return true;
    }
    for (size_t i = 0; i < 2; i++) {
        out->text[i] = json_string_value(json_array_get(merge, i));
        out->length[i] = json_string_length(json_array_get(merge, i));
    }
    return out->text[0] && out->text[1] && json_array_size(merge) == 2;
}

/* Returns false for characters that no word holds. `bytes` is scratch. */
static bool find_byte_level(const vocabulary *tokens, const merge_parts *parts, buffer *bytes,
                            merge_rule *rule)
{
    if (!append_unspelled(bytes, parts->text[0], parts->length[0]))
        return false;
    const size_t cut = bytes->size;
    if (!append_unspelled(bytes, parts->text[1], parts->length[1]))
        return false;
    rule->left = vocabulary_find(tokens, bytes->data, cut);
    rule->right = vocabulary_find(tokens, bytes->data + cut, bytes->size - cut);
    rule->joined = vocabulary_find(tokens, bytes->data, bytes->size);
    return true;
}

/* Here two tokens can have the same bytes, as "a" and "<0x61>" do, so spellings are looked up. */
static bool find_spelled(const json_t *vocab, const merge_parts *parts, buffer *joined,
                         merge_rule *rule)
{
    buffer_append(joined, parts->text[0], parts->length[0]);
    buffer_append(joined, parts->text[1], parts->length[1]);
    rule->left = spelled_id(vocab, parts->text[0], parts->length[0]);
    rule->right = spelled_id(vocab, parts->text[1], parts->length[1]);
    rule->joined = spelled_id(vocab, buffer_text(joined), joined->size);
    return !joined->failed;
}

static void note_joined_space(merge_table *self, const merge_parts *parts, merge_rule rule)
{
    const token_place left = self->tokens->places[rule.left];
    if (left.length == 0 || !starts_with_mark(parts->text[1], parts->length[1]))
        return;
    const unsigned char last = self->tokens->bytes.data[left.offset + left.length - 1];
    self->joins_space[last] = true;
    if (last == ' ') /* a mark in the text counts as a space */
        self->joins_space[(unsigned char)SPACE_MARK[SPACE_MARK_BYTES - 1]] = true;
}

static status read_rule(merge_table *self, const json_t *vocab, const json_t *merge, size_t rank,
                        buffer *bytes, error *err)
{
    merge_parts parts;
    if (!split_merge(merge, &parts))
        return error_set(err, ERR_INPUT, "merge %zu is not a pair; replace the file", rank + 1);
    buffer_truncate(bytes, 0);
    merge_rule rule = {.rank = (uint32_t)rank};
    if (self->tokens->marks_spaces ? !find_spelled(vocab, &parts, bytes, &rule)
                                   : !find_byte_level(self->tokens, &parts, bytes, &rule))
        return bytes->failed ? error_memory(err, "reading the merges") : OK;
    if (rule.left == TOKEN_NONE || rule.right == TOKEN_NONE || rule.joined == TOKEN_NONE)
        return error_set(err, ERR_INPUT,
                         "merge %zu needs a token that the vocabulary lacks; replace the file",
                         rank + 1);
    *find_rule(self, rule.left, rule.right) = rule;
    note_joined_space(self, &parts, rule);
    return OK;
}

static status read_rules(merge_table *self, const json_t *model, error *err)
{
    const json_t *vocab = json_member(model, "vocab"), *merges = json_member(model, "merges");
    if (!json_is_array(merges))
        return error_set(err, ERR_INPUT, "model.merges must be a list; replace the file");
    size_t slots = 2;
    while (slots < 2 * json_array_size(merges))
        slots *= 2;
    self->rules = malloc(slots * sizeof *self->rules);
    if (!self->rules)
        return error_memory(err, "reading the merges");
    memset(self->rules, 0xff, slots * sizeof *self->rules); /* TOKEN_NONE */
    self->rule_mask = slots - 1;

    buffer bytes = {};
    status st = OK;
    for (size_t rank = 0; st == OK && rank < json_array_size(merges); rank++)
        st = read_rule(self, vocab, json_array_get(merges, rank), rank, &bytes, err);
    buffer_free(&bytes);
    return st;
}

static status read_byte_ids(merge_table *self, const json_t *model, error *err)
{
    const json_t *vocab = json_member(model, "vocab");
    const bool by_characters = self->tokens->marks_spaces;
    const bool falls_back = json_is_true(json_member(model, "byte_fallback"));
    self->covers_all_text = true;
    for (int byte = 0; byte < 256; byte++) {
        int32_t id = vocabulary_find(self->tokens, &(char){(char)byte}, 1);
        if (by_characters && byte == ' ' && id == TOKEN_NONE)
            return error_set(err, ERR_UNSUPPORTED, "the vocabulary lacks " SPACE_MARK);
        char spelling[8];
        if (by_characters && falls_back && id == TOKEN_NONE)
            id = spelled_id(vocab, spelling, snprintf(spelling, sizeof spelling, "<0x%02X>", byte));
        self->byte_ids[byte] = id;
        if (id == TOKEN_NONE && (byte < 0xc0 || utf8_announced_length((unsigned char)byte) > 0))
            self->covers_all_text = false;
    }
    if (falls_back && !self->covers_all_text)
        return error_set(err, ERR_UNSUPPORTED, "model.byte_fallback needs a token for every byte");
    const char *unknown = json_string_value(json_member(model, "unk_token"));
    self->unknown_id = unknown ? spelled_id(vocab, unknown, strlen(unknown)) : TOKEN_NONE;
    if (unknown && self->unknown_id == TOKEN_NONE && !self->covers_all_text)
        return error_set(err, ERR_INPUT, "the vocabulary lacks model.unk_token; replace the file");
    /* A dropped character makes neighbours of bytes that the text keeps apart. */
    memset(self->joins_space, !self->covers_all_text, sizeof self->joins_space);
    return OK;
}

status merge_table_read(merge_table *self, const json_t *model, const vocabulary *tokens,
                        error *err)
{
    if (json_number_value(json_member(model, "dropout")) != 0)
        return error_set(err, ERR_UNSUPPORTED, "model.dropout is not supported; set it to null");
    if (json_string_length(json_member(model, "continuing_subword_prefix")) > 0 ||
        json_string_length(json_member(model, "end_of_word_suffix")) > 0)
        return error_set(err, ERR_UNSUPPORTED, "subword prefixes and suffixes are not supported");
    self->tokens = tokens;
    self->fuse_unknown = json_is_true(json_member(model, "fuse_unk"));
    self->whole_words = json_is_true(json_member(model, "ignore_merges"));
    if (self->whole_words && tokens->marks_spaces)
        return error_set(err, ERR_UNSUPPORTED, "model.ignore_merges needs ByteLevel");
    TRY(read_byte_ids(self, model, err));
    return read_rules(self, model, err);
}

void merge_table_free(merge_table *self)
{
    free(self->rules);
}
