/* `bench train`: whole optimizer steps, through the code that `train` uses. */
#include "app/commands.h"
#include "app/op_profile.h"
#include "app/speeds.h"
#include "app/step_counts.h"
#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"
#include "train/schedule.h"
#include "train/step.h"

#include <math.h>

constexpr int DEFAULT_LENGTH = 512;
constexpr int DEFAULT_STEPS = 3;

typedef struct {
    job *task;
    bool as_json, plan_only, profile;
    json_t *result;
    /* Of the timed steps. */
    int64_t steps, tokens;
    double seconds;
    step_outcome last;
    vulkan_counters before, after;
} train_bench;

static status plan(train_bench *self, const char *name, error *err)
{
    job *task = self->task;
    train_config *config = &task->config;
    config->base_model = name;
    TRY(job_read_model(task, err));
    if (config->data.datasets.count > 0) {
        TRY(job_prepare_data(task, false, err));
    } else {
        if (config->data.sequence_len == 0)
            config->data.sequence_len = DEFAULT_LENGTH;
        config->data.share_prefixes = false;
        TRY(job_invent_data(task, err));
    }
    const bool real = !self->plan_only && job_has_model_files(task);
    TRY(job_open_weights(task, real ? WEIGHTS_REAL : WEIGHTS_RANDOM, err));
    TRY(job_plan(task, self->plan_only, nullptr, err));

    json_t *counts;
    TRY(step_counts_measure(task, &counts, err));
    const pass_plan *chosen = &task->plan.plan;
    self->result =
        json_pack("{sn sI sI ss s{si si si si sb} so}", "tokens_per_second", "device_bytes",
                  (json_int_t)task->plan.memory.device_bytes, "host_bytes",
                  (json_int_t)task->plan.memory.host_bytes, "device", task->device->description,
                  "plan", "pass_rows", chosen->pass_rows, "head_rows", chosen->head_rows,
                  "recomputed_layers", chosen->recomputed_layers, "mlp_rows", chosen->mlp_rows,
                  "offload", chosen->offload, "step", counts);
    return self->result ? OK : error_memory(err, "writing the result");
}

static vulkan_counters read_counters(const job *task)
{
    return task->choice.kind == DEVICE_VULKAN ? vulkan_read_counters(task->device)
                                              : (vulkan_counters){};
}

/* Vulkan warms up for two steps: B starts as zeros, so only the second finds every f16 scale.
 * No work is queued across the start or the end of the timing. */
static status time_steps(train_bench *self, error *err)
{
    job *task = self->task;
    const train_config *config = &task->config;
    stepper steps = {task->net, dataset_batches(task->data, SET_TRAIN), .seed = config->seed};
    self->steps = config->max_steps > 0 ? config->max_steps : DEFAULT_STEPS;
    TRY(steps.source->reserve(steps.source, task->plan.plan.pass_rows, err));
    double start = 0;
    const int64_t first = task->choice.kind == DEVICE_VULKAN ? 2 : 1, end = first + self->steps;
    for (int64_t step = 0; step < end; step++) {
        if (step == first) {
            self->before = read_counters(task);
            self->tokens = 0;
            start = clock_seconds();
        }
        const update_rule rule = schedule_update_rule(config, config->learning_rate, step);
        TRY(step_train(&steps, step, &rule, step >= first && step + 1 < end, &self->last, err));
        self->tokens += self->last.data.tokens;
        if (!(self->last.gradient_norm > 0 && isfinite(self->last.gradient_norm)))
            return error_set(err, ERR_NUMERIC,
                             "the gradient's norm is %g, so a timing would mean nothing; run "
                             "`vulkora gradcheck`",
                             self->last.gradient_norm);
        log_progress(false, "step %lld of %lld", (long long)step + 1, (long long)end);
    }
    self->seconds = clock_seconds() - start;
    self->after = read_counters(task);
    return OK;
}

