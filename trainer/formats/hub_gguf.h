/* Picks a GGUF out of a repository, which usually has one for each type of quantization. */
#ifndef VULKORA_FORMATS_HUB_GGUF_H
#define VULKORA_FORMATS_HUB_GGUF_H

#include "formats/hub_repo.h"

#define GGUF_SUFFIX ".gguf"

/* Fetches every part of the GGUF that `tag` names, and gives the first one's path. The tag is a
 * type, another whole word of the file's name, or the name itself, in either letter case. */
status hub_gguf_fetch(hub_repo *repo, const char *tag, file_path *out, error *err);

/* For a repository that lacks some file of a model. Fails, saying how to name one, if its models
 * are GGUFs alone. */
status hub_gguf_ask_for_tag(hub_repo *repo, error *err);

#endif
