/* Quantization to GGUF's block formats. */
#ifndef VULKORA_FORMATS_QUANTIZE_H
#define VULKORA_FORMATS_QUANTIZE_H

#include "ops/weight.h"

#include <stddef.h>
#include <stdint.h>

/* To Q8_0, Q4_0, Q5_0, Q4_K or Q6_K, on the calling thread. `count` is a whole number of blocks.
 * A block's bytes depend on its own values alone, on any CPU, and always decode to finite values:
 * what is beyond the format's range is clipped. Decoded blocks come back as they were, or nearly.
 */
void blocks_quantize(weight_format format, const float *values, size_t count, uint8_t *out);

#endif
