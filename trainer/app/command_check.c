/* `check`: all that can be known about a run without the model's weights. */
#include "app/check_findings.h"
#include "app/commands.h"
#include "app/speeds.h"
#include "base/numbers.h"
#include "train/schedule.h"

#include <limits.h>
#include <unistd.h>

/* Of a longer prompt or answer, the example shows the start and the end. */
constexpr int SHOWN_RUN_TOKENS = 200;

static void write_tokens(FILE *stream, const char *start, const int32_t *tokens, int count)
{
    fputs(start, stream);
    for (int i = 0; i < count; i++)
        fprintf(stream, i > 0 ? ", %d" : "%d", tokens[i]);
}

static status write_dump(dataset *data, const char *path, error *err)
{
    if (dataset_reads_file(data, path))
        return error_set(err, ERR_USAGE, "--dump would replace the data in %s", path);
    if (access(path, F_OK) == 0 && !path_is_file(path))
        return error_set(err, ERR_USAGE, "--dump needs a plain file, which %s is not", path);
    file_writer writer;
    TRY(file_create(path, &writer, err));
    for (int64_t i = 0; i < dataset_counts(data, SET_TRAIN).examples; i++) {
        token_example example;
        const status st = dataset_example(data, SET_TRAIN, i, &example, err);
        if (st != OK) {
            file_abandon(&writer);
            return st;
        }
        write_tokens(writer.stream, "{\"input_ids\": [", example.input_ids, example.length);
        write_tokens(writer.stream, "], \"labels\": [", example.labels, example.length);
        fputs("]}\n", writer.stream);
    }
    return file_commit(&writer, err);
}

static length_histogram count_lengths(const dataset *data)
{
    const set_counts counts = dataset_counts(data, SET_TRAIN);
    int shortest = INT_MAX;
    for (int64_t i = 0; i < counts.examples; i++)
        shortest = MIN(shortest, dataset_example_length(data, SET_TRAIN, i));
    length_histogram out = {.width = 1};
    while (counts.longest / out.width - shortest / out.width >= HISTOGRAM_BINS)
        out.width *= 2;
    out.start = shortest / out.width * out.width;
    out.bins = (counts.longest - out.start) / out.width + 1;
    for (int64_t i = 0; i < counts.examples; i++)
        out.examples[(dataset_example_length(data, SET_TRAIN, i) - out.start) / out.width]++;
    return out;
}

static status examine_data(job *task, check_findings *out, error *err)
{
    TRY(job_read_model(task, err));
    TRY(job_prepare_data(task, true, err));
    token_example first;
    TRY(dataset_example(task->data, SET_TRAIN, 0, &first, err));
    dataset_mark_trained(task->data, &first, SHOWN_RUN_TOKENS, &out->example);
    out->lengths = count_lengths(task->data);
    out->steps = schedule_total_steps(&task->config,
                                      dataset_batches(task->data, SET_TRAIN)->steps_per_epoch);
    return dataset_find_duplicates(task->data, &out->duplicates, err);
}

static status plan_run(job *task, check_findings *out, error *err)
{
    TRY(job_open_weights(task, WEIGHTS_RANDOM, err));
    TRY(job_plan(task, true, nullptr, err));
    out->planned = true;
    out->seconds = speeds_estimate(task);
    return OK;
}

/* Fails where `train` would, but only after showing all that was found. */
static status check(job *task, const char *dump, bool as_json, check_findings *findings, error *err)
{
    TRY(examine_data(task, findings, err));
    if (dump)
        TRY(write_dump(task->data, dump, err));
    const status planning = plan_run(task, findings, err);
    if (as_json) {
        dataset_log_summary(task->data);
        TRY(print_json_result(check_findings_to_json(findings), err));
    } else {
        check_findings_print(findings);
    }
    TRY(planning);
    const read_report *report = dataset_report(task->data);
    if (report->notes[NOTE_BAD].rows == 0)
        return OK;
    const bad_row *first = report->bad_rows;
    return error_set(err, ERR_INPUT,
                     "mend or remove %lld bad row(s) before training; %s: %s %lld: %s",
                     (long long)report->notes[NOTE_BAD].rows, first->place.path, first->place.unit,
                     (long long)first->place.number, first->problem);
}

status command_check(int count, char **words, error *err)
{
    const char *dump = nullptr;
    bool as_json = false;
    const option options[] = {{"dump", .text = &dump}, {"json", .flag = &as_json}};
    const command_syntax syntax = {"CONFIG", false, true, options, COUNT_OF(options)};
    arguments given;
    TRY(arguments_parse(&syntax, count, words, &given, err));
    job *task = nullptr;
    status st = job_open(given.operand, &given, &task, err);
    check_findings findings = {.task = task};
    if (st == OK)
        st = check(task, dump, as_json, &findings, err);
    buffer_free(&findings.example);
    job_close(task);
    return st;
}
