#include "app/assistant.h"

#include "base/log.h"
#include "base/numbers.h"
#include "datasets/chat_format.h"
#include "formats/hub.h"
#include "kernels/cpu_backend.h"
#include "text/utf8.h"
#include "train/run_record.h"

#include <stdlib.h>

struct assistant {
    int threads;
    peft_adapter adapter; /* without modules where there is none */
    run_record record;    /* zeroed where the adapter has none */
    hub_model source;
    architecture shape;
    weight_store *weights;
    tokenizer *tokens;
    token_encoder *encoder;
    chat_format chat;
    chat_renderer *renderer;
    stop_tokens stops;
    generator *speaker;

    json_t *messages;
    token_list prompt;
    const reply_request *request;
    buffer answer;
    buffer unsent; /* the start of a character that the next token will finish */
};

static status find_model(assistant *self, const assistant_options *options, const char **adapter,
                         error *err)
{
    const bool names_base = folder_has_file(options->model, PEFT_CONFIG_FILE);
    if (names_base && options->adapter)
        return error_set(err, ERR_USAGE,
                         "%s is an adapter itself; with --adapter, name the base model",
                         options->model);
    *adapter = names_base ? options->model : options->adapter;
    if (*adapter) {
        TRY(peft_read(*adapter, &self->adapter, err));
        TRY(run_record_read(*adapter, &self->record, err));
    } else if (folder_has_file(options->model, RUN_RECORD_FILE)) {
        return error_set(err, ERR_INPUT,
                         "%s holds an unfinished run; finish it, or name one of its checkpoints",
                         options->model);
    }
    if (!names_base)
        return hub_model_open(options->model, nullptr, &self->source, err);
    if (!self->adapter.base_model)
        return error_set(err, ERR_INPUT,
                         "%s names no base model; give that as MODEL, and this as --adapter",
                         *adapter);
    const status st =
        hub_model_open(self->adapter.base_model, self->adapter.revision, &self->source, err);
    return st == OK ? OK : error_context(err, st, "the base model of %s", *adapter);
}

static status open_text(assistant *self, error *err)
{
    const run_record *record = &self->record;
    const special_tokens overrides = {
        .text = {[SPECIAL_BOS] = record->bos_token, [SPECIAL_EOS] = record->eos_token}};
    TRY(tokenizer_open(files_in_folder(self->source.path.text), &overrides, &self->tokens, err));
    TRY(token_encoder_create(self->tokens, &self->encoder, err));
    TRY(chat_renderer_create(&self->renderer, err));
    const data_settings settings = {.chat_template_jinja = record->chat_template};
    const dataset_request request = {.settings = &settings, .model.place = self->source.path.text};
    TRY(chat_format_open(&request, self->tokens, &self->chat, err));

    self->stops = self->shape.stops;
    stop_tokens_add(&self->stops, tokenizer_special_id(self->tokens, SPECIAL_EOS));
    stop_tokens_add(&self->stops, self->chat.terminator);
    for (int i = 0; i < record->stops.count; i++)
        stop_tokens_add(&self->stops, record->stops.ids[i]);
    return OK;
}

static status open_parts(assistant *self, const assistant_options *options, error *err)
{
    const char *adapter;
    TRY(find_model(self, options, &adapter, err));
    TRY(architecture_read(self->source.path.text, &self->shape, err));
    TRY(open_text(self, err));
    TRY(hub_model_fetch_weights(&self->source, err));
    const bool trained_unquantized = self->record.source && !self->record.quantized;
    const store_options store = {self->source.path.text,
                                 !options->keep_weights && !trained_unquantized, options->threads};
    TRY(weight_store_open(&self->shape, &store, &self->weights, err));
    run_record_warn_if_other_base(&self->record, store_fingerprint(self->weights), adapter);
    return OK;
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
    weight_store_close(self->weights);
    chat_renderer_free(self->renderer);
    chat_format_free(&self->chat);
    token_encoder_free(self->encoder);
    tokenizer_close(self->tokens);
    run_record_free(&self->record);
    peft_free(&self->adapter);
    json_decref(self->messages);
    buffer_free(&self->answer);
    buffer_free(&self->unsent);
    free(self);
}

bool assistant_has_template(const assistant *self)
{
    return self->chat.template != nullptr;
}

status assistant_require_template(const assistant *self, error *err)
{
    if (assistant_has_template(self))
        return OK;
    return error_set(err, ERR_INPUT,
                     "%s has no chat template; use its instruct version, or `generate --raw`",
                     *self->source.id ? self->source.id : self->source.path.text);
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
    *length = (int)self->prompt.count;
    return OK;
}

status assistant_read_chat(assistant *self, int *length, error *err)
{
    TRY(assistant_require_template(self, err));
    const chat_request request = {.messages = self->messages,
                                  .special = tokenizer_special_tokens(self->tokens),
                                  .add_generation_prompt = true};
    chat_text rendered;
    TRY(chat_render(self->renderer, self->chat.template, &request, &rendered, err));
    TRY(token_encode(self->encoder, rendered.text, rendered.length, 0, &self->prompt, err));
    *length = (int)self->prompt.count;
    return OK;
}

status assistant_load(assistant *self, int *context, error *err)
{
    *context = MIN(*context, self->shape.context_limit);
    const bool adapted = self->adapter.module_count > 0;
    const model_spec spec = {.weights = self->weights,
                             .adapter = adapted ? &self->adapter : nullptr};
    backend *device;
    TRY(cpu_backend_open(&(cpu_options){CPU_SERVE, .threads = self->threads}, &device, err));
    TRY(generator_open(&spec, *context, device, &self->speaker, err));
    return adapted ? generator_set_adapter(self->speaker, &self->adapter, err) : OK;
}

static void take_token(void *context, int32_t token)
{
    assistant *self = context;
    if (tokenizer_is_special(self->tokens, token))
        return;
    size_t size;
    const char *bytes = tokenizer_token_bytes(self->tokens, token, &size);
    buffer *unsent = &self->unsent;
    buffer_append(unsent, bytes, size);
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
                                       .stops = &self->stops,
                                       .on_token = take_token,
                                       .context = self};
    TRY(generator_run(self->speaker, &tokens, out, err));
    *text = buffer_text(&self->answer);
    return self->answer.failed || self->unsent.failed ? error_memory(err, "keeping the answer")
                                                      : OK;
}
