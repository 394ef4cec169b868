/* A text file is one document. A large one comes in parts, which threads tokenize side by side. */
#include "base/numbers.h"
#include "datasets/reader.h"
#include "datasets/text_file.h"
#include "text/utf8.h"

#include <ctype.h>
#include <stdlib.h>

constexpr size_t PART_BYTES = MIB;

typedef struct {
    row_reader reader;
    text_file file;
    buffer part;
    bool started;
} text_reader;

/* Ends a part where a tokenizer would end a word: before a space, else at a line's start. */
static size_t part_size(const text_file *file)
{
    const unsigned char *text = (const unsigned char *)file->at;
    if ((size_t)(file->end - file->at) <= PART_BYTES + PART_BYTES / 2)
        return (size_t)(file->end - file->at);
    for (size_t size = PART_BYTES; size > PART_BYTES / 2; size--)
        if (text[size] == ' ' && !isspace(text[size - 1]))
            return size;
    for (size_t size = PART_BYTES; size > PART_BYTES / 2; size--)
        if (text[size - 1] == '\n' && !isspace(text[size]))
            return size;
    return utf8_complete_length(file->at, PART_BYTES - (text[PART_BYTES - 1] == '\r'));
}

static status next_part(row_reader *reader, raw_row *out, error *err)
{
    text_reader *self = (text_reader *)reader;
    text_file *file = &self->file;
    *out = (raw_row){.kind = ROW_END};
    if (file->at == file->end)
        return OK;
    const size_t size = part_size(file);
    const size_t valid = utf8_valid_length(file->at, size);
    const int64_t line = file->line;
    buffer_truncate(&self->part, 0);
    append_with_plain_newlines(&self->part, file->at, valid);
    text_file_advance(file, valid);
    if (valid < size)
        return error_set(err, ERR_INPUT, "line %lld is not UTF-8; save the file as UTF-8",
                         (long long)file->line);
    *out = (raw_row){
        .kind = ROW_DOCUMENT,
        .line = line,
        .bytes = self->part.data,
        .size = self->part.size,
        .text_before = self->started,
        .text_after = file->at < file->end,
    };
    self->started = true;
    return self->part.failed ? error_memory(err, "reading a text") : OK;
}

static void close_text(row_reader *reader)
{
    text_reader *self = (text_reader *)reader;
    text_file_close(&self->file);
    buffer_free(&self->part);
    free(self);
}

status text_reader_open(const char *path, [[maybe_unused]] const dataset_settings *entry,
                        row_reader **out, error *err)
{
    text_reader *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "opening a text");
    self->reader = (row_reader){next_part, close_text};
    *out = &self->reader;
    return text_file_open(path, &self->file, err);
}
