#include "app/export_check.h"

#include "base/log.h"
#include "base/numbers.h"
#include "train/layerwise.h"
#include "train/run_folder.h"

#include <math.h>

/* Enough to show a loss of a few percent, in a time that is small beside training's. */
constexpr int TOKEN_BUDGET = 2048;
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
                       int threads, error *err)
{
    job_close(self->task);
    char device[] = "--device=cpu", tier[] = "--kernel-tier=auto",
         precision[] = "--precision=mixed";
    char *overrides[] = {device, tier, precision};
    TRY(job_open(config, &(arguments){nullptr, COUNT_OF(overrides), overrides}, &self->task, err));
    self->task->shape = tuned->shape;
    self->task->choice.threads = threads;
    return OK;
}

/* Of an example beyond the budget, the stretch that ends with its last trained token. */
static status copy_example(dataset *data, set_kind set, int64_t index, arena *pool,
                           token_example *out, error *err)
{
    token_example whole;
    TRY(dataset_example(data, set, index, &whole, err));
    int end = whole.length;
    while (end > 2 && whole.labels[end - 1] == NO_LOSS)
        end--;
    const int length = MIN(end, TOKEN_BUDGET);
    int32_t *copy = arena_alloc(pool, 2 * (size_t)length, sizeof *copy);
    if (!copy)
        return error_memory(err, "choosing rows");
    memcpy(copy, whole.input_ids + end - length, length * sizeof *copy);
    memcpy(copy + length, whole.labels + end - length, length * sizeof *copy);
    *out = (token_example){length, copy, copy + length};
    return OK;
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

status export_check_open(const tuned_model *tuned, int threads, export_check *out, error *err)
{
    *out = (export_check){.base = NAN, .tuned = NAN, .exported = NAN};
    TRY(open_job(out, tuned, nullptr, threads, err));
    file_path config;
    error why = {"it has no " RESOLVED_CONFIG_FILE};
    if (!find_config(tuned, &config) || open_job(out, tuned, config.text, threads, &why) != OK ||
        read_runs_rows(out, tuned, &why) != OK) {
        if (tuned->adapter_path)
            log_warning("the data of %s cannot be read (%s), so the export is checked on random "
                        "tokens, which cannot show how much of the tuning it keeps",
                        tuned->adapter_path, why.message);
        TRY(open_job(out, tuned, nullptr, threads, err));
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

static status open_device(const void *choice, backend **out, error *err)
{
    return device_open(choice, false, out, err);
}

status export_check_score(export_check *self, const weight_store *weights,
                          const peft_adapter *adapter, double *without, double *with, error *err)
{
    const layerwise_request request = {weights,
                                       adapter,
                                       dataset_batches(self->task->data, SET_TRAIN),
                                       (size_t)self->counts.tokens,
                                       open_device,
                                       &self->task->choice};
    return layerwise_score(&request, without, with, err);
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
