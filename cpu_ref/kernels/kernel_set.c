#include "kernels/matmul.h"
#include "kernels/ops.h"

static size_t shared_bytes(const op *self, cpu_mode mode)
{
    switch (self->kind) {
    case OP_LINEAR: /* in serving each run may pack x its own way, in up to half the bytes of f32 */
        return matmul_shared_bytes(mode, self->linear.x, 1) * (mode == CPU_SERVE ? 2 : 1) +
               matmul_shared_bytes(mode, self->linear.t, LORA_PART_LIMIT);
    case OP_LINEAR_BACKWARD:
        return matmul_shared_bytes(mode, self->linear_backward.dy, WEIGHT_RUN_LIMIT) +
               matmul_shared_bytes(mode, self->linear_backward.dt, LORA_PART_LIMIT);
    case OP_LORA_DOWN:
        return matmul_shared_bytes(mode, self->lora_down.x, 1) * self->lora_down.lora.count;
    case OP_LORA_UP_BACKWARD:
        return matmul_shared_bytes(mode, self->lora_up_backward.dy, LORA_PART_LIMIT);
    case OP_ATTENTION_BACKWARD:
        return attention_backward_shared_bytes(&self->attention_backward.forward);
    case OP_CACHED_ATTENTION:
        return cached_attention_shared_bytes(&self->cached_attention);
    case OP_SUM:
        return SUM_PIECES * sizeof(double);
    default:
        return 0;
    }
}

static void run(worker *self, const op *running)
{
    switch (running->kind) {
    case OP_LINEAR:
        run_linear(self, &running->linear);
        break;
    case OP_LINEAR_BACKWARD:
        run_linear_backward(self, &running->linear_backward);
        break;
    case OP_LORA_DOWN:
        run_lora_down(self, &running->lora_down);
        break;
    case OP_LORA_UP_BACKWARD:
        run_lora_up_backward(self, &running->lora_up_backward);
        break;
    case OP_LORA_GRADIENT:
        run_lora_gradient(self, &running->lora_gradient);
        break;
    case OP_RMSNORM:
        run_rmsnorm(self, &running->rmsnorm);
        break;
    case OP_RMSNORM_BACKWARD:
        run_rmsnorm_backward(self, &running->rmsnorm_backward);
        break;
    case OP_ROPE:
        run_rope(self, &running->rope);
        break;
    case OP_ROPE_BACKWARD:
        run_rope_backward(self, &running->rope_backward);
        break;
    case OP_STASH:
    case OP_RESTORE:
        run_stash(self, &running->stash, running->kind == OP_RESTORE);
        break;
    case OP_GATHER:
        run_gather(self, &running->gather);
        break;
    case OP_CROSS_ENTROPY:
        run_cross_entropy(self, &running->cross_entropy);
        break;
    case OP_ATTENTION:
        run_attention(self, &running->attention);
        break;
    case OP_ATTENTION_BACKWARD:
        run_attention_backward(self, &running->attention_backward);
        break;
    case OP_CACHED_ATTENTION:
        run_cached_attention(self, &running->cached_attention);
        break;
    case OP_SUM:
        run_sum(self, &running->sum);
        break;
    case OP_CLEAR:
        run_clear(self, &running->clear);
        break;
    case OP_UPDATE:
        run_update(self, &running->update);
        break;
    case OP_KIND_COUNT:
        break;
    }
}

const kernel_set PER_SET(kernels) = {shared_bytes, tile_weight, run};
