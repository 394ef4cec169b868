#include "ops/cost.h"

#include "base/numbers.h"

const weight_shape *op_weight(const program *code, const op *self)
{
    return self->kind == OP_LINEAR            ? &code->weights[self->linear.weight]
           : self->kind == OP_LINEAR_BACKWARD ? &code->weights[self->linear_backward.weight]
                                              : nullptr;
}

static double elements(view v)
{
    return (double)v.rows * v.cols;
}

static double bytes_of(weight_format format, double count)
{
    const block_size block = weight_block_size(format);
    return count * block.bytes / block.values;
}

static double weight_bytes(const weight_shape *weight)
{
    const double count = (double)weight->rows * weight->cols;
    double bytes = bytes_of(weight->format, count);
    if (weight->format == WEIGHT_NF4)
        bytes += bytes_of(weight->scale_format, count / weight_block_size(WEIGHT_NF4).values);
    for (int i = 0; weight->format == WEIGHT_BLOCKS && i < WEIGHT_RUN_LIMIT; i++)
        bytes += bytes_of(weight->runs[i].format, (double)weight->runs[i].rows * weight->cols);
    return bytes;
}

/* Of one product of attention, such as q k^T, for each row. */
static double attention_terms(const attention_op *attention, int example_rows)
{
    return (MIN(example_rows, attention->q.rows) + 1) / 2.0 * attention->q.cols;
}

/* For each row, beyond those of the frozen weight. */
static double multiply_adds(const op *self, int example_rows)
{
    switch (self->kind) {
    case OP_LINEAR:
        return elements(self->linear.lora.b);
    case OP_LINEAR_BACKWARD:
        return elements(self->linear_backward.lora.a);
    case OP_LORA_DOWN:
        return elements(self->lora_down.lora.a);
    case OP_LORA_UP_BACKWARD:
        return elements(self->lora_up_backward.lora.b);
    case OP_LORA_GRADIENT:
        return elements(self->lora_gradient.da) + elements(self->lora_gradient.db);
    case OP_ATTENTION:
        return 2 * attention_terms(&self->attention, example_rows);
    case OP_ATTENTION_BACKWARD: /* the scores again, and then four gradients */
        return 5 * attention_terms(&self->attention_backward.forward, example_rows);
    default:
        return 0;
    }
}

op_cost op_cost_of(const program *code, const op *self, int example_rows)
{
    const double rows = op_rows(self);
    if (rows == 0)
        return (op_cost){};
    op_cost cost = {.flops = 2 * rows * multiply_adds(self, example_rows)};
    const weight_shape *weight = op_weight(code, self);
    if (weight) {
        cost.flops += 2 * rows * weight->rows * weight->cols;
        cost.bytes += weight_bytes(weight);
    }
    operand operands[OPERAND_LIMIT];
    for (int i = op_operands(self, operands); i-- > 0;) {
        const view v = *operands[i].view;
        const int trips = operands[i].access == (ACCESS_READ | ACCESS_WRITE) ? 2 : 1;
        cost.bytes += trips * elements(v) * (double)element_bytes(v.type);
    }
    return cost;
}
