#include "text/bpe/word.h"

#include "base/numbers.h"
#include "text/utf8.h"

constexpr int FIRST_WINDOW_BYTES = 256;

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

/* The token of the character that begins `text`, or else of its first byte. A window may begin or
 * end within a character. */
static int32_t find_character(const merge_table *self, const char *text, size_t length,
                              uint32_t *size)
{
    const size_t announced = utf8_announced_length((unsigned char)text[0]);
    if (announced > 1 && announced <= length) {
        const int32_t id = starts_with_mark(text, length)
                               ? self->byte_ids[' ']
                               : vocabulary_find(self->tokens, text, announced);
        if (id != TOKEN_NONE || !self->covers_all_text) {
            *size = (uint32_t)announced;
            return id;
        }
    }
    return self->byte_ids[(unsigned char)text[0]];
}

static int32_t list_symbols(const merge_table *self, const char *word, size_t length,
                            word_token *symbols)
{
    int32_t count = 0;
    bool after_unknown = false;
    const bool by_characters = self->tokens->marks_spaces;
    for (uint32_t at = 0, size; at < length; at += size) {
        size = 1;
        const int32_t known = by_characters ? find_character(self, word + at, length - at, &size)
                                            : self->byte_ids[(unsigned char)word[at]];
        const int32_t id = known != TOKEN_NONE ? known : self->unknown_id;
        if (id == TOKEN_NONE)
            continue;
        if (known == TOKEN_NONE && after_unknown && self->fuse_unknown) {
            symbols[count - 1].span.end = at + size;
            continue;
        }
        symbols[count] = (word_token){id, {at, at + size}, count - 1, count + 1};
        count++;
        after_unknown = known == TOKEN_NONE;
    }
    if (count > 0)
        symbols[count - 1].next = -1;
    return count;
}

/* Merges all of the text at once, into scratch->symbols. */
static word_token *merge_window(const merge_table *self, merge_scratch *scratch, const char *text,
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
        return nullptr;
    const int32_t listed = list_symbols(self, text, length, state.symbols);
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

/* Merges a long word window by window, into scratch->stitched. That is exact, since tokens are a
 * word's encoding just when each two neighbours are the encoding of their own bytes. Each window
 * starts at the last token kept, and must give that token again. Returns false where one does not,
 * or where memory runs out. */
static bool stitch_windows(const merge_table *self, merge_scratch *scratch, const char *word,
                           size_t length, size_t window)
{
    buffer_truncate(&scratch->stitched, 0);
    word_token last = {.id = TOKEN_NONE};
    for (bool finished = false; !finished;) {
        const uint32_t start = last.span.start;
        finished = start + window >= length;
        size_t count, kept = last.id != TOKEN_NONE;
        const word_token *tokens =
            merge_window(self, scratch, word + start, MIN(window, length - start), &count);
        if (!tokens ||
            (kept && (tokens->id != last.id || start + tokens->span.end != last.span.end)))
            return false;
        /* What follows a window may change its last tokens. */
        const size_t trusted = finished ? window : window - window / 8;
        for (; kept < count && tokens[kept].span.end <= trusted; kept++) {
            last.id = tokens[kept].id;
            last.span =
                (token_span){start + tokens[kept].span.start, start + tokens[kept].span.end};
            buffer_append(&scratch->stitched, &last, sizeof last);
        }
        if (!finished && kept < 2)
            return false;
    }
    return !scratch->stitched.failed;
}

const word_token *merge_word(const merge_table *self, merge_scratch *scratch, const char *word,
                             size_t length, size_t *count)
{
    const int32_t whole =
        self->whole_words ? vocabulary_find(self->tokens, word, length) : TOKEN_NONE;
    if (whole != TOKEN_NONE) {
        scratch->whole = (word_token){.id = whole, .span = {0, (uint32_t)length}};
        *count = 1;
        return &scratch->whole;
    }
    for (size_t window = FIRST_WINDOW_BYTES; window < length; window *= 4) {
        if (stitch_windows(self, scratch, word, length, window)) {
            *count = scratch->stitched.size / sizeof(word_token);
            return (const word_token *)scratch->stitched.data;
        }
    }
    return merge_window(self, scratch, word, length, count);
}

void merge_scratch_free(merge_scratch *scratch)
{
    buffer_free(&scratch->symbols);
    buffer_free(&scratch->queue);
    buffer_free(&scratch->stitched);
}
