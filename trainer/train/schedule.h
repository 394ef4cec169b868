/* How long a run is, and how each of its steps updates the adapter. */
#ifndef VULKORA_TRAIN_SCHEDULE_H
#define VULKORA_TRAIN_SCHEDULE_H

#include "ops/op.h"
#include "train/config.h"

int64_t schedule_total_steps(const train_config *config, int64_t steps_per_epoch);

/* `step` counts from 0. As in transformers, a warm-up starts at a rate of 0. */
double schedule_learning_rate(const train_config *config, int64_t step, int64_t total_steps);

/* `updates` counts those made before this one: skipped steps do not age AdamW's moments. */
update_rule schedule_update_rule(const train_config *config, double learning_rate, int64_t updates);

#endif
