#include "datasets/batches.h"

#include "base/arena.h"
#include "base/numbers.h"
#include "base/random.h"
#include "datasets/forest.h"

#include <stdlib.h>

constexpr int SAMPLED_STEPS = 8;
constexpr int LARGEST_SAMPLED_PASS = 1 << 18;

typedef struct {
    batch_source source; /* first, so that the callbacks can cast */
    const token_store *store;
    schedule steps;
    bool share_prefixes;
    size_t most_tokens; /* in any step */

    arena memory;
    uint32_t *chosen;      /* [most_examples] */
    forest_path *paths;    /* [most_examples] */
    int32_t *ids, *labels; /* [most_tokens] */
    forest_builder *forest;
} batches;

static status reserve(batch_source *source, int pass_rows, error *err)
{
    batches *self = (batches *)source;
    if (pass_rows < source->longest_example)
        return error_set(err, ERR_INTERNAL, "a pass of %d rows cannot hold an example of %d",
                         pass_rows, source->longest_example);
    forest_builder_free(self->forest);
    self->forest = nullptr;
    arena_free(&self->memory);
    const size_t examples = self->steps.most_examples;
    self->chosen = arena_alloc(&self->memory, examples, sizeof *self->chosen);
    self->paths = arena_alloc(&self->memory, examples, sizeof *self->paths);
    self->ids = arena_alloc(&self->memory, self->most_tokens, sizeof *self->ids);
    self->labels = arena_alloc(&self->memory, self->most_tokens, sizeof *self->labels);
    if (!self->chosen || !self->paths || !self->ids || !self->labels)
        return error_memory(err, "reserving a step");
    return forest_builder_create(pass_rows, examples, self->share_prefixes, &self->forest, err);
}

static status begin_step(batch_source *source, int64_t step, step_summary *out, error *err)
{
    batches *self = (batches *)source;
    const size_t count = schedule_step(&self->steps, step, self->chosen);
    *out = (step_summary){.examples = (int64_t)count};
    for (size_t i = 0; i < count; i++) {
        const example_entry entry = self->steps.examples->items[self->chosen[i]];
        int32_t *ids = self->ids + out->tokens;
        int32_t *labels = self->labels + out->tokens;
        TRY(token_store_read(self->store, entry, ids, labels, err));
        int rows = entry.length - 1;
        while (labels[rows] == NO_LOSS)
            rows--;
        self->paths[i] = (forest_path){.rows = rows, .tokens = ids, .next = labels + 1};
        out->tokens += entry.length;
        out->targets += count_targets(labels, entry.length);
    }
    forest_begin(self->forest, self->paths, count);
    return OK;
}

static const token_forest *next_pass(batch_source *source)
{
    return forest_next_pass(((batches *)source)->forest);
}

/* No step has more tokens than its number of the longest examples, or than its bins. */
static status bound_steps(batches *self, error *err)
{
    const example_list *examples = self->steps.examples;
    int longest = 0;
    for (size_t i = 0; i < examples->count; i++)
        longest = MAX(longest, examples->items[i].length);
    self->source.longest_example = longest - 1; /* a last token is never a row */
    uint32_t *with_length = calloc((size_t)longest + 1, sizeof *with_length);
    if (!with_length)
        return error_memory(err, "measuring the examples");
    for (size_t i = 0; i < examples->count; i++)
        with_length[examples->items[i].length]++;
    size_t left = self->steps.most_examples;
    size_t tokens = 0;
    for (size_t length = (size_t)longest; length > 0; length--) {
        const size_t taken = MIN(left, with_length[length]);
        tokens += taken * length;
        left -= taken;
    }
    free(with_length);

    const schedule_rules *rules = &self->steps.rules;
    size_t rows = tokens - self->steps.most_examples;
    if (rules->bin_tokens > 0) {
        tokens = MIN(tokens, rules->units_per_step * (size_t)rules->bin_tokens);
        rows = MIN(rows, tokens);
    }
    self->most_tokens = tokens;
    self->source.largest_step = (int64_t)rows;
    return OK;
}

static status estimate_sharing(batches *self, error *err)
{
    batch_source *source = &self->source;
    const int64_t rows =
        MAX(MIN(source->largest_step, LARGEST_SAMPLED_PASS), source->longest_example);
    TRY(reserve(source, (int)rows, err));
    const int64_t samples = MIN(source->steps_per_epoch, SAMPLED_STEPS);
    for (int64_t i = 0; i < samples; i++) {
        step_summary summary;
        TRY(begin_step(source, i * source->steps_per_epoch / samples, &summary, err));
        const int wanted = forest_sharing_rows(self->forest);
        source->sharing_rows = MAX(source->sharing_rows, wanted);
    }
    return OK;
}

static uint64_t fingerprint(const batches *self)
{
    const schedule_rules *rules = &self->steps.rules;
    const example_list *examples = self->steps.examples;
    uint64_t hash = hash_combine(self->store->fingerprint, rules->units_per_step);
    hash = hash_combine(hash, (uint64_t)rules->bin_tokens);
    hash = hash_combine(hash, rules->shuffle ? rules->seed + 1 : 0);
    for (size_t i = 0; i < examples->count; i++)
        hash = hash_combine(hash, examples->items[i].place);
    return hash;
}

status batches_create(const token_store *store, const example_list *examples, schedule_rules rules,
                      bool share_prefixes, batch_source **out, error *err)
{
    *out = nullptr;
    batches *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "ordering the examples");
    self->store = store;
    self->share_prefixes = share_prefixes;
    self->source =
        (batch_source){.reserve = reserve, .begin_step = begin_step, .next_pass = next_pass};
    status st = schedule_create(examples, rules, &self->steps, err);
    self->source.steps_per_epoch = self->steps.steps_per_epoch;
    if (st == OK)
        st = bound_steps(self, err);
    if (st == OK && share_prefixes)
        st = estimate_sharing(self, err);
    if (st != OK) {
        batches_free(&self->source);
        return st;
    }
    self->source.fingerprint = fingerprint(self);
    *out = &self->source;
    return OK;
}

void batches_free(batch_source *source)
{
    batches *self = (batches *)source;
    if (!self)
        return;
    forest_builder_free(self->forest);
    arena_free(&self->memory);
    schedule_free(&self->steps);
    free(self);
}
