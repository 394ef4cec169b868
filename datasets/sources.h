/* From one entry of `datasets` to the local files that hold its rows. */
#ifndef VULKORA_DATASETS_SOURCES_H
#define VULKORA_DATASETS_SOURCES_H

#include "base/arena.h"
#include "base/buffer.h"
#include "datasets/reader.h"
#include "formats/hub.h"

typedef struct {
    const char *path;
    const file_kind *kind;
    bool on_hub; /* `path` is still the name in a repository: see source_fetch */
} source_file;

/* Appends at least one source_file to `out`, with paths in `pool`. `split` is the split's name, or
 * nullptr for an entry of `test_datasets` that names none. Close `*repo`, after a failure too. */
status sources_find(const dataset_settings *entry, const char *split, arena *pool, buffer *out,
                    hub_repo **repo, error *err);

/* Makes the path a local one. A slice so downloads only the files that it reaches. */
status source_fetch(source_file *file, hub_repo *repo, arena *pool, error *err);

#endif
