/* Matmuls with frozen weights, and their adapters. */
#include "reference/ops.h"

#include "formats/weights.h"
#include "shaders/dropout.h"

#include <math.h>

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static bool keeps(const reference *self, const lora_group *lora, int part, int row, int col)
{
    const int32_t *key = integers_of(self, lora->row_keys, row);
    return !key || dropout_keeps((uint32_t)*key, lora->parts[part].dropout_key, (uint32_t)col,
                                 lora->dropout_threshold);
}

/* y += t B^T */
static void add_lora_up(const reference *self, const lora_group *lora, const double *t, double *y)
{
    for (int n = 0; n < lora->count; n++, t += lora->rank) {
        const lora_part *part = &lora->parts[n];
        for (int col = 0; col < part->cols; col++) {
            const double *b = row_of(self, lora->b, lora_first_b_row(lora, n) + col);
            y[part->first_col + col] += dot(t, b, lora->rank);
        }
    }
}

void reference_linear(const reference *self, const linear_op *o)
{
    const int in = o->x.cols, out = o->y.cols;
    const double *bias = optional_row(self, o->bias, 0);
    for (int col = 0; col < out; col++) {
        weight_decode_row(&self->weights[o->weight], col, self->weight_row);
        for (int row = 0; row < o->x.rows; row++) {
            const double *x = row_of(self, o->x, row),
                         *residual = optional_row(self, o->residual, row);
            double sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int i = 0; i < in; i++)
                sum += x[i] * self->weight_row[i];
            row_of(self, o->y, row)[col] =
                sum + (bias ? bias[col] : 0) + (residual ? residual[col] : 0);
        }
    }
    for (int row = 0; row < o->x.rows; row++) {
        double *y = row_of(self, o->y, row), *gated = optional_row(self, o->gated, row);
        if (o->lora.count > 0)
            add_lora_up(self, &o->lora, row_of(self, o->t, row), y);
        for (int i = 0; gated && i < out / 2; i++)
            gated[i] = y[i] * sigmoid(y[i]) * y[out / 2 + i];
    }
}

/* `dx` holds the gradient of silu(gate) * up in its first half, and gets [dgate | dup]. */
static void gate_backward(const double *gate_up, int width, double *dx)
{
    for (int i = 0; i < width; i++) {
        const double gate = gate_up[i], up = gate_up[width + i], s = sigmoid(gate), g = dx[i];
        dx[i] = g * up * s * (1 + gate * (1 - s));
        dx[width + i] = g * gate * s;
    }
}

void reference_linear_backward(const reference *self, const linear_backward_op *o)
{
    const weight_matrix *weight = &self->weights[o->weight];
    const int in = weight->shape.cols;
    reference_clear(self, o->dx);
    for (int col = 0; col < o->dy.cols; col++) {
        weight_decode_row(weight, col, self->weight_row);
        for (int row = 0; row < o->dy.rows; row++) {
            const double dy = row_of(self, o->dy, row)[col];
            double *dx = row_of(self, o->dx, row);
            for (int i = 0; i < in; i++)
                dx[i] += dy * self->weight_row[i];
        }
    }
    for (int row = 0; row < o->dy.rows; row++) {
        double *dx = row_of(self, o->dx, row);
        for (int r = 0; r < o->lora.count * o->lora.rank; r++) {
            const double dt = row_of(self, o->dt, row)[r], *a = row_of(self, o->lora.a, r);
            for (int i = 0; i < in; i++)
                dx[i] += keeps(self, &o->lora, r / o->lora.rank, row, i) ? dt * a[i] : 0;
        }
        if (view_present(o->gate_up))
            gate_backward(row_of(self, o->gate_up, row), in, dx);
    }
}

void reference_lora_down(const reference *self, const lora_down_op *o)
{
    for (int row = 0; row < o->x.rows; row++) {
        const double *x = row_of(self, o->x, row);
        for (int r = 0; r < o->t.cols; r++) {
            const int part = r / o->lora.rank;
            const double *a = row_of(self, o->lora.a, r);
            double sum = 0;
            for (int i = 0; i < o->x.cols; i++)
                sum += keeps(self, &o->lora, part, row, i) ? x[i] * a[i] : 0;
            row_of(self, o->t, row)[r] = o->lora.parts[part].scale * sum;
        }
    }
}

void reference_lora_up_backward(const reference *self, const lora_up_backward_op *o)
{
    const lora_group *lora = &o->lora;
    reference_clear(self, o->dt);
    for (int row = 0; row < o->dy.rows; row++) {
        double *dt = row_of(self, o->dt, row);
        for (int n = 0; n < lora->count; n++, dt += lora->rank) {
            const lora_part *part = &lora->parts[n];
            const double *dy = row_of(self, o->dy, row) + part->first_col;
            for (int col = 0; col < part->cols; col++)
                add_scaled(dt, part->scale * dy[col],
                           row_of(self, lora->b, lora_first_b_row(lora, n) + col), lora->rank);
        }
    }
}

void reference_lora_gradient(const reference *self, const lora_gradient_op *o)
{
    const lora_group *lora = &o->lora;
    for (int row = 0; row < o->x.rows; row++) {
        const double *x = row_of(self, o->x, row), *dt = row_of(self, o->dt, row);
        for (int r = 0; r < o->dt.cols; r++) {
            double *da = row_of(self, o->da, r);
            for (int i = 0; i < o->x.cols; i++)
                da[i] += keeps(self, lora, r / lora->rank, row, i) ? dt[r] * x[i] : 0;
        }
        const double *t = row_of(self, o->t, row);
        for (int n = 0; n < lora->count; n++, t += lora->rank) {
            const double *dy = row_of(self, o->dy, row) + lora->parts[n].first_col;
            for (int col = 0; col < lora->parts[n].cols; col++)
                add_scaled(row_of(self, o->db, lora_first_b_row(lora, n) + col), dy[col], t,
                           lora->rank);
        }
    }
}
