/* Fetches a repository's files into the cache. */
#include "formats/hub_repo.h"
#include "formats/shards.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

status hub_repo_path(const hub_repo *repo, const char *name, file_path *out, error *err)
{
    if (!name_stays_inside(name))
        return error_set(err, ERR_INPUT, "the name %.200s leads outside the repository %s", name,
                         repo->id);
    return path_format(out, err, "%s/snapshots/%s/%s", repo->folder, repo->commit, name);
}

/* A file that the Hub has described. */
typedef struct {
    const char *name;
    file_path url;
    hub_reply about;
} remote_file;

/* -1 for a file that is not there. */
static int64_t size_of(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? info.st_size : -1;
}

static status complete_partial(hub_repo *repo, const remote_file *file, const char *partial,
                               error *err)
{
    const hub_request request = {.url = file->url.text,
                                 .file = fopen(partial, "ab"),
                                 .file_size = file->about.size,
                                 .label = file->name};
    if (!request.file)
        return error_set(err, ERR_IO, "cannot write %s: %s", partial, strerror(errno));
    hub_reply reply;
    status st =
        size_of(partial) < file->about.size ? hub_repo_send(repo, &request, &reply, err) : OK;
    if (st == OK && fsync(fileno(request.file)) != 0)
        st = error_set(err, ERR_IO, "cannot write %s: %s", partial, strerror(errno));
    fclose(request.file);
    if (st != OK && size_of(partial) > 0)
        return error_context(err, st, "run again to continue the part kept in %s",
                             repo->settings.cache.text);
    return st;
}

static status download_blob(hub_repo *repo, const remote_file *file, const char *blob, error *err)
{
    file_path partial;
    TRY(path_format(&partial, err, "%s.incomplete", blob));
    TRY(hub_cache_prepare(blob, err));
    /* The fault may lie in what an earlier run left, so that earns a second try. */
    for (int tries = size_of(partial.text) > 0 ? 2 : 1; tries > 0; tries--) {
        TRY(complete_partial(repo, file, partial.text, err));
        bool matches = false;
        if (size_of(partial.text) == file->about.size)
            TRY(hub_cache_verify(partial.text, file->about.etag, &matches, err));
        if (matches)
            return path_replace(partial.text, blob, err);
        TRY(path_remove(partial.text, err));
    }
    return error_set(err, ERR_IO,
                     "what came does not match its hash, and was discarded; try again");
}

static status store_file(hub_repo *repo, const remote_file *file, const char *link, error *err)
{
    const char *etag = file->about.etag;
    if (!*etag || etag[strspn(etag, ALPHANUMERIC "-_")] || file->about.size < 0)
        return error_set(err, ERR_IO, "the answer has no usable ETag or size; check HF_ENDPOINT");
    file_path blob, lock_path;
    TRY(path_format(&blob, err, "%s/blobs/%s", repo->folder, etag));
    TRY(path_format(&lock_path, err, "%s/.locks/%s/%s.lock", repo->settings.cache.text, repo->key,
                    etag));
    int lock;
    TRY(hub_cache_lock(lock_path.text, &lock, err));
    status st = OK;
    if (!path_is_file(link) && size_of(blob.text) != file->about.size)
        st = download_blob(repo, file, blob.text, err);
    if (st == OK)
        st = hub_cache_link(link, file->name, blob.text, etag, err);
    close(lock);
    return st;
}

static status fetch_remote(hub_repo *repo, const char *name, const char *link,
                           const char *absence_mark, error *err)
{
    remote_file file = {.name = name};
    TRY(hub_repo_url(repo, repo->commit, name, &file.url, err));
    TRY(hub_client_send(repo->client, &(hub_request){.url = file.url.text}, &file.about, err));
    const char *reason = file.about.error_code;
    if (file.about.code == 404 && (!*reason || strcmp(reason, "EntryNotFound") == 0)) {
        /* Only the Hub's own word is kept, since a mirror may get the file later. The mark merely
         * saves asking again, so a cache that is read-only does without. */
        error unused;
        if (*reason && hub_cache_prepare(absence_mark, &unused) == OK)
            file_write(absence_mark, "", 0, &unused);
        return OK;
    }
    TRY(hub_repo_check_reply(repo, &file.about, err));
    return store_file(repo, &file, link, err);
}

status hub_repo_try_fetch(hub_repo *repo, const char *name, bool *found, error *err)
{
    file_path link, absence_mark;
    TRY(hub_repo_path(repo, name, &link, err));
    TRY(path_format(&absence_mark, err, "%s/.no_exist/%s/%s", repo->folder, repo->commit, name));
    if (!path_is_file(link.text) && !path_is_file(absence_mark.text) && !repo->why_offline) {
        const status st = fetch_remote(repo, name, link.text, absence_mark.text, err);
        if (st != OK)
            return error_context(err, st, "cannot download %s of %s", name, repo->id);
    }
    *found = path_is_file(link.text);
    return OK;
}

status hub_repo_fetch(hub_repo *repo, const char *name, file_path *out, error *err)
{
    bool found;
    TRY(hub_repo_try_fetch(repo, name, &found, err));
    if (!found && repo->why_offline)
        return error_set(err, ERR_INPUT, "%s of %s is not in the cache at %s, and %s", name,
                         repo->id, repo->settings.cache.text, repo->why_offline);
    if (!found)
        return error_set(err, ERR_INPUT, "%s has no file %s on the Hub", repo->id, name);
    return hub_repo_path(repo, name, out, err);
}
