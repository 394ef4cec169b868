#version 450
// Bare multiply-adds, to measure the device's peak. Each round adds 1 to every element of
// PEAK_CHAINS fragments, so the result also shows whether the loop ran to its end.
#define ARGUMENTS peak_arguments
#include "common.glsl"
#include "fragment.glsl"

SCALARS(results, 0, float, )

void main()
{
    // The operands come from memory, as a zero, so that the compiler cannot fold them.
    const float unknown = results[0];
#ifdef COOPMAT
    const frag_a a = frag_a(matrix_scalar(1.0 + unknown));
    const frag_b b = frag_b(matrix_scalar(1.0 / float(FRAG_K)));
#else
    const mat4 zeros = outerProduct(vec4(1, 2, 3, 4), vec4(1, 5, 25, 125)) * unknown;
    const mat4 a = zeros + 1.0, b = zeros + 0.25;
#endif
    frag_c sums[PEAK_CHAINS];
    [[unroll]] for (uint chain = 0; chain < PEAK_CHAINS; chain++)
        sums[chain] = frag_c(unknown * float(chain + 2));
    [[dont_unroll]] for (uint round = 0; round < args.rounds; round++)
        [[unroll]] for (uint chain = 0; chain < PEAK_CHAINS; chain++)
            sums[chain] = multiply_add(a, b, sums[chain]);

    float least = 1e30;
    [[unroll]] for (uint chain = 0; chain < PEAK_CHAINS; chain++)
        [[unroll]] for (uint e = 0; e < FRAG_ELEMENTS; e++)
            least = min(least, FRAG_AT(sums[chain], e));
    least = subgroupMin(least);
    if (subgroupElect() && (least < 0.0 || GROUP + THREAD == 0))
        results[1] = least;
}
