/* The rules of byte-pair encoding: which pairs of tokens join, and in what order. */
#ifndef VULKORA_TEXT_BPE_MERGES_H
#define VULKORA_TEXT_BPE_MERGES_H

#include "text/bpe/vocabulary.h"

typedef struct {
    int32_t left, right, joined; /* `left` is TOKEN_NONE in an empty slot */
    uint32_t rank;
} merge_rule;

typedef struct {
    const vocabulary *tokens;
    merge_rule *rules; /* a hash table, keyed on the pair */
    size_t rule_mask;
    int32_t byte_ids[256];
    int32_t unknown_id;   /* stands for what has no token; TOKEN_NONE drops that instead */
    bool covers_all_text; /* so `unknown_id` is never needed */
    bool fuse_unknown;    /* one unknown token for a run of them */
    bool whole_words;     /* a word that is a token needs no merging ("ignore_merges") */
    /* SentencePiece-style: whether a token can hold this byte and then a space. Where none can, a
     * space begins a new word. */
    bool joins_space[256];
} merge_table;

typedef struct {
    const char *text[2]; /* only the second has a terminator */
    size_t length[2];
} merge_parts;

/* A merge is spelled "left right" or ["left", "right"]. Returns false for anything else. */
bool split_merge(const json_t *merge, merge_parts *out);

/* Reads the "model" of a tokenizer.json. `tokens` must outlive the table. */
status merge_table_read(merge_table *self, const json_t *model, const vocabulary *tokens,
                        error *err);
void merge_table_free(merge_table *self);

/* The rule for this pair, or the empty slot where it belongs. */
static inline merge_rule *find_rule(const merge_table *self, int32_t left, int32_t right)
{
    const uint64_t hash = ((uint64_t)left << 24 ^ (uint64_t)right) * 0x9e3779b97f4a7c15u;
    for (size_t slot = hash >> 36;; slot++) {
        merge_rule *rule = &self->rules[slot & self->rule_mask];
        if (rule->left == TOKEN_NONE || (rule->left == left && rule->right == right))
            return rule;
    }
}

#endif
