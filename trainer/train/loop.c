#include "train/loop.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"
#include "train/metrics.h"
#include "train/schedule.h"
#include "train/step.h"

#include <math.h>

constexpr int SKIPPED_IN_A_ROW_LIMIT = 3;

typedef struct {
    training_setup setup;
    stepper steps;
    int64_t total_steps, eval_interval, save_interval, first_step;
    training_summary *summary;
    run_progress *progress; /* the summary's */
    peft_adapter best;
    metrics_log metrics;
    double start_time, last_save_time;
    int64_t timed_step; /* of the last checkpoint, if only the clock asked for it; else 0 */
} loop;

static bool has_moments(const loop *self)
{
    return self->setup.config->optimizer == CONFIG_ADAMW;
}

static status restore(loop *self, checkpoint *saved, error *err)
{
    model *net = self->setup.net;
    backend *device = model_backend(net);
    *self->progress = saved->progress;
    self->best = saved->best;
    saved->best = (peft_adapter){};
    TRY(model_write_adapter(net, STATE_VALUES, &saved->values, 0, err));
    if (has_moments(self)) {
        TRY(model_write_adapter(net, STATE_FIRST_MOMENT, &saved->first_moment, 0, err));
        TRY(model_write_adapter(net, STATE_SECOND_MOMENT, &saved->second_moment, 0, err));
    }
    if (!device->calls->restore_state || saved->backend_state.size == 0)
        return OK;
    return device->calls->restore_state(device, saved->backend_state.data,
                                        saved->backend_state.size, err);
}

static status collect_state(loop *self, checkpoint *out, error *err)
{
    model *net = self->setup.net;
    backend *device = model_backend(net);
    if (device->calls->save_state)
        TRY(device->calls->save_state(device, &out->backend_state, err));
    TRY(model_read_adapter(net, STATE_VALUES, &out->values, err));
    if (!has_moments(self))
        return OK;
    TRY(model_read_adapter(net, STATE_FIRST_MOMENT, &out->first_moment, err));
    return model_read_adapter(net, STATE_SECOND_MOMENT, &out->second_moment, err);
}

/* A checkpoint that only the clock asked for lasts until the next, and pushes out no other. */
static status remove_older_checkpoints(loop *self, bool timed, error *err)
{
    const char *folder = self->setup.folder->path;
    if (self->timed_step > 0) {
        file_path path;
        TRY(checkpoint_path(folder, self->timed_step, &path, err));
        TRY(path_remove(path.text, err));
    }
    self->timed_step = timed ? self->progress->step : 0;
    return timed ? OK
                 : checkpoint_prune(folder, self->progress->step,
                                    self->setup.config->save_total_limit, err);
}

static status save_checkpoint(loop *self, bool timed, error *err)
{
    const char *folder = self->setup.folder->path;
    checkpoint state = {.progress = *self->progress, .plan = model_graph(self->setup.net)->plan};
    status st = collect_state(self, &state, err);
    if (st == OK) {
        checkpoint with_borrowed = state;
        with_borrowed.best = self->best;
        with_borrowed.metrics = self->metrics.lines;
        st = checkpoint_write(&with_borrowed, self->setup.record, folder, err);
    }
    checkpoint_free(&state);
    TRY(st);
    self->last_save_time = clock_seconds();
    return remove_older_checkpoints(self, timed, err);
}

static status evaluate(loop *self, error *err)
{
    run_progress *p = self->progress;
    TRY(step_evaluate(self->setup.net, self->setup.validation, &p->last_eval_loss, err));
    log_note("step %lld: validation loss %.4f", (long long)p->step, p->last_eval_loss);
    if (p->step == 0) {
        p->first_eval_loss = p->last_eval_loss;
        return OK;
    }
    if (!isfinite(p->last_eval_loss) || p->last_eval_loss >= p->best_eval_loss) {
        p->evaluations_since_best++;
        return OK;
    }
    p->best_eval_loss = p->last_eval_loss;
    p->best_step = p->step;
    p->evaluations_since_best = 0;
    if (!self->setup.config->load_best_model_at_end)
        return OK;
    peft_free(&self->best);
    return model_read_adapter(self->setup.net, STATE_VALUES, &self->best, err);
}

static status report_divergence(const loop *self, error *err)
{
    const run_progress *p = self->progress;
    return error_set(err, ERR_NUMERIC,
                     "training diverged: by step %lld, %lld gradient(s) were not finite, and no "
                     "adapter was written; lower learning_rate, and check the model's weights",
                     (long long)p->step, (long long)(p->step - p->updates));
}

static void count_update(loop *self, const step_metrics *done)
{
    run_progress *p = self->progress;
    p->step = done->step;
    self->summary->tokens += done->tokens;
    self->summary->seconds += done->seconds;
    if (isfinite(done->grad_norm)) {
        p->updates++;
        p->skipped_in_a_row = 0;
    } else {
        p->skipped_in_a_row++;
        log_warning("step %lld: the gradient is not finite, so the adapter was left as it was",
                    (long long)p->step);
    }
}

static void show_progress(const loop *self, const step_metrics *done)
{
    const double pace =
        (clock_seconds() - self->start_time) / (double)(done->step - self->first_step);
    log_progress(done->step == self->total_steps,
                 "step %lld/%lld  loss %.4f  %.0f tokens/s  %s left", (long long)done->step,
                 (long long)self->total_steps, done->loss,
                 (double)self->summary->tokens / self->summary->seconds,
                 format_duration(pace * (double)(self->total_steps - done->step)).text);
}

