/* The 8-bit integer arithmetic, for serving. Inputs and weights have a scale for each TILE of
 * depth. NF4's codes become bytes by a table.
 *
 * Where there is no instruction that sums four byte products, two are summed into each 16-bit half
 * of a lane, and a group of steps goes by before the halves are widened. The inputs' scale bounds
 * the length of what each half meets, so that the true sum fits; on the way it may wrap. */
#include "kernels/bytes.h"
#include "kernels/multiply.h"

/* A step is four of depth. */
enum {
    STEPS = TILE / 4,
    GROUPS = STEPS / GROUP_STEPS,
    BYTE_TILE_ROWS = GROUPS > 1 ? 3 : 4, /* each takes two sets of sums in registers */
    LINE_BYTES = TILE * 4,
};

/* Of the scales that fit, the one that rounds NF4's values least. */
#define NF4_UNIT (GROUPS > 1 ? 63.3f : 112.0f)
#define NF4_BIAS (GROUPS > 1 ? 64 : 128)
/* 2^15 / (63 sqrt(8)), less what rounding may add. */
#define HALF_LENGTH 182.0f

typedef struct {
    int8_t values[TILE];
    float scale;
    int32_t corrections[GROUPS]; /* each cancels the weights' bias in one group */
} input_block;

static size_t row_bytes(int depth)
{
    return (size_t)depth / TILE * sizeof(input_block);
}

static float longest_half(const float values[TILE])
{
    float longest = 0;
    for (int k = 0; k < TILE; k += 4 * GROUP_STEPS) {
        float squares[4] = {0};
        for (int i = k; i < k + 4 * GROUP_STEPS; i += 4) {
            for (int n = 0; n < 4; n++)
                squares[n] += values[i + n] * values[i + n];
        }
        longest = MAX(longest, MAX(squares[0] + squares[1], squares[2] + squares[3]));
    }
    return sqrtf(longest);
}

static int32_t correction_of(const int8_t *group)
{
    if (GROUPS == 1) {
        int32_t sum = 0;
        for (int i = 0; i < TILE; i++)
            sum += group[i];
        return -NF4_BIAS * sum;
    }
    vint sums = splat_int(0);
    for (int step = 0; step < GROUP_STEPS; step++)
        sums = add_code_products(sums, splat_int(NF4_BIAS * 0x01010101u),
                                 splat_word(group + 4 * step));
    return add_halves(~sums, splat_int(0x00010001))[0];
}

static void pack_row(const float *values, int depth, void *out)
{
    input_block *block = out;
    for (int k = 0; k < depth; k += TILE, block++) {
        const float for_peak = peak_of(values + k) * (1.0f / 127);
        const float for_length = GROUPS > 1 ? longest_half(values + k) * (1 / HALF_LENGTH) : 0;
        block->scale = for_length > for_peak ? for_length : for_peak;
        round_to_bytes(values + k, block->scale, block->values);
        for (int group = 0; group < GROUPS; group++)
            block->corrections[group] = correction_of(block->values + group * 4 * GROUP_STEPS);
    }
}

/* `half` is 0 for the low nibbles, and 1 for the high. */
INLINE vint codes_to_bytes(vint words, int half)
{
    uint8_t table[16];
    UNROLL
    for (int i = 0; i < 16; i++)
        table[i] = (uint8_t)(code_values[i] * NF4_UNIT + NF4_BIAS + 0.5f);
    return look_up_bytes(table, words >> 4 * half & 0x0f0f0f0f);
}

/* Few rows wait for memory, and turn codes into bytes on the way. More share one unpacked copy. */
typedef enum {
    FROM_BYTES,
    FROM_CODES,
    FROM_UNPACKED_CODES
} weight_source;

static weight_source source_of(const panel *self)
{
    if (self->factor->weight->shape.format != WEIGHT_NF4)
        return FROM_BYTES;
    return self->rows > 2 ? FROM_UNPACKED_CODES : FROM_CODES;
}

INLINE vfloat scales_of(bool is_nf4, const tiled_weight *weight, const uint8_t *tile, int col)
{
    const uint8_t *scales = tile + weight->value_bytes;
    return is_nf4 ? load_as(weight->shape.scale_format, scales, col) * (1 / NF4_UNIT)
                  : load_as(WEIGHT_BF16, scales, col);
}

static void load_panel(panel *self)
{
    if (source_of(self) != FROM_UNPACKED_CODES)
        return;
    const tiled_weight *weight = self->factor->weight;
    for (int k = 0; k < self->depth; k += TILE) {
        const uint8_t *tile = weight_tile(weight, self->first_col, self->first_depth + k);
        unpacked_tile *out = &self->unpacked[k / TILE];
        for (int col = 0; col < TILE; col += LANES) {
            store(out->scales + col, scales_of(true, weight, tile, col));
            UNROLL
            for (int step = 0; step < STEPS; step++)
                store_words(
                    out->bytes + step * LINE_BYTES + col * 4,
                    codes_to_bytes(load_words(tile + step / 2 * LINE_BYTES + col * 4), step % 2));
        }
    }
}

typedef vint register_tile[BYTE_TILE_ROWS][TILE_VECTORS];

