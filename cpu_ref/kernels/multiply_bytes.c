/* The products of the 8-bit arithmetic; see bytes.h. A lone row waits for memory, and reads the
 * codes from their tiles. More rows share a panel of them, unpacked. The sums are the same. */
#include "kernels/bytes.h"
#include "kernels/codes.h"
#include "kernels/multiply.h"

/* The register tile. Where sums are widened within a group, each takes two registers. */
#define TILE_ROWS_OF(kind) (HAS_BYTE_DOT ? 4 : (kind) >= SEVEN_BITS ? TILE_ROWS / 2 : TILE_ROWS)

/* One group of the weights, for the columns of a register tile. */
typedef struct {
    bool is_unpacked;
    const uint8_t *unpacked; /* its first step */
    weight_format format;    /* from here on, for one that is still in its tile */
    code_tile tile;
    unsigned first_step;
    int col;
} weight_group;

INLINE vint weights_of(weight_group from, unsigned step, int v)
{
    if (from.is_unpacked)
        return load_words(from.unpacked + (size_t)step * LINE_BYTES + v * sizeof(vint));
    return load_codes(from.format, from.tile, from.first_step + step, from.col + v * LANES);
}

INLINE const input_group *group_at(const uint8_t *left, size_t stride, int row)
{
    return (const input_group *)(left + row * stride);
}

typedef vint register_tile[TILE_ROWS][4];

/* NEON's products take one lane of their inputs, so there a load serves LANES steps. */
#ifndef KERNELS_NEON
constexpr int STEPS_PER_LOAD = 1;

INLINE vint add_lane_products(vint sums, vint codes, vint inputs, [[maybe_unused]] int lane)
{
    return add_byte_products(sums, codes, inputs);
}
#else
constexpr int STEPS_PER_LOAD = LANES;
#endif

/* The products of summed_steps steps, not yet widened. */
INLINE void sum_steps(int rows, int vectors, input_kind kind, const uint8_t *left, size_t stride,
                      weight_group right, int first, register_tile tile)
{
    vint inputs[TILE_ROWS];
    UNROLL
    for (int step = first; step < first + summed_steps(kind); step++) {
        vint across[4];
        UNROLL
        for (int v = 0; v < vectors; v++)
            across[v] = weights_of(right, step, v);
        UNROLL
        for (int row = 0; row < rows; row++) {
            const uint32_t *words = &group_at(left, stride, row)->steps[step];
            const int lane = step % STEPS_PER_LOAD;
            if (lane == 0)
                inputs[row] = STEPS_PER_LOAD > 1 ? load_words(words) : splat_word(words);
            UNROLL
            for (int v = 0; v < vectors; v++)
                tile[row][v] = step == first && !HAS_BYTE_DOT
                                   ? byte_products(across[v], inputs[row])
                                   : add_lane_products(step == first ? (vint){} : tile[row][v],
                                                       across[v], inputs[row], lane);
        }
    }
}

/* totals = or += the coarse step's products. */
INLINE void add_coarse(int rows, int vectors, const uint8_t *left, size_t stride,
                       weight_group right, bool add, register_tile totals)
{
    UNROLL
    for (int row = 0; row < rows; row++) {
        const input_group *inputs = group_at(left, stride, row);
        const unsigned step = inputs->coarse_step;
        const vint coarse = splat_word(&inputs->coarse);
        UNROLL
        for (int v = 0; v < vectors; v++) {
            const vint sums = byte_products(weights_of(right, step, v), coarse);
            totals[row][v] =
                add ? add_widened(totals[row][v], sums, COARSE_UNIT) : widen(sums, COARSE_UNIT);
        }
    }
}

