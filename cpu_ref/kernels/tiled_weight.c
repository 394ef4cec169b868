#include "kernels/tiled_weight.h"

static size_t bytes_of_tile(weight_format format, weight_format scale_format)
{
    if (weight_is_float(format))
        return weight_values_bytes(format, (size_t)TILE * TILE);
    const code_layout layout = code_layout_of(format);
    if (format == WEIGHT_NF4)
        return code_bytes(layout) + weight_values_bytes(scale_format, TILE);
    const int lines = groups_in_tile(layout) * (1 + layout.has_least);
    return code_bytes(layout) + lines * scale_line_bytes(layout);
}

/* Adds the matrix's `rows` from `first`. */
static void add_run(tiled_weight *self, weight_shape shape, weight_run rows, int first,
                    uint8_t *memory)
{
    tiled_run *run = &self->runs[self->run_count++];
    *run = (tiled_run){
        .format = rows.format,
        .scale_format = shape.scale_format,
        .first_row = first - first % TILE,
        .blank_rows = first % TILE,
        .rows = first % TILE + rows.rows,
        .cols = shape.cols,
        .tile_bytes = bytes_of_tile(rows.format, shape.scale_format),
    };
    const size_t tile_rows = DIVIDE_UP(run->rows, TILE);
    const size_t tiles_bytes = tile_rows * DIVIDE_UP(run->cols, TILE) * run->tile_bytes;
    if (memory) {
        run->tiles = memory + self->bytes;
        run->block_scales = run->tiles + tiles_bytes;
    }
    self->bytes += tiles_bytes;
    const code_layout layout = code_layout_of(rows.format);
    if (layout.long_blocks)
        self->bytes +=
            tile_rows * (run->cols / LONG_BLOCK) * (1 + layout.has_least) * TILE * sizeof(uint16_t);
}

tiled_weight tiled_weight_layout(weight_shape shape, uint8_t *memory)
{
    tiled_weight weight = {};
    if (shape.format != WEIGHT_BLOCKS) {
        add_run(&weight, shape, (weight_run){shape.format, shape.rows}, 0, memory);
        return weight;
    }
    for (int i = 0, first = 0; i < WEIGHT_RUN_LIMIT; first += shape.runs[i++].rows) {
        if (shape.runs[i].rows > 0)
            add_run(&weight, shape, shape.runs[i], first, memory);
    }
    return weight;
}
