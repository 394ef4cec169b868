/* A model on a back end, ready to train or to serve.
 *
 * A training step is model_begin_step, model_add_pass for each pass, model_end_step and then
 * model_wait. An evaluation is the same with PASS_EVALUATE and no update rule. */
#ifndef VULKORA_MODEL_MODEL_H
#define VULKORA_MODEL_MODEL_H

#include "model/graph.h"
#include "ops/batch.h"

typedef struct model model;

/* Takes over `device`, even when it fails, and loads the frozen weights. The adapter's values are
 * zero until written. What `spec` points to outlives the model. */
status model_open(const model_spec *spec, const pass_plan *plan, backend *device, model **out,
                  error *err);
void model_close(model *self);

const graph *model_graph(const model *self);
backend *model_backend(const model *self);

/* `adapter` has the modules of the spec's. Those without values are initialized from `seed`. */
status model_write_adapter(model *self, adapter_state state, const peft_adapter *adapter,
                           uint64_t seed, error *err);
/* A copy of the spec's adapter, holding one of its states. It borrows that adapter's names. */
status model_read_adapter(model *self, adapter_state state, peft_adapter *out, error *err);

typedef enum {
    PASS_TRAIN,
    PASS_EVALUATE, /* no gradient and no dropout */
} pass_kind;

typedef struct {
    double loss; /* the sum over all targets, each times its pass's loss_scale */
    double gradient_norm;
    bool repeat; /* see backend_calls.wait */
} step_result;

status model_begin_step(model *self, pass_kind kind, error *err);
status model_add_pass(model *self, const token_forest *forest, double loss_scale,
                      uint64_t dropout_seed, error *err);
/* For a plan of one layer. `stream` [rows, hidden] holds what the layer below gave, which the first
 * layer ignores, and gets this one's output. The last layer adds to the loss instead. */
status model_add_layer_pass(model *self, const token_forest *forest, float *stream, error *err);
/* With a nullptr rule, the adapter is left as it is and the norm is not measured. */
status model_end_step(model *self, const update_rule *rule, error *err);
status model_wait(model *self, step_result *out, error *err);

/* For a serving plan: puts up to pass_rows tokens in the cache, from `position` on, and gives the
 * logits of the last `outputs` of them, [outputs, vocabulary]. */
status model_predict(model *self, const int32_t *tokens, int count, int position, int outputs,
                     float *logits, error *err);

#endif
