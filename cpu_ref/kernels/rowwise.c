/* The ops that treat each row alone. */
#include "kernels/ops.h"

/* 1 / sqrt(mean(x^2) + epsilon) */
INLINE float inverse_rms(matrix x, int row, float epsilon)
{
    return 1 / sqrtf(row_dot(x, x, row) / (float)x.cols + epsilon);
}

/* y may be x. */
INLINE void normalize(matrix x, matrix gain, float epsilon, int row, matrix y)
{
    const float scale = inverse_rms(x, row, epsilon);
    for (int col = 0; col < x.cols; col += LANES)
        matrix_store(y, row, col, matrix_load(x, row, col) * scale * matrix_load(gain, 0, col));
}

/* dx = r (g - x r^2 mean(g x)) + residual, where g = dy gain and r is the inverse RMS. */
INLINE void normalize_backward(matrix x, matrix gain, float epsilon, int row, matrix dy,
                               matrix residual, matrix dx)
{
    const float scale = inverse_rms(x, row, epsilon);
    vfloat along = splat(0);
    for (int col = 0; col < x.cols; col += LANES)
        along = multiply_add(matrix_load(dy, row, col) * matrix_load(gain, 0, col),
                             matrix_load(x, row, col), along);
    const float pull = lane_sum(along) / (float)x.cols * scale * scale;
    for (int col = 0; col < x.cols; col += LANES) {
        const vfloat g = matrix_load(dy, row, col) * matrix_load(gain, 0, col);
        const vfloat own = (g - matrix_load(x, row, col) * pull) * scale;
        matrix_store(dx, row, col, residual.data ? own + matrix_load(residual, row, col) : own);
    }
}

void run_rmsnorm(worker *self, const rmsnorm_op *o)
{
    const matrix x = matrix_of(self, o->x), gain = matrix_of(self, o->gain);
    const matrix y = matrix_of(self, o->y);
    for (span rows; next_rows(self, x.rows, x.cols, &rows);) {
        for (int row = rows.first; row < rows.end; row++)
            normalize(x, gain, o->epsilon, row, y);
    }
}

void run_rmsnorm_backward(worker *self, const rmsnorm_backward_op *o)
{
    const matrix x = matrix_of(self, o->x), gain = matrix_of(self, o->gain);
    const matrix dy = matrix_of(self, o->dy), residual = optional_matrix_of(self, o->residual);
    const matrix dx = matrix_of(self, o->dx), again = optional_matrix_of(self, o->dx_operand);
    for (span rows; next_rows(self, x.rows, x.cols, &rows);) {
        for (int row = rows.first; row < rows.end; row++) {
            normalize_backward(x, gain, o->epsilon, row, dy, residual, dx);
            if (again.data)
                matrix_copy(matrix_rows(dx, row, 1), 1, matrix_rows(again, row, 1));
        }
    }
}

/* Turns one head by the row's angles times `direction`. y may be x. */
INLINE void turn(matrix x, matrix rotation, float direction, int row, matrix y)
{
    const int half = x.cols / 2;
    for (int col = 0; col < half; col += LANES) {
        const vfloat a = matrix_load(matrix_cols(x, 0, half), row, col);
        const vfloat b = matrix_load(x, row, half + col);
        const vfloat cosine = matrix_load(rotation, row, col);
        const vfloat sine = matrix_load(rotation, row, half + col) * direction;
        matrix_store(matrix_cols(y, 0, half), row, col, a * cosine - b * sine);
        matrix_store(y, row, half + col, b * cosine + a * sine);
    }
}

INLINE void prefetch_next_row(matrix m, int row)
{
    if (row + 1 < m.rows)
        matrix_prefetch(matrix_rows(m, row + 1, 1));
}

INLINE matrix gain_of_head(matrix gains, head_layout heads, int col)
{
    return matrix_rows(gains, col >= heads.query_heads * heads.size, 1);
}

void run_rope(worker *self, const rope_op *o)
{
    const matrix x = matrix_of(self, o->x), y = matrix_of(self, o->y);
    const matrix gains = optional_matrix_of(self, o->gains),
                 rotation = matrix_of(self, o->rotation);
    const int size = o->heads.size;
    for (span rows; next_rows(self, x.rows, x.cols, &rows);) {
        for (int row = rows.first; row < rows.end; row++) {
            for (int col = 0; col < x.cols; col += size) {
                const matrix from = matrix_cols(x, col, size), to = matrix_cols(y, col, size);
                prefetch_next_row(from, row);
                prefetch_next_row(to, row);
                if (gains.data)
                    normalize(from, gain_of_head(gains, o->heads, col), o->epsilon, row, to);
                turn(gains.data ? to : from, rotation, 1, row, to);
            }
        }
    }
}

