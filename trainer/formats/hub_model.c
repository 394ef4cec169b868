/* Which of a repository's files make a model. */
#include "base/numbers.h"
#include "formats/hub_repo.h"
#include "formats/shards.h"

/* Each of these may be absent. */
static const char *const SMALL_FILES[] = {
    "generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
    "chat_template.jinja",    "tokenizer.json",
};

/* Offline, a file that is not cached counts as absent. So config.json and the revision's ref come
 * last, and an interrupted download cannot pass for a model without a template. */
static status fetch_small_files(hub_repo *repo, const char *revision, hub_model *out, error *err)
{
    TRY(hub_repo_resolve(repo, revision, err));
    for (size_t i = 0; i < COUNT_OF(SMALL_FILES); i++) {
        bool found;
        TRY(hub_repo_try_fetch(repo, SMALL_FILES[i], &found, err));
    }
    file_path config;
    TRY(hub_repo_fetch(repo, "config.json", &config, err));
    TRY(hub_repo_remember(repo, revision, err));

    snprintf(out->id, sizeof out->id, "%s", repo->id);
    memcpy(out->commit, repo->commit, sizeof out->commit);
    return path_format(&out->path, err, "%s/snapshots/%s", repo->folder, repo->commit);
}

status hub_model_open(const char *name, const char *revision, hub_model *out, error *err)
{
    *out = (hub_model){};
    if (path_is_folder(name))
        return path_format(&out->path, err, "%s", name);
    if (path_is_file(name))
        return error_set(err, ERR_INPUT, "%s is a file; name the model's folder", name);
    if (!hub_is_repo_id(name))
        return error_set(err, ERR_INPUT,
                         "the model %.500s is no folder, and no Hub id (owner/name)", name);
    hub_repo *repo;
    TRY(hub_repo_create(HUB_MODEL, name, &repo, err));
    const status st = fetch_small_files(repo, revision ? revision : "main", out, err);
    const bool exists = *repo->commit != '\0';
    hub_repo_close(repo);
    return st == OK || exists ? st : error_context(err, st, "%s is not a local folder", name);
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
    return error_set(err, ERR_UNSUPPORTED,
                     "%s has no " WEIGHTS_FILE " or " SHARD_INDEX_FILE
                     "; use a copy of the model with safetensors weights",
                     repo->id);
}

status hub_model_fetch_weights(const hub_model *model, error *err)
{
    if (!*model->id)
        return OK;
    hub_repo *repo;
    TRY(hub_repo_create(HUB_MODEL, model->id, &repo, err));
    memcpy(repo->commit, model->commit, sizeof repo->commit);
    const status st = fetch_weights(repo, err);
    hub_repo_close(repo);
    return st;
}
