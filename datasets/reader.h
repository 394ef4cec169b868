/* Readers cut a data file into rows. They stream, so a file may be larger than memory, and leave
 * the costly parsing of JSON to the threads that convert the rows. */
#ifndef VULKORA_DATASETS_READER_H
#define VULKORA_DATASETS_READER_H

#include "base/error.h"
#include "formats/data_settings.h"

#include <jansson.h>
#include <stdint.h>

typedef enum {
    ROW_END,      /* the file has no more */
    ROW_JSON,     /* `bytes` is JSON text */
    ROW_OBJECT,   /* `object` holds the columns, and now belongs to the caller */
    ROW_DOCUMENT, /* `bytes` is a text file, or one part of a large one */
    ROW_BAD,      /* `bytes` says what is wrong; later rows can still be read */
} row_kind;

typedef struct {
    row_kind kind;
    int64_t line;      /* where the row starts, from 1; in Parquet, the row's number */
    const char *bytes; /* valid until the next call */
    size_t size;
    json_t *object;
    bool text_before, text_after; /* the document has other parts */
} raw_row;

typedef struct row_reader row_reader;
struct row_reader {
    /* A failure ends the file. Its message gives the line, but not the path. */
    status (*next)(row_reader *self, raw_row *out, error *err);
    void (*close)(row_reader *self);
};

/* `path` and `entry` must outlive the reader. Close a non-nullptr `*out` after a failure too. */
typedef status reader_open(const char *path, const dataset_settings *entry, row_reader **out,
                           error *err);

reader_open json_reader_open, csv_reader_open, parquet_reader_open, text_reader_open;

typedef struct {
    const char *name; /* as `ds_type` spells it */
    reader_open *open;
    const char *place; /* what raw_row.line counts: "line" or "row" */
    const char *suffixes[4];
} file_kind;

extern const file_kind file_kinds[]; /* ends with a zeroed one */

/* The kind that the path's extension tells, or nullptr. */
const file_kind *file_kind_of_path(const char *path);
status file_kind_named(const char *ds_type, const file_kind **out, error *err);

#endif
