/* A model with its adapter, tokenizer and chat template, answering text with text on the CPU. */
#ifndef VULKORA_APP_ASSISTANT_H
#define VULKORA_APP_ASSISTANT_H

#include "infer/generator.h"

constexpr int ASSISTANT_DEFAULT_CONTEXT = 8192;

typedef struct assistant assistant;

typedef struct {
    const char *model;   /* as for tuned_model_find */
    const char *adapter; /* may be nullptr */
    bool keep_weights;   /* as stored; otherwise as the adapter's run had them, or NF4 */
    int threads;         /* 0: the machine's */
} assistant_options;

/* Reads all but the weights' values. An adapter from a run brings that run's template and stops. */
status assistant_open(const assistant_options *options, assistant **out, error *err);
void assistant_close(assistant *self);

bool assistant_has_template(const assistant *self);
status assistant_require_template(const assistant *self, error *err);

/* The conversation: an array that the assistant owns, and from which the caller may remove. */
json_t *assistant_messages(assistant *self);
status assistant_add_message(assistant *self, const char *role, const char *text, error *err);

/* Each sets the prompt, and gives its length in tokens. Plain text is continued as it is. */
status assistant_read_text(assistant *self, const char *text, int *length, error *err);
status assistant_read_chat(assistant *self, int *length, error *err);

/* Loads the weights, with room for `*context` tokens, which is cut to the model's limit. */
status assistant_load(assistant *self, int *context, error *err);

typedef struct {
    int max_tokens;
    sampling settings;
    random_stream *random;
    /* Gets the answer as it grows, in whole characters, without control tokens. May be nullptr. */
    void (*on_text)(void *context, const char *text, size_t length);
    void *context;
} reply_request;

/* Answers the prompt. `*text` is all of the answer, and lasts until the next call. */
status assistant_reply(assistant *self, const reply_request *request, const char **text,
                       generation_summary *out, error *err);

#endif
