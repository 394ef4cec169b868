#include "datasets/reader.h"

#include "base/file.h"

#include <strings.h>

const file_kind file_kinds[] = {
    {"parquet", parquet_reader_open, "row", {".parquet"}},
    {"json", json_reader_open, "line", {".jsonl", ".json", ".ndjson"}},
    {"csv", csv_reader_open, "line", {".csv", ".tsv"}},
    {"text", text_reader_open, "line", {".txt", ".text", ".md"}},
    {},
};

const file_kind *file_kind_of_path(const char *path)
{
    for (const file_kind *kind = file_kinds; kind->name; kind++)
        for (const char *const *suffix = kind->suffixes; *suffix; suffix++)
            if (path_has_suffix(path, *suffix))
                return kind;
    return nullptr;
}

status file_kind_named(const char *ds_type, const file_kind **out, error *err)
{
    for (const file_kind *kind = file_kinds; kind->name; kind++) {
        for (const char *const *suffix = kind->suffixes; *suffix; suffix++) {
            if (strcasecmp(ds_type, *suffix + 1) == 0) {
                *out = kind;
                return OK;
            }
        }
    }
    return error_set(err, ERR_INPUT, "ds_type is \"%s\"; use json, csv, tsv, parquet or text",
                     ds_type);
}
