/* A program: tensors, frozen weights and a flat list of ops. The model builds it once; a back end
 * gives it memory and runs ranges of it. */
#ifndef VULKORA_OPS_PROGRAM_H
#define VULKORA_OPS_PROGRAM_H

#include "base/buffer.h"
#include "base/error.h"
#include "ops/op.h"
#include "ops/weight.h"

/* The type of each role that op.h gives to operands. The back end chooses. */
typedef struct {
    element_type precise;  /* residuals, logits, statistics, adapters and optimizer state */
    element_type operand;  /* the activations and gradients that matmuls read */
    element_type low_rank; /* LoRA's narrow products */
    element_type cache;    /* cached keys and values */
} precision_policy;

typedef enum {
    /* Lives from the first op that uses it to the last, within one run; others reuse its memory,
     * so it starts as garbage, as do its rows past those of the pass. */
    TENSOR_TEMPORARY,
    TENSOR_OFFLOADED,  /* temporary too, in host memory; only gather_op uses it */
    TENSOR_PERSISTENT, /* starts as zeros; the host may write and read it */
} tensor_class;

typedef struct {
    const char *name; /* a literal */
    tensor_class lifetime;
    view whole;
} tensor;

typedef struct {
    int first, end;
} op_range;

/* Start from (program){.policy = ...}. */
typedef struct {
    precision_policy policy;
    tensor *tensors; /* tensors[0] stands for "absent" */
    weight_shape *weights;
    op *ops;
    int tensor_count, weight_count, op_count;
    buffer tensor_storage, weight_storage, op_storage;
} program;

/* These three cannot fail; if memory runs out, program_validate reports it. */
view program_tensor(program *self, const char *name, tensor_class lifetime, element_type type,
                    row_range rows, int cols);
int program_weight(program *self, weight_shape shape);
void program_add(program *self, op added);

/* Checks every op's shapes and types, so that kernels need not. */
status program_validate(const program *self, error *err);

/* Sets the row counts of the views in `ops`, for a pass of `tokens` rows and `outputs` outputs. */
void program_resize(program *self, op_range ops, int tokens, int outputs);

/* The ops added since `first`. */
static inline op_range program_since(const program *self, int first)
{
    return (op_range){first, self->op_count};
}

static inline size_t tensor_bytes(const tensor *self)
{
    return view_extent(self->whole) * element_bytes(self->whole.type);
}

void program_free(program *self);

#endif
