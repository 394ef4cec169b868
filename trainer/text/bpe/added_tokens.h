/* Tokens that are found in the text itself, before it is split into words. */
#ifndef VULKORA_TEXT_BPE_ADDED_TOKENS_H
#define VULKORA_TEXT_BPE_ADDED_TOKENS_H

#include "base/buffer.h"
#include "text/tokenizer.h"

typedef struct {
    int32_t id;
    bool single_word;    /* only where no word character touches it */
    bool lstrip, rstrip; /* takes in the white space on that side */
} added_token;

/* A trie. A zeroed set is empty and ready. */
typedef struct {
    buffer nodes;
    uint32_t first[256]; /* the node for each first byte, or 0 */
} added_set;

/* `length` must not be zero. A second token with the same text replaces the first. */
status added_set_insert(added_set *self, const char *text, size_t length, added_token token,
                        error *err);
int32_t added_set_find(const added_set *self, const char *text, size_t length);
void added_set_free(added_set *self);

/* A walk along valid UTF-8. Set the first fields, and zero the rest. */
typedef struct {
    const char *text;
    size_t length;
    bool spaces_are_marks; /* which are not white space */
    bool strips;           /* what came last takes in the white space after it */

    size_t searched, consumed;
    bool finished;
} added_scan;

/* Plain text, which may be empty, and the token after it: TOKEN_NONE at the end of the text. */
typedef struct {
    token_span plain, span;
    int32_t id;
} added_match;

/* Passes over the white space at the start of the text, if `strips` is set. */
void added_scan_resume(added_scan *scan);

/* Finds the leftmost token, and the longest there. Returns false once the text is used up. */
bool added_set_next(const added_set *self, added_scan *scan, added_match *out);

#endif
