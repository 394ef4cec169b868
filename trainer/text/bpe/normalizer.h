/* Normalization that remembers what it changed, so that tokens keep their places. */
#ifndef VULKORA_TEXT_BPE_NORMALIZER_H
#define VULKORA_TEXT_BPE_NORMALIZER_H

#include "base/buffer.h"
#include "text/tokenizer.h"

#include <jansson.h>

typedef struct {
    int options; /* utf8proc's, or 0 */
    /* Replace makes spaces and SPACE_MARK one character. Here the space stands for both. */
    bool marks_spaces;
    bool prepends_space;
} normalizer;

/* `spec` is the "normalizer" of a tokenizer.json, or nullptr. */
status normalizer_read(normalizer *self, const json_t *spec, error *err);
bool normalizer_is_nfc(const normalizer *self);

/* A result, with the memory behind it. Zero it once, and reuse it. */
typedef struct {
    const char *text; /* the input itself, if nothing changed */
    size_t length;
    buffer copy, edits, keys, codes;
} normalized_text;

/* `text` is valid UTF-8. One that `continues` other text gets nothing prepended. Returns false when
 * memory runs out. */
bool normalize(const normalizer *self, const char *text, size_t length, bool continues,
               normalized_text *out);

/* Turns ordered spans of the normalized text into spans of the input. */
void normalized_restore_spans(const normalized_text *self, token_span *spans, size_t count);
void normalized_free(normalized_text *self);

#endif
