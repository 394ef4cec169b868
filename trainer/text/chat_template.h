/* Chat templates: Jinja programs that turn a conversation into the text that a model reads. They
 * render as in transformers, and can reach nothing but the values passed to them. A compiled
 * template never changes, so threads may share it; each renders through its own chat_renderer. */
#ifndef VULKORA_TEXT_CHAT_TEMPLATE_H
#define VULKORA_TEXT_CHAT_TEMPLATE_H

#include "base/error.h"
#include "text/model_files.h"
#include "text/special_tokens.h"

#include <jansson.h>
#include <stddef.h>
#include <time.h>

typedef struct chat_template chat_template;

/* Loads a model's template: chat_template.jinja, else the entry in
 * tokenizer_config.json. Of several named templates, conversations with tools get "tool_use" where
 * it exists, and all others "default". A model without a template gives OK and a nullptr `*out`. */
status chat_template_open(model_files files, chat_template **out, error *err);

/* `name` stands for the template in messages. Both texts are copied. */
status chat_template_compile(const char *name, const char *source, size_t length,
                             chat_template **out, error *err);
void chat_template_free(chat_template *self);

/* The Jinja text of the default template, with a terminator. */
const char *chat_template_source(const chat_template *self);

/* Likewise for the "tool_use" template; nullptr where there is none. */
const char *chat_template_tool_source(const chat_template *self);

/* Whether the template marks the assistant's text with {% generation %}. */
bool chat_template_marks_generation(const chat_template *self);

/* The JSON values are only read, reference counts included, so threads may share them. */
typedef struct {
    const json_t *messages; /* an array */
    size_t message_count;   /* render only this many of the first messages; 0 means all */
    const json_t *tools;    /* an array, or nullptr */
    const json_t
        *variables; /* an object of further variables such as enable_thinking, or nullptr */
    const special_tokens *special; /* bos_token and the like, or nullptr */
    bool add_generation_prompt;
    time_t now; /* what strftime_now reports; 0 means when the template was compiled */
} chat_request;

typedef struct {
    size_t start, end; /* bytes of the text */
} text_span;

/* Borrowed from the renderer, until its next call. */
typedef struct {
    const char *text; /* UTF-8, with a terminator */
    size_t length;
    const text_span *generated; /* the {% generation %} blocks, in order */
    size_t generated_count;
} chat_text;

/* One thread's working memory, reused from call to call. It serves any template. */
typedef struct chat_renderer chat_renderer;

status chat_renderer_create(chat_renderer **out, error *err);
void chat_renderer_free(chat_renderer *self);

/* Fails with ERR_INPUT, naming the template's line, where the template raises an exception, makes
 * a mistake or passes one of the limits in docs/templates.md. */
status chat_render(chat_renderer *self, const chat_template *chat, const chat_request *request,
                   chat_text *out, error *err);

#endif
