/* Where everything of a program lives on the device. The plan needs no device memory, and does not
 * depend on the tuner's choices, so what is measured is what is allocated. */
#ifndef VULKORA_VULKAN_LAYOUT_H
#define VULKORA_VULKAN_LAYOUT_H

#include "ops/placement.h"
#include "vulkan/device.h"
#include "vulkan/slots.h"
#include "vulkan/target.h"

constexpr int LAYOUT_ALIGNMENT = 256; /* the most that Vulkan can ask of a binding's offset */
constexpr int TILE_LIMIT = 256;       /* no kernel's tile has a longer side */

/* Some rows of a weight, few enough for one binding. */
typedef struct {
    int first_row, rows;
    gpu_range data, scales;
} weight_piece;

typedef struct {
    weight_shape shape; /* as the device holds it */
    weight_piece *pieces;
    int piece_count;
    float scale; /* the power of two that suits its values to f16; known once it is loaded */
} device_weight;

/* A piece as a matrix of its own. Its runs are the parts of the whole's that it has. */
weight_shape piece_shape(weight_shape whole, const weight_piece *piece);

/* What a step leaves for the host. */
typedef struct {
    float totals[TOTALS_LIMIT];
    uint32_t verdict;
} step_report;

typedef struct {
    placement tensors;
    slot_table slots;
    device_weight *weights;
    gpu_buffer *buffers; /* the tensors' blocks come first */
    int buffer_count;

    gpu_range scales, peaks, verdict; /* see shaders/ranges.comp */
    size_t peak_stride;               /* each peak is a binding of its own */
    gpu_range partials, counters;     /* see shaders/arrival.glsl */
    gpu_range decoded;                /* one piece of a quantized weight, as operands */
    gpu_range report, staging;        /* in host memory */

    memory_use use;
    arena pool;
} layout;

/* Free the result whatever the status. */
status layout_plan(const program *code, const gpu_target *target, layout *out, error *err);
status layout_allocate(layout *self, gpu *device, error *err);
void layout_free(layout *self, gpu *device);

/* From the view's first element to its last. */
gpu_range layout_range(const layout *self, view v);

#endif
