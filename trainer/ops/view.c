#include "ops/view.h"

#include <assert.h>

view view_columns(view whole, int first, int count)
{
    if (!view_present(whole))
        return whole;
    assert(first >= 0 && first + count <= whole.cols);
    view part = whole;
    part.offset += (size_t)first;
    part.cols = count;
    return part;
}

view view_rows(view whole, int first, int count)
{
    if (!view_present(whole))
        return whole;
    assert(first >= 0 && first + count <= whole.range.capacity);
    view part = whole;
    part.offset += (size_t)first * whole.stride;
    part.rows = part.range.capacity = count;
    part.range.first += first;
    return part;
}

view view_carve(view whole, size_t offset, int rows, int cols)
{
    assert(whole.stride == whole.cols && offset + (size_t)rows * cols <= view_extent(whole));
    return (view){.tensor = whole.tensor,
                  .type = whole.type,
                  .rows = rows,
                  .cols = cols,
                  .stride = cols,
                  .offset = whole.offset + offset,
                  .range = fixed_rows(rows)};
}
