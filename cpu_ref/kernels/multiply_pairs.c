/* The 16-bit integer arithmetic, which does twice the work of f32 in one instruction.
 *
 * Within a block, each row of the left factor and each column of the right is scaled to a fixed
 * Euclidean length. A dot product is at most the product of the lengths, so no 32-bit sum can
 * overflow, and the rounding error is a fixed share of the length however large an outlier is.
 *
 * A column's mean is taken out first, and multiplied by the row's sum in f32. The rows of a head
 * share a large mean, which would magnify the loss of a softmax's tail to rounding.
 *
 * The folded variant halves the multiplications by Winograd's identity: for two pairs a, b of a row
 * and c, d of a column, a.c + b.d = (a + d).(b + c) - a.b - c.d, where the last two terms are
 * summed once for each row and column. Sums wrap, so both variants give the same integers. */
#include "kernels/multiply.h"

/* With the unit that rounding may add to each element, LEFT_LENGTH RIGHT_LENGTH < 2^31. */
constexpr float LEFT_LENGTH = 65400.0f;
constexpr float RIGHT_LENGTH = 32700.0f;
/* An element of each, added, fits 16 bits. */
constexpr float LEFT_PEAK = 24500.0f;
constexpr float RIGHT_PEAK = 8200.0f;
/* More than all the squares that can underflow in one block. */
constexpr float LEAST_SQUARES = 1e-34f;

constexpr int FOLDED_ROWS = 5;

/* A packed row is `depth` integers, then this. */
typedef struct {
    alignas(16) float scale;
    float sum;
    uint32_t own_products; /* minus the sum of a.b */
} row_summary;

static size_t row_bytes(int depth)
{
    return (size_t)depth * sizeof(int16_t) + sizeof(row_summary);
}

/* A value that is not finite makes the sum so too, and with it every product. */
static void pack_row(const float *values, int depth, void *out)
{
    vfloat squares = splat(0), sum = splat(0), peak = splat(0);
    for (int k = 0; k < depth; k += 16) {
        UNROLL
        for (int i = 0; i < 16; i += 2 * LANES) {
            const vfloat a = load(values + k + i);
            const vfloat b = LANES < 16 ? load(values + k + i + LANES) : splat(0);
            squares += multiply_add(a, a, b * b);
            sum += a + b;
            peak = larger(peak, larger(magnitude(a), magnitude(b)));
        }
    }
    const float for_length = sqrtf(lane_sum(squares) + LEAST_SQUARES) * (1 / LEFT_LENGTH);
    const float for_peak = lane_max(peak) * (1 / LEFT_PEAK);
    const float scale = MAX(for_peak, for_length), inverse = 1 / scale;
    int16_t *integers = out;
    for (int k = 0; k < depth; k += LANES)
        store_i16(integers + k, to_int(load(values + k) * inverse));
    *(row_summary *)(integers + depth) = (row_summary){scale, lane_sum(sum), 0};
}

static void pack_folded_row(const float *values, int depth, void *out)
{
    typedef uint64_t pairs_of_pairs [[gnu::vector_size(sizeof(vint))]];
    pack_row(values, depth, out);
    const matrix words = dense(out, 1, depth / 2);
    vint sums = splat_int(0);
    for (int k = 0; k < words.cols; k += LANES) {
        const vint pairs = (vint)matrix_load(words, 0, k);
        sums = add_pair_products(sums, pairs, (vint)((pairs_of_pairs)pairs >> 32));
    }
    uint32_t total = 0;
    for (int i = 0; i < LANES; i += 2)
        total -= (uint32_t)sums[i];
    ((row_summary *)((int16_t *)out + depth))->own_products = total;
}

/* The panel is [TILE / TILE_COLS][depth / 2][TILE_COLS] pairs. */
INLINE size_t pair_index(const panel *self, int col)
{
    return (size_t)(col / TILE_COLS) * (self->depth / 2) * TILE_COLS + col % TILE_COLS;
}

INLINE void pack_strip(bool folded, panel *self, int col)
{
    const int depth = self->depth;
    const vfloat *strip = (const vfloat *)self->strip;
    vfloat squares[4] = {splat(LEAST_SQUARES)}, sums[4] = {splat(0)}, peaks[4] = {splat(0)};
    for (int k = 0; k < depth; k += 4) {
        UNROLL
        for (int i = 0; i < 4; i++) {
            squares[i] = multiply_add(strip[k + i], strip[k + i], squares[i]);
            sums[i] += strip[k + i];
            peaks[i] = larger(peaks[i], magnitude(strip[k + i]));
        }
    }
    /* Taking out the mean can only shorten the column. */
    const vfloat length = square_root((squares[0] + squares[1]) + (squares[2] + squares[3]));
    const vfloat mean = ((sums[0] + sums[1]) + (sums[2] + sums[3])) / (float)depth;
    const vfloat peak =
        larger(larger(peaks[0], peaks[1]), larger(peaks[2], peaks[3])) + magnitude(mean);
    const vfloat scale = larger(peak * (1 / RIGHT_PEAK), length * (1 / RIGHT_LENGTH));
    const vfloat inverse = 1 / scale, offset = ROUNDER - mean * inverse;
    store(self->scales + col, scale);
    store(self->means + col, (ROUNDER - offset) * scale);
    int32_t *pairs = self->pairs + pair_index(self, col);
    vint own_products = splat_int(0);
    for (int k = 0; k < depth; k += 4, pairs += 2 * TILE_COLS) {
        const vint c = round_pair(strip[k], strip[k + 1], inverse, offset);
        const vint d = round_pair(strip[k + 2], strip[k + 3], inverse, offset);
        store_words(pairs, c);
        store_words(pairs + TILE_COLS, d);
        if (folded)
            own_products = add_pair_products(own_products, c, d);
    }
    store_words(self->own_products + col, own_products);
}

