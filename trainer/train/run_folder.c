#include "train/run_folder.h"

#include "base/log.h"
#include "base/numbers.h"
#include "train/metrics.h"

static bool is_same_path(const char *a, const char *b)
{
    file_path first, second;
    error ignored;
    return a && path_absolute(a, &first, &ignored) == OK &&
           path_absolute(b, &second, &ignored) == OK && strcmp(first.text, second.text) == 0;
}

static status resume_from(run_folder *self, const char *path, error *err)
{
    checkpoint_free(&self->resumed);
    run_record_free(&self->saved);
    TRY(checkpoint_read(path, &self->resumed, &self->saved, err));
    self->start = RUN_RESUMED;
    log_note("Resuming from %s", path);
    return OK;
}

static status resume_from_newest(run_folder *self, const int64_t *steps, size_t count, error *err)
{
    for (size_t i = count; i-- > 0;) {
        file_path path;
        TRY(checkpoint_path(self->path, steps[i], &path, err));
        const status st = resume_from(self, path.text, err);
        if (st == OK || st == ERR_UNSUPPORTED || st == ERR_MEMORY)
            return st;
        log_warning("skipping a checkpoint: %s", err->message);
    }
    return OK;
}

static status choose_start(run_folder *self, const train_config *config, const int64_t *steps,
                           size_t checkpoints, error *err)
{
    /* The adapter's config is the last of its files to be written. */
    const bool ours = folder_has_file(self->path, RUN_RECORD_FILE);
    const bool finished = folder_has_file(self->path, PEFT_CONFIG_FILE) ||
                          (!ours && folder_has_file(self->path, PEFT_WEIGHTS_FILE));
    if (finished && !config->overwrite_output_dir) {
        if (!ours || !config->auto_resume_from_checkpoints)
            return error_set(err, ERR_INPUT,
                             "%s already holds a finished adapter; choose another output_dir, or "
                             "add --overwrite-output-dir to replace it",
                             self->path);
        self->start = RUN_FINISHED;
        return run_record_read(self->path, &self->saved, err);
    }
    if (checkpoints > 0 && !ours && !config->overwrite_output_dir)
        return error_set(err, ERR_INPUT,
                         "%s holds checkpoints that Vulkora did not write; choose another "
                         "output_dir, and start from one of them with lora_model_dir",
                         self->path);
    if (config->resume_from_checkpoint)
        return resume_from(self, config->resume_from_checkpoint, err);
    if (config->auto_resume_from_checkpoints && !finished)
        return resume_from_newest(self, steps, checkpoints, err);
    if (checkpoints > 0 && !config->overwrite_output_dir)
        return error_set(err, ERR_INPUT,
                         "%s holds an unfinished run; add --auto-resume-from-checkpoints to go on "
                         "with it, or --overwrite-output-dir to start again",
                         self->path);
    return OK;
}

status run_folder_open(const train_config *config, run_folder *out, error *err)
{
    *out = (run_folder){.path = config->output_dir};
    if (is_same_path(config->lora_model_dir, out->path) ||
        is_same_path(config->base_model, out->path))
        return error_set(err, ERR_INPUT,
                         "output_dir %s is where this run's model or adapter is read from; choose "
                         "another, so that the original is kept",
                         out->path);
    out->created = !path_is_folder(out->path);
    TRY(folder_create(out->path, err));
    TRY(folder_try_lock(out->path, &out->lock, err));
    if (!out->lock.held)
        return error_set(err, ERR_INPUT,
                         "another run is using %s; wait for it, or choose another output_dir",
                         out->path);
    arena pool = {};
    int64_t *steps;
    size_t count;
    status st = checkpoint_list(out->path, &pool, &steps, &count, err);
    if (st == OK)
        st = choose_start(out, config, steps, count, err);
    arena_free(&pool);
    return st;
}

void run_folder_close(run_folder *self)
{
    if (self->created && self->lock.held)
        remove(self->path); /* which fails unless it is empty */
    folder_unlock(&self->lock);
    checkpoint_free(&self->resumed);
    run_record_free(&self->saved);
}

/* What file_create leaves of this folder's files when a run is killed. */
static bool is_leftover(const char *name)
{
    static const char *const ours[] = {PEFT_CONFIG_FILE,     PEFT_WEIGHTS_FILE, RUN_RECORD_FILE,
                                       RESOLVED_CONFIG_FILE, METRICS_FILE,      REPORT_FILE,
                                       ".checkpoint"};
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (strncmp(name, ours[i], strlen(ours[i])) == 0 && path_has_suffix(name, ".partial"))
            return true;
    return false;
}

static status remove_file(const char *folder, const char *name, error *err)
{
    file_path path;
    TRY(path_format(&path, err, "%s/%s", folder, name));
    return path_remove(path.text, err);
}

static status clear_earlier_files(const run_folder *self, error *err)
{
    /* Checkpoints go first: without its adapter, an old run would look ready to resume. */
    if (self->start == RUN_FRESH)
        TRY(checkpoint_prune(self->path, INT64_MAX, 0, err));
    TRY(remove_file(self->path, PEFT_CONFIG_FILE, err));
    TRY(remove_file(self->path, PEFT_WEIGHTS_FILE, err));
    if (folder_has_file(self->path, RUN_RECORD_FILE)) {
        TRY(remove_file(self->path, REPORT_FILE, err));
        TRY(remove_file(self->path, PREDICTIONS_FILE, err));
    }
    arena pool = {};
    char **names;
    size_t count = 0;
    status st = folder_list(self->path, &pool, &names, &count, err);
    for (size_t i = 0; st == OK && i < count; i++)
        if (is_leftover(names[i]))
            st = remove_file(self->path, names[i], err);
    arena_free(&pool);
    return st;
}

status run_folder_begin(const run_folder *self, const train_config *config,
                        const run_record *record, size_t parameters, error *err)
{
    const size_t copies = 5; /* the adapter; a checkpoint's values, moments and best values */
    const size_t needed = copies * parameters * sizeof(float), room = folder_free_bytes(self->path);
    if (room < needed)
        return error_set(err, ERR_IO,
                         "%s has %s free, and the adapter and a checkpoint need %s; make room, or "
                         "choose another output_dir",
                         self->path, format_bytes(room).text, format_bytes(needed).text);
    TRY(clear_earlier_files(self, err));
    TRY(run_record_write(record, self->path, err));
    file_path path;
    TRY(path_format(&path, err, "%s/" RESOLVED_CONFIG_FILE, self->path));
    return config_write(config, path.text, err);
}
