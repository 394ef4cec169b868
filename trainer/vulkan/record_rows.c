/* The ops that are bound by memory and need no tuning: norms, rotations, the loss, the optimizer.
 */
#include "base/numbers.h"
#include "vulkan/launch.h"

#include <math.h>

constexpr int NARROW_ROW_LIMIT = 2048;
constexpr int LOSS_THREADS = 512;
constexpr int SUM_ITEMS = 64; /* values for each invocation, at least */
constexpr int SUM_GROUP_LIMIT = 1024;

/* For a kernel with a workgroup for each row. */
static launch start_rows(const recorder *r, const char *kernel, int mode, int cols)
{
    return launch_plain(r, kernel, mode, cols <= NARROW_ROW_LIMIT ? NARROW_THREADS : WIDE_THREADS);
}

static void finish_rows(recorder *r, launch *work, row_arguments arguments)
{
    arguments.rows = (word)r->window.count;
    launch_finish(r, work, arguments.rows, &arguments, sizeof arguments);
}

void record_rmsnorm(recorder *r, const rmsnorm_op *o)
{
    launch work = start_rows(r, "rmsnorm", MODE_FORWARD, o->x.cols);
    bind_rows(r, &work, ROW_X, o->x, ACCESS_READ);
    bind_view(r, &work, ROW_GAIN, o->gain, ACCESS_READ);
    bind_output(r, &work, ROW_Y, o->y, PEAK_BINDING_0);
    finish_rows(r, &work, (row_arguments){.cols = (word)o->x.cols, .epsilon = o->epsilon});
}

void record_rmsnorm_backward(recorder *r, const rmsnorm_backward_op *o)
{
    launch work = start_rows(r, "rmsnorm", MODE_BACKWARD, o->x.cols);
    bind_rows(r, &work, ROW_X, o->x, ACCESS_READ);
    bind_view(r, &work, ROW_GAIN, o->gain, ACCESS_READ);
    bind_rows(r, &work, ROW_DY, o->dy, ACCESS_READ);
    bind_rows(r, &work, ROW_RESIDUAL, o->residual, ACCESS_READ);
    bind_rows(r, &work, ROW_DX, o->dx, ACCESS_WRITE);
    bind_output(r, &work, ROW_Y, o->dx_operand, PEAK_BINDING_0);
    finish_rows(r, &work, (row_arguments){.cols = (word)o->x.cols, .epsilon = o->epsilon});
}

static void record_turn(recorder *r, int mode, const rope_op *o)
{
    const row_arguments arguments = {.rows = (word)r->window.count,
                                     .epsilon = o->epsilon,
                                     .query_heads = (word)o->heads.query_heads,
                                     .heads = (word)(o->heads.query_heads + o->heads.kv_heads),
                                     .head_size = (word)o->heads.size};
    launch work = launch_plain(r, "rope", mode, WIDE_THREADS);
    bind_rows(r, &work, ROW_X, o->x, ACCESS_READ);
    bind_view(r, &work, ROW_GAIN, o->gains, ACCESS_READ);
    bind_rows(r, &work, ROW_ROTATION, o->rotation, ACCESS_READ);
    bind_output(r, &work, ROW_Y, o->y, PEAK_BINDING_0);
    if (mode == MODE_BACKWARD) /* it reads the gradient too */
        work.bytes += (double)r->window.count * o->y.cols * (double)element_bytes(o->y.type);
    const size_t lanes = (size_t)arguments.rows * arguments.heads * ROPE_LANES;
    launch_finish(r, &work, DIVIDE_UP(lanes, launch_threads(&work)), &arguments, sizeof arguments);
}

void record_rope(recorder *r, const rope_op *o)
{
    record_turn(r, MODE_FORWARD, o);
}

void record_rope_backward(recorder *r, const rope_backward_op *o)
{
    record_turn(r, MODE_BACKWARD,
                &(rope_op){o->heads, o->epsilon, o->x, o->gains, o->rotation, o->gradient});
}

void record_gate(recorder *r, view gate_up, view gated)
{
    launch work = start_rows(r, "gate", MODE_FORWARD, gated.cols);
    bind_rows(r, &work, ROW_X, gate_up, ACCESS_READ);
    bind_output(r, &work, ROW_Y, gated, PEAK_BINDING_0);
    finish_rows(r, &work, (row_arguments){.cols = (word)gated.cols});
}

