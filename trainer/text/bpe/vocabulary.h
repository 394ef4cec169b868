/* The tokens of a byte-level model: their bytes by id, and their ids by bytes. */
#ifndef VULKORA_TEXT_BPE_VOCABULARY_H
#define VULKORA_TEXT_BPE_VOCABULARY_H

#include "base/buffer.h"
#include "text/tokenizer.h"

#include <jansson.h>

constexpr int VOCABULARY_MAX_IDS = 1 << 22;

typedef struct {
    uint32_t offset, length; /* within vocabulary.bytes */
} token_place;

typedef struct {
    buffer bytes;
    token_place *places; /* [id_limit] */
    size_t id_limit;
    size_t size;    /* one more than the largest id in use */
    int32_t *slots; /* a hash table of the ids that merging can produce */
    size_t slot_mask;
} vocabulary;

/* Reads the model's "vocab", leaving room for `spare_ids` further tokens. */
status vocabulary_read(vocabulary *self, json_t *vocab, size_t spare_ids, error *err);
void vocabulary_free(vocabulary *self);

/* Gives bytes to an id below id_limit. vocabulary_find does not see such a token. */
status vocabulary_define(vocabulary *self, int32_t id, const char *bytes, size_t length,
                         error *err);

int32_t vocabulary_find(const vocabulary *self, const char *bytes, size_t length);

/* tokenizer.json spells each byte as one printable character. Appends the bytes that `spelling`
 * stands for, or returns false, appending nothing, if it holds any other character. */
bool append_unspelled(buffer *out, const char *spelling, size_t length);

#endif
