#include "datasets/split_files.h"

#include "base/file.h"
#include "base/numbers.h"
#include "datasets/reader.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

static const struct {
    const char *split;
    const char *words[5];
} split_words[] = {
    {"train", {"train", "training"}},
    {"validation", {"validation", "valid", "dev", "val"}},
    {"test", {"test", "testing", "eval", "evaluation"}},
};

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_matches(const char *pattern, const char *path)
{
    pattern += strncmp(pattern, "./", 2) == 0 ? 2 : 0;
    const size_t length = strlen(pattern);
    if (strncmp(pattern, path, length) == 0 && (path[length] == '\0' || path[length] == '/'))
        return true;
    const char *deep = strstr(pattern, "**");
    if (fnmatch(pattern, path, deep ? 0 : FNM_PATHNAME) == 0)
        return true;
    const size_t before = deep ? (size_t)(deep - pattern) : 0; /* it may stand for no folder */
    return deep && deep[2] == '/' && strncmp(pattern, path, before) == 0 &&
           fnmatch(deep + 3, path + before, 0) == 0;
}

static void keep_where(path_list *paths, bool (*test)(const char *path, const void *context),
                       const void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++)
        if (test(paths->items[i], context))
            paths->items[kept++] = paths->items[i];
    paths->count = kept;
}

static size_t count_where(const path_list *paths,
                          bool (*test)(const char *path, const void *context), const void *context)
{
    size_t count = 0;
    for (size_t i = 0; i < paths->count; i++)
        count += test(paths->items[i], context);
    return count;
}

static bool is_data(const char *path, const void *any_kind)
{
    static const char *const metadata[] = {
        "README.md",          "README.txt",        "LICENSE",
        "LICENSE.md",         "LICENSE.txt",       "dataset_info.json",
        "dataset_infos.json", "dataset_dict.json", "config.json",
    };
    for (size_t i = 0; i < COUNT_OF(metadata); i++)
        if (strcasecmp(base_name(path), metadata[i]) == 0)
            return false;
    if (path[0] == '.' || strstr(path, "/.") || strstr(path, "__MACOSX/"))
        return false;
    return *(const bool *)any_kind || file_kind_of_path(path);
}

void keep_data_files(path_list *paths, bool any_kind)
{
    keep_where(paths, is_data, &any_kind);
}

static bool has_kind(const char *path, const void *kind)
{
    return file_kind_of_path(path) == kind;
}

/* A tie goes to the kind that the table of kinds lists first. */
void keep_commonest_kind(path_list *paths)
{
    const file_kind *best = nullptr;
    size_t most = 0;
    for (const file_kind *kind = file_kinds; kind->name; kind++) {
        const size_t count = count_where(paths, has_kind, kind);
        if (count > most) {
            best = kind;
            most = count;
        }
    }
    keep_where(paths, has_kind, best);
}

/* Whether `word` is in the path with only these characters, or the path's ends, around it. */
static bool has_word(const char *path, const char *word, const char *before, const char *after)
{
    const size_t length = strlen(word);
    for (const char *at = path; *at; at++)
        if ((at == path || strchr(before, at[-1])) && strncasecmp(at, word, length) == 0 &&
            strchr(after, at[length]))
            return true;
    return false;
}

static bool is_in_configuration(const char *path, const void *name)
{
    return has_word(path, name, "/", "/.");
}

void keep_configuration(path_list *paths, const char *name)
{
    keep_where(paths, is_in_configuration, name);
}

/* SPLIT-00000-of-00002.parquet. Returns the length of SPLIT, or 0. */
static size_t shard_split_length(const char *name)
{
    for (const char *dash = name; (dash = strchr(dash, '-')); dash++)
        if (fnmatch("-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]*", dash, 0) == 0)
            return (size_t)(dash - name);
    return 0;
}

/* A document's title may have any word in it, so only its folder or its whole name tells. */
static bool is_named(const char *path, const char *word)
{
    const file_kind *kind = file_kind_of_path(path);
    if (kind && kind->open == text_reader_open)
        return has_word(path, word, "/.", "/.");
    return has_word(path, word, "/-._ 0123456789", "/-._ 0123456789");
}

static bool is_in_split(const char *path, const void *context)
{
    const char *split = context;
    const size_t shard = shard_split_length(base_name(path));
    if (shard > 0)
        return shard == strlen(split) && strncmp(base_name(path), split, shard) == 0;
    for (size_t i = 0; i < COUNT_OF(split_words); i++)
        if (strcmp(split, split_words[i].split) == 0)
            for (const char *const *word = split_words[i].words; *word; word++)
                if (is_named(path, *word))
                    return true;
    return is_named(path, split);
}

static bool is_in_no_split(const char *path, [[maybe_unused]] const void *context)
{
    for (size_t i = 0; i < COUNT_OF(split_words); i++)
        if (is_in_split(path, split_words[i].split))
            return false;
    return shard_split_length(base_name(path)) == 0;
}

status keep_split(path_list *paths, const char *split, error *err)
{
    const size_t unnamed = count_where(paths, is_in_no_split, nullptr);
    if (count_where(paths, is_in_split, split) > 0)
        keep_where(paths, is_in_split, split);
    else if (unnamed > 0 && strcmp(split, "train") == 0)
        keep_where(paths, is_in_no_split, nullptr);
    else
        return error_set(
            err, ERR_INPUT,
            "no file belongs to the split \"%s\" (one of its files is %s); set `split` "
            "or `data_files`",
            split, paths->items[0]);
    return OK;
}
