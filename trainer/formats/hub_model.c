/* Which of a repository's files make a model. */
#include "base/numbers.h"
#include "formats/hub_gguf.h"
#include "formats/shards.h"

/* Each of these may be absent. */
static const char *const SMALL_FILES[] = {
    "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
    "chat_template.jinja",    "tokenizer.json",
};

/* Offline, a file that is not cached counts as absent. So config.json comes last, and an
 * interrupted download cannot pass for a model without a template. */
static status fetch_small_files(hub_repo *repo, file_path *folder, error *err)
{
    bool found;
    for (size_t i = 0; i < COUNT_OF(SMALL_FILES); i++)
        TRY(hub_repo_try_fetch(repo, SMALL_FILES[i], &found, err));
    TRY(hub_repo_try_fetch(repo, "config.json", &found, err));
    TRY(path_format(folder, err, "%s/snapshots/%s", repo->folder, repo->commit));
    if (!found || !folder_has_file(folder->text, "tokenizer.json"))
        TRY(hub_gguf_ask_for_tag(repo, err));
    file_path config;
    return hub_repo_fetch(repo, "config.json", &config, err);
}

/* The revision's ref comes after the files, so that offline it names a commit that has them. */
static status fetch_model(hub_repo *repo, const char *tag, const char *revision, hub_model *out,
                          error *err)
{
    TRY(hub_repo_resolve(repo, revision, err));
    TRY(tag ? hub_gguf_fetch(repo, tag, &out->path, err)
            : fetch_small_files(repo, &out->path, err));
    memcpy(out->commit, repo->commit, sizeof out->commit);
    return hub_repo_remember(repo, revision, err);
}

/* Ollama's files have no suffix. */
static bool is_gguf_file(const char *path)
{
    if (path_has_suffix(path, GGUF_SUFFIX))
        return true;
    char magic[4];
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    const bool whole = fread(magic, sizeof magic, 1, file) == 1;
    fclose(file);
    return whole && memcmp(magic, "GGUF", sizeof magic) == 0;
}

static const char *without_host(const char *name)
{
    static const char *const hosts[] = {"hf.co/", "huggingface.co/", "https://hf.co/",
                                        "https://huggingface.co/"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        if (strncmp(name, hosts[i], strlen(hosts[i])) == 0)
            return name + strlen(hosts[i]);
    return name;
}

static status open_remote(const char *name, const char *revision, hub_model *out, error *err)
{
    const char *tagged = without_host(name), *colon = strchr(tagged, ':');
    const char *local = path_has_suffix(name, GGUF_SUFFIX) ? "file" : "folder";
    char id[sizeof out->id];
    snprintf(id, sizeof id, "%.*s", (int)strcspn(tagged, ":"), tagged);
    if (!hub_is_repo_id(id) || (colon && !colon[1]) || strlen(tagged) >= sizeof out->id)
        return error_set(err, ERR_INPUT,
                         "the model %.500s is no %s, and no Hub id (owner/name, or owner/name:TYPE "
                         "for a GGUF)",
                         name, local);
    snprintf(out->id, sizeof out->id, "%s", tagged);
    out->is_gguf = colon != nullptr;

    hub_repo *repo;
    TRY(hub_repo_create(HUB_MODEL, id, &repo, err));
    const status st = fetch_model(repo, colon ? colon + 1 : nullptr, revision, out, err);
    const bool exists = *repo->commit != '\0';
    hub_repo_close(repo);
    return st == OK || exists || colon
               ? st
               : error_context(err, st, "%s is not a local %s", name, local);
}

status hub_model_open(const char *name, const char *revision, hub_model *out, error *err)
{
    *out = (hub_model){.is_gguf = path_is_file(name) && is_gguf_file(name)};
    if (out->is_gguf || path_is_folder(name))
        return path_format(&out->path, err, "%s", name);
    if (path_is_file(name))
        return error_set(err, ERR_INPUT,
                         "%s is a file, but cannot be read as a GGUF; name the model's folder",
                         name);
    return open_remote(name, revision ? revision : "main", out, err);
}

static status fetch_shards(hub_repo *repo, const char *index_path, error *err)
{
    json_t *shards, *tensors;
    TRY(shard_index_read(index_path, &shards, err));
    status st = OK;
    const char *shard;
    json_object_foreach (shards, shard, tensors) {
        file_path path;
        if (st == OK)
            st = hub_repo_fetch(repo, shard, &path, err);
    }
    json_decref(shards);
    return st;
}

static status fetch_weights(hub_repo *repo, error *err)
{
    file_path single, index;
    TRY(hub_repo_path(repo, WEIGHTS_FILE, &single, err));
    TRY(hub_repo_path(repo, SHARD_INDEX_FILE, &index, err));
    bool whole = path_is_file(single.text), sharded = path_is_file(index.text);
    if (!whole && !sharded)
        TRY(hub_repo_try_fetch(repo, WEIGHTS_FILE, &whole, err));
    if (whole)
        return OK;
    TRY(hub_repo_try_fetch(repo, SHARD_INDEX_FILE, &sharded, err));
    if (sharded)
        return fetch_shards(repo, index.text, err);
    if (repo->why_offline)
        return error_set(err, ERR_INPUT, "the weights of %s are not in the cache at %s, and %s",
                         repo->id, repo->settings.cache.text, repo->why_offline);
    TRY(hub_gguf_ask_for_tag(repo, err));
    return error_set(err, ERR_UNSUPPORTED,
                     "%s has no " WEIGHTS_FILE " or " SHARD_INDEX_FILE
                     "; use a copy of the model with safetensors weights",
                     repo->id);
}

status hub_model_fetch_weights(const hub_model *model, error *err)
{
    if (!*model->id || model->is_gguf)
        return OK;
    hub_repo *repo;
    TRY(hub_repo_create(HUB_MODEL, model->id, &repo, err));
    memcpy(repo->commit, model->commit, sizeof repo->commit);
    const status st = fetch_weights(repo, err);
    hub_repo_close(repo);
    return st;
}
