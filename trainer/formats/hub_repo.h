/* What the parts of the Hub client share about one repository. */
#ifndef VULKORA_FORMATS_HUB_REPO_H
#define VULKORA_FORMATS_HUB_REPO_H

#include "formats/hub.h"
#include "formats/hub_cache.h"
#include "formats/hub_http.h"

#include <jansson.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

struct hub_repo {
    hub_kind kind;
    const char *id;
    const char *kind_name; /* "models" or "datasets", as URLs and the cache spell it */
    const char *key;       /* its folder's name: "models--owner--name" */
    const char *folder;    /* in the cache */
    char commit[SHA1_DIGITS + 1];
    hub_settings settings;
    hub_client *client;
    const char *why_offline; /* nullptr while the Hub is to be asked */
    arena pool;
};

/* A repository with no commit yet. */
status hub_repo_create(hub_kind kind, const char *id, hub_repo **out, error *err);

/* Sets the commit from the Hub, or failing that from the cache. */
status hub_repo_resolve(hub_repo *repo, const char *revision, error *err);

/* Notes in the cache that `revision` names the commit, for use offline. */
status hub_repo_remember(const hub_repo *repo, const char *revision, error *err);

/* Where the snapshot has the file, or would have it. */
status hub_repo_path(const hub_repo *repo, const char *name, file_path *out, error *err);

/* As hub_repo_fetch, but a file that is not to be had is no error. */
status hub_repo_try_fetch(hub_repo *repo, const char *name, bool *found, error *err);

/* As hub_repo_list. Offline with no saved list, as when another program filled the cache, it gives
 * the files that the snapshot has. */
status hub_repo_list_usable(hub_repo *repo, const char *const **names, size_t *count, error *err);

status hub_repo_url(const hub_repo *repo, const char *revision, const char *name, file_path *url,
                    error *err);

/* Fails, with advice, unless the reply's code means success. */
status hub_repo_check_reply(const hub_repo *repo, const hub_reply *reply, error *err);

/* Sends a request, and checks its reply. */
status hub_repo_send(hub_repo *repo, const hub_request *request, hub_reply *reply, error *err);

/* Gets a JSON answer from the Hub's API. The caller releases it. */
status hub_repo_query(hub_repo *repo, const hub_request *request, hub_reply *reply, json_t **out,
                      error *err);

#endif
