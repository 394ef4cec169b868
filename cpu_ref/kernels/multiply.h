/* Products of blocks that fit in a core's caches, in three arithmetics: f32, pairs of int16 and
 * fours of int8. Each keeps a tile of sums in registers, broadcasts from its left factor and loads
 * whole vectors from its right. */
#ifndef VULKORA_KERNELS_MULTIPLY_H
#define VULKORA_KERNELS_MULTIPLY_H

#include "kernels/matrix.h"

/* The depth of a block, in whole tiles. A panel fits the first-level cache. */
constexpr int DEPTH_LIMIT = 256;
/* A lone row needs no panel: it reads STREAMS rows of tiles by turns, and asks for each
 * PREFETCH_BYTES ahead. Zen 3 keeps more reads in flight over two runs of memory than over one. Zen
 * 5 does not, and needs them asked for earlier. */
constexpr int STREAM_DEPTH_LIMIT = 4096;
constexpr int STREAMS = LANES < 16 ? 2 : 1;
constexpr int PREFETCH_BYTES = 8192 / STREAMS;
constexpr int TILE_COLS = TILE_VECTORS * LANES;

/* Calls `kernel`(rows, vectors, ...) with both sizes as constants. */
#define WITH_ROWS(kernel, rows, ...)    \
    switch (rows) {                     \
    case 1:                             \
        kernel(1, __VA_ARGS__);         \
        break;                          \
    case 2:                             \
        kernel(2, __VA_ARGS__);         \
        break;                          \
    case 3:                             \
        kernel(3, __VA_ARGS__);         \
        break;                          \
    case 4:                             \
        kernel(4, __VA_ARGS__);         \
        break;                          \
    case 5:                             \
        kernel(5, __VA_ARGS__);         \
        break;                          \
    default:                            \
        kernel(TILE_ROWS, __VA_ARGS__); \
    }
#define WITH_TILE_SIZE(kernel, rows, vectors, ...)         \
    if ((vectors) >= TILE_VECTORS)                         \
        WITH_ROWS(kernel, rows, TILE_VECTORS, __VA_ARGS__) \
    else if ((vectors) == 1)                               \
        WITH_ROWS(kernel, rows, 1, __VA_ARGS__)            \
    else if ((vectors) == 2)                               \
        WITH_ROWS(kernel, rows, 2, __VA_ARGS__)            \
    else                                                   \
        WITH_ROWS(kernel, rows, 3, __VA_ARGS__)

/* A left factor in any order. */
typedef struct {
    const float *data;
    size_t row_step, depth_step;
} strided;

INLINE strided by_rows(matrix m)
{
    return (strided){m.data, m.stride, 1};
}

INLINE strided by_cols(matrix m)
{
    return (strided){m.data, 1, m.stride};
}

/* sums = or += left right, in f32. `right` and `sums` are scratch memory with whole vectors. Each
 * row of `upcoming` is prefetched while that row of the sums is made. */
#define multiply_and_prefetch PER_SET(multiply_and_prefetch)
void multiply_and_prefetch(strided left, matrix right, matrix sums, bool add, matrix upcoming);

INLINE void multiply_floats(strided left, matrix right, matrix sums, bool add)
{
    multiply_and_prefetch(left, right, sums, add, (matrix){});
}

/* sums += left right, for a few rows and a dense `right` in f16 that comes from memory. Its columns
 * are a multiple of TILE. As many elements from `ahead` are prefetched. */
#define multiply_f16 PER_SET(multiply_f16)
void multiply_f16(matrix left, const uint16_t *right, const uint16_t *ahead, matrix sums);

/* The right factor [depth, cols] of a large product: a weight or a matrix, or its transpose. */
typedef struct {
    const tiled_run *weight;
    matrix values; /* where there is no weight */
    bool transposed;
    int first_col; /* of the product: where the factor's columns start */
} right_factor;

/* The tile of a weight that holds this element of the factor. */
INLINE const uint8_t *factor_tile(const right_factor *self, int depth, int col)
{
    return self->transposed ? weight_tile(self->weight, col - self->first_col, depth)
                            : weight_tile(self->weight, depth, col);
}

typedef struct {
    uint8_t codes[DEPTH_LIMIT * TILE];
    float scales[DEPTH_LIMIT / BLOCK_GROUP * TILE * 2];
} unpacked_panel;

/* A block of a right factor, TILE columns wide, as one arithmetic reads it. */
typedef struct {
    const right_factor *factor;
    int first_depth, depth; /* `depth` is padded, as the arithmetic's depth_unit asks */
    int first_col;          /* of the product; a multiple of TILE */
    span cols;              /* those of the TILE that matter, in whole vectors */
    alignas(64) float scales[TILE], means[TILE];
    int32_t own_products[TILE];
    alignas(64) float strip[DEPTH_LIMIT * LANES];
    alignas(64) union {
        float floats[DEPTH_LIMIT * TILE];
        int32_t pairs[DEPTH_LIMIT / 2 * TILE];
        unpacked_panel unpacked;
    };
} panel;

/* Decodes the panel's columns [col, col + LANES) into rows `stride` apart. */
#define decode_strip PER_SET(decode_strip)
void decode_strip(const panel *self, int col, float *out, size_t stride);

typedef struct {
    int depth_unit, depth_limit, tile_rows;
    /* A row of the left factor, for one block, takes this many bytes. */
    size_t (*row_bytes)(int depth);
    void (*pack_row)(const float *values, int depth, void *out);
    /* Fills the panel's arrays from its other fields. */
    void (*load_panel)(panel *self);
    /* sums [rows, TILE] += left right, for up to tile_rows packed rows. */
    void (*multiply)(const void *left, int rows, const panel *right, float *sums);
    /* In place of those two, for a lone row and the transpose of a weight: sums [count, TILE] +=
     * the row times `count` rows of tiles, from `first` on. */
    void (*stream)(const void *left, const tiled_run *run, int first, int count, float *sums);
} arithmetic;

/* Those of `count` rows of tiles that are read together in one round, as steps from the first. */
typedef struct {
    int count, rows[STREAMS];
} stream_round;

INLINE int stream_rounds(int count)
{
    return DIVIDE_UP(count, STREAMS);
}

/* Each stream goes on where it was in the round before. */
INLINE stream_round round_of(int count, int round)
{
    const int rounds = stream_rounds(count), streams = DIVIDE_UP(count, rounds);
    stream_round own = {};
    for (int i = 0; i < streams; i++) {
        const span rows = piece_of(count, 1, streams, i);
        if (rows.first + round < rows.end)
            own.rows[own.count++] = rows.first + round;
    }
    return own;
}

#define float_arithmetic PER_SET(float_arithmetic)
#define pair_arithmetic PER_SET(pair_arithmetic)
#define byte_arithmetic PER_SET(byte_arithmetic)
#define tile_arithmetic PER_SET(tile_arithmetic)
extern const arithmetic float_arithmetic;
const arithmetic *pair_arithmetic(bool folded);
/* These two are for the transpose of a weight only: of codes, and of floats for a lone row. */
const arithmetic *byte_arithmetic(weight_format format, bool lone_row);
extern const arithmetic tile_arithmetic;

static inline size_t float_row_bytes(int depth)
{
    return (size_t)depth * sizeof(float);
}

static inline void pack_float_row(const float *values, int depth, void *out)
{
    memcpy(out, values, float_row_bytes(depth));
}

#endif
