/* A GGUF keeps its default chat template in "tokenizer.chat_template", and each other one in
 * "tokenizer.chat_template.NAME". */
#ifndef VULKORA_TEXT_GGUF_TEMPLATES_H
#define VULKORA_TEXT_GGUF_TEMPLATES_H

#include "text/model_files.h"

/* Sets "chat_template" in `config`, a tokenizer_config.json, if the GGUF has any. */
status templates_from_gguf(const json_t *metadata, json_t *config, error *err);

/* Takes the folder's .jinja files, or else the entry in `config`, which may be nullptr. */
status templates_to_gguf(model_files files, const json_t *config, json_t *metadata, error *err);

#endif
