/* Byte-pair encoding of one word: start from its bytes or characters, and join the best-ranked pair
 * of neighbours, the leftmost first, until no pair has a rule. The time is linear in the word's
 * length, unless the rules make tokens depend on distant bytes; it is then O(n log^2 n). */
#ifndef VULKORA_TEXT_BPE_WORD_H
#define VULKORA_TEXT_BPE_WORD_H

#include "text/bpe/merges.h"

typedef struct {
    int32_t id;
    token_span span;        /* within the word */
    int32_t previous, next; /* used while merging */
} word_token;

typedef struct {
    buffer symbols, queue, stitched;
    word_token whole;
} merge_scratch;

/* The word's tokens, which live in `scratch`, or nullptr when memory runs out. */
const word_token *merge_word(const merge_table *self, merge_scratch *scratch, const char *word,
                             size_t length, size_t *count);
void merge_scratch_free(merge_scratch *scratch);

#endif
