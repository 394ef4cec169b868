// The one place where the plain and coopmat tiers differ.
//
// A team multiplies fragments of matrices that are staged in shared memory. With matrix units a
// team is a subgroup, and fragments are cooperative matrices of 16-bit values. Without, a team is
// one invocation, and fragments are 4 x 4 f32 values. Teams interleave: fragment (i, j) of a team
// lies at frag_top(i), frag_left(j).

shared uvec4 stage[STAGE_QUADS];

#ifdef COOPMAT

#define frag_a coopmat<matrix_scalar, gl_ScopeSubgroup, FRAG_M, FRAG_K, gl_MatrixUseA>
#define frag_b coopmat<matrix_scalar, gl_ScopeSubgroup, FRAG_K, FRAG_N, gl_MatrixUseB>
#define frag_c coopmat<float, gl_ScopeSubgroup, FRAG_M, FRAG_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

#define TEAM gl_SubgroupID
#define STAGED_FORMAT OPERAND
#define STAGED_QUADS HALF_QUADS
#define STAGED_AT(base, cols, row, col) ((base) + (row) * ((cols) / 8 + 1) + (col) / 8)
#define FLOATS_AT(cols, row, col) ((row) * ((cols) / 4 + 1) + (col) / 4)

// Each invocation holds some elements of an accumulator.
#define FRAG_ELEMENTS uint(coordinates.length())
#define FRAG_AT(frag, e) frag[e]
// Which ones is the driver's secret, until it loads a matrix that holds its own coordinates.
frag_c coordinates;

void find_coordinates()
{
    for (uint i = THREAD; i < FRAG_M * FRAG_N / 4; i += THREADS)
        stage[i] = floatBitsToUint(vec4(4 * i) + vec4(0, 1, 2, 3));
    barrier();
    coopMatLoad(coordinates, stage, 0, FRAG_N / 4, ROW_MAJOR);
    barrier();
}

uint element_row(uint e)
{
    return uint(coordinates[e]) / FRAG_N;
}

uint element_col(uint e)
{
    return uint(coordinates[e]) % FRAG_N;
}

// `cols` is the staged matrix's width, and (row, col) the fragment's corner in it.
#define LOAD_FRAG(frag, base, cols, row, col, transposed)                                        \
    if (transposed)                                                                              \
        coopMatLoad(frag, stage, STAGED_AT(base, cols, row, col), (cols) / 8 + 1, COLUMN_MAJOR); \
    else                                                                                         \
        coopMatLoad(frag, stage, STAGED_AT(base, cols, row, col), (cols) / 8 + 1, ROW_MAJOR)

#define STORE_FLOATS(frag, cols, row, col) \
    coopMatStore(frag, stage, FLOATS_AT(cols, row, col), (cols) / 4 + 1, ROW_MAJOR)

#define multiply_add coopMatMulAdd

void stage_octet(uint base, uint cols, uint row, uint col, octet staged)
{
    stage[STAGED_AT(base, cols, row, col)] = staged.low;
}

#else

// Column i of the mat4 holds row i of the fragment.
#define frag_a mat4
#define frag_b mat4
#define frag_c mat4

#define TEAM THREAD
#define STAGED_FORMAT FORMAT_F32
#define STAGED_QUADS PLAIN_QUADS
#define STAGED_AT(base, cols, row, col) ((base) + (row) * ((cols) / 4) + (row) / 4 + (col) / 4)
#define FLOATS_AT(cols, row, col) STAGED_AT(0, cols, row, col)

#define FRAG_ELEMENTS 16
#define FRAG_AT(frag, e) frag[(e) / 4][(e) % 4]

void find_coordinates()
{
}

uint element_row(uint e)
{
    return e / 4;
}

uint element_col(uint e)
{
    return e % 4;
}

mat4 load_block(uint at, uint pitch, bool transposed)
{
    const mat4 block =
        mat4(uintBitsToFloat(stage[at]), uintBitsToFloat(stage[at + pitch]),
             uintBitsToFloat(stage[at + 2 * pitch]), uintBitsToFloat(stage[at + 3 * pitch]));
    return transposed ? transpose(block) : block;
}

void store_block(mat4 block, uint at, uint pitch)
{
    [[unroll]] for (uint row = 0; row < 4; row++)
        stage[at + row * pitch] = floatBitsToUint(block[row]);
}

#define LOAD_FRAG(frag, base, cols, row, col, transposed) \
    frag = load_block(STAGED_AT(base, cols, row, col), (cols) / 4, transposed)

#define STORE_FLOATS(frag, cols, row, col) store_block(frag, FLOATS_AT(cols, row, col), (cols) / 4)

mat4 multiply_add(mat4 a, mat4 b, mat4 c)
{
    [[unroll]] for (uint k = 0; k < 4; k++)
        [[unroll]] for (uint row = 0; row < 4; row++)
            c[row] = fma(vec4(a[row][k]), b[k], c[row]);
    return c;
}

void stage_octet(uint base, uint cols, uint row, uint col, octet staged)
{
    const uint at = STAGED_AT(base, cols, row, col);
    stage[at] = staged.low;
    stage[at + 1] = staged.high;
}

#endif

#define ZERO_FRAG (frag_c(0.0))

// Takes a step for each fragment along a depth. Shallow fragments make too many steps to unroll.
const bool DEEP_FRAGS = FRAG_K >= 16;
#define ALONG_DEPTH(k, depth, unrolled, step)                    \
    if (unrolled)                                                \
        [[unroll]] for (uint k = 0; k < depth; k += FRAG_K)      \
            step;                                                \
    else                                                         \
        [[dont_unroll]] for (uint k = 0; k < depth; k += FRAG_K) \
            step

// Whether f32 values must be scaled into f16's range on their way to the stage.
const bool STAGES_HALVES = STAGED_FORMAT == FORMAT_F16;

uint frag_top(uint i)
{
    return (i * TEAM_ROWS + TEAM / TEAM_COLS) * FRAG_M;
}

uint frag_left(uint j)
{
    return (j * TEAM_COLS + TEAM % TEAM_COLS) * FRAG_N;
}

// Stored values, as the stage holds them. Their scale stays in them.
octet to_stage(uint format, octet raw)
{
    return format == STAGED_FORMAT ? raw : pack8(STAGED_FORMAT, unpack8(format, raw));
}

// Visits this invocation's share of the octets of a matrix, as (item, row, col).
#define OCTET_ITEMS(rows, cols) (((rows) * (cols) / 8 + THREADS - 1) / THREADS)
#define FOR_OCTETS(rows, cols)                                                         \
    [[unroll]] for (uint item = 0, row = THREAD / ((cols) / 8), col = THREAD % ((cols) / 8) * 8; \
                    item < OCTET_ITEMS(rows, cols); item++,                            \
                    row = (item * THREADS + THREAD) / ((cols) / 8),                    \
                    col = (item * THREADS + THREAD) % ((cols) / 8) * 8)                \
        if ((rows) * (cols) / 8 % THREADS == 0 || row < (rows))
