#include "vulkan/layout.h"

#include "base/numbers.h"
#include "formats/weights.h"

constexpr int OWN_RANGE_LIMIT = 8; /* those that struct layout names */
constexpr int STAGED_PASSES = 8;   /* two steps of four passes: the one that runs, and the next */
constexpr size_t SMALL_SCRATCH = 64 * MIB; /* too little to be worth cutting a weight for */
/* Block weights are decoded again for each window of a backward matmul. By the ratio of a GPU's
 * arithmetic to its bandwidth, that costs about a quarter of the product at this many rows. */
constexpr int DECODED_WINDOW_ROWS = 1024;

static size_t block_limit(const gpu_target *target)
{
    return MIN(GIB, target->traits->allocation_bytes);
}

/* Takes a range from the end of the last buffer, or starts another buffer. */
static gpu_range reserve(layout *self, const gpu_target *target, size_t bytes, bool on_host)
{
    if (bytes == 0)
        return (gpu_range){};
    const size_t padded = ROUND_UP(bytes, LAYOUT_ALIGNMENT);
    gpu_buffer *last = &self->buffers[MAX(self->buffer_count - 1, 0)];
    if (self->buffer_count == self->tensors.block_count || last->on_host != on_host ||
        last->bytes + padded > block_limit(target)) {
        last = &self->buffers[self->buffer_count++];
        last->on_host = on_host;
    }
    last->bytes += padded;
    return (gpu_range){last, last->bytes - padded, bytes};
}

static size_t decoded_bytes(const gpu_target *target, weight_shape shape)
{
    const bool decodes =
        shape.format == WEIGHT_BLOCKS || (shape.format == WEIGHT_NF4 && target_decodes(target));
    const size_t values = decodes ? (size_t)shape.rows * shape.cols : 0;
    return weight_values_bytes((weight_format)target->operand, values);
}

/* The most that a piece of a block weight may decode to: the size of the second largest weight.
 * Layers repeat, so theirs stay whole, and only a head that is larger still is cut. */
static size_t scratch_limit(const program *code, const gpu_target *target)
{
    size_t largest = 0, second = 0;
    for (int i = 0; i < code->weight_count; i++) {
        const size_t bytes = decoded_bytes(target, code->weights[i]);
        second = MAX(second, MIN(bytes, largest));
        largest = MAX(largest, bytes);
    }
    return MIN(MAX(second, SMALL_SCRATCH), target->binding_bytes);
}

weight_shape piece_shape(weight_shape whole, const weight_piece *piece)
{
    weight_shape own = {whole.format, whole.scale_format, piece->rows, .cols = whole.cols};
    for (int i = 0, first = 0, count = 0; whole.format == WEIGHT_BLOCKS && i < WEIGHT_RUN_LIMIT;
         first += whole.runs[i++].rows) {
        const int rows = MIN(first + whole.runs[i].rows, piece->first_row + piece->rows) -
                         MAX(first, piece->first_row);
        if (rows > 0)
            own.runs[count++] = (weight_run){whole.runs[i].format, rows};
    }
    return own;
}

/* Cuts a weight into pieces of about equal size, each within `limit` bytes even if decoded. */
static status divide_weight(layout *self, const gpu_target *target, weight_shape shape,
                            size_t limit, device_weight *out, error *err)
{
    if (weight_is_float(shape.format) && target->operand != FORMAT_F32)
        shape.format = (weight_format)target->operand;
    const size_t bytes = MAX(weight_data_bytes(shape), decoded_bytes(target, shape));
    int rows = shape.rows;
    if (bytes > limit) {
        const int fitting = (int)(limit / (bytes / (size_t)shape.rows));
        const int unit = fitting >= TILE_LIMIT ? TILE_LIMIT : WIDTH_UNIT;
        const int count = DIVIDE_UP(shape.rows, MAX(fitting / unit, 1) * unit);
        rows = ROUND_UP(DIVIDE_UP(shape.rows, count), unit);
    }
    *out = (device_weight){.shape = shape, .piece_count = DIVIDE_UP(shape.rows, rows), .scale = 1};
    out->pieces = arena_alloc(&self->pool, (size_t)out->piece_count, sizeof *out->pieces);
    if (!out->pieces)
        return error_memory(err, "planning memory");
    for (int i = 0; i < out->piece_count; i++)
        out->pieces[i] =
            (weight_piece){.first_row = i * rows, .rows = MIN(rows, shape.rows - i * rows)};
    return OK;
}

static void reserve_weights(layout *self, const program *code, const gpu_target *target)
{
    size_t decoded = 0;
    for (device_weight *w = self->weights; w < self->weights + code->weight_count; w++) {
        for (weight_piece *piece = w->pieces; piece < w->pieces + w->piece_count; piece++) {
            const weight_shape shape = piece_shape(w->shape, piece);
            piece->data = reserve(self, target, weight_data_bytes(shape), false);
            piece->scales = reserve(self, target, ROUND_UP(weight_scale_bytes(shape), 4), false);
            decoded = MAX(decoded, decoded_bytes(target, shape));
        }
    }
    self->decoded = reserve(self, target, decoded, false);
}

