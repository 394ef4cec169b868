/* Checking and walking UTF-8. */
#ifndef VULKORA_TEXT_UTF8_H
#define VULKORA_TEXT_UTF8_H

#include "base/buffer.h"

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#define UTF8_REPLACEMENT "\xef\xbf\xbd" /* U+FFFD */

/* For streamed output: `length`, less any last bytes that begin a character and do not finish it.
 * Bytes that can never become valid are not held back. */
size_t utf8_complete_length(const char *text, size_t length);

/* The offset of the first byte that is not valid UTF-8, or `length`. */
size_t utf8_valid_length(const char *text, size_t length);

/* These take any bytes: each that is not valid UTF-8 becomes U+FFFD. */
void utf8_append_repaired(buffer *out, const char *text, size_t length);
json_t *utf8_to_json(const char *text);

/* Whether this is a string of valid UTF-8 without a NUL. Those of a GGUF need not be. */
bool json_is_plain_text(const json_t *value);

/* The length of the character that `lead` begins, or 0 if it begins none. */
size_t utf8_announced_length(unsigned char lead);

/* The offset of the first byte that is not ASCII, or `length`. */
size_t utf8_ascii_length(const char *text, size_t length);

/* The character at, or before, `*at` in valid UTF-8. Each moves `*at` past that character. */
int32_t utf8_next(const char *text, size_t *at);
int32_t utf8_previous(const char *text, size_t *at);

/* Unicode's White_Space property. */
bool unicode_is_space(int32_t code);

#endif
