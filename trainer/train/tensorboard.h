/* The lines of metrics.jsonl as a TensorBoard event file, in tensorboard/ in the run's folder. */
#ifndef VULKORA_TRAIN_TENSORBOARD_H
#define VULKORA_TRAIN_TENSORBOARD_H

#include "base/file.h"

/* A zeroed log is off: adding to it and closing it do nothing. */
typedef struct {
    file_path path;
    FILE *stream;
} tensorboard_log;

/* Starts an empty file in place of an earlier run's, so a resumed run adds its earlier lines first.
 * Close it whatever the status. */
status tensorboard_open(const char *run, tensorboard_log *out, error *err);

/* Adds an event for each line, and flushes, so that a running TensorBoard sees it. */
status tensorboard_add(tensorboard_log *self, const char *metrics_lines, error *err);
void tensorboard_close(tensorboard_log *self);

#endif
