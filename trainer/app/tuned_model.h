/* A base model with its adapter and its run's settings, as `generate` and `export` name one. */
#ifndef VULKORA_APP_TUNED_MODEL_H
#define VULKORA_APP_TUNED_MODEL_H

#include "datasets/chat_format.h"
#include "model/adapter.h"
#include "train/run_record.h"

typedef struct {
    const char *adapter_path; /* nullptr where there is none */
    peft_adapter adapter;
    run_record record; /* zeroed where the adapter has none */
    model_source source;
    architecture shape;

    tokenizer *tokens;
    chat_format chat;  /* the run's, where that replaced the model's */
    stop_tokens stops; /* the model's, the template's and the run's */

    weight_store *weights;
} tuned_model;

/* Three stages, in this order; the second may be left out. Start with a zeroed model, do not move
 * it, and close it whatever the status. `name` is a base model, or an adapter's folder, which names
 * its base. `adapter` may be nullptr. */
status tuned_model_find(tuned_model *self, const char *name, const char *adapter, error *err);
status tuned_model_open_text(tuned_model *self, error *err);
status tuned_model_open_weights(tuned_model *self, base_rounding rounding, int threads, error *err);
void tuned_model_close(tuned_model *self);

#endif