INLINE void pack_panel(bool folded, panel *self)
{
    for (int col = self->cols.first; col < self->cols.end; col += LANES) {
        decode_strip(self, col, self->strip, LANES);
        pack_strip(folded, self, col);
    }
}

typedef vint register_tile[TILE_ROWS][4];

/* These two take four steps of depth. */
INLINE void add_directly(int rows, int vectors, const uint8_t *left, size_t stride,
                         const int32_t *pairs, register_tile tile)
{
    UNROLL
    for (int step = 0; step < 2; step++, pairs += TILE_COLS, left += sizeof *pairs) {
        vint across[4];
        UNROLL
        for (int v = 0; v < vectors; v++)
            across[v] = load_words(pairs + v * LANES);
        UNROLL
        for (int row = 0; row < rows; row++) {
            const vint pair = splat_word(left + row * stride);
            UNROLL
            for (int v = 0; v < vectors; v++)
                tile[row][v] = add_pair_products(tile[row][v], pair, across[v]);
        }
    }
}

INLINE void add_folded(int rows, int vectors, const uint8_t *left, size_t stride,
                       const int32_t *pairs, register_tile tile)
{
    vint c[4], d[4];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        c[v] = load_words(pairs + v * LANES);
        d[v] = load_words(pairs + TILE_COLS + v * LANES);
    }
    UNROLL
    for (int row = 0; row < rows; row++) {
        const vint a = splat_word(left + row * stride);
        const vint b = splat_word(left + row * stride + sizeof *pairs);
        UNROLL
        for (int v = 0; v < vectors; v++)
            tile[row][v] =
                add_pair_products(tile[row][v], add_halves(a, d[v]), add_halves(b, c[v]));
    }
}

INLINE void multiply_tile(int rows, int vectors, bool folded, const uint8_t *left,
                          const panel *right, int col, float *sums)
{
    if (folded && rows > FOLDED_ROWS)
        unreachable();
    const size_t stride = row_bytes(right->depth);
    const uint8_t *left_end = left + right->depth * sizeof(int16_t), *ahead = left + rows * stride;
    const int32_t *pairs = right->pairs + pair_index(right, col);
    register_tile tile;
    UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        const row_summary *summary = (const row_summary *)(left_end + i / vectors * stride);
        const vuint of_cols = (vuint)load_words(right->own_products + col + i % vectors * LANES);
        tile[i / vectors][i % vectors] =
            folded ? (vint)(summary->own_products - of_cols) : splat_int(0);
    }
    do {
        __builtin_prefetch(ahead);
        ahead += 9 * rows; /* a little more than this loop reads, to cover the summaries too */
        if (folded)
            add_folded(rows, vectors, left, stride, pairs, tile);
        else
            add_directly(rows, vectors, left, stride, pairs, tile);
        pairs += 2 * TILE_COLS;
        left += 2 * sizeof *pairs;
    } while (left < left_end);
    UNROLL
    for (int row = 0; row < rows; row++) {
        const row_summary summary = *(const row_summary *)(left_end + row * stride);
        UNROLL
        for (int v = 0; v < vectors; v++) {
            const int first = col + v * LANES;
            float *sum = sums + row * TILE + first;
            const vfloat scale = summary.scale * load(right->scales + first);
            const vfloat rest =
                multiply_add(splat(summary.sum), load(right->means + first), load(sum));
            store(sum, multiply_add(to_float(tile[row][v]), scale, rest));
        }
    }
}

INLINE void multiply_rows(bool folded, const void *left, int rows, const panel *right, float *sums)
{
    for (int col = right->cols.first, end; col < right->cols.end; col = end) {
        end = MIN(right->cols.end, ROUND_UP(col + 1, TILE_COLS));
        WITH_TILE_SIZE(multiply_tile, rows, (end - col) / LANES, folded, left, right, col, sums)
    }
}

static void load_panel(panel *self)
{
    pack_panel(false, self);
}

static void multiply(const void *left, int rows, const panel *right, float *sums)
{
    multiply_rows(false, left, rows, right, sums);
}

static void load_folded_panel(panel *self)
{
    pack_panel(true, self);
}

static void multiply_folded(const void *left, int rows, const panel *right, float *sums)
{
    multiply_rows(true, left, rows, right, sums);
}

const arithmetic *pair_arithmetic(bool folded)
{
    static const arithmetic direct = {16,       DEPTH_LIMIT, TILE_ROWS,           row_bytes,
                                      pack_row, load_panel,  .multiply = multiply};
    static const arithmetic winograd = {16,
                                        DEPTH_LIMIT,
                                        FOLDED_ROWS,
                                        row_bytes,
                                        pack_folded_row,
                                        load_folded_panel,
                                        .multiply = multiply_folded};
    return CAN_FOLD && folded ? &winograd : &direct;
}
