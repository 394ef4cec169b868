#include "app/step_counts.h"

#include "base/numbers.h"
#include "ops/cost.h"

constexpr int PRINTED_OPS = 5;

static status count_ops(job *task, const graph *g, op_range ops, vulkan_counters *total, error *err)
{
    const int example_rows = dataset_counts(task->data, SET_TRAIN).longest;
    if (task->choice.kind == DEVICE_VULKAN)
        return vulkan_count_ops(task->device, &g->code, ops, example_rows, total, err);
    for (const op *each = g->code.ops + ops.first; each < g->code.ops + ops.end; each++) {
        const op_cost cost = op_cost_of(&g->code, each, example_rows);
        total->flops += cost.flops;
        total->bytes += cost.bytes;
        total->by_op[each->kind].flops += cost.flops;
        total->by_op[each->kind].bytes += cost.bytes;
    }
    return OK;
}

static int rows_with_targets(const token_forest *pass)
{
    int rows = 0;
    for (int i = 0; i < pass->target_count; i++)
        rows += i == 0 || pass->targets[i].row != pass->targets[i - 1].row;
    return rows;
}

static status count_step(job *task, graph *g, vulkan_counters *total, int *passes, error *err)
{
    batch_source *source = dataset_batches(task->data, SET_TRAIN);
    TRY(source->reserve(source, g->plan.pass_rows, err));
    TRY(source->begin_step(source, 0, &(step_summary){}, err));
    TRY(count_ops(task, g, g->clear_totals, total, err));
    TRY(count_ops(task, g, g->clear_gradient, total, err));
    for (const token_forest *pass; (pass = source->next_pass(source)); ++*passes) {
        program_resize(&g->code, g->train, pass->rows, rows_with_targets(pass));
        TRY(count_ops(task, g, g->train, total, err));
    }
    return count_ops(task, g, g->update, total, err);
}

/* Empties `total->by_op`. */
static json_t *list_by_bytes(vulkan_counters *total)
{
    json_t *list = json_array();
    for (;;) {
        op_kind most = 0;
        for (op_kind kind = 0; kind < OP_KIND_COUNT; kind++)
            most = total->by_op[kind].bytes > total->by_op[most].bytes ? kind : most;
        if (total->by_op[most].bytes == 0)
            return list;
        json_array_append_new(list, json_pack("{ss sf sf}", "op", op_name(most), "flops",
                                              total->by_op[most].flops, "bytes_moved",
                                              total->by_op[most].bytes));
        total->by_op[most].bytes = 0;
    }
}

status step_counts_measure(job *task, json_t **out, error *err)
{
    graph *g;
    vulkan_counters total = {};
    int passes = 0;
    TRY(graph_build(&task->spec, &task->plan.plan, task->device, &g, err));
    const status st = count_step(task, g, &total, &passes, err);
    graph_free(g);
    TRY(st);
    *out =
        json_pack("{si sf sf}", "passes", passes, "flops", total.flops, "bytes_moved", total.bytes);
    if (task->choice.kind == DEVICE_VULKAN)
        json_object_update_new(
            *out, json_pack("{sI sf sI}", "dispatches", (json_int_t)total.dispatches,
                            "dispatches_per_layer",
                            (double)total.dispatches / passes / task->shape.layer_count, "barriers",
                            (json_int_t)total.barriers));
    json_object_set_new(*out, "by_op", list_by_bytes(&total));
    return OK;
}

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

void step_counts_print(const json_t *counts)
{
    const double bytes = number(counts, "bytes_moved");
    printf("A step:       %.0f pass(es), %.3f TFLOP, %.2f GB moved\n", number(counts, "passes"),
           number(counts, "flops") / 1e12, bytes / 1e9);
    if (json_object_get(counts, "dispatches"))
        printf("Dispatches:   %.0f (%.1f a layer in each pass), with %.0f barriers\n",
               number(counts, "dispatches"), number(counts, "dispatches_per_layer"),
               number(counts, "barriers"));
    const json_t *ops = json_object_get(counts, "by_op");
    fputs("Moving most: ", stdout);
    for (size_t i = 0; i < MIN(json_array_size(ops), PRINTED_OPS); i++) {
        const json_t *each = json_array_get(ops, i);
        printf("%s %s %.0f%%", i ? "," : "", json_string_value(json_object_get(each, "op")),
               100 * number(each, "bytes_moved") / bytes);
    }
    putchar('\n');
}
