/* What `check` found, for people and as JSON. */
#ifndef VULKORA_APP_CHECK_FINDINGS_H
#define VULKORA_APP_CHECK_FINDINGS_H

#include "app/job.h"
#include "datasets/report.h"

constexpr int HISTOGRAM_BINS = 12;

/* Bin i counts the examples of at least start + i * width tokens, and fewer than the next bin's. */
typedef struct {
    int start, width, bins;
    int64_t examples[HISTOGRAM_BINS];
} length_histogram;

typedef struct {
    const job *task; /* with its data prepared */
    buffer example;  /* the first training example, its trained tokens between « and » */
    length_histogram lengths;
    duplicate_report duplicates;
    int64_t steps;
    bool planned;   /* the job fits its device, and has a plan */
    double seconds; /* of all steps; 0 where the device was never timed */
} check_findings;

void check_findings_print(const check_findings *self);
json_t *check_findings_to_json(const check_findings *self); /* nullptr without memory */

#endif
