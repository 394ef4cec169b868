/* A GGUF's keys to tokenizer.json and tokenizer_config.json. Absent keys get llama.cpp's defaults.
 */
#include "base/json.h"
#include "text/bpe/vocabulary.h"
#include "text/gguf/pre_tokenizers.h"
#include "text/gguf/templates.h"
#include "text/gguf/token_lists.h"
#include "text/gguf_tokenizer.h"

#include <string.h>

#define MAKING "making the tokenizer"
#define REMEDY "train from the model's safetensors instead"

typedef struct {
    const json_t *metadata;
    const named_split *split; /* nullptr for SentencePiece */
    token_lists tokens;
    int32_t roles[ROLE_COUNT];
    json_t *file, *config;
} maker;

/* Takes over `members`, which is nullptr if memory ran out. */
static status add_members(json_t *object, json_t *members, error *err)
{
    return json_object_update_new(object, members) != 0 ? error_memory(err, MAKING) : OK;
}

/* `*flag` holds the default. */
static status read_flag(const maker *self, const char *key, bool *flag, error *err)
{
    const json_t *value = json_object_get(self->metadata, key);
    if (value && !json_is_boolean(value))
        return error_set(err, ERR_INPUT, "%s must be true or false; replace the file", key);
    *flag = value ? json_is_true(value) : *flag;
    return OK;
}

static status read_family(maker *self, error *err)
{
    const char *model = json_string_value(json_member(self->metadata, GGML_KEY("model")));
    const char *pre = json_string_value(json_member(self->metadata, GGML_KEY("pre")));
    if (!model)
        return error_set(err, ERR_INPUT, GGML_KEY("model") " names no tokenizer; " REMEDY);
    if (strcmp(model, "llama") == 0)
        return OK;
    if (strcmp(model, "gpt2") != 0)
        return error_set(err, ERR_UNSUPPORTED,
                         GGML_KEY("model") " is \"%.80s\", and only gpt2 (byte-level BPE) and "
                                           "llama (SentencePiece) are supported; " REMEDY,
                         model);
    if (!pre)
        return error_set(err, ERR_UNSUPPORTED,
                         GGML_KEY("pre") " is missing, so how the model splits words is unknown; "
                                         "use a newer conversion, or " REMEDY);
    self->split = named_split_find(pre);
    if (!self->split)
        return error_set(err, ERR_UNSUPPORTED,
                         GGML_KEY("pre") " is \"%.80s\", which is not supported; " REMEDY, pre);
    return OK;
}

static json_t *role_text(const maker *self, gguf_role role)
{
    return json_array_get(self->tokens.texts, (size_t)self->roles[role]);
}

static bool is_matched_whole(token_kind kind)
{
    return kind == KIND_CONTROL || kind == KIND_UNKNOWN || kind == KIND_USER_DEFINED;
}

static status read_role(maker *self, gguf_role role, error *err)
{
    static const int32_t sentencepiece_ids[] = {[ROLE_UNK] = 0, [ROLE_BOS] = 1, [ROLE_EOS] = 2};
    const json_t *given = json_object_get(self->metadata, GGUF_ROLES[role].id_key);
    json_int_t id = self->split || role > ROLE_UNK ? TOKEN_NONE : sentencepiece_ids[role];
    /* Some converters write -1 for "none", with or without a sign. */
    if (given && json_integer_value(given) != -1 && json_integer_value(given) != UINT32_MAX) {
        id = json_integer_value(given);
        if (!json_is_integer(given) || id < 0 || (size_t)id >= self->tokens.count)
            return error_set(err, ERR_INPUT, "%s must be an id below %zu; replace the file",
                             GGUF_ROLES[role].id_key, self->tokens.count);
    }
    self->roles[role] = (int32_t)id;
    json_t *text = role_text(self, role);
    /* A named token is never split, so ordinary ones are named only where templates need them. */
    if (!text || (role > ROLE_EOS && !is_matched_whole(self->tokens.kinds[id])))
        return OK;
    return add_members(self->config, json_pack("{sO}", GGUF_ROLES[role].name_key, text), err);
}

static status add_added_tokens(maker *self, error *err)
{
    const bool is_phi3 = is_named_phi3(self->metadata);
    TRY(add_members(self->file, json_pack("{s[]}", "added_tokens"), err));
    for (size_t id = 0; id < self->tokens.count; id++) {
        const token_kind kind = self->tokens.kinds[id];
        if (!is_matched_whole(kind))
            continue;
        const char *text = json_string_value(json_array_get(self->tokens.texts, id));
        const bool rstrip = is_phi3 && strcmp(text, "<unk>") != 0 && strcmp(text, "<s>") != 0 &&
                            strcmp(text, "<|endoftext|>") != 0;
        json_t *entry = json_pack("{si ss sb sb sb sb sb}", "id", (int)id, "content", text,
                                  "single_word", false, "lstrip", false, "rstrip", rstrip,
                                  "normalized", false, "special", kind != KIND_USER_DEFINED);
        if (json_array_append_new(json_member(self->file, "added_tokens"), entry) != 0)
            return error_memory(err, MAKING);
    }
    return OK;
}

static status add_byte_level_steps(maker *self, error *err)
{
    return add_members(self->file,
                       json_pack("{so s{ss sb sb sb}}",

                                 "pre_tokenizer", named_split_to_json(self->split), "decoder",
                                 "type", "ByteLevel", "add_prefix_space", false, "trim_offsets",
                                 false, "use_regex", false),
                       err);
}

static json_t *replacing(const char *text, const char *replacement)
{
    return json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String", text, "content",
                     replacement);
}

