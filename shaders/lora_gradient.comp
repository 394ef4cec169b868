#version 450
// OP_LORA_GRADIENT. Both dB += dy^T t and dA^T += x^T dt multiply a wide matrix by a narrow one
// over the rows, so one grid holds the tiles of all: first those of dA, then each part's of dB.
#define ARGUMENTS lora_product_arguments
#define ROW_KEYS LORA_ROW_KEYS
#include "common.glsl"
#include "fragment.glsl"

#include "lora.glsl"

const bool LEFT_ALONG_K = false, RIGHT_ALONG_K = false;
#include "product.glsl"

INPUT(x, LORA_WIDE, OPERAND)
INPUT(dy, LORA_DY, OPERAND)
INPUT(t, LORA_NARROW, OPERAND)
INPUT(dt, LORA_DT, OPERAND)
SCALARS(da, LORA_DA, float, )
OUTPUT(db, LORA_DB, FORMAT_F32)

bool for_a;
uint part, width, rank;
uvec2 corner; // counts from the part's first wide and narrow columns

octet fetch_left(uint m, uint k)
{
    const uint col = min(corner.x + m, width - 8);
    return for_a ? x_raw(k, col) : dy_raw(k, part_first(part) + col);
}

octet fetch_right(uint n, uint k)
{
    const uint col = part * rank + min(corner.y + n, rank - 8);
    return for_a ? dt_raw(k, col) : t_raw(k, col);
}

octet convert_left(octet raw, uint m, uint k)
{
    if (DROPOUT && for_a)
        return pack8(STAGED_FORMAT, drop_out(unpack8(OPERAND, raw), part, k, corner.x + m));
    return to_stage(OPERAND, raw);
}

octet convert_right(octet raw)
{
    return to_stage(OPERAND, raw);
}

void finish(uint m, uint n, floats8 values)
{
    const uvec2 at = corner + uvec2(m, n);
    if (at.x >= width || at.y >= rank)
        return;
    if (for_a) {
        values = values * UNSCALE(LORA_WIDE) * UNSCALE(LORA_DT);
        [[unroll]] for (uint i = 0; i < 8; i++)
            da[ELEMENT(LORA_DA, part * rank + at.y + i, at.x)] += values[i / 4][i % 4];
    } else {
        const uint row = part_first_b_row(part) + at.x;
        db_store8(row, at.y, db_load8(row, at.y) + values * UNSCALE(LORA_NARROW) * UNSCALE(LORA_DY));
    }
}

void find_tile()
{
    uint tile = TILE;
    for (uint job = 0; job < a_groups() + part_count(); job++) {
        for_a = job < a_groups();
        part = for_a ? job : job - a_groups();
        width = for_a ? args.inputs : part_cols(part);
        rank = for_a ? a_group_rank() : args.lora.rank;
        const uint across = divide_up(rank, TILE_N), tiles = divide_up(width, TILE_M) * across;
        corner = uvec2(tile / across * TILE_M, tile % across * TILE_N);
        if (tile < tiles)
            return;
        tile -= tiles;
    }
}

void main()
{
    find_tile();
    clear_sums();
    multiply(args.rows);
    finish_tile();
}
