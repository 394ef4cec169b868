#include "vulkan/engine.h"

#include "base/numbers.h"
#include "base/system.h"
#include "vulkan/tuner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* A tenth of the two seconds after which Windows, and Linux for some GPUs, resets the device. */
constexpr double BATCH_SECONDS = 0.2;

static status measure(backend *base, const program *code, memory_use *out, error *err)
{
    engine *self = (engine *)base;
    layout planned;
    const status st = layout_plan(code, &self->target, &planned, err);
    *out = planned.use;
    layout_free(&planned, self->device);
    return st;
}

void engine_reset(engine *self)
{
    const layout *memory = &self->memory;
    for (const gpu_buffer *b = memory->buffers; b < memory->buffers + memory->tensors.block_count;
         b++)
        if (!b->on_host)
            queue_fill(&self->commands, (gpu_range){b, 0, b->bytes}, 0);
    queue_fill(&self->commands, memory->scales, f32_bits(1));
    queue_fill(&self->commands, memory->peaks, 0);
    queue_fill(&self->commands, memory->verdict, 0);
    queue_fill(&self->commands, memory->counters, 0);
}

void engine_list_pipelines(engine *self, op_range ops, buffer *keys)
{
    queue lister = {.device = self->device, .keys = keys};
    recorder r = engine_recorder(self);
    r.commands = &lister;
    record_ops(&r, ops);
    record_verdict(&r, true);
}

status engine_compile(engine *self, op_range ops, error *err)
{
    buffer keys = {};
    engine_list_pipelines(self, ops, &keys);
    const status st = pipelines_compile(self->device, &keys, err);
    buffer_free(&keys);
    return st;
}

static status prepare(backend *base, const program *code, error *err)
{
    engine *self = (engine *)base;
    self->code = code;
    TRY(layout_plan(code, &self->target, &self->memory, err));
    TRY(choices_start(code, &self->target, &self->memory, &self->choices, err));
    TRY(layout_allocate(&self->memory, self->device, err));
    TRY(queue_start(&self->commands, self->memory.staging, err));
    TRY(tuner_settle(self, err));
    self->commands.counters = (vulkan_counters){}; /* the tuner's work is not the program's */
    engine_reset(self);
    return queue_status(&self->commands, err);
}

static status run(backend *base, op_range ops, error *err)
{
    engine *self = (engine *)base;
    queue *commands = &self->commands;
    const double start = clock_seconds() - commands->waited_seconds;
    recorder r = engine_recorder(self);
    record_ops(&r, ops);
    queue_submit(commands);
    commands->counters.recording_seconds += clock_seconds() - commands->waited_seconds - start;
    return queue_status(commands, err);
}

static status submit(backend *base, view totals, error *err)
{
    engine *self = (engine *)base;
    const layout *memory = &self->memory;
    const gpu_range sums = layout_range(memory, totals);
    const size_t verdict_bytes = sizeof(uint32_t);
    recorder r = engine_recorder(self);
    record_verdict(&r, true);
    queue_copy(&self->commands, sums, range_part(memory->report, 0, sums.bytes));
    queue_copy(&self->commands, range_part(memory->verdict, 0, verdict_bytes),
               range_part(memory->report, offsetof(step_report, verdict), verdict_bytes));
    self->step_ticket = queue_submit(&self->commands);
    self->total_count = totals.cols;
    return queue_status(&self->commands, err);
}

status engine_wait(engine *self, double totals[TOTALS_LIMIT], bool *repeat, error *err)
{
    const layout *memory = &self->memory;
    queue_wait(&self->commands, self->step_ticket);
    TRY(queue_status(&self->commands, err));
    step_report report;
    memcpy(&report, memory->report.buffer->mapped + memory->report.offset, sizeof report);
    /* 16-bit values saturate, so totals can look finite although a value was not. */
    for (int i = 0; i < TOTALS_LIMIT; i++)
        totals[i] = i >= self->total_count                 ? 0
                    : report.verdict == VERDICT_NOT_FINITE ? NAN
                                                           : report.totals[i];
    *repeat = report.verdict == VERDICT_REPEAT;
    if (*repeat) { /* forget what was queued ahead */
        self->commands.counters.repeats++;
        queue_fill(&self->commands, memory->peaks, 0);
        queue_fill(&self->commands, memory->verdict, 0);
    }
    return queue_status(&self->commands, err);
}

static status wait_for_step(backend *base, double totals[TOTALS_LIMIT], bool *repeat, error *err)
{
    engine *self = (engine *)base;
    if (gpu_fault_strikes(self->device, FAULT_LOST))
        queue_fail(&self->commands, VK_ERROR_DEVICE_LOST, "working");
    return engine_wait(self, totals, repeat, err);
}

