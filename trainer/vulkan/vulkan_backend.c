#include "vulkan/vulkan_backend.h"

#include "base/log.h"
#include "vulkan/engine.h"

static status check_options(const vulkan_options *options, const gpu_traits *traits, error *err)
{
    const vulkan_device_info *info = &traits->info;
    const char *tier = vulkan_tier_name(options->tier);
    if (options->f32 && options->tier > VULKAN_TIER_PLAIN)
        return error_set(
            err, ERR_INPUT,
            "kernel_tier: %s multiplies 16-bit values, which precision: f32 rules out; "
            "use kernel_tier: plain, or precision: mixed",
            tier);
#ifndef VULKORA_COOPMAT
    if (options->tier > VULKAN_TIER_PLAIN)
        return error_set(
            err, ERR_UNSUPPORTED,
            "this build lacks the %s kernels, since its glslc or Vulkan headers were too "
            "old; build with the Vulkan SDK, or use kernel_tier: auto",
            tier);
    if (options->tier == VULKAN_TIER_AUTO && !options->f32 && traits->offers_matrix_units)
        log_warning(
            "the matrix units of %s will be idle, since this build's glslc or Vulkan headers "
            "were too old; build with the Vulkan SDK to use them",
            info->name);
#endif
    if (!info->tiers[options->tier])
        return error_set(
            err, ERR_DEVICE,
            "the Vulkan device %s cannot run the %s kernels; use kernel_tier: auto, or "
            "see `vulkora devices`",
            info->name, tier);
    if (options->bf16 && !options->f32 && !info->bf16)
        return error_set(err, ERR_DEVICE,
                         "the Vulkan device %s cannot multiply bf16 values; use precision: mixed",
                         info->name);
    return OK;
}

status vulkan_backend_open(const vulkan_options *options, backend **out, error *err)
{
    *out = nullptr;
    gpu *device;
    engine *opened;
    TRY(gpu_open(options->device, &device, err));
    status st = check_options(options, &device->traits, err);
    if (st == OK)
        st = engine_open(device, &(engine_settings){.options = *options}, &opened, err);
    if (st != OK) {
        gpu_close(device);
        return st;
    }
    opened->owns_device = true;
    *out = &opened->base;
    return OK;
}

vulkan_counters vulkan_read_counters(const backend *self)
{
    const engine *owner = (const engine *)self;
    vulkan_counters counters = owner->commands.counters;
    for (const gpu_buffer *b = owner->memory.buffers;
         b < owner->memory.buffers + owner->memory.buffer_count; b++)
        *(b->on_host ? &counters.host_bytes : &counters.device_bytes) += b->memory ? b->bytes : 0;
    return counters;
}

status vulkan_count_ops(backend *self, const program *code, op_range ops, int example_rows,
                        vulkan_counters *out, error *err)
{
    engine *owner = (engine *)self;
    queue counter = {.device = owner->device, .counters = *out};
    recorder r = engine_recorder(owner);
    r.commands = &counter;
    r.example_rows = example_rows;
    layout memory = {};
    choice_table choices = {};
    status st = OK;
    if (code != owner->code) {
        r.code = code;
        r.memory = &memory;
        r.choices = &choices;
        st = layout_plan(code, &owner->target, &memory, err);
        if (st == OK)
            st = choices_start(code, &owner->target, &memory, &choices, err);
    }
    if (st == OK)
        record_ops(&r, ops);
    *out = counter.counters;
    choices_free(&choices);
    layout_free(&memory, owner->device);
    return st;
}

void vulkan_describe_kernels(const backend *self, buffer *out)
{
    const engine *owner = (const engine *)self;
    choices_describe(&owner->choices, out);
    pipelines_describe(owner->device, out);
}
