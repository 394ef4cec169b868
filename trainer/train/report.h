/* report.html: a run's curves, scores, answers and settings, as one page that loads nothing. */
#ifndef VULKORA_TRAIN_REPORT_H
#define VULKORA_TRAIN_REPORT_H

#include "base/error.h"

#include <stddef.h>

/* A measure of the base model and of the tuned one. NaN is shown as not measured. */
typedef struct {
    const char *name;
    double before, after;
    bool is_share; /* shown as a percentage */
} report_score;

/* Any bytes: markup stays text, and broken UTF-8 is shown as U+FFFD. */
typedef struct {
    const char *question, *expected, *before, *after;
} report_answer;

typedef struct {
    double first_eval_loss; /* before the first step, where the curve starts; NaN if unknown */
    const report_score *scores;
    size_t score_count;
    const report_answer *answers;
    size_t answer_count;
} report_findings;

/* Writes the page into the run's folder, whole or not at all. The curves come from its
 * metrics.jsonl and the settings from its resolved config; a section whose source is absent, as in
 * an adapter from another trainer, is left out. */
status report_write(const char *folder, const report_findings *findings, error *err);

#endif
