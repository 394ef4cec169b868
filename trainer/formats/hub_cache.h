/* One repository in the cache, laid out as huggingface_hub does:
 *
 *   blobs/ETAG                 a file's contents; ETAG.incomplete while they come
 *   snapshots/COMMIT/NAME      a link to a blob
 *   refs/REVISION              the commit that a branch or a tag last named
 *   trees/COMMIT.json          the commit's list of files
 *   .no_exist/COMMIT/NAME      marks a file that the commit lacks
 *
 * Callers check every name, etag and commit first. */
#ifndef VULKORA_FORMATS_HUB_CACHE_H
#define VULKORA_FORMATS_HUB_CACHE_H

#include "base/file.h"

#include <stdint.h>

/* Whether the text is `length` lower-case hexadecimal digits. */
bool hub_is_hash(const char *text, size_t length);

constexpr int SHA1_DIGITS = 40; /* of commits too */
constexpr int SHA256_DIGITS = 64;

/* Creates the folders that lead to `path`. */
status hub_cache_prepare(const char *path, error *err);

/* Waits for the lock file that huggingface_hub takes too. Closing `descriptor` releases it. */
status hub_cache_lock(const char *path, int *descriptor, error *err);

/* Whether the file's SHA-256, or its hash as a git blob, equals the etag. An etag of any other form
 * cannot be checked, and passes with a warning. */
status hub_cache_verify(const char *path, const char *etag, bool *matches, error *err);

/* Makes `link`, which is snapshots/COMMIT/`name`, lead to `blob`, which is blobs/`etag`. */
status hub_cache_link(const char *link, const char *name, const char *blob, const char *etag,
                      error *err);

#endif
