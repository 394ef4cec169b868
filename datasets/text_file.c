#include "datasets/text_file.h"

#include "base/numbers.h"

#include <ctype.h>

constexpr size_t RELEASE_STEP = 4 * MIB;

status text_file_open(const char *path, text_file *out, error *err)
{
    *out = (text_file){.line = 1};
    TRY(file_map(path, &out->map, err));
    out->at = out->released = (const char *)out->map.data;
    out->end = out->at + out->map.size;
    if (memchr(out->at, '\0', MIN(out->map.size, 256)))
        return error_set(err, ERR_INPUT,
                         "it has NUL bytes, as UTF-16 and binary files do; save it as UTF-8 text");
    if (out->map.size >= 3 && memcmp(out->at, "\xef\xbb\xbf", 3) == 0)
        out->at += 3;
    return OK;
}

void text_file_close(text_file *self)
{
    file_unmap(&self->map);
}

static int64_t count_lines(const char *at, const char *stop, const char *file_end)
{
    int64_t lines = 0;
    for (const char *p = at; (p = memchr(p, '\n', (size_t)(stop - p))); p++)
        lines++;
    for (const char *p = at; (p = memchr(p, '\r', (size_t)(stop - p))); p++)
        lines += p + 1 == file_end || p[1] != '\n';
    return lines;
}

void text_file_advance(text_file *self, size_t bytes)
{
    if ((size_t)(self->at - self->released) > RELEASE_STEP) {
        file_release_pages(self->released, (size_t)(self->at - self->released));
        self->released = self->at;
    }
    self->line += count_lines(self->at, self->at + bytes, self->end);
    self->at += bytes;
}

void text_file_skip_space(text_file *self)
{
    while (self->at < self->end && isspace((unsigned char)*self->at))
        text_file_advance(self, 1);
}

size_t text_file_line_size(const text_file *self, size_t limit)
{
    limit = MIN(limit, (size_t)(self->end - self->at));
    for (size_t size = 0; size < limit;) { /* in windows: the file may lack either character */
        const char *start = self->at + size;
        const size_t window = MIN(limit - size, 4096);
        const char *feed = memchr(start, '\n', window);
        const char *carriage = memchr(start, '\r', feed ? (size_t)(feed - start) : window);
        if (carriage || feed)
            return (size_t)((carriage ? carriage : feed) - self->at);
        size += window;
    }
    return limit;
}

void append_with_plain_newlines(buffer *out, const char *text, size_t size)
{
    const char *end = text + size;
    for (const char *carriage; (carriage = memchr(text, '\r', (size_t)(end - text)));) {
        buffer_append(out, text, (size_t)(carriage - text));
        text = carriage + 1;
        if (text == end || *text != '\n')
            buffer_append(out, "\n", 1);
    }
    buffer_append(out, text, (size_t)(end - text));
}
