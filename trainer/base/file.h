/* Paths, mapped files, and files that are written whole or not at all. */
#ifndef VULKORA_BASE_FILE_H
#define VULKORA_BASE_FILE_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

#include <stdio.h>

typedef struct {
    char text[4096];
} file_path;

/* Fails if the path is too long. */
[[gnu::format(printf, 3, 4)]]
status path_format(file_path *out, error *err, const char *format, ...);
status path_absolute(const char *path, file_path *out, error *err); /* the path must exist */
/* What follows the last slash; and what comes before it, or "." where there is none. */
const char *path_name(const char *path);
status path_parent(const char *path, file_path *out, error *err);
bool path_is_file(const char *path);
bool path_is_folder(const char *path);
bool folder_has_file(const char *folder, const char *name);
/* Whether the path ends with `suffix`, in either letter case. */
bool path_has_suffix(const char *path, const char *suffix);

/* Creates the folder and its missing parents. */
status folder_create(const char *path, error *err);
/* The names in a folder, sorted bytewise, without "." and "..". They live in `pool`. */
status folder_list(const char *path, arena *pool, char ***names, size_t *count, error *err);
/* Removes a file, or a folder with its contents, following no link. Absence is no error. */
status path_remove(const char *path, error *err);
/* Renames `from` over `to`, and makes that survive a power cut. */
status path_replace(const char *from, const char *to, error *err);

/* The path of a file in this program's cache folder, which is created: VULKORA_CACHE, or else
 * vulkora/ in the user's cache. All that is kept there can be made again. */
status cache_path(const char *name, file_path *out, error *err);

/* The bytes that can still be written in a folder; SIZE_MAX where that is unknown. */
size_t folder_free_bytes(const char *path);

/* Keeps other processes from locking the folder, until it is unlocked or this one ends. */
typedef struct {
    bool held;
    int descriptor;
} folder_lock;

/* Leaves `out->held` false where another process has the lock. */
status folder_try_lock(const char *path, folder_lock *out, error *err);
void folder_unlock(folder_lock *lock);

typedef struct {
    const unsigned char *data; /* read-only; never nullptr once mapped */
    size_t size;
} mapped_file;

status file_map(const char *path, mapped_file *out, error *err);
/* Lets go of the memory behind part of a mapping. It is read again if it is used again. */
void file_release_pages(const void *start, size_t size);
void file_unmap(mapped_file *file);

/* Appends a text file to `out`, without a byte-order mark. Refuses more than `limit` bytes. */
status file_read_text(const char *path, size_t limit, buffer *out, error *err);

/* Write to `stream` with stdio, unchecked; file_commit finds any failure. The file appears under
 * its name only when it is whole and on disk. Commit or abandon each writer. */
typedef struct {
    FILE *stream;
    file_path path, temporary;
} file_writer;

status file_create(const char *path, file_writer *out, error *err);
status file_commit(file_writer *writer, error *err);
void file_abandon(file_writer *writer);
status file_write(const char *path, const void *bytes, size_t size, error *err);
status folder_copy_file(const char *from, const char *to, const char *name, error *err);

#endif
