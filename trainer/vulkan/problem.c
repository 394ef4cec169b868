#include "vulkan/problem.h"

#include "base/numbers.h"
#include "formats/weights.h"

#include <limits.h>
#include <stdio.h>

int bindable_rows(const op *o, const gpu_target *target)
{
    operand operands[OPERAND_LIMIT];
    size_t rows = INT_MAX;
    for (int n = op_operands(o, operands) - 1; n >= 0; n--) {
        const view *v = operands[n].view;
        const size_t row_bytes = (size_t)v->stride * element_bytes(v->type);
        if ((size_t)v->range.capacity * row_bytes > target->binding_bytes)
            rows = MIN(rows, target->binding_bytes / row_bytes);
    }
    return (int)(rows >= TILE_LIMIT ? rows / TILE_LIMIT * TILE_LIMIT : MAX(rows, 1));
}

static problem over_rows(op_kind kind, int mode, view rows)
{
    problem made = {.kind = kind, .mode = mode, .rows = 1};
    while (made.rows < rows.range.capacity)
        made.rows *= 2;
    return made;
}

static problem with_lora(problem made, const lora_group *lora, bool drops)
{
    made.parts = lora->count;
    made.rank = lora->count > 0 ? lora->rank : 0;
    made.dropout = drops && view_present(lora->row_keys);
    return made;
}

static problem with_weight(problem made, const device_weight *weight)
{
    made.inputs = weight->shape.cols;
    made.outputs = weight->shape.rows;
    made.format = weight->shape.format;
    made.scale_format = made.format == WEIGHT_NF4 ? weight->shape.scale_format : WEIGHT_F32;
    made.divided = weight->piece_count > 1;
    return made;
}

static problem linear_problem(const linear_op *o, const layout *memory)
{
    problem made =
        with_weight(over_rows(OP_LINEAR, MODE_FORWARD, o->x), &memory->weights[o->weight]);
    made.biased = view_present(o->bias);
    made.residual = view_present(o->residual);
    made.gated = view_present(o->gated) && !made.divided;
    made.precise = o->y.type != o->x.type;
    return with_lora(made, &o->lora, false);
}

static problem linear_backward_problem(const linear_backward_op *o, const layout *memory)
{
    problem made = over_rows(OP_LINEAR_BACKWARD, MODE_BACKWARD, o->dy);
    made.gated = view_present(o->gate_up);
    return with_lora(with_weight(made, &memory->weights[o->weight]), &o->lora, true);
}

static problem lora_problem(op_kind kind, int mode, const lora_group *lora, view rows)
{
    problem made = over_rows(kind, mode, rows);
    made.inputs = lora->a.cols;
    made.outputs = lora->b.rows;
    return with_lora(made, lora, kind != OP_LORA_UP_BACKWARD);
}

static problem attention_problem(const op *o, int mode, const gpu_target *target)
{
    const attention_op *forward =
        o->kind == OP_ATTENTION ? &o->attention : &o->attention_backward.forward;
    problem made = over_rows(o->kind, mode, forward->q);
    made.heads = forward->heads;
    made.divided = bindable_rows(o, target) < forward->q.range.capacity;
    return made;
}

int problems_of(const op *o, const gpu_target *target, const layout *memory,
                problem out[PROBLEMS_PER_OP])
{
    switch (o->kind) {
    case OP_LINEAR:
        out[0] = linear_problem(&o->linear, memory);
        return 1;
    case OP_LINEAR_BACKWARD:
        out[0] = linear_backward_problem(&o->linear_backward, memory);
        return 1;
    case OP_LORA_DOWN:
        out[0] = lora_problem(o->kind, MODE_FORWARD, &o->lora_down.lora, o->lora_down.x);
        return 1;
    case OP_LORA_UP_BACKWARD:
        out[0] =
            lora_problem(o->kind, MODE_BACKWARD, &o->lora_up_backward.lora, o->lora_up_backward.dy);
        return 1;
    case OP_LORA_GRADIENT:
        out[0] = lora_problem(o->kind, MODE_FORWARD, &o->lora_gradient.lora, o->lora_gradient.x);
        return 1;
    case OP_ATTENTION:
        out[0] = attention_problem(o, MODE_FORWARD, target);
        return 1;
    case OP_ATTENTION_BACKWARD:
        out[0] = attention_problem(o, MODE_BACKWARD, target);
        out[1] = attention_problem(o, MODE_BACKWARD_KEYS, target);
        return 2;
    default:
        return 0;
    }
}

problem_name problem_describe(const problem *self)
{
    static const char *const gradients[] = {"", " of queries", " of keys"};
    char shape[64], weight[32] = "", lora[40] = "";
    if (problem_is_attention(self))
        snprintf(shape, sizeof shape, "%s, %d:%d heads of %d", gradients[self->mode],
                 self->heads.query_heads, self->heads.kv_heads, self->heads.size);
    else
        snprintf(shape, sizeof shape, ", %d to %d", self->inputs, self->outputs);
    if (self->format == WEIGHT_NF4)
        snprintf(weight, sizeof weight, ", NF4 with %s", weight_format_name(self->scale_format));
    else if (problem_is_matmul(self))
        snprintf(weight, sizeof weight, ", %s", weight_format_name(self->format));
    if (self->parts > 0)
        snprintf(lora, sizeof lora, ", %d of rank %d", self->parts, self->rank);

    problem_name name;
    snprintf(name.text, sizeof name.text, "%.20s%.40s, %d rows%.16s%.16s%s%s%s%s%s%s",
             op_name(self->kind), shape, self->rows, weight, lora, self->dropout ? ", dropout" : "",
             self->biased ? ", bias" : "", self->residual ? ", residual" : "",
             self->gated ? ", gated" : "", self->precise ? ", to f32" : "",
             self->divided ? ", divided" : "");
    return name;
}
