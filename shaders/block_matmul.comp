#version 450
// matmul.comp for the coopmat2 tier, over dense weights, without split depth or dropout.
// With SwiGLU, BUFFERS is 2: the tile is one block of the gate and the same block of `up`.
#define ARGUMENTS matmul_arguments
#define ROW_KEYS MATMUL_ROW_KEYS
#include "common.glsl"

#include "block.glsl"
#include "lora.glsl"
#include "matmul.glsl"
#include "swiglu.glsl"

BLOCK_INPUT(x, MATMUL_INPUT, matrix_scalar)
BLOCK_INPUT(weight, MATMUL_WEIGHT, matrix_scalar)
BLOCK_INPUT(narrow, MATMUL_NARROW, matrix_scalar)
BLOCK_INPUT(adapter, MATMUL_ADAPTER, float)
BLOCK_OUTPUT(y, MATMUL_OUTPUT, matrix_scalar)
BLOCK_OUTPUT(precise_y, MATMUL_OUTPUT, float)
BLOCK_OUTPUT(gated, MATMUL_GATED, matrix_scalar)
SCALARS(bias, MATMUL_BIAS, float, readonly)
BLOCK_INPUT(residual, MATMUL_EXTRA, float)
BLOCK_INPUT(gate_up, MATMUL_EXTRA, matrix_scalar)
PEAK(y, PEAK_BINDING_0)
PEAK(gated, PEAK_BINDING_1)
PEAK(adapter, PEAK_BINDING_2)

layout(constant_id = ID_EPILOGUE) const uint EPILOGUE = 0;
#define HAS(feature) ((EPILOGUE & feature) != 0)

const uint BLOCK_N = TILE_N / BUFFERS, LORA_K = 32, UNROLLED = 4;
#define TILE_BLOCK SUM_BLOCK(TILE_M, BLOCK_N)
#define FOR_HALVES [[unroll]] for (uint h = 0; h < BUFFERS; h++)
#define WIDTH (args.cols / BUFFERS) // of the gate, or of the whole output

// As they lie in memory: forward, the right operand is transposed.
#define RIGHT_CORNER(n, k) (FORWARD ? uvec2(n, k) : uvec2(k, n))
#define RIGHT_ROWS(depth) (FORWARD ? BLOCK_N : depth)
#define RIGHT_COLS(depth) (FORWARD ? depth : BLOCK_N)

TILE_BLOCK sums[BUFFERS];
uvec2 corner;
uint y_peak = 0;

void start_with_lora()
{
    const uint rank = FORWARD ? args.lora.rank : a_group_rank();
    uint peak = 0;
    for (uint part = 0; part < (FORWARD ? part_count() : 1); part++) {
        const uvec4 ts = REGION(MATMUL_NARROW, 0, part * rank, args.rows, rank);
        const uvec4 adapters =
            FORWARD ? REGION(MATMUL_ADAPTER, part_first_b_row(part), 0, part_cols(part), rank)
                    : REGION(MATMUL_ADAPTER, 0, 0, rank, args.cols);
        FOR_HALVES {
            const int n = int(corner.y + (FORWARD ? args.first_col + h * WIDTH - part_first(part) : 0));
            const bool meets = !FORWARD || (n > -int(BLOCK_N) && n < int(part_cols(part)));
            for (uint k = 0; meets && k < rank; k += LORA_K) {
                LEFT_BLOCK(TILE_M, LORA_K) left;
                SUM_BLOCK(LORA_K, BLOCK_N) right;
                LOAD_BLOCK(left, narrow, ts, uvec2(corner.x, k), TILE_M, LORA_K, false);
                LOAD_BLOCK(right, adapter, adapters, RIGHT_CORNER(n, k), RIGHT_ROWS(LORA_K),
                           RIGHT_COLS(LORA_K), FORWARD);
                FIT_RANGE(right, SCALE(MATMUL_ADAPTER), peak)
                sums[h] = coopMatMulAdd(left, RIGHT_BLOCK(LORA_K, BLOCK_N)(right), sums[h]);
            }
        }
    }
    adapter_record(peak);
    FOR_HALVES sums[h] = sums[h] * lora_units(SCALE(MATMUL_ADAPTER));
}

#define MULTIPLY_SLICE(LOAD, k)                                                                 \
    {                                                                                           \
        LEFT_BLOCK(TILE_M, TILE_K) left;                                                        \
        LOAD(left, x, xs, uvec2(corner.x, k), TILE_M, TILE_K, false);                           \
        FOR_HALVES {                                                                            \
            RIGHT_BLOCK(TILE_K, BLOCK_N) right;                                                 \
            LOAD(right, weight, weights, RIGHT_CORNER(h * WIDTH + corner.y, k),                 \
                 RIGHT_ROWS(TILE_K), RIGHT_COLS(TILE_K), FORWARD);                              \
            sums[h] = coopMatMulAdd(left, right, sums[h]);                                      \
        }                                                                                       \
    }

