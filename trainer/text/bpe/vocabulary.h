/* The tokens of a model: their bytes by id, and their ids by bytes.
 *
 * tokenizer.json spells tokens in one of two ways. Byte-level files have a printable character for
 * each byte. SentencePiece-style files have the text itself, with SPACE_MARK for a space, and
 * "<0x0A>" and so on for single bytes. Both are turned into plain bytes here, so the text that is
 * encoded keeps its spaces too. */
#ifndef VULKORA_TEXT_BPE_VOCABULARY_H
#define VULKORA_TEXT_BPE_VOCABULARY_H

#include "base/buffer.h"
#include "text/tokenizer.h"

#include <jansson.h>
#include <string.h>

#define SPACE_MARK "\u2581"
constexpr size_t SPACE_MARK_BYTES = sizeof SPACE_MARK - 1;

constexpr int VOCABULARY_MAX_IDS = 1 << 22;

typedef struct {
    uint32_t offset, length; /* within vocabulary.bytes */
} token_place;

typedef struct {
    bool marks_spaces; /* SentencePiece-style; set before reading */
    buffer bytes;
    token_place *places; /* [id_limit] */
    size_t id_limit;
    size_t size;    /* one more than the largest id in use */
    int32_t *slots; /* a hash table of the ids that merging can produce */
    size_t slot_mask;
} vocabulary;

/* Reads the model's "vocab", which is not empty, leaving room for `spare_ids` further tokens. */
status vocabulary_read(vocabulary *self, json_t *vocab, size_t spare_ids, error *err);
void vocabulary_free(vocabulary *self);

/* Gives bytes to an id below id_limit. vocabulary_find does not see such a token. */
status vocabulary_define(vocabulary *self, int32_t id, const char *bytes, size_t length,
                         error *err);

int32_t vocabulary_find(const vocabulary *self, const char *bytes, size_t length);

/* As vocabulary_define, with a space for each SPACE_MARK. */
status vocabulary_define_unmarked(vocabulary *self, int32_t id, const char *text, error *err);

/* The id in the file's "vocab", or TOKEN_NONE. */
static inline int32_t spelled_id(const json_t *vocab, const char *spelling, size_t length)
{
    const json_t *id = json_object_getn(vocab, spelling, length);
    return id ? (int32_t)json_integer_value(id) : TOKEN_NONE;
}

static inline bool starts_with_mark(const char *text, size_t length)
{
    return length >= SPACE_MARK_BYTES && memcmp(text, SPACE_MARK, SPACE_MARK_BYTES) == 0;
}

/* The byte that a spelling such as "<0x0A>" stands for, or -1. */
int fallback_byte(const char *spelling);

/* Appends the bytes that a byte-level spelling stands for, or returns false, appending nothing, if
 * it holds a character that spells no byte. */
bool append_unspelled(buffer *out, const char *spelling, size_t length);

#endif
