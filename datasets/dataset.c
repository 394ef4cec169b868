/* Preparing a dataset: reading its entries, holding rows out, and planning its steps. */
#include "base/numbers.h"
#include "base/random.h"
#include "datasets/batches.h"
#include "datasets/ingest.h"
#include "datasets/row_format.h"

#include <math.h>
#include <stdlib.h>

static status check_entries(const dataset_list *entries, const char *key, error *err)
{
    for (size_t i = 0; i < entries->count; i++) {
        const dataset_settings *entry = &entries->items[i];
        if (!entry->path)
            return error_set(err, ERR_INPUT, "%s: entry %zu has no path", key, i + 1);
        const status st = row_format_check_entry(entry, err);
        if (st != OK)
            return error_context(err, st, "%s: %s", key, entry->path);
    }
    return OK;
}

static status check_settings(const data_settings *settings, error *err)
{
    if (settings->datasets.count == 0)
        return error_set(err, ERR_INPUT, "the config names no data; list a path under `datasets`");
    const double held_out = settings->val_set_size;
    if (!(held_out >= 0) || (held_out > 1 && held_out != floor(held_out)))
        return error_set(err, ERR_INPUT,
                         "val_set_size is %g; give a share below 1, or a number of rows", held_out);
    if (held_out > 0 && settings->test_datasets.count > 0)
        return error_set(err, ERR_INPUT,
                         "val_set_size and test_datasets both give a validation set; remove one");
    TRY(check_entries(&settings->datasets, "datasets", err));
    return check_entries(&settings->test_datasets, "test_datasets", err);
}

/* Moves a seeded choice of whole rows to the validation set, so that no turn of a held-out
 * conversation is trained. Both sets keep the files' order. */
static status hold_out_rows(dataset *self, error *err)
{
    const double size = self->request.settings->val_set_size;
    example_list *train = &self->sets[SET_TRAIN].examples;
    size_t rows = 0;
    for (size_t i = 0; i < train->count; i++)
        rows += !train->items[i].continues_row;
    const double asked = size < 1 ? ceil(size * (double)rows) : size;
    if (asked >= (double)rows)
        return error_set(err, ERR_INPUT,
                         "val_set_size: %g would hold out all %zu usable rows; lower it", size,
                         rows);
    random_stream stream = {.seed = hash_bytes(self->request.seed, "validation", 10)};
    size_t wanted = (size_t)asked;
    size_t kept = 0;
    bool held = false;
    for (size_t i = 0; i < train->count; i++) {
        const example_entry entry = train->items[i];
        if (!entry.continues_row) {
            held = random_below(&stream, rows--) < wanted;
            wanted -= held;
        }
        if (!held)
            train->items[kept++] = entry;
        else
            TRY(token_store_move(&self->store, entry, train, &self->sets[SET_VALIDATION].examples,
                                 err));
    }
    train->count = kept;
    return OK;
}

static void count_set(example_set *set)
{
    set->counts = (set_counts){.examples = (int64_t)set->examples.count,
                               .trained_tokens = set->examples.targets};
    for (size_t i = 0; i < set->examples.count; i++) {
        const example_entry *entry = &set->examples.items[i];
        set->counts.tokens += entry->length;
        set->counts.longest = MAX(set->counts.longest, entry->length);
    }
}

static status plan_steps(dataset *self, error *err)
{
    const data_settings *settings = self->request.settings;
    self->sequence_len = settings->sequence_len;
    for (int set = 0; set < SET_COUNT; set++) {
        count_set(&self->sets[set]);
        self->sequence_len = MAX(self->sequence_len, self->sets[set].counts.longest);
    }
    for (int set = 0; set < SET_COUNT; set++) {
        const schedule_rules rules = {
            .units_per_step = (size_t)MAX(settings->micro_batch_size, 1) *
                              (size_t)MAX(settings->gradient_accumulation_steps, 1),
            .bin_tokens = settings->sample_packing ? self->sequence_len : 0,
            .shuffle = set == SET_TRAIN && !settings->curriculum_sampling,
            .seed = self->request.seed,
        };
        example_set *examples = &self->sets[set];
        if (examples->examples.count > 0)
            TRY(batches_create(&self->store, &examples->examples, rules, settings->share_prefixes,
                               &examples->batches, err));
    }
    return OK;
}

