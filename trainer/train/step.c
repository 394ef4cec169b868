#include "train/step.h"

#include "base/log.h"
#include "base/random.h"

/* A back end settles its 16-bit scales in a few tries; this bound is for a faulty one. */
constexpr int REPEAT_LIMIT = 64;

static status queue_passes(model *net, batch_source *source, pass_kind kind, int64_t step,
                           uint64_t seed, step_summary *summary, error *err)
{
    TRY(source->begin_step(source, step, summary, err));
    TRY(model_begin_step(net, kind, err));
    const double loss_scale = 1 / (double)summary->targets;
    const uint64_t dropout_seed = hash_combine(seed, (uint64_t)step);
    for (const token_forest *pass; (pass = source->next_pass(source));)
        TRY(model_add_pass(net, pass, loss_scale, dropout_seed, err));
    return OK;
}

static status queue_training(stepper *self, int64_t step, error *err)
{
    self->has_queued = true;
    self->queued_step = step;
    return queue_passes(self->net, self->source, PASS_TRAIN, step, self->seed, &self->queued, err);
}

static status give_up(error *err)
{
    return error_set(err, ERR_NUMERIC,
                     "values keep leaving the range of 16-bit floats; set precision: f32");
}

status step_train(stepper *self, int64_t step, const update_rule *rule, bool look_ahead,
                  step_outcome *out, error *err)
{
    look_ahead = look_ahead && model_backend(self->net)->asynchronous;
    for (int attempt = 0; attempt < REPEAT_LIMIT; attempt++) {
        if (!self->has_queued || self->queued_step != step)
            TRY(queue_training(self, step, err));
        out->data = self->queued;
        self->has_queued = false;
        TRY(model_end_step(self->net, rule, err));
        /* The first step is the one most likely to repeat, which would waste the next. */
        if (look_ahead && attempt == 0 && step > 0)
            TRY(queue_training(self, step + 1, err));

        step_result result;
        TRY(model_wait(self->net, &result, err));
        out->loss = result.loss;
        out->gradient_norm = result.gradient_norm;
        if (!result.repeat)
            return OK;
    }
    return give_up(err);
}

static status evaluate_step(model *net, batch_source *source, int64_t step, step_outcome *out,
                            error *err)
{
    for (int attempt = 0; attempt < REPEAT_LIMIT; attempt++) {
        step_result result;
        TRY(queue_passes(net, source, PASS_EVALUATE, step, 0, &out->data, err));
        TRY(model_end_step(net, nullptr, err));
        TRY(model_wait(net, &result, err));
        out->loss = result.loss;
        if (!result.repeat)
            return OK;
    }
    return give_up(err);
}

status step_evaluate(model *net, batch_source *source, double *loss, error *err)
{
    double sum = 0, targets = 0;
    for (int64_t step = 0; step < source->steps_per_epoch; step++) {
        step_outcome outcome;
        TRY(evaluate_step(net, source, step, &outcome, err));
        sum += outcome.loss * (double)outcome.data.targets;
        targets += (double)outcome.data.targets;
        log_progress(false, "evaluating: %lld of %lld", (long long)step + 1,
                     (long long)source->steps_per_epoch);
    }
    *loss = sum / targets;
    return OK;
}