/* Enough for split products to fill a large GPU, unless the program is tiny; and at least for one
 * row of tiles from every piece of a weight, which a backward matmul sums. */
static size_t partial_bytes(const layout *self, const program *code)
{
    size_t bytes = MIN(32 * MIB, MAX(MIB, self->tensors.device_bytes / 4));
    for (const device_weight *w = self->weights; w < self->weights + code->weight_count; w++) {
        if (w->piece_count == 1)
            continue;
        const size_t row = sizeof(float) * ROUND_UP(w->shape.cols, TILE_LIMIT) * w->piece_count;
        bytes = MAX(bytes, TILE_LIMIT * row);
        if (w->shape.format == WEIGHT_BLOCKS)
            bytes = MAX(bytes, MIN(DECODED_WINDOW_ROWS * row, self->decoded.bytes));
    }
    return ROUND_UP(bytes, LAYOUT_ALIGNMENT);
}

static size_t staging_bytes(const program *code, const gpu_target *target)
{
    size_t pass_bytes = 0;
    for (const tensor *t = code->tensors; t < code->tensors + code->tensor_count; t++)
        if (t->lifetime == TENSOR_PERSISTENT && t->whole.range.kind != ROWS_FIXED)
            pass_bytes += tensor_bytes(t);
    const size_t most = target->type == VULKAN_DISCRETE ? 768 * MIB : 64 * MIB;
    return MIN(most, ROUND_UP(STAGED_PASSES * pass_bytes, MIB) + 2 * MIB);
}

static void reserve_own_ranges(layout *self, const program *code, const gpu_target *target)
{
    const size_t slots = (size_t)self->slots.count, partials = partial_bytes(self, code);
    const size_t smallest_split_tile = 2 * sizeof(float[16][16]);
    self->peak_stride = target->traits->binding_alignment;
    self->scales = reserve(self, target, slots * sizeof(float), false);
    self->peaks = reserve(self, target, slots * self->peak_stride, false);
    self->verdict = reserve(self, target, 2 * sizeof(uint32_t), false);
    self->partials = reserve(self, target, partials, false);
    self->counters =
        reserve(self, target, partials / smallest_split_tile * sizeof(uint32_t), false);
    self->report = reserve(self, target, sizeof(step_report), true);
    self->staging = reserve(self, target, staging_bytes(code, target), true);
}

status layout_plan(const program *code, const gpu_target *target, layout *out, error *err)
{
    *out = (layout){};
    TRY(placement_plan(code, LAYOUT_ALIGNMENT, block_limit(target), &out->tensors, err));
    TRY(slots_assign(code, &out->pool, &out->slots, err));

    size_t buffer_limit = (size_t)out->tensors.block_count + OWN_RANGE_LIMIT;
    out->weights = arena_alloc(&out->pool, (size_t)code->weight_count, sizeof *out->weights);
    const size_t scratch = scratch_limit(code, target);
    for (int i = 0; out->weights && i < code->weight_count; i++) {
        const weight_shape shape = code->weights[i];
        const size_t limit = shape.format == WEIGHT_BLOCKS ? scratch : target->binding_bytes;
        TRY(divide_weight(out, target, shape, limit, &out->weights[i], err));
        buffer_limit += 2 * (size_t)out->weights[i].piece_count;
    }
    out->buffers = arena_alloc(&out->pool, buffer_limit, sizeof *out->buffers);
    if (!out->weights || !out->buffers)
        return error_memory(err, "planning memory");

    for (int i = 0; i < out->tensors.block_count; i++)
        out->buffers[out->buffer_count++] = (gpu_buffer){
            .bytes = out->tensors.blocks[i].bytes, .on_host = out->tensors.blocks[i].offloaded};
    reserve_weights(out, code, target);
    reserve_own_ranges(out, code, target);
    for (const gpu_buffer *b = out->buffers; b < out->buffers + out->buffer_count; b++)
        *(b->on_host ? &out->use.host_bytes : &out->use.device_bytes) += b->bytes;
    return OK;
}

status layout_allocate(layout *self, gpu *device, error *err)
{
    for (int i = 0; i < self->buffer_count; i++)
        TRY(gpu_allocate(device, &self->buffers[i], err));
    return OK;
}

void layout_free(layout *self, gpu *device)
{
    for (int i = 0; i < self->buffer_count; i++)
        gpu_free(device, &self->buffers[i]);
    placement_free(&self->tensors);
    arena_free(&self->pool);
    *self = (layout){};
}

gpu_range layout_range(const layout *self, view v)
{
    const tensor_place place = self->tensors.places[v.tensor];
    const size_t size = element_bytes(v.type);
    return (gpu_range){&self->buffers[place.block], place.offset + v.offset * size,
                       view_extent(v) * size};
}
