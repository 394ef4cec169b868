#include "model/blocks.h"

#include "base/numbers.h"

#include <math.h>

#define ADD(g, tag, field, ...) program_add(&(g)->code, (op){.kind = tag, .field = {__VA_ARGS__}})

static const view absent;

view block_tensor(graph *g, const char *name, element_type type, view like, int cols)
{
    return program_tensor(&g->code, name, TENSOR_TEMPORARY, type, like.range, cols);
}

static view operand_tensor(graph *g, const char *name, view like, int cols)
{
    return block_tensor(g, name, g->code.policy.operand, like, cols);
}

static bool operands_are_precise(const graph *g)
{
    return g->code.policy.operand == g->code.policy.precise;
}

stream_gradient stream_gradient_for(graph *g, view like, view precise)
{
    if (!view_present(precise))
        precise = block_tensor(g, "dstream", g->code.policy.precise, like, like.cols);
    return (stream_gradient){precise, operands_are_precise(g)
                                          ? precise
                                          : operand_tensor(g, "dstream operand", like, like.cols)};
}

bool needs_gradient_below(const graph *g, int layer, matmul_kind kind)
{
    return layer * MATMUL_COUNT + (int)kind > g->lowest_adapter;
}

static kept_values keep(graph *g, view values, bool stashes)
{
    if (!stashes)
        return (kept_values){.values = values};
    const view stash = block_tensor(g, "stash", TYPE_I32, values, stash_words(values.cols));
    ADD(g, OP_STASH, stash, values, stash);
    return (kept_values){values, stash};
}

static view recall(graph *g, kept_values kept)
{
    if (!view_present(kept.stash))
        return kept.values;
    const view values =
        block_tensor(g, "restored", kept.values.type, kept.values, kept.values.cols);
    ADD(g, OP_RESTORE, stash, values, kept.stash);
    return values;
}

static view norm_forward(graph *g, view x, view gain)
{
    const view y = operand_tensor(g, "normed", x, x.cols);
    ADD(g, OP_RMSNORM, rmsnorm, g->shape->norm_epsilon, x, gain, y);
    return y;
}

static void norm_backward(graph *g, view x, view gain, view dy, view residual, stream_gradient dx)
{
    ADD(g, OP_RMSNORM_BACKWARD, rmsnorm_backward, g->shape->norm_epsilon, x, gain, dy, residual,
        dx.precise, operands_are_precise(g) ? absent : dx.operand);
}

/* A matmul's adapters, dropping out by `row_keys` where those are present. */
static lora_group lora_with_keys(const matmul_tensors *matmul, view row_keys)
{
    lora_group lora = matmul->lora;
    if (lora.count == 0 || !view_present(row_keys))
        return lora;
    lora.row_keys = row_keys;
    for (int n = 0; n < lora.count; n++)
        lora.parts[n].scale /= (float)(1 - lora.dropout_threshold * 0x1p-32);
    return lora;
}

/* Completes `product`, of which the caller gives x and the outputs; without y, makes only t. */
static linear_saved linear_forward(graph *g, const matmul_tensors *matmul, view row_keys,
                                   bool stashes, linear_op product)
{
    product.weight = matmul->weight;
    product.bias = matmul->bias;
    product.lora = lora_with_keys(matmul, row_keys);
    if (product.lora.count > 0) {
        product.t = block_tensor(g, "t", g->code.policy.low_rank, product.x, product.lora.a.rows);
        ADD(g, OP_LORA_DOWN, lora_down, product.lora, product.x, product.t);
    }
    if (view_present(product.y))
        program_add(&g->code, (op){.kind = OP_LINEAR, .linear = product});
    return (linear_saved){keep(g, product.x, stashes && product.lora.count > 0), product.t,
                          row_keys};
}

/* Adds to the adapters' gradients. Returns dx, or nothing where no adapter lies below. */
static view linear_backward(graph *g, int layer, matmul_kind kind, const linear_saved *saved,
                            view dy, view gate_up)
{
    const matmul_tensors *matmul = &g->layers[layer].matmuls[kind];
    const lora_group lora = lora_with_keys(matmul, saved->row_keys);
    view dt = absent;
    if (lora.count > 0) {
        const view x = recall(g, saved->x);
        dt = block_tensor(g, "dt", g->code.policy.low_rank, dy, saved->t.cols);
        ADD(g, OP_LORA_UP_BACKWARD, lora_up_backward, lora, dy, dt);
        ADD(g, OP_LORA_GRADIENT, lora_gradient, lora, x, dy, saved->t, dt,
            graph_state_of(g, matmul, lora.a, STATE_GRADIENT),
            graph_state_of(g, matmul, lora.b, STATE_GRADIENT));
    }
    if (!needs_gradient_below(g, layer, kind))
        return absent;
    const view dx =
        operand_tensor(g, "dx", dy, view_present(gate_up) ? gate_up.cols : saved->x.values.cols);
    ADD(g, OP_LINEAR_BACKWARD, linear_backward, matmul->weight, dy, lora, dt, gate_up, dx);
    return dx;
}

