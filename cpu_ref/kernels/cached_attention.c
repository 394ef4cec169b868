/* Attention over a cache. Each KV head's slots are one run of memory, in blocks of TILE slots: keys
 * as [size, TILE] and values as [TILE, size]. All query heads of a group read a block together. */
#include "kernels/attention.h"
#include "kernels/ops.h"

#include <float.h>

/* Up to here each row is treated alone, with the keys along the vectors. */
constexpr int FEW_ROWS = 8;
constexpr int KEY_PIECES = 8; /* a lone row's keys are cut into this many tasks, for each KV head */

/* One KV head's block of one cache. */
typedef struct {
    void *data;
    bool is_f16;
} cache_block;

static cache_block block_of(const worker *self, view cache, head_layout heads, int kv_head,
                            int slot)
{
    const size_t first = ((size_t)kv_head * cache.rows + slot - slot % TILE) * heads.size;
    return (cache_block){(char *)host_first(self->host, cache) + first * element_bytes(cache.type),
                         cache.type == TYPE_F16};
}

/* Element i of `values` goes to index first + i step. */
static void write_to_block(cache_block block, const float *values, int count, int first, int step)
{
    uint16_t halves[HEAD_SIZE_LIMIT];
    for (int i = 0; block.is_f16 && i < count; i += LANES)
        store_f16(halves + i, matrix_load(dense((float *)values, 1, count), 0, i));
    for (int i = 0, index = first; i < count; i++, index += step) {
        if (block.is_f16)
            ((uint16_t *)block.data)[index] = halves[i];
        else
            ((float *)block.data)[index] = values[i];
    }
}

/* The block as f32: itself, or a copy in `scratch`. */
static float *read_block(cache_block block, int size, float *scratch)
{
    if (!block.is_f16)
        return block.data;
    for (int i = 0; i < TILE * size; i += LANES)
        store(scratch + i, load_f16((const uint16_t *)block.data + i));
    return scratch;
}

static void store_row(const worker *self, const cached_attention_op *o, int row)
{
    const int slot = index_at(indices_of(self, o->slots), row, 1), size = o->heads.size;
    for (int head = 0; head < o->heads.kv_heads; head++) {
        write_to_block(block_of(self, o->key_cache, o->heads, head, slot),
                       matrix_at(matrix_of(self, o->k), row, head * size), size, slot % TILE, TILE);
        write_to_block(block_of(self, o->value_cache, o->heads, head, slot),
                       matrix_at(matrix_of(self, o->v), row, head * size), size, slot % TILE * size,
                       1);
    }
}

static visibility slot_visibility(const query_tile *tile, int first)
{
    bool some = false, all = true;
    for (int i = 0; i < tile->count; i++) {
        some |= tile->first_key[i] < first + TILE && tile->own_key[i] >= first;
        all &= tile->first_key[i] <= first && tile->own_key[i] >= first + TILE - 1;
    }
    return all ? SEES_ALL : some ? SEES_SOME : SEES_NONE;
}

static void attend_many_rows(worker *self, const cached_attention_op *o, int head, span rows)
{
    query_tile *tile = self->local;
    const head_layout heads = o->heads;
    const int kv_head = head / (heads.query_heads / heads.kv_heads), size = heads.size;
    const index_table slots = indices_of(self, o->slots);
    queries_begin(tile, head_of(matrix_of(self, o->q), heads, head, rows), o->scale);
    span seen = {INT32_MAX, 0};
    for (int i = 0; i < TILE; i++) {
        const int row = MIN(rows.first + i, rows.end - 1);
        tile->first_key[i] = index_at(slots, row, 0);
        tile->own_key[i] = index_at(slots, row, 1);
        seen = (span){MIN(seen.first, tile->first_key[i]), MAX(seen.end, tile->own_key[i] + 1)};
    }
    for (int first = seen.first / TILE * TILE; first < seen.end; first += TILE) {
        const visibility sees = slot_visibility(tile, first);
        if (sees == SEES_NONE)
            continue;
        float *k =
            read_block(block_of(self, o->key_cache, heads, kv_head, first), size, tile->keys);
        float *v =
            read_block(block_of(self, o->value_cache, heads, kv_head, first), size, tile->values);
        queries_attend(tile, &(key_tile){.first = first,
                                         .count = MIN(TILE, seen.end - first),
                                         .keys = by_cols(dense(k, size, TILE)),
                                         .values = by_cols(dense(v, TILE, size)),
                                         .masked = sees == SEES_SOME});
    }
    queries_end(tile, head_of(matrix_of(self, o->out), heads, head, rows));
}

