/* Prints text from users' data or from a model, so that it cannot command a terminal. */
#ifndef VULKORA_APP_TERMINAL_TEXT_H
#define VULKORA_APP_TERMINAL_TEXT_H

#include <stddef.h>

/* To standard output, with U+FFFD for each byte that is not valid UTF-8. On a terminal, control
 * characters but tabs and line ends are shown as ^[. */
void terminal_print(const char *text, size_t length);

/* Up to `limit` bytes and a line end, with each line but the first indented. */
void terminal_print_excerpt(const char *text, size_t limit, int indent);

#endif
