/* Views with their addresses, and what every kernel does with them. */
#ifndef VULKORA_KERNELS_MATRIX_H
#define VULKORA_KERNELS_MATRIX_H

#include "kernels/kernel_set.h"
#include "kernels/simd/simd.h"
#include "shaders/dropout.h"

/* Row-major f32. `data` is nullptr for an absent operand. */
typedef struct {
    float *data;
    int rows, cols;
    size_t stride;
} matrix;

/* The indices [first, end). */
typedef struct {
    int first, end;
} span;

INLINE matrix matrix_of(const worker *self, view v)
{
    return (matrix){host_first(self->host, v), v.rows, v.cols, (size_t)v.stride};
}

INLINE matrix optional_matrix_of(const worker *self, view v)
{
    return view_present(v) ? matrix_of(self, v) : (matrix){};
}

INLINE float *matrix_at(matrix m, int row, int col)
{
    return m.data + (size_t)row * m.stride + col;
}

/* These two stop at the matrix's edge. */
INLINE matrix matrix_rows(matrix m, int first, int count)
{
    return (matrix){matrix_at(m, first, 0), MIN(count, m.rows - first), m.cols, m.stride};
}

INLINE matrix matrix_cols(matrix m, int first, int count)
{
    return (matrix){matrix_at(m, 0, first), m.rows, MIN(count, m.cols - first), m.stride};
}

/* Lanes past the last column load as 0, and are not stored. */
INLINE vfloat matrix_load(matrix m, int row, int col)
{
    const float *from = matrix_at(m, row, col);
    return __builtin_expect(col + LANES <= m.cols, 1) ? load(from) : load_first(from, m.cols - col);
}

INLINE void matrix_store(matrix m, int row, int col, vfloat v)
{
    if (__builtin_expect(col + LANES <= m.cols, 1))
        store(matrix_at(m, row, col), v);
    else
        store_first(matrix_at(m, row, col), m.cols - col, v);
}

/* The dot product of that row of each, over the columns of `a`. */
INLINE float row_dot(matrix a, matrix b, int row)
{
    vfloat even = splat(0), odd = splat(0);
    int col = 0;
    for (; col + 2 * LANES <= a.cols; col += 2 * LANES) {
        const float *left = matrix_at(a, row, col), *right = matrix_at(b, row, col);
        even = multiply_add(load(left), load(right), even);
        odd = multiply_add(load(left + LANES), load(right + LANES), odd);
    }
    for (; col < a.cols; col += LANES)
        even = multiply_add(matrix_load(a, row, col), matrix_load(b, row, col), even);
    return lane_sum(even + odd);
}

/* Asks for a matrix that will be needed in a microsecond or so. */
INLINE void matrix_prefetch(matrix m)
{
    for (int row = 0; row < m.rows; row++) {
        for (int col = 0; col < m.cols; col += 64 / sizeof(float))
            __builtin_prefetch(matrix_at(m, row, col), 0, 2);
    }
}

/* Scratch memory as a matrix. */
INLINE matrix dense(float *data, int rows, int cols)
{
    return (matrix){data, rows, cols, (size_t)cols};
}

/* to = scale * from, or its transpose. Where `to` is larger, it gets zeros. */
#define matrix_copy PER_SET(matrix_copy)
void matrix_copy(matrix from, float scale, matrix to);
#define matrix_transpose PER_SET(matrix_transpose)
void matrix_transpose(matrix from, float scale, matrix to);

/* to += from, over the size of `to`. */
#define matrix_add PER_SET(matrix_add)
void matrix_add(matrix from, matrix to);

/* A TYPE_I32 view. */
typedef struct {
    const int32_t *data;
    size_t stride;
} index_table;

INLINE index_table indices_of(const worker *self, view v)
{
    return (index_table){host_first(self->host, v), (size_t)v.stride};
}

INLINE int index_at(index_table table, int row, int col)
{
    return table.data[(size_t)row * table.stride + col];
}

/* One adapter's dropout mask. A zeroed one keeps everything. */
typedef struct {
    index_table row_keys;
    uint32_t key, threshold;
} dropout;

INLINE dropout dropout_of(const worker *self, const lora_group *lora, int part)
{
    if (!view_present(lora->row_keys))
        return (dropout){};
    return (dropout){indices_of(self, lora->row_keys), lora->parts[part].dropout_key,
                     lora->dropout_threshold};
}

/* Zeroes what is dropped in `piece`, which starts at that row and column of the mask. */
#define apply_dropout PER_SET(apply_dropout)
void apply_dropout(const dropout *mask, int first_row, int first_col, matrix piece);

INLINE bool next_task(worker *self, int count, int *task)
{
    return team_next_task(&self->member, count, task);
}

/* One of `count` nearly equal pieces of [0, total), cut at multiples of `unit`. */
INLINE span piece_of(int total, int unit, int count, int index)
{
    const int64_t units = DIVIDE_UP(total, unit);
    count = MAX(count, 1);
    return (span){(int)(units * index / count) * unit,
                  MIN(total, (int)(units * (index + 1) / count) * unit)};
}

/* A phase whose tasks are runs of whole rows, where a row is about `width` elements of work. */
INLINE bool next_rows(worker *self, int rows, int width, span *out)
{
    const int64_t least_elements = 8192, worth = DIVIDE_UP((int64_t)rows * width, least_elements);
    const int count = (int)MIN(worth, MIN(rows, 4 * self->threads));
    int task;
    if (!next_task(self, count, &task))
        return false;
    *out = piece_of(rows, 1, count, task);
    return true;
}

#endif
