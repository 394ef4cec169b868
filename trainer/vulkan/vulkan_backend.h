/* The Vulkan back end: its devices, how to open one, and what it can tell a benchmark.
 * Use all of this from one thread. */
#ifndef VULKORA_VULKAN_VULKAN_BACKEND_H
#define VULKORA_VULKAN_VULKAN_BACKEND_H

#include "ops/backend.h"

#include <stdint.h>

typedef enum {
    VULKAN_DISCRETE,
    VULKAN_INTEGRATED,
    VULKAN_SOFTWARE,
} vulkan_device_type;

typedef enum {
    VULKAN_TIER_AUTO, /* for each kernel, the fastest tier that passes its check */
    VULKAN_TIER_PLAIN,
    VULKAN_TIER_COOPMAT,
    VULKAN_TIER_COOPMAT2,
    VULKAN_TIER_COUNT
} vulkan_tier;

typedef struct {
    char name[256], driver[256];
    vulkan_device_type type;
    bool tiers[VULKAN_TIER_COUNT]; /* those that both the device and this build have */
    bool bf16;                     /* whether its matrix units take bf16 */
    size_t memory_bytes;
} vulkan_device_info;

constexpr int VULKAN_DEVICE_LIMIT = 32;

/* Lists the usable devices, best first, and returns how many: 0 without a loader or a driver.
 * A GPU that two drivers offer appears once. */
int vulkan_list_devices(vulkan_device_info out[VULKAN_DEVICE_LIMIT]);

const char *vulkan_device_type_name(vulkan_device_type type); /* "discrete", ... */
const char *vulkan_tier_name(vulkan_tier tier);               /* "auto", "plain", ... */

/* Zeros ask for the best device, mixed precision and tuned kernels. */
typedef struct {
    /* Opens the back end whose results each kernel must match before it is used. Required, unless
     * `plan_only` is set. */
    status (*open_reference)(backend **out, error *err);
    int device; /* index into vulkan_list_devices, so 0 may be a software device */
    bool f32;   /* f32 operands, and so the plain tier */
    bool bf16;  /* bf16 operands in place of scaled f16; refused where the device lacks them */
    vulkan_tier tier;
    bool plan_only;       /* only `measure` will be called: nothing is tuned */
    size_t device_memory; /* plan and allocate as on a discrete card of this size; 0: as it is */
} vulkan_options;

/* The environment variable VULKORA_VULKAN_FAULT injects a fault, for tests: "lost:N" loses the
 * device at the Nth step's wait, "allocation:N" fails the Nth allocation, and "kernel:N" spoils the
 * Nth kernel that the tuner checks. All count from 1. */
status vulkan_backend_open(const vulkan_options *options, backend **out, error *err);

/* The calls below take a back end that vulkan_backend_open made. */

/* Totals since the back end was opened; subtract two readings to count a step. */
typedef struct {
    int64_t dispatches, barriers, submissions, host_waits;
    int64_t repeats;          /* steps that had to run again with other f16 scales */
    double flops;             /* of matrix products; attention counts as one causal example */
    double bytes;             /* each dispatch's operands, counted once */
    double recording_seconds; /* host time in `run`, without waits for the device */
    size_t device_bytes, host_bytes; /* allocated now, in the sense of memory_use */
    struct {
        int64_t dispatches;
        double flops, bytes;
    } by_op[OP_KIND_COUNT];
} vulkan_counters;

vulkan_counters vulkan_read_counters(const backend *self);

/* Adds to `out` what `run` would count for these ops of a valid program, but for submissions and
 * times, and with attention's FLOPs for examples of `example_rows`. Needs no prepare and no device
 * memory, so it works for a model of any size. */
status vulkan_count_ops(backend *self, const program *code, op_range ops, int example_rows,
                        vulkan_counters *out, error *err);

typedef struct {
    double matrix_flops; /* a second, of bare multiply-adds: on matrix units if the tier has them */
    double copy_bytes;   /* a second, read plus written */
} vulkan_peaks;

/* Takes about a second, by device timestamps. */
status vulkan_measure_peaks(backend *self, vulkan_peaks *out, error *err);

/* Checks the decoder of one of GGUF's block formats, and gives the bytes that it reads plus writes
 * in a second, to compare with `copy_bytes`. */
status vulkan_measure_decoder(backend *self, weight_format format, double *bytes_rate, error *err);

/* After prepare: appends a line for each kernel choice that the program uses and, with
 * VULKORA_VULKAN_STATISTICS set, one for each compiled kernel with its registers and spills. */
void vulkan_describe_kernels(const backend *self, buffer *out);

#endif
