/* Text to ids: cut out added tokens, normalize, split into words, and merge each word. */
#include "base/numbers.h"
#include "text/bpe/parts.h"
#include "text/bpe/word.h"
#include "text/utf8.h"

#include <stdlib.h>

constexpr int CACHE_BITS = 15;
constexpr int CACHED_WORD_BYTES = 16;
constexpr int CACHED_IDS = 3;

/* A short word and its tokens, in half a cache line. Most words repeat, and skip merging. */
typedef struct {
    uint64_t head, tail; /* with `length`, these determine the word */
    uint16_t length, count;
    int32_t ids[CACHED_IDS];
} cached_word;

/* What the text so far ends with, which decides whether more text gets a space before it. */
typedef enum {
    AT_START,
    AFTER_TOKEN,
    AFTER_TEXT
} text_place;

struct token_encoder {
    const tokenizer *source;
    cached_word *cache; /* [1 << CACHE_BITS], direct-mapped */
    normalized_text normal;
    split_scratch matching;
    buffer pieces[SPLITTER_MAX_STAGES];
    buffer spaced; /* a piece with a space put before it */
    merge_scratch merging;
    text_place place;
    bool strips; /* the last added token takes in the white space after it */

    int32_t *ids;
    token_span *spans;
    size_t count, capacity;
};

status token_encoder_create(const tokenizer *source, token_encoder **out, error *err)
{
    *out = nullptr;
    token_encoder *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "preparing the tokenizer");
    self->source = source;
    self->cache = calloc((size_t)1 << CACHE_BITS, sizeof *self->cache);
    const status st = self->cache ? split_scratch_init(&self->matching, err)
                                  : error_memory(err, "preparing the tokenizer");
    if (st != OK) {
        token_encoder_free(self);
        return st;
    }
    *out = self;
    return OK;
}

void token_encoder_free(token_encoder *self)
{
    if (!self)
        return;
    free(self->cache);
    normalized_free(&self->normal);
    split_scratch_free(&self->matching);
    for (size_t i = 0; i < SPLITTER_MAX_STAGES; i++)
        buffer_free(&self->pieces[i]);
    buffer_free(&self->spaced);
    merge_scratch_free(&self->merging);
    free(self->ids);
    free(self->spans);
    free(self);
}

static status reserve(token_encoder *self, size_t more, error *err)
{
    if (self->count + more <= self->capacity)
        return OK;
    const size_t capacity = 2 * (self->count + more);
    int32_t *ids = realloc(self->ids, capacity * sizeof *ids);
    self->ids = ids ? ids : self->ids;
    token_span *spans = realloc(self->spans, capacity * sizeof *spans);
    self->spans = spans ? spans : self->spans;
    if (!ids || !spans)
        return error_memory(err, "tokenizing");
    self->capacity = capacity;
    return OK;
}

static void put_token(token_encoder *self, int32_t id, uint32_t start, uint32_t end)
{
    self->ids[self->count] = id;
    self->spans[self->count++] = (token_span){start, end};
}

/* Two loads that may overlap cover any word of 1 to 16 bytes. */
static cached_word make_key(const char *word, size_t length)
{
    cached_word key = {.length = (uint16_t)length};
    if (length >= 8) {
        memcpy(&key.head, word, 8);
        memcpy(&key.tail, word + length - 8, 8);
    } else if (length >= 4) {
        memcpy(&key.head, word, 4);
        memcpy(&key.tail, word + length - 4, 4);
    } else {
        const unsigned char *bytes = (const unsigned char *)word;
        key.head = bytes[0] | bytes[length / 2] << 8 | bytes[length - 1] << 16;
    }
    return key;
}

/* `origin`, here and below, is where the text starts in the normalized segment. */
static status merge_new_word(token_encoder *self, const char *word, size_t length, uint32_t origin,
                             error *err)
{
    size_t count;
    const word_token *tokens =
        merge_word(&self->source->merges, &self->merging, word, length, &count);
    if (!tokens)
        return error_memory(err, "tokenizing");
    TRY(reserve(self, count, err));
    for (size_t i = 0; i < count; i++)
        put_token(self, tokens[i].id, origin + tokens[i].span.start, origin + tokens[i].span.end);
    return OK;
}

