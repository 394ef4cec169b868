/* A block of a stash is STASH_BLOCK / 2 words, and then its scale. Each vector of words holds one
 * vector of values in its low halves, and the next in its high halves. */
#include "kernels/matrix.h"
#include "kernels/ops.h"

constexpr int VECTORS = STASH_BLOCK / LANES;
constexpr float LARGEST_CODE = 32767.0f;
constexpr float LEAST_PEAK = 1e-30f; /* so that a block of zeros has a scale to divide by */

static void save_block(matrix values, int32_t *words)
{
    vfloat block[VECTORS], peak = splat(LEAST_PEAK), faults = splat(0);
    UNROLL
    for (int v = 0; v < VECTORS; v++) {
        block[v] = v * LANES < values.cols ? matrix_load(values, 0, v * LANES) : splat(0);
        peak = larger(peak, magnitude(block[v]));
        faults = multiply_add(block[v], splat(0), faults); /* NaN unless all are finite */
    }
    const float scale = lane_max(peak) * (1 / LARGEST_CODE) + lane_sum(faults);
    const vfloat inverse = splat(1 / scale), rounder = splat(ROUNDER);
    UNROLL
    for (int v = 0; v < VECTORS; v += 2, words += LANES)
        store_words(words, round_pair(block[v], block[v + 1], inverse, rounder));
    memcpy(words, &scale, sizeof scale);
}

static void restore_block(const int32_t *words, matrix values)
{
    const float scale = f32_from_bits((uint32_t)words[STASH_BLOCK / 2]);
    for (int col = 0; col < values.cols; col += 2 * LANES, words += LANES) {
        const vint pair = load_words(words);
        matrix_store(values, 0, col, to_float((vint)((vuint)pair << 16) >> 16) * scale);
        if (col + LANES < values.cols)
            matrix_store(values, 0, col + LANES, to_float(pair >> 16) * scale);
    }
}

void run_stash(worker *self, const stash_op *o, bool restores)
{
    const matrix values = matrix_of(self, o->values);
    int32_t *const stash = host_first(self->host, o->stash);
    for (span rows; next_rows(self, values.rows, values.cols, &rows);) {
        for (int row = rows.first; row < rows.end; row++) {
            int32_t *words = stash + (size_t)row * o->stash.stride;
            for (int col = 0; col < values.cols; col += STASH_BLOCK, words += stash_words(1)) {
                const matrix block = matrix_cols(matrix_rows(values, row, 1), col, STASH_BLOCK);
                if (restores)
                    restore_block(words, block);
                else
                    save_block(block, words);
            }
        }
    }
}
