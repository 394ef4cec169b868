#include "text/gguf/token_lists.h"

#include "base/json.h"
#include "base/numbers.h"
#include "text/bpe/merges.h"
#include "text/gguf/scores.h"
#include "text/utf8.h"

#include <stdlib.h>

static status read_text(token_lists *self, size_t id, json_t *text, error *err)
{
    if (!json_is_plain_text(text))
        return error_set(err, ERR_INPUT, "token %zu is not UTF-8 text; replace the file", id);
    /* An empty token gets the name that llama.cpp gives it. */
    text = json_string_length(text) > 0 ? json_incref(text) : json_sprintf("[EMPTY_%zu]", id);
    if (json_array_append_new(self->texts, text) != 0 ||
        json_object_set_new_nocheck(self->vocab, json_string_value(text),
                                    json_integer((json_int_t)id)) != 0)
        return error_memory(err, "reading the tokens");
    if (json_object_size(self->vocab) <= id)
        return error_set(err, ERR_INPUT,
                         "token %zu, \"%.80s\", repeats an earlier one; replace the file", id,
                         json_string_value(text));
    return OK;
}

/* An optional list with a number for each token. */
static status read_numbers(const token_lists *self, const json_t *metadata, const char *key,
                           const json_t **out, error *err)
{
    *out = json_object_get(metadata, key);
    if (*out && json_array_size(*out) < self->count)
        return error_set(err, ERR_INPUT, "%s must list %zu numbers; replace the file", key,
                         self->count);
    for (size_t id = 0; *out && id < self->count; id++)
        if (!json_is_number(json_array_get(*out, id)))
            return error_set(err, ERR_INPUT,
                             "%s has no finite number for token %zu; replace the file", key, id);
    return OK;
}

static status read_kinds(token_lists *self, const json_t *metadata, error *err)
{
    /* llama.cpp makes these control tokens, whatever the file calls them. */
    static const char *const enders[] = {
        "<|eot_id|>",    "<|eom_id|>",      "<|im_end|>", "<|end|>", "<end_of_turn>",
        "<|endoftext|>", "<|end_of_text|>", "</s>",       "<eos>",   "<｜end▁of▁sentence｜>",
    };
    const json_t *kinds;
    TRY(read_numbers(self, metadata, GGML_KEY("token_type"), &kinds, err));
    for (size_t id = 0; id < self->count; id++) {
        const json_t *kind = json_array_get(kinds, id);
        const json_int_t number = kind ? json_integer_value(kind) : KIND_NORMAL;
        if ((kind && !json_is_integer(kind)) || number < 0 || number > KIND_BYTE)
            return error_set(err, ERR_INPUT, "token %zu has an unknown type; replace the file", id);
        self->kinds[id] = number == 0 ? KIND_UNUSED : (token_kind)number;
    }
    for (size_t i = 0; i < COUNT_OF(enders); i++) {
        const int32_t id = spelled_id(self->vocab, enders[i], strlen(enders[i]));
        if (id != TOKEN_NONE)
            self->kinds[id] = KIND_CONTROL;
    }
    return OK;
}

/* Whether the merges' tokens exist is left to merge_table_read, which must look them up anyway. */
static status read_merges(token_lists *self, const json_t *metadata, error *err)
{
    json_t *merges = json_member(metadata, GGML_KEY("merges"));
    if (!json_is_array(merges))
        return error_set(err, ERR_INPUT, GGML_KEY("merges") " must be a list; replace the file");
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const json_t *merge = json_array_get(merges, i);
        merge_parts parts;
        if (!json_is_plain_text(merge) || !split_merge(merge, &parts) || strchr(parts.text[1], ' '))
            return error_set(err, ERR_INPUT,
                             "merge %zu is not two tokens with a space between; replace the file",
                             i + 1);
    }
    self->merges = json_incref(merges);
    return OK;
}

status token_lists_read(const json_t *metadata, bool has_scores, token_lists *out, error *err)
{
    const json_t *texts = json_member(metadata, GGML_KEY("tokens"));
    *out = (token_lists){.count = json_array_size(texts)};
    if (out->count == 0 || out->count > VOCABULARY_MAX_IDS)
        return error_set(err, ERR_INPUT,
                         GGML_KEY("tokens") " must list 1 to %d tokens; replace the file",
                         VOCABULARY_MAX_IDS);
    out->texts = json_array();
    out->vocab = json_object();
    out->kinds = calloc(out->count, sizeof *out->kinds);
    if (!out->kinds)
        return error_memory(err, "reading the tokens");
    for (size_t id = 0; id < out->count; id++)
        TRY(read_text(out, id, json_array_get(texts, id), err));
    TRY(read_kinds(out, metadata, err));
    if (!has_scores)
        return read_merges(out, metadata, err);
    const json_t *scores;
    TRY(read_numbers(out, metadata, GGML_KEY("scores"), &scores, err));
    out->merges = json_array();
    return merges_from_scores(out->texts, out->vocab, scores, out->merges, err);
}

void token_lists_free(token_lists *self)
{
    json_decref(self->texts);
    json_decref(self->vocab);
    json_decref(self->merges);
    free(self->kinds);
}
