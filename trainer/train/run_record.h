/* run.json: what a run, or one of its checkpoints, was trained on and how it is to be served. */
#ifndef VULKORA_TRAIN_RUN_RECORD_H
#define VULKORA_TRAIN_RUN_RECORD_H

#include "model/weight_store.h"
#include "train/config.h"

#include <time.h>

#define RUN_RECORD_FILE "run.json"

constexpr int RUN_FORMAT_VERSION = 1; /* of the record and of checkpoints */

typedef struct {
    uint64_t weights, training, validation; /* fingerprints */
    time_t started;                         /* some templates write the date into prompts */
    bool quantized;
    bool plain_text; /* no row went through a chat template */
    stop_tokens stops;
    const char *chat_template; /* the source of one that replaced the model's own, or nullptr */
    const char *bos_token, *eos_token; /* likewise */
    json_t *config;                    /* from config_to_json */
    json_t *source;                    /* owns the above, once read */
} run_record;

status run_record_write(const run_record *self, const char *folder, error *err);

/* A folder without a record gives OK and a nullptr `out->source`. */
status run_record_read(const char *folder, run_record *out, error *err);
void run_record_free(run_record *self);

/* What the run did to its base. */
base_rounding run_record_rounding(const run_record *self);

/* Fails, naming what changed, unless `now` has the weights and the data of `saved`. */
status run_record_check_unchanged(const run_record *saved, const run_record *now, error *err);

/* For using the adapter in `folder` on weights with this fingerprint. A zeroed record is silent. */
void run_record_warn_if_other_base(const run_record *self, uint64_t weights, const char *folder);

#endif
