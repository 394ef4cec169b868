/* vulkora init: reads the data as training would, and writes a config that suits it. */
#include "app/commands.h"
#include "app/job.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"
#include "datasets/report.h"
#include "train/config_starter.h"

/* --model and --data are config keys under shorter names. */
static status add_as_keys(const char *base_model, const char *data, arena *pool, arguments *given,
                          error *err)
{
    const size_t others = (size_t)given->override_count;
    char **words = arena_alloc(pool, 2 + others, sizeof *words);
    if (!words || !(words[0] = arena_format(pool, "--base-model=%s", base_model)) ||
        !(words[1] = arena_format(pool, "--datasets=%s", data)))
        return error_memory(err, "reading the command line");
    memcpy(words + 2, given->overrides, others * sizeof *words);
    given->overrides = words;
    given->override_count += 2;
    return OK;
}

static status compose(job *self, buffer *text, error *err)
{
    if (!self->config.base_model || self->config.data.datasets.count == 0)
        return error_set(err, ERR_USAGE, "both --model and --data are needed");
    TRY(job_read_model(self, err));
    TRY(job_prepare_data(self, false, err));
    dataset_log_summary(self->data);
    const set_counts counts = dataset_counts(self->data, SET_TRAIN);
    const data_size size = {dataset_report(self->data)->rows, counts.examples, counts.tokens};
    return config_starter(&self->config, size, text, err);
}

static status deliver(const buffer *text, const char *path, error *err)
{
    if (path) {
        TRY(file_write(path, text->data, text->size, err));
        log_note("Wrote %s", path);
        return OK;
    }
    fputs(buffer_text(text), stdout);
    if (stream_is_terminal(stdout))
        log_note("\nTo keep this, add --out config.yaml");
    return OK;
}

status command_init(int count, char **words, error *err)
{
    const char *base_model = "", *data = "", *path = nullptr;
    const option options[] = {
        {"model", .text = &base_model}, {"data", .text = &data}, {"out", .text = &path}};
    const command_syntax syntax = {
        .takes_config_keys = true, .options = options, .option_count = COUNT_OF(options)};
    arguments given;
    TRY(arguments_parse(&syntax, count, words, &given, err));
    if (path && path_is_file(path))
        return error_set(err, ERR_INPUT, "%s is already there; remove it, or choose another name",
                         path);

    arena pool = {};
    job *work = nullptr;
    buffer text = {};
    status st = add_as_keys(base_model, data, &pool, &given, err);
    if (st == OK)
        st = job_open(nullptr, &given, &work, err);
    if (st == OK)
        st = compose(work, &text, err);
    if (st == OK)
        st = deliver(&text, path, err);
    buffer_free(&text);
    job_close(work);
    arena_free(&pool);
    return st;
}