/* Like llama.cpp, the Prepend normalizer puts a space before each stretch between added tokens. */
static status add_sentencepiece_steps(maker *self, error *err)
{
    bool adds_space = true;
    TRY(read_flag(self, GGML_KEY("add_space_prefix"), &adds_space, err));
    const char *scheme =
        json_string_value(json_member(self->metadata, GGML_KEY("metaspace.prepend_scheme")));
    json_t *steps;
    if (!adds_space)
        steps = json_pack("{so sn}", "normalizer", replacing(" ", SPACE_MARK), "pre_tokenizer");
    else if (scheme && strcmp(scheme, "first") == 0)
        steps = json_pack("{sn s{ss ss ss sb}}", "normalizer", "pre_tokenizer", "type", "Metaspace",
                          "replacement", SPACE_MARK, "prepend_scheme", "first", "split", false);
    else
        steps = json_pack("{s{ss s[{ss ss} o]} sn}", "normalizer", "type", "Sequence",
                          "normalizers", "type", "Prepend", "prepend", SPACE_MARK,
                          replacing(" ", SPACE_MARK), "pre_tokenizer");
    TRY(add_members(self->file, steps, err));
    return add_members(self->file,
                       json_pack("{s{ss s[o {ss} {ss} {ss ss si si}]}}", "decoder", "type",
                                 "Sequence", "decoders", replacing(SPACE_MARK, " "), "type",
                                 "ByteFallback", "type", "Fuse", "type", "Strip", "content", " ",
                                 "start", adds_space, "stop", 0),
                       err);
}

/* `*item` becomes an item of a template, or stays nullptr if the token is not added. */
static status place_token(const maker *self, gguf_role role, json_t *definitions, json_t **item,
                          error *err)
{
    const char *key = role == ROLE_BOS ? GGML_KEY("add_bos_token") : GGML_KEY("add_eos_token");
    bool is_added = role == ROLE_BOS && (!self->split || self->split->adds_bos);
    TRY(read_flag(self, key, &is_added, err));
    if (!is_added)
        return OK;
    const char *text = json_string_value(role_text(self, role));
    if (!text)
        return error_set(err, ERR_INPUT, "%s is missing, but each text needs it; replace the file",
                         GGUF_ROLES[role].id_key);
    *item = json_pack("{s{ss si}}", "SpecialToken", "id", text, "type_id", 0);
    if (!*item)
        return error_memory(err, MAKING);
    return add_members(
        definitions,
        json_pack("{s{ss s[i] s[s]}}", text, "id", text, "ids", self->roles[role], "tokens", text),
        err);
}

static status add_post_processor(maker *self, error *err)
{
    json_t *definitions = json_object(), *bos = nullptr, *eos = nullptr;
    status st = place_token(self, ROLE_BOS, definitions, &bos, err);
    if (st == OK)
        st = place_token(self, ROLE_EOS, definitions, &eos, err);
    if (st == OK) {
        json_t *single =
            json_pack("[O* {s{ss si}} O*]", bos, "Sequence", "id", "A", "type_id", 0, eos);
        json_t *pair = json_pack("[O* {s{ss si}} O* O* {s{ss si}} O*]", bos, "Sequence", "id", "A",
                                 "type_id", 0, eos, bos, "Sequence", "id", "B", "type_id", 0, eos);
        st = add_members(self->file,
                         json_pack("{s{ss so so sO}}", "post_processor", "type",
                                   "TemplateProcessing", "single", single, "pair", pair,
                                   "special_tokens", definitions),
                         err);
    }
    json_decref(definitions);
    json_decref(bos);
    json_decref(eos);
    return st;
}

static status add_model(maker *self, error *err)
{
    const token_lists *tokens = &self->tokens;
    json_t *unknown = self->split ? nullptr : role_text(self, ROLE_UNK);
    const bool has_bytes = !self->split && json_member(tokens->vocab, "<0x80>");
    return add_members(self->file,
                       json_pack("{s{ss sO? sb sb sb sO sO}}", "model", "type", "BPE", "unk_token",
                                 unknown, "fuse_unk", !self->split, "byte_fallback", has_bytes,
                                 "ignore_merges", self->split && self->split->whole_words, "vocab",
                                 tokens->vocab, "merges", tokens->merges),
                       err);
}

static status make_files(maker *self, json_t *files, error *err)
{
    TRY(read_family(self, err));
    TRY(token_lists_read(self->metadata, !self->split, &self->tokens, err));
    for (gguf_role role = 0; role < ROLE_COUNT; role++)
        TRY(read_role(self, role, err));
    TRY(add_added_tokens(self, err));
    TRY(self->split ? add_byte_level_steps(self, err) : add_sentencepiece_steps(self, err));
    TRY(add_post_processor(self, err));
    TRY(add_model(self, err));
    TRY(templates_from_gguf(self->metadata, self->config, err));
    return add_members(
        files,
        json_pack("{sO sO}", "tokenizer.json", self->file, "tokenizer_config.json", self->config),
        err);
}

status tokenizer_files_from_gguf(const json_t *metadata, json_t *files, error *err)
{
    maker self = {
        .metadata = metadata,
        .file = json_pack("{ss}", "version", "1.0"),
        /* With this class, transformers follows tokenizer.json and builds nothing of its own. */
        .config = json_pack("{ss sb}", "tokenizer_class", "PreTrainedTokenizerFast",
                            "clean_up_tokenization_spaces", false),
    };
    const status st = make_files(&self, files, err);
    token_lists_free(&self.tokens);
    json_decref(self.file);
    json_decref(self.config);
    return st;
}