static status gather_token_uses(dataset *self, const example_builder *builders, error *err)
{
    for (int32_t token = 0; token < self->request.vocabulary_size; token++) {
        for (int i = 0; i < self->request.threads; i++)
            self->token_uses[token] |= builders[i].token_uses[token];
        if (self->token_uses[token] & TOKEN_IS_TERMINATOR)
            buffer_append(&self->terminators, &token, sizeof token);
    }
    return self->terminators.failed ? error_memory(err, "preparing the data") : OK;
}

/* Examples that are already in memory. */
typedef struct {
    const token_example *items;
    size_t count;
} example_array;

static status copy_examples(dataset *self, example_builder *builder, const example_array *given,
                            error *err)
{
    const source_file memory = {.path = "the examples"};
    buffer_append(&self->files, &memory, sizeof memory);
    if (self->files.failed)
        return error_memory(err, "copying the examples");
    for (size_t i = 0; i < given->count; i++) {
        const token_example *example = &given->items[i];
        builder_begin_row(builder, nullptr, (row_origin){0, (int64_t)i + 1});
        for (int at = 0; at < example->length; at++)
            builder_add_token(builder, example->input_ids[at], example->labels[at]);
        TRY(builder_finish(builder, err));
        if (builder->packed.failed)
            return error_memory(err, "copying the examples");
        TRY(token_store_append(&self->store, builder->packed.data, builder->packed.size,
                               &self->sets[SET_TRAIN].examples, err));
        buffer_truncate(&builder->packed, 0);
        dataset_tally(self, builder->notes, builder->origin);
        self->report.rows++;
    }
    return self->sets[SET_TRAIN].examples.count > 0 ? OK : dataset_explain_empty(self, err);
}

static status read_entries(dataset *self, example_builder *builders, error *err)
{
    const data_settings *settings = self->request.settings;
    TRY(check_settings(settings, err));
    TRY(ingest_entries(self, builders, &settings->datasets, SET_TRAIN, err));
    if (self->sets[SET_TRAIN].examples.count == 0)
        return dataset_explain_empty(self, err);
    TRY(ingest_entries(self, builders, &settings->test_datasets, SET_VALIDATION, err));
    if (settings->test_datasets.count > 0 && self->sets[SET_VALIDATION].examples.count == 0)
        return error_context(err, dataset_explain_empty(self, err), "test_datasets");
    return settings->val_set_size > 0 ? hold_out_rows(self, err) : OK;
}

/* `given` is nullptr to read the settings' entries. */
static status fill(dataset *self, const example_array *given, error *err)
{
    const int threads = self->request.threads;
    self->token_uses = calloc((size_t)self->request.vocabulary_size, 1);
    example_builder *builders = calloc((size_t)threads, sizeof *builders);
    status st = builders && self->token_uses ? OK : error_memory(err, "preparing the data");
    for (int i = 0; st == OK && i < threads; i++)
        st = builder_create(&self->request, &self->text, &builders[i], err);
    if (st == OK) {
        self->length_limit = builders->length_limit;
        st = given ? copy_examples(self, builders, given, err) : read_entries(self, builders, err);
    }
    if (st == OK)
        st = gather_token_uses(self, builders, err);
    for (int i = 0; builders && i < threads; i++)
        builder_free(&builders[i]);
    free(builders);
    return st == OK ? plan_steps(self, err) : st;
}

static status create(const dataset_request *request, const example_array *given, dataset **out,
                     error *err)
{
    *out = nullptr;
    dataset *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "preparing the data");
    self->request = *request;
    self->request.threads = given ? 1 : MAX(request->threads, 1);
    self->text.request = &self->request;
    const status st = fill(self, given, err);
    if (st != OK) {
        dataset_close(self);
        return st;
    }
    *out = self;
    return OK;
}

status dataset_prepare(const dataset_request *request, dataset **out, error *err)
{
    return create(request, nullptr, out, err);
}

status dataset_from_tokens(const dataset_request *request, const token_example *examples,
                           size_t count, dataset **out, error *err)
{
    return create(request, &(example_array){examples, count}, out, err);
}

void dataset_close(dataset *self)
{
    if (!self)
        return;
    for (int set = 0; set < SET_COUNT; set++) {
        batches_free(self->sets[set].batches);
        buffer_free(&self->sets[set].record);
        free(self->sets[set].examples.items);
    }
    token_store_free(&self->store);
    model_text_free(&self->text);
    arena_free(&self->texts);
    buffer_free(&self->files);
    buffer_free(&self->readings);
    buffer_free(&self->terminators);
    free(self->token_uses);
    free(self);
}
