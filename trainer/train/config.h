/* A run's settings, from a YAML file and the command line. Fields carry Axolotl's key names and
 * meanings; the table in config_keys.c gives each one's default, range and description. Unless it
 * has a default, a field that was not set is zero. */
#ifndef VULKORA_TRAIN_CONFIG_H
#define VULKORA_TRAIN_CONFIG_H

#include "base/arena.h"
#include "base/error.h"
#include "formats/data_settings.h"

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

typedef enum {
    CONFIG_QLORA,
    CONFIG_LORA,
} config_adapter;

typedef enum {
    CONFIG_ADAMW,
    CONFIG_SGD,
} config_optimizer;

typedef enum {
    CONFIG_COSINE,
    CONFIG_LINEAR,
    CONFIG_CONSTANT, /* takes no warm-up: config_warmup_steps gives 0 */
    CONFIG_CONSTANT_WITH_WARMUP,
} config_scheduler;

typedef enum {
    CONFIG_MIXED,
    CONFIG_F32,
    CONFIG_BF16,
} config_precision;

typedef enum {
    CONFIG_EVERY_EPOCH,
    CONFIG_BY_STEPS,
    CONFIG_ONLY_AT_END,
} config_strategy;

constexpr int CONFIG_MAX_KEYS = 96;

typedef struct {
    const char *base_model, *revision_of_model;
    config_adapter adapter;
    bool load_in_4bit; /* once loaded, true exactly with CONFIG_QLORA */
    bool load_in_8bit; /* once loaded, only with CONFIG_LORA */

    int lora_r;
    double lora_alpha, lora_dropout;
    text_list lora_target_modules; /* plain names; empty by default with lora_target_linear */
    bool lora_target_linear;       /* all projections, besides those named */
    const char *lora_model_dir;
    bool peft_use_rslora;

    data_settings data;

    double learning_rate;
    config_optimizer optimizer;
    double adam_beta1, adam_beta2, adam_epsilon, weight_decay;
    double max_grad_norm; /* 0: no clipping */
    config_scheduler lr_scheduler;
    double cosine_min_lr_ratio;
    int warmup_steps; /* read these two through config_warmup_steps */
    double warmup_ratio;
    double num_epochs;
    int max_steps; /* 0: from num_epochs; else it wins, over as many epochs as it takes */
    uint64_t seed;

    const char *output_dir;
    bool overwrite_output_dir;
    /* Read these six through config_eval_interval and config_save_interval. */
    double eval_steps, save_steps;
    int evals_per_epoch, saves_per_epoch;
    config_strategy eval_strategy, save_strategy;
    double save_minutes;
    int save_total_limit;        /* at least 1 */
    bool load_best_model_at_end; /* once loaded, also true with early stopping */
    int early_stopping_patience; /* in evaluations; 0: never stop early */
    const char *resume_from_checkpoint;
    bool auto_resume_from_checkpoints;
    bool use_tensorboard;

    const char *device;      /* "auto" by default; whoever opens the device checks the name */
    const char *kernel_tier; /* likewise */
    config_precision precision;
    uint64_t device_memory; /* in bytes; 0: what the device has */
    int threads;            /* 0: as many as the machine gives */

    /* For config*.c alone. */
    arena pool;
    unsigned char origins[CONFIG_MAX_KEYS];
} train_config;

/* Reads the file at `path`, which must name a base_model, then applies the overrides: `arguments`
 * holds `--key VALUE`, `--key=VALUE`, `--flag` and `--no-flag`, and nothing else. With a nullptr
 * path the overrides apply to the defaults. A fault in the arguments is ERR_USAGE. Logs its
 * notices, such as the list of keys that have no effect. On failure `out` is empty.
 *
 * Paths are ready to open from the working directory. The config owns its text, and the caller may
 * change fields (to what it derived from the data, say) before writing it. */
status config_load(const char *path, int argument_count, char *const *arguments, train_config *out,
                   error *err);
void config_free(train_config *config);

/* Whether the file or the command line gave the top-level key a value. */
bool config_is_set(const train_config *config, const char *key);

int64_t config_warmup_steps(const train_config *config, int64_t total_steps);

/* The steps between evaluations, and between checkpoints. 0 means at the end only. */
int64_t config_eval_interval(const train_config *config, int64_t steps_per_epoch,
                             int64_t total_steps);
int64_t config_save_interval(const train_config *config, int64_t steps_per_epoch,
                             int64_t total_steps);

/* Every key that has a value, with local paths made absolute. nullptr when memory runs out. */
json_t *config_to_json(const train_config *config);

/* The same, as YAML that loads again from any folder. */
status config_write(const train_config *config, const char *path, error *err);

/* Whether changing the top-level key would change what this config trains, beyond rounding. */
bool config_affects_result(const train_config *config, const char *key);

/* For resuming: fails, naming them, if keys that affect the result differ from `saved`, which came
 * from config_to_json. */
status config_check_unchanged(const train_config *config, const json_t *saved, error *err);

/* The top-level keys as options, for --help; and every key as Markdown, for docs/config.md. */
void config_print_options(FILE *stream);
void config_print_reference(FILE *stream);

#endif
