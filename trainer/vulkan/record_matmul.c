/* Matmuls with frozen weights. A weight in several pieces takes a launch for each: forward they
 * make different columns, and backward they are parts of one sum. */
#include "base/numbers.h"
#include "vulkan/launch.h"

static uint32_t epilogue_of(const problem *task)
{
    const bool extra = task->mode == MODE_FORWARD ? task->residual : task->gated;
    return (task->biased ? EPILOGUE_BIAS : 0) | (extra ? EPILOGUE_EXTRA : 0) |
           (task->precise ? EPILOGUE_PRECISE : 0);
}

/* Starts the launch for one piece, with the piece bound. */
static launch start_matmul(recorder *r, const device_weight *weight, const weight_piece *piece)
{
    const choice *chosen = current_choice(r, 0);
    const bool blocks = chosen->kernel.tier == VULKAN_TIER_COOPMAT2;
    launch work = launch_chosen(r, blocks ? "block_matmul" : "matmul", chosen);
    if (blocks)
        work.key.constants[ID_EPILOGUE] = epilogue_of(&chosen->task);
    if (chosen->kernel.decodes) {
        work.key.constants[ID_WEIGHT_FORMAT] = (uint32_t)r->target->operand;
        bind_range(&work, MATMUL_WEIGHT, record_decode(r, weight, piece), ACCESS_READ);
    } else {
        work.key.constants[ID_WEIGHT_FORMAT] = chosen->task.format;
        work.key.constants[ID_SCALE_FORMAT] = chosen->task.scale_format;
        bind_range(&work, MATMUL_WEIGHT, piece->data, ACCESS_READ);
        bind_range(&work, MATMUL_WEIGHT_SCALES, piece->scales, ACCESS_READ);
    }
    work.header.places[MATMUL_WEIGHT] = (word)weight->shape.cols << PLACE_OFFSET_BITS;
    work.flops = r->row_flops * r->window.count * piece->rows / weight->shape.rows;
    return work;
}

static void bind_lora(const recorder *r, launch *work, view narrow, view adapter)
{
    if (!view_present(narrow))
        return;
    bind_rows(r, work, MATMUL_NARROW, narrow, ACCESS_READ);
    bind_view(r, work, MATMUL_ADAPTER, adapter, ACCESS_READ);
    bind_op_scale(r, work, MATMUL_ADAPTER, PEAK_BINDING_2);
}

static size_t tile_count(const recorder *r, int cols)
{
    const product_shape tile = current_choice(r, 0)->kernel.tile;
    return (size_t)DIVIDE_UP(r->window.count, tile.m) * DIVIDE_UP(cols, tile.n);
}

void record_linear(recorder *r, const linear_op *o)
{
    const device_weight *weight = &r->memory->weights[o->weight];
    for (const weight_piece *piece = weight->pieces; piece < weight->pieces + weight->piece_count;
         piece++) {
        const int first = piece->first_row, cols = piece->rows;
        const size_t tiles = tile_count(r, cols);
        const int splits = split_count(r, current_choice(r, 0), tiles, o->x.cols, 1);
        launch work = start_matmul(r, weight, piece);
        bind_rows(r, &work, MATMUL_INPUT, o->x, ACCESS_READ);
        bind_lora(r, &work, o->t, o->lora.b);
        bind_view(r, &work, MATMUL_BIAS, view_columns(o->bias, first, cols), ACCESS_READ);
        bind_rows(r, &work, MATMUL_EXTRA, view_columns(o->residual, first, cols), ACCESS_READ);
        bind_output(r, &work, MATMUL_OUTPUT, view_columns(o->y, first, cols), PEAK_BINDING_0);
        if (current_choice(r, 0)->task.gated)
            bind_output(r, &work, MATMUL_GATED, o->gated, PEAK_BINDING_1);
        bind_partials(r, &work, tiles, splits);
        const matmul_arguments arguments = {(word)r->window.count,
                                            (word)cols,
                                            (word)o->x.cols,
                                            (word)first,
                                            weight->scale,
                                            SPLIT_WORD((word)splits, 0, (word)splits),
                                            lora_arguments_of(&o->lora)};
        launch_finish(r, &work, tiles * splits, &arguments, sizeof arguments);
    }
    if (view_present(o->gated) && weight->piece_count > 1)
        record_gate(r, o->y, o->gated);
}

static void record_backward_pieces(recorder *r, const linear_backward_op *o)
{
    const device_weight *weight = &r->memory->weights[o->weight];
    const size_t tiles = tile_count(r, weight->shape.cols);
    const int splits =
        split_count(r, current_choice(r, 0), tiles, weight->pieces[0].rows, weight->piece_count);
    const int parts = splits * weight->piece_count;
    for (int i = 0; i < weight->piece_count; i++) {
        const weight_piece *piece = &weight->pieces[i];
        launch work = start_matmul(r, weight, piece);
        bind_rows(r, &work, MATMUL_INPUT, view_columns(o->dy, piece->first_row, piece->rows),
                  ACCESS_READ);
        bind_lora(r, &work, o->dt, o->lora.a);
        bind_rows(r, &work, MATMUL_ROW_KEYS, o->lora.row_keys, ACCESS_READ);
        bind_rows(r, &work, MATMUL_EXTRA, o->gate_up, ACCESS_READ);
        bind_output(r, &work, MATMUL_OUTPUT, o->dx, PEAK_BINDING_0);
        bind_partials(r, &work, tiles, parts);
        const matmul_arguments arguments = {
            (word)r->window.count,
            (word)weight->shape.cols,
            (word)piece->rows,
            0,
            weight->scale,
            SPLIT_WORD((word)splits, (word)(i * splits), (word)parts),
            lora_arguments_of(&o->lora)};
        launch_finish(r, &work, tiles * splits, &arguments, sizeof arguments);
    }
}

/* The sums of several pieces wait in the memory for partial sums, which limits the rows. */
void record_linear_backward(recorder *r, const linear_backward_op *o)
{
    const device_weight *weight = &r->memory->weights[o->weight];
    const product_shape tile = current_choice(r, 0)->kernel.tile;
    const row_window whole = r->window;
    const size_t row_bytes =
        sizeof(float) * ROUND_UP(weight->shape.cols, tile.n) * weight->piece_count;
    const int step = weight->piece_count == 1
                         ? whole.count
                         : (int)(r->memory->partials.bytes / row_bytes) / tile.m * tile.m;
    for (int done = 0; done < whole.count; done += step) {
        r->window = (row_window){whole.first + done, MIN(step, whole.count - done)};
        record_backward_pieces(r, o);
    }
    r->window = whole;
}
