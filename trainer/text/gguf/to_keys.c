/* A model's tokenizer files to a GGUF's keys. The files are opened as a tokenizer first, so all
 * that is read from them here has been checked. */
#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "text/bpe/parts.h"
#include "text/gguf/keys.h"
#include "text/gguf/pre_tokenizers.h"
#include "text/gguf/scores.h"
#include "text/gguf/templates.h"
#include "text/gguf_tokenizer.h"

#include <stdio.h>
#include <string.h>

#define LISTING "listing the tokens"

typedef struct {
    const char *place;
    size_t count; /* the embedding's rows */
    json_t *metadata;
    tokenizer *source;
    json_t *file, *config, *model, *vocab;
    json_t *texts; /* by id; `metadata` owns it */
} lister;

/* Takes over `value`, which is nullptr if memory ran out. */
static status put(const lister *self, const char *key, json_t *value, error *err)
{
    return json_object_set_new(self->metadata, key, value) != 0 ? error_memory(err, LISTING) : OK;
}

static status put_texts(lister *self, error *err)
{
    self->texts = json_array();
    TRY(put(self, GGML_KEY("tokens"), self->texts, err));
    int failed = 0;
    for (size_t id = 0; id < self->count && !failed; id++) {
        const char *added = id < self->source->tokens.size ? self->source->added_text[id] : nullptr;
        failed = json_array_append_new(self->texts, added ? json_string(added) : json_null());
    }
    for (void *at = json_object_iter(self->vocab); at && !failed;
         at = json_object_iter_next(self->vocab, at)) {
        const size_t id = (size_t)json_integer_value(json_object_iter_value(at));
        if (id >= self->count)
            return error_set(err, ERR_INPUT,
                             "it has the id %zu, but the model has %zu tokens; take both from one "
                             "model",
                             id, self->count);
        failed = json_array_set_new(self->texts, id, json_string(json_object_iter_key(at)));
    }
    for (size_t id = 0; id < self->count && !failed; id++)
        if (json_is_null(json_array_get(self->texts, id)))
            failed = json_array_set_new(self->texts, id, json_sprintf("[PAD%zu]", id));
    return failed ? error_memory(err, LISTING) : OK;
}

static token_kind kind_of(const lister *self, int32_t id)
{
    const tokenizer *source = self->source;
    const char *text = json_string_value(json_array_get(self->texts, id));
    const bool by_characters = source->tokens.marks_spaces;
    if (tokenizer_is_special(source, id))
        return by_characters && id == source->merges.unknown_id ? KIND_UNKNOWN : KIND_CONTROL;
    /* llama.cpp would print the marks in a user-defined token, as in Gemma's runs of spaces. */
    const bool is_spaces = by_characters && text[strspn(text, SPACE_MARK)] == '\0';
    if ((size_t)id < source->tokens.size && source->added_text[id] && !is_spaces)
        return KIND_USER_DEFINED;
    if (by_characters && fallback_byte(text) >= 0)
        return KIND_BYTE;
    char padding[32];
    snprintf(padding, sizeof padding, "[PAD%d]", id);
    return strcmp(text, padding) == 0 ? KIND_UNUSED : KIND_NORMAL;
}

static status put_kinds(const lister *self, error *err)
{
    json_t *kinds = json_array();
    TRY(put(self, GGML_KEY("token_type"), kinds, err));
    for (size_t id = 0; id < self->count; id++)
        if (json_array_append_new(kinds, json_integer(kind_of(self, (int32_t)id))) != 0)
            return error_memory(err, LISTING);
    return OK;
}

static void warn_of_difference(const lister *self, const char *how)
{
    log_warning("llama.cpp and Ollama may give some texts other tokens than %s does: %s",
                self->place, how);
}

static status put_merges(const lister *self, error *err)
{
    const json_t *merges = json_member(self->model, "merges");
    json_t *lines = json_array();
    TRY(put(self, GGML_KEY("merges"), lines, err));
    for (size_t i = 0; i < json_array_size(merges); i++) {
        merge_parts parts;
        /* No word holds a space that is not spelled as Ġ, so such a merge does nothing. */
        if (!split_merge(json_array_get(merges, i), &parts) ||
            memchr(parts.text[0], ' ', parts.length[0]) || strchr(parts.text[1], ' '))
            continue;
        json_t *line = json_sprintf("%.*s %s", (int)parts.length[0], parts.text[0], parts.text[1]);
        if (json_array_append_new(lines, line) != 0)
            return error_memory(err, LISTING);
    }
    return OK;
}

static status put_byte_level(const lister *self, error *err)
{
    const tokenizer *source = self->source;
    /* llama.cpp runs Qwen without its NFC, which nearly all text already obeys. */
    if (source->normal_form.options && !normalizer_is_nfc(&source->normal_form))
        return error_set(err, ERR_UNSUPPORTED, "llama.cpp has no such normalizer");
    const named_split *split;
    TRY(named_split_match(json_member(self->file, "pre_tokenizer"), source->merges.whole_words,
                          &split, err));
    if (split->whole_words != source->merges.whole_words)
        warn_of_difference(self, "they set ignore_merges the other way for this pre-tokenizer");
    TRY(put(self, GGML_KEY("model"), json_string("gpt2"), err));
    TRY(put(self, GGML_KEY("pre"), json_string(split->name), err));
    return put_merges(self, err);
}

static status put_scores(const lister *self, error *err)
{
    const json_t *merges = json_member(self->model, "merges");
    json_t *scores = json_array();
    TRY(put(self, GGML_KEY("scores"), scores, err));
    TRY(scores_from_merges(merges, self->vocab, self->count, scores, err));
    json_t *implied = json_array();
    const status st = merges_from_scores(self->texts, self->vocab, scores, implied, err);
    if (st == OK && json_array_size(implied) > json_array_size(merges))
        warn_of_difference(self, "they join any two tokens that make a third, and it lists only "
                                 "some such merges");
    json_decref(implied);
    return st;
}

