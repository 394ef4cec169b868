/* The most that a device can multiply and copy, for benchmarks to compare kernels with. */
#include "base/numbers.h"
#include "vulkan/engine.h"
#include "vulkan/launch.h"

#include <math.h>

constexpr double TRIAL_SECONDS = 0.05; /* long enough to hide a launch, and far from any watchdog */

constexpr int PEAK_THREADS = 128;
constexpr int PEAK_ROUNDS = 1024;
constexpr int GROUP_LIMIT = 1 << 22;
constexpr int TRIALS = 3;

typedef struct {
    engine *owner;
    queue commands;
    gpu_buffer memory, staging;
} bench;

/* Gives the least time of a few runs of a launch or, without one, of a copy. */
static double time_trials(bench *b, const launch *work)
{
    const size_t half = b->memory.bytes / 2;
    double seconds[TRIALS], least = INFINITY;
    queue_timestamp(&b->commands, 0);
    for (int i = 0; i < TRIALS; i++) {
        if (work)
            queue_launch(&b->commands, work);
        else
            queue_copy(&b->commands, (gpu_range){&b->memory, 0, half},
                       (gpu_range){&b->memory, half, half});
        queue_timestamp(&b->commands, i + 1);
    }
    queue_read_intervals(&b->commands, TRIALS, seconds);
    for (int i = 0; i < TRIALS; i++)
        least = fmin(least, seconds[i]);
    return least;
}

static status measure_products(bench *b, double *flops_rate, error *err)
{
    const gpu_target *target = &b->owner->target;
    const bool plain = target->tier == VULKAN_TIER_PLAIN;
    candidate c = candidate_start(target, plain ? VULKAN_TIER_PLAIN : VULKAN_TIER_COOPMAT,
                                  plain ? 0 : target->traits->subgroup);
    const int teams = PEAK_THREADS / c.threads;
    const double group_flops =
        2.0 * teams * PEAK_ROUNDS * PEAK_CHAINS * c.fragment.m * c.fragment.n * c.fragment.k;
    c.threads = PEAK_THREADS;
    c.stage_quads = c.fragment.m * c.fragment.n / 4;
    launch work = launch_candidate(target, "peak", MODE_FORWARD, &c);
    float results[2] = {};
    const gpu_range range = {&b->memory, 0, sizeof results};
    bind_range(&work, 0, range, ACCESS_WRITE);
    memcpy(work.arguments, &(peak_arguments){PEAK_ROUNDS}, sizeof(peak_arguments));

    double seconds = 0;
    for (work.groups = 4; seconds < TRIAL_SECONDS && work.groups <= GROUP_LIMIT; work.groups *= 2) {
        seconds = time_trials(b, &work);
        TRY(queue_status(&b->commands, err));
        *flops_rate = group_flops * (double)work.groups / seconds;
    }
    queue_download(&b->commands, range, results);
    TRY(queue_status(&b->commands, err));
    if (results[1] != PEAK_ROUNDS)
        return error_set(
            err, ERR_DEVICE,
            "the Vulkan device %s miscounted its own multiplications; try a newer driver",
            target->traits->info.name);
    return OK;
}

static status measure_both(bench *b, vulkan_peaks *out, error *err)
{
    TRY(gpu_allocate(b->owner->device, &b->memory, err));
    TRY(gpu_allocate(b->owner->device, &b->staging, err));
    TRY(queue_start(&b->commands, (gpu_range){&b->staging, 0, b->staging.bytes}, err));
    queue_fill(&b->commands, (gpu_range){&b->memory, 0, b->memory.bytes}, 0);
    TRY(measure_products(b, &out->matrix_flops, err));
    out->copy_bytes = (double)b->memory.bytes / time_trials(b, nullptr);
    return queue_status(&b->commands, err);
}

status vulkan_measure_peaks(backend *self, vulkan_peaks *out, error *err)
{
    engine *owner = (engine *)self;
    const gpu_traits *traits = &owner->device->traits;
    /* Far beyond any cache, where memory allows. */
    const size_t bytes =
        MIN(traits->info.type == VULKAN_DISCRETE ? GIB : 256 * MIB, traits_free_bytes(traits) / 2);
    bench b = {owner, .commands = {.device = owner->device, .batch_seconds = INFINITY},
               .memory = {.bytes = MAX(bytes / MIB, 1) * MIB},
               .staging = {.bytes = MIB, .on_host = true}};
    const status st = measure_both(&b, out, err);
    queue_stop(&b.commands);
    gpu_free(owner->device, &b.memory);
    gpu_free(owner->device, &b.staging);
    return st;
}
