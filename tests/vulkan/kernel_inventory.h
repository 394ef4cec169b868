/* The pipelines that a device could be asked for, found without running any. */
#ifndef VULKORA_TESTS_KERNEL_INVENTORY_H
#define VULKORA_TESTS_KERNEL_INVENTORY_H

#include "vulkan/engine.h"

/* Problems that between them have every feature of every tuned kernel. */
extern const problem sample_problems[];
extern const size_t sample_problem_count;

constexpr int FIRST_OF_EACH_KERNEL = 8; /* the first so many have each kernel once */

/* Adds to `keys` each candidate of each sample problem, each decoder, and all the kernels of a
 * small model. Fails the running test if a problem has no candidate. Only the device's traits are
 * used. */
void list_all_pipelines(gpu *device, vulkan_options options, buffer *keys);

#endif
