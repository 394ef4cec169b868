/* The model as a program: its tensors, and its op lists for training or for serving. */
#ifndef VULKORA_MODEL_GRAPH_H
#define VULKORA_MODEL_GRAPH_H

#include "model/adapter.h"
#include "model/weight_store.h"

typedef struct {
    const weight_store *weights;
    const peft_adapter *adapter; /* its shapes and scales; may be nullptr for serving */
    double dropout;
    bool moments; /* AdamW's, as against SGD */
} model_spec;

/* How a pass is laid out in memory. None of it changes the gradient beyond rounding. */
typedef struct {
    int pass_rows;
    int head_rows;         /* logits are made for this many rows at once */
    int recomputed_layers; /* the first so many keep only their input for the backward pass */
    int mlp_rows;          /* their MLPs take this many rows at once; 0: all */
    bool offload;          /* and their inputs wait in host memory */
    int cache_slots;       /* above 0, the model serves: head_rows is then a pass's most outputs */
    bool small_head;       /* for serving alone: see SERVING_HEAD_LAYER */
    bool
        one_layer; /* the model holds `layer` alone, and only evaluates: see model_add_layer_pass */
    int layer;
} pass_plan;

/* What is kept for each adapter value. */
typedef enum {
    STATE_VALUES,
    STATE_GRADIENT,
    STATE_FIRST_MOMENT,
    STATE_SECOND_MOMENT,
    STATE_COUNT
} adapter_state;

/* Adapters lie end to end in as few tensors as the device allows, for few optimizer dispatches. */
typedef struct {
    view states[STATE_COUNT];
} parameter_bank;

typedef struct {
    int weight;
    view bias;
    lora_group lora;
    projection adapted[LORA_PART_LIMIT]; /* what each part of `lora` adapts */
    int bank;
} matmul_tensors;

typedef struct {
    view attention_norm, mlp_norm, qk_gains;
    matmul_tensors matmuls[MATMUL_COUNT];
    view key_cache, value_cache;
} layer_tensors;

/* What the host writes for each pass. op.h gives their meanings. */
typedef struct {
    view embedded, rotation;
    view spans;                     /* of the forest or, when serving, of the cache */
    view output_rows, output_slots; /* each output's row; each row's output, or -1 */
    view row_keys, output_keys;     /* with dropout */
    view target_spans, target_tokens, target_weights;
} pass_inputs;

enum {
    TOTAL_LOSS,
    TOTAL_NORM_SQUARED
};

typedef struct {
    program code;
    const architecture *shape;
    pass_plan plan;
    bool stashes; /* see backend_limits */
    adapter_map adapter;
    int first_layer, end_layer; /* those that the graph holds */
    layer_tensors layers[LAYER_LIMIT];
    view final_norm; /* this and the head come with the last layer */
    int head;
    parameter_bank banks[LAYER_LIMIT * MATMUL_COUNT];
    int bank_count;
    int lowest_adapter; /* as layer * MATMUL_COUNT + kind: no gradient is needed below it */
    pass_inputs inputs;

    view totals; /* [1, TOTALS_LIMIT] */
    op_range clear_totals, clear_gradient, train, evaluate, update;

    view logits;
    op_range serve;
} graph;

static inline bool graph_has_head(const graph *self)
{
    return self->end_layer == self->shape->layer_count;
}

/* Builds and validates the program for a back end's types and limits. It loads nothing. */
status graph_build(const model_spec *spec, const pass_plan *plan, const backend *device,
                   graph **out, error *err);
void graph_free(graph *self);

/* Where a matmul's A or B, or a part of one, has another of its states. */
view graph_state_of(const graph *self, const matmul_tensors *matmul, view values,
                    adapter_state state);

#endif