static void point_at(attention_op *a, view rotated, view qkv)
{
    const int kv_cols = a->heads.kv_heads * a->heads.size, q_cols = qkv.cols - 2 * kv_cols;
    a->q = view_columns(rotated, 0, q_cols);
    a->k = view_columns(rotated, q_cols, kv_cols);
    a->v = view_columns(qkv, q_cols + kv_cols, kv_cols);
}

/* Turns Q and K, and points `a` at them and at V. A rotation alone can be undone, so it goes in
 * place. A norm's gradient needs its input. */
static void rotate(graph *g, int layer, view qkv, attention_op *a)
{
    const view gains = g->layers[layer].qk_gains;
    const view qk = view_columns(qkv, 0, qkv.cols - a->heads.kv_heads * a->heads.size);
    const view rotated = view_present(gains) ? operand_tensor(g, "rotated", qk, qk.cols) : qk;
    ADD(g, OP_ROPE, rope, a->heads, g->shape->norm_epsilon, qk, gains, g->inputs.rotation, rotated);
    point_at(a, rotated, qkv);
}

/* The backward pass makes the scores again, and they must be those that the forward pass summed. So
 * the forward pass too goes on with what the stash gives back. */
static kept_values keep_exactly(graph *g, view values, bool stashes)
{
    const kept_values kept = keep(g, values, stashes);
    if (stashes)
        ADD(g, OP_RESTORE, stash, values, kept.stash);
    return kept;
}

view attention_forward(graph *g, int layer, view x, view row_keys, attention_saved *saved)
{
    const layer_tensors *tensors = &g->layers[layer];
    const head_layout heads = g->shape->layers[layer].heads;
    const int q_cols = heads.query_heads * heads.size, kv_cols = heads.kv_heads * heads.size;
    const bool qk_norm = view_present(tensors->qk_gains), stashes = saved->stashes;

    const view normed = norm_forward(g, x, tensors->attention_norm);
    const view qkv = operand_tensor(g, "qkv", x, q_cols + 2 * kv_cols);
    saved->x = keep(g, x, stashes);
    saved->qkv = linear_forward(g, &tensors->matmuls[MATMUL_QKV], row_keys, stashes,
                                (linear_op){.x = normed, .y = qkv});

    attention_op *a = &saved->attention;
    *a = (attention_op){.heads = heads,
                        .scale = 1 / sqrtf((float)heads.size),
                        .spans = g->inputs.spans,
                        .out = operand_tensor(g, "attended", x, q_cols)};
    if (qk_norm)
        saved->projected = keep_exactly(g, qkv, stashes);
    rotate(g, layer, qkv, a);
    if (!qk_norm)
        saved->projected = keep_exactly(g, qkv, stashes);
    if (view_present(tensors->key_cache)) {
        ADD(g, OP_CACHED_ATTENTION, cached_attention, heads, a->scale, a->q, a->k, a->v, a->spans,
            tensors->key_cache, tensors->value_cache, a->out);
    } else {
        a->log_sum_exp = block_tensor(g, "log sum", g->code.policy.precise, x, heads.query_heads);
        program_add(&g->code, (op){.kind = OP_ATTENTION, .attention = *a});
    }

    const view y = block_tensor(g, "stream", g->code.policy.precise, x, x.cols);
    saved->o = linear_forward(g, &tensors->matmuls[MATMUL_O], row_keys, false,
                              (linear_op){.x = a->out, .residual = x, .y = y});
    saved->o.x = keep(g, a->out, stashes); /* attention's gradient reads it, with or without LoRA */
    return y;
}

