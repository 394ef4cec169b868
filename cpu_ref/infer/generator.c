#include "infer/generator.h"

#include "base/numbers.h"
#include "base/system.h"

#include <stdlib.h>

constexpr int PREFILL_ROWS = 512;

struct generator {
    model *net;
    int context, vocabulary;
    int32_t *cached; /* the tokens whose keys and values the cache holds */
    int cached_count;
    float *logits;
    candidate *candidates;
    arena pool;
};

status generator_open(const model_spec *spec, int context, backend *device, generator **out,
                      error *err)
{
    generator *self = *out = calloc(1, sizeof *self);
    if (!self) {
        backend_close(device);
        return error_memory(err, "opening the model");
    }
    self->context = context;
    self->vocabulary = store_architecture(spec->weights)->vocabulary;
    self->cached = arena_alloc(&self->pool, (size_t)context, sizeof *self->cached);
    self->logits = arena_alloc(&self->pool, (size_t)self->vocabulary, sizeof *self->logits);
    self->candidates = arena_alloc(&self->pool, (size_t)self->vocabulary, sizeof *self->candidates);
    const pass_plan plan = {.pass_rows = MIN(context, PREFILL_ROWS),
                            .head_rows = 1,
                            .cache_slots = context,
                            .small_head = true};
    status st = model_open(spec, &plan, device, &self->net, err);
    if (st == OK && !(self->cached && self->logits && self->candidates))
        st = error_memory(err, "opening the model");
    if (st != OK) {
        generator_close(self);
        *out = nullptr;
    }
    return st;
}

void generator_close(generator *self)
{
    if (!self)
        return;
    model_close(self->net);
    arena_free(&self->pool);
    free(self);
}

status generator_set_adapter(generator *self, const peft_adapter *adapter, error *err)
{
    self->cached_count = 0;
    return model_write_adapter(self->net, STATE_VALUES, adapter, 0, err);
}

/* Adds tokens to the cache, and leaves the logits of the last. */
static status extend(generator *self, const int32_t *tokens, int count, error *err)
{
    for (int first = 0; first < count; first += PREFILL_ROWS) {
        const int rows = MIN(PREFILL_ROWS, count - first);
        TRY(model_predict(self->net, tokens + first, rows, self->cached_count,
                          first + rows == count, self->logits, err));
        memcpy(self->cached + self->cached_count, tokens + first, (size_t)rows * sizeof *tokens);
        self->cached_count += rows;
    }
    return OK;
}

static status check_prompt(const generator *self, const generation_request *request, error *err)
{
    if (request->prompt_length == 0)
        return error_set(err, ERR_INPUT, "the prompt is empty; give the model some text");
    if (request->prompt_length >= self->context)
        return error_set(err, ERR_INPUT,
                         "the prompt has %d tokens, and the context holds %d with the answer; "
                         "shorten it",
                         request->prompt_length, self->context);
    for (int i = 0; i < request->prompt_length; i++)
        if (request->prompt[i] < 0 || request->prompt[i] >= self->vocabulary)
            return error_set(err, ERR_INPUT,
                             "the prompt has token %d, and the model only %d; the tokenizer must "
                             "be the model's own",
                             request->prompt[i], self->vocabulary);
    return OK;
}

static status decode(generator *self, const generation_request *request, generation_summary *out,
                     error *err)
{
    for (;;) {
        const int32_t token = sample_token(self->logits, self->vocabulary, &request->settings,
                                           request->random, self->candidates);
        if (token < 0)
            return error_set(err, ERR_NUMERIC,
                             "the model's logits are not finite; its weights or its adapter are "
                             "damaged");
        out->end = ENDED_BY_STOP_TOKEN;
        if (stop_tokens_have(request->stops, token))
            return OK;
        request->on_token(request->context, token);
        out->end =
            ++out->new_tokens >= request->max_tokens ? ENDED_BY_MAX_TOKENS : ENDED_BY_CONTEXT;
        if (out->end == ENDED_BY_MAX_TOKENS || self->cached_count + 1 >= self->context)
            return OK;
        TRY(extend(self, &token, 1, err));
    }
}

status generator_run(generator *self, const generation_request *request, generation_summary *out,
                     error *err)
{
    *out = (generation_summary){};
    TRY(check_prompt(self, request, err));
    /* The last token runs again even where it is cached, for its logits. */
    const int reusable = MIN(self->cached_count, request->prompt_length - 1);
    while (out->reused_tokens < reusable &&
           self->cached[out->reused_tokens] == request->prompt[out->reused_tokens])
        out->reused_tokens++;
    self->cached_count = out->reused_tokens;

    const double start = clock_seconds();
    TRY(extend(self, request->prompt + out->reused_tokens,
               request->prompt_length - out->reused_tokens, err));
    out->prefill_seconds = clock_seconds() - start;
    TRY(decode(self, request, out, err));
    out->decode_seconds = clock_seconds() - start - out->prefill_seconds;
    return OK;
}
