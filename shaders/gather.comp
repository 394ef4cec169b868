#version 450
// OP_GATHER, a workgroup for each row.
#define ARGUMENTS row_arguments
#include "common.glsl"

INPUT(x, ROW_X, FORMAT_F32)
SCALARS(index, ROW_INDEX, int, readonly)
OUTPUT(y, ROW_Y, EITHER_FORMAT(ROW_Y))
PEAK(y, PEAK_BINDING_0)

void main()
{
    const uint row = GROUP;
    const int source = PRESENT(ROW_INDEX) ? index[ELEMENT(ROW_INDEX, row, 0)] : int(row);
    const uint window = max(source, 0); // the first window writes the zeros
    if (window < args.source_first || window >= args.source_end)
        return;
    for (uint col = 4 * THREAD; col < args.cols; col += 4 * THREADS)
        y_store4(row, col, source < 0 ? vec4(0) : x_load4(source - args.source_first, col));
    y_record(y_peak);
}
