#version 450
// OP_UPDATE: clipping, and AdamW or SGD, for all the adapters at once.
#define ARGUMENTS update_arguments
#include "common.glsl"

SCALARS(gradient, UPDATE_GRADIENT, float, readonly)
SCALARS(parameters, UPDATE_PARAMETERS, float, )
SCALARS(first_moments, UPDATE_M, float, )
SCALARS(second_moments, UPDATE_V, float, )
SCALARS(norm, UPDATE_NORM, float, readonly)
SCALARS(verdict, UPDATE_VERDICT, uint, readonly)

float adam_direction(uint i, float g)
{
    const float m = mix(first_moments[OFFSET(UPDATE_M) + i], g, args.rate1);
    const float v = mix(second_moments[OFFSET(UPDATE_V) + i], g * g, args.rate2);
    first_moments[OFFSET(UPDATE_M) + i] = m;
    second_moments[OFFSET(UPDATE_V) + i] = v;
    return m * args.correction1 / (sqrt(v * args.correction2) + args.epsilon);
}

void main()
{
    const float norm_squared = norm[OFFSET(UPDATE_NORM)];
    const bool finite = (floatBitsToUint(norm_squared) & 0x7fffffffu) < 0x7f800000u;
    if (!finite || verdict[0] != VERDICT_FINE)
        return;
    const float clip =
        args.max_norm > 0.0 ? min(1.0, args.max_norm / (sqrt(norm_squared) + 1e-6)) : 1.0;

    [[unroll]] for (uint item = 0; item < UPDATE_ITEMS; item++) {
        const uint i = (GROUP * UPDATE_ITEMS + item) * THREADS + THREAD;
        if (i >= args.count)
            continue;
        const float g = gradient[OFFSET(UPDATE_GRADIENT) + i] * clip;
        const float direction = PRESENT(UPDATE_M) ? adam_direction(i, g) : g;
        const uint at = OFFSET(UPDATE_PARAMETERS) + i;
        parameters[at] -= args.learning_rate * (direction + args.weight_decay * parameters[at]);
    }
}
