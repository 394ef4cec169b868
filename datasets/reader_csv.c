/* CSV and TSV, through libcsv. The header is the first row that names columns which we can use,
 * under any of the usual separators, so a title above it does no harm. */
#include "base/numbers.h"
#include "datasets/input_limits.h"
#include "datasets/json_row.h"
#include "datasets/reader.h"
#include "datasets/row_format.h"
#include "datasets/text_file.h"
#include "text/utf8.h"

#include <csv.h>
#include <stdlib.h>

constexpr int HEADER_SEARCH_ROWS = 20;
constexpr int FIELD_GROWTH = 1 << 16; /* libcsv grows a field by a fixed step */

/* How to split the file's rows. */
typedef struct {
    char separator;
    bool trim; /* the file has spaces after its separators, which are not data */
} csv_dialect;

typedef struct {
    row_reader reader;
    text_file file;
    csv_dialect dialect;
    struct csv_parser parser;
    const dataset_settings *entry;
    json_t *header;
    bool header_is_usable;

    /* The row being read. */
    json_t *fields;
    buffer field;
    int64_t line;
    bool ended, blank, not_utf8, no_memory;
    error problem;
} csv_reader;

static void on_field(void *bytes, size_t size, void *context)
{
    csv_reader *self = context;
    buffer_truncate(&self->field, 0);
    if (size > 0)
        append_with_plain_newlines(&self->field, bytes, size);
    const char *text = buffer_text(&self->field);
    self->blank &= text_is_blank(text, self->field.size);
    self->not_utf8 |= utf8_valid_length(text, self->field.size) < self->field.size;
    if (json_array_size(self->fields) <= TABLE_COLUMNS_LIMIT)
        self->no_memory |=
            json_array_append_new(self->fields, json_stringn_nocheck(text, self->field.size)) != 0;
}

static void on_row_end([[maybe_unused]] int terminator, void *context)
{
    ((csv_reader *)context)->ended = true;
}

static int nothing_is_space([[maybe_unused]] unsigned char character)
{
    return 0;
}

static void restart(csv_reader *self, const text_file *place, csv_dialect dialect)
{
    self->file = *place;
    self->dialect = dialect;
    csv_free(&self->parser);
    csv_init(&self->parser, CSV_REPALL_NL);
    csv_set_delim(&self->parser, (unsigned char)dialect.separator);
    csv_set_blk_size(&self->parser, FIELD_GROWTH);
    if (!dialect.trim)
        csv_set_space_func(&self->parser, nothing_is_space);
}

/* Strict within quotes, where a mistake would swallow the rows after it. A quote in the middle of
 * an unquoted field is text, as spreadsheets read it. */
static bool feed(csv_reader *self, const char *bytes, size_t size)
{
    for (const char *end = bytes + size; bytes < end;) {
        const char *quote = memchr(bytes, '"', (size_t)(end - bytes));
        const size_t count = quote == bytes ? 1 : (size_t)((quote ? quote : end) - bytes);
        const bool strict = quote != bytes || self->parser.quoted;
        csv_set_opts(&self->parser, strict ? CSV_REPALL_NL | CSV_STRICT : CSV_REPALL_NL);
        if (csv_parse(&self->parser, bytes, count, on_field, on_row_end, self) != count)
            return false;
        bytes += count;
    }
    return true;
}

static status row_error(const csv_reader *self, const char *problem, error *err)
{
    return error_set(err, ERR_INPUT, "line %lld: %s", (long long)self->line, problem);
}

static status read_any_row(csv_reader *self, error *err)
{
    text_file *file = &self->file;
    const char *start = file->at;
    json_array_clear(self->fields);
    self->line = file->line;
    self->ended = self->not_utf8 = false;
    self->blank = true;
    while (!self->ended) {
        const size_t size = text_file_line_size(file, ROW_BYTES_LIMIT + 1);
        const bool last = file->at + size == file->end;
        if ((size_t)(file->at - start) + size > ROW_BYTES_LIMIT)
            return error_set(err, ERR_INPUT,
                             "line %lld: the row passes the limit of %d MiB; is a quote unclosed?",
                             (long long)self->line, ROW_MIB_LIMIT);
        if (!feed(self, file->at, size) || !feed(self, last ? "\n" : file->at + size, 1))
            return row_error(self,
                             "text follows a field's closing quote; within quotes, write "
                             "each quote twice (\"\")",
                             err);
        text_file_advance(file, last ? size : size + 1);
        if (last && !self->ended)
            return row_error(self, "a quote is opened and never closed", err);
    }
    if (self->no_memory || self->field.failed)
        return error_memory(err, "reading a table");
    if (json_array_size(self->fields) > TABLE_COLUMNS_LIMIT)
        return error_set(err, ERR_INPUT, "line %lld: the row passes the limit of %d columns",
                         (long long)self->line, TABLE_COLUMNS_LIMIT);
    return OK;
}

/* Skips empty rows. `blank` stays set only at the end of the file. */
static status read_row(csv_reader *self, error *err)
{
    self->blank = true;
    while (self->blank && self->file.at < self->file.end)
        TRY(read_any_row(self, err));
    return OK;
}

/* nullptr without memory. Columns without a name are left out. */
static json_t *name_fields(const json_t *names, const json_t *fields)
{
    json_t *row = json_object();
    for (size_t i = 0; row && i < MIN(json_array_size(names), json_array_size(fields)); i++) {
        const json_t *name = json_array_get(names, i);
        if (!value_is_blank(name) &&
            json_object_set_nocheck(row, json_string_value(name), json_array_get(fields, i)) != 0) {
            json_decref(row);
            return nullptr;
        }
    }
    return row;
}

