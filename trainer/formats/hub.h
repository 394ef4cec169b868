/* Models and datasets by name, through the standard Hugging Face cache, which huggingface_hub
 * shares. Downloads are resumable and checked, and show their progress.
 *
 * Honours HF_HOME, HF_HUB_CACHE, HF_ENDPOINT, HF_HUB_OFFLINE, HF_TOKEN and the token file. When the
 * Hub cannot be reached, what the cache holds is used. Call these from one thread. */
#ifndef VULKORA_FORMATS_HUB_H
#define VULKORA_FORMATS_HUB_H

#include "base/error.h"
#include "base/file.h"

#include <stddef.h>

/* Whether the text has the form of a repository's id: "name" or "owner/name". */
bool hub_is_repo_id(const char *text);

/* A model is fetched in two stages, so that it can be refused or checked before its weights come.
 */
typedef struct {
    file_path path; /* the folder of its files, or the GGUF file's first part */
    bool is_gguf;
    char id[400]; /* with its tag, if it has one; empty for a model that was given as a path */
    char commit[41];
} hub_model;

/* `name` is a folder or a GGUF file, which is used as it is, or else a repository's id, which
 * "hf.co/" may precede. Fetches the configs, the tokenizer and the chat template; or, for
 * "owner/name:Q4_K_M", that GGUF whole. `revision` is a branch, a tag, a commit or nullptr for
 * "main". */
status hub_model_open(const char *name, const char *revision, hub_model *out, error *err);

/* Fetches the safetensors weights of the same commit into the same folder. A GGUF has its own. */
status hub_model_fetch_weights(const hub_model *model, error *err);

typedef enum {
    HUB_MODEL,
    HUB_DATASET,
} hub_kind;

/* One commit of a repository. */
typedef struct hub_repo hub_repo;

status hub_repo_open(hub_kind kind, const char *id, const char *revision, hub_repo **out,
                     error *err);
void hub_repo_close(hub_repo *repo);

/* The paths of its files, such as "data/train-00000-of-00002.parquet", sorted bytewise. They last
 * until hub_repo_close. Offline, the list is the one that was saved when last online. */
status hub_repo_list(hub_repo *repo, const char *const **names, size_t *count, error *err);

/* Fetches one file unless the cache has it, and gives its local path, which ends with `name`. */
status hub_repo_fetch(hub_repo *repo, const char *name, file_path *out, error *err);

#endif
