#include "vulkan/launch.h"

#include "base/numbers.h"

#include <assert.h>

/* What the slowest device of each type still reaches, give or take a factor that the watchdog
 * allows for. */
static const struct {
    double flops, bytes;
} least_rates[] = {
    [VULKAN_DISCRETE] = {5e11, 1e11},
    [VULKAN_INTEGRATED] = {5e10, 5e9},
    [VULKAN_SOFTWARE] = {5e10, 5e9},
};

constexpr int LEAST_SPLIT_DEPTH =
    256; /* a shallower part spends more on its sums than on its products */
constexpr int SPLIT_LIMIT = 32;

static launch start(const gpu_target *target, const char *kernel, int mode, int threads)
{
    launch work = {.flops_rate = least_rates[target->traits->info.type].flops};
    assert(strlen(kernel) < sizeof work.key.kernel);
    memcpy(work.key.kernel, kernel, strlen(kernel));
    work.key.constants[ID_THREADS] = (uint32_t)threads;
    work.key.constants[ID_OPERAND] = (uint32_t)target->operand;
    work.key.constants[ID_MODE] = (uint32_t)mode;
    return work;
}

launch launch_plain(const recorder *r, const char *kernel, int mode, int threads)
{
    return start(r->target, kernel, mode, MIN(threads, r->target->traits->thread_limit));
}

launch launch_candidate(const gpu_target *target, const char *kernel, int mode, const candidate *c)
{
    launch work = start(target, kernel, mode, c->threads);
    const int values[][2] = {{ID_FRAG_M, c->fragment.m},       {ID_FRAG_N, c->fragment.n},
                             {ID_FRAG_K, c->fragment.k},       {ID_TILE_M, c->tile.m},
                             {ID_TILE_N, c->tile.n},           {ID_TILE_K, c->tile.k},
                             {ID_TEAM_ROWS, c->team_rows},     {ID_TEAM_COLS, c->team_cols},
                             {ID_BUFFERS, c->buffers},         {ID_SLAB_FRAGS, c->slab_frags},
                             {ID_STAGE_QUADS, c->stage_quads}, {ID_LONG_SUMS, c->long_sums}};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        work.key.constants[values[i][0]] = (uint32_t)values[i][1];
    work.key.variant = c->variant;
    work.key.subgroup = (uint32_t)c->subgroup;
    return work;
}

launch launch_chosen(const recorder *r, const char *kernel, const choice *chosen)
{
    launch work = launch_candidate(r->target, kernel, chosen->task.mode, &chosen->kernel);
    work.key.constants[ID_DROPOUT] = (uint32_t)chosen->task.dropout;
    work.key.constants[ID_HEAD_SIZE] = (uint32_t)chosen->task.heads.size;
    work.flops_rate = MAX(work.flops_rate, chosen->flops_rate);
    return work;
}

view in_window(view v, row_window window)
{
    v.offset += (size_t)window.first * v.stride;
    v.rows = window.count;
    return v;
}

static void attach(launch *work, int binding, gpu_range range, int access)
{
    work->ranges[binding] = range;
    work->written |= (uint32_t)(access == ACCESS_WRITE) << binding;
}

void bind_range(launch *work, int binding, gpu_range range, int access)
{
    attach(work, binding, range, access);
    work->bytes += (double)range.bytes;
}

static void set_slot(launch *work, int binding, int slot)
{
    work->header.slots[binding / 2] |= (word)slot << binding % 2 * 16;
}

static void bind_peak(const recorder *r, launch *work, int peak_binding, int slot)
{
    const layout *memory = r->memory;
    if (r->target->operand == FORMAT_F16)
        attach(work, peak_binding,
               range_part(memory->peaks, slot * memory->peak_stride, sizeof(word)), ACCESS_WRITE);
}

void bind_view(const recorder *r, launch *work, int binding, view v, int access)
{
    if (!view_present(v))
        return;
    const gpu_range exact = layout_range(r->memory, v);
    const size_t lead = exact.offset % r->target->traits->binding_alignment,
                 size = element_bytes(v.type);
    attach(work, binding, (gpu_range){exact.buffer, exact.offset - lead, exact.bytes + lead},
           access);
    work->header.places[binding] = (word)v.stride << PLACE_OFFSET_BITS | (word)(lead / size);
    work->bytes += (double)v.rows * v.cols * (double)size;
    if (v.type == TYPE_F16)
        set_slot(work, binding, r->memory->slots.of_tensor[v.tensor]);
}

void bind_rows(const recorder *r, launch *work, int binding, view v, int access)
{
    bind_view(r, work, binding, in_window(v, r->window), access);
}

void bind_output(const recorder *r, launch *work, int binding, view v, int peak_binding)
{
    bind_rows(r, work, binding, v, ACCESS_WRITE);
    bind_peak(r, work, peak_binding, r->memory->slots.of_tensor[v.tensor]);
}

void bind_op_scale(const recorder *r, launch *work, int binding, int peak_binding)
{
    const int slot = r->memory->slots.of_op[r->op_index];
    set_slot(work, binding, slot);
    bind_peak(r, work, peak_binding, slot);
}

int split_count(const recorder *r, const choice *chosen, size_t tiles, int depth, int pieces)
{
    if (chosen->kernel.tier == VULKAN_TIER_COOPMAT2)
        return 1;
    const size_t part_bytes = tiles * chosen->kernel.tile.m * chosen->kernel.tile.n * sizeof(float);
    const size_t wanted = MIN((size_t)chosen->fill / tiles, (size_t)depth / LEAST_SPLIT_DEPTH);
    const size_t allowed =
        MIN(r->memory->partials.bytes / part_bytes, SPLIT_LIMIT) / (size_t)pieces;
    return (int)MAX(MIN(wanted, allowed), 1);
}

void bind_partials(const recorder *r, launch *work, size_t tiles, int parts)
{
    const uint32_t *constants = work->key.constants;
    if (parts == 1)
        return;
    const size_t bytes =
        tiles * parts * constants[ID_TILE_M] * constants[ID_TILE_N] * sizeof(float);
    assert(bytes <= r->memory->partials.bytes);
    bind_range(work, PARTIALS_BINDING, range_part(r->memory->partials, 0, bytes), ACCESS_WRITE);
    attach(work, COUNTERS_BINDING, r->memory->counters, ACCESS_WRITE);
}

lora_arguments lora_arguments_of(const lora_group *lora)
{
    lora_arguments made = {.rank = (word)lora->rank, .threshold = lora->dropout_threshold};
    for (int n = 0; n < lora->count; n++) {
        made.spans[n] =
            (word)(lora->parts[n].first_col / 8) << 16 | (word)(lora->parts[n].cols / 8);
        made.keys[n] = lora->parts[n].dropout_key;
    }
    return made;
}

void launch_finish(recorder *r, launch *work, size_t groups, const void *arguments, size_t size)
{
    assert(size <= sizeof work->arguments);
    memcpy(work->arguments, arguments, size);
    work->groups = groups;
    work->seconds = MAX(work->flops / work->flops_rate,
                        work->bytes / least_rates[r->target->traits->info.type].bytes);
    attach(work, SCALES_BINDING, r->memory->scales, ACCESS_READ);
    queue_launch(r->commands, work);
}
