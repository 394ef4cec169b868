/* Reads the lines of metrics.jsonl back, for what is derived from them. */
#ifndef VULKORA_TRAIN_METRICS_READ_H
#define VULKORA_TRAIN_METRICS_READ_H

#include "train/metrics.h"

/* Appends a step_metrics to `steps` for each line; a null value gives NaN. A last line without its
 * newline is still being written, and is left out. */
status metrics_parse(const char *lines, buffer *steps, error *err);

#endif
