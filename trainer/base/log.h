/* Notes and progress for the user, on standard error. Call these from one thread. */
#ifndef VULKORA_BASE_LOG_H
#define VULKORA_BASE_LOG_H

#include "base/error.h"

#include <stddef.h>

[[gnu::format(printf, 1, 2)]]
void log_note(const char *format, ...);

[[gnu::format(printf, 1, 2)]]
void log_warning(const char *format, ...);

/* A status line. A terminal redraws it in place; elsewhere it is printed every few seconds. The
 * `last` line of a task is always printed, and stays. */
[[gnu::format(printf, 2, 3)]]
void log_progress(bool last, const char *format, ...);

/* Short text, returned by value: log_note("%s", format_bytes(n).text). */
typedef struct {
    char text[32];
} short_text;

short_text format_bytes(size_t bytes);      /* "1.25 GiB" */
short_text format_duration(double seconds); /* "3m05s" */

#endif
