/* The byte-level pre-tokenizers that llama.cpp knows by name, as "tokenizer.ggml.pre". */
#ifndef VULKORA_TEXT_GGUF_PRE_TOKENIZERS_H
#define VULKORA_TEXT_GGUF_PRE_TOKENIZERS_H

#include "base/error.h"

#include <jansson.h>

constexpr int NAMED_SPLIT_PATTERNS = 3;

typedef struct {
    const char *name; /* the one that is written */
    const char *aliases[6];
    const char *patterns[NAMED_SPLIT_PATTERNS]; /* each cuts the pieces of the one before */
    bool whole_words;                           /* "ignore_merges" */
    bool adds_bos;                              /* where no key says */
} named_split;

/* nullptr for a name that the table lacks. */
const named_split *named_split_find(const char *name);

/* The "pre_tokenizer" of a tokenizer.json, or nullptr when memory runs out. */
json_t *named_split_to_json(const named_split *self);

/* The row that cuts text as `spec` does, and if possible also has these `whole_words`. `spec` is a
 * "pre_tokenizer" that splitter_read accepts. */
status named_split_match(const json_t *spec, bool whole_words, const named_split **out, error *err);

#endif
