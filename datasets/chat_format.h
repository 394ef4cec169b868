/* The chat template that a run trains with, and how that template ends a turn. */
#ifndef VULKORA_DATASETS_CHAT_FORMAT_H
#define VULKORA_DATASETS_CHAT_FORMAT_H

#include "datasets/dataset.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

/* Stands for a message's content, to find where a template puts it. A private-use character. */
#define CONTENT_MARK "\xee\x80\x80"

typedef struct {
    chat_template *template; /* nullptr where the model has none and the config names none */
    bool overridden;         /* it is not the model's own */
    int32_t terminator;      /* TOKEN_NONE where no single token ends a turn */
    bool appends_terminator; /* the template writes none, so we do */
    bool refuses_plain_chat; /* so a row that it refuses is not to blame */
    bool wants_arguments_as_text, drops_system_message;
    buffer trailer; /* what the template writes after the last turn's terminator */
} chat_format;

/* Free `out` after a failure too. */
status chat_format_open(const dataset_request *request, const tokenizer *tokens, chat_format *out,
                        error *err);
void chat_format_free(chat_format *self);

/* Whether the token is a control token, the terminator, or one of the config's `eot_tokens`. */
bool chat_format_can_end_turn(const chat_format *self, const data_settings *settings,
                              const tokenizer *tokens, int32_t token);

#endif
