#include "app/export_check.h"

#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "train/run_folder.h"
#include "train/step.h"

#include <math.h>

/* Enough to show a loss of a few percent, in a time that is small beside training's. */
constexpr int TOKEN_BUDGET = 4096;
constexpr int EXAMPLE_LIMIT = 64;
constexpr int RANDOM_TOKENS = 64;

/* A checkpoint's config is in its run's folder. */
static bool find_config(const tuned_model *tuned, file_path *out)
{
    for (int up = 0; tuned->record.source && up < 2; up++)
        if (path_format(out, &(error){}, "%s%s/" RESOLVED_CONFIG_FILE, tuned->adapter_path,
                        up ? "/.." : "") == OK &&
            path_is_file(out->text))
            return true;
    return false;
}

/* The run's own device may be on another machine. */
static status open_job(export_check *self, const tuned_model *tuned, const char *config,
                       const char *device, int threads, error *err)
{
    job_close(self->task);
    char key[] = "--device", choice[64], tier[] = "--kernel-tier=auto";
    char precision[] = "--precision=mixed", count[32];
    snprintf(choice, sizeof choice, "%s", device ? device : "auto");
    snprintf(count, sizeof count, "--threads=%d", threads);
    char *overrides[] = {key, choice, tier, count, precision};
    const char *trained = json_string_value(json_member(tuned->record.config, "precision"));
    const bool keeps_f32 = config && trained && strcmp(trained, "f32") == 0;
    TRY(job_open(config, &(arguments){nullptr, (int)COUNT_OF(overrides) - keeps_f32, overrides},
                 &self->task, err));
    self->task->shape = tuned->shape;
    self->task->choice.memory = 0;
    return OK;
}

static status copy_example(dataset *data, set_kind set, int64_t index, arena *pool,
                           token_example *out, error *err)
{
    TRY(dataset_example(data, set, index, out, err));
    const size_t bytes = (size_t)out->length * sizeof(int32_t);
    out->input_ids = (int32_t *)arena_copy_text(pool, (const char *)out->input_ids, bytes);
    out->labels = (int32_t *)arena_copy_text(pool, (const char *)out->labels, bytes);
    return out->input_ids && out->labels ? OK : error_memory(err, "choosing rows");
}

/* Replaces the job's data with a few rows, evenly spread. */
static status sample_rows(export_check *self, error *err)
{
    job *task = self->task;
    const set_kind set = dataset_batches(task->data, SET_VALIDATION) ? SET_VALIDATION : SET_TRAIN;
    const set_counts all = dataset_counts(task->data, set);
    const int64_t affordable = MAX(1, TOKEN_BUDGET * all.examples / all.tokens);
    const int64_t count = MIN(MIN(all.examples, affordable), EXAMPLE_LIMIT);
    self->rows = set == SET_VALIDATION ? ROWS_HELD_OUT : ROWS_TRAINING;
    token_example examples[EXAMPLE_LIMIT];
    arena pool = {};
    status st = OK;
    for (int64_t i = 0; st == OK && i < count; i++)
        st = copy_example(task->data, set, i * all.examples / count, &pool, &examples[i], err);
    dataset_close(task->data);
    task->data = nullptr;
    const dataset_request request = {.settings = &task->config.data,
                                     .vocabulary_size = task->shape.vocabulary};
    if (st == OK)
        st = dataset_from_tokens(&request, examples, (size_t)count, &task->data, err);
    arena_free(&pool);
    return st;
}

static status read_runs_rows(export_check *self, const tuned_model *tuned, error *err)
{
    job *task = self->task;
    task->started = tuned->record.started;
    TRY(job_prepare_data_for(task, model_source_files(&tuned->source), false, err));
    return sample_rows(self, err);
}

static status invent_rows(export_check *self, error *err)
{
    data_settings *settings = &self->task->config.data;
    settings->sequence_len = MIN(RANDOM_TOKENS, self->task->shape.context_limit);
    settings->micro_batch_size = settings->gradient_accumulation_steps = 1;
    self->rows = ROWS_RANDOM;
    return job_invent_data(self->task, err);
}

status export_check_open(const tuned_model *tuned, const char *device, int threads,
                         export_check *out, error *err)
{
    *out = (export_check){.base = NAN, .tuned = NAN, .exported = NAN};
    TRY(open_job(out, tuned, nullptr, device, threads, err));
    file_path config;
    error why = {"it has no " RESOLVED_CONFIG_FILE};
    if (!find_config(tuned, &config) ||
        open_job(out, tuned, config.text, device, threads, &why) != OK ||
        read_runs_rows(out, tuned, &why) != OK) {
        if (tuned->adapter_path)
            log_warning("the data of %s cannot be read (%s), so the export is checked on random "
                        "tokens, which cannot show how much of the tuning it keeps",
                        tuned->adapter_path, why.message);
        TRY(open_job(out, tuned, nullptr, device, threads, err));
        TRY(invent_rows(out, err));
    }
    out->counts = dataset_counts(out->task->data, SET_TRAIN);
    return OK;
}

void export_check_close(export_check *self)
{
    job_close(self->task);
    self->task = nullptr;
}

static status score(job *task, double *without, double *with, error *err)
{
    const peft_adapter *adapter = task->spec.adapter;
    batch_source *source = dataset_batches(task->data, SET_TRAIN);
    TRY(job_plan(task, false, nullptr, err));
    TRY(job_load_quietly(task, err));
    TRY(source->reserve(source, task->plan.plan.pass_rows, err));
    /* Until it is written the adapter is zero, which leaves the base model. */
    if (without && adapter)
        TRY(step_evaluate(task->net, source, without, err));
    if (adapter)
        TRY(model_write_adapter(task->net, STATE_VALUES, adapter, 0, err));
    TRY(step_evaluate(task->net, source, with, err));
    if (without && !adapter)
        *without = *with;
    return OK;
}

status export_check_score(export_check *self, const weight_store *weights,
                          const peft_adapter *adapter, double *without, double *with, error *err)
{
    self->task->spec = (model_spec){.weights = weights, .adapter = adapter};
    const status st = score(self->task, without, with, err);
    job_unload(self->task);
    return st;
}

double export_check_kept(const export_check *self)
{
    const double gain = self->base - self->tuned;
    return self->rows != ROWS_RANDOM && gain > 0 ? (self->base - self->exported) / gain : NAN;
}

/* A model tuned to a loss near zero can keep most of its gain and still answer worse. */
bool export_check_lost_much(const export_check *self)
{
    const double lost = self->exported - self->tuned, kept = export_check_kept(self);
    return !isnan(kept) && (kept < 0.9 ? lost > 0.005 : lost > 0.02 + self->tuned / 2);
}

void export_check_describe(const export_check *self, bool has_adapter, buffer *out)
{
    if (self->rows == ROWS_RANDOM)
        buffer_format(out, "Loss on %lld random tokens: ", (long long)self->counts.tokens);
    else
        buffer_format(out, "Loss on %lld %s row(s): ", (long long)self->counts.examples,
                      self->rows == ROWS_HELD_OUT ? "held-out" : "training");
    buffer_format(out, "%.4f for the base, ", self->base);
    if (has_adapter)
        buffer_format(out, "%.4f with the adapter, ", self->tuned);
    buffer_format(out, "%.4f as exported.", self->exported);
    if (!isnan(export_check_kept(self)))
        buffer_format(out, " The export keeps %.1f%% of the gain.", 100 * export_check_kept(self));
}