static status profile(backend *base, op_range ops, double *seconds, error *err)
{
    engine *self = (engine *)base;
    recorder r = engine_recorder(self);
    for (int first = ops.first; first < ops.end; first += TIMESTAMP_LIMIT - 1) {
        const int count = MIN(TIMESTAMP_LIMIT - 1, ops.end - first);
        double intervals[TIMESTAMP_LIMIT];
        queue_timestamp(&self->commands, 0);
        for (int i = 0; i < count; i++) {
            record_ops(&r, (op_range){first + i, first + i + 1});
            queue_timestamp(&self->commands, i + 1);
        }
        queue_read_intervals(&self->commands, count, intervals);
        for (int i = 0; i < count; i++)
            seconds[first + i] += intervals[i];
    }
    return queue_status(&self->commands, err);
}

static void close_engine(backend *base)
{
    engine *self = (engine *)base;
    queue_stop(&self->commands);
    choices_free(&self->choices);
    layout_free(&self->memory, self->device);
    if (self->owns_device)
        gpu_close(self->device);
    free(self);
}

static gpu_target target_for(const gpu_traits *traits, const engine_settings *settings)
{
    const vulkan_options *options = &settings->options;
    gpu_target target = {.traits = traits,
                         .type = options->device_memory ? VULKAN_DISCRETE : traits->info.type,
                         .operand = options->f32    ? FORMAT_F32
                                    : options->bf16 ? FORMAT_BF16
                                                    : FORMAT_F16,
                         .tier = options->f32 ? VULKAN_TIER_PLAIN : options->tier,
                         .rehearses = settings->rehearses,
                         .binding_bytes = traits->binding_bytes};
    if (target.tier == VULKAN_TIER_AUTO) {
        target.lower_tiers = true;
        for (vulkan_tier tier = VULKAN_TIER_PLAIN; tier < VULKAN_TIER_COUNT; tier++)
            target.tier = traits->info.tiers[tier] ? tier : target.tier;
    }
    /* A software device that only plans for a card has a card's bindings too. */
    if (options->plan_only && options->device_memory && traits->info.type == VULKAN_SOFTWARE)
        target.binding_bytes = traits->allocation_bytes;
    if (settings->binding_bytes)
        target.binding_bytes = settings->binding_bytes;
    target.binding_bytes -= LAYOUT_ALIGNMENT; /* a binding may start that far before its view */
    return target;
}

static backend_limits limits_for(const gpu_target *target, size_t device_memory)
{
    static const struct {
        size_t logits_bytes;
        int pass_rows;
    } sizes[] = {[VULKAN_DISCRETE] = {GIB + GIB / 4, 8192},
                 [VULKAN_INTEGRATED] = {256 * MIB, 2048},
                 [VULKAN_SOFTWARE] = {96 * MIB, 512}};
    return (backend_limits){.memory_bytes =
                                device_memory ? device_memory : traits_free_bytes(target->traits),
                            .tensor_bytes = target->traits->allocation_bytes,
                            .logits_bytes = sizes[target->type].logits_bytes,
                            .pass_rows = sizes[target->type].pass_rows,
                            .can_offload = target->type == VULKAN_DISCRETE};
}

status engine_open(gpu *device, const engine_settings *settings, engine **out, error *err)
{
    static const backend_calls calls = {.measure = measure,
                                        .prepare = prepare,
                                        .load_weight = engine_load_weight,
                                        .write = engine_write,
                                        .read = engine_read,
                                        .run = run,
                                        .submit = submit,
                                        .wait = wait_for_step,
                                        .profile = profile,
                                        .save_state = engine_save_state,
                                        .restore_state = engine_restore_state,
                                        .close = close_engine};
    static const char *const precision_names[] = {"f32", "mixed", "bf16"};
    engine *self = *out = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "opening the Vulkan back end");
    self->settings = *settings;
    self->device = device;
    self->target = target_for(&device->traits, settings);
    self->commands.device = device;
    self->commands.batch_seconds =
        settings->batch_seconds > 0 ? settings->batch_seconds : BATCH_SECONDS;

    const element_type operand_type = self->target.operand == FORMAT_F32 ? TYPE_F32 : TYPE_F16;
    self->base = (backend){.calls = &calls,
                           .policy = {TYPE_F32, operand_type, operand_type, operand_type},
                           .limits = limits_for(&self->target, settings->options.device_memory),
                           .asynchronous = true};
    snprintf(self->base.description, sizeof self->base.description,
             "Vulkan, %s, %s kernels, %s precision", device->traits.info.name,
             vulkan_tier_name(self->target.tier), precision_names[self->target.operand]);
    return OK;
}