static void add_vulkan_figures(train_bench *self)
{
    const vulkan_counters *a = &self->after, *b = &self->before;
    json_t *step = json_object_get(self->result, "step");
    const double steps = (double)self->steps;
    json_object_update_new(
        step,
        json_pack("{sf sf sf sf}", "submissions", (double)(a->submissions - b->submissions) / steps,
                  "host_waits", (double)(a->host_waits - b->host_waits) / steps, "repeats",
                  (double)(a->repeats - b->repeats) / steps, "recording_seconds",
                  (a->recording_seconds - b->recording_seconds) / steps));
    json_object_set_new(self->result, "allocated_device_bytes",
                        json_integer((json_int_t)a->device_bytes));
}

static status measure(train_bench *self, error *err)
{
    job *task = self->task;
    const double start = clock_seconds();
    TRY(job_load(task, err));
    TRY(model_write_adapter(task->net, STATE_VALUES, &task->adapter, task->config.seed, err));
    const double load_seconds = clock_seconds() - start;
    TRY(time_steps(self, err));
    const double step_seconds = self->seconds / (double)self->steps;
    json_object_update_new(
        self->result,
        json_pack("{sf sI sI sf so sf sf sI}", "tokens_per_second",
                  (double)self->tokens / self->seconds, "steps", (json_int_t)self->steps, "tokens",
                  (json_int_t)self->tokens, "seconds_per_step", step_seconds, "loss",
                  json_from_number(self->last.loss), "grad_norm", self->last.gradient_norm,
                  "load_seconds", load_seconds, "peak_resident_bytes",
                  (json_int_t)system_peak_resident_bytes()));
    if (task->choice.kind == DEVICE_VULKAN)
        add_vulkan_figures(self);
    speeds_record(task, step_seconds);
    if (!self->profile)
        return OK;
    json_t *profile;
    TRY(op_profile_measure(task->net, dataset_counts(task->data, SET_TRAIN).longest, 1, &profile,
                           err));
    json_object_set_new(self->result, "profile", profile);
    return OK;
}

static void print_result(const train_bench *self)
{
    buffer plan = {};
    planner_describe(&self->task->plan, &plan);
    printf("Device:       %s\nMemory:       %s\n", self->task->device->description,
           buffer_text(&plan));
    buffer_free(&plan);
    step_counts_print(json_object_get(self->result, "step"));
    if (self->plan_only)
        return;
    printf("Speed:        %.1f tokens/s, over %lld step(s) of %.3f s\n",
           (double)self->tokens / self->seconds, (long long)self->steps,
           self->seconds / (double)self->steps);
    printf("Last step:    loss %.4f, gradient norm %.4g\nHost memory:  %s at most\n",
           self->last.loss, self->last.gradient_norm,
           format_bytes(system_peak_resident_bytes()).text);
    if (self->profile) {
        putchar('\n');
        op_profile_print(json_object_get(self->result, "profile"), nullptr);
    }
}

status command_bench_train(int count, char **words, error *err)
{
    train_bench self = {};
    const option options[] = {{"json", .flag = &self.as_json},
                              {"plan-only", .flag = &self.plan_only},
                              {"profile", .flag = &self.profile}};
    const command_syntax syntax = {"MODEL", false, true, options, COUNT_OF(options)};
    arguments given;
    TRY(arguments_parse(&syntax, count, words, &given, err));
    if (self.plan_only && self.profile)
        return error_set(err, ERR_USAGE, "--profile runs the model, which --plan-only does not");
    status st = job_open(nullptr, &given, &self.task, err);
    if (st == OK)
        st = plan(&self, given.operand, err);
    if (st == OK && !self.plan_only)
        st = measure(&self, err);
    if (st == OK && self.as_json)
        st = print_json_result(json_incref(self.result), err);
    else if (st == OK)
        print_result(&self);
    json_decref(self.result);
    job_close(self.task);
    return st;
}
