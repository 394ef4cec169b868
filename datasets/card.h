/* A dataset's card: the YAML at the top of its README.md, whose `configs` say which files make
 * each split of each configuration. */
#ifndef VULKORA_DATASETS_CARD_H
#define VULKORA_DATASETS_CARD_H

#include "base/arena.h"
#include "base/buffer.h"

typedef struct {
    const char *split;   /* nullptr where the files' names must tell */
    const char *pattern; /* of paths, from the dataset's root */
} card_files;

/* Appends card_files to `out`, with texts in `pool`, for the configuration `name`, or for the
 * default one if that is nullptr. Appends nothing if the card has no `configs`. */
status card_read(const char *path, const char *name, arena *pool, buffer *out, error *err);

#endif
