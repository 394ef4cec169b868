/* LoRA adapters as llama.cpp keeps them: one GGUF file. */
#ifndef VULKORA_MODEL_GGUF_ADAPTER_H
#define VULKORA_MODEL_GGUF_ADAPTER_H

#include "model/adapter.h"

/* Gives the modules under Hugging Face's names, and in its order of rows. An adapter for another
 * base is refused before its values are read. On failure `out` is empty. */
status gguf_adapter_read(const char *path, const architecture *shape, peft_adapter *out,
                         error *err);

/* Writes f32, whole or not at all. */
status gguf_adapter_write(const char *path, const architecture *shape, const peft_adapter *adapter,
                          error *err);

#endif
