/* Memory is saved in the order of what it costs in speed: smaller passes, down to a size that still
 * fills the device; recomputation, of as few layers as will do; smaller chunks of the head and the
 * MLP; layer inputs in host memory; and last, the smallest passes and chunks that work. */
#include "model/planner.h"

#include "base/log.h"
#include "base/numbers.h"

constexpr int GOOD_CHUNK_ROWS = 256;
constexpr int SMALLEST_CHUNK_ROWS = 32;
constexpr int CHUNK_COUNT_LIMIT = 256; /* of the head; with more, the op list itself grows large */

typedef struct {
    const model_spec *spec;
    backend *device;
    pass_plan plan;
    measured_plan *result; /* of the last plan tried */
} search;

status planner_measure(const model_spec *spec, const pass_plan *plan, backend *device,
                       measured_plan *out, error *err)
{
    graph *g;
    TRY(graph_build(spec, plan, device, &g, err));
    *out = (measured_plan){.plan = *plan, .fits = true};
    for (int i = 1; i < g->code.tensor_count; i++)
        out->fits = out->fits && tensor_bytes(&g->code.tensors[i]) <= device->limits.tensor_bytes;
    const status st = out->fits ? device->calls->measure(device, &g->code, &out->memory, err) : OK;
    out->fits = out->fits && out->memory.device_bytes <= device->limits.memory_bytes;
    graph_free(g);
    return st;
}

static status try_plan(search *s, error *err)
{
    s->plan.head_rows = MIN(s->plan.head_rows, s->plan.pass_rows);
    return planner_measure(s->spec, &s->plan, s->device, s->result, err);
}

/* Halves `*rows`, down to `floor`, until the plan fits. */
static status shrink(search *s, int *rows, int floor, error *err)
{
    while (!s->result->fits && *rows > floor) {
        *rows = MAX(floor, ROUND_UP(*rows / 2, SMALLEST_CHUNK_ROWS));
        TRY(try_plan(s, err));
    }
    return OK;
}

/* Finds the fewest recomputed layers that fit, or leaves them all recomputed. */
static status recompute(search *s, int layers, error *err)
{
    int too_few = 0, enough = layers;
    s->plan.recomputed_layers = layers;
    TRY(try_plan(s, err));
    if (!s->result->fits)
        return OK;
    while (enough - too_few > 1) {
        s->plan.recomputed_layers = (too_few + enough) / 2;
        TRY(try_plan(s, err));
        *(s->result->fits ? &enough : &too_few) = s->plan.recomputed_layers;
    }
    s->plan.recomputed_layers = enough;
    return try_plan(s, err);
}

/* Shrinks the head's and the MLP's chunks in turn, since either may be the peak. */
static status shrink_chunks(search *s, int floor, error *err)
{
    pass_plan *plan = &s->plan;
    floor = MAX(floor, ROUND_UP(plan->pass_rows / CHUNK_COUNT_LIMIT, SMALLEST_CHUNK_ROWS));
    plan->mlp_rows = plan->mlp_rows > 0 ? plan->mlp_rows : plan->pass_rows;
    while (!s->result->fits && MAX(plan->mlp_rows, plan->head_rows) > floor) {
        int *larger = plan->mlp_rows > 2 * plan->head_rows || plan->head_rows <= floor
                          ? &plan->mlp_rows
                          : &plan->head_rows;
        TRY(shrink(s, larger, MAX(floor, ROUND_UP(*larger / 2, SMALLEST_CHUNK_ROWS)), err));
    }
    return OK;
}

static int preferred_head_rows(const architecture *shape, const backend *device, int pass_rows)
{
    const size_t row_bytes =
        (size_t)ROUND_UP(shape->vocabulary, WIDTH_UNIT) * element_bytes(device->policy.precise);
    const size_t bytes = MIN(device->limits.logits_bytes, device->limits.tensor_bytes);
    const int most = (int)MIN(MAX(bytes / row_bytes, 1), (size_t)pass_rows);
    if (most == pass_rows || most < SMALLEST_CHUNK_ROWS)
        return most;
    const int tile = most >= 256 ? 128 : SMALLEST_CHUNK_ROWS;
    return most / tile * tile;
}

static status explain_failure(const search *s, int longest, error *err)
{
    if (s->result->memory.device_bytes == 0)
        return error_set(err, ERR_MEMORY,
                         "an example of %d tokens needs a tensor beyond this device's limit of %s; "
                         "lower sequence_len, or choose another device",
                         longest, format_bytes(s->device->limits.tensor_bytes).text);
    const bool quantized = store_is_ready_made(s->spec->weights) ||
                           store_matmul_shape(s->spec->weights, 0, MATMUL_O).format == WEIGHT_NF4;
    return error_set(err, ERR_MEMORY,
                     "this job needs at least %s of device memory, and %s is available; %slower "
                     "sequence_len (the longest example has %d tokens) or lora_r, adapt fewer "
                     "modules, or choose a smaller model or a larger device",
                     format_bytes(s->result->memory.device_bytes).text,
                     format_bytes(s->device->limits.memory_bytes).text,
                     quantized ? "" : "use adapter: qlora, ", longest);
}

status planner_choose(const model_spec *spec, pass_demand demand, backend *device,
                      measured_plan *out, error *err)
{
    const architecture *shape = store_architecture(spec->weights);
    const int longest = MAX(demand.longest_example, 1);
    const int wanted = MAX(device->limits.pass_rows, demand.sharing_rows);
    const int rows = MAX(longest, (int)MIN(demand.largest_step, wanted));
    search s = {spec, device, {.pass_rows = rows}, out};
    s.plan.head_rows = preferred_head_rows(shape, device, rows);

    TRY(try_plan(&s, err));
    TRY(shrink(&s, &s.plan.pass_rows, MAX(longest, device->limits.pass_rows / 4), err));
    if (!out->fits)
        TRY(recompute(&s, shape->layer_count, err));
    if (!out->fits)
        TRY(shrink_chunks(&s, GOOD_CHUNK_ROWS, err));
    if (!out->fits && device->limits.can_offload) {
        /* That frees much, so the chunks start large again. */
        s.plan.offload = true;
        s.plan.mlp_rows = 0;
        s.plan.head_rows = preferred_head_rows(shape, device, s.plan.pass_rows);
        TRY(try_plan(&s, err));
        TRY(shrink_chunks(&s, GOOD_CHUNK_ROWS, err));
    }
    TRY(shrink(&s, &s.plan.pass_rows, longest, err));
    if (!out->fits)
        TRY(shrink_chunks(&s, SMALLEST_CHUNK_ROWS, err));
    return out->fits ? OK : explain_failure(&s, longest, err);
}

void planner_describe(const measured_plan *self, buffer *out)
{
    const pass_plan *plan = &self->plan;
    buffer_format(out, "%s for passes of %d tokens", format_bytes(self->memory.device_bytes).text,
                  plan->pass_rows);
    if (plan->recomputed_layers > 0)
        buffer_format(out, ", recomputing %d layer%s", plan->recomputed_layers,
                      plan->recomputed_layers == 1 ? "" : "s");
    if (plan->mlp_rows > 0 && plan->mlp_rows < plan->pass_rows)
        buffer_format(out, ", the MLP %d rows at a time", plan->mlp_rows);
    if (plan->offload)
        buffer_format(out, ", with layer inputs in %s of host memory",
                      format_bytes(self->memory.host_bytes).text);
}