static bool is_due(int64_t step, int64_t interval)
{
    return interval > 0 && step % interval == 0;
}

static bool is_time_to_save(const loop *self)
{
    const train_config *config = self->setup.config;
    return config->save_strategy != CONFIG_ONLY_AT_END && config->save_minutes > 0 &&
           clock_seconds() - self->last_save_time >= 60 * config->save_minutes;
}

static status take_step(loop *self, error *err)
{
    const train_config *config = self->setup.config;
    run_progress *p = self->progress;
    step_metrics done = {.step = p->step + 1};
    const bool last = done.step == self->total_steps,
               scheduled = is_due(done.step, self->save_interval);
    const bool saves = scheduled || (!last && is_time_to_save(self));
    done.evaluated = self->setup.validation && (last || is_due(done.step, self->eval_interval));
    done.epoch = (double)done.step / (double)self->setup.training->steps_per_epoch;
    done.learning_rate = schedule_learning_rate(config, p->step, self->total_steps);

    const update_rule rule = schedule_update_rule(config, done.learning_rate, p->updates);
    const bool pauses = last || saves || done.evaluated || interrupt_requested();
    const double start = clock_seconds();
    step_outcome outcome;
    TRY(step_train(&self->steps, p->step, &rule, !pauses, &outcome, err));
    done.seconds = clock_seconds() - start;
    done.loss = outcome.loss;
    done.grad_norm = outcome.gradient_norm;
    done.tokens = outcome.data.tokens;
    count_update(self, &done);
    show_progress(self, &done);

    if (done.evaluated)
        TRY(evaluate(self, err));
    done.eval_loss = p->last_eval_loss;
    TRY(metrics_add(&self->metrics, &done, err));
    if (p->skipped_in_a_row >= SKIPPED_IN_A_ROW_LIMIT)
        return report_divergence(self, err);

    const bool stops = !last && interrupt_requested() && !self->steps.has_queued;
    if (saves || stops)
        TRY(save_checkpoint(self, !scheduled, err));
    if (stops)
        return error_set(err, ERR_INPUT,
                         "interrupted; step %lld is saved in %s. To go on, run the same command "
                         "with --auto-resume-from-checkpoints",
                         (long long)p->step, self->setup.folder->path);
    return OK;
}

static bool stops_early(const loop *self)
{
    const int patience = self->setup.config->early_stopping_patience;
    return patience > 0 && self->progress->evaluations_since_best >= patience;
}

static status save_adapter(loop *self, error *err)
{
    const run_progress *p = self->progress;
    if (self->best.module_count > 0) {
        log_note("Keeping the adapter of step %lld, which had the lowest validation loss",
                 (long long)p->best_step);
        self->summary->saved_eval_loss = p->best_eval_loss;
    } else {
        if (2 * p->updates <= p->step || (self->setup.validation && !isfinite(p->last_eval_loss)))
            return report_divergence(self, err);
        self->summary->saved_eval_loss = p->last_eval_loss;
        TRY(model_read_adapter(self->setup.net, STATE_VALUES, &self->best, err));
    }
    /* A checkpoint's copy lists its targets in its own way; the run's description is the one. */
    peft_adapter final = *self->setup.start;
    final.modules = self->best.modules;
    return peft_write(self->setup.folder->path, &final, err);
}

static status start(loop *self, error *err)
{
    const training_setup *setup = &self->setup;
    const int pass_rows = model_graph(setup->net)->plan.pass_rows;
    TRY(setup->training->reserve(setup->training, pass_rows, err));
    if (setup->validation)
        TRY(setup->validation->reserve(setup->validation, pass_rows, err));

    checkpoint *saved = &setup->folder->resumed;
    const bool resumed = setup->folder->start == RUN_RESUMED;
    TRY(metrics_open(setup->folder->path, resumed ? buffer_text(&saved->metrics) : "",
                     setup->config->use_tensorboard, &self->metrics, err));
    if (resumed) {
        const status st = restore(self, saved, err);
        checkpoint_free(saved);
        return st;
    }
    TRY(model_write_adapter(setup->net, STATE_VALUES, setup->start, setup->config->seed, err));
    return setup->validation ? evaluate(self, err) : OK;
}

static status run(loop *self, error *err)
{
    self->first_step = self->progress->step;
    self->start_time = self->last_save_time = clock_seconds();
    while (self->progress->step < self->total_steps && !stops_early(self))
        TRY(take_step(self, err));
    if (self->progress->step < self->total_steps)
        log_note("Stopping early: the validation loss has not improved for %d evaluation(s)",
                 self->progress->evaluations_since_best);
    return save_adapter(self, err);
}

status train_loop(const training_setup *setup, training_summary *out, error *err)
{
    *out = (training_summary){
        .progress = {.first_eval_loss = NAN, .last_eval_loss = NAN, .best_eval_loss = NAN}};
    const train_config *config = setup->config;
    const int64_t per_epoch = setup->training->steps_per_epoch;
    const int64_t total = schedule_total_steps(config, per_epoch);
    loop self = {.setup = *setup,
                 .steps = {.net = setup->net, .source = setup->training, .seed = config->seed},
                 .total_steps = total,
                 .eval_interval = config_eval_interval(config, per_epoch, total),
                 .save_interval = config_save_interval(config, per_epoch, total),
                 .summary = out,
                 .progress = &out->progress};
    status st = start(&self, err);
    if (st == OK) {
        interrupts_defer();
        st = run(&self, err);
        interrupts_restore();
    }
    metrics_close(&self.metrics);
    peft_free(&self.best);
    return st;
}
