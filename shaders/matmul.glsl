// What the matmul kernels of every tier share.

// The corner of a matmul's tile. Tiles go in bands, so that the workgroups that run together share
// few rows and columns of the operands, which then stay in the L2 cache.
uvec2 tile_corner(uint tile)
{
    const uint band_height = 8;
    const uint down = divide_up(args.rows, TILE_M), across = divide_up(args.cols, TILE_N);
    const uint band_top = tile / (band_height * across) * band_height;
    const uint within = tile % (band_height * across), height = min(band_height, down - band_top);
    return uvec2((band_top + within % height) * TILE_M, within / height * TILE_N);
}

// What turns LoRA's product into the units of the main one, so that they can share accumulators.
float lora_units(float adapter_scale)
{
    const float inputs = SCALE(MATMUL_INPUT) * UNSCALE(MATMUL_NARROW);
    return min(inputs * (args.weight_scale * exact_inverse(adapter_scale)), 1e30);
}
