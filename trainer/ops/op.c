#include "ops/op.h"

typedef struct {
    const char *name;
    int access;
    size_t offset;
} operand_slot;

/* The first operand of each op has the rows that the op works on. */
typedef struct {
    const char *name;
    operand_slot slots[OPERAND_LIMIT];
} op_signature;

/* clang-format off */
#define SLOT(access, field) {#field, access, offsetof(op, field)}
#define READS(field) SLOT(ACCESS_READ, field)
#define WRITES(field) SLOT(ACCESS_WRITE, field)
#define UPDATES(field) SLOT(ACCESS_READ | ACCESS_WRITE, field)

static const op_signature signatures[OP_KIND_COUNT] = {
    [OP_LINEAR] = {"linear", {
        READS(linear.x), READS(linear.bias), READS(linear.residual), READS(linear.lora.b),
        READS(linear.t), WRITES(linear.y), WRITES(linear.gated)}},
    [OP_LINEAR_BACKWARD] = {"linear_backward", {
        READS(linear_backward.dy), READS(linear_backward.lora.a),
        READS(linear_backward.lora.row_keys), READS(linear_backward.dt),
        READS(linear_backward.gate_up), WRITES(linear_backward.dx)}},
    [OP_LORA_DOWN] = {"lora_down", {
        READS(lora_down.x), READS(lora_down.lora.a), READS(lora_down.lora.row_keys),
        WRITES(lora_down.t)}},
    [OP_LORA_UP_BACKWARD] = {"lora_up_backward", {
        READS(lora_up_backward.dy), READS(lora_up_backward.lora.b), WRITES(lora_up_backward.dt)}},
    [OP_LORA_GRADIENT] = {"lora_gradient", {
        READS(lora_gradient.x), READS(lora_gradient.dy), READS(lora_gradient.t),
        READS(lora_gradient.dt), READS(lora_gradient.lora.row_keys), UPDATES(lora_gradient.da),
        UPDATES(lora_gradient.db)}},
    [OP_RMSNORM] = {"rmsnorm", {READS(rmsnorm.x), READS(rmsnorm.gain), WRITES(rmsnorm.y)}},
    [OP_RMSNORM_BACKWARD] = {"rmsnorm_backward", {
        READS(rmsnorm_backward.x), READS(rmsnorm_backward.gain), READS(rmsnorm_backward.dy),
        READS(rmsnorm_backward.residual), WRITES(rmsnorm_backward.dx),
        WRITES(rmsnorm_backward.dx_operand)}},
    [OP_ROPE] = {"rope", {READS(rope.x), READS(rope.gains), READS(rope.rotation), WRITES(rope.y)}},
    [OP_ROPE_BACKWARD] = {"rope_backward", {
        UPDATES(rope_backward.gradient), READS(rope_backward.x), READS(rope_backward.gains),
        READS(rope_backward.rotation)}},
    [OP_ATTENTION] = {"attention", {
        READS(attention.q), READS(attention.k), READS(attention.v), READS(attention.spans),
        WRITES(attention.out), WRITES(attention.log_sum_exp)}},
    [OP_ATTENTION_BACKWARD] = {"attention_backward", {
        READS(attention_backward.forward.q), READS(attention_backward.forward.k),
        READS(attention_backward.forward.v), READS(attention_backward.forward.spans),
        READS(attention_backward.forward.out), READS(attention_backward.forward.log_sum_exp),
        READS(attention_backward.dout), WRITES(attention_backward.scratch),
        WRITES(attention_backward.dq), WRITES(attention_backward.dk),
        WRITES(attention_backward.dv)}},
    [OP_CACHED_ATTENTION] = {"cached_attention", {
        READS(cached_attention.q), READS(cached_attention.k), READS(cached_attention.v),
        READS(cached_attention.slots), UPDATES(cached_attention.key_cache),
        UPDATES(cached_attention.value_cache), WRITES(cached_attention.out)}},
    [OP_GATHER] = {"gather", {WRITES(gather.y), READS(gather.x), READS(gather.index)}},
    [OP_STASH] = {"stash", {READS(stash.values), WRITES(stash.stash)}},
    [OP_RESTORE] = {"restore", {WRITES(stash.values), READS(stash.stash)}},
    [OP_CROSS_ENTROPY] = {"cross_entropy", {
        READS(cross_entropy.logits), READS(cross_entropy.target_spans), READS(cross_entropy.tokens),
        READS(cross_entropy.weights), WRITES(cross_entropy.losses), WRITES(cross_entropy.dlogits)}},
    [OP_SUM] = {"sum", {READS(sum.x), UPDATES(sum.total)}},
    [OP_CLEAR] = {"clear", {WRITES(clear.x)}},
    [OP_UPDATE] = {"update", {
        READS(update.gradient), READS(update.norm_squared), UPDATES(update.parameters),
        UPDATES(update.m), UPDATES(update.v)}},
};
/* clang-format on */

static view *view_in_slot(const op *self, const operand_slot *slot)
{
    return (view *)((char *)self + slot->offset);
}

const char *op_name(op_kind kind)
{
    return signatures[kind].name;
}

int op_operands(const op *self, operand out[OPERAND_LIMIT])
{
    int count = 0;
    const operand_slot *slots = signatures[self->kind].slots;
    for (int i = 0; i < OPERAND_LIMIT && slots[i].name; i++) {
        view *used = view_in_slot(self, &slots[i]);
        if (used->tensor != 0)
            out[count++] = (operand){slots[i].name, slots[i].access, used};
    }
    return count;
}

int op_rows(const op *self)
{
    return view_in_slot(self, &signatures[self->kind].slots[0])->rows;
}
