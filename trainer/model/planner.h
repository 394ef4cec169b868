/* Chooses, before anything is allocated, the fastest layout of a pass that fits the device. */
#ifndef VULKORA_MODEL_PLANNER_H
#define VULKORA_MODEL_PLANNER_H

#include "model/graph.h"

/* What the data asks of a pass, in rows; see batch_source. */
typedef struct {
    int longest_example;
    int64_t largest_step;
    int sharing_rows;
} pass_demand;

typedef struct {
    pass_plan plan;
    memory_use memory;
    bool fits;
} measured_plan;

status planner_measure(const model_spec *spec, const pass_plan *plan, backend *device,
                       measured_plan *out, error *err);

/* Fails, saying what would make the job fit, if no plan does. */
status planner_choose(const model_spec *spec, pass_demand demand, backend *device,
                      measured_plan *out, error *err);

/* Appends a sentence for the user. */
void planner_describe(const measured_plan *self, buffer *out);

#endif
