/* What a back end builds its kernels and plans its memory for: a device, and how it is used. */
#ifndef VULKORA_VULKAN_TARGET_H
#define VULKORA_VULKAN_TARGET_H

#include "shaders/interface.h"
#include "vulkan/traits.h"

typedef struct {
    const gpu_traits *traits;
    vulkan_device_type type; /* to plan for: device_memory makes any device count as discrete */
    int operand;             /* the FORMAT_ of activations and gradients */
    vulkan_tier tier;        /* the highest to use; never VULKAN_TIER_AUTO */
    bool lower_tiers;        /* whether those below it compete with it */
    bool rehearses;          /* the coopmat2 kernels have subgroup scope; see shaders/block.glsl */
    size_t binding_bytes;    /* the largest view that one binding takes */
} gpu_target;

/* Matrix units can take NF4 from scratch memory, decoded ahead of the matmul. */
static inline bool target_decodes(const gpu_target *self)
{
    return self->tier != VULKAN_TIER_PLAIN;
}

#endif
