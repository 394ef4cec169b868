/* Softmax attention for up to TILE queries of one head, fed a tile of keys at a time.
 *
 * The queries lie along the vectors, so the running maximum and divisor need no sums across lanes,
 * and keys and values are read in whatever order they are stored. Scores are in units of log 2. */
#ifndef VULKORA_KERNELS_ATTENTION_H
#define VULKORA_KERNELS_ATTENTION_H

#include "kernels/multiply.h"

constexpr int HEAD_SIZE_LIMIT = 256;

typedef struct {
    int count, size; /* of the queries, and of a head */
    /* Query i sees at most the keys from first_key[i] to own_key[i]. The caller fills these. */
    alignas(64) int32_t first_key[TILE], own_key[TILE];
    float peaks[TILE], divisors[TILE];
    float queries[HEAD_SIZE_LIMIT * TILE], sums[HEAD_SIZE_LIMIT * TILE]; /* [size, queries] */
    float scores[TILE * TILE];                                           /* [keys, queries] */
    float keys[TILE * HEAD_SIZE_LIMIT], values[TILE * HEAD_SIZE_LIMIT];  /* the caller's to use */
} query_tile;

typedef struct {
    int first, count;
    strided keys;   /* [count, size] */
    strided values; /* [size, count] */
    /* Whether some query does not see some key. Then, if there are spans, key j is also hidden from
     * the queries whose own key is not below its end. */
    bool masked;
    index_table spans;
    matrix next_keys, next_values; /* to prefetch; optional */
} key_tile;

#define queries_begin PER_SET(queries_begin)
void queries_begin(query_tile *self, matrix queries, float scale);
#define queries_attend PER_SET(queries_attend)
void queries_attend(query_tile *self, const key_tile *keys);
#define queries_end PER_SET(queries_end)
void queries_end(query_tile *self, matrix out);

/* How much of a tile of a forest's queries sees a tile of its keys. */
typedef enum {
    SEES_NONE,
    SEES_SOME,
    SEES_ALL
} visibility;

#define forest_visibility PER_SET(forest_visibility)
visibility forest_visibility(index_table spans, span queries, span keys);

INLINE span tile_span(int tile, int rows)
{
    return (span){tile * TILE, MIN(rows, (tile + 1) * TILE)};
}

/* One head of some rows. */
INLINE matrix head_of(matrix all, head_layout heads, int head, span rows)
{
    return matrix_cols(matrix_rows(all, rows.first, rows.end - rows.first), head * heads.size,
                       heads.size);
}

/* Rows of a large matrix may be a power of two apart, and then crowd a few sets of the cache. This
 * makes a dense copy, padded to whole vectors. */
INLINE matrix copy_to_scratch(matrix from, float *scratch)
{
    const matrix copy = dense(scratch, from.rows, ROUND_UP(from.cols, LANES));
    matrix_copy(from, 1, copy);
    return copy;
}

#endif
