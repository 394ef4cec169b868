/* Attention's gradients, from scores that are made again a tile at a time.
 *
 * A task owns a tile of one KV head's keys, and so their dk and dv. Its shares of dq are added in
 * the order of the key tiles, by taking turns: that gives the same sums on any number of threads
 * without making the scores twice. Tasks are handed out in that order too, so none waits for one
 * that has not started. */
#include "kernels/attention.h"
#include "kernels/ops.h"

#include <assert.h>

typedef struct {
    float keys[TILE * HEAD_SIZE_LIMIT];                           /* [keys, size] */
    float keys_across[HEAD_SIZE_LIMIT * TILE];                    /* [size, keys], scaled */
    float values_across[HEAD_SIZE_LIMIT * TILE];                  /* [size, keys] */
    float dk[TILE * HEAD_SIZE_LIMIT], dv[TILE * HEAD_SIZE_LIMIT]; /* [keys, size] */
    float weights[TILE * TILE], dscores[TILE * TILE];             /* [queries, keys] */
    int32_t ends[TILE];
} backward_scratch;

static_assert(sizeof(backward_scratch) <= LOCAL_BYTES, "a thread's scratch memory is too small");

/* One tile of one head's queries, in the shared scratch memory. Three arrays [TILE, padded size]
 * follow it: q, dout and dq. */
typedef struct {
    alignas(64) atomic_long turn;     /* the key tile that adds to dq next */
    alignas(64) float log_sums[TILE]; /* in units of log 2 */
    float dots[TILE];                 /* dout . out */
} query_state;

typedef struct {
    query_state *state;
    int first; /* row */
    matrix q, dout, dq;
} query_block;

static size_t block_bytes(head_layout heads)
{
    return sizeof(query_state) + 3 * sizeof(float) * TILE * ROUND_UP(heads.size, LANES);
}

size_t attention_backward_shared_bytes(const attention_op *o)
{
    return block_bytes(o->heads) * o->heads.query_heads * DIVIDE_UP(o->q.range.capacity, TILE);
}

static query_block block_of(const worker *self, const attention_op *o, int head, int tile)
{
    const size_t index = (size_t)head * DIVIDE_UP(o->q.rows, TILE) + tile;
    query_state *state = (query_state *)((char *)self->shared + index * block_bytes(o->heads));
    const int rows = MIN(TILE, o->q.rows - tile * TILE), size = ROUND_UP(o->heads.size, LANES);
    const size_t area = (size_t)TILE * size;
    float *arrays = (float *)(state + 1);
    return (query_block){state, tile * TILE, dense(arrays, rows, size),
                         dense(arrays + area, rows, size), dense(arrays + 2 * area, rows, size)};
}

/* The first tile of keys that a tile of queries can see. */
static int first_key_tile(index_table spans, int query_tile_index)
{
    return index_at(spans, query_tile_index * TILE, 0) / TILE;
}

static void prepare_queries(const worker *self, const attention_backward_op *o, int head, int tile)
{
    const attention_op *forward = &o->forward;
    const span rows = tile_span(tile, forward->q.rows);
    const query_block block = block_of(self, forward, head, tile);
    matrix_copy(head_of(matrix_of(self, forward->q), forward->heads, head, rows), 1, block.q);
    matrix_copy(head_of(matrix_of(self, o->dout), forward->heads, head, rows), 1, block.dout);
    matrix_copy((matrix){}, 0, block.dq);
    const matrix out = head_of(matrix_of(self, forward->out), forward->heads, head, rows);
    const matrix log_sum_exp = matrix_of(self, forward->log_sum_exp);
    for (int row = 0; row < out.rows; row++) {
        block.state->dots[row] = row_dot(out, block.dout, row);
        block.state->log_sums[row] = *matrix_at(log_sum_exp, rows.first + row, head) * LOG2_E;
    }
    atomic_store(&block.state->turn, first_key_tile(indices_of(self, forward->spans), tile));
}

/* The keys of a task, and their gradients so far. */
typedef struct {
    int tile;
    span rows;
    int latest_end; /* no query from here on sees any of them */
    matrix k, k_across, v_across, dk, dv;
    backward_scratch *scratch;
} key_block;