void multiply()
{
    const uvec4 xs = REGION(MATMUL_INPUT, 0, 0, args.rows, args.depth);
    const uvec4 weights = FORWARD ? REGION(MATMUL_WEIGHT, 0, 0, args.cols, args.depth)
                                  : REGION(MATMUL_WEIGHT, 0, 0, args.depth, args.cols);
    uint slice = 0;
    if (corner.x + TILE_M <= args.rows && corner.y + BLOCK_N <= WIDTH)
        [[dont_unroll]] for (; slice + UNROLLED <= args.depth / TILE_K; slice += UNROLLED)
            [[unroll]] for (uint i = 0; i < UNROLLED; i++)
                MULTIPLY_SLICE(LOAD_INSIDE, (slice + i) * TILE_K)
    [[dont_unroll]] for (; slice * TILE_K < args.depth; slice++)
        MULTIPLY_SLICE(LOAD_BLOCK, slice * TILE_K)
}

float add_bias(const in uint row, const in uint col, const in float sum, const in uint first)
{
    return sum + bias[ELEMENT(MATMUL_BIAS, 0, first + min(corner.y + col, WIDTH - 1))];
}

void store_y(TILE_BLOCK values, uint first)
{
    const uvec4 ys = REGION(MATMUL_OUTPUT, 0, first, args.rows, WIDTH);
    if (HAS(EPILOGUE_PRECISE))
        STORE_BLOCK(values, precise_y, ys, corner, TILE_M, BLOCK_N);
    else
        STORE_OPERANDS(values, y, SCALE(MATMUL_OUTPUT), y_peak, ys, corner, TILE_M, BLOCK_N)
}

void store_gated()
{
    FOR_ELEMENTS_OF(sums[0]) sums[0][e] = SWIGLU(sums[0][e], sums[BUFFERS - 1][e]);
    const uvec4 region = REGION(MATMUL_GATED, 0, 0, args.rows, WIDTH);
    uint peak = 0;
    STORE_OPERANDS(sums[0], gated, SCALE(MATMUL_GATED), peak, region, corner, TILE_M, BLOCK_N)
    gated_record(peak);
}

#define LOAD_EXTRA(block, name, first)                                                   \
    LOAD_BLOCK(block, name, REGION(MATMUL_EXTRA, 0, first, args.rows, WIDTH), corner, TILE_M, \
               BLOCK_N, false)

#ifdef BF16 // which no accumulator can hold

float read_gate_up(const in uint row, const in uint col, const in float unused, const in uint first)
{
    const uvec2 at = min(corner + uvec2(row, col), uvec2(args.rows, WIDTH) - 1);
    return float(gate_up[ELEMENT(MATMUL_EXTRA, at.x, first + at.y)]);
}

TILE_BLOCK load_gate_up(uint first)
{
    TILE_BLOCK values;
    coopMatPerElementNV(values, sums[0], read_gate_up, first);
    return values;
}

#else

TILE_BLOCK load_gate_up(uint first)
{
    STORED_BLOCK(TILE_M, BLOCK_N) stored;
    LOAD_EXTRA(stored, gate_up, first);
    return TILE_BLOCK(stored) * UNSCALE(MATMUL_EXTRA);
}

#endif

void store_through_gate()
{
    TILE_BLOCK gate = load_gate_up(0), up = load_gate_up(WIDTH);
    FOR_ELEMENTS_OF(gate) {
        const float by_up = SWIGLU_BY_UP(gate[e]);
        gate[e] = sums[0][e] * SWIGLU_BY_GATE(gate[e], up[e]);
        up[e] = sums[0][e] * by_up;
    }
    store_y(gate, 0);
    store_y(up, WIDTH);
}

void store_with_terms(uint h)
{
    if (HAS(EPILOGUE_BIAS))
        coopMatPerElementNV(sums[h], sums[h], add_bias, h * WIDTH);
    if (HAS(EPILOGUE_EXTRA)) {
        TILE_BLOCK earlier;
        LOAD_EXTRA(earlier, residual, 0);
        sums[h] = sums[h] + earlier;
    }
    store_y(sums[h], h * WIDTH);
}

void main()
{
    corner = tile_corner(GROUP) / uvec2(1, BUFFERS);
    FOR_HALVES sums[h] = TILE_BLOCK(0.0);
    if (PRESENT(MATMUL_NARROW))
        start_with_lora();
    multiply();
    FOR_HALVES sums[h] = sums[h] * exact_inverse(args.weight_scale) * UNSCALE(MATMUL_INPUT);

    if (!FORWARD && HAS(EPILOGUE_EXTRA))
        store_through_gate();
    else
        FOR_HALVES store_with_terms(h);
    y_record(y_peak);
    if (BUFFERS == 2)
        store_gated();
}
