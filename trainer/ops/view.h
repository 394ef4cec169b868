/* A view names a matrix inside one of a program's tensors. It holds no pointer: back ends do. */
#ifndef VULKORA_OPS_VIEW_H
#define VULKORA_OPS_VIEW_H

#include <stddef.h>

typedef enum {
    TYPE_F32,
    TYPE_F16, /* a back end may scale these privately, to keep them in range */
    TYPE_F64,
    TYPE_I32,
} element_type;

/* A program is built once, for the largest pass. Smaller passes shrink the views' row counts. */
typedef enum {
    ROWS_FIXED,
    ROWS_TOKENS,  /* a row for each token of the pass */
    ROWS_OUTPUTS, /* a row for each token whose logits are needed */
    ROW_KIND_COUNT
} row_kind;

/* The rows [first, first + capacity) of those that a pass has. */
typedef struct {
    row_kind kind;
    int first, capacity;
} row_range;

/* The columns, strides and offsets of matrices that ops multiply or normalize are multiples of
 * this. The model pads with zeros where it must. */
constexpr int WIDTH_UNIT = 8;

/* Row-major. A zeroed view is an absent operand. */
typedef struct {
    int tensor; /* index into the program's tensors, from 1 */
    element_type type;
    int rows, cols; /* `rows` is for the current pass, and at most `range.capacity` */
    int stride;     /* elements from one row to the next */
    size_t offset;  /* elements from the start of the tensor */
    row_range range;
} view;

static inline size_t element_bytes(element_type type)
{
    return type == TYPE_F64 ? 8 : type == TYPE_F16 ? 2 : 4;
}

static inline row_range fixed_rows(int count)
{
    return (row_range){ROWS_FIXED, 0, count};
}

static inline bool view_present(view v)
{
    return v.tensor != 0;
}

/* The elements from the view's first to its last, gaps between rows included. */
static inline size_t view_extent(view v)
{
    return v.rows > 0 ? (size_t)(v.rows - 1) * v.stride + v.cols : 0;
}

/* Parts of a view. A part of an absent view is absent. */
view view_columns(view whole, int first, int count);
view view_rows(view whole, int first, int count);

/* A dense [rows, cols] matrix that starts `offset` elements into a dense view. */
view view_carve(view whole, size_t offset, int rows, int cols);

#endif
