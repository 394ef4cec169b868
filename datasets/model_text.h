/* The model's tokenizer and chat format, each opened by the first row that needs it. Rows of token
 * ids need neither. Any thread may ask; what has been opened never changes. */
#ifndef VULKORA_DATASETS_MODEL_TEXT_H
#define VULKORA_DATASETS_MODEL_TEXT_H

#include "datasets/chat_format.h"

/* Start with all but `request` zeroed. */
typedef struct {
    const dataset_request *request;

    tokenizer *tokens;
    buffer before_text, after_text; /* int32_t: what the post-processor adds to plain text */
    chat_template *to_json;         /* writes messages[0].value as a template's `tojson` does */

    bool chat_is_open;
    chat_format chat;

    status failure; /* once opening has failed, it is not tried again */
    error reason;
} model_text;

status model_text_need_tokenizer(model_text *self, error *err);
status model_text_need_chat(model_text *self, error *err); /* and the tokenizer */
void model_text_free(model_text *self);

#endif
