/* The measure by which every result is compared with its reference. */
#ifndef VULKORA_OPS_COMPARE_H
#define VULKORA_OPS_COMPARE_H

#include <math.h>
#include <stddef.h>

/* |got - want| / |want| in L2, and 0 where both are zero. A NaN in either gives NaN, so test the
 * result as `!(error <= bound)`. */
static inline double relative_error(const float *got, const float *want, size_t count)
{
    double difference = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        const double gap = (double)got[i] - want[i];
        difference += gap * gap;
        size += (double)want[i] * want[i];
    }
    return difference == 0 ? 0 : sqrt(difference / size);
}

#endif
