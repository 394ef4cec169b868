/* A weight matrix on its way from a file to a back end or an export, and what is done to it. */
#ifndef VULKORA_MODEL_HELD_MATRIX_H
#define VULKORA_MODEL_HELD_MATRIX_H

#include "base/error.h"
#include "ops/weight.h"

typedef struct {
    weight_matrix matrix;
    void *owned;    /* nullptr, or the memory of the data, the scales or both */
    bool is_mapped; /* the data lies in a mapped file */
} held_matrix;

/* Zeroed. `owned` is the data, and the scales follow it. */
status held_create(weight_shape shape, held_matrix *out, error *err);
/* Accepts a zeroed matrix, and one that a failed call was given. */
void held_release(held_matrix *self);
void held_replace(held_matrix *self, held_matrix other);

/* No kernel handles NF4 blocks that straddle rows, so such a matrix is kept decoded, in f32. */
weight_shape held_nf4_shape(weight_shape shape);
status held_align_nf4(held_matrix *self, error *err);

/* Quantizes a float matrix to NF4 or Q8_0. One whose rows Q8_0 does not fit stays as it is. */
weight_shape held_quantized_shape(weight_shape shape, weight_format format);
status held_quantize(held_matrix *self, weight_format format, int threads, error *err);

/* One matmul's matrix, as back ends take it: the parts' rows end to end, each padded to
 * WIDTH_UNIT. Parts whose formats cannot share a matrix are decoded to f32, without loss. */
weight_shape held_joined_shape(const weight_shape *parts, int count);
status held_join(held_matrix *parts, int count, int threads, held_matrix *out, error *err);

#endif
