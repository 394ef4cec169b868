#version 450
// Decodes NF4 weights into scratch memory, as scaled operands for a dense matmul.
#define ARGUMENTS matmul_arguments
#include "common.glsl"
#include "weight.glsl"

SCALARS(decoded, MATMUL_OUTPUT, uvec4, writeonly)

void main()
{
    prepare_weights();
    barrier();
    [[unroll]] for (uint item = 0; item < DECODE_ITEMS; item++) {
        const uint at = (GROUP * DECODE_ITEMS + item) * THREADS + THREAD;
        if (at < args.rows * (args.cols / 8))
            decoded[at] = pack8(OPERAND, decode_nf4(fetch_weights(0, at * 8))).low;
    }
}
