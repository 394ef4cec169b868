// One tile of a matrix product, left [m, k] by right [k, n], for the matmul and LoRA kernels.
//
// The includer defines LEFT_ALONG_K and RIGHT_ALONG_K, which say whether an operand's octets run
// along k or across it, and the functions declared here. m and n count from the tile's corner.

// Reads an octet, or gives zeros outside the matrix. k is within the depth.
octet fetch_left(uint m, uint k);
octet fetch_right(uint n, uint k);
// Turns what was fetched into what the stage holds.
octet convert_left(octet raw, uint m, uint k);
octet convert_right(octet raw);
// Takes the whole sums of eight neighbouring results.
void finish(uint m, uint n, floats8 values);

const uint SUM_ROWS = TILE_M / (TEAM_ROWS * FRAG_M), SUM_COLS = TILE_N / (TEAM_COLS * FRAG_N);
#include "arrival.glsl"
#include "sums.glsl"

// The slices are staged as they lie in memory.
const uint LEFT_ROWS = LEFT_ALONG_K ? TILE_M : TILE_K, LEFT_COLS = LEFT_ALONG_K ? TILE_K : TILE_M;
const uint RIGHT_ROWS = RIGHT_ALONG_K ? TILE_N : TILE_K;
const uint RIGHT_COLS = RIGHT_ALONG_K ? TILE_K : TILE_N;
const uint RIGHT_BASE = STAGED_QUADS(LEFT_ROWS, LEFT_COLS);
const uint SLICE_QUADS = RIGHT_BASE + STAGED_QUADS(RIGHT_ROWS, RIGHT_COLS);

#define FOR_LEFT FOR_OCTETS(LEFT_ROWS, LEFT_COLS)
#define FOR_RIGHT FOR_OCTETS(RIGHT_ROWS, RIGHT_COLS)
#define LEFT_M (LEFT_ALONG_K ? row : col)
#define LEFT_K (LEFT_ALONG_K ? col : row)
#define RIGHT_N (RIGHT_ALONG_K ? row : col)
#define RIGHT_K (RIGHT_ALONG_K ? col : row)

#define SPLITS (args.split & 1023u)
#define FIRST_PART (args.split >> 10 & 1023u)
#define PARTS (args.split >> 20)
#define TILE (GROUP / SPLITS)
#define PART (FIRST_PART + GROUP % SPLITS)

frag_a left_frag(uint base, uint i, uint k)
{
    frag_a frag;
    LOAD_FRAG(frag, base, LEFT_COLS, LEFT_ALONG_K ? frag_top(i) : k, LEFT_ALONG_K ? k : frag_top(i),
              !LEFT_ALONG_K);
    return frag;
}

frag_b right_frag(uint base, uint j, uint k)
{
    frag_b frag;
    LOAD_FRAG(frag, base + RIGHT_BASE, RIGHT_COLS, RIGHT_ALONG_K ? frag_left(j) : k,
              RIGHT_ALONG_K ? k : frag_left(j), RIGHT_ALONG_K);
    return frag;
}

// Adds the product of the staged columns and rows [k, k + FRAG_K).
void multiply_step(uint base, uint k)
{
    frag_a left[SUM_ROWS];
    [[unroll]] for (uint i = 0; i < SUM_ROWS; i++)
        left[i] = left_frag(base, i, k);
    [[unroll]] for (uint j = 0; j < SUM_COLS; j++) {
        const frag_b right = right_frag(base, j, k);
        [[unroll]] for (uint i = 0; i < SUM_ROWS; i++)
            sums[i * SUM_COLS + j] = multiply_add(left[i], right, sums[i * SUM_COLS + j]);
    }
}

octet next_left[OCTET_ITEMS(LEFT_ROWS, LEFT_COLS)], next_right[OCTET_ITEMS(RIGHT_ROWS, RIGHT_COLS)];

void prefetch(uint k, uint end)
{
    FOR_LEFT next_left[item] = k + LEFT_K < end ? fetch_left(LEFT_M, k + LEFT_K) : NO_OCTET;
    FOR_RIGHT next_right[item] = k + RIGHT_K < end ? fetch_right(RIGHT_N, k + RIGHT_K) : NO_OCTET;
}

// A sum over a vocabulary goes in runs, or the target's term would swallow each tiny one after it.
layout(constant_id = ID_LONG_SUMS) const bool LONG_SUMS = false;
const uint RUN_DEPTH = 256;
frag_c earlier_runs[SUM_ROWS * SUM_COLS];

void end_run()
{
    FOR_SUMS earlier_runs[s] = earlier_runs[s] + sums[s];
    clear_sums();
}

// Adds this workgroup's share of the depth. Each slice is fetched into registers while the one
// before it multiplies.
void multiply(uint depth)
{
    const uint share = divide_up(divide_up(depth, TILE_K), SPLITS) * TILE_K;
    const uint first = GROUP % SPLITS * share, end = min(first + share, depth);
    prefetch(first, end);
    barrier();
    uint base = 0;
    if (LONG_SUMS)
        FOR_SUMS earlier_runs[s] = ZERO_FRAG;
    [[dont_unroll]] for (uint k = first; k < end; k += TILE_K) {
        FOR_LEFT stage_octet(base, LEFT_COLS, row, col,
                             convert_left(next_left[item], LEFT_M, k + LEFT_K));
        FOR_RIGHT stage_octet(base + RIGHT_BASE, RIGHT_COLS, row, col,
                              convert_right(next_right[item]));
        barrier();
        prefetch(k + TILE_K, end);
        ALONG_DEPTH(within, TILE_K, DEEP_FRAGS, multiply_step(base, within));
        if (BUFFERS == 2)
            base = SLICE_QUADS - base;
        else
            barrier();
        if (LONG_SUMS && k % RUN_DEPTH == 0)
            end_run();
    }
    if (LONG_SUMS)
        FOR_SUMS sums[s] = sums[s] + earlier_runs[s];
}

uint partial_at(uint part, uint m, uint n)
{
    return (((TILE * PARTS + part) * TILE_M + m) * TILE_N + n) / 4;
}

void emit(uint m, uint n, floats8 values)
{
    if (PARTS == 1) {
        finish(m, n, values);
    } else {
        partials[partial_at(PART, m, n)] = values[0];
        partials[partial_at(PART, m, n) + 1] = values[1];
    }
}

// Hands the sums to finish(), once all the parts of the depth are in.
void finish_tile()
{
    drain_sums();
    if (PARTS == 1 || !last_to_arrive(TILE, PARTS))
        return;
    [[dont_unroll]] for (uint i = THREAD; i < TILE_M * TILE_N / 8; i += THREADS) {
        const uint m = i / (TILE_N / 8), n = i % (TILE_N / 8) * 8;
        floats8 total = ZEROS8;
        for (uint part = 0; part < PARTS; part++)
            total += floats8(partials[partial_at(part, m, n)], partials[partial_at(part, m, n) + 1]);
        finish(m, n, total);
    }
}
