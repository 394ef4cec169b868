/* `eval`: the base and the tuned model side by side, on the config's held-out data. */
#include "app/answers.h"
#include "app/commands.h"
#include "app/scoring.h"
#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "text/utf8.h"
#include "train/run_folder.h"
#include "train/step.h"

#include <limits.h>
#include <math.h>

enum {
    MEASURE_LOSS,
    MEASURE_PERPLEXITY,
    MEASURE_FIRST_SCORE, /* then one for each score_kind */
    MEASURE_COUNT = MEASURE_FIRST_SCORE + SCORE_COUNT,
    REPORTED_ANSWERS = 20
};

static const struct {
    const char *key, *name;
} measure_names[MEASURE_COUNT] = {{"loss", "Loss"},
                                  {"perplexity", "Perplexity"},
                                  {"exact_match", "Exact match"},
                                  {"valid_json", "Valid JSON"},
                                  {"tool_call_match", "Tool-call match"}};

typedef struct {
    job *task;
    const char *adapter;
    const char *folder; /* for the results: the adapter's, or else `beside` */
    file_path beside;   /* a GGUF adapter */
    run_record record;  /* zeroed for an adapter from elsewhere */
    answer_limits limits;
    answer_list answers;
    report_score measures[MEASURE_COUNT];
    file_path predictions;
} evaluation;

static status find_adapter(evaluation *self, error *err)
{
    const train_config *config = &self->task->config;
    if (!self->adapter)
        self->adapter = folder_has_file(config->output_dir, PEFT_CONFIG_FILE)
                            ? config->output_dir
                            : config->lora_model_dir;
    if (!self->adapter)
        return error_set(err, ERR_INPUT,
                         "%s holds no finished adapter; train first, or name an adapter or a "
                         "checkpoint with --lora-model-dir",
                         config->output_dir);
    self->folder = self->adapter;
    if (!path_is_file(self->adapter))
        return OK;
    TRY(path_format(&self->beside, err, "%s.eval", self->adapter));
    self->folder = self->beside.text;
    return OK;
}

static bool has_runs_held_out_data(const evaluation *self)
{
    return self->record.validation ==
           dataset_batches(self->task->data, SET_VALIDATION)->fingerprint;
}

/* Where the report's validation curve starts: at the base model's loss, if the run began there. */
static double first_eval_loss(const evaluation *self)
{
    const bool began_at_base = !json_member(self->record.config, "lora_model_dir");
    return began_at_base && has_runs_held_out_data(self) ? self->measures[MEASURE_LOSS].before
                                                         : NAN;
}

static void warn_if_unlike_the_run(const evaluation *self)
{
    const job *task = self->task;
    const run_record *record = &self->record;
    run_record_warn_if_other_base(record, store_fingerprint(task->weights), self->folder);
    if (run_record_rounding(record) != job_rounding(task) && !store_is_ready_made(task->weights))
        log_warning("the adapter was trained with %s, and is scored on another base",
                    (const char *[]){"adapter: lora", "adapter: qlora",
                                     "load_in_8bit"}[run_record_rounding(record)]);
    if (task->config.data.val_set_size > 0 && !has_runs_held_out_data(self))
        log_warning("these are not the rows that the run held out, so it may have trained on them; "
                    "give eval the run's " RESOLVED_CONFIG_FILE);
}

static status open_tuned_model(evaluation *self, error *err)
{
    job *task = self->task;
    TRY(find_adapter(self, err));
    log_note("Scoring the adapter in %s", self->adapter);
    task->config.lora_model_dir = nullptr;
    TRY(job_read_model(task, err));
    peft_free(&task->adapter);
    TRY(adapter_read(self->adapter, &task->shape, &task->adapter, err));
    TRY(run_record_read(self->adapter, &self->record, err));
    if (self->record.source)
        task->started = self->record.started;
    TRY(job_prepare_data(task, false, err));
    dataset_log_summary(task->data);
    if (!dataset_batches(task->data, SET_VALIDATION))
        return error_set(err, ERR_INPUT,
                         "there is no held-out data to score; name a file in test_datasets, or "
                         "set val_set_size before training");
    TRY(job_open_weights(task, WEIGHTS_REAL, err));
    if (self->record.source)
        warn_if_unlike_the_run(self);
    return OK;
}

static status measure_losses(evaluation *self, error *err)
{
    job *task = self->task;
    batch_source *source = dataset_batches(task->data, SET_VALIDATION);
    report_score *loss = &self->measures[MEASURE_LOSS];
    task->spec.moments = false;
    TRY(job_plan(task, false, nullptr, err));
    TRY(job_load(task, err));
    TRY(source->reserve(source, task->plan.plan.pass_rows, err));
    /* Until it is written the adapter is zero, which leaves the base model. */
    TRY(step_evaluate(task->net, source, &loss->before, err));
    TRY(model_write_adapter(task->net, STATE_VALUES, &task->adapter, 0, err));
    TRY(step_evaluate(task->net, source, &loss->after, err));
    job_unload(task);
    self->measures[MEASURE_PERPLEXITY].before = exp(loss->before);
    self->measures[MEASURE_PERPLEXITY].after = exp(loss->after);
    return OK;
}

