/* Finds where a template puts each message, by rendering parts of the conversation and comparing
 * bytes. Nothing here searches for tokens or for a message's own text. */
#ifndef VULKORA_DATASETS_CHAT_TURNS_H
#define VULKORA_DATASETS_CHAT_TURNS_H

#include "datasets/conversation.h"

/* Start with the two pointers set and the rest zeroed. The builder has a template. */
typedef struct {
    example_builder *builder;
    conversation *talk;
    buffer text;    /* the result of the latest call */
    buffer scratch; /* another rendering, to compare with */
} turn_finder;

/* Sets `text` to the conversation as it stands when the model has just written the assistant
 * message `index`, and `out` to the bytes that it wrote, up to its terminator. */
status find_answer(turn_finder *self, size_t index, text_span *out, error *err);

/* Sets `text` to the whole conversation. */
status render_whole(turn_finder *self, error *err);

/* After render_whole: the content of any message within `text`, and its terminator. */
status find_content(turn_finder *self, size_t index, text_span *out, error *err);

void turn_finder_free(turn_finder *self);

#endif
