/* The side files of a model's folder, any of which may be missing. */
#ifndef VULKORA_TEXT_MODEL_FILES_H
#define VULKORA_TEXT_MODEL_FILES_H

#include "base/error.h"

#include <jansson.h>

/* Reads the object in `folder`/`name`. A missing file gives OK and a nullptr `*out`. */
status read_optional_json(const char *folder, const char *name, json_t **out, error *err);

/* These files spell a token as its text, or as an object with "content". nullptr for anything else.
 */
const char *configured_token_text(const json_t *token);

#endif
