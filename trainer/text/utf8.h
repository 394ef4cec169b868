/* UTF-8 checks. */
#ifndef VULKORA_TEXT_UTF8_H
#define VULKORA_TEXT_UTF8_H

#include <stddef.h>

/* For streamed output: `length`, less any last bytes that begin a character and do not finish it.
 * Bytes that can never become valid are not held back. */
size_t utf8_complete_length(const char *text, size_t length);

/* The offset of the first byte that is not valid UTF-8, or `length`. */
size_t utf8_valid_length(const char *text, size_t length);

/* The offset of the first byte that is not ASCII, or `length`. */
size_t utf8_ascii_length(const char *text, size_t length);

#endif
