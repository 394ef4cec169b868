/* What llama.cpp and Ollama need beside the weights, to give a GGUF export training's prompts. */
#ifndef VULKORA_APP_EXPORT_RUNNERS_H
#define VULKORA_APP_EXPORT_RUNNERS_H

#include "app/export_files.h"

/* Writes the Modelfile to the stage, warns of what a runner will get wrong, and settles
 * export_model's `omits_bos`. */
status export_for_runners(const export_plan *plan, const tuned_model *tuned, bool *omits_bos,
                          error *err);

#endif
