/* Strings the blocks together into a model's op lists. */
#include "model/graph.h"

#include "base/numbers.h"
#include "model/blocks.h"
#include "model/parameters.h"
#include "ops/batch.h"

#include <stdlib.h>

static const view absent;

typedef struct {
    view input; /* of a recomputed layer: all that it keeps */
    attention_saved attention;
    mlp_saved mlp;
} layer_saved;

static void declare_inputs(graph *g, bool dropout)
{
    program *code = &g->code;
    pass_inputs *in = &g->inputs;
    const bool serving = g->plan.cache_slots > 0;
    const element_type precise = code->policy.precise;
    const row_range tokens = {ROWS_TOKENS, 0, g->plan.pass_rows};
    const row_range outputs = {ROWS_OUTPUTS, 0, serving ? g->plan.head_rows : g->plan.pass_rows};
    const row_range targets = fixed_rows(TARGETS_PER_ROW_LIMIT * g->plan.pass_rows);
    const tensor_class kept = TENSOR_PERSISTENT;

    in->embedded = program_tensor(code, "embedded", kept, precise, tokens, g->shape->hidden);
    in->rotation = program_tensor(code, "rotation", kept, precise, tokens, g->shape->rotary.size);
    in->spans = program_tensor(code, "spans", kept, TYPE_I32, tokens, 2);
    in->output_rows = program_tensor(code, "output rows", kept, TYPE_I32, outputs, 1);
    if (serving) {
        g->logits = program_tensor(code, "logits", kept, precise, outputs,
                                   ROUND_UP(g->shape->vocabulary, WIDTH_UNIT));
        return;
    }
    in->output_slots = program_tensor(code, "output slots", kept, TYPE_I32, tokens, 1);
    in->target_spans = program_tensor(code, "target spans", kept, TYPE_I32, outputs, 2);
    in->target_tokens = program_tensor(code, "target tokens", kept, TYPE_I32, targets, 1);
    in->target_weights = program_tensor(code, "target weights", kept, precise, targets, 1);
    g->totals = program_tensor(code, "totals", kept, precise, fixed_rows(1), TOTALS_LIMIT);
    if (dropout) {
        in->row_keys = program_tensor(code, "row keys", kept, TYPE_I32, tokens, 1);
        in->output_keys = program_tensor(code, "output keys", kept, TYPE_I32, outputs, 1);
    }
}

static view gather(graph *g, view x, view index, view y)
{
    program_add(&g->code, (op){.kind = OP_GATHER, .gather = {x, index, y}});
    return y;
}

static view stream_like(graph *g, view rows)
{
    return block_tensor(g, "stream", g->code.policy.precise, rows, g->shape->hidden);
}

static bool is_last(const graph *g, int layer)
{
    return layer == g->shape->layer_count - 1;
}

/* A layer up to its MLP. Past the last attention, only rows with an output matter. */
static view attend(graph *g, int layer, view x, bool training, attention_saved *saved)
{
    const view y = attention_forward(g, layer, x, training ? g->inputs.row_keys : absent, saved);
    if (!is_last(g, layer))
        return y;
    return gather(g, y, g->inputs.output_rows, stream_like(g, g->inputs.output_rows));
}

static view mlp_keys(const graph *g, int layer, bool training)
{
    return !training ? absent : is_last(g, layer) ? g->inputs.output_keys : g->inputs.row_keys;
}

static int mlp_chunk_rows(const graph *g, int layer)
{
    const bool chunked = layer < g->plan.recomputed_layers && g->plan.mlp_rows > 0;
    return chunked ? g->plan.mlp_rows : g->plan.pass_rows;
}

static view layer_forward(graph *g, int layer, view x, bool training, layer_saved *saved)
{
    saved->input = x;
    const bool has_backward = training && layer >= g->lowest_adapter / MATMUL_COUNT;
    const bool needed_again = has_backward && layer < g->plan.recomputed_layers;
    saved->attention.stashes = saved->mlp.stashes = g->stashes && has_backward && !needed_again;
    if (needed_again && g->plan.offload && x.tensor != g->inputs.embedded.tensor)
        saved->input = gather(
            g, x, absent,
            program_tensor(&g->code, "layer input", TENSOR_OFFLOADED, x.type, x.range, x.cols));

    const view middle = attend(g, layer, x, training, &saved->attention);
    const view y = stream_like(g, middle), keys = mlp_keys(g, layer, training);
    for (int first = 0; first < y.rows; first += mlp_chunk_rows(g, layer)) {
        const int rows = MIN(mlp_chunk_rows(g, layer), y.rows - first);
        mlp_forward(g, layer, view_rows(middle, first, rows), view_rows(keys, first, rows),
                    view_rows(y, first, rows), &saved->mlp);
    }
    return y;
}

static stream_gradient gradient_rows(stream_gradient whole, int first, int rows)
{
    return (stream_gradient){view_rows(whole.precise, first, rows),
                             view_rows(whole.operand, first, rows)};
}

/* Runs the layer again from its input, and its MLP backward, chunk by chunk. */
static void recompute_and_mlp_backward(graph *g, int layer, layer_saved *saved, stream_gradient dy,
                                       stream_gradient dmiddle)
{
    view x = saved->input;
    if (g->plan.offload && x.tensor != g->inputs.embedded.tensor)
        x = gather(g, x, absent, stream_like(g, x));
    const view middle = attend(g, layer, x, true, &saved->attention);
    const view keys = mlp_keys(g, layer, true);
    for (int first = 0; first < middle.rows; first += mlp_chunk_rows(g, layer)) {
        const int rows = MIN(mlp_chunk_rows(g, layer), middle.rows - first);
        mlp_forward(g, layer, view_rows(middle, first, rows), view_rows(keys, first, rows), absent,
                    &saved->mlp);
        mlp_backward(g, layer, &saved->mlp, gradient_rows(dy, first, rows),
                     gradient_rows(dmiddle, first, rows));
    }
}

