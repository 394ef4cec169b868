#include "model/feed.h"

#include "base/numbers.h"
#include "base/random.h"

/* Float inputs are staged in pieces that stay in cache. */
constexpr int STAGED_FLOATS = 1 << 18;

status feeder_open(const graph *g, const weight_store *weights, backend *device, feeder *out,
                   error *err)
{
    *out = (feeder){.g = g, .weights = weights, .device = device};
    const size_t rows = (size_t)g->plan.pass_rows, targets = TARGETS_PER_ROW_LIMIT * rows;
    const size_t positions = MAX(rows, (size_t)g->plan.cache_slots);
    out->floats = arena_alloc(&out->pool, MAX((size_t)STAGED_FLOATS, targets), sizeof(float));
    out->integers = arena_alloc(&out->pool, MAX(2 * rows, targets), sizeof(int32_t));
    out->output_rows = arena_alloc(&out->pool, rows, sizeof(int32_t));
    out->prefix_hashes = arena_alloc(&out->pool, rows, sizeof(uint64_t));
    out->row_keys = arena_alloc(&out->pool, rows, sizeof(uint32_t));
    out->rotations = arena_alloc(&out->pool, positions * g->shape->rotary.size, sizeof(float));
    if (!out->floats || !out->integers || !out->output_rows || !out->prefix_hashes ||
        !out->row_keys || !out->rotations)
        return error_memory(err, "preparing the model's inputs");
    return OK;
}

void feeder_free(feeder *self)
{
    arena_free(&self->pool);
}

static status write_integers(const feeder *self, view to, int rows, const void *values, error *err)
{
    if (rows == 0 || !view_present(to))
        return OK;
    return self->device->calls->write(self->device, view_rows(to, 0, rows), values, err);
}

static const float *rotation_at(feeder *self, int position)
{
    const rotary_spec *rotary = &self->g->shape->rotary;
    for (; self->rotation_count <= position; self->rotation_count++)
        rotary_row(rotary, self->rotation_count,
                   self->rotations + (size_t)self->rotation_count * rotary->size);
    return self->rotations + (size_t)position * rotary->size;
}

static status write_tokens(feeder *self, const int32_t *tokens, const int32_t *positions, int rows,
                           error *err)
{
    const view embedded = self->g->inputs.embedded, rotation = self->g->inputs.rotation;
    const int piece = STAGED_FLOATS / MAX(embedded.cols, rotation.cols);
    for (int first = 0; first < rows; first += piece) {
        const int count = MIN(piece, rows - first);
        for (int i = 0; i < count; i++)
            store_embed(self->weights, tokens[first + i], self->floats + (size_t)i * embedded.cols);
        TRY(backend_write_floats(self->device, view_rows(embedded, first, count), self->floats,
                                 err));
        for (int i = 0; i < count; i++)
            memcpy(self->floats + (size_t)i * rotation.cols,
                   rotation_at(self, positions[first + i]), (size_t)rotation.cols * sizeof(float));
        TRY(backend_write_floats(self->device, view_rows(rotation, first, count), self->floats,
                                 err));
    }
    return OK;
}

static status write_spans(feeder *self, const token_forest *forest, error *err)
{
    int32_t *span = self->integers;
    for (int row = 0, root = 0; row < forest->rows; row++) {
        root = forest->positions[row] == 0 ? row : root;
        *span++ = root;
        *span++ = forest->ends[row];
    }
    return write_integers(self, self->g->inputs.spans, forest->rows, self->integers, err);
}

static status write_targets(feeder *self, const token_forest *forest, double loss_scale,
                            int *outputs, error *err)
{
    const pass_inputs *in = &self->g->inputs;
    const int count = forest->target_count;
    for (int i = 0; i < count; i++) {
        self->integers[i] = forest->targets[i].token;
        self->floats[i] = (float)(forest->targets[i].weight * loss_scale);
    }
    TRY(write_integers(self, in->target_tokens, count, self->integers, err));
    TRY(backend_write_floats(self->device, view_rows(in->target_weights, 0, count), self->floats,
                             err));

    int32_t (*spans)[2] = (int32_t (*)[2])self->integers;
    *outputs = 0;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && forest->targets[end].row == forest->targets[first].row)
            end++;
        spans[*outputs][0] = first;
        spans[*outputs][1] = end - first;
        self->output_rows[(*outputs)++] = forest->targets[first].row;
    }
    TRY(write_integers(self, in->target_spans, *outputs, spans, err));
    TRY(write_integers(self, in->output_rows, *outputs, self->output_rows, err));

    for (int row = 0; row < forest->rows; row++)
        self->integers[row] = -1;
    for (int i = 0; i < *outputs; i++)
        self->integers[self->output_rows[i]] = i;
    return write_integers(self, in->output_slots, forest->rows, self->integers, err);
}

/* A row's key depends on the tokens up to it alone, so packing and sharing do not change it. */
static status write_dropout_keys(feeder *self, const token_forest *forest, uint64_t seed,
                                 int outputs, error *err)
{
    for (int row = 0; row < forest->rows; row++) {
        const int depth = forest->positions[row];
        const uint64_t before = depth == 0 ? seed : self->prefix_hashes[depth - 1];
        self->prefix_hashes[depth] = hash_combine(before, (uint64_t)forest->tokens[row]);
        self->row_keys[row] = (uint32_t)self->prefix_hashes[depth];
    }
    TRY(write_integers(self, self->g->inputs.row_keys, forest->rows, self->row_keys, err));
    for (int i = 0; i < outputs; i++)
        self->row_keys[i] = self->row_keys[self->output_rows[i]];
    return write_integers(self, self->g->inputs.output_keys, outputs, self->row_keys, err);
}

status feed_forest(feeder *self, const token_forest *forest, double loss_scale,
                   uint64_t dropout_seed, int *outputs, error *err)
{
    TRY(write_tokens(self, forest->tokens, forest->positions, forest->rows, err));
    TRY(write_spans(self, forest, err));
    TRY(write_targets(self, forest, loss_scale, outputs, err));
    return write_dropout_keys(self, forest, dropout_seed, *outputs, err);
}

status feed_sequence(feeder *self, const int32_t *tokens, int count, int position, int outputs,
                     error *err)
{
    for (int i = 0; i < count; i++)
        self->integers[i] = position + i;
    TRY(write_tokens(self, tokens, self->integers, count, err));

    int32_t *slot = self->integers;
    for (int i = 0; i < count; i++) {
        *slot++ = 0;
        *slot++ = position + i;
    }
    TRY(write_integers(self, self->g->inputs.spans, count, self->integers, err));
    for (int i = 0; i < outputs; i++)
        self->output_rows[i] = count - outputs + i;
    return write_integers(self, self->g->inputs.output_rows, outputs, self->output_rows, err);
}