stream_gradient attention_backward(graph *g, int layer, const attention_saved *saved,
                                   stream_gradient dy)
{
    const layer_tensors *tensors = &g->layers[layer];
    const bool qk_norm = view_present(tensors->qk_gains);
    attention_op forward = saved->attention, *a = &forward;
    linear_saved o = saved->o;
    o.x = (kept_values){.values = a->out = recall(g, o.x)};
    const view dout = linear_backward(g, layer, MATMUL_O, &o, dy.operand, absent);
    if (!view_present(dout))
        return dy;

    const view qkv = recall(g, saved->projected);
    if (saved->stashes && qk_norm)
        rotate(g, layer, qkv, a);
    else if (saved->stashes)
        point_at(a, qkv, qkv);

    const int q_cols = a->q.cols, kv_cols = a->k.cols;
    const view dqkv = operand_tensor(g, "dqkv", dout, q_cols + 2 * kv_cols);
    const view scratch =
        block_tensor(g, "row sums", g->code.policy.precise, dout, a->heads.query_heads);
    ADD(g, OP_ATTENTION_BACKWARD, attention_backward, *a, dout, scratch,
        view_columns(dqkv, 0, q_cols), view_columns(dqkv, q_cols, kv_cols),
        view_columns(dqkv, q_cols + kv_cols, kv_cols));
    ADD(g, OP_ROPE_BACKWARD, rope_backward, a->heads, g->shape->norm_epsilon,
        qk_norm ? view_columns(qkv, 0, q_cols + kv_cols) : absent, tensors->qk_gains,
        g->inputs.rotation, view_columns(dqkv, 0, q_cols + kv_cols));

    const view dnormed = linear_backward(g, layer, MATMUL_QKV, &saved->qkv, dqkv, absent);
    if (!view_present(dnormed))
        return dy;
    const stream_gradient dx = stream_gradient_for(g, saved->x.values, dy.precise);
    norm_backward(g, recall(g, saved->x), tensors->attention_norm, dnormed, dy.precise, dx);
    return dx;
}

void mlp_forward(graph *g, int layer, view x, view row_keys, view y, mlp_saved *saved)
{
    const layer_tensors *tensors = &g->layers[layer];
    const int width = matmul_size(g->shape, layer, MATMUL_DOWN).in;
    const view normed = norm_forward(g, x, tensors->mlp_norm);
    const view gated = operand_tensor(g, "gated", x, width);
    saved->x = keep(g, x, saved->stashes);
    const view gate_up = operand_tensor(g, "gate and up", x, 2 * width);
    saved->expand = linear_forward(g, &tensors->matmuls[MATMUL_GATE_UP], row_keys, saved->stashes,
                                   (linear_op){.x = normed, .y = gate_up, .gated = gated});
    saved->gate_up = keep(g, gate_up, saved->stashes);
    saved->contract = linear_forward(g, &tensors->matmuls[MATMUL_DOWN], row_keys, saved->stashes,
                                     (linear_op){.x = gated, .residual = x, .y = y});
}

void mlp_backward(graph *g, int layer, const mlp_saved *saved, stream_gradient dy,
                  stream_gradient dx)
{
    const view dgate_up = linear_backward(g, layer, MATMUL_DOWN, &saved->contract, dy.operand,
                                          recall(g, saved->gate_up));
    if (!view_present(dgate_up))
        return;
    const view dnormed =
        linear_backward(g, layer, MATMUL_GATE_UP, &saved->expand, dgate_up, absent);
    if (view_present(dnormed))
        norm_backward(g, recall(g, saved->x), g->layers[layer].mlp_norm, dnormed, dy.precise, dx);
}

void head_logits(graph *g, view x, view logits)
{
    const view normed = norm_forward(g, x, g->final_norm);
    ADD(g, OP_LINEAR, linear, .weight = g->head, .x = normed, .y = logits);
}

stream_gradient head_loss(graph *g, view x, bool backward)
{
    const pass_inputs *inputs = &g->inputs;
    const element_type precise = g->code.policy.precise;
    const int vocabulary = g->shape->vocabulary, padded = ROUND_UP(vocabulary, WIDTH_UNIT);
    const view normed = norm_forward(g, x, g->final_norm);
    const view losses = block_tensor(g, "losses", precise, x, 1);
    const view dnormed = backward ? operand_tensor(g, "dnormed", x, x.cols) : absent;

    for (int first = 0; first < x.rows; first += g->plan.head_rows) {
        const int rows = MIN(g->plan.head_rows, x.rows - first);
        const view chunk = view_rows(normed, first, rows);
        const view logits = block_tensor(g, "logits", precise, chunk, padded);
        view dlogits = absent;
        if (backward)
            dlogits =
                operands_are_precise(g) ? logits : operand_tensor(g, "dlogits", chunk, padded);
        ADD(g, OP_LINEAR, linear, .weight = g->head, .x = chunk, .y = logits);
        ADD(g, OP_CROSS_ENTROPY, cross_entropy, vocabulary, logits,
            view_rows(inputs->target_spans, first, rows), inputs->target_tokens,
            inputs->target_weights, view_rows(losses, first, rows), dlogits);
        if (backward)
            ADD(g, OP_LINEAR_BACKWARD, linear_backward, .weight = g->head, .dy = dlogits,
                .dx = view_rows(dnormed, first, rows));
    }
    ADD(g, OP_SUM, sum, .x = losses, .total = view_columns(g->totals, TOTAL_LOSS, 1));
    if (!backward)
        return (stream_gradient){};
    const stream_gradient dx = stream_gradient_for(g, x, absent);
    norm_backward(g, x, g->final_norm, dnormed, absent, dx);
    return dx;
}
