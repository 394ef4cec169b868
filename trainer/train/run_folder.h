/* A run's claim on its output_dir, and where the run starts from. */
#ifndef VULKORA_TRAIN_RUN_FOLDER_H
#define VULKORA_TRAIN_RUN_FOLDER_H

#include "base/file.h"
#include "train/checkpoint.h"

#define RESOLVED_CONFIG_FILE "resolved_config.yaml"
#define REPORT_FILE "report.html"
#define PREDICTIONS_FILE "predictions.jsonl"

typedef enum {
    RUN_FRESH,
    RUN_RESUMED,
    RUN_FINISHED, /* nothing is left to do */
} run_start;

typedef struct {
    const char *path;
    bool created; /* by this run, so it goes again if nothing is written */
    folder_lock lock;
    run_start start;
    checkpoint resumed; /* with RUN_RESUMED */
    run_record saved;   /* unless RUN_FRESH */
} run_folder;

/* Locks the folder and decides how the run starts; it changes nothing in it. Refuses to replace an
 * adapter or checkpoints unasked. Close it whatever the status. */
status run_folder_open(const train_config *config, run_folder *out, error *err);
void run_folder_close(run_folder *self);

/* Once all else is ready: clears away an earlier run's files, checks that there is room for the
 * adapter and its checkpoints, and writes the record and the resolved config. */
status run_folder_begin(const run_folder *self, const train_config *config,
                        const run_record *record, size_t parameters, error *err);

#endif
