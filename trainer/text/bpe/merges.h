/* Byte-pair encoding of one word: start from its bytes, and join the best-ranked pair of
 * neighbours, the leftmost first, until no pair has a rule. O(n log n) in the word's length. */
#ifndef VULKORA_TEXT_BPE_MERGES_H
#define VULKORA_TEXT_BPE_MERGES_H

#include "text/bpe/vocabulary.h"

typedef struct merge_rule merge_rule;

typedef struct {
    const vocabulary *tokens;
    merge_rule *rules; /* a hash table, keyed on the pair */
    size_t rule_mask;
    int32_t byte_ids[256];
    int32_t unknown_id; /* stands for a byte that has no token; TOKEN_NONE drops such bytes */
    bool fuse_unknown;  /* one unknown token for a run of them */
    bool whole_words;   /* a word that is a token needs no merging ("ignore_merges") */
} merge_table;

/* Reads the "model" of a tokenizer.json. `tokens` must outlive the table. */
status merge_table_read(merge_table *self, const json_t *model, const vocabulary *tokens,
                        error *err);
void merge_table_free(merge_table *self);

typedef struct {
    int32_t id;
    token_span span;        /* within the word */
    int32_t previous, next; /* used while merging */
} word_token;

typedef struct {
    buffer symbols, queue;
} merge_scratch;

/* The word's tokens, which live in `scratch`, or NULL when memory runs out. */
const word_token *merge_word(const merge_table *self, merge_scratch *scratch, const char *word,
                             size_t length, size_t *count);
void merge_scratch_free(merge_scratch *scratch);

#endif