/* Caches the tokens from `first` on, if their own lengths give their spans. */
static void remember_word(token_encoder *self, cached_word *slot, cached_word key, size_t first)
{
    size_t covered = 0;
    for (size_t i = first; i < self->count && key.count < CACHED_IDS; i++) {
        const uint32_t length = self->source->tokens.places[self->ids[i]].length;
        if (length != self->spans[i].end - self->spans[i].start)
            return;
        key.ids[key.count++] = self->ids[i];
        covered += length;
    }
    if (covered == key.length)
        *slot = key;
}

static status encode_word(token_encoder *self, const char *word, size_t length, uint32_t origin,
                          error *err)
{
    if (length > CACHED_WORD_BYTES)
        return merge_new_word(self, word, length, origin, err);
    const cached_word key = make_key(word, length);
    const uint64_t hash =
        (key.head * 0x9e3779b97f4a7c15u + key.tail + length) * 0xbf58476d1ce4e5b9u;
    cached_word *slot = &self->cache[hash >> (64 - CACHE_BITS)];
    if (slot->head != key.head || slot->tail != key.tail || slot->length != length) {
        const size_t first = self->count;
        TRY(merge_new_word(self, word, length, origin, err));
        remember_word(self, slot, key, first);
        return OK;
    }
    TRY(reserve(self, CACHED_IDS, err));
    uint32_t start = origin;
    for (size_t i = 0; i + 1 < slot->count; i++) {
        const uint32_t end = start + self->source->tokens.places[slot->ids[i]].length;
        put_token(self, slot->ids[i], start, end);
        start = end;
    }
    put_token(self, slot->ids[slot->count - 1], start, origin + (uint32_t)length);
    return OK;
}

/* SentencePiece merges a whole segment as one word. Cutting it where no token could reach across
 * gives the same tokens, and words short enough for the cache. */
static status encode_phrase(token_encoder *self, const char *text, size_t length, uint32_t origin,
                            error *err)
{
    const bool *joins_space = self->source->merges.joins_space;
    size_t start = 0;
    for (size_t at = 1; at < length; at++) {
        if (text[at] == ' ' && !joins_space[(unsigned char)text[at - 1]]) {
            TRY(encode_word(self, text + start, at - start, origin + (uint32_t)start, err));
            start = at;
        }
    }
    return encode_word(self, text + start, length - start, origin + (uint32_t)start, err);
}

static status encode_piece(token_encoder *self, size_t stage, const char *text, size_t length,
                           uint32_t origin, error *err);

static status split_and_encode(token_encoder *self, size_t stage, const char *text, size_t length,
                               uint32_t origin, error *err)
{
    const splitter *words = &self->source->words;
    buffer *found = &self->pieces[stage];
    TRY(split_text(&words->stages[stage], &self->matching, text, length, found, err));
    const token_span *pieces = (const token_span *)found->data;
    const bool are_words = stage + 1 == words->stage_count && words->is_byte_level;
    for (size_t i = 0; i < found->size / sizeof *pieces; i++) {
        const uint32_t start = pieces[i].start, size = pieces[i].end - start;
        TRY(are_words && size > 0
                ? encode_word(self, text + start, size, origin + start, err)
                : encode_piece(self, stage + 1, text + start, size, origin + start, err));
    }
    return OK;
}

static status encode_after_space(token_encoder *self, size_t stage, const char *text, size_t length,
                                 uint32_t origin, error *err)
{
    buffer_truncate(&self->spaced, 0);
    buffer_append_text(&self->spaced, " ");
    buffer_append(&self->spaced, text, length);
    if (self->spaced.failed)
        return error_memory(err, "tokenizing");
    const size_t first = self->count;
    TRY(split_and_encode(self, stage, self->spaced.data, self->spaced.size, origin, err));
    for (size_t i = first; i < self->count; i++) {
        self->spans[i].start -= self->spans[i].start > origin;
        self->spans[i].end--;
    }
    return OK;
}

static bool needs_space(const token_encoder *self, prefix_rule rule, const char *text,
                        size_t length, uint32_t origin)
{
    if (rule == PREFIX_NEVER || text[0] == ' ' ||
        (self->source->tokens.marks_spaces && starts_with_mark(text, length)))
        return false;
    if (rule == PREFIX_FIRST)
        return origin == 0 && self->place == AT_START;
    return origin > 0 || self->place != AFTER_TEXT;
}

