// A workgroup's accumulators: SUM_ROWS x SUM_COLS fragments for each team, which the includer
// defines. They leave through shared memory, a slab at a time, so that one copy of the epilogue
// sees eight neighbouring values and memory is written in whole lines.

frag_c sums[SUM_ROWS * SUM_COLS];

// The includer defines this. (row, col) counts from the tile's corner.
void emit(uint row, uint col, floats8 values);

#define FOR_SUMS [[unroll]] for (uint s = 0; s < SUM_ROWS * SUM_COLS; s++)

void clear_sums()
{
    FOR_SUMS sums[s] = ZERO_FRAG;
}

void drain_sums()
{
    const uint slab_rows = TEAM_ROWS * FRAG_M, slab_cols = SLAB_FRAGS * TEAM_COLS * FRAG_N;
    const uint slabs_across = SUM_COLS / SLAB_FRAGS;
    [[dont_unroll]] for (uint slab = 0; slab < SUM_ROWS * slabs_across; slab++) {
        barrier();
        FOR_SUMS {
            if (s / SLAB_FRAGS == slab)
                STORE_FLOATS(sums[s], slab_cols, frag_top(0), frag_left(s % SLAB_FRAGS));
        }
        barrier();
        [[dont_unroll]] for (uint i = THREAD; i < slab_rows * slab_cols / 8; i += THREADS) {
            const uint row = i / (slab_cols / 8), col = i % (slab_cols / 8) * 8;
            const uint at = FLOATS_AT(slab_cols, row, col);
            emit(slab / slabs_across * slab_rows + row, slab % slabs_across * slab_cols + col,
                 floats8(uintBitsToFloat(stage[at]), uintBitsToFloat(stage[at + 1])));
        }
    }
}
