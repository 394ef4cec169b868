/* Where a model comes from. A GGUF's header is translated into the files of a Hugging Face folder,
 * in memory, so that the rest of the program meets one kind of model. */
#ifndef VULKORA_MODEL_SOURCE_H
#define VULKORA_MODEL_SOURCE_H

#include "formats/gguf.h"
#include "formats/hub.h"
#include "model/architecture.h"
#include "text/model_files.h"

typedef struct {
    hub_model place;
    gguf *file;       /* nullptr for a folder */
    json_t *made;     /* for a GGUF: see model_files */
    error text_fault; /* for a GGUF: why its tokenizer cannot be used, or empty */
} model_source;

/* `name` is as for hub_model_open; a local one is made absolute. Close `out` whatever the status,
 * and do not move it. */
status model_source_open(const char *name, const char *revision, model_source *out,
                         architecture *shape, error *err);
void model_source_close(model_source *self);

model_files model_source_files(const model_source *self);

/* The Hub id, or else the path. */
const char *model_source_name(const model_source *self);

#endif
