/* A whole run: from a config to an adapter and its report. */
#ifndef VULKORA_APP_TRAINING_RUN_H
#define VULKORA_APP_TRAINING_RUN_H

#include "app/answers.h"
#include "train/loop.h"

typedef struct {
    job *task;
    run_folder folder; /* its `start` tells whether there was anything to do */
    run_record record;
    training_summary summary;
} training_run;

/* Leaves the folder locked and the job's data and weights open, but the device free. Close `out`
 * whatever the status. */
status training_run_complete(const char *config_path, const arguments *given, training_run *out,
                             error *err);
void training_run_close(training_run *self);

/* Writes report.html again, with these answers. */
status training_run_report(const training_run *self, const answer_list *answers, error *err);

#endif
