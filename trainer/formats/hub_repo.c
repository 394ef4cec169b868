/* Opens a repository, and finds its commit. */
#include "formats/hub_repo.h"

#include "base/log.h"
#include "base/numbers.h"
#include "formats/shards.h"

#include <stdlib.h>

constexpr int LONGEST_NAME_PART = 96;

bool hub_is_repo_id(const char *text)
{
    if (strstr(text, "--") || strstr(text, ".."))
        return false;
    for (int part = 0; part < 2; part++, text++) {
        const size_t length = strspn(text, ALPHANUMERIC "-_.");
        if (length == 0 || length > LONGEST_NAME_PART || strchr("-.", *text))
            return false;
        text += length;
        if (*text != '/')
            return !*text;
    }
    return false;
}

static status set_up(hub_repo *repo, const char *id, error *err)
{
    TRY(hub_settings_read(&repo->settings, err));
    if (repo->settings.offline)
        repo->why_offline = "HF_HUB_OFFLINE is set";
    repo->kind_name = repo->kind == HUB_MODEL ? "models" : "datasets";
    const char *slash = strchr(id, '/');
    repo->id = arena_format(&repo->pool, "%s", id);
    repo->key = arena_format(&repo->pool, "%s--%.*s%s%s", repo->kind_name, (int)strcspn(id, "/"),
                             id, slash ? "--" : "", slash ? slash + 1 : "");
    if (repo->key)
        repo->folder = arena_format(&repo->pool, "%s/%s", repo->settings.cache.text, repo->key);
    if (!repo->id || !repo->folder)
        return error_memory(err, "opening a repository");
    return hub_client_open(&repo->settings, &repo->client, err);
}

status hub_repo_create(hub_kind kind, const char *id, hub_repo **out, error *err)
{
    *out = nullptr;
    if (!hub_is_repo_id(id))
        return error_set(err, ERR_INPUT, "%.200s is not a Hub id, such as owner/name", id);
    hub_repo *repo = calloc(1, sizeof *repo);
    if (!repo)
        return error_memory(err, "opening a repository");
    repo->kind = kind;
    const status st = set_up(repo, id, err);
    if (st == OK)
        *out = repo;
    else
        hub_repo_close(repo);
    return st;
}

void hub_repo_close(hub_repo *repo)
{
    if (!repo)
        return;
    hub_client_close(repo->client);
    arena_free(&repo->pool);
    free(repo);
}

/* Appends `text` to a URL, with all but `kept` and the unreserved characters escaped. */
static status append_escaped(file_path *url, const char *text, const char *kept, error *err)
{
    size_t length = strlen(url->text);
    for (; *text; text++) {
        if (length + sizeof "%ff" > sizeof url->text)
            return error_set(err, ERR_INPUT, "a name is too long for a URL: %.200s...", url->text);
        const bool plain = strchr(ALPHANUMERIC "-_.~", *text) || strchr(kept, *text);
        length += (size_t)snprintf(url->text + length, sizeof "%ff", plain ? "%c" : "%%%02X",
                                   (unsigned char)*text);
    }
    return OK;
}

status hub_repo_url(const hub_repo *repo, const char *revision, const char *name, file_path *url,
                    error *err)
{
    TRY(path_format(url, err, "%s/%s%s/resolve/", repo->settings.endpoint.text,
                    repo->kind == HUB_DATASET ? "datasets/" : "", repo->id));
    TRY(append_escaped(url, revision, "", err));
    TRY(append_escaped(url, "/", "/", err));
    return append_escaped(url, name, "/", err);
}

status hub_repo_check_reply(const hub_repo *repo, const hub_reply *reply, error *err)
{
    if (reply->code >= 200 && reply->code < 300)
        return OK;
    const char *advice =
        *repo->settings.token ? "check that HF_TOKEN is valid and has access" : "set HF_TOKEN";
    if (strcmp(reply->error_code, "GatedRepo") == 0)
        return error_set(err, ERR_INPUT, "it is gated; accept its terms on its Hub page, and %s",
                         advice);
    if (strcmp(reply->error_code, "RevisionNotFound") == 0)
        return error_set(err, ERR_INPUT,
                         "it has no such branch, tag or commit; check the revision");
    if (strcmp(reply->error_code, "EntryNotFound") == 0)
        return error_set(err, ERR_INPUT, "it has no such file");
    if (reply->code == 401 || reply->code == 403 || reply->code == 404)
        return error_set(err, ERR_INPUT,
                         "the Hub does not show it (HTTP %ld); check the spelling and, if it is "
                         "private, %s",
                         reply->code, advice);
    return error_set(err, ERR_IO, "the Hub answered HTTP %ld; try again later", reply->code);
}

status hub_repo_send(hub_repo *repo, const hub_request *request, hub_reply *reply, error *err)
{
    TRY(hub_client_send(repo->client, request, reply, err));
    return hub_repo_check_reply(repo, reply, err);
}

