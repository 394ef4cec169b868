/* What one optimizer step of a planned job asks of its device. Nothing is run or allocated. */
#ifndef VULKORA_APP_STEP_COUNTS_H
#define VULKORA_APP_STEP_COUNTS_H

#include "app/job.h"

/* For the first step: {passes, flops, bytes_moved, by_op: [{op, flops, bytes_moved}]}, with the ops
 * that move the most first. Vulkan adds dispatches, dispatches_per_layer and barriers. */
status step_counts_measure(job *task, json_t **out, error *err);

void step_counts_print(const json_t *counts);

#endif
