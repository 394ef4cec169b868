/* Lists a commit's files, and keeps the list in the cache in huggingface_hub's format. */
#include "base/json.h"
#include "formats/hub_repo.h"
#include "formats/shards.h"

#include <stdlib.h>
#include <string.h>

constexpr int TREE_FORMAT_VERSION = 1;
constexpr int MAX_PAGES = 1000; /* the Hub puts a thousand entries on a page */

static status add_page(json_t *page, json_t *files, error *err)
{
    if (!json_is_array(page))
        return error_set(err, ERR_IO, "the answer is not a list of files; check HF_ENDPOINT");
    size_t index;
    json_t *entry;
    json_array_foreach (page, index, entry) {
        const char *type = json_string_value(json_object_get(entry, "type"));
        const char *path = json_string_value(json_object_get(entry, "path"));
        if (!type || !path || !name_stays_inside(path))
            return error_set(err, ERR_IO, "the name %.200s leads outside the repository",
                             path ? path : "");
        if (strcmp(type, "file") != 0)
            continue;
        const json_t *lfs = json_object_get(entry, "lfs");
        json_t *details = json_pack(
            "{s:O*, s:O*, s:O*, s:O*, s:O*}", "size", json_member(entry, "size"), "blob_id",
            json_member(entry, "oid"), "lfs_sha256", json_member(lfs, "oid"), "lfs_size",
            json_member(lfs, "size"), "xet_hash", json_member(entry, "xetHash"));
        if (json_object_set_new(files, path, details) != 0)
            return error_memory(err, "listing a repository");
    }
    return OK;
}

static status ask_files(hub_repo *repo, json_t *files, error *err)
{
    file_path url;
    TRY(path_format(&url, err, "%s/api/%s/%s/tree/%s?recursive=true&expand=false",
                    repo->settings.endpoint.text, repo->kind_name, repo->id, repo->commit));
    for (int pages = 0; pages < MAX_PAGES; pages++) {
        hub_reply reply;
        json_t *page;
        TRY(hub_repo_query(repo, &(hub_request){.url = url.text}, &reply, &page, err));
        const status st = add_page(page, files, err);
        json_decref(page);
        if (st != OK || !*reply.next_page)
            return st;
        TRY(path_format(&url, err, "%s", reply.next_page));
    }
    return error_set(err, ERR_UNSUPPORTED,
                     "the list has over %d pages; download the files you need", MAX_PAGES);
}

/* Leaves `tree` for the caller to release. */
static status get_tree(hub_repo *repo, json_t **tree, error *err)
{
    error unused;
    file_path path;
    TRY(path_format(&path, err, "%s/trees/%s.json", repo->folder, repo->commit));
    if (json_read_object(path.text, tree, &unused) == OK &&
        json_integer_value(json_object_get(*tree, "format_version")) == TREE_FORMAT_VERSION)
        return OK;
    if (repo->why_offline)
        return error_set(err, ERR_INPUT, "the list is not in the cache, and %s", repo->why_offline);
    json_decref(*tree);
    *tree = json_pack("{s:i, s:{}}", "format_version", TREE_FORMAT_VERSION, "files");
    TRY(ask_files(repo, json_object_get(*tree, "files"), err));
    /* A cache that is read-only does without. */
    if (hub_cache_prepare(path.text, &unused) == OK)
        json_write_file(path.text, *tree, &unused);
    return OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static status sort_names(json_t *files, arena *pool, const char *const **names, size_t *count,
                         error *err)
{
    const char **list = arena_alloc(pool, json_object_size(files), sizeof *list);
    if (!list)
        return error_memory(err, "listing a repository");
    size_t listed = 0;
    const char *name;
    json_t *details;
    json_object_foreach (files, name, details) {
        list[listed] = arena_format(pool, "%s", name);
        if (!list[listed++])
            return error_memory(err, "listing a repository");
    }
    qsort(list, listed, sizeof *list, compare_names);
    *names = list;
    *count = listed;
    return OK;
}

status hub_repo_list(hub_repo *repo, const char *const **names, size_t *count, error *err)
{
    json_t *tree = nullptr;
    status st = get_tree(repo, &tree, err);
    if (st == OK)
        st = sort_names(json_object_get(tree, "files"), &repo->pool, names, count, err);
    json_decref(tree);
    return st == OK ? OK : error_context(err, st, "cannot list the files of %s", repo->id);
}

/* Adds the files under `folder`, named without the first `skipped` bytes of their paths. */
static status add_cached(arena *pool, const char *folder, size_t skipped, json_t *files, error *err)
{
    char **names;
    size_t count;
    TRY(folder_list(folder, pool, &names, &count, err));
    for (size_t i = 0; i < count; i++) {
        const char *path = arena_format(pool, "%s/%s", folder, names[i]);
        if (path && path_is_folder(path))
            TRY(add_cached(pool, path, skipped, files, err));
        else if (!path || json_object_set_new_nocheck(files, path + skipped, json_null()) != 0)
            return error_memory(err, "listing a repository");
    }
    return OK;
}

status hub_repo_list_usable(hub_repo *repo, const char *const **names, size_t *count, error *err)
{
    const status listed = hub_repo_list(repo, names, count, err);
    file_path snapshot;
    if (listed == OK || !repo->why_offline)
        return listed;
    TRY(path_format(&snapshot, err, "%s/snapshots/%s", repo->folder, repo->commit));
    if (!path_is_folder(snapshot.text))
        return listed;
    json_t *files = json_object();
    status st = add_cached(&repo->pool, snapshot.text, strlen(snapshot.text) + 1, files, err);
    if (st == OK)
        st = sort_names(files, &repo->pool, names, count, err);
    json_decref(files);
    return st;
}
