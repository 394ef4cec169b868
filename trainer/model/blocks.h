/* Private to the model: the blocks that append ops, each backward pass beside its forward one. */
#ifndef VULKORA_MODEL_BLOCKS_H
#define VULKORA_MODEL_BLOCKS_H

#include "model/graph.h"

/* The residual stream's gradient, and the same again in the type that matmuls read. */
typedef struct {
    view precise, operand;
} stream_gradient;

/* Values that the backward pass reads: themselves or, on a back end that asks for it, a stash. */
typedef struct {
    view values, stash;
} kept_values;

/* What a forward pass leaves for its backward pass. A tensor stays in memory only if an op of the
 * backward pass reads it. The caller of the forward pass sets `stashes`. */
typedef struct {
    kept_values x;
    view t, row_keys;
} linear_saved;

typedef struct {
    bool stashes;
    kept_values x, projected; /* the latter before a norm of Q and K, else after their rotation */
    linear_saved qkv, o;
    attention_op attention;
} attention_saved;

typedef struct {
    bool stashes;
    kept_values x, gate_up;
    linear_saved expand, contract;
} mlp_saved;

/* A temporary with the rows of `like`. */
view block_tensor(graph *g, const char *name, element_type type, view like, int cols);

/* A gradient for the stream `like`. It reuses `precise` where that is present. */
stream_gradient stream_gradient_for(graph *g, view like, view precise);

/* Whether an adapter lies below the input of a layer's matmul. */
bool needs_gradient_below(const graph *g, int layer, matmul_kind kind);

/* y = x + O(attention(RoPE(QKV(norm(x))))). `row_keys` is absent where nothing drops out. */
view attention_forward(graph *g, int layer, view x, view row_keys, attention_saved *saved);
/* dx = dy + the gradient through the block, in dy's precise tensor. */
stream_gradient attention_backward(graph *g, int layer, const attention_saved *saved,
                                   stream_gradient dy);

/* y = x + down(silu(gate(h)) * up(h)), with h = norm(x). Without y, it only fills `saved`. */
void mlp_forward(graph *g, int layer, view x, view row_keys, view y, mlp_saved *saved);
void mlp_backward(graph *g, int layer, const mlp_saved *saved, stream_gradient dy,
                  stream_gradient dx);

/* logits = head(norm(x)). */
void head_logits(graph *g, view x, view logits);
/* Adds the loss to the totals, a few rows at a time; with `backward`, returns its gradient. */
stream_gradient head_loss(graph *g, view x, bool backward);

#endif
