#include "vulkan/slots.h"

#include <string.h>

constexpr int SLOT_LIMIT = 1 << 16; /* launch_header has 16 bits for each */

static bool same_rows(const tensor *a, const tensor *b)
{
    return a->whole.range.kind == b->whole.range.kind &&
           a->whole.range.first == b->whole.range.first;
}

/* Work in chunks of rows declares the same run of tensors for each chunk. Returns the tensor that
 * had this one's role in the chunk before, or 0. They share a scale, so that a chunk which few
 * passes reach has a good one too. */
static int twin_in_previous_chunk(const program *code, int index)
{
    const tensor *self = &code->tensors[index];
    if (self->whole.range.first == 0)
        return 0;
    int first = index, end = index;
    while (first > 1 && same_rows(&code->tensors[first - 1], self))
        first--;
    while (end < code->tensor_count && same_rows(&code->tensors[end], self))
        end++;
    const int twin = index - (end - first);
    if (twin < 1)
        return 0;
    const tensor *other = &code->tensors[twin];
    const bool alike = other->lifetime == self->lifetime && other->whole.type == self->whole.type &&
                       other->whole.cols == self->whole.cols &&
                       strcmp(other->name, self->name) == 0;
    return alike ? twin : 0;
}

static void assign_tensors(const program *code, bool persistent, slot_table *out)
{
    for (int i = 1; i < code->tensor_count; i++) {
        const tensor *next = &code->tensors[i];
        if (next->whole.type != TYPE_F16 || (next->lifetime == TENSOR_PERSISTENT) != persistent)
            continue;
        const int twin = persistent ? 0 : twin_in_previous_chunk(code, i);
        out->of_tensor[i] = twin ? out->of_tensor[twin] : out->count++;
    }
}

static view adapter_of(const op *o)
{
    switch (o->kind) {
    case OP_LINEAR:
        return o->linear.lora.b;
    case OP_LINEAR_BACKWARD:
        return o->linear_backward.lora.a;
    case OP_LORA_DOWN:
        return o->lora_down.lora.a;
    case OP_LORA_UP_BACKWARD:
        return o->lora_up_backward.lora.b;
    default:
        return (view){};
    }
}

/* Ops that read the same adapter share its slot. */
static void assign_ops(const program *code, int *first_users, slot_table *out)
{
    int adapters = 0;
    for (int i = 0; i < code->op_count; i++) {
        const view adapter = adapter_of(&code->ops[i]);
        if (code->ops[i].kind == OP_ATTENTION_BACKWARD)
            out->of_op[i] = out->count++;
        if (!view_present(adapter))
            continue;
        for (int n = adapters - 1; n >= 0 && out->of_op[i] == 0; n--) {
            const view known = adapter_of(&code->ops[first_users[n]]);
            if (known.tensor == adapter.tensor && known.offset == adapter.offset)
                out->of_op[i] = out->of_op[first_users[n]];
        }
        if (out->of_op[i] == 0) {
            out->of_op[i] = out->count++;
            first_users[adapters++] = i;
        }
    }
}

status slots_assign(const program *code, arena *pool, slot_table *out, error *err)
{
    *out = (slot_table){.count = 1};
    out->of_tensor = arena_alloc(pool, (size_t)code->tensor_count, sizeof(int));
    out->of_op = arena_alloc(pool, (size_t)code->op_count, sizeof(int));
    int *first_users = arena_alloc(pool, (size_t)code->op_count, sizeof(int));
    if (!out->of_tensor || !out->of_op || !first_users)
        return error_memory(err, "planning memory");
    assign_tensors(code, true, out);
    out->first_temporary = out->count;
    assign_tensors(code, false, out);
    if (code->policy.operand == TYPE_F16)
        assign_ops(code, first_users, out);
    if (out->count > SLOT_LIMIT)
        return error_set(err, ERR_UNSUPPORTED,
                         "this job has more than %d 16-bit tensors; set precision: f32",
                         SLOT_LIMIT);
    return OK;
}
