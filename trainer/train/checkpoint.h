/* checkpoint-N/: all that a run needs to go on from step N as if it had never stopped. Each is a
 * PEFT adapter too. docs/training.md lists its files. */
#ifndef VULKORA_TRAIN_CHECKPOINT_H
#define VULKORA_TRAIN_CHECKPOINT_H

#include "base/file.h"
#include "model/graph.h"
#include "train/run_record.h"

#define CHECKPOINT_PREFIX "checkpoint-"

/* Data order and dropout follow from the step, so there is no other random state. */
typedef struct {
    int64_t step;    /* how many are done */
    int64_t updates; /* those of them whose gradient was finite */
    int skipped_in_a_row;
    double first_eval_loss, last_eval_loss, best_eval_loss; /* NaN before the first */
    int64_t best_step;
    int evaluations_since_best;
} run_progress;

/* An adapter without modules is absent. */
typedef struct {
    run_progress progress;
    pass_plan plan;
    peft_adapter values, first_moment, second_moment, best;
    buffer backend_state, metrics;
} checkpoint;

/* Writes it into the run's folder, whole or not at all. */
status checkpoint_write(const checkpoint *self, const run_record *record, const char *run_folder,
                        error *err);

/* Checks each file against its hash. Free both results whatever the status. */
status checkpoint_read(const char *folder, checkpoint *out, run_record *record, error *err);
void checkpoint_free(checkpoint *self);

/* The steps of the run's checkpoints, in rising order. They live in `pool`. */
status checkpoint_list(const char *run_folder, arena *pool, int64_t **steps, size_t *count,
                       error *err);
status checkpoint_path(const char *run_folder, int64_t step, file_path *out, error *err);

/* Removes all but the newest `keep` of the checkpoints up to `step`. */
status checkpoint_prune(const char *run_folder, int64_t step, int keep, error *err);

#endif
