#include "datasets/schedule.h"

#include "base/numbers.h"
#include "base/random.h"

#include <stdlib.h>

constexpr int OPEN_BINS = 128; /* enough choice to fill bins well, in linear time */

static void shuffle(uint32_t *items, size_t count, uint64_t seed)
{
    random_stream stream = {.seed = seed};
    for (size_t i = count; i > 1; i--) {
        const size_t other = random_below(&stream, i);
        const uint32_t item = items[other];
        items[other] = items[i - 1];
        items[i - 1] = item;
    }
}

/* The turns of one conversation stay together, so that a step can share their history. */
static void order_examples(const schedule *self, uint64_t seed, uint32_t *order)
{
    const example_list *examples = self->examples;
    size_t rows = 0;
    for (size_t i = 0; i < examples->count; i++)
        if (i == 0 || !examples->items[i].continues_row)
            order[rows++] = (uint32_t)i;
    if (self->rules.shuffle)
        shuffle(order, rows, seed);
    for (size_t filled = examples->count; rows > 0; rows--) { /* in place, so from the back */
        const uint32_t first = order[rows - 1];
        uint32_t end = first + 1;
        while (end < examples->count && examples->items[end].continues_row)
            end++;
        while (end > first)
            order[--filled] = --end;
    }
}

/* First fit among the latest bins, or only the last where the order must be kept. Writes the bin
 * of each example in `order`, and returns the number of bins. */
static size_t assign_bins(const schedule *self, const uint32_t *order, uint32_t *bin_of)
{
    const size_t open = self->rules.shuffle ? OPEN_BINS : 1;
    int room[OPEN_BINS] = {};
    size_t bins = 0;
    for (size_t i = 0; i < self->examples->count; i++) {
        const int length = self->examples->items[order[i]].length;
        size_t bin = bins > open ? bins - open : 0;
        while (bin < bins && room[bin % OPEN_BINS] < length)
            bin++;
        if (bin == bins)
            room[bins++ % OPEN_BINS] = self->rules.bin_tokens;
        room[bin % OPEN_BINS] -= length;
        bin_of[i] = (uint32_t)bin;
    }
    return bins;
}

/* A counting sort by bin. Returns the most examples in one bin. */
static size_t group_by_bin(schedule *self, const uint32_t *order, const uint32_t *bin_of)
{
    size_t fullest = 0;
    for (size_t i = 0; i < self->examples->count; i++)
        self->bin_starts[bin_of[i]]++;
    uint32_t end = 0;
    for (size_t bin = 0; bin <= self->unit_count; bin++) {
        fullest = MAX(fullest, self->bin_starts[bin]);
        end += self->bin_starts[bin];
        self->bin_starts[bin] = end;
    }
    for (size_t i = self->examples->count; i-- > 0;)
        self->members[--self->bin_starts[bin_of[i]]] = order[i];
    return fullest;
}

/* Returns the most examples in one bin, or 0 without memory. */
static size_t fill_bins(schedule *self)
{
    const size_t count = self->examples->count;
    uint32_t *bin_of = calloc(count, sizeof *bin_of);
    if (!bin_of)
        return 0;
    order_examples(self, hash_combine(self->rules.seed, UINT64_MAX), self->order);
    self->unit_count = assign_bins(self, self->order, bin_of);
    self->members = calloc(count, sizeof *self->members);
    self->bin_starts = calloc(self->unit_count + 1, sizeof *self->bin_starts);
    const size_t fullest =
        self->members && self->bin_starts ? group_by_bin(self, self->order, bin_of) : 0;
    free(bin_of);
    return fullest;
}

status schedule_create(const example_list *examples, schedule_rules rules, schedule *out,
                       error *err)
{
    *out = (schedule){
        .examples = examples,
        .rules = rules,
        .unit_count = examples->count,
        .order = calloc(examples->count, sizeof(uint32_t)),
        .epoch = -1,
    };
    const size_t per_unit = out->order && rules.bin_tokens > 0 ? fill_bins(out) : 1;
    if (!out->order || per_unit == 0)
        return error_memory(err, "ordering the examples");
    out->rules.units_per_step = MAX(MIN(rules.units_per_step, out->unit_count), 1);
    out->steps_per_epoch = (int64_t)DIVIDE_UP(out->unit_count, out->rules.units_per_step);
    out->most_examples = MIN(out->rules.units_per_step * per_unit, examples->count);
    return OK;
}

void schedule_free(schedule *self)
{
    free(self->order);
    free(self->members);
    free(self->bin_starts);
    *self = (schedule){};
}

static void begin_epoch(schedule *self, int64_t epoch)
{
    const uint64_t seed = hash_combine(self->rules.seed, (uint64_t)epoch);
    self->epoch = epoch;
    if (!self->members) {
        order_examples(self, seed, self->order);
        return;
    }
    for (size_t bin = 0; bin < self->unit_count; bin++)
        self->order[bin] = (uint32_t)bin;
    if (self->rules.shuffle)
        shuffle(self->order, self->unit_count, seed);
}

size_t schedule_step(schedule *self, int64_t step, uint32_t *out)
{
    if (step / self->steps_per_epoch != self->epoch)
        begin_epoch(self, step / self->steps_per_epoch);
    const size_t first = (size_t)(step % self->steps_per_epoch) * self->rules.units_per_step;
    const size_t end = MIN(first + self->rules.units_per_step, self->unit_count);
    size_t count = 0;
    for (size_t i = first; i < end; i++) {
        const uint32_t unit = self->order[i];
        if (!self->members)
            out[count++] = unit;
        else
            for (uint32_t at = self->bin_starts[unit]; at < self->bin_starts[unit + 1]; at++)
                out[count++] = self->members[at];
    }
    return count;
}
