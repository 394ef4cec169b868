#version 450
// OP_LINEAR and OP_LINEAR_BACKWARD. LoRA's product rides on the same accumulators as a little more
// depth; bias, residual and SwiGLU happen as the results leave.
#define ARGUMENTS matmul_arguments
#define ROW_KEYS MATMUL_ROW_KEYS
#include "common.glsl"
#include "fragment.glsl"

#include "adapter.glsl"
#include "lora.glsl"
#include "matmul.glsl"
#include "swiglu.glsl"
#include "weight.glsl"

const bool LEFT_ALONG_K = true, RIGHT_ALONG_K = FORWARD;
#include "product.glsl"

INPUT(x, MATMUL_INPUT, OPERAND)
INPUT(narrow, MATMUL_NARROW, OPERAND)
INPUT(bias, MATMUL_BIAS, FORMAT_F32)
INPUT(residual, MATMUL_EXTRA, FORMAT_F32)
INPUT(gate_up, MATMUL_EXTRA, OPERAND)
OUTPUT(y, MATMUL_OUTPUT, EITHER_FORMAT(MATMUL_OUTPUT))
OUTPUT(gated, MATMUL_GATED, OPERAND)
PEAK(y, PEAK_BINDING_0)
PEAK(gated, PEAK_BINDING_1)

#define GATED (FORWARD && PRESENT(MATMUL_GATED))

uvec2 corner;

// The output column of the tile's column n. With SwiGLU, each eight columns of the tile are four of
// the gate and the same four of `up`.
uint output_col(uint n)
{
    const uint col = corner.y + n;
    return GATED ? col / 8 * 4 + col % 4 + col / 4 % 2 * (args.cols / 2) : col;
}

bool inside(uint n)
{
    return corner.y + n < args.cols;
}

octet fetch_left(uint m, uint k)
{
    // Rows past the last repeat it, which saves a branch; their results are dropped.
    return x_raw(min(corner.x + m, args.rows - 1), k);
}

octet fetch_right(uint n, uint k)
{
    if (FORWARD)
        return fetch_weights(min(output_col(n), args.cols - 1), k);
    return fetch_weights(k, min(corner.y + n, args.cols - 8));
}

octet convert_left(octet raw, uint m, uint k)
{
    return to_stage(OPERAND, raw);
}

octet convert_right(octet raw)
{
    return WEIGHT_FORMAT == FORMAT_NF4 ? pack8(STAGED_FORMAT, decode_nf4(raw))
                                       : to_stage(WEIGHT_FORMAT, raw);
}

octet fetch_adapter(uint part, uint n, uint k)
{
    if (!FORWARD)
        return adapter_raw(part * args.lora.rank + k, corner.y + n);
    const uint col = args.first_col + output_col(n) - part_first(part); // wraps if before the part
    return col < part_cols(part) ? adapter_raw(part_first_b_row(part) + col, k) : NO_OCTET;
}

bool tile_meets_part(uint part)
{
    const uint first = args.first_col + corner.y;
    return !FORWARD || GATED ||
           (first < part_first(part) + part_cols(part) && part_first(part) < first + TILE_N);
}

void add_kept_products(uint part, uint depth)
{
    FOR_SUMS {
        const uint i = s / SUM_COLS, j = s % SUM_COLS;
        frag_c product = ZERO_FRAG;
        [[dont_unroll]] for (uint k = 0; k < depth; k += FRAG_K)
            product = multiply_add(left_frag(0, i, k), right_frag(0, j, k), product);
        [[unroll]] for (uint e = 0; e < FRAG_ELEMENTS; e++) {
            const bool kept = keeps(part, corner.x + frag_top(i) + element_row(e),
                                    corner.y + frag_left(j) + element_col(e));
            FRAG_AT(sums[s], e) += kept ? FRAG_AT(product, e) : 0.0;
        }
    }
}

void add_lora_slice(uint part, uint rank, uint first)
{
    barrier();
    FOR_LEFT {
        const uint at = min(corner.x + row, args.rows - 1), k = first + col;
        const octet raw = k < rank ? narrow_raw(at, part * rank + k) : NO_OCTET;
        stage_octet(0, LEFT_COLS, row, col, to_stage(OPERAND, raw));
    }
    FOR_RIGHT {
        const uint k = first + RIGHT_K;
        const octet raw = k < rank && inside(RIGHT_N) ? fetch_adapter(part, RIGHT_N, k) : NO_OCTET;
        stage_octet(RIGHT_BASE, RIGHT_COLS, row, col, convert_adapter(raw));
    }
    barrier();
    const uint depth = min(TILE_K, rank - first);
    if (DROPOUT)
        add_kept_products(part, depth);
    else
        [[dont_unroll]] for (uint k = 0; k < depth; k += FRAG_K)
            multiply_step(0, k);
}

// Starts the sums at LoRA's product, in the units of the main one.
void start_with_lora()
{
    if (DROPOUT)
        find_coordinates();
    const uint parts = FORWARD ? part_count() : a_groups();
    const uint rank = FORWARD ? args.lora.rank : a_group_rank();
    [[dont_unroll]] for (uint part = 0; part < parts; part++)
        [[dont_unroll]] for (uint k = 0; k < rank && tile_meets_part(part); k += TILE_K)
            add_lora_slice(part, rank, k);
    record_adapter_peak();
    const float units = lora_units(adapter_scale());
    FOR_SUMS sums[s] = sums[s] * units;
}

void finish_gated(uint row, uint col, vec4 gate, vec4 up)
{
    if (PRESENT(MATMUL_BIAS)) {
        gate += bias_load4(0, col);
        up += bias_load4(0, args.cols / 2 + col);
    }
    y_store4(row, col, gate);
    y_store4(row, args.cols / 2 + col, up);
    gated_store4(row, col, SWIGLU(gate, up));
}

void finish_through_gate(uint row, uint col, floats8 g)
{
    const floats8 gate = gate_up_load8(row, col), up = gate_up_load8(row, args.cols + col);
    y_store8(row, col,
             floats8(g[0] * SWIGLU_BY_GATE(gate[0], up[0]), g[1] * SWIGLU_BY_GATE(gate[1], up[1])));
    y_store8(row, args.cols + col,
             floats8(g[0] * SWIGLU_BY_UP(gate[0]), g[1] * SWIGLU_BY_UP(gate[1])));
}

void finish(uint m, uint n, floats8 values)
{
    const uint row = corner.x + m, col = output_col(n);
    if (row >= args.rows || !inside(n))
        return;
    values = values * exact_inverse(args.weight_scale) * UNSCALE(MATMUL_INPUT);
    if (GATED) {
        finish_gated(row, col, values[0], values[1]);
    } else if (!FORWARD && PRESENT(MATMUL_EXTRA)) {
        finish_through_gate(row, col, values);
    } else {
        if (FORWARD && PRESENT(MATMUL_BIAS))
            values += bias_load8(0, col);
        if (FORWARD && PRESENT(MATMUL_EXTRA))
            values += residual_load8(row, col);
        y_store8(row, col, values);
    }
}

void main()
{
    corner = tile_corner(TILE);
    prepare_weights();
    clear_sums();
    if (PRESENT(MATMUL_NARROW) && PART == 0)
        start_with_lora();
    multiply(args.depth);
    finish_tile();
    y_record(y_peak);
    if (GATED)
        gated_record(gated_peak);
}
