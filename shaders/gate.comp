#version 450
// SwiGLU by itself, for a weight whose gate and up rows do not fit one binding together.
#define ARGUMENTS row_arguments
#include "common.glsl"
#include "swiglu.glsl"

INPUT(x, ROW_X, OPERAND)
OUTPUT(y, ROW_Y, OPERAND)
PEAK(y, PEAK_BINDING_0)

void main()
{
    for (uint col = 4 * THREAD; col < args.cols; col += 4 * THREADS) {
        const vec4 gate = x_load4(GROUP, col);
        y_store4(GROUP, col, SWIGLU(gate, x_load4(GROUP, args.cols + col)));
    }
    y_record(y_peak);
}
