/* The pre-tokenizer: a chain of regular expressions, each cutting the pieces of the one before.
 * The last one's pieces are words, and no token crosses a word's edge. */
#ifndef VULKORA_TEXT_BPE_SPLITTER_H
#define VULKORA_TEXT_BPE_SPLITTER_H

#include "base/buffer.h"
#include "text/tokenizer.h"

#include <jansson.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

constexpr int SPLITTER_MAX_STAGES = 16;

/* What becomes of the matches. */
typedef enum {
    SPLIT_ISOLATED,
    SPLIT_REMOVED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS,
} split_behavior;

/* Which pieces the caller first makes start with a space. */
typedef enum {
    PREFIX_NEVER,
    PREFIX_FIRST, /* the one at the very start of the text */
    PREFIX_ALWAYS,
} prefix_rule;

typedef struct {
    pcre2_code *pattern; /* nullptr keeps the piece whole */
    bool has_machine_code;
    split_behavior behavior;
    bool invert; /* what lies between the matches counts as the matches */
    prefix_rule prefix;
} split_stage;

typedef struct {
    split_stage stages[SPLITTER_MAX_STAGES];
    size_t stage_count;
    bool is_byte_level, has_metaspace; /* one of these is the last step, if there is either */
} splitter;

/* `spec` is the "pre_tokenizer" of a tokenizer.json. `spaces_are_marks` where the normalizer has
 * replaced them. */
status splitter_read(splitter *self, const json_t *spec, bool spaces_are_marks, error *err);
prefix_rule splitter_prefix(const splitter *self);
void splitter_free(splitter *self);

/* One thread's matching state. */
typedef struct {
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    buffer subject;
} split_scratch;

status split_scratch_init(split_scratch *self, error *err);
void split_scratch_free(split_scratch *self);

/* Fills `pieces` with the token_span of each piece of valid UTF-8. Some may be empty. */
status split_text(const split_stage *stage, split_scratch *scratch, const char *text, size_t length,
                  buffer *pieces, error *err);

#endif
