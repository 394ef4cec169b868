#include "formats/quantize.h"

#include "base/numbers.h"

#include <assert.h>
#include <math.h>

static void quantize_q8_0(const float *values, uint8_t *block)
{
    float largest = 0;
    for (int i = 0; i < 32; i++)
        largest = MAX(largest, fabsf(values[i]));
    const uint16_t scale = f32_to_f16(largest / 127);
    memcpy(block, &scale, sizeof scale);
    for (int i = 0; i < 32; i++)
        block[2 + i] = (uint8_t)(largest > 0 ? lrintf(values[i] * (127 / largest)) : 0);
}

void blocks_quantize([[maybe_unused]] weight_format format, const float *values, size_t count,
                     uint8_t *out)
{
    assert(format == WEIGHT_Q8_0);
    for (size_t block = 0; block < count / 32; block++)
        quantize_q8_0(values + 32 * block, out + 34 * block);
}