static status put_sentencepiece(const lister *self, error *err)
{
    const tokenizer *source = self->source;
    const splitter *words = &source->words;
    if (source->normal_form.options)
        return error_set(err, ERR_UNSUPPORTED, "llama.cpp's SentencePiece has no normalizer");
    if (!source->merges.covers_all_text)
        return error_set(err, ERR_UNSUPPORTED, "llama.cpp's SentencePiece needs byte_fallback");
    for (size_t i = 0; i < words->stage_count; i++)
        if (words->stages[i].pattern)
            return error_set(err, ERR_UNSUPPORTED,
                             "llama.cpp's SentencePiece does not split text into words");
    const prefix_rule prefix =
        source->normal_form.prepends_space ? PREFIX_NEVER : splitter_prefix(words);
    if (prefix == PREFIX_ALWAYS)
        warn_of_difference(self, "they add a space even to a text that begins with one");
    if (prefix == PREFIX_FIRST) {
        TRY(put(self, GGML_KEY("metaspace.prepend_scheme"), json_string("first"), err));
        warn_of_difference(self, "all but their newest versions add a space after a special token");
    }
    TRY(put(self, GGML_KEY("model"), json_string("llama"), err));
    TRY(put(self, GGML_KEY("pre"), json_string("default"), err));
    TRY(put(self, GGML_KEY("add_space_prefix"), json_boolean(tokenizer_adds_space(source)), err));
    return put_scores(self, err);
}

/* A GGUF can only put its BOS before a text, and its EOS after it. */
static status put_surrounding(const lister *self, const char *key, const buffer *ids,
                              int32_t *role_id, error *err)
{
    if (ids->size > 0 && *role_id == TOKEN_NONE)
        memcpy(role_id, ids->data, sizeof *role_id);
    if (ids->size > 0 && (ids->size != sizeof *role_id || (size_t)*role_id >= self->count ||
                          memcmp(ids->data, role_id, ids->size) != 0))
        return error_set(err, ERR_UNSUPPORTED,
                         "llama.cpp adds only BOS before a text and EOS after it, and the "
                         "post-processor adds other tokens");
    return put(self, key, json_boolean(ids->size > 0), err);
}

static status put_roles(const lister *self, error *err)
{
    const tokenizer *source = self->source;
    int32_t ids[ROLE_COUNT] = {
        [ROLE_BOS] = tokenizer_special_id(source, SPECIAL_BOS),
        [ROLE_EOS] = tokenizer_special_id(source, SPECIAL_EOS),
        [ROLE_UNK] = tokenizer_special_id(source, SPECIAL_UNK),
        [ROLE_PAD] = tokenizer_special_id(source, SPECIAL_PAD),
    };
    for (gguf_role role = ROLE_EOT; role < ROLE_COUNT; role++) {
        const char *text =
            configured_token_text(json_member(self->config, GGUF_ROLES[role].name_key));
        ids[role] = text ? tokenizer_find(source, text, strlen(text)) : TOKEN_NONE;
    }
    TRY(put_surrounding(self, GGML_KEY("add_bos_token"), &source->leading_ids, &ids[ROLE_BOS],
                        err));
    TRY(put_surrounding(self, GGML_KEY("add_eos_token"), &source->trailing_ids, &ids[ROLE_EOS],
                        err));
    for (gguf_role role = 0; role < ROLE_COUNT; role++)
        if (ids[role] != TOKEN_NONE && (size_t)ids[role] < self->count)
            TRY(put(self, GGUF_ROLES[role].id_key, json_integer(ids[role]), err));
    return OK;
}

static status put_tokenizer(lister *self, error *err)
{
    self->model = json_member(self->file, "model");
    self->vocab = json_member(self->model, "vocab");
    TRY(put_texts(self, err));
    TRY(put_kinds(self, err));
    TRY(self->source->tokens.marks_spaces ? put_sentencepiece(self, err)
                                          : put_byte_level(self, err));
    if (self->source->added_mind_neighbours && !is_named_phi3(self->metadata))
        warn_of_difference(self, "a GGUF cannot mark tokens as lstrip, rstrip or single_word");
    return put_roles(self, err);
}

/* `parsed` gets the files, so that the large one is parsed once. */
static status convert(lister *self, model_files files, json_t *parsed, error *err)
{
    static const char *const names[] = {"tokenizer.json", "tokenizer_config.json",
                                        "special_tokens_map.json"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_t *file;
        TRY(read_optional_json(files, names[i], &file, err));
        if (file && json_object_set_new(parsed, names[i], file) != 0)
            return error_memory(err, LISTING);
    }
    self->file = json_member(parsed, names[0]);
    self->config = json_member(parsed, names[1]);
    TRY(tokenizer_open((model_files){files.place, .made = parsed}, nullptr, &self->source, err));
    const status st = put_tokenizer(self, err);
    if (st == ERR_UNSUPPORTED)
        return error_context(err, st,
                             "%s/tokenizer.json cannot go into a GGUF (export safetensors instead)",
                             files.place);
    if (st != OK)
        return error_context(err, st, "%s/tokenizer.json", files.place);
    return templates_to_gguf(files, self->config, self->metadata, err);
}

status tokenizer_files_to_gguf(model_files files, size_t vocabulary_size, json_t *metadata,
                               error *err)
{
    lister self = {.place = files.place, .count = vocabulary_size, .metadata = metadata};
    json_t *parsed = json_object();
    const status st = convert(&self, files, parsed, err);
    tokenizer_close(self.source);
    json_decref(parsed);
    return st;
}
