#include "datasets/sources.h"

#include "base/file.h"
#include "base/log.h"
#include "base/numbers.h"
#include "datasets/card.h"
#include "datasets/input_limits.h"
#include "datasets/split_files.h"

#include <glob.h>

typedef struct {
    const dataset_settings *entry;
    const char *split;
    arena *pool;
    buffer *out;
    hub_repo *repo; /* nullptr for a folder */
    buffer names;   /* const char *: all files, from the root */
    buffer card;    /* card_files */
} search;

static status add_file(search *self, const char *path, error *err)
{
    source_file file = {arena_format(self->pool, "%s", path), file_kind_of_path(path),
                        .on_hub = self->repo != nullptr};
    if (self->entry->ds_type)
        TRY(file_kind_named(self->entry->ds_type, &file.kind, err));
    if (!file.kind)
        return error_set(err, ERR_INPUT,
                         "the extension of %s is not jsonl, json, csv, tsv, parquet or txt; unpack "
                         "or export the file as one of those, or set ds_type",
                         path);
    buffer_append(self->out, &file, sizeof file);
    return file.path && !self->out->failed ? OK : error_memory(err, "listing the data files");
}

static status add_local_pattern(search *self, const char *pattern, error *err)
{
    if (path_is_file(pattern))
        return add_file(self, pattern, err);
    glob_t found;
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet */
    status st = glob(pattern, 0, nullptr, &found) == 0
                    ? OK
                    : error_set(err, ERR_INPUT, "there is no file or folder %s", pattern);
    for (size_t i = 0; st == OK && i < found.gl_pathc; i++)
        st = add_file(self, found.gl_pathv[i], err);
    globfree(&found);
    return st;
}

/* `prefix` is empty, or a subfolder with its slash. */
static status list_folder(search *self, const char *prefix, int depth, error *err)
{
    file_path path;
    TRY(path_format(&path, err, "%s/%s", self->entry->path, prefix));
    if (depth > FOLDER_DEPTH_LIMIT)
        return error_set(err, ERR_INPUT, "folders nest deeper than the limit of %d at %s",
                         FOLDER_DEPTH_LIMIT, path.text);
    char **names = nullptr;
    size_t count = 0;
    TRY(folder_list(path.text, self->pool, &names, &count, err));
    for (size_t i = 0; i < count; i++) {
        if (names[i][0] == '.')
            continue;
        TRY(path_format(&path, err, "%s/%s%s", self->entry->path, prefix, names[i]));
        const bool is_folder = path_is_folder(path.text);
        const char *name =
            arena_format(self->pool, "%s%s%s", prefix, names[i], is_folder ? "/" : "");
        if (!name)
            return error_memory(err, "listing the data files");
        if (is_folder)
            TRY(list_folder(self, name, depth + 1, err));
        else
            buffer_append(&self->names, (const void *)&name, sizeof name);
    }
    return OK;
}

static status list_repo(search *self, error *err)
{
    TRY(hub_repo_open(HUB_DATASET, self->entry->path, self->entry->revision, &self->repo, err));
    const char *const *names = nullptr;
    size_t count = 0;
    TRY(hub_repo_list(self->repo, &names, &count, err));
    buffer_append(&self->names, (const void *)names, count * sizeof *names);
    return OK;
}

static status locate(const search *self, const char *name, file_path *out, error *err)
{
    if (self->repo)
        return hub_repo_fetch(self->repo, name, out, err);
    return path_format(out, err, "%s/%s", self->entry->path, name);
}

static status add_paths(search *self, const path_list *paths, error *err)
{
    for (size_t i = 0; i < paths->count; i++) {
        file_path path;
        if (!self->repo)
            TRY(locate(self, paths->items[i], &path, err));
        TRY(add_file(self, self->repo ? paths->items[i] : path.text, err));
    }
    return OK;
}

static status add_data_files(search *self, const path_list *paths, error *err)
{
    const text_list *patterns = &self->entry->data_files;
    for (size_t i = 0; i < patterns->count; i++) {
        const size_t before = self->out->size;
        for (size_t j = 0; j < paths->count; j++)
            if (path_matches(patterns->items[i], paths->items[j]))
                TRY(add_paths(self, &(path_list){&paths->items[j], 1}, err));
        if (self->out->size > before)
            continue;
        if (self->repo)
            return error_set(err, ERR_INPUT, "data_files: no file matches %s", patterns->items[i]);
        TRY(add_local_pattern(self, patterns->items[i], err));
    }
    return OK;
}

static status read_card(search *self, const path_list *paths, error *err)
{
    for (size_t i = 0; i < paths->count; i++) {
        if (strcmp(paths->items[i], "README.md") != 0)
            continue;
        file_path path;
        TRY(locate(self, paths->items[i], &path, err));
        return card_read(path.text, self->entry->name, self->pool, &self->card, err);
    }
    return OK;
}

