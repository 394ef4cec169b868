/* Reads and checks a GGUF's lists: its tokens, their kinds, and their merges or scores. */
#ifndef VULKORA_TEXT_GGUF_TOKEN_LISTS_H
#define VULKORA_TEXT_GGUF_TOKEN_LISTS_H

#include "base/error.h"
#include "text/gguf/keys.h"

typedef struct {
    json_t *texts;          /* by id */
    json_t *vocab, *merges; /* as in tokenizer.json */
    token_kind *kinds;      /* by id */
    size_t count;
} token_lists;

/* Free `out` whatever the outcome. */
status token_lists_read(const json_t *metadata, bool has_scores, token_lists *out, error *err);
void token_lists_free(token_lists *self);

#endif