/* Some of a tile's queries, and the keys that they may see, each counted from its tile's start. */
typedef struct {
    span queries, keys;
} region;

INLINE matrix rows_in(matrix m, span rows)
{
    return matrix_rows(m, rows.first, rows.end - rows.first);
}

INLINE matrix cols_in(matrix m, span cols)
{
    return matrix_cols(m, cols.first, ROUND_UP(cols.end, LANES) - cols.first);
}

INLINE matrix scores_in(float *tile, region part)
{
    return cols_in(rows_in(dense(tile, TILE, TILE), part.queries), part.keys);
}

/* Turns scores into weights, and the weights' gradients into those of the scores. */
INLINE void softmax_backward(const key_block *keys, const query_block *queries, region part,
                             bool masked)
{
    backward_scratch *scratch = keys->scratch;
    const int first_key = keys->rows.first;
    for (int row = part.queries.first; row < part.queries.end; row++) {
        const int query = queries->first + row;
        const float log_sum = queries->state->log_sums[row], dot = queries->state->dots[row];
        for (int col = part.keys.first; col < part.keys.end; col += LANES) {
            const int i = row * TILE + col;
            vfloat weight = power_of_two(load(scratch->weights + i) - log_sum);
            if (masked) {
                const vint seen = (counting_from(first_key + col) <= query) &
                                  (load_words(scratch->ends + col) > query);
                weight = choose(seen, weight, splat(0));
            }
            store(scratch->weights + i, weight);
            store(scratch->dscores + i, weight * (load(scratch->dscores + i) - dot));
        }
    }
}

/* Adds to dk and dv, and leaves the gradient of the scores, without their scale. */
static void backward_region(const key_block *keys, const query_block *queries, region part,
                            bool masked, const query_block *next)
{
    const matrix weights = scores_in(keys->scratch->weights, part);
    const matrix dscores = scores_in(keys->scratch->dscores, part);
    const matrix q = rows_in(queries->q, part.queries), dout = rows_in(queries->dout, part.queries);
    multiply_floats(by_rows(q), cols_in(keys->k_across, part.keys), weights, false);
    multiply_and_prefetch(by_rows(dout), cols_in(keys->v_across, part.keys), dscores, false,
                          rows_in(queries->dq, part.queries));
    if (masked)
        softmax_backward(keys, queries, part, true);
    else
        softmax_backward(keys, queries, part, false);
    multiply_and_prefetch(by_cols(weights), dout, rows_in(keys->dv, part.keys), true,
                          rows_in(next->q, part.queries));
    multiply_and_prefetch(by_cols(dscores), q, rows_in(keys->dk, part.keys), true,
                          rows_in(next->dout, part.queries));
}

/* Covers what the queries `rows` see of the keys, and returns the number of regions. Where some is
 * hidden, each half of the queries skips the keys before its first root and after its last row. */
static int find_regions(index_table spans, span rows, const key_block *keys, visibility sees,
                        region out[2])
{
    const span all = keys->rows;
    const int step = sees == SEES_ALL ? TILE : TILE / 2;
    int count = 0;
    for (int first = rows.first; first < MIN(rows.end, keys->latest_end); first += step) {
        const int end = MIN(first + step, MIN(rows.end, keys->latest_end));
        const int first_key = MAX(index_at(spans, first, 0) - all.first, 0) / LANES * LANES;
        out[count++] = (region){{first - rows.first, end - rows.first},
                                {first_key, MIN(end, all.end) - all.first}};
    }
    return count;
}

