#include "text/bpe/merges.h"

#include "base/json.h"
#include "base/numbers.h"

#include <stdlib.h>

struct merge_rule {
    int32_t left, right, joined; /* `left` is TOKEN_NONE in an empty slot */
    uint32_t rank;
};

/* The rule for this pair, or the empty slot where it belongs. */
static merge_rule *find_rule(const merge_table *self, int32_t left, int32_t right)
{
    const uint64_t hash = ((uint64_t)left << 24 ^ (uint64_t)right) * 0x9e3779b97f4a7c15u;
    for (size_t slot = hash >> 36;; slot++) {
        merge_rule *rule = &self->rules[slot & self->rule_mask];
        if (rule->left == TOKEN_NONE || (rule->left == left && rule->right == right))
            return rule;
    }
}

/* A merge is spelled "left right" or ["left", "right"]. */
static bool split_merge(const json_t *merge, const char *parts[2], size_t lengths[2])
{
    if (json_is_string(merge)) {
        parts[0] = json_string_value(merge);
        const char *space = strchr(parts[0], ' ');
        if (!space)
            return false;
        parts[1] = space + 1;
        lengths[0] = (size_t)(space - parts[0]);
        lengths[1] = json_string_length(merge) - lengths[0] - 1;
        return true;
    }
    for (size_t i = 0; i < 2; i++) {
        parts[i] = json_string_value(json_array_get(merge, i));
        lengths[i] = json_string_length(json_array_get(merge, i));
    }
    return parts[0] && parts[1] && json_array_size(merge) == 2;
}

static status read_rule(merge_table *self, const json_t *merge, size_t rank, buffer *bytes,
                        error *err)
{
    const char *parts[2];
    size_t lengths[2];
    if (!split_merge(merge, parts, lengths))
        return error_set(err, ERR_INPUT, "merge %zu is not a pair; replace the file", rank + 1);
    buffer_truncate(bytes, 0);
    bool reachable = append_unspelled(bytes, parts[0], lengths[0]);
    const size_t cut = bytes->size;
    reachable = reachable && append_unspelled(bytes, parts[1], lengths[1]);
    if (!reachable) /* no word holds these characters */
        return bytes->failed ? error_memory(err, "reading the merges") : OK;

    const merge_rule rule = {
        .left = vocabulary_find(self->tokens, bytes->data, cut),
        .right = vocabulary_find(self->tokens, bytes->data + cut, bytes->size - cut),
        .joined = vocabulary_find(self->tokens, bytes->data, bytes->size),
        .rank = (uint32_t)rank,
    };
    if (rule.left == TOKEN_NONE || rule.right == TOKEN_NONE || rule.joined == TOKEN_NONE)
        return error_set(err, ERR_INPUT,
                         "merge %zu needs a token that the vocabulary lacks; replace the file",
                         rank + 1);
    *find_rule(self, rule.left, rule.right) = rule;
    return OK;
}

static status read_rules(merge_table *self, const json_t *merges, error *err)
{
    if (!json_is_array(merges))
        return error_set(err, ERR_INPUT, "model.merges must be a list; replace the file");
    size_t slots = 2;
    while (slots < 2 * json_array_size(merges))
        slots *= 2;
    self->rules = malloc(slots * sizeof *self->rules);
    if (!self->rules)
        return error_memory(err, "reading the merges");
    memset(self->rules, 0xff, slots * sizeof *self->rules); /* TOKEN_NONE */
    self->rule_mask = slots - 1;

    buffer bytes = {0};
    status st = OK;
    for (size_t rank = 0; st == OK && rank < json_array_size(merges); rank++)
        st = read_rule(self, json_array_get(merges, rank), rank, &bytes, err);
    buffer_free(&bytes);
    return st;
}

static status read_byte_ids(merge_table *self, const json_t *model, error *err)
{
    bool complete = true;
    for (int byte = 0; byte < 256; byte++) {
        self->byte_ids[byte] = vocabulary_find(self->tokens, &(char){(char)byte}, 1);
        complete = complete && self->byte_ids[byte] != TOKEN_NONE;
    }
    self->unknown_id = TOKEN_NONE;
    if (complete)
        return OK;
    if (json_is_true(json_member(model, "byte_fallback")))
        return error_set(err, ERR_UNSUPPORTED, "model.byte_fallback is not supported");
    const char *unknown = json_string_value(json_member(model, "unk_token"));
    if (!unknown)
        return OK;
    const json_t *id = json_member(json_member(model, "vocab"), unknown);
    if (!id)
        return error_set(err, ERR_INPUT, "the vocabulary lacks model.unk_token; replace the file");
    self->unknown_id = (int32_t)json_integer_value(id);
    return OK;
}

