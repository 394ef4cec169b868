/* Whole steps and evaluations, from a source of batches. */
#ifndef VULKORA_TRAIN_STEP_H
#define VULKORA_TRAIN_STEP_H

#include "model/model.h"

typedef struct {
    model *net;
    batch_source *source; /* reserved for the model's pass_rows */
    uint64_t seed;        /* for dropout */
    /* For step.c alone: the step whose passes are queued ahead. */
    bool has_queued;
    int64_t queued_step;
    step_summary queued;
} stepper;

typedef struct {
    step_summary data;
    double loss;          /* the mean over the step's targets */
    double gradient_norm; /* before clipping; if it is not finite, nothing was updated */
} step_outcome;

/* Trains on one step; with a nullptr rule, only makes its gradient. With `look_ahead`, a device
 * that works on its own gets the next step's passes before this one is waited for, so that it is
 * never idle. The next use of the model must then be that step. */
status step_train(stepper *self, int64_t step, const update_rule *rule, bool look_ahead,
                  step_outcome *out, error *err);

/* The mean loss over all targets of one epoch. */
status step_evaluate(model *net, batch_source *source, double *loss, error *err);

#endif
