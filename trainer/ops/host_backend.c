#include "ops/host_backend.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"

static status place_tensors(const program *code, placement *out, error *err)
{
    const size_t cache_line = 64;
    return placement_plan(code, cache_line, SIZE_MAX, out, err);
}

status host_measure(const program *code, memory_use *out, error *err)
{
    placement layout;
    const status st = place_tensors(code, &layout, err);
    *out = (memory_use){layout.device_bytes, layout.offloaded_bytes};
    placement_free(&layout);
    return st;
}

status host_prepare(host_backend *self, const program *code, error *err)
{
    self->code = code;
    placement *layout = &self->layout;
    TRY(place_tensors(code, layout, err));
    self->blocks = arena_alloc(&layout->pool, (size_t)layout->block_count, sizeof *self->blocks);
    if (!self->blocks)
        return error_memory(err, "allocating tensors");
    for (int i = 0; i < layout->block_count; i++) {
        self->blocks[i] = pages_alloc(layout->blocks[i].bytes);
        if (!self->blocks[i])
            return error_set(err, ERR_MEMORY,
                             "cannot allocate %s for tensors; set device_memory lower",
                             format_bytes(layout->blocks[i].bytes).text);
    }
    return OK;
}

void host_release(host_backend *self)
{
    for (int i = 0; self->blocks && i < self->layout.block_count; i++)
        pages_free(self->blocks[i], self->layout.blocks[i].bytes);
    self->blocks = nullptr;
    placement_free(&self->layout);
}

status host_write(backend *self, view to, const void *data, [[maybe_unused]] error *err)
{
    unsigned char *first = host_address((host_backend *)self, to);
    const size_t size = element_bytes(to.type), cols = (size_t)to.cols;
    for (size_t row = 0; row < (size_t)to.rows; row++) {
        void *target = first + row * to.stride * size;
        if (to.type != TYPE_F16) {
            memcpy(target, (const char *)data + row * cols * size, cols * size);
            continue;
        }
        for (size_t col = 0; col < cols; col++)
            ((uint16_t *)target)[col] = f32_to_f16(((const float *)data)[row * cols + col]);
    }
    return OK;
}

status host_read(backend *self, view from, void *data, [[maybe_unused]] error *err)
{
    const unsigned char *first = host_address((host_backend *)self, from);
    const size_t size = element_bytes(from.type), cols = (size_t)from.cols;
    for (size_t row = 0; row < (size_t)from.rows; row++) {
        const void *source = first + row * from.stride * size;
        if (from.type != TYPE_F16) {
            memcpy((char *)data + row * cols * size, source, cols * size);
            continue;
        }
        for (size_t col = 0; col < cols; col++)
            ((float *)data)[row * cols + col] = f16_to_f32(((const uint16_t *)source)[col]);
    }
    return OK;
}

status host_submit(backend *self, view totals, [[maybe_unused]] error *err)
{
    host_backend *host = (host_backend *)self;
    const void *values = host_address(host, totals);
    for (int i = 0; i < totals.cols; i++)
        host->totals[i] =
            totals.type == TYPE_F64 ? ((const double *)values)[i] : ((const float *)values)[i];
    return OK;
}

status host_wait(backend *self, double totals[TOTALS_LIMIT], bool *repeat,
                 [[maybe_unused]] error *err)
{
    memcpy(totals, ((host_backend *)self)->totals, TOTALS_LIMIT * sizeof *totals);
    *repeat = false;
    return OK;
}

status host_profile(backend *self, op_range ops, double *seconds, error *err)
{
    for (int i = ops.first; i < ops.end; i++) {
        const double start = clock_seconds();
        TRY(self->calls->run(self, (op_range){i, i + 1}, err));
        seconds[i] += clock_seconds() - start;
    }
    return OK;
}
