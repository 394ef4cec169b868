/* Gives an entry in the table of scales to everything that is rounded to 16 bits; see
 * shaders/tensor.glsl. Slot 0 stands for "none", and its scale is 1. */
#ifndef VULKORA_VULKAN_SLOTS_H
#define VULKORA_VULKAN_SLOTS_H

#include "base/arena.h"
#include "ops/program.h"

typedef struct {
    int *of_tensor;
    int *of_op; /* for what an op rounds on the way: its A or B, or attention's score gradient */
    int count;
    int first_temporary; /* the slots before it belong to tensors that outlast a step */
} slot_table;

status slots_assign(const program *code, arena *pool, slot_table *out, error *err);

#endif
