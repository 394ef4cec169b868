/* One function for each op of ops/op.h. Every thread of the team calls it. */
#ifndef VULKORA_KERNELS_OPS_H
#define VULKORA_KERNELS_OPS_H

#include "kernels/matrix.h"

#define run_linear PER_SET(run_linear)
#define run_linear_backward PER_SET(run_linear_backward)
#define run_lora_down PER_SET(run_lora_down)
#define run_lora_up_backward PER_SET(run_lora_up_backward)
#define run_lora_gradient PER_SET(run_lora_gradient)
#define run_rmsnorm PER_SET(run_rmsnorm)
#define run_rmsnorm_backward PER_SET(run_rmsnorm_backward)
#define run_rope PER_SET(run_rope)
#define run_rope_backward PER_SET(run_rope_backward)
#define run_gather PER_SET(run_gather)
#define run_stash PER_SET(run_stash)
#define run_cross_entropy PER_SET(run_cross_entropy)
#define run_attention PER_SET(run_attention)
#define run_attention_backward PER_SET(run_attention_backward)
#define run_cached_attention PER_SET(run_cached_attention)
#define run_sum PER_SET(run_sum)
#define run_clear PER_SET(run_clear)
#define run_update PER_SET(run_update)

/* linear.c */
void run_linear(worker *self, const linear_op *o);
void run_linear_backward(worker *self, const linear_backward_op *o);
void run_lora_down(worker *self, const lora_down_op *o);
void run_lora_up_backward(worker *self, const lora_up_backward_op *o);

/* lora_gradient.c */
void run_lora_gradient(worker *self, const lora_gradient_op *o);

/* rowwise.c */
void run_rmsnorm(worker *self, const rmsnorm_op *o);
void run_rmsnorm_backward(worker *self, const rmsnorm_backward_op *o);
void run_rope(worker *self, const rope_op *o);
void run_rope_backward(worker *self, const rope_backward_op *o);
void run_gather(worker *self, const gather_op *o);
void run_stash(worker *self, const stash_op *o, bool restores);
void run_cross_entropy(worker *self, const cross_entropy_op *o);

/* attention*.c and cached_attention.c */
void run_attention(worker *self, const attention_op *o);
void run_attention_backward(worker *self, const attention_backward_op *o);
void run_cached_attention(worker *self, const cached_attention_op *o);

/* optimizer.c */
void run_sum(worker *self, const sum_op *o);
void run_clear(worker *self, const clear_op *o);
void run_update(worker *self, const update_op *o);

constexpr int SUM_PIECES = 64; /* run_sum keeps this many doubles in the shared scratch memory */

#define attention_backward_shared_bytes PER_SET(attention_backward_shared_bytes)
size_t attention_backward_shared_bytes(const attention_op *o);
#define cached_attention_shared_bytes PER_SET(cached_attention_shared_bytes)
size_t cached_attention_shared_bytes(const cached_attention_op *o);

/* tiling.c */
#define tile_weight PER_SET(tile_weight)
void tile_weight(const weight_matrix *source, int tile_row, const tiled_run *out);

#endif
