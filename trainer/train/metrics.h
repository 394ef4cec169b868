/* metrics.jsonl: a line for each step. */
#ifndef VULKORA_TRAIN_METRICS_H
#define VULKORA_TRAIN_METRICS_H

#include "train/tensorboard.h"

#include <stdint.h>

#define METRICS_FILE "metrics.jsonl"

typedef struct {
    int64_t step; /* from 1 */
    double epoch, loss, grad_norm, learning_rate;
    int64_t tokens;
    double seconds;
    bool evaluated;
    double eval_loss;
} step_metrics;

typedef struct {
    file_path path;
    FILE *stream;
    tensorboard_log events;
    buffer lines; /* all of the file, for checkpoints to keep */
} metrics_log;

/* Starts the file anew, with the lines of a resumed run. Close it whatever the status. */
status metrics_open(const char *folder, const char *earlier_lines, bool tensorboard,
                    metrics_log *out, error *err);
/* A value that is not finite is written as null. */
status metrics_add(metrics_log *self, const step_metrics *metrics, error *err);
void metrics_close(metrics_log *self);

#endif
