/* The inside of the Vulkan back end, for its own files and its tests. */
#ifndef VULKORA_VULKAN_ENGINE_H
#define VULKORA_VULKAN_ENGINE_H

#include "vulkan/record.h"

typedef enum {
    TUNE_AS_SUITS, /* check and time, but only check on a software device */
    TUNE_BY_TIME,  /* check and time on any device */
    TUNE_NOT,      /* take the first candidate, unchecked, and split depths as on a GPU */
} tuning_mode;

/* Zeros after the options give what users get. */
typedef struct {
    vulkan_options options;
    tuning_mode tuning;
    bool decodes;         /* for TUNE_NOT: decode NF4 first, where the tier can */
    bool rehearses;       /* see gpu_target */
    size_t binding_bytes; /* a lower limit than the device's, so that small tensors exceed it */
    double batch_seconds; /* see queue */
} engine_settings;

constexpr int CONVERTED_VALUES = 1 << 16;

typedef struct {
    backend base;
    engine_settings settings;
    gpu *device;
    bool owns_device;
    gpu_target target;

    const program *code; /* set by prepare, as are the next three */
    layout memory;
    choice_table choices;
    queue commands;
    uint64_t step_ticket; /* of the last submit */
    int total_count;

    /* For values on their way to or from 16 bits. */
    float floats[CONVERTED_VALUES];
    uint16_t halves[CONVERTED_VALUES], conversions[CONVERTED_VALUES];
} engine;

/* The device outlives the engine, which backend_close ends. */
status engine_open(gpu *device, const engine_settings *settings, engine **out, error *err);

static inline recorder engine_recorder(engine *self)
{
    return (recorder){.code = self->code,
                      .target = &self->target,
                      .memory = &self->memory,
                      .choices = &self->choices,
                      .commands = &self->commands};
}

/* Queues zeros for every tensor, and scales of 1. */
void engine_reset(engine *self);

/* The pipelines that some ops need with the present choices; see pipelines_list. */
void engine_list_pipelines(engine *self, op_range ops, buffer *keys);
status engine_compile(engine *self, op_range ops, error *err);

/* backend_calls.wait, without the injected fault. */
status engine_wait(engine *self, double totals[TOTALS_LIMIT], bool *repeat, error *err);

/* For the table of calls; in transfer.c and saved_state.c. */
status engine_load_weight(backend *base, int index, const weight_matrix *matrix, error *err);
status engine_write(backend *base, view to, const void *data, error *err);
status engine_read(backend *base, view from, void *data, error *err);
status engine_save_state(backend *base, buffer *out, error *err);
status engine_restore_state(backend *base, const void *text, size_t size, error *err);

#endif
