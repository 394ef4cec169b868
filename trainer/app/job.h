/* What a config describes, brought up in stages from the cheapest to the dearest, so that each
 * fault is found before time is spent. A command calls the stages that it needs, in this order. */
#ifndef VULKORA_APP_JOB_H
#define VULKORA_APP_JOB_H

#include "app/arguments.h"
#include "app/device.h"
#include "datasets/dataset.h"
#include "model/model.h"
#include "model/planner.h"

typedef struct {
    train_config config;
    time_t started; /* the date that templates write: now, unless an earlier run goes on */
    device_choice choice;
    model_source source; /* zeroed for a bare config.json */
    architecture shape;
    peft_adapter adapter; /* that training starts from; it has values only with lora_model_dir */
    dataset *data;
    weight_store *weights;
    model_spec spec;
    backend *device; /* the job's until job_load, and then the model's */
    measured_plan plan;
    model *net;
} job;

/* Loads the config at `path` (nullptr: the defaults) with the overrides, and chooses the device.
 * Close the job whatever the status of this or any later stage. */
status job_open(const char *path, const arguments *given, job **out, error *err);
void job_close(job *self);

/* Fetches base_model's small files, reads its shape and describes the adapter. */
status job_read_model(job *self, error *err);
/* The second half of that, for a caller that has filled in `shape` itself. */
status job_describe_adapter(job *self, error *err);

/* False for a bare config.json. */
bool job_has_model_files(const job *self);

status job_prepare_data(job *self, bool skip_bad_rows, error *err);
/* The same, with the tokenizer and the template of a model that the job has not opened. */
status job_prepare_data_for(job *self, model_files files, bool skip_bad_rows, error *err);
/* In its place: one step of seeded random examples of sequence_len tokens, all of them trained. */
status job_invent_data(job *self, error *err);

typedef enum {
    WEIGHTS_REAL,   /* downloads them if need be */
    WEIGHTS_RANDOM, /* in the type that config.json declares; a GGUF, being at hand, gives its own
                     */
} weights_choice;

base_rounding job_rounding(const job *self);
status job_open_weights(job *self, weights_choice choice, error *err);

/* Opens the device and plans memory for the data. `preferred`, if not nullptr, is kept where it
 * fits. With `plan_only` the job cannot be loaded. */
status job_plan(job *self, bool plan_only, const pass_plan *preferred, error *err);

/* Says which device and plan were chosen, and puts the frozen weights on the device. */
status job_load(job *self, error *err);
/* Gives the device's memory back. */
void job_unload(job *self);

#endif
