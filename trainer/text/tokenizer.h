/* A model's BPE tokenizer, byte-level or SentencePiece-style, read from its tokenizer.json. The ids
 * equal those of the `tokenizers` library. A tokenizer never changes once open, so threads may
 * share it; each thread encodes through its own token_encoder. */
#ifndef VULKORA_TEXT_TOKENIZER_H
#define VULKORA_TEXT_TOKENIZER_H

#include "base/error.h"
#include "text/model_files.h"
#include "text/special_tokens.h"

#include <stddef.h>
#include <stdint.h>

constexpr int TOKEN_NONE = -1;

/* The most text that one call encodes. */
constexpr size_t TOKENIZER_MAX_TEXT_BYTES = (size_t)1 << 30;

typedef struct tokenizer tokenizer;

/* Reads tokenizer.json, and the special tokens' names from tokenizer_config.json and
 * special_tokens_map.json where they exist. `overrides` may be nullptr; each name that it sets
 * replaces the model's, and must be a token that the model already has. */
status tokenizer_open(model_files files, const special_tokens *overrides, tokenizer **out,
                      error *err);
void tokenizer_close(tokenizer *self);

/* One more than the largest id. A model's embedding may have more rows. */
size_t tokenizer_vocab_size(const tokenizer *self);

/* The names in use, overrides applied. They live as long as the tokenizer. */
const special_tokens *tokenizer_special_tokens(const tokenizer *self);
/* The id of SPECIAL_BOS, SPECIAL_EOS and so on, or TOKEN_NONE where the model names none. */
int32_t tokenizer_special_id(const tokenizer *self, special_role role);

/* The token that decodes to exactly these bytes, such as "<|im_end|>" or " the", or TOKEN_NONE. */
int32_t tokenizer_find(const tokenizer *self, const char *text, size_t length);

/* What a token decodes to, which may be part of a UTF-8 character (see utf8.h). The bytes live as
 * long as the tokenizer and have no terminator. An id that is no token decodes to nothing. */
const char *tokenizer_token_bytes(const tokenizer *self, int32_t id, size_t *length);

/* Whether encoding puts a space before a text, as Llama 2's tokenizer does. Decoding a text that
 * stands alone, such as an answer in a chat, should then drop one leading space. */
bool tokenizer_adds_space(const tokenizer *self);

/* Whether this is a control token, which decoded text usually leaves out. */
bool tokenizer_is_special(const tokenizer *self, int32_t id);

/* One thread's scratch memory and cache of words. The tokenizer must outlive it. */
typedef struct token_encoder token_encoder;

status token_encoder_create(const tokenizer *source, token_encoder **out, error *err);
void token_encoder_free(token_encoder *self);

enum {
    /* Surround the text as the post-processor says, typically with BOS. For plain text only:
     * rendered chat already holds its special tokens. */
    ENCODE_ADD_SPECIAL = 1,
    ENCODE_SPANS = 2, /* fill token_list.spans */
    /* The text follows that of this encoder's last call. No token reaches across the two, but a
     * space is added or stripped between them only where it would be in the whole. */
    ENCODE_CONTINUE = 4,
};

/* The bytes [start, end) of the input that a token came from. Neither bound ever decreases along
 * a list. Tokens that came from one stretch of normalized text all cover the whole stretch, and
 * those that come from no text, such as BOS or an added space alone, are empty. */
typedef struct {
    uint32_t start, end;
} token_span;

/* Borrowed from the encoder, until its next call. */
typedef struct {
    const int32_t *ids;
    const token_span *spans; /* nullptr without ENCODE_SPANS */
    size_t count;
} token_list;

/* Added tokens such as "<|im_end|>" are recognized wherever they stand in the text. Fails on
 * invalid UTF-8. */
status token_encode(token_encoder *self, const char *text, size_t length, unsigned flags,
                    token_list *out, error *err);

#endif
