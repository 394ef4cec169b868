/* Where a program's tensors live. Tensors whose lifetimes do not meet share memory. */
#ifndef VULKORA_OPS_PLACEMENT_H
#define VULKORA_OPS_PLACEMENT_H

#include "base/arena.h"
#include "ops/program.h"

typedef struct {
    size_t bytes;
    bool offloaded; /* holds TENSOR_OFFLOADED tensors only */
} memory_block;

typedef struct {
    int block; /* -1 for a temporary that no op uses */
    size_t offset;
} tensor_place;

typedef struct {
    tensor_place *places; /* indexed as the program's tensors */
    memory_block *blocks;
    int block_count;
    size_t device_bytes, offloaded_bytes; /* the blocks of each kind, summed */
    arena pool;
} placement;

/* Offsets are multiples of `alignment`. A block exceeds `block_limit` only to hold one tensor that
 * does. Free the result whatever the status. */
status placement_plan(const program *code, size_t alignment, size_t block_limit, placement *out,
                      error *err);
void placement_free(placement *self);

#endif
