/* One thread's workbench: collects the tokens and labels of an example, holds it to the length
 * limit, and packs it for the store. */
#ifndef VULKORA_DATASETS_BUILDER_H
#define VULKORA_DATASETS_BUILDER_H

#include "datasets/model_text.h"
#include "datasets/report.h"
#include "datasets/token_store.h"

typedef enum {
    EXCESS_DROP,
    EXCESS_TRUNCATE,
    EXCESS_RAISE,
} excess_strategy;

/* What the data does with a token of the vocabulary. */
enum {
    TOKEN_IS_TRAINED = 1,
    TOKEN_IS_TERMINATOR = 2,
};

typedef struct {
    const dataset_request *request;
    model_text *text;
    int length_limit;   /* of an example */
    int document_limit; /* of one piece of a plain text */
    excess_strategy excess;

    /* Set by builder_need_tokenizer and builder_need_chat. */
    token_encoder *encoder;
    chat_renderer *renderer;
    const chat_format *chat;
    bool model_failed; /* the latest error is the model's or the config's, not the row's */

    /* The row. */
    const dataset_settings *entry;
    row_origin origin;
    unsigned notes; /* bits, by row_note */
    int examples;

    /* The example. */
    buffer ids, labels;           /* int32_t */
    int answer_start, answer_end; /* optional: else the last run of labels */
    const char *question;         /* optional */

    buffer packed;       /* the finished examples */
    uint8_t *token_uses; /* [vocabulary size] */
} example_builder;

/* Free `out` after a failure too. */
status builder_create(const dataset_request *request, model_text *text, example_builder *out,
                      error *err);
void builder_free(example_builder *self);

status builder_need_tokenizer(example_builder *self, error *err);
status builder_need_chat(example_builder *self, error *err); /* the template may still be nullptr */

void builder_begin_row(example_builder *self, const dataset_settings *entry, row_origin origin);
void builder_note(example_builder *self, row_note note);
bool builder_noted(const example_builder *self, row_note note);

int builder_length(const example_builder *self);
void builder_add_token(example_builder *self, int32_t id, int32_t label);
void builder_add_tokens(example_builder *self, const int32_t *ids, size_t count, bool trained);
/* Continues the example's text, with no token across the seam and no special token added. */
status builder_add_text(example_builder *self, const char *text, size_t size, bool trained,
                        error *err);
/* Plain text opens with the post-processor's tokens, unless it brings its own, and closes with a
 * trained EOS. */
status builder_open_text(example_builder *self, const char *text, size_t size, bool trained,
                         error *err);
status builder_close_text(example_builder *self, error *err);
void builder_mark_terminator(example_builder *self, int32_t token);

/* Both leave the builder ready for the row's next example. A document is split instead of being
 * cut: as Axolotl does where the entry has a `type`, else into even pieces that open as texts do.
 */
status builder_finish(example_builder *self, error *err);
status builder_finish_document(example_builder *self, error *err);

/* A new reference to a JSON string: the value itself if it is one, else its JSON text. */
status builder_stringify(example_builder *self, json_t *value, json_t **out, error *err);

#endif
