#include "train/checkpoint.h"

#include "base/json.h"
#include "base/numbers.h"
#include "base/random.h"
#include "train/metrics.h"

#include <math.h>
#include <stdlib.h>

#define STATE_FILE "state.json"
#define BACKEND_FILE "backend_state.bin"

/* AdamW's moments have the adapter's shapes, so they are stored as adapters too. */
static const struct {
    const char *folder;
    size_t offset;
} adapters[] = {
    {".", offsetof(checkpoint, values)},
    {"first_moment", offsetof(checkpoint, first_moment)},
    {"second_moment", offsetof(checkpoint, second_moment)},
    {"best", offsetof(checkpoint, best)},
};

static peft_adapter *adapter_at(const checkpoint *self, size_t index)
{
    return (peft_adapter *)((char *)self + adapters[index].offset);
}

/* Folds in the files under `folder` that a checkpoint can have; others do not matter. */
static status hash_folder(const char *folder, const char *inner, uint64_t *hash, error *err)
{
    static const char *const names[] = {PEFT_CONFIG_FILE, PEFT_WEIGHTS_FILE, RUN_RECORD_FILE,
                                        METRICS_FILE, BACKEND_FILE};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        file_path path;
        mapped_file file;
        TRY(path_format(&path, err, "%s/%s/%s", folder, inner, names[i]));
        if (!path_is_file(path.text))
            continue;
        TRY(file_map(path.text, &file, err));
        *hash = hash_bytes(*hash, file.data, file.size);
        file_unmap(&file);
    }
    return OK;
}

static status hash_checkpoint(const char *folder, uint64_t *hash, error *err)
{
    *hash = 0;
    for (size_t i = 0; i < COUNT_OF(adapters); i++)
        TRY(hash_folder(folder, adapters[i].folder, hash, err));
    return OK;
}

/* Losses are kept as their bits: a resumed run must compare the very same values, NaN included. */
static json_t *json_from_loss(double loss)
{
    uint64_t bits;
    memcpy(&bits, &loss, sizeof bits);
    return json_from_hash(bits);
}

static double json_to_loss(const json_t *state, const char *key)
{
    const uint64_t bits = json_to_hash(json_member(state, key));
    double loss;
    memcpy(&loss, &bits, sizeof loss);
    return loss;
}

static status write_state(const checkpoint *self, const char *folder, error *err)
{
    const run_progress *p = &self->progress;
    const pass_plan *plan = &self->plan;
    file_path path;
    uint64_t hash;
    TRY(hash_checkpoint(folder, &hash, err));
    TRY(path_format(&path, err, "%s/" STATE_FILE, folder));
    json_t *state =
        json_pack("{s:i, s:o, s:I, s:I, s:i, s:o, s:o, s:o, s:I, s:i, s:{s:i, s:i, s:i, s:i, s:b}}",
                  "format_version", RUN_FORMAT_VERSION, "files_hash", json_from_hash(hash), "step",
                  (json_int_t)p->step, "updates", (json_int_t)p->updates, "skipped_in_a_row",
                  p->skipped_in_a_row, "first_eval_loss", json_from_loss(p->first_eval_loss),
                  "last_eval_loss", json_from_loss(p->last_eval_loss), "best_eval_loss",
                  json_from_loss(p->best_eval_loss), "best_step", (json_int_t)p->best_step,
                  "evaluations_since_best", p->evaluations_since_best, "plan", "pass_rows",
                  plan->pass_rows, "head_rows", plan->head_rows, "recomputed_layers",
                  plan->recomputed_layers, "mlp_rows", plan->mlp_rows, "offload", plan->offload);
    const status st = json_write_file(path.text, state, err);
    json_decref(state);
    return st;
}

static bool unpack_state(json_t *state, checkpoint *out)
{
    run_progress *p = &out->progress;
    pass_plan *plan = &out->plan;
    json_int_t step, updates, best_step;
    int offload;
    if (json_unpack(state, "{s:I, s:I, s:i, s:I, s:i, s:{s:i, s:i, s:i, s:i, s:b}}", "step", &step,
                    "updates", &updates, "skipped_in_a_row", &p->skipped_in_a_row, "best_step",
                    &best_step, "evaluations_since_best", &p->evaluations_since_best, "plan",
                    "pass_rows", &plan->pass_rows, "head_rows", &plan->head_rows,
                    "recomputed_layers", &plan->recomputed_layers, "mlp_rows", &plan->mlp_rows,
                    "offload", &offload) != 0)
        return false;
    p->step = step;
    p->updates = updates;
    p->best_step = best_step;
    p->first_eval_loss = json_to_loss(state, "first_eval_loss");
    p->last_eval_loss = json_to_loss(state, "last_eval_loss");
    p->best_eval_loss = json_to_loss(state, "best_eval_loss");
    plan->offload = offload;
    return updates >= 0 && updates <= step && plan->head_rows > 0 && plan->mlp_rows >= 0 &&
           plan->head_rows <= plan->pass_rows && plan->pass_rows <= 1 << 24;
}

