/* Continues a sequence of tokens, over a KV cache. Nothing allocates after it is opened. */
#ifndef VULKORA_INFER_GENERATOR_H
#define VULKORA_INFER_GENERATOR_H

#include "infer/sampler.h"
#include "model/model.h"

typedef struct generator generator;

/* Takes over `device`, even when it fails. `context` is the most tokens of a prompt and its answer
 * together. The spec's adapter, if any, starts as zeros: see generator_set_adapter. */
status generator_open(const model_spec *spec, int context, backend *device, generator **out,
                      error *err);
void generator_close(generator *self);

/* `adapter` has the spec's modules. One without values changes nothing. */
status generator_set_adapter(generator *self, const peft_adapter *adapter, error *err);

typedef struct {
    const int32_t *prompt;
    int prompt_length;
    int max_tokens;
    sampling settings;
    random_stream *random; /* may be nullptr for greedy settings */
    const stop_tokens *stops;
    void (*on_token)(void *context, int32_t token); /* not called for a stop token */
    void *context;
} generation_request;

typedef enum {
    ENDED_BY_STOP_TOKEN,
    ENDED_BY_MAX_TOKENS,
    ENDED_BY_CONTEXT,
} generation_end;

typedef struct {
    generation_end end;
    int new_tokens;
    int reused_tokens; /* of the prompt, which the cache still held from the last call */
    double prefill_seconds, decode_seconds;
} generation_summary;

status generator_run(generator *self, const generation_request *request, generation_summary *out,
                     error *err);

#endif
