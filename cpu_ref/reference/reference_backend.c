#include "reference/reference_backend.h"

#include "base/numbers.h"
#include "base/system.h"
#include "formats/weights.h"
#include "reference/ops.h"

#include <stdlib.h>

static status measure([[maybe_unused]] backend *base, const program *code, memory_use *out,
                      error *err)
{
    TRY(host_measure(code, out, err));
    for (int i = 0; i < code->weight_count; i++)
        out->device_bytes +=
            weight_data_bytes(code->weights[i]) + weight_scale_bytes(code->weights[i]);
    return OK;
}

static status prepare(backend *base, const program *code, error *err)
{
    reference *self = (reference *)base;
    int widest = 0;
    for (int i = 0; i < code->weight_count; i++)
        widest = MAX(widest, code->weights[i].cols);
    self->weights = arena_alloc(&self->pool, (size_t)code->weight_count, sizeof *self->weights);
    self->weight_row = arena_alloc(&self->pool, (size_t)widest, sizeof *self->weight_row);
    if (!self->weights || !self->weight_row)
        return error_memory(err, "preparing the reference back end");
    return host_prepare(&self->host, code, err);
}

static status load_weight(backend *base, int weight, const weight_matrix *matrix, error *err)
{
    reference *self = (reference *)base;
    weight_matrix *copy = &self->weights[weight];
    copy->shape = matrix->shape;
    copy->data = arena_copy_text(&self->pool, matrix->data, weight_data_bytes(matrix->shape));
    copy->scales = arena_copy_text(&self->pool, matrix->scales, weight_scale_bytes(matrix->shape));
    return copy->data && copy->scales ? OK : error_memory(err, "loading weights");
}

static void run_op(const reference *self, const op *o)
{
    switch (o->kind) {
    case OP_LINEAR:
        reference_linear(self, &o->linear);
        break;
    case OP_LINEAR_BACKWARD:
        reference_linear_backward(self, &o->linear_backward);
        break;
    case OP_LORA_DOWN:
        reference_lora_down(self, &o->lora_down);
        break;
    case OP_LORA_UP_BACKWARD:
        reference_lora_up_backward(self, &o->lora_up_backward);
        break;
    case OP_LORA_GRADIENT:
        reference_lora_gradient(self, &o->lora_gradient);
        break;
    case OP_RMSNORM:
        reference_rmsnorm(self, &o->rmsnorm);
        break;
    case OP_RMSNORM_BACKWARD:
        reference_rmsnorm_backward(self, &o->rmsnorm_backward);
        break;
    case OP_ROPE:
        reference_rope(self, &o->rope);
        break;
    case OP_ROPE_BACKWARD:
        reference_rope_backward(self, &o->rope_backward);
        break;
    case OP_ATTENTION:
        reference_attention(self, &o->attention);
        break;
    case OP_ATTENTION_BACKWARD:
        reference_attention_backward(self, &o->attention_backward);
        break;
    case OP_CACHED_ATTENTION:
        reference_cached_attention(self, &o->cached_attention);
        break;
    case OP_GATHER:
        reference_gather(self, &o->gather);
        break;
    case OP_CROSS_ENTROPY:
        reference_cross_entropy(self, &o->cross_entropy);
        break;
    case OP_SUM:
        reference_sum(self, &o->sum);
        break;
    case OP_CLEAR:
        reference_clear(self, o->clear.x);
        break;
    case OP_UPDATE:
        reference_update(self, &o->update);
        break;
    case OP_STASH:
    case OP_RESTORE: /* these two are not asked for */
    case OP_KIND_COUNT:
        break;
    }
}

static status run(backend *base, op_range ops, [[maybe_unused]] error *err)
{
    const reference *self = (reference *)base;
    for (int i = ops.first; i < ops.end; i++)
        if (op_rows(&self->host.code->ops[i]) > 0)
            run_op(self, &self->host.code->ops[i]);
    return OK;
}

static void close_reference(backend *base)
{
    reference *self = (reference *)base;
    host_release(&self->host);
    arena_free(&self->pool);
    free(self);
}

status reference_backend_open(backend **out, error *err)
{
    static const backend_calls calls = {.measure = measure,
                                        .prepare = prepare,
                                        .load_weight = load_weight,
                                        .write = host_write,
                                        .read = host_read,
                                        .run = run,
                                        .submit = host_submit,
                                        .wait = host_wait,
                                        .profile = host_profile,
                                        .close = close_reference};
    reference *self = calloc(1, sizeof *self);
    *out = (backend *)self;
    if (!self)
        return error_memory(err, "opening the reference back end");
    self->host.base = (backend){.calls = &calls,
                                .description = "the f64 reference, on one thread",
                                .policy = {TYPE_F64, TYPE_F64, TYPE_F64, TYPE_F64},
                                .limits = {.memory_bytes = system_available_bytes(),
                                           .tensor_bytes = SIZE_MAX,
                                           .logits_bytes = 64 * MIB,
                                           .pass_rows = 256}};
    return OK;
}
