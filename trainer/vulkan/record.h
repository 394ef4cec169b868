/* Turns ops into launches. Failures stick in the queue. */
#ifndef VULKORA_VULKAN_RECORD_H
#define VULKORA_VULKAN_RECORD_H

#include "vulkan/choices.h"
#include "vulkan/queue.h"

typedef struct {
    int first, count;
} row_window;

/* Fill in the first five members. */
typedef struct {
    const program *code;
    const gpu_target *target;
    const layout *memory;
    const choice_table *choices;
    queue *commands;
    int row_limit;    /* for timing: ops work on at most this many rows; 0 for no limit */
    int example_rows; /* for counting: the longest example; 0 where a pass may be one */

    int op_index, rows; /* the op being recorded */
    double row_flops;   /* of its products, for each row */
    row_window window;  /* those of its rows that are bound now */
} recorder;

void record_ops(recorder *r, op_range ops);

/* Judges the peaks of 16-bit values so far and, at a step's end, moves their scales. */
void record_verdict(recorder *r, bool ends_step);

/* Decodes a piece of an NF4 or block weight into the scratch memory, and gives its place there. */
gpu_range record_decode(recorder *r, const device_weight *weight, const weight_piece *piece);

/* The rest is for the files that record_ops calls. Each function takes one window of an op. */

static inline const choice *current_choice(const recorder *r, int problem_index)
{
    return &r->choices->list[r->choices->of_op[r->op_index][problem_index]];
}

void record_linear(recorder *r, const linear_op *o);
void record_linear_backward(recorder *r, const linear_backward_op *o);
void record_lora_down(recorder *r, const lora_down_op *o);
void record_lora_up_backward(recorder *r, const lora_up_backward_op *o);
void record_lora_gradient(recorder *r, const lora_gradient_op *o);
void record_rmsnorm(recorder *r, const rmsnorm_op *o);
void record_rmsnorm_backward(recorder *r, const rmsnorm_backward_op *o);
void record_rope(recorder *r, const rope_op *o);
void record_rope_backward(recorder *r, const rope_backward_op *o);
void record_gate(recorder *r, view gate_up, view gated);
void record_gather(recorder *r, const gather_op *o, int window_rows);
void record_cross_entropy(recorder *r, const cross_entropy_op *o);
void record_sum(recorder *r, const sum_op *o);
void record_update(recorder *r, const update_op *o);

/* The window is of the rows that the kernel owns. It visits others `window_rows` at a time. */
void record_attention(recorder *r, const attention_op *o, int window_rows);
void record_query_gradients(recorder *r, const attention_backward_op *o, int window_rows);
void record_key_gradients(recorder *r, const attention_backward_op *o, int window_rows);

#endif
