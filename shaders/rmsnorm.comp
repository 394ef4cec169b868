#version 450
// OP_RMSNORM and OP_RMSNORM_BACKWARD, a workgroup for each row. The second reading of the row
// comes from the cache.
#define ARGUMENTS row_arguments
#include "common.glsl"
#include "reduce.glsl"

INPUT(x, ROW_X, FORMAT_F32)
INPUT(gain, ROW_GAIN, FORMAT_F32)
INPUT(dy, ROW_DY, OPERAND)
INPUT(residual, ROW_RESIDUAL, FORMAT_F32)
OUTPUT(y, ROW_Y, OPERAND) // backward: dx again
OUTPUT(dx, ROW_DX, FORMAT_F32)
PEAK(y, PEAK_BINDING_0)

void main()
{
    const uint row = GROUP;
    vec2 sums = vec2(0); // of x x, and of x dy gain
    for (uint col = 4 * THREAD; col < args.cols; col += 4 * THREADS) {
        const vec4 x = x_load4(row, col);
        sums += vec2(dot(x, x), FORWARD ? 0.0 : dot(x, dy_load4(row, col) * gain_load4(0, col)));
    }
    const vec2 means = group_sum(sums) / float(args.cols);
    const float inverse_rms = inversesqrt(means.x + args.epsilon);

    for (uint col = 4 * THREAD; col < args.cols; col += 4 * THREADS) {
        const vec4 normalized = x_load4(row, col) * inverse_rms, gain = gain_load4(0, col);
        if (FORWARD) {
            y_store4(row, col, normalized * gain);
            continue;
        }
        vec4 dx = (dy_load4(row, col) * gain - normalized * (means.y * inverse_rms)) * inverse_rms;
        if (PRESENT(ROW_RESIDUAL))
            dx += residual_load4(row, col);
        dx_store4(row, col, dx);
        if (PRESENT(ROW_Y))
            y_store4(row, col, dx);
    }
    y_record(y_peak);
}
