/* SentencePiece joins the two neighbours that make the token with the best score. A tokenizer.json
 * says the same as a list of merges: every way to cut every token into two, best token first. */
#ifndef VULKORA_TEXT_GGUF_SCORES_H
#define VULKORA_TEXT_GGUF_SCORES_H

#include "base/error.h"

#include <jansson.h>

/* `tokens` lists UTF-8 texts by id, and `vocab` maps them back. `scores` lists numbers by id, or is
 * nullptr where all are equal. Appends [left, right] pairs to `merges`. */
status merges_from_scores(const json_t *tokens, const json_t *vocab, const json_t *scores,
                          json_t *merges, error *err);

/* Appends `count` scores that put the tokens in the order in which `merges` first makes them.
 * merge_table_read must have accepted the merges. */
status scores_from_merges(const json_t *merges, const json_t *vocab, size_t count, json_t *scores,
                          error *err);

#endif
