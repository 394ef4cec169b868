/* From a config's `device`, `kernel_tier`, `precision` and `device_memory` to a back end. */
#ifndef VULKORA_APP_DEVICE_H
#define VULKORA_APP_DEVICE_H

#include "train/config.h"
#include "vulkan/vulkan_backend.h"

typedef enum {
    DEVICE_CPU,
    DEVICE_REFERENCE,
    DEVICE_VULKAN,
} device_kind;

typedef struct {
    device_kind kind;
    config_precision precision;
    size_t memory; /* plan as for a discrete card of this size; 0: as the device is */
    int threads;
    const char *instruction_set; /* on the CPU; nullptr for the best */
    int index;                   /* into vulkan_list_devices */
    vulkan_tier tier;
    bool is_gpu; /* real hardware, not a software driver */
} device_choice;

/* Quick, so that a missing device or tier is refused before anything is downloaded. */
status device_choose(const train_config *config, device_choice *out, error *err);

/* With `plan_only` the back end can measure programs, but not run them. */
status device_open(const device_choice *choice, bool plan_only, backend **out, error *err);

/* The config's `threads`, or else the machine's. */
int device_threads(const train_config *config);

#endif
