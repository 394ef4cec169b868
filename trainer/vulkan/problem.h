/* The unit of tuning: a kernel that has several candidates, at one shape. */
#ifndef VULKORA_VULKAN_PROBLEM_H
#define VULKORA_VULKAN_PROBLEM_H

#include "vulkan/layout.h"

constexpr int PROBLEMS_PER_OP = 2; /* attention's backward pass has two kernels */

/* Compared as bytes, so flags are ints too. */
typedef struct {
    op_kind kind;
    int mode; /* a MODE_ of shaders/interface.h */
    int rows; /* rounded up to a power of two */
    int inputs, outputs;
    weight_format format, scale_format;
    int parts, rank; /* of the adapters */
    head_layout heads;
    int dropout, biased, residual;
    int gated;   /* forward, SwiGLU follows; backward, the gradient goes through it */
    int precise; /* the output is f32 among 16-bit operands */
    int divided; /* the weight, or attention's keys, take several bindings */
} problem;

typedef struct {
    char text[192];
} problem_name;

/* Lists the op's problems, and returns how many. */
int problems_of(const op *o, const gpu_target *target, const layout *memory,
                problem out[PROBLEMS_PER_OP]);

/* For people, and as the key of the tuner's cache. */
problem_name problem_describe(const problem *self);

static inline bool problem_is_matmul(const problem *self)
{
    return self->kind == OP_LINEAR || self->kind == OP_LINEAR_BACKWARD;
}

static inline bool problem_is_attention(const problem *self)
{
    return self->kind == OP_ATTENTION || self->kind == OP_ATTENTION_BACKWARD;
}

/* The most rows of the op that its bindings can take at once. */
int bindable_rows(const op *o, const gpu_target *target);

#endif
