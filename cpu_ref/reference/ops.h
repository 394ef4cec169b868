/* Private to the reference back end: its state and its ops. op.h states their mathematics. */
#ifndef VULKORA_REFERENCE_OPS_H
#define VULKORA_REFERENCE_OPS_H

#include "ops/host_backend.h"

typedef struct {
    host_backend host;
    weight_matrix *weights;
    float *weight_row; /* room for one decoded row of any weight */
    arena pool;
} reference;

static inline double *row_of(const reference *self, view v, int row)
{
    return (double *)host_first(&self->host, v) + (size_t)row * v.stride;
}

/* nullptr for an absent view. */
static inline double *optional_row(const reference *self, view v, int row)
{
    return view_present(v) ? row_of(self, v, row) : nullptr;
}

static inline const int32_t *integers_of(const reference *self, view v, int row)
{
    const int32_t *first = host_address(&self->host, v);
    return first ? first + (size_t)row * v.stride : nullptr;
}

static inline double dot(const double *a, const double *b, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* y += factor x */
static inline void add_scaled(double *y, double factor, const double *x, int count)
{
    for (int i = 0; i < count; i++)
        y[i] += factor * x[i];
}

void reference_clear(const reference *self, view x);

void reference_linear(const reference *self, const linear_op *o);
void reference_linear_backward(const reference *self, const linear_backward_op *o);
void reference_lora_down(const reference *self, const lora_down_op *o);
void reference_lora_up_backward(const reference *self, const lora_up_backward_op *o);
void reference_lora_gradient(const reference *self, const lora_gradient_op *o);

void reference_rmsnorm(const reference *self, const rmsnorm_op *o);
void reference_rmsnorm_backward(const reference *self, const rmsnorm_backward_op *o);
void reference_rope(const reference *self, const rope_op *o);
void reference_rope_backward(const reference *self, const rope_backward_op *o);
void reference_gather(const reference *self, const gather_op *o);

void reference_attention(const reference *self, const attention_op *o);
void reference_attention_backward(const reference *self, const attention_backward_op *o);
void reference_cached_attention(const reference *self, const cached_attention_op *o);

void reference_cross_entropy(const reference *self, const cross_entropy_op *o);
void reference_sum(const reference *self, const sum_op *o);
void reference_update(const reference *self, const update_op *o);

#endif
