/* Builds a tokenizer from a model's files. bpe/encoder.c runs it. */
#include "text/tokenizer.h"

#include "base/file.h"
#include "base/json.h"
#include "text/bpe/parts.h"
#include "text/model_files.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tokenizer *self;
    json_t *file, *config, *legacy_names; /* the last two may be nullptr */
    json_t *vocab;
    json_t *added_ids; /* by text */
    int32_t next_id;   /* for an added token that the vocabulary lacks */
    normalized_text normal;
} loader;

static status assign_id(loader *load, const char *text, int32_t *id, error *err)
{
    const json_t *known = json_member(load->added_ids, text);
    known = known ? known : json_member(load->vocab, text);
    /* The `tokenizers` library numbers new tokens itself, whatever ids the file gives them. */
    *id = known ? (int32_t)json_integer_value(known) : load->next_id++;
    if (json_object_set_new(load->added_ids, text, json_integer(*id)) != 0)
        return error_memory(err, "reading the added tokens");
    if (known)
        return OK;
    if (load->self->tokens.places[*id].length > 0)
        return error_set(err, ERR_INPUT, "the vocabulary's ids have gaps, so \"%.80s\" has no id",
                         text);
    return vocabulary_define(&load->self->tokens, *id, text, strlen(text), err);
}

/* A special token decodes to its very text, so that it can be written into a prompt again. */
static status record_token(tokenizer *self, const char *text, added_token token, error *err)
{
    const size_t length = strlen(text);
    self->added_mind_neighbours |= token.single_word || token.lstrip || token.rstrip;
    if (!(self->added_text[token.id] = arena_copy_text(&self->pool, text, length)))
        return error_memory(err, "reading the added tokens");
    if (self->tokens.marks_spaces && strstr(text, SPACE_MARK))
        TRY(self->is_special[token.id]
                ? vocabulary_define(&self->tokens, token.id, text, length, err)
                : vocabulary_define_unmarked(&self->tokens, token.id, text, err));
    return added_set_insert(&self->added_by_text, text, length, token, err);
}

/* `flags` is an entry of "added_tokens", or nullptr for a special token with no other flag. */
static status add_token(loader *load, const char *text, const json_t *flags, error *err)
{
    tokenizer *self = load->self;
    if (!text)
        return error_set(err, ERR_INPUT, "an added token has no content; replace the file");
    if (!text[0])
        return OK;
    added_token token = {
        .single_word = json_is_true(json_member(flags, "single_word")),
        .lstrip = json_is_true(json_member(flags, "lstrip")),
        .rstrip = json_is_true(json_member(flags, "rstrip")),
    };
    TRY(assign_id(load, text, &token.id, err));
    self->is_special[token.id] = !flags || json_is_true(json_member(flags, "special"));
    TRY(record_token(self, text, token, err));
    if (!json_is_true(json_member(flags, "normalized")))
        return added_set_insert(&self->added_raw, text, strlen(text), token, err);
    if (!normalize(&self->normal_form, text, strlen(text), false, &load->normal))
        return error_memory(err, "reading the added tokens");
    return added_set_insert(&self->added_normalized, load->normal.text, load->normal.length, token,
                            err);
}

static status read_added_tokens(loader *load, const json_t *listed, json_t *by_id, error *err)
{
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *entry = json_array_get(listed, i);
        TRY(add_token(load, json_string_value(json_member(entry, "content")), entry, err));
    }
    /* Some models list their newest tokens in tokenizer_config.json alone. */
    for (void *at = json_object_iter(by_id); at; at = json_object_iter_next(by_id, at)) {
        const json_t *entry = json_object_iter_value(at);
        const char *text = json_string_value(json_member(entry, "content"));
        if (!text || json_member(load->added_ids, text))
            continue;
        TRY(add_token(load, text, entry, err));
        if (tokenizer_find(load->self, text, strlen(text)) !=
            strtol(json_object_iter_key(at), nullptr, 10))
            return error_set(err, ERR_INPUT,
                             "tokenizer_config.json disagrees on the id of \"%.80s\"; take both "
                             "files from one model",
                             text);
    }
    return OK;
}