status merge_table_read(merge_table *self, const json_t *model, const vocabulary *tokens,
                        error *err)
{
    if (json_number_value(json_member(model, "dropout")) != 0)
        return error_set(err, ERR_UNSUPPORTED, "model.dropout is not supported; set it to null");
    if (json_string_length(json_member(model, "continuing_subword_prefix")) > 0 ||
        json_string_length(json_member(model, "end_of_word_suffix")) > 0)
        return error_set(err, ERR_UNSUPPORTED, "subword prefixes and suffixes are not supported");
    self->tokens = tokens;
    self->fuse_unknown = json_is_true(json_member(model, "fuse_unk"));
    self->whole_words = json_is_true(json_member(model, "ignore_merges"));
    TRY(read_byte_ids(self, model, err));
    return read_rules(self, json_member(model, "merges"), err);
}

void merge_table_free(merge_table *self)
{
    free(self->rules);
}

/* A pair that had a rule when it was queued. */
typedef struct {
    uint64_t order; /* the rank, then the index of the left symbol */
    int32_t joined;
} candidate;

/* A word being merged: a linked list of symbols, and a binary min-heap of candidates. */
typedef struct {
    const merge_table *table;
    word_token *symbols;
    candidate *heap;
    size_t queued;
} merging;

static void queue_pair(merging *word, int32_t left)
{
    if (left < 0 || word->symbols[left].next < 0)
        return;
    const word_token *symbol = &word->symbols[left];
    const merge_rule *rule = find_rule(word->table, symbol->id, word->symbols[symbol->next].id);
    if (rule->left == TOKEN_NONE)
        return;
    const candidate entry = {(uint64_t)rule->rank << 32 | (uint32_t)left, rule->joined};
    size_t at = word->queued++;
    for (; at > 0 && word->heap[(at - 1) / 2].order > entry.order; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = entry;
}

static candidate take_best(merging *word)
{
    const candidate best = word->heap[0];
    const candidate last = word->heap[--word->queued];
    size_t at = 0;
    for (size_t child = 1; child < word->queued; at = child, child = 2 * at + 1) {
        child += word->heap[child + 1].order < word->heap[child].order; /* may read `last` */
        if (word->heap[child].order >= last.order)
            break;
        word->heap[at] = word->heap[child];
    }
    word->heap[at] = last;
    return best;
}

/* Joins the pair, unless an earlier merge has changed it. */
static void apply(merging *word, candidate pair)
{
    const int32_t index = (int32_t)(pair.order & UINT32_MAX);
    word_token *left = &word->symbols[index];
    if (left->id == TOKEN_NONE || left->next < 0)
        return;
    word_token *right = &word->symbols[left->next];
    if (find_rule(word->table, left->id, right->id)->joined != pair.joined)
        return;
    left->id = pair.joined;
    left->span.end = right->span.end;
    left->next = right->next;
    right->id = TOKEN_NONE;
    if (left->next >= 0)
        word->symbols[left->next].previous = index;
    queue_pair(word, left->previous);
    queue_pair(word, index);
}

static int32_t list_bytes(const merge_table *self, const char *word, size_t length,
                          word_token *symbols)
{
    int32_t count = 0;
    bool after_unknown = false;
    for (uint32_t at = 0; at < length; at++) {
        const int32_t known = self->byte_ids[(unsigned char)word[at]];
        const int32_t id = known != TOKEN_NONE ? known : self->unknown_id;
        if (id == TOKEN_NONE)
            continue;
        if (known == TOKEN_NONE && after_unknown && self->fuse_unknown) {
            symbols[count - 1].span.end = at + 1;
            continue;
        }
        symbols[count] = (word_token){id, {at, at + 1}, count - 1, count + 1};
        count++;
        after_unknown = known == TOKEN_NONE;
    }
    if (count > 0)
        symbols[count - 1].next = -1;
    return count;
}

const word_token *merge_word(const merge_table *self, merge_scratch *scratch, const char *word,
                             size_t length, size_t *count)
{
    buffer_truncate(&scratch->symbols, 0);
    buffer_truncate(&scratch->queue, 0);
    merging state = {
        .table = self,
        .symbols = buffer_grow(&scratch->symbols, length * sizeof(word_token)),
        /* Each merge takes one candidate and adds at most two. */
        .heap = buffer_grow(&scratch->queue, 2 * length * sizeof(candidate)),
    };
    if (!state.symbols || !state.heap)
        return NULL;
    const int32_t whole =
        self->whole_words ? vocabulary_find(self->tokens, word, length) : TOKEN_NONE;
    if (whole != TOKEN_NONE) {
        state.symbols[0] = (word_token){.id = whole, .span = {0, (uint32_t)length}};
        *count = 1;
        return state.symbols;
    }

    const int32_t listed = list_bytes(self, word, length, state.symbols);
    for (int32_t i = 0; i < listed; i++)
        queue_pair(&state, i);
    while (state.queued > 0)
        apply(&state, take_best(&state));
    *count = 0;
    for (int32_t i = 0; i < listed; i++)
        if (state.symbols[i].id != TOKEN_NONE)
            state.symbols[(*count)++] = state.symbols[i];
    return state.symbols;
}

void merge_scratch_free(merge_scratch *scratch)
{
    buffer_free(&scratch->symbols);
    buffer_free(&scratch->queue);
}
