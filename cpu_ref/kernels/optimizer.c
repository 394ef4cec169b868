/* The ops on flat arrays: sums, clearing and the update. */
#include "kernels/ops.h"

constexpr int LINE = 1024; /* elements; the unit in which these arrays are shared out */

static int line_count(view flat)
{
    return (int)DIVIDE_UP(view_extent(flat), LINE);
}

INLINE matrix line_of(const worker *self, const view *flat, int line)
{
    const size_t first = (size_t)line * LINE;
    return dense((float *)host_first(self->host, *flat) + first, 1,
                 (int)MIN(LINE, view_extent(*flat) - first));
}

/* The pieces depend on the size alone, so the total is the same for any number of threads. */
void run_sum(worker *self, const sum_op *o)
{
    double *totals = self->shared;
    const int lines = line_count(o->x), pieces = MIN(lines, SUM_PIECES);
    for (int task; next_task(self, pieces, &task);) {
        const span piece = piece_of(lines, 1, pieces, task);
        double total = 0;
        for (int line = piece.first; line < piece.end; line++) {
            const matrix x = line_of(self, &o->x, line);
            vfloat sums = splat(0);
            for (int col = 0; col < x.cols; col += LANES) {
                const vfloat value = matrix_load(x, 0, col);
                sums += o->squares ? value * value : value;
            }
            total += lane_sum(sums);
        }
        totals[task] = total;
    }
    for (int task; next_task(self, 1, &task);) {
        float *result = host_first(self->host, o->total);
        double total = *result;
        for (int i = 0; i < pieces; i++)
            total += totals[i];
        *result = (float)total;
    }
}

void run_clear(worker *self, const clear_op *o)
{
    for (span lines; next_rows(self, line_count(o->x), LINE, &lines);) {
        for (int line = lines.first; line < lines.end; line++) {
            const matrix x = line_of(self, &o->x, line);
            memset(x.data, 0, (size_t)x.cols * sizeof *x.data);
        }
    }
}

/* The update rule, in f32 and with all that is the same for each element worked out. */
typedef struct {
    float clip, learning_rate, weight_decay, epsilon;
    float beta1, beta2, new1, new2, unbias1, unbias2;
} update_factors;

static update_factors factors_of(const update_rule *rule, double norm)
{
    return (update_factors){
        .clip = rule->max_norm > 0 ? (float)fmin(1, rule->max_norm / (norm + 1e-6)) : 1,
        .learning_rate = (float)rule->learning_rate,
        .weight_decay = (float)rule->weight_decay,
        .epsilon = (float)rule->epsilon,
        .beta1 = (float)rule->beta1,
        .beta2 = (float)rule->beta2,
        .new1 = (float)(1 - rule->beta1),
        .new2 = (float)(1 - rule->beta2),
        .unbias1 = (float)(1 / (1 - pow(rule->beta1, (double)rule->step))),
        .unbias2 = (float)(1 / (1 - pow(rule->beta2, (double)rule->step))),
    };
}

static void update_line(const worker *self, const update_op *o, update_factors f, int line)
{
    const bool adam = view_present(o->m);
    const matrix gradient = line_of(self, &o->gradient, line);
    const matrix parameters = line_of(self, &o->parameters, line);
    const matrix means = adam ? line_of(self, &o->m, line) : (matrix){};
    const matrix squares = adam ? line_of(self, &o->v, line) : (matrix){};
    for (int col = 0; col < gradient.cols; col += LANES) {
        vfloat direction = matrix_load(gradient, 0, col) * f.clip;
        if (adam) {
            const vfloat m = f.beta1 * matrix_load(means, 0, col) + f.new1 * direction;
            const vfloat v =
                f.beta2 * matrix_load(squares, 0, col) + f.new2 * direction * direction;
            matrix_store(means, 0, col, m);
            matrix_store(squares, 0, col, v);
            direction = m * f.unbias1 / (square_root(v * f.unbias2) + f.epsilon);
        }
        const vfloat old = matrix_load(parameters, 0, col);
        matrix_store(parameters, 0, col,
                     old - f.learning_rate * (direction + f.weight_decay * old));
    }
}

void run_update(worker *self, const update_op *o)
{
    const float *norm_squared = host_first(self->host, o->norm_squared);
    for (span lines; next_rows(self, line_count(o->gradient), LINE, &lines);) {
        if (!isfinite(*norm_squared))
            continue;
        const update_factors factors = factors_of(&o->rule, sqrt((double)*norm_squared));
        for (int line = lines.first; line < lines.end; line++)
            update_line(self, o, factors, line);
    }
}