static status append_template_ids(tokenizer *self, const json_t *ids, buffer *side, error *err)
{
    if (!json_is_array(ids))
        return error_set(err, ERR_INPUT, "the post-processor uses a token that it does not define");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_int_t id = json_integer_value(json_array_get(ids, i));
        if (id < 0 || (size_t)id >= self->tokens.size)
            return error_set(err, ERR_INPUT, "the post-processor adds an id that is no token");
        buffer_append(side, &(int32_t){(int32_t)id}, sizeof(int32_t));
    }
    return side->failed ? error_memory(err, "reading the post-processor") : OK;
}

static status read_template_processing(tokenizer *self, const json_t *spec, error *err)
{
    if (self->leading_ids.size > 0 || self->trailing_ids.size > 0)
        return error_set(err, ERR_UNSUPPORTED, "only one TemplateProcessing is supported");
    const json_t *items = json_member(spec, "single");
    size_t texts = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *special = json_member(json_array_get(items, i), "SpecialToken");
        const char *name = json_string_value(json_member(special, "id"));
        if (!name) {
            texts++;
            continue;
        }
        const json_t *definition = json_member(json_member(spec, "special_tokens"), name);
        TRY(append_template_ids(self, json_member(definition, "ids"),
                                texts ? &self->trailing_ids : &self->leading_ids, err));
    }
    if (texts != 1)
        return error_set(err, ERR_UNSUPPORTED, "the post-processor must place the text once");
    return OK;
}

static status read_post_processor(tokenizer *self, const json_t *spec, error *err)
{
    const char *type = json_string_value(json_member(spec, "type"));
    type = type ? type : "(no type)";
    if (!spec || strcmp(type, "ByteLevel") == 0) /* changes offsets only */
        return OK;
    if (strcmp(type, "TemplateProcessing") == 0)
        return read_template_processing(self, spec, err);
    if (strcmp(type, "Sequence") != 0)
        return error_set(err, ERR_UNSUPPORTED, "the post-processor %s is not supported", type);
    const json_t *steps = json_member(spec, "processors");
    for (size_t i = 0; i < json_array_size(steps); i++)
        TRY(read_post_processor(self, json_array_get(steps, i), err));
    return OK;
}

static status read_pipeline(loader *load, error *err)
{
    tokenizer *self = load->self;
    const json_t *model = json_member(load->file, "model");
    const char *type = json_string_value(json_member(model, "type"));
    if (type && strcmp(type, "BPE") != 0)
        return error_set(err, ERR_UNSUPPORTED, "the %s model is not supported", type);
    const json_t *listed = json_member(load->file, "added_tokens");
    json_t *by_id = json_member(load->config, "added_tokens_decoder");
    load->vocab = json_member(model, "vocab");
    if (json_object_size(load->vocab) == 0)
        return error_set(err, ERR_INPUT, "model.vocab must map tokens to ids; replace the file");
    TRY(normalizer_read(&self->normal_form, json_member(load->file, "normalizer"), err));
    TRY(splitter_read(&self->words, json_member(load->file, "pre_tokenizer"),
                      self->normal_form.marks_spaces, err));
    self->tokens.marks_spaces = !self->words.is_byte_level;
    TRY(vocabulary_read(&self->tokens, load->vocab,
                        json_array_size(listed) + json_object_size(by_id), err));
    TRY(merge_table_read(&self->merges, model, &self->tokens, err));

    load->next_id = (int32_t)json_object_size(load->vocab);
    load->added_ids = json_object();
    self->is_special = arena_alloc(&self->pool, self->tokens.id_limit, sizeof(bool));
    self->added_text = arena_alloc(&self->pool, self->tokens.id_limit, sizeof(char *));
    if (!load->added_ids || !self->is_special || !self->added_text)
        return error_memory(err, "reading the added tokens");
    TRY(read_added_tokens(load, listed, by_id, err));
    return read_post_processor(self, json_member(load->file, "post_processor"), err);
}

/* As in transformers, special_tokens_map.json wins only in folders of the older layout. */
static const char *configured_name(const loader *load, special_role role)
{
    const json_t *current = json_object_get(load->config, special_role_key(role));
    const json_t *legacy = json_member(load->legacy_names, special_role_key(role));
    const bool is_old_layout = !json_member(load->config, "added_tokens_decoder");
    return configured_token_text(!current || (legacy && is_old_layout) ? legacy : current);
}

