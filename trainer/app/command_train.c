/* `train`: from a config to an adapter, a report, and one answer before and after. */
#include "app/answers.h"
#include "app/commands.h"
#include "app/speeds.h"
#include "app/terminal_text.h"
#include "base/log.h"
#include "base/numbers.h"
#include "train/loop.h"
#include "train/schedule.h"

#include <math.h>

enum {
    SHOWN_ANSWER_TOKENS = 128,
    SHOWN_BYTES = 600
};

typedef struct {
    job *task;
    run_folder folder;
    run_record record;
    training_summary summary;
} training;

static bool is_untrained(void *weights, int32_t token)
{
    return store_token_is_untrained(weights, token);
}

static status make_record(const job *task, run_record *out, error *err)
{
    const batch_source *validation = dataset_batches(task->data, SET_VALIDATION);
    const special_token_settings *special = &task->config.data.special_tokens;
    json_t *config = config_to_json(&task->config);
    *out = (run_record){.weights = store_fingerprint(task->weights),
                        .training = dataset_batches(task->data, SET_TRAIN)->fingerprint,
                        .validation = validation ? validation->fingerprint : 0,
                        .started = task->started,
                        .quantized = task->config.adapter == CONFIG_QLORA,
                        .stops = answers_stop_tokens(task),
                        .chat_template = dataset_template_override(task->data),
                        .bos_token = special->bos_token,
                        .eos_token = special->eos_token,
                        .config = config,
                        .source = config};
    return config ? OK : error_memory(err, "recording the settings");
}

/* All that can be found wrong without the device. */
static status prepare(training *self, error *err)
{
    job *task = self->task;
    TRY(run_folder_open(&task->config, &self->folder, err));
    TRY(job_read_model(task, err));
    if (self->folder.start != RUN_FRESH) {
        TRY(config_check_unchanged(&task->config, self->folder.saved.config, err));
        task->started = self->folder.saved.started;
    }
    TRY(job_prepare_data(task, false, err));
    dataset_log_summary(task->data);
    TRY(job_open_weights(task, WEIGHTS_REAL, err));
    TRY(dataset_check_special_tokens(task->data, is_untrained, task->weights, err));
    TRY(make_record(task, &self->record, err));
    if (self->folder.start == RUN_FRESH)
        return OK;
    return run_record_check_unchanged(&self->folder.saved, &self->record, err);
}

static status train(training *self, error *err)
{
    job *task = self->task;
    const bool resumed = self->folder.start == RUN_RESUMED;
    const int64_t first_step = resumed ? self->folder.resumed.progress.step : 0;
    const size_t parameters = adapter_parameter_count(&task->adapter);
    TRY(job_plan(task, false, resumed ? &self->folder.resumed.plan : NULL, err));
    TRY(job_load(task, err));
    TRY(run_folder_begin(&self->folder, &task->config, &self->record, parameters, err));

    const training_setup setup = {.config = &task->config,
                                  .record = &self->record,
                                  .folder = &self->folder,
                                  .net = task->net,
                                  .start = &task->adapter,
                                  .training = dataset_batches(task->data, SET_TRAIN),
                                  .validation = dataset_batches(task->data, SET_VALIDATION)};
    log_note("Training %zu parameters in %zu modules, for %lld step(s)", parameters,
             task->adapter.module_count,
             (long long)schedule_total_steps(&task->config, setup.training->steps_per_epoch));
    TRY(train_loop(&setup, &self->summary, err));
    if (self->summary.progress.step > first_step)
        speeds_record(task,
                      self->summary.seconds / (double)(self->summary.progress.step - first_step));
    job_unload(task);
    return OK;
}

static status write_report(const training *self, const answer_list *answers, error *err)
{
    const double before = self->summary.progress.first_eval_loss;
    const report_score loss = {"Validation loss", before, self->summary.saved_eval_loss, false};
    const report_findings findings = {before, &loss, isnan(before) ? 0 : 1, answers->items,
                                      answers->count};
    return report_write(self->folder.path, &findings, err);
}

static void print_labelled(const char *label, const char *text)
{
    const int indent = printf("%-10s", label);
    terminal_print_excerpt(text, SHOWN_BYTES, indent);
}

static status show_answer(const training *self, error *err)
{
    peft_adapter tuned;
    answer_list answers;
    TRY(peft_read(self->folder.path, &tuned, err));
    status st =
        answers_collect(self->task, &tuned, (answer_limits){1, SHOWN_ANSWER_TOKENS}, &answers, err);
    if (answers.count > 0) {
        putchar('\n');
        print_labelled("Held out:", answers.items->question);
        print_labelled("Expected:", answers.items->expected);
        print_labelled("Before:", answers.items->before);
        print_labelled("After:", answers.items->after);
        st = write_report(self, &answers, err);
    }
    arena_free(&answers.pool);
    peft_free(&tuned);
    return st;
}

static status run(training *self, error *err)
{
    TRY(prepare(self, err));
    if (self->folder.start == RUN_FINISHED) {
        printf("The run in %s is already finished\n", self->folder.path);
        /* It may have been killed between its adapter and its report. */
        return folder_has_file(self->folder.path, REPORT_FILE)
                   ? OK
                   : report_write(self->folder.path, &(report_findings){.first_eval_loss = NAN},
                                  err);
    }
    TRY(train(self, err));
    printf("Wrote the adapter to %s\n", self->folder.path);
    TRY(write_report(self, &(answer_list){0}, err));
    if (!dataset_batches(self->task->data, SET_VALIDATION))
        return OK;
    printf("Validation loss: %.4f before, %.4f after\n", self->summary.progress.first_eval_loss,
           self->summary.saved_eval_loss);
    fflush(stdout);
    if (show_answer(self, err) != OK)
        log_warning("the adapter is saved, but could not be tried: %s", err->message);
    return OK;
}

status command_train(int count, char **words, error *err)
{
    arguments given;
    const command_syntax syntax = {.operand = "CONFIG", .takes_config_keys = true};
    TRY(arguments_parse(&syntax, count, words, &given, err));
    training self = {0};
    status st = job_open(given.operand, &given, &self.task, err);
    if (st == OK)
        st = run(&self, err);
    run_record_free(&self.record);
    run_folder_close(&self.folder);
    job_close(self.task);
    return st;
}
