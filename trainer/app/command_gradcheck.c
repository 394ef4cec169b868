/* `gradcheck`: the reference against central differences, then each back end against it. */
#include "app/commands.h"
#include "app/job.h"
#include "app/sample_models.h"
#include "base/log.h"
#include "base/numbers.h"
#include "kernels/cpu_backend.h"
#include "reference/reference_backend.h"
#include "train/gradcheck.h"

constexpr int CHECKED_TOKENS = 64; /* of a user's example: the reference is slow */

typedef struct {
    job *task;
    bool users_model;
    gradient_problem problem;
    gradient_result want;
    int checks, failures;
} checker;

static void report(checker *self, const char *subject, worst_tensor worst, double bound)
{
    const bool passed = worst.error <= bound;
    self->checks++;
    self->failures += !passed;
    printf("%-6s%s\n      error %.2e, bound %.0e, in %s\n", passed ? "ok" : "FAIL", subject,
           worst.error, bound, worst.tensor);
    fflush(stdout);
}

static status pose_problem(job *task, gradient_problem *out, error *err)
{
    if (!task->config.lora_model_dir)
        TRY(adapter_randomize(&task->adapter, task->config.seed, err));
    batch_source *source = dataset_batches(task->data, SET_TRAIN);
    const int rows = (int)source->largest_step;
    *out = (gradient_problem){task->spec, {.pass_rows = rows, .head_rows = rows}, source};
    return OK;
}

static status open_sample(job *task, sample_model which, int length, error *err)
{
    train_config *config = &task->config;
    if (!config_is_set(config, "lora_target_modules"))
        config->lora_target_linear = true;
    if (!config_is_set(config, "lora_dropout"))
        config->lora_dropout = 0.1;
    if (!config_is_set(config, "sequence_len"))
        config->data.sequence_len = length;
    if (!config_is_set(config, "micro_batch_size"))
        config->data.micro_batch_size = 2;
    TRY(sample_model_shape(which, 2, &task->shape, err));
    TRY(job_describe_adapter(task, err));
    TRY(job_invent_data(task, err));
    return job_open_weights(task, WEIGHTS_RANDOM, err);
}

/* Leaves as the job's data a stretch of its first example, around the first trained token. */
static status keep_one_excerpt(job *task, error *err)
{
    token_example example;
    TRY(dataset_example(task->data, SET_TRAIN, 0, &example, err));
    int trained = 1;
    while (example.labels[trained] == NO_LOSS)
        trained++;
    const int first = MAX(0, trained - CHECKED_TOKENS / 2);
    example = (token_example){MIN(example.length - first, CHECKED_TOKENS),
                              example.input_ids + first, example.labels + first};
    static const data_settings one = {.micro_batch_size = 1, .gradient_accumulation_steps = 1};
    const dataset_request request = {.settings = &one, .vocabulary_size = task->shape.vocabulary};
    dataset *whole = task->data;
    const status st = dataset_from_tokens(&request, &example, 1, &task->data, err);
    dataset_close(whole);
    return st;
}

static status open_users_model(job *task, error *err)
{
    TRY(job_read_model(task, err));
    TRY(job_prepare_data(task, false, err));
    TRY(keep_one_excerpt(task, err));
    return job_open_weights(task, WEIGHTS_REAL, err);
}

static status check_differences(checker *self, job *tiny, error *err)
{
    gradient_problem problem;
    backend *reference;
    worst_tensor worst;
    tiny->config.lora_r = 1;
    TRY(open_sample(tiny, SAMPLE_TINY, 6, err));
    TRY(pose_problem(tiny, &problem, err));
    TRY(reference_backend_open(&reference, err));
    TRY(gradient_check_differences(&problem, reference, &worst, err));
    report(self, "The reference against central differences, on a tiny model", worst,
           BOUND_DIFFERENCES);
    return OK;
}

/* A device that fails to run is a failed check, and the others go on. */
static void check_backend(checker *self, const device_choice *choice)
{
    backend *device;
    gradient_result got = {};
    error err;
    char subject[sizeof device->description];
    status st = device_open(choice, false, &device, &err);
    if (st == OK) {
        memcpy(subject, device->description, sizeof subject);
        st = gradient_compute(&self->problem, device, &got, &err);
    }
    if (st == OK) {
        report(self, subject, gradient_compare(&got, &self->want),
               choice->precision == CONFIG_F32 ? BOUND_F32 : BOUND_MIXED);
    } else {
        self->checks++;
        self->failures++;
        printf("FAIL  %s\n", err.message);
    }
    peft_free(&got.gradient);
}