static status assign_role(loader *load, special_role role, const char *override, error *err)
{
    tokenizer *self = load->self;
    const char *text = override ? override : configured_name(load, role);
    self->role_ids[role] = TOKEN_NONE;
    if (!text)
        return OK;
    self->roles.text[role] = arena_copy_text(&self->pool, text, strlen(text));
    if (!self->roles.text[role])
        return error_memory(err, "reading the special tokens");
    if (!json_member(load->added_ids, text) && json_member(load->vocab, text))
        TRY(add_token(load, text, nullptr, err)); /* so that it is never split */
    self->role_ids[role] = tokenizer_find(self, text, strlen(text));
    if (override && self->role_ids[role] == TOKEN_NONE)
        return error_set(err, ERR_INPUT,
                         "special_tokens: the %s \"%.80s\" is not one of the model's tokens; name "
                         "one that is, or leave it out",
                         special_role_key(role), text);
    return OK;
}

static status load_files(loader *load, model_files files, const special_tokens *overrides,
                         error *err)
{
    TRY(read_optional_json(files, "tokenizer.json", &load->file, err));
    if (!load->file)
        return error_set(err, ERR_INPUT, "%s has no tokenizer.json; copy the model's own there",
                         files.place);
    TRY(read_optional_json(files, "tokenizer_config.json", &load->config, err));
    TRY(read_optional_json(files, "special_tokens_map.json", &load->legacy_names, err));
    const status st = read_pipeline(load, err);
    if (st == ERR_UNSUPPORTED)
        return error_context(err, st,
                             "%s/tokenizer.json cannot be used (choose a model with a byte-level "
                             "or SentencePiece BPE tokenizer, or train on rows of input_ids)",
                             files.place);
    if (st != OK)
        return error_context(err, st, "%s/tokenizer.json", files.place);
    for (special_role role = 0; role < SPECIAL_ROLE_COUNT; role++)
        TRY(assign_role(load, role, overrides ? overrides->text[role] : nullptr, err));
    return OK;
}

status tokenizer_open(model_files files, const special_tokens *overrides, tokenizer **out,
                      error *err)
{
    *out = nullptr;
    loader load = {.self = calloc(1, sizeof(tokenizer))};
    if (!load.self)
        return error_memory(err, "reading the tokenizer");
    const status st = load_files(&load, files, overrides, err);
    json_decref(load.file);
    json_decref(load.config);
    json_decref(load.legacy_names);
    json_decref(load.added_ids);
    normalized_free(&load.normal);
    if (st == OK)
        *out = load.self;
    else
        tokenizer_close(load.self);
    return st;
}

void tokenizer_close(tokenizer *self)
{
    if (!self)
        return;
    added_set_free(&self->added_by_text);
    added_set_free(&self->added_raw);
    added_set_free(&self->added_normalized);
    splitter_free(&self->words);
    merge_table_free(&self->merges);
    buffer_free(&self->leading_ids);
    buffer_free(&self->trailing_ids);
    vocabulary_free(&self->tokens);
    arena_free(&self->pool);
    free(self);
}

size_t tokenizer_vocab_size(const tokenizer *self)
{
    return self->tokens.size;
}

const special_tokens *tokenizer_special_tokens(const tokenizer *self)
{
    return &self->roles;
}

int32_t tokenizer_special_id(const tokenizer *self, special_role role)
{
    return self->role_ids[role];
}

int32_t tokenizer_find(const tokenizer *self, const char *text, size_t length)
{
    const int32_t id = added_set_find(&self->added_by_text, text, length);
    if (id != TOKEN_NONE)
        return id;
    return length == 1 ? self->merges.byte_ids[(unsigned char)text[0]]
                       : vocabulary_find(&self->tokens, text, length);
}

const char *tokenizer_token_bytes(const tokenizer *self, int32_t id, size_t *length)
{
    const bool is_token = id >= 0 && (size_t)id < self->tokens.size;
    const token_place place = is_token ? self->tokens.places[id] : (token_place){};
    *length = place.length;
    return self->tokens.bytes.data + place.offset;
}

bool tokenizer_adds_space(const tokenizer *self)
{
    return self->normal_form.prepends_space ||
           (self->words.has_metaspace && splitter_prefix(&self->words) != PREFIX_NEVER);
}

bool tokenizer_is_special(const tokenizer *self, int32_t id)
{
    return id >= 0 && (size_t)id < self->tokens.size && self->is_special[id];
}
