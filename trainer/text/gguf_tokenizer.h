/* Between a GGUF's "tokenizer.*" keys and the tokenizer files of a Hugging Face folder. */
#ifndef VULKORA_TEXT_GGUF_TOKENIZER_H
#define VULKORA_TEXT_GGUF_TOKENIZER_H

#include "text/model_files.h"

#include <stddef.h>

/* Adds to `files` a "tokenizer.json" and a "tokenizer_config.json", with the chat templates, that
 * tokenize as llama.cpp does with this metadata. They are valid for transformers too. */
status tokenizer_files_from_gguf(const json_t *metadata, json_t *files, error *err);

/* Adds to `metadata` the "tokenizer.*" keys, chat templates included, with which llama.cpp
 * tokenizes as these files do. The tokens are padded to `vocabulary_size`, the embedding's rows.
 * Fails where llama.cpp has no such tokenizer, and warns where it has only a close one. Set
 * "general.name" first, since llama.cpp recognizes Phi-3's tokenizer by it. */
status tokenizer_files_to_gguf(model_files files, size_t vocabulary_size, json_t *metadata,
                               error *err);

#endif
