/* The f16 scales of GGUF's blocks, which are all that the host needs to look at. */
#ifndef VULKORA_VULKAN_BLOCK_SCALES_H
#define VULKORA_VULKAN_BLOCK_SCALES_H

#include "ops/weight.h"

#include <stdint.h>

/* No value of a WEIGHT_BLOCKS matrix is larger in magnitude, and in a real one some value is within
 * a few times of it. Not finite if any scale is not. */
float blocks_bound(const weight_matrix *matrix);

/* Fills a WEIGHT_BLOCKS matrix with random bits, but for scales of either sign that are finite and
 * small, half of them below f16's normal range. */
void blocks_invent(weight_shape shape, uint8_t *out);

#endif