/* NaN where the score applies to no example. */
static double share_right(const answer_list *answers, score_kind kind, bool tuned)
{
    double right = 0, judged = 0;
    for (size_t i = 0; i < answers->count; i++) {
        const report_answer *item = &answers->items[i];
        const verdict result =
            score_answer(kind, item->expected, tuned ? item->after : item->before);
        right += result == VERDICT_RIGHT;
        judged += result != VERDICT_NONE;
    }
    return judged > 0 ? right / judged : NAN;
}

static status save_predictions(evaluation *self, error *err)
{
    file_writer writer;
    TRY(path_format(&self->predictions, err, "%s/" PREDICTIONS_FILE, self->folder));
    TRY(file_create(self->predictions.text, &writer, err));
    for (size_t i = 0; i < self->answers.count; i++) {
        const report_answer *item = &self->answers.items[i];
        json_t *line = json_pack("{so so so so}", "prompt", utf8_to_json(item->question),
                                 "expected", utf8_to_json(item->expected), "base",
                                 utf8_to_json(item->before), "tuned", utf8_to_json(item->after));
        if (!line) {
            file_abandon(&writer);
            return error_memory(err, "saving the predictions");
        }
        json_dumpf(line, writer.stream, 0);
        fputc('\n', writer.stream);
        json_decref(line);
    }
    return file_commit(&writer, err);
}

static status run(evaluation *self, error *err)
{
    for (int i = 0; i < MEASURE_COUNT; i++)
        self->measures[i] =
            (report_score){measure_names[i].name, NAN, NAN, i >= MEASURE_FIRST_SCORE};
    TRY(open_tuned_model(self, err));
    TRY(measure_losses(self, err));
    TRY(answers_collect(self->task, &self->task->adapter, self->limits, &self->answers, err));
    for (int kind = 0; kind < SCORE_COUNT; kind++) {
        self->measures[MEASURE_FIRST_SCORE + kind].before =
            share_right(&self->answers, kind, false);
        self->measures[MEASURE_FIRST_SCORE + kind].after = share_right(&self->answers, kind, true);
    }
    TRY(folder_create(self->folder, err));
    TRY(save_predictions(self, err));
    const report_findings findings = {first_eval_loss(self), self->measures, MEASURE_COUNT,
                                      self->answers.items,
                                      MIN(self->answers.count, REPORTED_ANSWERS)};
    return report_write(self->folder, &findings, err);
}

static json_t *result_json(const evaluation *self)
{
    json_t *base = json_object(), *tuned = json_object();
    for (int i = 0; i < MEASURE_COUNT; i++) {
        json_object_set_new(base, measure_names[i].key, json_from_number(self->measures[i].before));
        json_object_set_new(tuned, measure_names[i].key, json_from_number(self->measures[i].after));
    }
    return json_pack("{sI sI so so so}", "examples",
                     (json_int_t)dataset_counts(self->task->data, SET_VALIDATION).examples,
                     "answered", (json_int_t)self->answers.count, "base", base, "tuned", tuned,
                     "predictions", utf8_to_json(self->predictions.text));
}

static void print_measure(double value, bool is_share)
{
    if (isnan(value))
        printf("%12s", "-");
    else
        printf(is_share ? "%11.1f%%" : "%12.4f", is_share ? 100 * value : value);
}

static void print_table(const evaluation *self)
{
    printf("%-16s%12s%12s\n", "", "Base", "Tuned");
    for (int i = 0; i < MEASURE_COUNT; i++) {
        const report_score *measure = &self->measures[i];
        printf("%-16s", measure->name);
        print_measure(measure->before, measure->is_share);
        print_measure(measure->after, measure->is_share);
        putchar('\n');
    }
    printf("\n%lld examples; the %zu answered are in %s\n",
           (long long)dataset_counts(self->task->data, SET_VALIDATION).examples,
           self->answers.count, self->predictions.text);
}

status command_eval(int count, char **words, error *err)
{
    evaluation self = {.limits = {.answers = INT_MAX}};
    bool as_json = false;
    const option options[] = {
        {"json", .flag = &as_json},
        {"lora-model-dir", .text = &self.adapter},
        {"max-answers", .integer = &self.limits.answers, .high = INT_MAX},
        {"max-tokens", .integer = &self.limits.tokens, .low = 1, .high = 1 << 20},
    };
    const command_syntax syntax = {"CONFIG", false, true, options, COUNT_OF(options)};
    arguments given;
    TRY(arguments_parse(&syntax, count, words, &given, err));
    status st = job_open(given.operand, &given, &self.task, err);
    if (st == OK)
        st = run(&self, err);
    if (st == OK && as_json)
        st = print_json_result(result_json(&self), err);
    else if (st == OK)
        print_table(&self);
    arena_free(&self.answers.pool);
    run_record_free(&self.record);
    job_close(self.task);
    return st;
}