/* Keeps the files that the card gives to the split. False, keeping all, if it lists no such split.
 */
static bool keep_card_split(const search *self, path_list *paths, const char *split)
{
    const card_files *listed = (const void *)self->card.data;
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++) {
        bool wanted = false;
        for (size_t j = 0; j < self->card.size / sizeof *listed; j++)
            wanted |= (!listed[j].split || strcmp(listed[j].split, split) == 0) &&
                      path_matches(listed[j].pattern, paths->items[i]);
        if (wanted)
            paths->items[kept++] = paths->items[i];
    }
    if (kept > 0)
        paths->count = kept;
    return kept > 0;
}

static status choose_split(const search *self, path_list *paths, const char *split, error *err)
{
    const card_files *listed = (const void *)self->card.data;
    if (self->card.size == 0)
        return keep_split(paths, split, err);
    if (!keep_card_split(self, paths, split))
        return error_set(err, ERR_INPUT,
                         "its card gives no data file for the split \"%s\"; set `split` (to %s, "
                         "for example) or `data_files`",
                         split, listed->split ? listed->split : "train");
    return listed->split ? OK : keep_split(paths, split, err);
}

/* A validation set that names no split is the test split, or the validation split, or else a set
 * that has no splits. A failed choice leaves the list as it was. */
static status choose_validation(const search *self, path_list *paths, error *err)
{
    if (choose_split(self, paths, "test", err) == OK ||
        choose_split(self, paths, "validation", err) == OK)
        return OK;
    return choose_split(self, paths, "train", err);
}

static status add_split(search *self, path_list *paths, error *err)
{
    TRY(read_card(self, paths, err));
    const char *name = self->entry->name;
    if (self->card.size == 0 && name && strcmp(name, "default") != 0)
        keep_configuration(paths, name);
    keep_data_files(paths, true);
    const size_t candidates = paths->count;
    keep_data_files(paths, self->entry->ds_type && !self->repo);
    if (self->repo && self->card.size == 0)
        keep_commonest_kind(paths);
    if (paths->count == 0)
        return error_set(err, ERR_INPUT, "it has no jsonl, json, csv, tsv, parquet or txt file%s%s",
                         name ? " for the name " : "", name ? name : "");
    TRY(self->split ? choose_split(self, paths, self->split, err)
                    : choose_validation(self, paths, err));
    if (paths->count < candidates && self->card.size == 0)
        log_note("%s: reading %zu of its %zu files, from %s on; the others are of another split or "
                 "format, and data_files chooses differently",
                 self->entry->path, paths->count, candidates, paths->items[0]);
    return add_paths(self, paths, err);
}

static status add_collection(search *self, error *err)
{
    TRY(path_is_folder(self->entry->path) ? list_folder(self, "", 0, err) : list_repo(self, err));
    if (self->names.failed)
        return error_memory(err, "listing the data files");
    path_list paths = {(const char **)self->names.data, self->names.size / sizeof(char *)};
    return self->entry->data_files.count > 0 ? add_data_files(self, &paths, err)
                                             : add_split(self, &paths, err);
}

/* In `path: json`, the path names only the loader of the local data_files. */
static bool names_loader(const dataset_settings *entry)
{
    const file_kind *kind = nullptr;
    error unused;
    return entry->data_files.count > 0 && file_kind_named(entry->path, &kind, &unused) == OK;
}

status sources_find(const dataset_settings *entry, const char *split, arena *pool, buffer *out,
                    hub_repo **repo, error *err)
{
    search self = {.entry = entry, .split = split, .pool = pool, .out = out};
    *repo = nullptr;
    const char *path = entry->path;
    const bool is_folder = path_is_folder(path);
    if (!is_folder &&
        (names_loader(entry) || (path_is_file(path) && entry->data_files.count > 0))) {
        for (size_t i = 0; i < entry->data_files.count; i++)
            TRY(add_local_pattern(&self, entry->data_files.items[i], err));
        return OK;
    }
    if (!is_folder && (path_is_file(path) || file_kind_of_path(path) || !hub_is_repo_id(path)))
        return add_local_pattern(&self, path, err);
    const status st = add_collection(&self, err);
    const bool never_opened = !is_folder && !self.repo;
    *repo = self.repo;
    buffer_free(&self.names);
    buffer_free(&self.card);
    if (st == OK)
        return OK;
    return error_context(err, st, never_opened ? "%s is no file or folder here" : "%s", path);
}

status source_fetch(source_file *file, hub_repo *repo, arena *pool, error *err)
{
    if (!file->on_hub)
        return OK;
    file_path path;
    TRY(hub_repo_fetch(repo, file->path, &path, err));
    *file = (source_file){.path = arena_format(pool, "%s", path.text), .kind = file->kind};
    return file->path ? OK : error_memory(err, "listing the data files");
}
