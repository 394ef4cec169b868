/* Which files each format of `export` is made of, and their writing. */
#ifndef VULKORA_APP_EXPORT_FILES_H
#define VULKORA_APP_EXPORT_FILES_H

#include "app/tuned_model.h"
#include "train/export/export.h"
#include "train/export/staging.h"

typedef enum {
    EXPORT_PEFT,
    EXPORT_GGUF_LORA,
    EXPORT_MERGED,
    EXPORT_GGUF,
    EXPORT_FORMAT_COUNT
} export_format;

/* In a format that is one file, `main` and its companions; in a folder, only `main`. */
typedef struct {
    file_path main, modelfile;
    file_path base; /* empty unless a GGUF adapter needs a GGUF of its base */
} export_paths;

typedef struct {
    export_format format;
    const export_type *type; /* nullptr where no weights are written */
    export_paths final, staged;
    staging stage;
} export_plan;

static inline bool export_is_folder(export_format format)
{
    return format == EXPORT_PEFT || format == EXPORT_MERGED;
}

/* Names the files, refuses to replace any unasked, and opens the stage. Set `format` first, and
 * close the stage whatever the status. */
status export_plan_paths(export_plan *self, const tuned_model *tuned, const char *out,
                         bool overwrite, error *err);

/* `weights` are the ones to merge into. */
export_model export_model_of(const tuned_model *tuned, const weight_store *weights, int threads);

/* Writes all but the model card, to the stage. */
status export_write(const export_plan *self, const tuned_model *tuned, const export_model *content,
                    error *err);

#endif
