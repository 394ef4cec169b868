/* From one entry of `datasets` to the local files that hold its rows. */
#ifndef VULKORA_DATASETS_SOURCES_H
#define VULKORA_DATASETS_SOURCES_H

#include "base/arena.h"
#include "base/buffer.h"
#include "datasets/reader.h"

typedef struct {
    const char *path;
    const file_kind *kind;
} source_file;

/* Appends at least one source_file to `out`, with paths in `pool`, downloading them if need be.
 * `split` is the split's name, or NULL for an entry of `test_datasets` that names none. */
status sources_find(const dataset_settings *entry, const char *split, arena *pool, buffer *out,
                    error *err);

#endif
