/* Which files of a folder or a Hub repository make a split, by the conventions of `datasets`. */
#ifndef VULKORA_DATASETS_SPLIT_FILES_H
#define VULKORA_DATASETS_SPLIT_FILES_H

#include "base/error.h"

#include <stddef.h>

/* Paths from the dataset's root. The calls below shorten the list in place, keeping its order. */
typedef struct {
    const char **items;
    size_t count;
} path_list;

/* `*` stays within a folder, unless the pattern has `**`. A folder matches all that it holds. */
bool path_matches(const char *pattern, const char *path);

/* Leaves out cards, metadata and hidden files and, unless `any_kind`, files that no reader takes.
 */
void keep_data_files(path_list *paths, bool any_kind);

/* Repositories often hold the same rows in two formats. */
void keep_commonest_kind(path_list *paths);

/* Keeps the files in a folder of this name, or named after it. */
void keep_configuration(path_list *paths, const char *name);

/* Keeps the files whose names tell the split. Failing those, "train" is the files whose names tell
 * none. The list is not empty. */
status keep_split(path_list *paths, const char *split, error *err);

#endif
