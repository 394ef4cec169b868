// The parts of a LoRA group, and dropout. Define ROW_KEYS as the binding of the rows' keys.
#include "dropout.h"

SCALARS(row_keys, ROW_KEYS, uint, readonly)

uint part_first(uint part)
{
    return (args.lora.spans[part] >> 16) * 8;
}

uint part_cols(uint part)
{
    return (args.lora.spans[part] & 0xffffu) * 8;
}

uint part_count()
{
    return uint(part_cols(0) != 0) + uint(part_cols(1) != 0) + uint(part_cols(2) != 0);
}

uint part_first_b_row(uint part)
{
    return (part > 0 ? part_cols(0) : 0) + (part > 1 ? part_cols(1) : 0);
}

// Products over A take each part by itself under dropout, and otherwise all parts as one.
uint a_groups()
{
    return DROPOUT ? part_count() : min(part_count(), 1);
}

uint a_group_rank()
{
    return DROPOUT ? args.lora.rank : args.lora.rank * part_count();
}

// Rows past the last have no key, and their values are never used.
bool keeps(uint part, uint row, uint col)
{
    const uint key = row_keys[ELEMENT(ROW_KEYS, min(row, args.rows - 1), 0)];
    return dropout_keeps(key, args.lora.keys[part], col, args.lora.threshold);
}

floats8 drop_out(floats8 values, uint part, uint row, uint col)
{
    [[unroll]] for (uint i = 0; i < 8; i++)
        values[i / 4][i % 4] = keeps(part, row, col + i) ? values[i / 4][i % 4] : 0.0;
    return values;
}
