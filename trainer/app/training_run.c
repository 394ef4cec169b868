#include "app/training_run.h"

#include "app/speeds.h"
#include "base/log.h"
#include "train/schedule.h"

#include <math.h>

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
                        .plain_text = !dataset_uses_template(task->data),
                        .stops = answers_stop_tokens(task),
                        .chat_template = dataset_template_override(task->data),
                        .bos_token = special->bos_token,
                        .eos_token = special->eos_token,
                        .config = config,
                        .source = config};
    return config ? OK : error_memory(err, "recording the settings");
}

/* All that can be found wrong without the device. */
static status prepare(training_run *self, error *err)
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

static status train(training_run *self, error *err)
{
    job *task = self->task;
    const bool resumed = self->folder.start == RUN_RESUMED;
    const int64_t first_step = resumed ? self->folder.resumed.progress.step : 0;
    const size_t parameters = adapter_parameter_count(&task->adapter);
    TRY(job_plan(task, false, resumed ? &self->folder.resumed.plan : nullptr, err));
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

status training_run_report(const training_run *self, const answer_list *answers, error *err)
{
    const double before = self->summary.progress.first_eval_loss;
    const report_score loss = {"Validation loss", before, self->summary.saved_eval_loss, false};
    const report_findings findings = {before, &loss, isnan(before) ? 0 : 1, answers->items,
                                      answers->count};
    return report_write(self->folder.path, &findings, err);
}

status training_run_complete(const char *config_path, const arguments *given, training_run *out,
                             error *err)
{
    *out = (training_run){.summary.progress.first_eval_loss = NAN};
    TRY(job_open(config_path, given, &out->task, err));
    TRY(prepare(out, err));
    if (out->folder.start != RUN_FINISHED)
        TRY(train(out, err));
    /* A finished run lacks its report only if it was killed just before that. */
    if (out->folder.start == RUN_FINISHED && folder_has_file(out->folder.path, REPORT_FILE))
        return OK;
    return training_run_report(out, &(answer_list){}, err);
}

void training_run_close(training_run *self)
{
    run_record_free(&self->record);
    run_folder_close(&self->folder);
    job_close(self->task);
}
