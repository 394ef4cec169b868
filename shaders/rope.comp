#version 450
// OP_ROPE and OP_ROPE_BACKWARD, with QK-norm. ROPE_LANES invocations take one head of one row.
#define ARGUMENTS row_arguments
#include "common.glsl"

INPUT(x, ROW_X, OPERAND)
INPUT(gains, ROW_GAIN, FORMAT_F32)
INPUT(rotation, ROW_ROTATION, FORMAT_F32)
OUTPUT(y, ROW_Y, OPERAND) // backward: the gradient, turned in place
PEAK(y, PEAK_BINDING_0)

shared vec2 lane_sums[THREADS];

uint row, head_col, gain_row, half_size;

// A floats8 holds four values from each half of the head.
floats8 load_x(uint i)
{
    return floats8(x_load4(row, head_col + i), x_load4(row, head_col + half_size + i));
}

floats8 times_gains(floats8 values, uint i)
{
    return floats8(values[0] * gains_load4(gain_row, i),
                   values[1] * gains_load4(gain_row, half_size + i));
}

floats8 turn(floats8 values, uint i)
{
    const vec4 cosine = rotation_load4(row, i);
    const vec4 sine = rotation_load4(row, half_size + i) * (FORWARD ? 1.0 : -1.0);
    return floats8(values[0] * cosine - values[1] * sine, values[1] * cosine + values[0] * sine);
}

floats8 turned_gradient(uint i)
{
    return turn(floats8(y_load4(row, head_col + i), y_load4(row, head_col + half_size + i)), i);
}

// The head's means of x x, and of x dy gain.
vec2 head_means(uint first)
{
    vec2 sums = vec2(0);
    for (uint i = first; i < half_size; i += 4 * ROPE_LANES) {
        const floats8 x = load_x(i), g = FORWARD ? ZEROS8 : times_gains(turned_gradient(i), i);
        sums += vec2(dot(x[0], x[0]) + dot(x[1], x[1]), dot(x[0], g[0]) + dot(x[1], g[1]));
    }
    lane_sums[THREAD] = sums;
    barrier();
    sums = vec2(0);
    [[unroll]] for (uint lane = 0; lane < ROPE_LANES; lane++)
        sums += lane_sums[THREAD / ROPE_LANES * ROPE_LANES + lane];
    return sums / float(args.head_size);
}

void main()
{
    const uint item = GROUP * (THREADS / ROPE_LANES) + THREAD / ROPE_LANES, head = item % args.heads;
    row = item / args.heads;
    head_col = head * args.head_size;
    gain_row = uint(head >= args.query_heads);
    half_size = args.head_size / 2;
    const uint first = row < args.rows ? THREAD % ROPE_LANES * 4 : half_size;
    const bool normalizes = PRESENT(ROW_GAIN);
    const vec2 means = normalizes ? head_means(first) : vec2(1);
    const float inverse_rms = inversesqrt(means.x + args.epsilon);

    for (uint i = first; i < half_size; i += 4 * ROPE_LANES) {
        floats8 values;
        if (FORWARD) {
            values = turn(normalizes ? times_gains(load_x(i) * inverse_rms, i) : load_x(i), i);
        } else {
            values = turned_gradient(i);
            if (normalizes)
                values = (times_gains(values, i) -
                          load_x(i) * inverse_rms * (means.y * inverse_rms)) * inverse_rms;
        }
        y_store4(row, head_col + i, values[0]);
        y_store4(row, head_col + half_size + i, values[1]);
    }
    y_record(y_peak);
}
