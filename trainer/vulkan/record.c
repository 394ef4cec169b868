#include "vulkan/record.h"

#include "base/numbers.h"
#include "ops/cost.h"
#include "vulkan/launch.h"

static void record_window(recorder *r, const op *o, int window_rows)
{
    switch (o->kind) {
    case OP_LINEAR:
        record_linear(r, &o->linear);
        break;
    case OP_LINEAR_BACKWARD:
        record_linear_backward(r, &o->linear_backward);
        break;
    case OP_LORA_DOWN:
        record_lora_down(r, &o->lora_down);
        break;
    case OP_LORA_UP_BACKWARD:
        record_lora_up_backward(r, &o->lora_up_backward);
        break;
    case OP_LORA_GRADIENT:
        record_lora_gradient(r, &o->lora_gradient);
        break;
    case OP_RMSNORM:
        record_rmsnorm(r, &o->rmsnorm);
        break;
    case OP_RMSNORM_BACKWARD:
        record_rmsnorm_backward(r, &o->rmsnorm_backward);
        break;
    case OP_ROPE:
        record_rope(r, &o->rope);
        break;
    case OP_ROPE_BACKWARD:
        record_rope_backward(r, &o->rope_backward);
        break;
    case OP_ATTENTION:
        record_attention(r, &o->attention, window_rows);
        break;
    case OP_ATTENTION_BACKWARD:
        record_query_gradients(r, &o->attention_backward, window_rows);
        record_key_gradients(r, &o->attention_backward, window_rows);
        break;
    case OP_GATHER:
        record_gather(r, &o->gather, window_rows);
        break;
    case OP_CROSS_ENTROPY:
        record_cross_entropy(r, &o->cross_entropy);
        break;
    case OP_SUM:
        record_sum(r, &o->sum);
        break;
    case OP_CLEAR:
        queue_fill(r->commands, layout_range(r->memory, in_window(o->clear.x, r->window)), 0);
        break;
    case OP_UPDATE:
        record_update(r, &o->update);
        break;
    case OP_STASH:
    case OP_RESTORE:          /* these two are not asked for */
    case OP_CACHED_ATTENTION: /* choices_start refuses it */
    case OP_KIND_COUNT:
        break;
    }
}

/* The last window goes first: the gradients of keys need those of all later queries begun. */
static void record_op(recorder *r, const op *o)
{
    const int window_rows = bindable_rows(o, r->target);
    r->rows = r->row_limit > 0 ? MIN(r->row_limit, op_rows(o)) : op_rows(o);
    r->row_flops = op_cost_of(r->code, o, r->rows).flops / MAX(op_rows(o), 1);
    for (int end = r->rows; end > 0; end = r->window.first) {
        const int first = (end - 1) / window_rows * window_rows;
        r->window = (row_window){first, end - first};
        record_window(r, o, window_rows);
    }
}

void record_ops(recorder *r, op_range ops)
{
    vulkan_counters *counters = &r->commands->counters;
    for (int i = ops.first; i < ops.end; i++) {
        const op *o = &r->code->ops[i];
        const int64_t dispatches = counters->dispatches;
        const double flops = counters->flops, bytes = counters->bytes;
        if (o->kind == OP_UPDATE && (i == ops.first || o[-1].kind != OP_UPDATE))
            record_verdict(r, false);
        r->op_index = i;
        record_op(r, o);
        counters->by_op[o->kind].dispatches += counters->dispatches - dispatches;
        counters->by_op[o->kind].flops += counters->flops - flops;
        counters->by_op[o->kind].bytes += counters->bytes - bytes;
    }
}

void record_verdict(recorder *r, bool ends_step)
{
    if (r->target->operand != FORMAT_F16)
        return;
    const layout *memory = r->memory;
    const ranges_arguments arguments = {(word)memory->slots.count,
                                        (word)memory->slots.first_temporary,
                                        (word)(memory->peak_stride / sizeof(word)), ends_step};
    launch work = launch_plain(r, "ranges", MODE_FORWARD, WIDE_THREADS);
    bind_range(&work, RANGES_SCALES, memory->scales, ACCESS_WRITE);
    bind_range(&work, RANGES_PEAKS, memory->peaks, ACCESS_WRITE);
    bind_range(&work, RANGES_VERDICT, memory->verdict, ACCESS_WRITE);
    launch_finish(r, &work, 1, &arguments, sizeof arguments);
}
