#include "text/gguf/scores.h"

#include "base/buffer.h"
#include "text/bpe/merges.h"
#include "text/utf8.h"

#include <stdlib.h>

/* Cutting a token takes time quadratic in its length. Real ones have at most a few dozen bytes. */
constexpr size_t LONGEST_MERGED_BYTES = 1024;

typedef struct {
    double score;
    uint32_t left_bytes, right_bytes;
    int32_t left, right, joined;
} scored_pair;

/* SentencePiece breaks ties, as among Llama's runs of spaces, by joining the leftmost pair. Ranking
 * longer left parts first has that effect: a token that has begun to grow keeps growing. */
static int compare_pairs(const void *first, const void *second)
{
    const scored_pair *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    if (a->left_bytes != b->left_bytes)
        return a->left_bytes > b->left_bytes ? -1 : 1;
    if (a->right_bytes != b->right_bytes)
        return a->right_bytes > b->right_bytes ? -1 : 1;
    return a->joined - b->joined;
}

static void list_cuts(const json_t *token, int32_t id, double score, const json_t *vocab,
                      buffer *pairs)
{
    const char *text = json_string_value(token);
    const size_t length = json_string_length(token);
    size_t cut = 0;
    for (utf8_next(text, &cut); cut < length; utf8_next(text, &cut)) {
        const int32_t left = spelled_id(vocab, text, cut);
        const int32_t right =
            left == TOKEN_NONE ? TOKEN_NONE : spelled_id(vocab, text + cut, length - cut);
        const scored_pair pair = {score, (uint32_t)cut, (uint32_t)(length - cut), left, right, id};
        if (right != TOKEN_NONE)
            buffer_append(pairs, &pair, sizeof pair);
    }
}

status merges_from_scores(const json_t *tokens, const json_t *vocab, const json_t *scores,
                          json_t *merges, error *err)
{
    buffer found = {};
    for (size_t id = 0; id < json_array_size(tokens); id++) {
        const json_t *token = json_array_get(tokens, id);
        if (json_string_length(token) > LONGEST_MERGED_BYTES) {
            buffer_free(&found);
            return error_set(err, ERR_UNSUPPORTED, "token %zu is longer than %zu bytes", id,
                             LONGEST_MERGED_BYTES);
        }
        list_cuts(token, (int32_t)id, json_number_value(json_array_get(scores, id)), vocab, &found);
    }
    scored_pair *pairs = (scored_pair *)found.data;
    const size_t count = found.size / sizeof *pairs;
    if (count > 0)
        qsort(pairs, count, sizeof *pairs, compare_pairs);
    int failed = found.failed;
    for (size_t i = 0; i < count && !failed; i++)
        failed =
            json_array_append_new(merges, json_pack("[OO]", json_array_get(tokens, pairs[i].left),
                                                    json_array_get(tokens, pairs[i].right)));
    buffer_free(&found);
    return failed ? error_memory(err, "ranking the tokens") : OK;
}

status scores_from_merges(const json_t *merges, const json_t *vocab, size_t count, json_t *scores,
                          error *err)
{
    const double worst = -(double)json_array_size(merges);
    int failed = 0;
    for (size_t id = 0; id < count && !failed; id++)
        failed = json_array_append_new(scores, json_real(worst));
    buffer joined = {};
    for (size_t rank = json_array_size(merges); rank-- > 0;) {
        merge_parts parts;
        if (!split_merge(json_array_get(merges, rank), &parts))
            continue;
        buffer_truncate(&joined, 0);
        buffer_append(&joined, parts.text[0], parts.length[0]);
        buffer_append(&joined, parts.text[1], parts.length[1]);
        const int32_t id = spelled_id(vocab, buffer_text(&joined), joined.size);
        json_real_set(json_array_get(scores, (size_t)id), -(double)rank);
    }
    failed |= joined.failed;
    buffer_free(&joined);
    return failed ? error_memory(err, "scoring the tokens") : OK;
}
