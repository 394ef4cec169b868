#include "app/op_profile.h"

#include "base/json.h"
#include "base/numbers.h"
#include "ops/cost.h"

#include <stdlib.h>

typedef struct {
    op_kind kind;
    char shape[48];
    int count;
    double seconds;
    op_cost cost;
} op_group;

/* "rows x in x out" for a matmul; for other ops, the rows and their widest operand. */
static void describe_shape(const program *code, const op *self, op_group *group)
{
    const weight_shape *weight = op_weight(code, self);
    operand operands[OPERAND_LIMIT];
    const int rows = op_rows(self);
    int widest = 0;
    for (int i = op_operands(self, operands); i-- > 0;)
        if (operands[i].view->rows == rows)
            widest = MAX(widest, operands[i].view->cols);
    if (weight)
        snprintf(group->shape, sizeof group->shape, "%dx%dx%d%s", rows, weight->cols, weight->rows,
                 weight->format == WEIGHT_NF4 ? " NF4" : "");
    else
        snprintf(group->shape, sizeof group->shape, "%dx%d", rows, widest);
}

/* `groups` has room for one for each op. Returns how many there are now. */
static int add_op(op_group *groups, int count, const program *code, const op *self,
                  int example_rows, double seconds)
{
    groups[count] = (op_group){.kind = self->kind};
    describe_shape(code, self, &groups[count]);
    op_group *group = groups;
    while (group->kind != self->kind || strcmp(group->shape, groups[count].shape) != 0)
        group++;
    const op_cost cost = op_cost_of(code, self, example_rows);
    group->count++;
    group->seconds += seconds;
    group->cost.flops += cost.flops;
    group->cost.bytes += cost.bytes;
    return count + (group == groups + count);
}

static int slowest_first(const void *a, const void *b)
{
    const double first = ((const op_group *)a)->seconds, second = ((const op_group *)b)->seconds;
    return (first < second) - (first > second);
}

static json_t *list_groups(op_group *groups, int count)
{
    double total = 0;
    for (int i = 0; i < count; i++)
        total += groups[i].seconds;
    qsort(groups, (size_t)count, sizeof *groups, slowest_first);
    json_t *list = json_array();
    for (const op_group *g = groups; g < groups + count; g++)
        json_array_append_new(list,
                              json_pack("{ss ss si sf so so so}", "op", op_name(g->kind), "shape",
                                        g->shape, "count", g->count, "seconds", g->seconds, "share",
                                        json_from_number(g->seconds / total), "tflops_per_second",
                                        json_from_number(g->cost.flops / g->seconds / 1e12),
                                        "gigabytes_per_second",
                                        json_from_number(g->cost.bytes / g->seconds / 1e9)));
    return list;
}

status op_profile_measure(model *net, int example_rows, int repeats, json_t **out, error *err)
{
    const graph *g = model_graph(net);
    backend *device = model_backend(net);
    const op_range ranges[] = {g->clear_gradient, g->train, g->update};
    double *seconds = calloc((size_t)g->code.op_count, sizeof *seconds);
    op_group *groups = calloc((size_t)g->code.op_count, sizeof *groups);
    status st = seconds && groups ? OK : error_memory(err, "profiling");
    for (size_t i = 0; st == OK && i < repeats * COUNT_OF(ranges); i++)
        st = device->calls->profile(device, ranges[i % COUNT_OF(ranges)], seconds, err);
    int count = 0;
    for (size_t n = 0; st == OK && n < COUNT_OF(ranges); n++)
        for (int i = ranges[n].first; i < ranges[n].end; i++)
            if (op_rows(&g->code.ops[i]) > 0)
                count = add_op(groups, count, &g->code, &g->code.ops[i], example_rows,
                               seconds[i] / repeats);
    *out = st == OK ? list_groups(groups, count) : nullptr;
    free(seconds);
    free(groups);
    return st;
}

static double number(const json_t *row, const char *key)
{
    return json_number_value(json_object_get(row, key));
}

void op_profile_print(const json_t *profile, const vulkan_peaks *peaks)
{
    printf("%-20s%-24s%6s%10s%7s%10s%9s%s\n", "Op", "Shape", "Count", "ms each", "Share", "TFLOP/s",
           "GB/s", peaks ? "  Of matrix peak  Of copy peak" : "");
    for (size_t i = 0; i < json_array_size(profile); i++) {
        const json_t *row = json_array_get(profile, i);
        const double tflops = number(row, "tflops_per_second");
        const double gigabytes = number(row, "gigabytes_per_second");
        printf("%-20s%-24s%6.0f%10.3f%6.1f%%%10.3f%9.1f",
               json_string_value(json_object_get(row, "op")),
               json_string_value(json_object_get(row, "shape")), number(row, "count"),
               1e3 * number(row, "seconds") / number(row, "count"), 100 * number(row, "share"),
               tflops, gigabytes);
        if (peaks)
            printf("%15.0f%%%13.0f%%", 100 * tflops * 1e12 / peaks->matrix_flops,
                   100 * gigabytes * 1e9 / peaks->copy_bytes);
        putchar('\n');
    }
}
