/* Ops that take each row alone: norms, rotations and gathers. */
#include "reference/ops.h"

#include <math.h>
#include <string.h>

static double inverse_rms(const double *x, int width, double epsilon)
{
    return 1 / sqrt(dot(x, x, width) / width + epsilon);
}

/* y may be x. */
static void normalize(const double *x, const double *gain, int width, double epsilon, double *y)
{
    const double r = inverse_rms(x, width, epsilon);
    for (int i = 0; i < width; i++)
        y[i] = x[i] * r * gain[i];
}

/* With g = dy * gain and r = inverse_rms(x): dx = r g - r^3 x mean(g * x) + residual.
 * dx may be dy or the residual. */
static void normalize_backward(const double *x, const double *gain, int width, double epsilon,
                               const double *dy, const double *residual, double *dx)
{
    const double r = inverse_rms(x, width, epsilon);
    double mean = 0;
    for (int i = 0; i < width; i++)
        mean += dy[i] * gain[i] * x[i] / width;
    for (int i = 0; i < width; i++)
        dx[i] = r * dy[i] * gain[i] - r * r * r * x[i] * mean + (residual ? residual[i] : 0);
}

void reference_rmsnorm(const reference *self, const rmsnorm_op *o)
{
    for (int row = 0; row < o->x.rows; row++)
        normalize(row_of(self, o->x, row), row_of(self, o->gain, 0), o->x.cols, o->epsilon,
                  row_of(self, o->y, row));
}

void reference_rmsnorm_backward(const reference *self, const rmsnorm_backward_op *o)
{
    for (int row = 0; row < o->x.rows; row++)
        normalize_backward(row_of(self, o->x, row), row_of(self, o->gain, 0), o->x.cols, o->epsilon,
                           row_of(self, o->dy, row), optional_row(self, o->residual, row),
                           row_of(self, o->dx, row));
    if (view_present(o->dx_operand))
        reference_gather(self, &(gather_op){.x = o->dx, .y = o->dx_operand});
}

/* `direction` is 1, or -1 to turn back: a rotation's transpose is its inverse. */
static void rotate(double *head, const double *rotation, int size, double direction)
{
    const int half = size / 2;
    for (int i = 0; i < half; i++) {
        const double a = head[i], b = head[half + i];
        const double cosine = rotation[i], sine = direction * rotation[half + i];
        head[i] = a * cosine - b * sine;
        head[half + i] = b * cosine + a * sine;
    }
}

void reference_rope(const reference *self, const rope_op *o)
{
    const int size = o->heads.size;
    for (int row = 0; row < o->x.rows; row++) {
        for (int col = 0; col < o->x.cols; col += size) {
            const double *gain = optional_row(self, o->gains, col / size >= o->heads.query_heads);
            double *y = row_of(self, o->y, row) + col;
            memmove(y, row_of(self, o->x, row) + col, (size_t)size * sizeof *y);
            if (gain)
                normalize(y, gain, size, o->epsilon, y);
            rotate(y, row_of(self, o->rotation, row), size, 1);
        }
    }
}

void reference_rope_backward(const reference *self, const rope_backward_op *o)
{
    const int size = o->heads.size;
    for (int row = 0; row < o->gradient.rows; row++) {
        for (int col = 0; col < o->gradient.cols; col += size) {
            const double *gain = optional_row(self, o->gains, col / size >= o->heads.query_heads);
            double *gradient = row_of(self, o->gradient, row) + col;
            rotate(gradient, row_of(self, o->rotation, row), size, -1);
            if (gain)
                normalize_backward(row_of(self, o->x, row) + col, gain, size, o->epsilon, gradient,
                                   nullptr, gradient);
        }
    }
}

void reference_gather(const reference *self, const gather_op *o)
{
    reference_clear(self, o->y);
    for (int row = 0; row < o->y.rows; row++) {
        const int source = view_present(o->index) ? *integers_of(self, o->index, row) : row;
        if (source >= 0)
            add_scaled(row_of(self, o->y, row), 1, row_of(self, o->x, source), o->y.cols);
    }
}

void reference_clear(const reference *self, view x)
{
    for (int row = 0; row < x.rows; row++)
        memset(row_of(self, x, row), 0, (size_t)x.cols * sizeof(double));
}