void run_rope_backward(worker *self, const rope_backward_op *o)
{
    const matrix x = optional_matrix_of(self, o->x), gradient = matrix_of(self, o->gradient);
    const matrix gains = optional_matrix_of(self, o->gains),
                 rotation = matrix_of(self, o->rotation);
    const int size = o->heads.size;
    for (span rows; next_rows(self, gradient.rows, gradient.cols, &rows);) {
        for (int row = rows.first; row < rows.end; row++) {
            for (int col = 0; col < gradient.cols; col += size) {
                const matrix head = matrix_cols(gradient, col, size);
                prefetch_next_row(head, row);
                if (gains.data)
                    prefetch_next_row(matrix_cols(x, col, size), row);
                turn(head, rotation, -1, row, head);
                if (gains.data)
                    normalize_backward(matrix_cols(x, col, size),
                                       gain_of_head(gains, o->heads, col), o->epsilon, row, head,
                                       (matrix){}, head);
            }
        }
    }
}

void run_gather(worker *self, const gather_op *o)
{
    const matrix x = matrix_of(self, o->x), y = matrix_of(self, o->y);
    const index_table index = view_present(o->index) ? indices_of(self, o->index) : (index_table){};
    for (span rows; next_rows(self, y.rows, y.cols, &rows);) {
        for (int row = rows.first; row < rows.end; row++) {
            const int from = index.data ? index_at(index, row, 0) : row;
            matrix_copy(from < 0 ? (matrix){} : matrix_rows(x, from, 1), 1, matrix_rows(y, row, 1));
        }
    }
}

/* Minus infinity past the last column. */
INLINE vfloat load_logits(matrix logits, int row, int col)
{
    if (col + LANES <= logits.cols)
        return matrix_load(logits, row, col);
    if (col >= logits.cols)
        return splat(-INFINITY);
    return choose(counting_from(col) < logits.cols, matrix_load(logits, row, col),
                  splat(-INFINITY));
}

static void cross_entropy_of_row(const worker *self, const cross_entropy_op *o, int row)
{
    const matrix logits = matrix_cols(matrix_of(self, o->logits), 0, o->vocabulary);
    vfloat peaks = splat(-INFINITY), sums = splat(0);
    for (int col = 0; col < logits.cols; col += LANES)
        peaks = larger(peaks, load_logits(logits, row, col));
    const float peak = lane_max(peaks);
    /* In pieces, or the total would swallow the many tiny terms. */
    for (int first = 0; first < logits.cols; first += 64 * LANES) {
        vfloat piece = splat(0);
        for (int col = first; col < MIN(first + 64 * LANES, logits.cols); col += LANES)
            piece += power_of_two((load_logits(logits, row, col) - peak) * LOG2_E);
        sums += piece;
    }
    const float divisor = lane_sum(sums);

    const index_table spans = indices_of(self, o->target_spans),
                      tokens = indices_of(self, o->tokens);
    const matrix weights = matrix_of(self, o->weights),
                 dlogits = optional_matrix_of(self, o->dlogits);
    const int first = index_at(spans, row, 0), end = first + index_at(spans, row, 1);
    float loss = 0, total_weight = 0;
    for (int i = first; i < end; i++) {
        const float weight = *matrix_at(weights, i, 0);
        loss += weight * (peak - *matrix_at(logits, row, index_at(tokens, i, 0)) + logf(divisor));
        total_weight += weight;
    }
    *matrix_at(matrix_of(self, o->losses), row, 0) = loss;
    if (!dlogits.data)
        return;
    const float scale = total_weight / divisor;
    for (int col = 0; col < dlogits.cols; col += LANES)
        matrix_store(dlogits, row, col,
                     power_of_two((load_logits(logits, row, col) - peak) * LOG2_E) * scale);
    for (int i = first; i < end; i++)
        *matrix_at(dlogits, row, index_at(tokens, i, 0)) -= *matrix_at(weights, i, 0);
}

void run_cross_entropy(worker *self, const cross_entropy_op *o)
{
    for (span rows; next_rows(self, o->logits.rows, o->logits.cols, &rows);) {
        for (int row = rows.first; row < rows.end; row++)
            cross_entropy_of_row(self, o, row);
    }
}
