#include "formats/hub_gguf.h"

#include "base/numbers.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define PART_FORMAT "-%05d-of-%05d"
#define PART_PATTERN "-#####-of-#####"

constexpr size_t SUFFIX_LENGTH = sizeof GGUF_SUFFIX - 1;
constexpr size_t PART_LENGTH = sizeof PART_PATTERN - 1;

/* One file, or all the parts of a split one. */
typedef struct {
    const char *path;  /* in the repository, of the first part */
    const char *stem;  /* its name without the folder, the part's number and the suffix */
    const char *label; /* its type, such as "Q4_K_M" or "UD-Q4_K_XL"; failing that, its path */
    int parts;         /* 0 unless it is split */
} listed_gguf;

typedef struct {
    listed_gguf *models;
    size_t count;
    bool has_config, has_safetensors;
} gguf_listing;

/* How well a tag fits a file, from worst to best. */
typedef enum {
    FITS_NOT,
    FITS_A_WORD,
    FITS_THE_TYPE,
    FITS_THE_NAME,
    FITS_THE_PATH,
} tag_fit;

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* In either letter case. A '#' of the pattern stands for a digit. */
static bool starts_like(const char *text, const char *pattern)
{
    for (; *pattern; text++, pattern++)
        if (*pattern == '#' ? !isdigit((unsigned char)*text)
                            : tolower((unsigned char)*text) != *pattern)
            return false;
    return true;
}

static bool contains(const char *text, const char *pattern)
{
    while (*text && !starts_like(text, pattern))
        text++;
    return *text;
}

/* An underscore can go before a word, but never ends one: Q4_K is no word of Q4_K_M. */
static bool starts_word(const char *stem, const char *at)
{
    return at == stem || !isalnum((unsigned char)at[-1]);
}

static bool has_word(const char *stem, const char *word)
{
    const size_t length = strlen(word);
    for (const char *at = stem; *at; at++)
        if (starts_word(stem, at) && strncasecmp(at, word, length) == 0 &&
            (!at[length] || strchr("-.", at[length])))
            return true;
    return false;
}

/* The last word that looks like a type, with Unsloth's "UD-" if that goes before; or nullptr. */
static const char *find_type(const char *stem, int *length)
{
    static const char *const starts[] = {"q#", "iq#", "tq#", "f##", "fp#", "bf##", "mxfp#"};
    const char *type = nullptr;
    for (const char *at = stem; *at; at++)
        for (size_t i = 0; i < COUNT_OF(starts); i++)
            if (starts_word(stem, at) && starts_like(at, starts[i]))
                type = at;
    if (!type)
        return nullptr;
    const char *end = type + strcspn(type, "-.");
    if (type - stem >= 3 && starts_word(stem, type - 3) && starts_like(type - 3, "ud-"))
        type -= 3;
    *length = (int)(end - type);
    return type;
}

/* Adds a file, unless it is no language model or is a later part of one. */
static status list_file(arena *pool, const char *path, gguf_listing *out, error *err)
{
    out->has_config |= strcmp(path, "config.json") == 0;
    out->has_safetensors |= path_has_suffix(path, ".safetensors");
    if (!path_has_suffix(path, GGUF_SUFFIX))
        return OK;
    const char *name = base_name(path);
    size_t length = strlen(name) - SUFFIX_LENGTH;
    listed_gguf made = {.path = path};
    if (length >= PART_LENGTH && starts_like(name + length - PART_LENGTH, PART_PATTERN)) {
        length -= PART_LENGTH;
        if (!starts_like(name + length, "-00001"))
            return OK;
        made.parts = (int)strtol(name + length + strlen("-00001-of-"), nullptr, 10);
    }
    made.stem = arena_format(pool, "%.*s", (int)length, name);
    if (!made.stem)
        return error_memory(err, "listing a repository");
    int type_length;
    const char *type = find_type(made.stem, &type_length);
    made.label = type ? arena_format(pool, "%.*s", type_length, type) : path;
    if (!made.label)
        return error_memory(err, "listing a repository");
    /* With a type, "imatrix" only tells how a model was made. */
    if (!contains(name, "mmproj") && (type || !contains(name, "imatrix")))
        out->models[out->count++] = made;
    return OK;
}