/* sums [rows, TILE] += left right, for one group. */
INLINE void multiply_group(int rows, int vectors, input_kind kind, const uint8_t *left,
                           size_t stride, weight_group right, const code_scales *scales,
                           float *sums)
{
    /* The coarse step has the longest wait, so it comes first where that takes no more registers.
     */
    const bool coarse_first = summed_steps(kind) < group_steps(kind);
    register_tile totals, tile;
    if (coarse_first)
        add_coarse(rows, vectors, left, stride, right, false, totals);
    UNROLL
    for (int first = 0; first < group_steps(kind); first += summed_steps(kind)) {
        sum_steps(rows, vectors, kind, left, stride, right, first, tile);
        UNROLL
        for (int row = 0; row < rows; row++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                totals[row][v] = coarse_first ? add_widened(totals[row][v], tile[row][v], 1)
                                              : widen(tile[row][v], 1);
        }
    }
    if (!coarse_first && has_coarse_step(kind))
        add_coarse(rows, vectors, left, stride, right, true, totals);
    const bool has_offsets = !HAS_SIGNED_CODES || kind != EIGHT_BITS; /* see code_bias */
    vfloat factors[4], offsets[4];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        factors[v] = scales[v].scale;
        offsets[v] = scales[v].offset;
    }
    UNROLL
    for (int row = 0; row < rows; row++) {
        const float scale = group_at(left, stride, row)->scale;
        const vfloat input_sum = splat(group_at(left, stride, row)->sum);
        UNROLL
        for (int v = 0; v < vectors; v++) {
            float *sum = sums + row * TILE + v * LANES;
            const vfloat rest =
                has_offsets ? multiply_add(-offsets[v], input_sum, load(sum)) : load(sum);
            store(sum, multiply_add(to_float(totals[row][v]), factors[v] * scale, rest));
        }
    }
}

INLINE size_t bytes_of_row(input_kind kind, int depth)
{
    return (size_t)depth / 4 / group_steps(kind) * group_bytes(kind);
}

/* Asks for this vector's and this group's share of a tile that is some way ahead. */
INLINE void prefetch_codes(weight_format format, const tiled_run *run, code_tile from, int step,
                           int col)
{
    const code_layout layout = code_layout_of(format);
    const int steps = group_steps(kind_of(format)), shares = STEPS / steps * (TILE / LANES);
    const int share = step / steps * (TILE / LANES) + col / LANES;
    const uint8_t *ahead = from.tile + PREFETCH_BYTES + run->tile_bytes / shares * share;
    UNROLL
    for (size_t byte = 0; byte <= code_bytes(layout) / shares; byte += 64)
        __builtin_prefetch(ahead + byte, 0, 2);
    if (layout.long_blocks && step == 0)
        __builtin_prefetch(from.block_scales + 4 * TILE + 2 * col, 0, 2);
}

INLINE void multiply_turn(weight_format format, const uint8_t *left, const tiled_run *run,
                          code_tile tile, int step, float *sums)
{
    NO_UNROLL
    for (int col = 0; col < TILE; col += LANES) {
        prefetch_codes(format, run, tile, step, col);
        const code_scales scales = load_scales(format, tile, 4 * step, col);
        const weight_group weights = {false, nullptr, format, tile, step, col};
        multiply_group(1, 1, kind_of(format), left, 0, weights, &scales, sums + col);
    }
}

INLINE void multiply_lone_row(weight_format format, const uint8_t *restrict left,
                              const tiled_run *weight, int first, stream_round round,
                              float *restrict sums)
{
    const tiled_run run = *weight;
    const input_kind kind = kind_of(format);
    for (int k = 0; k < run.cols; k += TILE) {
        code_tile tiles[STREAMS];
        for (int i = 0; i < round.count; i++)
            tiles[i] = code_tile_at(format, &run, (first + round.rows[i]) * TILE, k);
        UNROLL
        for (int step = 0; step < STEPS; step += group_steps(kind), left += group_bytes(kind)) {
            NO_UNROLL
            for (int i = 0; i < round.count; i++)
                multiply_turn(format, left, &run, tiles[i], step, sums + round.rows[i] * TILE);
        }
    }
}

INLINE code_scales *unpacked_scales(const panel *self, int group, int col)
{
    return (code_scales *)self->unpacked.scales + (group * TILE + col) / LANES;
}

