#include "app/assistant.h"

#include "app/tuned_model.h"
#include "base/numbers.h"
#include "kernels/cpu_backend.h"
#include "text/utf8.h"

#include <stdlib.h>

struct assistant {
    int threads;
    tuned_model model;
    token_encoder *encoder;
    chat_renderer *renderer;
    generator *speaker;

    json_t *messages;
    token_list prompt;
    bool skips_space; /* SentencePiece starts a turn with one, which is no part of its text */
    const reply_request *request;
    buffer answer;
    buffer unsent; /* the start of a character that the next token will finish */
};

/* NF4 is fastest, but would lose what a run or a merge had in finer weights. */
static base_rounding choose_rounding(const tuned_model *tuned, const assistant_options *options)
{
    if (options->keep_weights || tuned->shape.is_merged)
        return BASE_AS_STORED;
    return tuned->record.source ? run_record_rounding(&tuned->record) : BASE_NF4;
}

static status open_parts(assistant *self, const assistant_options *options, error *err)
{
    tuned_model *tuned = &self->model;
    TRY(tuned_model_find(tuned, options->model, options->adapter, err));
    TRY(tuned_model_open_text(tuned, err));
    TRY(token_encoder_create(tuned->tokens, &self->encoder, err));
    TRY(chat_renderer_create(&self->renderer, err));
    return tuned_model_open_weights(tuned, choose_rounding(tuned, options), options->threads, err);
}

status assistant_open(const assistant_options *options, assistant **out, error *err)
{
    assistant *self = *out = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "opening the model");
    self->threads = options->threads;
    const status st = open_parts(self, options, err);
    if (st != OK) {
        assistant_close(self);
        *out = nullptr;
    }
    return st;
}

void assistant_close(assistant *self)
{
    if (!self)
        return;
    generator_close(self->speaker);
    chat_renderer_free(self->renderer);
    token_encoder_free(self->encoder);
    tuned_model_close(&self->model);
    json_decref(self->messages);
    buffer_free(&self->answer);
    buffer_free(&self->unsent);
    free(self);
}

bool assistant_has_template(const assistant *self)
{
    return self->model.chat.template != nullptr;
}

status assistant_require_template(const assistant *self, error *err)
{
    if (assistant_has_template(self))
        return OK;
    return error_set(err, ERR_INPUT,
                     "%s has no chat template; use its instruct version, or `generate --raw`",
                     model_source_name(&self->model.source));
}

json_t *assistant_messages(assistant *self)
{
    if (!self->messages)
        self->messages = json_array();
    return self->messages;
}

status assistant_add_message(assistant *self, const char *role, const char *text, error *err)
{
    json_t *message = json_pack("{ss so}", "role", role, "content", utf8_to_json(text));
    if (json_array_append_new(assistant_messages(self), message) != 0)
        return error_memory(err, "keeping the conversation");
    return OK;
}

status assistant_read_text(assistant *self, const char *text, int *length, error *err)
{
    TRY(token_encode(self->encoder, text, strlen(text), ENCODE_ADD_SPECIAL, &self->prompt, err));
    self->skips_space = false;
    *length = (int)self->prompt.count;
    return OK;
}

status assistant_read_chat(assistant *self, int *length, error *err)
{
    TRY(assistant_require_template(self, err));
    const chat_request request = {.messages = self->messages,
                                  .special = tokenizer_special_tokens(self->model.tokens),
                                  .add_generation_prompt = true};
    chat_text rendered;
    TRY(chat_render(self->renderer, self->model.chat.template, &request, &rendered, err));
    TRY(token_encode(self->encoder, rendered.text, rendered.length, 0, &self->prompt, err));
    self->skips_space = tokenizer_adds_space(self->model.tokens);
    *length = (int)self->prompt.count;
    return OK;
}

status assistant_load(assistant *self, int *context, error *err)
{
    *context = MIN(*context, self->model.shape.context_limit);
    const bool adapted = self->model.adapter.module_count > 0;
    const model_spec spec = {.weights = self->model.weights,
                             .adapter = adapted ? &self->model.adapter : nullptr};
    backend *device;
    TRY(cpu_backend_open(&(cpu_options){CPU_SERVE, .threads = self->threads}, &device, err));
    TRY(generator_open(&spec, *context, device, &self->speaker, err));
    return adapted ? generator_set_adapter(self->speaker, &self->model.adapter, err) : OK;
}

static void take_token(void *context, int32_t token)
{
    assistant *self = context;
    if (tokenizer_is_special(self->model.tokens, token))
        return;
    size_t size;
    const char *bytes = tokenizer_token_bytes(self->model.tokens, token, &size);
    const bool skips = self->skips_space && size > 0 && *bytes == ' ';
    self->skips_space = false;
    buffer *unsent = &self->unsent;
    buffer_append(unsent, bytes + skips, size - skips);
    const size_t ready = utf8_complete_length(buffer_text(unsent), unsent->size);
    if (ready == 0)
        return;
    const size_t sent = self->answer.size;
    utf8_append_repaired(&self->answer, unsent->data, ready);
    memmove(unsent->data, unsent->data + ready, unsent->size - ready);
    buffer_truncate(unsent, unsent->size - ready);
    if (self->request->on_text)
        self->request->on_text(self->request->context, buffer_text(&self->answer) + sent,
                               self->answer.size - sent);
}

status assistant_reply(assistant *self, const reply_request *request, const char **text,
                       generation_summary *out, error *err)
{
    self->request = request;
    buffer_truncate(&self->unsent, 0);
    buffer_truncate(&self->answer, 0);
    const generation_request tokens = {.prompt = self->prompt.ids,
                                       .prompt_length = (int)self->prompt.count,
                                       .max_tokens = request->max_tokens,
                                       .settings = request->settings,
                                       .random = request->random,
                                       .stops = &self->model.stops,
                                       .on_token = take_token,
                                       .context = self};
    TRY(generator_run(self->speaker, &tokens, out, err));
    *text = buffer_text(&self->answer);
    return self->answer.failed || self->unsent.failed ? error_memory(err, "keeping the answer")
                                                      : OK;
}
