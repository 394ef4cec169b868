/* A model's small files, such as tokenizer.json, any of which may be missing. */
#ifndef VULKORA_TEXT_MODEL_FILES_H
#define VULKORA_TEXT_MODEL_FILES_H

#include "base/error.h"

#include <jansson.h>

typedef struct {
    const char *place; /* the folder; with `made`, the GGUF */
    /* For a GGUF, the JSON files that its header stands for, by name; otherwise nullptr. */
    const json_t *made;
    const error *fault; /* nullptr, or why the tokenizer of a GGUF cannot be used */
} model_files;

static inline model_files files_in_folder(const char *folder)
{
    return (model_files){.place = folder};
}

/* Reads the object in the file `name`, which the caller must release and not change. A missing
 * file gives OK and a nullptr `*out`. */
status read_optional_json(model_files files, const char *name, json_t **out, error *err);

/* These files spell a token as its text, or as an object with "content". nullptr for anything else.
 */
const char *configured_token_text(const json_t *token);

#endif
