/* The `tokenizers` library classifies characters by Unicode 16 and normalizes them by Unicode 9.
 * These tables bring PCRE2 and utf8proc, which know other versions, into line with it. */
#ifndef VULKORA_TEXT_BPE_UNICODE_GAPS_H
#define VULKORA_TEXT_BPE_UNICODE_GAPS_H

#include <stdint.h>

/* For a character that PCRE2 may classify otherwise, an old one of the right category and the
 * same length in UTF-8. For any other, 0. */
int32_t unicode_stand_in(int32_t code);

/* Whether normalization must treat this character as unassigned. */
bool unicode_is_too_new_to_normalize(int32_t code);

#endif