/* What one query head of a lone row has gathered from one piece of its keys. */
typedef struct {
    alignas(64) float sums[HEAD_SIZE_LIMIT];
    float peak, divisor;
} partial_result;

size_t cached_attention_shared_bytes(const cached_attention_op *o)
{
    return sizeof(partial_result) * FEW_ROWS * KEY_PIECES * o->heads.query_heads;
}

/* For all query heads, in order. */
static partial_result *partials_of(const worker *self, head_layout heads, int row, int piece)
{
    return (partial_result *)self->shared + (size_t)(row * KEY_PIECES + piece) * heads.query_heads;
}

/* Turns a block's scores, of which those in `seen` count, into weights relative to the new peak. */
static void weigh_block(partial_result *result, int size, span seen, float scale, float *scores)
{
    vfloat peaks = splat(result->peak), weights = splat(0);
    for (int col = 0; col < TILE; col += LANES) {
        const vint key = counting_from(col);
        const vfloat score = choose((key >= seen.first) & (key < seen.end),
                                    load(scores + col) * scale, splat(-INFINITY));
        store(scores + col, score);
        peaks = larger(peaks, score);
    }
    const float peak = lane_max(peaks);
    for (int col = 0; col < TILE; col += LANES) {
        const vfloat weight = power_of_two(load(scores + col) - peak);
        store(scores + col, weight);
        weights += weight;
    }
    const vfloat fade = power_of_two(splat(result->peak - peak));
    for (int col = 0; col < size; col += LANES)
        store(result->sums + col, load(result->sums + col) * fade);
    result->divisor = result->divisor * fade[0] + lane_sum(weights);
    result->peak = peak;
}

/* sums += left times the block's rows from `first_row`, which are `cols` wide. */
static void multiply_by_block(query_tile *scratch, matrix left, cache_block block, int first_row,
                              int cols, cache_block next, matrix sums)
{
    if (block.is_f16 && cols % TILE == 0) {
        multiply_f16(left, (const uint16_t *)block.data + (size_t)first_row * cols, next.data,
                     sums);
        return;
    }
    float *values = read_block(block, scratch->size, scratch->keys);
    const matrix rows = dense(values + (size_t)first_row * cols, left.cols, cols);
    multiply_floats(by_rows(left), copy_to_scratch(rows, scratch->values), sums, true);
}