status hub_repo_query(hub_repo *repo, const hub_request *request, hub_reply *reply, json_t **out,
                      error *err)
{
    buffer text = {};
    hub_request with_text = *request;
    with_text.text = &text;
    const status st = hub_repo_send(repo, &with_text, reply, err);
    *out = st == OK ? json_loadb(buffer_text(&text), text.size, 0, nullptr) : nullptr;
    buffer_free(&text);
    TRY(st);
    return *out ? OK : error_set(err, ERR_IO, "the answer is not the Hub's; check HF_ENDPOINT");
}

static bool set_commit(hub_repo *repo, const char *commit)
{
    if (!commit || !hub_is_hash(commit, SHA1_DIGITS))
        return false;
    memcpy(repo->commit, commit, sizeof repo->commit);
    return true;
}

/* The answer about config.json names the commit, even if it is absent: mirrors need serve only
 * files. */
static status ask_commit(hub_repo *repo, const char *revision, bool single_try, error *err)
{
    file_path url;
    const hub_request request = {.url = url.text, .single_try = single_try};
    hub_reply reply;
    bool named;
    if (repo->kind == HUB_MODEL) {
        TRY(hub_repo_url(repo, revision, "config.json", &url, err));
        TRY(hub_client_send(repo->client, &request, &reply, err));
        named = set_commit(repo, reply.commit);
        if (!named || reply.code != 404)
            TRY(hub_repo_check_reply(repo, &reply, err));
    } else {
        TRY(path_format(&url, err, "%s/api/datasets/%s/revision/", repo->settings.endpoint.text,
                        repo->id));
        TRY(append_escaped(&url, revision, "", err));
        json_t *answer;
        TRY(hub_repo_query(repo, &request, &reply, &answer, err));
        named = set_commit(repo, json_string_value(json_object_get(answer, "sha")));
        json_decref(answer);
    }
    return named ? OK : error_set(err, ERR_IO, "the answer names no commit; check HF_ENDPOINT");
}

/* Writes the commit that the cache has for `revision`, or else empty text. */
static void read_cached_commit(const hub_repo *repo, const char *revision, char *commit)
{
    error unused;
    file_path path;
    buffer text = {};
    if (hub_is_hash(revision, SHA1_DIGITS)) {
        if (path_format(&path, &unused, "%s/snapshots/%s", repo->folder, revision) == OK &&
            path_is_folder(path.text))
            buffer_append_text(&text, revision);
    } else if (path_format(&path, &unused, "%s/refs/%s", repo->folder, revision) == OK &&
               file_read_text(path.text, SHA1_DIGITS + strlen("\r\n"), &text, &unused) == OK) {
        buffer_truncate(&text, strcspn(buffer_text(&text), "\r\n"));
    }
    snprintf(commit, SHA1_DIGITS + 1, "%s",
             hub_is_hash(buffer_text(&text), SHA1_DIGITS) ? text.data : "");
    buffer_free(&text);
}

status hub_repo_resolve(hub_repo *repo, const char *revision, error *err)
{
    if (!name_stays_inside(revision))
        return error_set(err, ERR_INPUT, "%.200s is not a branch, a tag or a commit", revision);
    char cached[SHA1_DIGITS + 1];
    read_cached_commit(repo, revision, cached);
    if (repo->why_offline)
        return set_commit(repo, cached)
                   ? OK
                   : error_set(err, ERR_INPUT, "%s (%s) is not in the cache at %s, and %s",
                               repo->id, revision, repo->settings.cache.text, repo->why_offline);

    const status st = ask_commit(repo, revision, *cached != '\0', err);
    if (st == OK)
        return OK;
    if (!set_commit(repo, cached))
        return error_context(err, st, "cannot get %s (%s) from the Hub", repo->id, revision);
    log_note("Using the cached copy of %s, since asking the Hub failed: %s", repo->id,
             err->message);
    repo->why_offline = "asking the Hub failed";
    return OK;
}

status hub_repo_remember(const hub_repo *repo, const char *revision, error *err)
{
    char cached[SHA1_DIGITS + 1];
    read_cached_commit(repo, revision, cached);
    if (hub_is_hash(revision, SHA1_DIGITS) || strcmp(cached, repo->commit) == 0)
        return OK;
    file_path path;
    TRY(path_format(&path, err, "%s/refs/%s", repo->folder, revision));
    TRY(hub_cache_prepare(path.text, err));
    return file_write(path.text, repo->commit, SHA1_DIGITS, err);
}

status hub_repo_open(hub_kind kind, const char *id, const char *revision, hub_repo **out,
                     error *err)
{
    TRY(hub_repo_create(kind, id, out, err));
    revision = revision ? revision : "main";
    status st = hub_repo_resolve(*out, revision, err);
    if (st == OK)
        st = hub_repo_remember(*out, revision, err);
    if (st != OK) {
        hub_repo_close(*out);
        *out = nullptr;
    }
    return st;
}
