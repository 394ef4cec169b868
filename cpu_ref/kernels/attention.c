#include "kernels/attention.h"

#include "kernels/ops.h"

#include <assert.h>
#include <float.h>

static_assert(sizeof(query_tile) <= LOCAL_BYTES, "a thread's scratch memory is too small");

/* [rows, the queries in whole vectors] */
static matrix across_queries(const query_tile *self, float *data, int rows)
{
    return (matrix){data, rows, ROUND_UP(self->count, LANES), TILE};
}

void queries_begin(query_tile *self, matrix queries, float scale)
{
    self->count = queries.rows;
    self->size = queries.cols;
    matrix_transpose(queries, scale * LOG2_E, across_queries(self, self->queries, self->size));
    memset(self->sums, 0, (size_t)self->size * TILE * sizeof(float));
    for (int i = 0; i < TILE; i++) {
        self->peaks[i] = -FLT_MAX; /* finite, so that a tile of hidden keys weighs 0, not NaN */
        self->divisors[i] = 0;
    }
}

static void hide_scores(const query_tile *self, const key_tile *keys, matrix scores)
{
    for (int row = 0; row < scores.rows; row++) {
        const int key = keys->first + row;
        const int end = keys->spans.data ? index_at(keys->spans, key, 1) : INT32_MAX;
        for (int col = 0; col < scores.cols; col += LANES) {
            const vint own = load_words(self->own_key + col);
            const vint seen =
                (load_words(self->first_key + col) <= key) & (own >= key) & (own < end);
            float *score = matrix_at(scores, row, col);
            store(score, choose(seen, load(score), splat(-INFINITY)));
        }
    }
}

/* Turns scores into weights relative to the new peak, and rescales what was summed before. */
static void weigh_scores(query_tile *self, matrix scores)
{
    for (int col = 0; col < scores.cols; col += LANES) {
        const vfloat old_peak = load(self->peaks + col);
        vfloat peak = old_peak, other = old_peak, divisor = splat(0);
        for (int row = 0; row < scores.rows; row += 2) {
            peak = larger(peak, load(matrix_at(scores, row, col)));
            other = larger(other, load(matrix_at(scores, MIN(row + 1, scores.rows - 1), col)));
        }
        peak = larger(peak, other);
        for (int row = 0; row < scores.rows; row++) {
            const vfloat weight = power_of_two(load(matrix_at(scores, row, col)) - peak);
            store(matrix_at(scores, row, col), weight);
            divisor += weight;
        }
        const vfloat fade = power_of_two(old_peak - peak);
        store(self->peaks + col, peak);
        store(self->divisors + col, multiply_add(load(self->divisors + col), fade, divisor));
        const matrix sums = across_queries(self, self->sums, self->size);
        for (int row = 0; row < sums.rows; row++)
            store(matrix_at(sums, row, col), load(matrix_at(sums, row, col)) * fade);
    }
}

void queries_attend(query_tile *self, const key_tile *keys)
{
    const matrix scores = across_queries(self, self->scores, keys->count);
    multiply_and_prefetch(keys->keys, across_queries(self, self->queries, self->size), scores,
                          false, keys->next_keys);
    if (keys->masked)
        hide_scores(self, keys, scores);
    weigh_scores(self, scores);
    multiply_and_prefetch(keys->values, scores, across_queries(self, self->sums, self->size), true,
                          keys->next_values);
}

void queries_end(query_tile *self, matrix out)
{
    const matrix sums = across_queries(self, self->sums, self->size);
    for (int col = 0; col < sums.cols; col += LANES) {
        const vfloat inverse = 1 / load(self->divisors + col);
        for (int row = 0; row < sums.rows; row++)
            store(matrix_at(sums, row, col), load(matrix_at(sums, row, col)) * inverse);
    }
    matrix_transpose(sums, 1, out);
}

visibility forest_visibility(index_table spans, span queries, span keys)
{
    int earliest_end = INT32_MAX, latest_end = 0;
    for (int key = keys.first; key < keys.end; key++) {
        earliest_end = MIN(earliest_end, index_at(spans, key, 1));
        latest_end = MAX(latest_end, index_at(spans, key, 1));
    }
    if (latest_end <= queries.first)
        return SEES_NONE;
    return keys.end <= queries.first && earliest_end >= queries.end ? SEES_ALL : SEES_SOME;
}

static void attend_in_forest(worker *self, const attention_op *o, int head, span rows)
{
    query_tile *tile = self->local;
    const head_layout heads = o->heads;
    const int kv_head = head / (heads.query_heads / heads.kv_heads);
    const index_table spans = indices_of(self, o->spans);
    queries_begin(tile, head_of(matrix_of(self, o->q), heads, head, rows), o->scale);
    for (int i = 0; i < TILE; i++) {
        tile->first_key[i] = 0;
        tile->own_key[i] = rows.first + i;
    }
    for (int first = index_at(spans, rows.first, 0); first < rows.end; first += TILE) {
        const span seen = {first, MIN(first + TILE, rows.end)};
        const visibility sees = forest_visibility(spans, rows, seen);
        if (sees == SEES_NONE)
            continue;
        const matrix all_k = matrix_of(self, o->k), all_v = matrix_of(self, o->v);
        const matrix k = copy_to_scratch(head_of(all_k, heads, kv_head, seen), tile->keys);
        const matrix v = copy_to_scratch(head_of(all_v, heads, kv_head, seen), tile->values);
        key_tile keys = {first, k.rows, by_rows(k), by_cols(v), sees == SEES_SOME, .spans = spans};
        if (seen.end < rows.end) {
            const span next = {seen.end, MIN(seen.end + TILE, rows.end)};
            keys.next_keys = head_of(all_k, heads, kv_head, next);
            keys.next_values = head_of(all_v, heads, kv_head, next);
        } else {
            keys.next_values = head_of(matrix_of(self, o->out), heads, head, rows);
        }
        queries_attend(tile, &keys);
    }
    queries_end(tile, head_of(matrix_of(self, o->out), heads, head, rows));
    const matrix log_sum_exp = matrix_of(self, o->log_sum_exp);
    for (int i = 0; i < tile->count; i++)
        *matrix_at(log_sum_exp, rows.first + i, head) =
            tile->peaks[i] / LOG2_E + logf(tile->divisors[i]);
}

void run_attention(worker *self, const attention_op *o)
{
    const int tiles = DIVIDE_UP(o->q.rows, TILE);
    /* The last rows see the most keys, so each head starts with them. */
    for (int task; next_task(self, tiles * o->heads.query_heads, &task);)
        attend_in_forest(self, o, task / tiles, tile_span(tiles - 1 - task % tiles, o->q.rows));
}