static stream_gradient layer_backward(graph *g, int layer, layer_saved *saved, stream_gradient dy)
{
    stream_gradient dmiddle = stream_gradient_for(g, dy.precise, dy.precise);
    if (layer < g->plan.recomputed_layers)
        recompute_and_mlp_backward(g, layer, saved, dy, dmiddle);
    else
        mlp_backward(g, layer, &saved->mlp, dy, dmiddle);
    if (!needs_gradient_below(g, layer, MATMUL_GATE_UP))
        return dmiddle;

    if (is_last(g, layer)) {
        const view outputs = dmiddle.precise;
        dmiddle = stream_gradient_for(g, g->inputs.embedded, absent);
        gather(g, outputs, g->inputs.output_slots, dmiddle.precise);
        if (dmiddle.operand.tensor != dmiddle.precise.tensor)
            gather(g, outputs, g->inputs.output_slots, dmiddle.operand);
    }
    return attention_backward(g, layer, &saved->attention, dmiddle);
}

/* Returns the stream at the output rows. */
static view layers_forward(graph *g, bool training, layer_saved *saved)
{
    view x = g->inputs.embedded;
    for (int layer = g->first_layer; layer < g->end_layer; layer++)
        x = layer_forward(g, layer, x, training, &saved[layer]);
    return x;
}

static void add_clear(graph *g, view x)
{
    program_add(&g->code, (op){.kind = OP_CLEAR, .clear = {x}});
}

static void add_update(graph *g)
{
    const view norm_squared = view_columns(g->totals, TOTAL_NORM_SQUARED, 1);
    for (int i = 0; i < g->bank_count; i++)
        program_add(
            &g->code,
            (op){.kind = OP_SUM, .sum = {true, g->banks[i].states[STATE_GRADIENT], norm_squared}});
    for (int i = 0; i < g->bank_count; i++) {
        const view *states = g->banks[i].states;
        program_add(&g->code, (op){.kind = OP_UPDATE,
                                   .update = {.norm_squared = norm_squared,
                                              .gradient = states[STATE_GRADIENT],
                                              .parameters = states[STATE_VALUES],
                                              .m = states[STATE_FIRST_MOMENT],
                                              .v = states[STATE_SECOND_MOMENT]}});
    }
}

static void add_training_lists(graph *g, layer_saved *saved)
{
    for (int i = 0; i < g->bank_count; i++)
        add_clear(g, g->banks[i].states[STATE_GRADIENT]);
    g->clear_gradient = program_since(&g->code, g->clear_totals.end);

    stream_gradient gradient = head_loss(g, layers_forward(g, true, saved), true);
    for (int layer = g->shape->layer_count - 1; layer >= g->lowest_adapter / MATMUL_COUNT; layer--)
        gradient = layer_backward(g, layer, &saved[layer], gradient);
    g->train = program_since(&g->code, g->clear_gradient.end);

    add_update(g);
    g->update = program_since(&g->code, g->train.end);

    head_loss(g, layers_forward(g, false, saved), false);
    g->evaluate = program_since(&g->code, g->update.end);
}

/* Below the head, the stream goes back to where it came from. */
static void add_layer_list(graph *g, layer_saved *saved)
{
    const view y = layers_forward(g, false, saved);
    if (graph_has_head(g))
        head_loss(g, y, false);
    else
        gather(g, y, absent, g->inputs.embedded);
    g->evaluate = program_since(&g->code, g->clear_totals.end);
}

static status build(graph *g, const model_spec *spec, const backend *device, error *err)
{
    TRY(adapter_bind(g->shape, spec->adapter, &g->adapter, err));
    layer_saved *saved = calloc((size_t)g->shape->layer_count, sizeof *saved);
    if (!saved)
        return error_memory(err, "building the op list");
    parameters_declare(g, spec, device->limits.tensor_bytes);
    declare_inputs(g, spec->dropout > 0);
    if (g->plan.cache_slots > 0) {
        head_logits(g, layers_forward(g, false, saved), g->logits);
        g->serve = program_since(&g->code, 0);
    } else {
        add_clear(g, g->totals);
        g->clear_totals = program_since(&g->code, 0);
        (g->plan.one_layer ? add_layer_list : add_training_lists)(g, saved);
    }
    free(saved);
    return program_validate(&g->code, err);
}

status graph_build(const model_spec *spec, const pass_plan *plan, const backend *device,
                   graph **out, error *err)
{
    graph *g = *out = calloc(1, sizeof *g);
    if (!g)
        return error_memory(err, "building the op list");
    g->code.policy = device->policy;
    g->shape = store_architecture(spec->weights);
    g->plan = *plan;
    g->stashes = device->limits.stash_width > 0 && g->shape->hidden >= device->limits.stash_width;
    g->first_layer = plan->one_layer ? plan->layer : 0;
    g->end_layer = plan->one_layer ? plan->layer + 1 : g->shape->layer_count;
    const status st = build(g, spec, device, err);
    if (st != OK) {
        graph_free(g);
        *out = nullptr;
    }
    return st;
}

void graph_free(graph *self)
{
    if (self)
        program_free(&self->code);
    free(self);
}

view graph_state_of(const graph *self, const matmul_tensors *matmul, view values,
                    adapter_state state)
{
    values.tensor = self->banks[matmul->bank].states[state].tensor;
    return values;
}