INLINE void add_step(int rows, weight_source source, const input_block *left, size_t stride,
                     const uint8_t *values, int step, register_tile tile)
{
    const uint8_t *line = values + (size_t)(source == FROM_CODES ? step / 2 : step) * LINE_BYTES;
    vint across[TILE_VECTORS];
    UNROLL
    for (int v = 0; v < TILE_VECTORS; v++) {
        const uint8_t *words = line + v * sizeof(vint);
        across[v] =
            source == FROM_CODES ? codes_to_bytes(load_words(words), step % 2) : load_words(words);
    }
    UNROLL
    for (int row = 0; row < rows; row++) {
        const vint inputs = splat_word(&left[row * stride].values[step * 4]);
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            tile[row][v] = source == FROM_BYTES
                               ? add_byte_products(tile[row][v], across[v], inputs)
                               : add_code_products(tile[row][v], across[v], inputs);
    }
}

/* The integer products of one block of inputs, and TILE_COLS columns of one tile. */
INLINE void multiply_block(int rows, weight_source source, const input_block *left, size_t stride,
                           const uint8_t *values, register_tile totals)
{
    const bool is_biased = source != FROM_BYTES || BYTE_BIAS > 0;
    UNROLL
    for (int group = 0; group < GROUPS; group++) {
        register_tile tile;
        UNROLL
        for (int i = 0; i < rows * TILE_VECTORS; i++)
            tile[i / TILE_VECTORS][i % TILE_VECTORS] =
                splat_int(is_biased ? left[i / TILE_VECTORS * stride].corrections[group] : 0);
        UNROLL
        for (int step = 0; step < GROUP_STEPS; step++)
            add_step(rows, source, left, stride, values, group * GROUP_STEPS + step, tile);
        UNROLL
        for (int i = 0; i < rows * TILE_VECTORS; i++) {
            const vint sums = tile[i / TILE_VECTORS][i % TILE_VECTORS];
            vint *total = &totals[i / TILE_VECTORS][i % TILE_VECTORS];
            const vint before = group > 0 ? *total : splat_int(0);
            if (source == FROM_BYTES || GROUPS == 1)
                *total = before + sums;
            else
                *total = add_pair_products(before, sums, splat_int(0x00010001));
        }
    }
}

/* For the TILE_COLS columns from `first`. */
INLINE void multiply_tile(int rows, weight_source source, const input_block *left,
                          const panel *right, int first, float *sums)
{
    if (rows > (source == FROM_CODES ? 2 : BYTE_TILE_ROWS))
        __builtin_unreachable();
    const tiled_weight weight = *right->factor->weight;
    const size_t blocks = (size_t)right->depth / TILE;
    const uint8_t *tile = weight_tile(&weight, right->first_col, right->first_depth);
    /* Each block prefetches its share of what the next call reads. */
    const bool unpacked = source == FROM_UNPACKED_CODES;
    const size_t bytes = unpacked ? rows * sizeof *left : weight.tile_bytes;
    const size_t share = DIVIDE_UP(bytes * TILE_COLS, TILE);
    const uint8_t *ahead =
        (unpacked ? (const uint8_t *)left : tile) + blocks * (bytes + share * (first / TILE_COLS));

    vfloat running[BYTE_TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++)
        running[i / TILE_VECTORS][i % TILE_VECTORS] =
            load(sums + i / TILE_VECTORS * TILE + first + i % TILE_VECTORS * LANES);
    for (size_t i = 0; i < blocks; i++, tile += weight.tile_bytes, ahead += share) {
        for (size_t byte = 0; byte < share; byte += 64)
            __builtin_prefetch(ahead + byte, 0, 2);
        register_tile totals;
        multiply_block(rows, source, left + i, blocks,
                       (unpacked ? right->unpacked[i].bytes : tile) + first * 4, totals);
        UNROLL
        for (int v = 0, col = first; v < TILE_VECTORS; v++, col += LANES) {
            const vfloat scales = unpacked ? load(right->unpacked[i].scales + col)
                                           : scales_of(source == FROM_CODES, &weight, tile, col);
            UNROLL
            for (int row = 0; row < rows; row++)
                running[row][v] =
                    multiply_add(to_float(totals[row][v]), scales * left[row * blocks + i].scale,
                                 running[row][v]);
        }
    }
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++)
        store(sums + i / TILE_VECTORS * TILE + first + i % TILE_VECTORS * LANES,
              running[i / TILE_VECTORS][i % TILE_VECTORS]);
}

INLINE void multiply_from(weight_source source, const void *left, int rows, const panel *right,
                          float *sums)
{
    _Pragma("GCC unroll 1") for (int first = 0; first < TILE; first += TILE_COLS)
    {
        WITH_ROWS(multiply_tile, rows, source, left, right, first, sums)
    }
}

static void multiply_bytes(const void *left, int rows, const panel *right, float *sums)
{
    const weight_source source = source_of(right);
    if (source == FROM_BYTES)
        multiply_from(FROM_BYTES, left, rows, right, sums);
    else if (source == FROM_CODES)
        multiply_from(FROM_CODES, left, rows, right, sums);
    else
        multiply_from(FROM_UNPACKED_CODES, left, rows, right, sums);
}

const arithmetic byte_arithmetic = {TILE,     BYTE_DEPTH_LIMIT, BYTE_TILE_ROWS, row_bytes,
                                    pack_row, load_panel,       multiply_bytes};
