/* The Modelfile that makes an exported GGUF a model in Ollama, with the prompt that training saw.
 * Ollama 0.24 does not run the GGUF's Jinja template, so the Modelfile has it again in Go. */
#ifndef VULKORA_TEXT_MODELFILE_H
#define VULKORA_TEXT_MODELFILE_H

#include "base/buffer.h"
#include "text/chat_template.h"

typedef struct {
    const char *from;          /* a GGUF's path: absolute, or from the Modelfile's folder */
    const char *adapter;       /* likewise, or nullptr */
    const chat_template *chat; /* or nullptr, for raw completion */
    const special_tokens *special;
    const char *added_bos; /* the BOS text that the runner adds by itself, or nullptr */
    const char *const *stops;
    size_t stop_count;
} modelfile_request;

/* Appends the Modelfile to `out`, and warns of each way in which Ollama will differ from training.
 * Fails with ERR_INPUT on a path that a Modelfile cannot hold. */
status modelfile_compose(const modelfile_request *request, buffer *out, error *err);

#endif
