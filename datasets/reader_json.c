/* JSON Lines, one array of rows, or indented objects one after another. The file's first
 * characters tell which, since people give all three the same extensions. */
#include "base/numbers.h"
#include "datasets/input_limits.h"
#include "datasets/json_row.h"
#include "datasets/reader.h"
#include "datasets/text_file.h"

#include <stdlib.h>

typedef struct {
    row_reader reader;
    text_file file;
    bool in_array, started;
} json_reader;

static status row_too_large(const text_file *file, error *err)
{
    return error_set(err, ERR_INPUT, "line %lld: the row passes the limit of %d MiB",
                     (long long)file->line, ROW_MIB_LIMIT);
}

static void take_row(text_file *file, size_t size, raw_row *out)
{
    *out = (raw_row){.kind = ROW_JSON, .line = file->line, .bytes = file->at, .size = size};
    text_file_advance(file, size);
}

/* A broken line harms no other. */
static status next_line(row_reader *reader, raw_row *out, error *err)
{
    text_file *file = &((json_reader *)reader)->file;
    text_file_skip_space(file);
    if (file->end - file->at >= 3 && memcmp(file->at, "\xef\xbb\xbf", 3) == 0)
        text_file_advance(file, 3); /* files were joined, each with its byte-order mark */
    text_file_skip_space(file);
    *out = (raw_row){.kind = ROW_END};
    const size_t size = text_file_line_size(file, ROW_BYTES_LIMIT + 1);
    if (size > ROW_BYTES_LIMIT)
        return row_too_large(file, err);
    if (size > 0)
        take_row(file, size, out);
    return OK;
}

static bool skip_character(text_file *file, char character)
{
    text_file_skip_space(file);
    if (file->at == file->end || *file->at != character)
        return false;
    text_file_advance(file, 1);
    text_file_skip_space(file);
    return true;
}

static status syntax_error(const text_file *file, const char *problem, error *err)
{
    return error_set(err, ERR_INPUT, "line %lld: %s", (long long)file->line, problem);
}

static status next_object(row_reader *reader, raw_row *out, error *err)
{
    json_reader *self = (json_reader *)reader;
    text_file *file = &self->file;
    *out = (raw_row){.kind = ROW_END};
    const bool separated = !self->started || skip_character(file, ',');
    self->started = true;
    if (self->in_array && skip_character(file, ']')) {
        self->in_array = false;
        if (file->at < file->end)
            return syntax_error(file,
                                "more follows the list of rows; give one list of objects, or "
                                "one object on each line",
                                err);
    }
    if (file->at == file->end)
        return self->in_array ? syntax_error(file, "the file ends before its list is closed", err)
                              : OK;
    if (self->in_array && !separated)
        return syntax_error(file, "a comma is missing before this row", err);
    if (*file->at != '{')
        return syntax_error(file, "a row must be an object, such as {\"text\": \"...\"}", err);
    const size_t left = (size_t)(file->end - file->at);
    const json_extent extent = json_scan(file->at, MIN(left, ROW_BYTES_LIMIT));
    if (!extent.closed && left > ROW_BYTES_LIMIT)
        return row_too_large(file, err);
    take_row(file, extent.size, out);
    self->in_array &= extent.closed; /* the parser will say what is wrong with the rest */
    return OK;
}

static void close_json(row_reader *reader)
{
    json_reader *self = (json_reader *)reader;
    text_file_close(&self->file);
    free(self);
}

status json_reader_open(const char *path, [[maybe_unused]] const dataset_settings *entry,
                        row_reader **out, error *err)
{
    json_reader *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "opening a JSON file");
    self->reader = (row_reader){next_line, close_json};
    *out = &self->reader;
    text_file *file = &self->file;
    TRY(text_file_open(path, file, err));
    self->in_array = skip_character(file, '[');
    const size_t first_line = text_file_line_size(file, 80);
    const bool indented =
        first_line > 0 && *file->at == '{' && text_is_blank(file->at + 1, first_line - 1);
    if (self->in_array || indented)
        self->reader.next = next_object;
    return OK;
}
