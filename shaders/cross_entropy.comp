#version 450
// OP_CROSS_ENTROPY, a workgroup for each row. One reading finds the softmax's divisor, and a
// second makes the gradient.
#define ARGUMENTS row_arguments
#include "common.glsl"
#include "reduce.glsl"

INPUT(logits, ROW_X, FORMAT_F32)
SCALARS(logit_values, ROW_X, float, readonly)
SCALARS(spans, ROW_INDEX, uint, readonly)
SCALARS(tokens, ROW_TOKENS, uint, readonly)
SCALARS(weights, ROW_WEIGHTS, float, readonly)
SCALARS(losses, ROW_LOSSES, float, writeonly)
OUTPUT(gradient, ROW_Y, OPERAND)
PEAK(gradient, PEAK_BINDING_0)

const float FAR_BELOW = -1e30;

#define TOKEN(target) tokens[ELEMENT(ROW_TOKENS, target, 0)]
#define WEIGHT(target) weights[ELEMENT(ROW_WEIGHTS, target, 0)]

vec4 load_logits(uint col)
{
    const bvec4 real = lessThan(col + uvec4(0, 1, 2, 3), uvec4(args.vocabulary));
    return mix(vec4(2.0 * FAR_BELOW), logits_load4(GROUP, col), real);
}

// The row's largest logit, and the sum of exp(logit - that).
vec2 find_divisor()
{
    float highest = FAR_BELOW, sum = 0.0;
    for (uint col = 8 * THREAD; col < args.cols; col += 8 * THREADS) {
        const vec4 a = load_logits(col), b = load_logits(col + 4), both = max(a, b);
        const float raised = max(highest, max(max(both.x, both.y), max(both.z, both.w)));
        sum = sum * exp(highest - raised) + dot(exp(a - raised) + exp(b - raised), vec4(1));
        highest = raised;
    }
    const float overall = group_max(highest);
    return vec2(overall, group_sum(vec2(sum * exp(highest - overall), 0)).x);
}

void main()
{
    const uint first = spans[ELEMENT(ROW_INDEX, GROUP, 0)];
    const uint end = first + spans[ELEMENT(ROW_INDEX, GROUP, 1)];
    const vec2 divisor = find_divisor();

    vec2 sums = vec2(0); // of the losses, and of the weights
    for (uint target = first + THREAD; target < end; target += THREADS) {
        const float logit = logit_values[ELEMENT(ROW_X, GROUP, TOKEN(target))];
        sums += WEIGHT(target) * vec2(divisor.x - logit + log(divisor.y), 1);
    }
    sums = group_sum(sums); // its barriers also let the gradient overwrite the logits
    if (THREAD == 0)
        losses[ELEMENT(ROW_LOSSES, GROUP, 0)] = sums.x;
    if (!PRESENT(ROW_Y))
        return;

    for (uint col = 4 * THREAD; col < args.cols; col += 4 * THREADS) {
        vec4 values = exp(load_logits(col) - divisor.x) * (sums.y / divisor.y);
        for (uint target = first; target < end; target++)
            values -= WEIGHT(target) * vec4(equal(col + uvec4(0, 1, 2, 3), uvec4(TOKEN(target))));
        gradient_store4(GROUP, col, values);
    }
    gradient_record(gradient_peak);
}