static status write_files(const checkpoint *self, const run_record *record, const char *folder,
                          error *err)
{
    file_path path;
    for (size_t i = 0; i < COUNT_OF(adapters); i++) {
        TRY(path_format(&path, err, "%s/%s", folder, adapters[i].folder));
        if (adapter_at(self, i)->module_count > 0)
            TRY(peft_write(path.text, adapter_at(self, i), err));
    }
    TRY(run_record_write(record, folder, err));
    TRY(path_format(&path, err, "%s/" METRICS_FILE, folder));
    TRY(file_write(path.text, self->metrics.data, self->metrics.size, err));
    TRY(path_format(&path, err, "%s/" BACKEND_FILE, folder));
    TRY(file_write(path.text, self->backend_state.data, self->backend_state.size, err));
    return write_state(self, folder, err);
}

status checkpoint_path(const char *run_folder, int64_t step, file_path *out, error *err)
{
    return path_format(out, err, "%s/" CHECKPOINT_PREFIX "%lld", run_folder, (long long)step);
}

status checkpoint_write(const checkpoint *self, const run_record *record, const char *run_folder,
                        error *err)
{
    file_path final, partial;
    TRY(checkpoint_path(run_folder, self->progress.step, &final, err));
    TRY(path_format(&partial, err, "%s/.checkpoint.partial", run_folder));
    TRY(path_remove(partial.text, err));
    status st = write_files(self, record, partial.text, err);
    if (st == OK)
        st = path_remove(final.text, err); /* a damaged one, which resuming passed over */
    if (st == OK)
        st = path_replace(partial.text, final.text, err);
    if (st != OK)
        path_remove(partial.text, &(error){});
    return st;
}

static status read_bytes(const char *folder, const char *name, buffer *out, error *err)
{
    file_path path;
    mapped_file file;
    TRY(path_format(&path, err, "%s/%s", folder, name));
    TRY(file_map(path.text, &file, err));
    buffer_append(out, file.data, file.size);
    file_unmap(&file);
    return out->failed ? error_memory(err, "reading a checkpoint") : OK;
}

status checkpoint_read(const char *folder, checkpoint *out, run_record *record, error *err)
{
    *out = (checkpoint){};
    file_path path;
    json_t *state;
    uint64_t hash;
    TRY(run_record_read(folder, record, err));
    TRY(hash_checkpoint(folder, &hash, err));
    TRY(path_format(&path, err, "%s/" STATE_FILE, folder));
    TRY(json_read_object(path.text, &state, err));
    const bool whole = record->source && hash == json_to_hash(json_member(state, "files_hash")) &&
                       unpack_state(state, out);
    json_decref(state);
    if (!whole)
        return error_set(err, ERR_INPUT, "%s is damaged: its files are not those that were saved",
                         folder);
    for (size_t i = 0; i < COUNT_OF(adapters); i++) {
        TRY(path_format(&path, err, "%s/%s", folder, adapters[i].folder));
        if (path_is_folder(path.text))
            TRY(peft_read(path.text, adapter_at(out, i), err));
    }
    TRY(read_bytes(folder, METRICS_FILE, &out->metrics, err));
    return read_bytes(folder, BACKEND_FILE, &out->backend_state, err);
}

void checkpoint_free(checkpoint *self)
{
    for (size_t i = 0; i < COUNT_OF(adapters); i++)
        peft_free(adapter_at(self, i));
    buffer_free(&self->backend_state);
    buffer_free(&self->metrics);
}

static int compare_steps(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

status checkpoint_list(const char *run_folder, arena *pool, int64_t **steps, size_t *count,
                       error *err)
{
    char **names;
    size_t name_count;
    *count = 0;
    TRY(folder_list(run_folder, pool, &names, &name_count, err));
    *steps = arena_alloc(pool, name_count, sizeof **steps);
    if (!*steps)
        return error_memory(err, "listing checkpoints");
    const size_t prefix = strlen(CHECKPOINT_PREFIX);
    for (size_t i = 0; i < name_count; i++) {
        if (strncmp(names[i], CHECKPOINT_PREFIX, prefix) != 0)
            continue;
        char *rest;
        const long long step = strtoll(names[i] + prefix, &rest, 10);
        if (step > 0 && *rest == '\0')
            (*steps)[(*count)++] = step;
    }
    qsort(*steps, *count, sizeof **steps, compare_steps);
    return OK;
}

status checkpoint_prune(const char *run_folder, int64_t step, int keep, error *err)
{
    arena pool = {};
    int64_t *steps = nullptr;
    size_t count;
    status st = checkpoint_list(run_folder, &pool, &steps, &count, err);
    while (st == OK && count > 0 && steps[count - 1] > step)
        count--;
    for (size_t i = 0; st == OK && i + (size_t)keep < count; i++) {
        file_path path;
        st = checkpoint_path(run_folder, steps[i], &path, err);
        if (st == OK)
            st = path_remove(path.text, err);
    }
    arena_free(&pool);
    return st;
}
