/* The least work that an op can take, which benchmarks set against its time. */
#ifndef VULKORA_OPS_COST_H
#define VULKORA_OPS_COST_H

#include "ops/program.h"

typedef struct {
    double flops; /* of matrix products; a multiply-add is two */
    double bytes; /* each operand and weight once, or twice where it is both read and written */
} op_cost;

/* At the op's current rows. Attention is counted for causal examples of `example_rows`. */
op_cost op_cost_of(const program *code, const op *self, int example_rows);

/* The frozen matrix that the op multiplies by, or nullptr. */
const weight_shape *op_weight(const program *code, const op *self);

#endif
