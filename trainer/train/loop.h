/* The training loop: steps, evaluations, checkpoints and, at the end, the adapter. */
#ifndef VULKORA_TRAIN_LOOP_H
#define VULKORA_TRAIN_LOOP_H

#include "model/model.h"
#include "train/run_folder.h"

typedef struct {
    const train_config *config;
    const run_record *record;
    run_folder *folder;        /* begun; the loop takes over its resumed checkpoint */
    model *net;                /* its adapter is not written yet */
    const peft_adapter *start; /* the adapter that a fresh run starts from */
    batch_source *training;
    batch_source *validation; /* may be nullptr */
} training_setup;

typedef struct {
    run_progress progress;
    double saved_eval_loss; /* of the adapter that was written */
    int64_t tokens;         /* trained by this process, in so many seconds */
    double seconds;
} training_summary;

/* After Ctrl-C it writes a checkpoint and fails, saying how to resume. */
status train_loop(const training_setup *setup, training_summary *out, error *err);

#endif