INLINE void unpack_panel(weight_format format, panel *self)
{
    const tiled_run run = *self->factor->weight;
    const int steps = group_steps(kind_of(format));
    for (int k = 0; k < self->depth; k += TILE) {
        const code_tile tile =
            code_tile_at(format, &run, self->first_col - run.first_row, self->first_depth + k);
        uint8_t *lines = self->unpacked.codes + k * TILE;
        NO_UNROLL
        for (int col = 0; col < TILE; col += LANES) {
            UNROLL
            for (int step = 0; step < STEPS; step++) {
                store_words(lines + step * LINE_BYTES + col * 4,
                            load_codes(format, tile, step, col));
                if (step % steps > 0)
                    continue;
                prefetch_codes(format, &run, tile, step, col);
                *unpacked_scales(self, (k / 4 + step) / steps, col) =
                    load_scales(format, tile, 4 * step, col);
            }
        }
    }
}

static void load_panel(panel *self)
{
    const weight_format format = self->factor->weight->format;
    if (format == WEIGHT_NF4)
        unpack_panel(WEIGHT_NF4, self);
    else
        WITH_BLOCK_FORMAT(unpack_panel, format, self)
}

INLINE void multiply_unpacked(int rows, input_kind kind, const uint8_t *left, const panel *right,
                              float *sums)
{
    if (rows > TILE_ROWS_OF(kind))
        unreachable();
    const int vectors = TILE_VECTORS, steps = group_steps(kind);
    const int groups = right->depth / 4 / steps;
    const size_t stride = bytes_of_row(kind, right->depth);
    /* Each pass of the inner loop prefetches its share of the next rows. */
    const uint8_t *ahead = left + rows * stride;
    const size_t share = rows * group_bytes(kind) * vectors * LANES / TILE;
    for (int group = 0; group < groups; group++, left += group_bytes(kind)) {
        NO_UNROLL
        for (int col = 0; col < TILE; col += vectors * LANES, ahead += share) {
            UNROLL
            for (size_t byte = 0; byte < share; byte += 64)
                __builtin_prefetch(ahead + byte);
            const weight_group weights = {true, .unpacked = right->unpacked.codes +
                                                            group * steps * LINE_BYTES + col * 4};
            multiply_group(rows, vectors, kind, left, stride, weights,
                           unpacked_scales(right, group, col), sums + col);
        }
    }
}

static void stream(const void *left, const tiled_run *run, int first, int count, float *sums)
{
    for (int i = 0; i < stream_rounds(count); i++) {
        const stream_round round = round_of(count, i);
        if (run->format == WEIGHT_NF4)
            multiply_lone_row(WEIGHT_NF4, left, run, first, round, sums);
        else
            WITH_BLOCK_FORMAT(multiply_lone_row, run->format, left, run, first, round, sums)
    }
}

#define DEFINE_ARITHMETIC(kind)                                                              \
    static size_t row_bytes_##kind(int depth)                                                \
    {                                                                                        \
        return bytes_of_row(kind, depth);                                                    \
    }                                                                                        \
    static void pack_row_##kind(const float *values, int depth, void *out)                   \
    {                                                                                        \
        pack_inputs(kind, values, depth, out);                                               \
    }                                                                                        \
    static void multiply_##kind(const void *left, int rows, const panel *right, float *sums) \
    {                                                                                        \
        WITH_ROWS(multiply_unpacked, rows, kind, left, right, sums)                          \
    }
EACH_INPUT_KIND(DEFINE_ARITHMETIC)

const arithmetic *byte_arithmetic(weight_format format, bool lone_row)
{
#define ARITHMETICS(kind)                                                                   \
    {{TILE, DEPTH_LIMIT, TILE_ROWS_OF(kind), row_bytes_##kind, pack_row_##kind, load_panel, \
      .multiply = multiply_##kind},                                                         \
     {TILE, STREAM_DEPTH_LIMIT, 1, row_bytes_##kind, pack_row_##kind, .stream = stream}},
    static const arithmetic kinds[][2] = {EACH_INPUT_KIND(ARITHMETICS)};
    return &kinds[kind_of(format)][lone_row];
}