static key_block load_keys(const worker *self, const attention_op *o, int kv_head, int tile)
{
    backward_scratch *scratch = self->local;
    const span rows = tile_span(tile, o->q.rows);
    const matrix k = head_of(matrix_of(self, o->k), o->heads, kv_head, rows);
    const int across = ROUND_UP(k.rows, LANES), size = ROUND_UP(k.cols, LANES);
    key_block keys = {
        .tile = tile,
        .rows = rows,
        .k = copy_to_scratch(k, scratch->keys),
        .k_across = {scratch->keys_across, k.cols, across, TILE},
        .v_across = {scratch->values_across, k.cols, across, TILE},
        .dk = dense(scratch->dk, k.rows, size),
        .dv = dense(scratch->dv, k.rows, size),
        .scratch = scratch,
    };
    matrix_transpose(k, o->scale * LOG2_E, keys.k_across);
    matrix_transpose(head_of(matrix_of(self, o->v), o->heads, kv_head, rows), 1, keys.v_across);
    matrix_copy((matrix){}, 0, keys.dk);
    matrix_copy((matrix){}, 0, keys.dv);
    const index_table spans = indices_of(self, o->spans);
    for (int i = 0; i < TILE; i++) {
        scratch->ends[i] = i < k.rows ? index_at(spans, rows.first + i, 1) : 0;
        keys.latest_end = MAX(keys.latest_end, scratch->ends[i]);
    }
    return keys;
}

static void visit_queries(const worker *self, const attention_backward_op *o, const key_block *keys,
                          int head, int tile)
{
    const attention_op *forward = &o->forward;
    const span rows = tile_span(tile, forward->q.rows);
    const query_block queries = block_of(self, forward, head, tile);
    const index_table spans = indices_of(self, forward->spans);
    const visibility sees = forest_visibility(spans, rows, keys->rows);
    const int group = forward->heads.query_heads / forward->heads.kv_heads;
    const query_block next = (head + 1) % group > 0
                                 ? block_of(self, forward, head + 1, tile)
                                 : block_of(self, forward, head + 1 - group, MAX(tile - 1, 0));
    region parts[2];
    const int count = find_regions(spans, rows, keys, sees, parts);
    for (int i = 0; i < count; i++)
        backward_region(keys, &queries, parts[i], sees == SEES_SOME, &next);

    team_wait_for(&queries.state->turn, keys->tile);
    const bool is_last = tile == keys->tile; /* a query's own keys are its last */
    const matrix dq = head_of(matrix_of(self, o->dq), forward->heads, head, rows);
    for (int i = 0; i < count; i++)
        multiply_and_prefetch(by_rows(scores_in(keys->scratch->dscores, parts[i])),
                              rows_in(keys->k, parts[i].keys),
                              rows_in(queries.dq, parts[i].queries), true,
                              is_last ? rows_in(dq, parts[i].queries) : (matrix){});
    atomic_store_explicit(&queries.state->turn, keys->tile + 1, memory_order_release);
    if (is_last)
        matrix_copy(queries.dq, forward->scale, dq);
}

static void backward_keys(const worker *self, const attention_backward_op *o, int kv_head, int tile)
{
    const attention_op *forward = &o->forward;
    const head_layout heads = forward->heads;
    const key_block keys = load_keys(self, forward, kv_head, tile);
    const index_table spans = indices_of(self, forward->spans);
    int last = tile;
    while ((last + 1) * TILE < forward->q.rows && first_key_tile(spans, last + 1) <= tile)
        last++;
    /* From the last queries, which all key tiles of a tree share, so the next task can follow. */
    const int group = heads.query_heads / heads.kv_heads;
    for (int queries = last; queries >= tile; queries--) {
        for (int head = kv_head * group; head < (kv_head + 1) * group; head++)
            visit_queries(self, o, &keys, head, queries);
    }
    matrix_copy(keys.dk, forward->scale,
                head_of(matrix_of(self, o->dk), heads, kv_head, keys.rows));
    matrix_copy(keys.dv, 1, head_of(matrix_of(self, o->dv), heads, kv_head, keys.rows));
}

void run_attention_backward(worker *self, const attention_backward_op *o)
{
    const head_layout heads = o->forward.heads;
    const int tiles = DIVIDE_UP(o->forward.q.rows, TILE);
    for (int task; next_task(self, tiles * heads.query_heads, &task);)
        prepare_queries(self, o, task % heads.query_heads, task / heads.query_heads);
    for (int task; next_task(self, tiles * heads.kv_heads, &task);)
        backward_keys(self, o, task % heads.kv_heads, task / heads.kv_heads);
}