static void check_precisions(checker *self, device_choice choice)
{
    const train_config *config = &self->task->config;
    check_backend(self, &choice);
    const bool has_f32 = choice.kind == DEVICE_CPU || choice.tier == VULKAN_TIER_PLAIN;
    choice.precision = CONFIG_F32;
    if (has_f32 && !config_is_set(config, "precision"))
        check_backend(self, &choice);
}

static void check_cpu(checker *self, device_choice choice)
{
    const char *sets[INSTRUCTION_SET_LIMIT], *only = choice.instruction_set;
    choice.kind = DEVICE_CPU;
    for (int i = 0, count = cpu_instruction_sets(sets); i < count; i++) {
        choice.instruction_set = sets[i];
        if (!only || only == sets[i])
            check_precisions(self, choice);
    }
}

static void check_vulkan(checker *self, device_choice choice, const vulkan_device_info *info)
{
    const vulkan_tier only = choice.tier;
    choice.kind = DEVICE_VULKAN;
    for (choice.tier = VULKAN_TIER_PLAIN; choice.tier < VULKAN_TIER_COUNT; choice.tier++) {
        const bool has_precision =
            choice.precision == CONFIG_MIXED ||
            (choice.precision == CONFIG_F32) == (choice.tier == VULKAN_TIER_PLAIN);
        if (only == VULKAN_TIER_AUTO ? info->tiers[choice.tier] && has_precision
                                     : choice.tier == only)
            check_precisions(self, choice);
    }
}

/* Every tier of the chosen device; with nothing chosen, of every device. */
static void check_backends(checker *self)
{
    const train_config *config = &self->task->config;
    device_choice choice = self->task->choice;
    const bool all = !self->users_model && !config_is_set(config, "device") &&
                     !config_is_set(config, "kernel_tier") && choice.precision != CONFIG_BF16;
    if (all || choice.kind == DEVICE_CPU)
        check_cpu(self, choice);
    vulkan_device_info devices[VULKAN_DEVICE_LIMIT];
    const int chosen = choice.kind == DEVICE_VULKAN ? choice.index : -1;
    const int count = all || chosen >= 0 ? vulkan_list_devices(devices) : 0;
    for (choice.index = 0; choice.index < count; choice.index++)
        if (all || choice.index == chosen)
            check_vulkan(self, choice, &devices[choice.index]);
}

static status run(checker *self, error *err)
{
    job *tiny;
    status st = job_open(nullptr, &(arguments){}, &tiny, err);
    if (st == OK)
        st = check_differences(self, tiny, err);
    job_close(tiny);
    TRY(st);

    job *task = self->task;
    TRY(self->users_model ? open_users_model(task, err) : open_sample(task, SAMPLE_SMALL, 83, err));
    TRY(pose_problem(task, &self->problem, err));
    log_note("Computing the reference gradient of %s, on %d tokens",
             self->users_model ? task->config.base_model : sample_model_name(SAMPLE_SMALL),
             self->problem.plan.pass_rows);
    backend *reference;
    TRY(reference_backend_open(&reference, err));
    TRY(gradient_compute(&self->problem, reference, &self->want, err));
    check_backends(self);
    if (self->failures > 0)
        return error_set(err, ERR_NUMERIC,
                         "%d of %d checks failed; train with a device, kernel_tier and precision "
                         "that passed",
                         self->failures, self->checks);
    printf("All %d checks passed\n", self->checks);
    return OK;
}

status command_gradcheck(int count, char **words, error *err)
{
    arguments given;
    const command_syntax syntax = {"CONFIG", .operand_is_optional = true,
                                   .takes_config_keys = true};
    TRY(arguments_parse(&syntax, count, words, &given, err));
    checker self = {};
    status st = job_open(given.operand, &given, &self.task, err);
    if (st == OK) {
        self.users_model = self.task->config.base_model != nullptr;
        st = run(&self, err);
    }
    peft_free(&self.want.gradient);
    job_close(self.task);
    return st;
}