/* Takes a piece through the splitter's stages, from `stage` on. */
static status encode_piece(token_encoder *self, size_t stage, const char *text, size_t length,
                           uint32_t origin, error *err)
{
    const splitter *words = &self->source->words;
    if (length == 0)
        return OK;
    if (stage == words->stage_count)
        return self->source->tokens.marks_spaces ? encode_phrase(self, text, length, origin, err)
                                                 : encode_word(self, text, length, origin, err);
    if (needs_space(self, words->stages[stage].prefix, text, length, origin))
        return encode_after_space(self, stage, text, length, origin, err);
    return split_and_encode(self, stage, text, length, origin, err);
}

static status put_added_token(token_encoder *self, const added_match *match, error *err)
{
    if (match->id == TOKEN_NONE)
        return OK;
    TRY(reserve(self, 1, err));
    put_token(self, match->id, match->span.start, match->span.end);
    self->place = AFTER_TOKEN;
    return OK;
}

/* Encodes a segment: what lies between two added tokens of the raw text. */
static status encode_segment(token_encoder *self, const char *text, token_span segment, error *err)
{
    normalized_text *normal = &self->normal;
    if (!normalize(&self->source->normal_form, text + segment.start, segment.end - segment.start,
                   self->place == AFTER_TEXT, normal))
        return error_memory(err, "normalizing text");
    if (normal->length >= INT32_MAX)
        return error_set(err, ERR_INPUT, "the text is too long once normalized; split it");
    const size_t first = self->count;
    added_scan scan = {.text = normal->text,
                       .length = normal->length,
                       .spaces_are_marks = self->source->normal_form.marks_spaces};
    for (added_match match; added_set_next(&self->source->added_normalized, &scan, &match);) {
        TRY(encode_piece(self, 0, normal->text + match.plain.start,
                         match.plain.end - match.plain.start, match.plain.start, err));
        TRY(put_added_token(self, &match, err));
    }
    self->place = AFTER_TEXT;
    normalized_restore_spans(normal, self->spans + first, self->count - first);
    for (size_t i = first; i < self->count; i++) {
        self->spans[i].start += segment.start;
        self->spans[i].end += segment.start;
    }
    return OK;
}

static status put_surrounding(token_encoder *self, const buffer *ids, size_t place, error *err)
{
    const size_t count = ids->size / sizeof(int32_t);
    TRY(reserve(self, count, err));
    for (size_t i = 0; i < count; i++)
        put_token(self, ((const int32_t *)ids->data)[i], (uint32_t)place, (uint32_t)place);
    return OK;
}

/* A token of white space can lie inside the white space that the token before it took in. */
static void keep_spans_ordered(token_span *spans, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        spans[i].start = MAX(spans[i].start, spans[i - 1].start);
        spans[i].end = MAX(spans[i].end, spans[i - 1].end);
    }
}

status token_encode(token_encoder *self, const char *text, size_t length, unsigned flags,
                    token_list *out, error *err)
{
    *out = (token_list){};
    if (length > TOKENIZER_MAX_TEXT_BYTES)
        return error_set(err, ERR_INPUT, "a text of over 1 GiB cannot be tokenized; split it");
    const size_t valid = utf8_valid_length(text, length);
    if (valid < length)
        return error_set(err, ERR_INPUT, "byte %zu of the text is not UTF-8; convert the text",
                         valid + 1);
    self->count = 0;
    TRY(reserve(self, 1, err));
    if (flags & ENCODE_ADD_SPECIAL)
        TRY(put_surrounding(self, &self->source->leading_ids, 0, err));
    if (!(flags & ENCODE_CONTINUE))
        self->place = AT_START;
    added_scan scan = {
        .text = text, .length = length, .strips = self->strips && self->place == AFTER_TOKEN};
    added_scan_resume(&scan);
    for (added_match match; added_set_next(&self->source->added_raw, &scan, &match);) {
        if (match.plain.start < match.plain.end)
            TRY(encode_segment(self, text, match.plain, err));
        TRY(put_added_token(self, &match, err));
    }
    self->strips = scan.strips;
    if (flags & ENCODE_ADD_SPECIAL)
        TRY(put_surrounding(self, &self->source->trailing_ids, length, err));
    if (flags & ENCODE_SPANS)
        keep_spans_ordered(self->spans, self->count);
    *out = (token_list){self->ids, flags & ENCODE_SPANS ? self->spans : nullptr, self->count};
    return OK;
}