static status list_ggufs(hub_repo *repo, gguf_listing *out, error *err)
{
    const char *const *paths;
    size_t count;
    TRY(hub_repo_list_usable(repo, &paths, &count, err));
    *out = (gguf_listing){.models = arena_alloc(&repo->pool, count, sizeof *out->models)};
    if (!out->models)
        return error_memory(err, "listing a repository");
    for (size_t i = 0; i < count; i++)
        TRY(list_file(&repo->pool, paths[i], out, err));
    return OK;
}

static tag_fit fit_of(const listed_gguf *model, const char *tag)
{
    return strcmp(model->path, tag) == 0 ? FITS_THE_PATH
           : strcasecmp(model->path, tag) == 0 || strcasecmp(base_name(model->path), tag) == 0
               ? FITS_THE_NAME
           : strcasecmp(model->label, tag) == 0 ? FITS_THE_TYPE
           : has_word(model->stem, tag)         ? FITS_A_WORD
                                                : FITS_NOT;
}

static void append_item(buffer *list, const char *item)
{
    buffer_format(list, "%s%s", list->size ? ", " : "", item);
}

/* Ends the message in `err` with the types that there are. */
static void offer_types(const gguf_listing *listing, error *err)
{
    buffer types = {};
    for (size_t i = 0; i < listing->count; i++) {
        size_t first = 0;
        while (strcasecmp(listing->models[first].label, listing->models[i].label) != 0)
            first++;
        if (first == i)
            append_item(&types, listing->models[i].label);
    }
    const error start = *err;
    error_write(err, "%s; its types are %s", start.message, buffer_text(&types));
    buffer_free(&types);
}

static status choose(const hub_repo *repo, const gguf_listing *listing, const char *tag,
                     const listed_gguf **out, error *err)
{
    if (listing->count == 0 && repo->why_offline)
        return error_set(err, ERR_INPUT, "no GGUF of %s is in the cache at %s, and %s", repo->id,
                         repo->settings.cache.text, repo->why_offline);
    if (listing->count == 0)
        return error_set(err, ERR_INPUT, "%s has no GGUF model; leave out :%s", repo->id, tag);
    const listed_gguf *end = listing->models + listing->count;
    tag_fit best = FITS_NOT;
    for (const listed_gguf *model = listing->models; model < end; model++)
        best = MAX(best, fit_of(model, tag));
    if (best == FITS_NOT) {
        error_write(err, "%s has no GGUF named %s%s", repo->id, tag,
                    repo->why_offline ? " that the cache knows of" : "");
        offer_types(listing, err);
        return ERR_INPUT;
    }
    buffer paths = {};
    int matches = 0;
    for (const listed_gguf *model = listing->models; model < end; model++) {
        if (fit_of(model, tag) == best) {
            append_item(&paths, model->path);
            *out = model;
            matches++;
        }
    }
    if (matches != 1) {
        error_write(err, "%s fits %d GGUFs of %s, so put a file's name after the colon: %.500s",
                    tag, matches, repo->id, buffer_text(&paths));
        offer_types(listing, err);
    }
    buffer_free(&paths);
    return matches == 1 ? OK : ERR_INPUT;
}

status hub_gguf_fetch(hub_repo *repo, const char *tag, file_path *out, error *err)
{
    gguf_listing listing;
    const listed_gguf *model;
    TRY(list_ggufs(repo, &listing, err));
    TRY(choose(repo, &listing, tag, &model, err));
    TRY(hub_repo_fetch(repo, model->path, out, err));
    const char *suffix = model->path + strlen(model->path) - SUFFIX_LENGTH;
    for (int part = 2; part <= model->parts; part++) {
        file_path name, unused;
        TRY(path_format(&name, err, "%.*s" PART_FORMAT "%s",
                        (int)(suffix - PART_LENGTH - model->path), model->path, part, model->parts,
                        suffix));
        TRY(hub_repo_fetch(repo, name.text, &unused, err));
    }
    return OK;
}

status hub_gguf_ask_for_tag(hub_repo *repo, error *err)
{
    gguf_listing listing;
    /* Where the files cannot be listed, the caller's own complaint stands. */
    if (list_ggufs(repo, &listing, &(error){}) != OK || listing.count == 0 ||
        (listing.has_config && listing.has_safetensors))
        return OK;
    error_write(err, "%s holds GGUF files; name one as %s:TYPE", repo->id, repo->id);
    offer_types(&listing, err);
    return ERR_INPUT;
}
