#include "text/bpe/merges.h"

#include "base/json.h"
#include "base/numbers.h"

#include <stdlib.h>

/* A merge is spelled "left right" or ["left", "right"]. */
static bool split_merge(const json_t *merge, const char *parts[2], size_t lengths[2])
{
    if (json_is_string(merge)) {
        parts[0] = json_string_value(merge);
        const char *space = strchr(parts[0], ' ');
        if (!space)
            return false;
        parts[1] = space + 1;
        lengths[0] = (size_t)(space - parts[0]);
        lengths[1] = json_string_length(merge) - lengths[0] - 1;
        return true;
    }
    for (size_t i = 0; i < 2; i++) {
        parts[i] = json_string_value(json_array_get(merge, i));
        lengths[i] = json_string_length(json_array_get(merge, i));
    }
    return parts[0] && parts[1] && json_array_size(merge) == 2;
}

static status read_rule(merge_table *self, const json_t *merge, size_t rank, buffer *bytes,
                        error *err)
{
    const char *parts[2];
    size_t lengths[2];
    if (!split_merge(merge, parts, lengths))
        return error_set(err, ERR_INPUT, "merge %zu is not a pair; replace the file", rank + 1);
    buffer_truncate(bytes, 0);
    bool reachable = append_unspelled(bytes, parts[0], lengths[0]);
    const size_t cut = bytes->size;
    reachable = reachable && append_unspelled(bytes, parts[1], lengths[1]);
    if (!reachable) /* no word holds these characters */
        return bytes->failed ? error_memory(err, "reading the merges") : OK;

    const merge_rule rule = {
        .left = vocabulary_find(self->tokens, bytes->data, cut),
        .right = vocabulary_find(self->tokens, bytes->data + cut, bytes->size - cut),
        .joined = vocabulary_find(self->tokens, bytes->data, bytes->size),
        .rank = (uint32_t)rank,
    };
    if (rule.left == TOKEN_NONE || rule.right == TOKEN_NONE || rule.joined == TOKEN_NONE)
        return error_set(err, ERR_INPUT,
                         "merge %zu needs a token that the vocabulary lacks; replace the file",
                         rank + 1);
    *find_rule(self, rule.left, rule.right) = rule;
    return OK;
}

static status read_rules(merge_table *self, const json_t *merges, error *err)
{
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
        st = read_rule(self, json_array_get(merges, rank), rank, &bytes, err);
    buffer_free(&bytes);
    return st;
}

static status read_byte_ids(merge_table *self, const json_t *model, error *err)
{
    bool complete = true;
    for (int byte = 0; byte < 256; byte++) {
        self->byte_ids[byte] = vocabulary_find(self->tokens, &(char){(char)byte}, 1);
        complete = complete && self->byte_ids[byte] != TOKEN_NONE;
    }
    self->unknown_id = TOKEN_NONE;
    if (complete)
        return OK;
    if (json_is_true(json_member(model, "byte_fallback")))
        return error_set(err, ERR_UNSUPPORTED, "model.byte_fallback is not supported");
    const char *unknown = json_string_value(json_member(model, "unk_token"));
    if (!unknown)
        return OK;
    const json_t *id = json_member(json_member(model, "vocab"), unknown);
    if (!id)
        return error_set(err, ERR_INPUT, "the vocabulary lacks model.unk_token; replace the file");
    self->unknown_id = (int32_t)json_integer_value(id);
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
    TRY(read_byte_ids(self, model, err));
    return read_rules(self, json_member(model, "merges"), err);
}

void merge_table_free(merge_table *self)
{
    free(self->rules);
}