/* Copies the rows whose source lies in `source`, which the kernel knows as starting at `first`. */
static void record_gather_from(recorder *r, const gather_op *o, row_window source, int first)
{
    launch work = start_rows(r, "gather", MODE_FORWARD, o->y.cols);
    bind_view(r, &work, ROW_X, in_window(o->x, source), ACCESS_READ);
    bind_rows(r, &work, ROW_INDEX, o->index, ACCESS_READ);
    bind_output(r, &work, ROW_Y, o->y, PEAK_BINDING_0);
    finish_rows(r, &work,
                (row_arguments){.cols = (word)o->y.cols,
                                .source_first = (word)first,
                                .source_end = (word)(first + source.count)});
}

void record_gather(recorder *r, const gather_op *o, int window_rows)
{
    if (!view_present(o->index)) {
        record_gather_from(r, o, r->window, 0);
        return;
    }
    const int rows = MAX(o->x.rows, 1); /* zeros are written even where there is no source */
    for (int first = 0; first < rows; first += MIN(window_rows, rows - first))
        record_gather_from(r, o, (row_window){first, MIN(window_rows, rows - first)}, first);
}

void record_cross_entropy(recorder *r, const cross_entropy_op *o)
{
    launch work = launch_plain(r, "cross_entropy", MODE_FORWARD, LOSS_THREADS);
    bind_rows(r, &work, ROW_X, o->logits, ACCESS_READ);
    bind_rows(r, &work, ROW_INDEX, o->target_spans, ACCESS_READ);
    bind_view(r, &work, ROW_TOKENS, o->tokens, ACCESS_READ);
    bind_view(r, &work, ROW_WEIGHTS, o->weights, ACCESS_READ);
    bind_rows(r, &work, ROW_LOSSES, o->losses, ACCESS_WRITE);
    bind_output(r, &work, ROW_Y, o->dlogits, PEAK_BINDING_0);
    finish_rows(r, &work,
                (row_arguments){.cols = (word)o->logits.cols, .vocabulary = (word)o->vocabulary});
}

void record_sum(recorder *r, const sum_op *o)
{
    const size_t count = (size_t)r->window.count * o->x.cols;
    launch work = launch_plain(r, "sum", MODE_FORWARD, WIDE_THREADS);
    const size_t groups = MIN(DIVIDE_UP(count, SUM_ITEMS * launch_threads(&work)), SUM_GROUP_LIMIT);
    const sum_arguments arguments = {(word)count, (word)groups, o->squares};
    bind_rows(r, &work, SUM_X, o->x, ACCESS_READ);
    bind_view(r, &work, SUM_TOTAL, o->total, ACCESS_WRITE);
    bind_range(&work, PARTIALS_BINDING,
               range_part(r->memory->partials, 0, groups * sizeof(float[4])), ACCESS_WRITE);
    bind_range(&work, COUNTERS_BINDING, range_part(r->memory->counters, 0, sizeof(word)),
               ACCESS_WRITE);
    launch_finish(r, &work, groups, &arguments, sizeof arguments);
}

void record_update(recorder *r, const update_op *o)
{
    const update_rule *rule = &o->rule;
    const size_t count = (size_t)r->window.count * o->gradient.cols;
    const update_arguments arguments = {
        .count = (word)count,
        .learning_rate = (float)rule->learning_rate,
        .weight_decay = (float)rule->weight_decay,
        .max_norm = (float)rule->max_norm,
        .epsilon = (float)rule->epsilon,
        .rate1 = (float)(1 - rule->beta1),
        .rate2 = (float)(1 - rule->beta2),
        .correction1 = (float)(1 / (1 - pow(rule->beta1, (double)rule->step))),
        .correction2 = (float)(1 / (1 - pow(rule->beta2, (double)rule->step)))};
    launch work = launch_plain(r, "update", MODE_FORWARD, WIDE_THREADS);
    bind_rows(r, &work, UPDATE_GRADIENT, o->gradient, ACCESS_READ);
    bind_rows(r, &work, UPDATE_PARAMETERS, o->parameters, ACCESS_WRITE);
    bind_rows(r, &work, UPDATE_M, o->m, ACCESS_WRITE);
    bind_rows(r, &work, UPDATE_V, o->v, ACCESS_WRITE);
    bind_view(r, &work, UPDATE_NORM, o->norm_squared, ACCESS_READ);
    bind_range(&work, UPDATE_VERDICT, r->memory->verdict, ACCESS_READ);
    launch_finish(r, &work, DIVIDE_UP(count, UPDATE_ITEMS * launch_threads(&work)), &arguments,
                  sizeof arguments);
}
