/* Attention; shaders/attention.glsl says how a kernel owns some rows and visits others. Where the
 * rows exceed a binding, a window visits itself first and then adds each other that it can see. */
#include "base/numbers.h"
#include "vulkan/launch.h"

/* One kernel's views, by their roles in shaders/interface.h. */
typedef struct {
    int problem_index;
    int products; /* for each pair of a query and a key */
    view own_scored, other_scored, own_paired, other_paired;
    view result, second_result, out, delta;
} attention_roles;

static void record_visit(recorder *r, const attention_op *o, const attention_roles *roles,
                         row_window other)
{
    const choice *chosen = current_choice(r, roles->problem_index);
    const row_window own = r->window, all = {0, r->rows};
    const bool blocks = chosen->kernel.tier == VULKAN_TIER_COOPMAT2;
    launch work = launch_chosen(r, blocks ? "block_attention" : "attention", chosen);
    bind_rows(r, &work, ATTENTION_OWN_SCORED, roles->own_scored, ACCESS_READ);
    bind_rows(r, &work, ATTENTION_OWN_PAIRED, roles->own_paired, ACCESS_READ);
    bind_rows(r, &work, ATTENTION_OUT, roles->out, ACCESS_READ);
    bind_view(r, &work, ATTENTION_OTHER_SCORED, in_window(roles->other_scored, other), ACCESS_READ);
    bind_view(r, &work, ATTENTION_OTHER_PAIRED, in_window(roles->other_paired, other), ACCESS_READ);
    bind_output(r, &work, ATTENTION_RESULT, roles->result, PEAK_BINDING_0);
    bind_rows(r, &work, ATTENTION_SECOND_RESULT, roles->second_result, ACCESS_WRITE);
    bind_view(r, &work, ATTENTION_SPANS, in_window(o->spans, all), ACCESS_READ);
    bind_view(r, &work, ATTENTION_LOG_SUM_EXP, in_window(o->log_sum_exp, all), ACCESS_WRITE);
    bind_view(r, &work, ATTENTION_DELTA, in_window(roles->delta, all), ACCESS_WRITE);
    if (chosen->task.mode != MODE_FORWARD)
        bind_op_scale(r, &work, ATTENTION_SCORE_GRADIENT, PEAK_BINDING_1);

    const double pairs =
        own.count * (other.first == own.first ? (own.count + 1) / 2.0 : other.count);
    const double seen = r->example_rows > 0 ? MIN(1, (r->example_rows + 1.0) / (r->rows + 1)) : 1;
    work.flops = 2.0 * roles->products * seen * pairs * o->q.cols;
    const attention_arguments arguments = {(word)own.first,
                                           (word)(own.first + own.count),
                                           (word)other.first,
                                           (word)(other.first + other.count),
                                           (word)o->heads.query_heads,
                                           (word)o->heads.kv_heads,
                                           o->scale};
    const size_t heads = (size_t)(roles->result.cols / o->heads.size);
    launch_finish(r, &work, heads * DIVIDE_UP(own.count, chosen->kernel.tile.m), &arguments,
                  sizeof arguments);
}

/* `step` is negative for queries, which see earlier rows, and positive for keys. */
static void record_visits(recorder *r, const attention_op *o, const attention_roles *roles,
                          int step)
{
    const int window_rows = MAX(step, -step);
    for (int64_t first = r->window.first; first >= 0 && first < r->rows; first += step)
        record_visit(r, o, roles, (row_window){(int)first, MIN(window_rows, r->rows - (int)first)});
}

void record_attention(recorder *r, const attention_op *o, int window_rows)
{
    const attention_roles roles = {.products = 2,
                                   .own_scored = o->q,
                                   .other_scored = o->k,
                                   .other_paired = o->v,
                                   .result = o->out};
    record_visits(r, o, &roles, -window_rows);
}

void record_query_gradients(recorder *r, const attention_backward_op *o, int window_rows)
{
    const attention_op *f = &o->forward;
    const attention_roles roles = {.products = 3,
                                   .own_scored = f->q,
                                   .other_scored = f->k,
                                   .own_paired = o->dout,
                                   .other_paired = f->v,
                                   .result = o->dq,
                                   .out = f->out,
                                   .delta = o->scratch};
    record_visits(r, f, &roles, -window_rows);
}

void record_key_gradients(recorder *r, const attention_backward_op *o, int window_rows)
{
    const attention_op *f = &o->forward;
    const attention_roles roles = {.problem_index = 1,
                                   .products = 4,
                                   .own_scored = f->k,
                                   .other_scored = f->q,
                                   .own_paired = f->v,
                                   .other_paired = o->dout,
                                   .result = o->dk,
                                   .second_result = o->dv,
                                   .delta = o->scratch};
    record_visits(r, f, &roles, window_rows);
}
