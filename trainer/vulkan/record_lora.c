/* LoRA's narrow products. The tile counts here mirror the grids of the two kernels. */
#include "base/numbers.h"
#include "vulkan/launch.h"

/* Products over A take each part by itself under dropout, and otherwise all parts as one. */
static size_t tiles_across_a(const choice *chosen, const lora_group *lora)
{
    const int groups = chosen->task.dropout ? lora->count : 1;
    return (size_t)groups * DIVIDE_UP(lora->a.rows / groups, chosen->kernel.tile.n);
}

static size_t tiles_down(const choice *chosen, int rows)
{
    return (size_t)DIVIDE_UP(rows, chosen->kernel.tile.m);
}

static void finish_product(recorder *r, launch *work, const lora_group *lora, size_t tiles,
                           int depth)
{
    const int splits = split_count(r, current_choice(r, 0), tiles, depth, 1);
    lora_product_arguments arguments = {.rows = (word)r->window.count,
                                        .inputs = (word)lora->a.cols,
                                        .split = SPLIT_WORD((word)splits, 0, (word)splits),
                                        .lora = lora_arguments_of(lora)};
    for (int n = 0; n < lora->count; n++)
        arguments.scales[n] = lora->parts[n].scale;
    if (current_choice(r, 0)->task.dropout)
        bind_rows(r, work, LORA_ROW_KEYS, lora->row_keys, ACCESS_READ);
    work->flops = r->row_flops * r->window.count;
    bind_partials(r, work, tiles, splits);
    launch_finish(r, work, tiles * splits, &arguments, sizeof arguments);
}

static launch start_projection(const recorder *r, view wide, view adapter, view narrow)
{
    launch work = launch_chosen(r, "lora_project", current_choice(r, 0));
    bind_rows(r, &work, LORA_WIDE, wide, ACCESS_READ);
    bind_view(r, &work, LORA_ADAPTER, adapter, ACCESS_READ);
    bind_op_scale(r, &work, LORA_ADAPTER, PEAK_BINDING_2);
    bind_output(r, &work, LORA_NARROW, narrow, PEAK_BINDING_0);
    return work;
}

void record_lora_down(recorder *r, const lora_down_op *o)
{
    const choice *chosen = current_choice(r, 0);
    launch work = start_projection(r, o->x, o->lora.a, o->t);
    finish_product(r, &work, &o->lora,
                   tiles_down(chosen, r->window.count) * tiles_across_a(chosen, &o->lora),
                   o->x.cols);
}

void record_lora_up_backward(recorder *r, const lora_up_backward_op *o)
{
    const choice *chosen = current_choice(r, 0);
    const lora_group *lora = &o->lora;
    const size_t across = (size_t)lora->count * DIVIDE_UP(lora->rank, chosen->kernel.tile.n);
    launch work = start_projection(r, o->dy, lora->b, o->dt);
    finish_product(r, &work, lora, tiles_down(chosen, r->window.count) * across,
                   lora->b.rows / lora->count);
}

void record_lora_gradient(recorder *r, const lora_gradient_op *o)
{
    const choice *chosen = current_choice(r, 0);
    const lora_group *lora = &o->lora;
    size_t tiles = tiles_down(chosen, o->x.cols) * tiles_across_a(chosen, lora);
    for (int n = 0; n < lora->count; n++)
        tiles +=
            tiles_down(chosen, lora->parts[n].cols) * DIVIDE_UP(lora->rank, chosen->kernel.tile.n);

    launch work = launch_chosen(r, "lora_gradient", chosen);
    bind_rows(r, &work, LORA_WIDE, o->x, ACCESS_READ);
    bind_rows(r, &work, LORA_DY, o->dy, ACCESS_READ);
    bind_rows(r, &work, LORA_NARROW, o->t, ACCESS_READ);
    bind_rows(r, &work, LORA_DT, o->dt, ACCESS_READ);
    bind_view(r, &work, LORA_DA, o->da, ACCESS_WRITE);
    bind_view(r, &work, LORA_DB, o->db, ACCESS_WRITE);
    finish_product(r, &work, lora, tiles, r->window.count);
}
