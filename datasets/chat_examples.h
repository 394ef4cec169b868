/* Turns a conversation into examples whose labels cover its trained turns.
 *
 * A turn is trained in the very text in which the model would write it. With most templates that
 * text is the start of the whole conversation, which then is one example. Where a later message
 * changes how earlier ones render, as with Qwen3's reasoning, a new example begins. */
#ifndef VULKORA_DATASETS_CHAT_EXAMPLES_H
#define VULKORA_DATASETS_CHAT_EXAMPLES_H

#include "datasets/conversation.h"

/* Which terminators are trained. */
typedef enum {
    TERMINATORS_TURN, /* those of trained turns */
    TERMINATORS_ALL,
    TERMINATORS_LAST,
    TERMINATORS_NONE,
} terminator_rule;

status terminator_rule_of(const dataset_settings *entry, terminator_rule *out, error *err);

status build_chat_examples(example_builder *builder, conversation *talk, error *err);

#endif
