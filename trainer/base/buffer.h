/* Growable bytes, for text and for arrays. A zeroed buffer is empty and ready. */
#ifndef VULKORA_BASE_BUFFER_H
#define VULKORA_BASE_BUFFER_H

#include "base/error.h"

#include <stddef.h>

typedef struct {
    char *data; /* nullptr, or `size` bytes and a terminator */
    size_t size, capacity;
    bool failed; /* memory ran out and appends were lost: check once, at the end */
} buffer;

/* Adds `size` bytes for the caller to fill, or returns nullptr. Growing moves `data`. */
void *buffer_grow(buffer *self, size_t size);
void buffer_append(buffer *self, const void *bytes, size_t size);
void buffer_append_text(buffer *self, const char *text);

[[gnu::format(printf, 2, 3)]]
void buffer_format(buffer *self, const char *format, ...);

/* Shortens to `size` bytes, keeping the memory. */
void buffer_truncate(buffer *self, size_t size);

/* The contents as a C string, never nullptr. */
const char *buffer_text(const buffer *self);
void buffer_free(buffer *self);

#endif
