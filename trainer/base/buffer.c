#include "base/buffer.h"

#include "base/numbers.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void *buffer_grow(buffer *self, size_t size)
{
    if (self->failed || size > SIZE_MAX / 4 - self->size) {
        self->failed = true;
        return nullptr;
    }
    const size_t needed = self->size + size + 1;
    if (!self->data || needed > self->capacity) {
        const size_t capacity = MAX(needed, 2 * self->capacity + 64);
        char *data = realloc(self->data, capacity);
        if (!data) {
            self->failed = true;
            return nullptr;
        }
        self->data = data;
        self->capacity = capacity;
    }
    self->size += size;
    self->data[self->size] = '\0';
    return self->data + self->size - size;
}

void buffer_append(buffer *self, const void *bytes, size_t size)
{
    void *place = buffer_grow(self, size);
    if (place && size > 0)
        memcpy(place, bytes, size);
}

void buffer_append_text(buffer *self, const char *text)
{
    buffer_append(self, text, strlen(text));
}

void buffer_format(buffer *self, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(nullptr, 0, format, args);
    va_end(args);
    char *place = buffer_grow(self, length < 0 ? SIZE_MAX : (size_t)length);
    if (place) {
        va_start(args, format);
        vsnprintf(place, (size_t)length + 1, format, args);
        va_end(args);
    }
}

void buffer_truncate(buffer *self, size_t size)
{
    if (size < self->size) {
        self->size = size;
        self->data[size] = '\0';
    }
}

const char *buffer_text(const buffer *self)
{
    return self->data ? self->data : "";
}

void buffer_free(buffer *self)
{
    free(self->data);
    *self = (buffer){};
}