/* Whether the row's fields have a format under these names. */
static bool row_is_usable(const csv_reader *self, const json_t *names)
{
    json_t *columns = name_fields(names, self->fields);
    const bool usable = columns && row_columns_are_usable(self->entry, columns);
    json_decref(columns);
    return usable;
}

static bool row_is_spaced(const csv_reader *self)
{
    const char *second = json_string_value(json_array_get(self->fields, 1));
    return second && second[0] == ' ';
}

typedef struct {
    text_file place;
    csv_dialect dialect;
    bool usable;
    size_t columns;
} header_guess;

/* The first usable header, or else, so that a message can list its names, the widest row that
 * is as wide as the next. */
static void offer_header(header_guess *best, header_guess guess)
{
    bool better = guess.columns > best->columns;
    if (guess.usable != best->usable)
        better = guess.usable;
    else if (guess.usable && guess.place.at != best->place.at)
        better = guess.place.at < best->place.at;
    else if (guess.place.at != best->place.at && best->columns > 1)
        better = false;
    if (better)
        *best = guess;
}

static header_guess find_header(csv_reader *self, bool tabs_first)
{
    const text_file start = self->file;
    const char *separators = tabs_first ? "\t,;|" : ",;\t|";
    header_guess best = {.place = start, .dialect = {.separator = separators[0]}};
    for (int i = 0; i < 8; i++) {
        restart(self, &start, (csv_dialect){separators[i % 4], .trim = i >= 4});
        header_guess above = {};
        for (int row = 0; row < HEADER_SEARCH_ROWS; row++) {
            header_guess guess = {.place = self->file, .dialect = self->dialect};
            if (read_row(self, &self->problem) != OK || self->blank)
                break;
            guess.dialect.trim |= row_is_spaced(self);
            guess.usable = row_is_usable(self, self->fields);
            guess.columns = json_array_size(self->fields);
            if (guess.usable || guess.columns == above.columns)
                offer_header(&best, guess.usable ? guess : above);
            above = guess;
            if (guess.usable)
                break;
        }
    }
    return best;
}

static status read_header(csv_reader *self, error *err)
{
    TRY(read_row(self, err));
    if (self->not_utf8)
        return row_error(self, "the text is not UTF-8; save the file as CSV UTF-8", err);
    self->header = json_copy(self->fields);
    json_t *columns = name_fields(self->fields, self->fields);
    const size_t distinct = json_object_size(columns);
    json_decref(columns);
    if (!self->header || !columns)
        return error_memory(err, "reading a table");
    size_t named = 0;
    for (size_t i = 0; i < json_array_size(self->header); i++)
        named += !value_is_blank(json_array_get(self->header, i));
    if (distinct < named)
        return row_error(self, "two columns have the same name; rename one", err);
    return OK;
}

/* Text under no name, or a row that ends before its needed columns, usually means that a field
 * with a separator or a line break was left unquoted. */
static status check_fields(const csv_reader *self, error *err)
{
    if (self->not_utf8)
        return error_set(err, ERR_INPUT, "the text is not UTF-8; save the file as CSV UTF-8");
    const size_t count = json_array_size(self->fields);
    size_t named = json_array_size(self->header);
    while (named > 0 && value_is_blank(json_array_get(self->header, named - 1)))
        named--;
    bool fits = count >= named || !self->header_is_usable || row_is_usable(self, self->header);
    for (size_t i = named; i < count; i++)
        fits &= value_is_blank(json_array_get(self->fields, i));
    if (fits)
        return OK;
    return error_set(err, ERR_INPUT,
                     "the row has %zu field%s and the header %zu; put quotes around a field that "
                     "holds the separator or a line break",
                     count, count == 1 ? "" : "s", named);
}

static status next_row(row_reader *reader, raw_row *out, error *err)
{
    csv_reader *self = (csv_reader *)reader;
    *out = (raw_row){.kind = ROW_END};
    do /* files that were joined repeat their header */
        TRY(read_row(self, err));
    while (!self->blank && json_equal(self->fields, self->header));
    if (self->blank)
        return OK;
    if (check_fields(self, &self->problem) != OK) {
        const char *message = self->problem.message;
        *out = (raw_row){ROW_BAD, self->line, .bytes = message, .size = strlen(message)};
        return OK;
    }
    *out = (raw_row){ROW_OBJECT, self->line, .object = name_fields(self->header, self->fields)};
    return out->object ? OK : error_memory(err, "reading a table");
}

static void close_csv(row_reader *reader)
{
    csv_reader *self = (csv_reader *)reader;
    text_file_close(&self->file);
    csv_free(&self->parser);
    json_decref(self->header);
    json_decref(self->fields);
    buffer_free(&self->field);
    free(self);
}

status csv_reader_open(const char *path, const dataset_settings *entry, row_reader **out,
                       error *err)
{
    csv_reader *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "opening a table");
    self->reader = (row_reader){next_row, close_csv};
    self->entry = entry;
    *out = &self->reader;
    csv_init(&self->parser, 0);
    self->fields = json_array();
    if (!self->fields)
        return error_memory(err, "opening a table");
    TRY(text_file_open(path, &self->file, err));
    const bool tabs =
        path_has_suffix(path, ".tsv") || (entry->ds_type && names_match(entry->ds_type, "tsv"));
    const header_guess header = find_header(self, tabs);
    self->header_is_usable = header.usable;
    restart(self, &header.place, header.dialect);
    return read_header(self, err);
}
