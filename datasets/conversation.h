/* Messages, from the many ways that people store them to the one form that templates expect:
 * OpenAI's roles, content as one string, and tool calls with decoded arguments. */
#ifndef VULKORA_DATASETS_CONVERSATION_H
#define VULKORA_DATASETS_CONVERSATION_H

#include "datasets/builder.h"
#include "datasets/input_limits.h"

/* A zeroed conversation is empty and ready. */
typedef struct {
    json_t *messages;
    json_t *tools; /* or nullptr */
    bool trained[ROW_MESSAGES_LIMIT];
} conversation;

/* Whether the value is a message or a list of them, rather than other data. */
bool holds_messages(const dataset_settings *entry, const json_t *value);

/* Adds a message or a list of them, which may be JSON text. `trainable` is false for a prompt. */
status conversation_add_list(conversation *self, example_builder *builder, json_t *list,
                             bool trainable, error *err);
status conversation_add_text(conversation *self, example_builder *builder, const char *role,
                             json_t *content, error *err);

/* Takes the row's tools, and its system prompt unless the messages begin with one. Call it last. */
status conversation_add_columns(conversation *self, example_builder *builder, const json_t *row,
                                error *err);
bool conversation_reads_column(const dataset_settings *entry, const char *key);
json_t *row_system_prompt(const dataset_settings *entry, const json_t *row); /* or nullptr */

void conversation_free(conversation *self);

/* system, user, assistant or tool, for any name that the entry or custom gives it; else nullptr. */
const char *standard_role(const dataset_settings *entry, const char *name);

bool message_has_role(const json_t *message, const char *role);

/* The key under which templates get a message's reasoning. */
const char *reasoning_key(const dataset_settings *entry);

#endif
