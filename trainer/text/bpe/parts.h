/* What a tokenizer is made of, in the order in which text meets it. */
#ifndef VULKORA_TEXT_BPE_PARTS_H
#define VULKORA_TEXT_BPE_PARTS_H

#include "base/arena.h"
#include "text/bpe/added_tokens.h"
#include "text/bpe/merges.h"
#include "text/bpe/normalizer.h"
#include "text/bpe/splitter.h"

struct tokenizer {
    added_set added_raw; /* found before normalization */
    normalizer normal_form;
    added_set added_normalized;
    splitter words;
    merge_table merges;
    buffer leading_ids, trailing_ids; /* int32_t: what the post-processor adds */

    vocabulary tokens;
    bool *is_special;           /* [tokens.id_limit] */
    const char **added_text;    /* [tokens.id_limit]: as in the file, or nullptr if not added */
    added_set added_by_text;    /* all of them, by that text */
    bool added_mind_neighbours; /* some are lstrip, rstrip or single_word */
    special_tokens roles;
    int32_t role_ids[SPECIAL_ROLE_COUNT];
    arena pool;
};

#endif
