#version 450
// OP_SUM.
#define ARGUMENTS sum_arguments
#include "common.glsl"

#include "arrival.glsl"
#include "reduce.glsl"

SCALARS(x, SUM_X, float, readonly)
SCALARS(total, SUM_TOTAL, float, )

void main()
{
    float sum = 0.0;
    for (uint i = GROUP * THREADS + THREAD; i < args.count; i += args.groups * THREADS) {
        const float value = x[OFFSET(SUM_X) + i];
        sum += args.squares != 0 ? value * value : value;
    }
    sum = group_sum(vec2(sum, 0)).x;
    if (THREAD == 0)
        partials[GROUP].x = sum;
    if (!last_to_arrive(0, args.groups))
        return;

    sum = 0.0;
    for (uint group = THREAD; group < args.groups; group += THREADS)
        sum += partials[group].x;
    sum = group_sum(vec2(sum, 0)).x;
    if (THREAD == 0)
        total[OFFSET(SUM_TOTAL)] += sum;
}
