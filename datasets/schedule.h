/* Which examples make up each optimizer step. Every epoch holds each example once. */
#ifndef VULKORA_DATASETS_SCHEDULE_H
#define VULKORA_DATASETS_SCHEDULE_H

#include "datasets/token_store.h"

typedef struct {
    size_t units_per_step; /* examples, or bins */
    int bin_tokens;        /* 0 without packing */
    bool shuffle;
    uint64_t seed;
} schedule_rules;

typedef struct {
    const example_list *examples;
    schedule_rules rules;
    int64_t steps_per_epoch;
    size_t most_examples; /* in any step */

    size_t unit_count;
    uint32_t *order; /* [unit_count] the units, as `epoch` takes them */
    int64_t epoch;
    /* Bin b holds members[bin_starts[b]] up to members[bin_starts[b + 1]]. Bins are filled once,
     * so that all epochs have the same number of steps. */
    uint32_t *members, *bin_starts;
} schedule;

/* `examples` is not empty, and must outlive the schedule. Free `out` after a failure too. */
status schedule_create(const example_list *examples, schedule_rules rules, schedule *out,
                       error *err);
void schedule_free(schedule *self);

/* Writes the indices of the step's examples and returns their number. Allocates nothing. */
size_t schedule_step(schedule *self, int64_t step, uint32_t *out);

#endif
