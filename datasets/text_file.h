/* A cursor over a mapped UTF-8 file, which counts lines and lets go of the pages behind it. */
#ifndef VULKORA_DATASETS_TEXT_FILE_H
#define VULKORA_DATASETS_TEXT_FILE_H

#include "base/file.h"

#include <stdint.h>

typedef struct {
    mapped_file map;
    const char *at, *end;
    const char *released;
    int64_t line; /* of `at`, from 1 */
} text_file;

/* Starts after the byte-order mark, if there is one. */
status text_file_open(const char *path, text_file *out, error *err);
void text_file_close(text_file *self);

void text_file_advance(text_file *self, size_t bytes);
void text_file_skip_space(text_file *self);

/* The bytes up to the next line end, or `limit` if that comes first. */
size_t text_file_line_size(const text_file *self, size_t limit);

/* Appends text with each CRLF, and each lone CR, as LF. */
void append_with_plain_newlines(buffer *out, const char *text, size_t size);

#endif