/* For the query heads `group` of one KV head; there are at most TILE. */
static void attend_lone_row(worker *self, const cached_attention_op *o, int row, span group,
                            int piece)
{
    query_tile *scratch = self->local;
    const head_layout heads = o->heads;
    const int kv_head = group.first / (heads.query_heads / heads.kv_heads);
    const int count = group.end - group.first, size = scratch->size = heads.size;
    partial_result *results = partials_of(self, heads, row, piece) + group.first;
    const matrix sums = {results->sums, count, ROUND_UP(size, LANES),
                         sizeof *results / sizeof(float)};
    for (int i = 0; i < count; i++) {
        results[i].peak = -FLT_MAX;
        results[i].divisor = 0;
    }
    matrix_copy((matrix){}, 0, sums);

    const index_table slots = indices_of(self, o->slots);
    const span seen = {index_at(slots, row, 0), index_at(slots, row, 1) + 1};
    const int start = seen.first / TILE * TILE;
    const span part = piece_of(seen.end - start, TILE, KEY_PIECES, piece);
    const matrix queries =
        dense(matrix_at(matrix_of(self, o->q), row, group.first * size), count, size);
    const matrix scores = dense(scratch->scores, count, TILE);
    for (int first = start + part.first; first < start + part.end; first += TILE) {
        const span used = {MAX(seen.first - first, 0), MIN(seen.end - first, TILE)};
        const cache_block keys = block_of(self, o->key_cache, heads, kv_head, first);
        const cache_block values = block_of(self, o->value_cache, heads, kv_head, first);
        const cache_block next_keys = block_of(self, o->key_cache, heads, kv_head, first + TILE);
        matrix_copy((matrix){}, 0, scores);
        multiply_by_block(scratch, queries, keys, 0, TILE, values, scores);
        for (int i = 0; i < count; i++)
            weigh_block(&results[i], size, used, o->scale * LOG2_E, matrix_at(scores, i, 0));
        multiply_by_block(scratch, matrix_cols(scores, used.first, used.end - used.first), values,
                          used.first, size, next_keys, sums);
    }
}

static void attend_piece(worker *self, const cached_attention_op *o, int row, int kv_head,
                         int piece)
{
    const int group = o->heads.query_heads / o->heads.kv_heads, end = (kv_head + 1) * group;
    for (int head = kv_head * group; head < end; head += TILE)
        attend_lone_row(self, o, row, (span){head, MIN(head + TILE, end)}, piece);
}

static void merge_pieces(const worker *self, const cached_attention_op *o, int row, int head)
{
    const partial_result *pieces[KEY_PIECES];
    float peak = -FLT_MAX, shares[KEY_PIECES], divisor = 0;
    for (int i = 0; i < KEY_PIECES; i++) {
        pieces[i] = partials_of(self, o->heads, row, i) + head;
        peak = MAX(peak, pieces[i]->peak);
    }
    for (int i = 0; i < KEY_PIECES; i++) {
        shares[i] = power_of_two(splat(pieces[i]->peak - peak))[0];
        divisor += shares[i] * pieces[i]->divisor;
    }
    const matrix out = head_of(matrix_of(self, o->out), o->heads, head, (span){row, row + 1});
    for (int col = 0; col < out.cols; col += LANES) {
        vfloat sum = splat(0);
        for (int i = 0; i < KEY_PIECES; i++)
            sum = multiply_add(load(pieces[i]->sums + col), splat(shares[i]), sum);
        matrix_store(out, 0, col, sum / divisor);
    }
}

void run_cached_attention(worker *self, const cached_attention_op *o)
{
    const head_layout heads = o->heads;
    const int rows = o->q.rows, tiles = DIVIDE_UP(rows, TILE);
    for (span part; next_rows(self, rows, 2 * o->k.cols, &part);) {
        for (int row = part.first; row < part.end; row++)
            store_row(self, o, row);
    }
    if (rows > FEW_ROWS) {
        for (int task; next_task(self, tiles * heads.query_heads, &task);)
            attend_many_rows(self, o, task / tiles, tile_span(tiles - 1 - task % tiles, rows));
        return;
    }
    for (span part;
         next_rows(self, rows * heads.kv_heads * KEY_PIECES, TILE * heads.size, &part);) {
        for (int i = part.first; i < part.end; i++)
            attend_piece(self, o, i / KEY_PIECES / heads.kv_heads, i / KEY_PIECES % heads.kv_heads,
                         i % KEY_PIECES);
    }
    for (span part; next_rows(self, rows * heads.query_heads, KEY_PIECES * heads.size, &part);) {
        for (int i = part.first; i < part.end; i++)
            merge_pieces(self, o, i / heads.query_heads, i % heads.query_heads);
    }
}
