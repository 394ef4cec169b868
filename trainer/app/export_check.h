/* An export's check of itself: it is loaded again, and scored beside the adapter. */
#ifndef VULKORA_APP_EXPORT_CHECK_H
#define VULKORA_APP_EXPORT_CHECK_H

#include "app/job.h"
#include "app/tuned_model.h"

typedef enum {
    ROWS_HELD_OUT,
    ROWS_TRAINING,
    ROWS_RANDOM, /* the run's data is not at hand, so the losses say nothing of the tuning */
} checked_rows;

typedef struct {
    job *task; /* holds the rows */
    checked_rows rows;
    set_counts counts;
    double base, tuned, exported; /* mean losses */
} export_check;

/* Chooses the rows. Close it whatever the status. */
status export_check_open(const tuned_model *tuned, int threads, export_check *out, error *err);
void export_check_close(export_check *self);

/* Scores `weights` without and with `adapter`, which may be nullptr. `without` may be too. */
status export_check_score(export_check *self, const weight_store *weights,
                          const peft_adapter *adapter, double *without, double *with, error *err);

/* The share of the adapter's gain that the export keeps; NaN where there is no gain to keep. */
double export_check_kept(const export_check *self);
bool export_check_lost_much(const export_check *self);

/* The losses, as a sentence. */
void export_check_describe(const export_check *self, bool has_adapter, buffer *out);

#endif
