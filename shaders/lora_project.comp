#version 450
// OP_LORA_DOWN (t from x and A) and OP_LORA_UP_BACKWARD (dt from dy and B).
#define ARGUMENTS lora_product_arguments
#define ROW_KEYS LORA_ROW_KEYS
#include "common.glsl"
#include "fragment.glsl"

#include "adapter.glsl"
#include "lora.glsl"

const bool LEFT_ALONG_K = true, RIGHT_ALONG_K = FORWARD;
#include "product.glsl"

INPUT(wide, LORA_WIDE, OPERAND)
OUTPUT(narrow, LORA_NARROW, OPERAND)
PEAK(narrow, PEAK_BINDING_0)

uint part, rank;
uvec2 corner; // its column counts from the part's first

octet fetch_left(uint m, uint k)
{
    return wide_raw(min(corner.x + m, args.rows - 1), FORWARD ? k : part_first(part) + k);
}

octet fetch_right(uint n, uint k)
{
    if (corner.y + n >= rank)
        return NO_OCTET;
    return FORWARD ? adapter_raw(part * rank + corner.y + n, k)
                   : adapter_raw(part_first_b_row(part) + k, corner.y + n);
}

octet convert_left(octet raw, uint m, uint k)
{
    if (DROPOUT)
        return pack8(STAGED_FORMAT, drop_out(unpack8(OPERAND, raw), part, corner.x + m, k));
    return to_stage(OPERAND, raw);
}

octet convert_right(octet raw)
{
    return convert_adapter(raw);
}

void finish(uint m, uint n, floats8 values)
{
    if (corner.x + m >= args.rows || corner.y + n >= rank)
        return;
    const uint col = part * rank + corner.y + n;
    const float scale = args.scales[col / args.lora.rank] * exact_inverse(adapter_scale());
    narrow_store8(corner.x + m, col, values * scale * UNSCALE(LORA_WIDE));
}

void main()
{
    const uint parts = FORWARD ? a_groups() : part_count();
    rank = FORWARD ? a_group_rank() : args.lora.rank;
    const uint across = divide_up(rank, TILE_N);
    part = TILE / across % parts;
    corner = uvec2(TILE / across / parts * TILE_M, TILE % across * TILE_N);

    clear_sums();
    multiply(FORWARD ? args.inputs : part_cols(part));
    finish_tile();
    record_adapter_peak();
    narrow_record(narrow_peak);
}
