// The coopmat2 tier: matrices that a whole workgroup holds, loaded straight from tensors.
//
// REHEARSAL builds the same kernels for a driver without workgroup scope or tensor addressing, such
// as lavapipe: the workgroup is one subgroup, and loads and stores go element by element.

#ifdef REHEARSAL
#define SCOPE gl_ScopeSubgroup
#else
#define SCOPE gl_ScopeWorkgroup
#endif

#define LEFT_BLOCK(rows, cols) coopmat<matrix_scalar, SCOPE, rows, cols, gl_MatrixUseA>
#define RIGHT_BLOCK(rows, cols) coopmat<matrix_scalar, SCOPE, rows, cols, gl_MatrixUseB>
#define SUM_BLOCK(rows, cols) coopmat<float, SCOPE, rows, cols, gl_MatrixUseAccumulator>
#ifdef BF16 // drivers have no bf16 accumulators
#define STORED_BLOCK LEFT_BLOCK
#else
#define STORED_BLOCK(rows, cols) coopmat<matrix_scalar, SCOPE, rows, cols, gl_MatrixUseAccumulator>
#endif
#define FOR_ELEMENTS_OF(block) [[unroll]] for (int e = 0; e < block.length(); e++)

// A region is a matrix in a binding: its first element, its stride, its rows and its columns.
// The masks let the compiler prove 16-byte alignment.
#define REGION(binding, row, col, rows, cols) \
    uvec4(ELEMENT(binding, row, col) & ~7u, STRIDE(binding) & ~7u, rows, cols)

// LOAD_BLOCK fills a block from the rows x cols at `corner` of a region, with zeros outside the
// region; LOAD_INSIDE is faster, where there is no outside. STORE_BLOCK drops what lies outside.
#ifdef REHEARSAL

#define BLOCK_READER(name, index, scalar, access)                                                \
    SCALARS(name, index, scalar, access)                                                         \
    scalar name##_read(const in uint row, const in uint col, const in scalar unused,             \
                       const in uvec4 region, const in uvec2 corner, const in uint transposed)   \
    {                                                                                            \
        const uvec2 at = corner + (transposed != 0 ? uvec2(col, row) : uvec2(row, col));         \
        return all(lessThan(at, region.zw)) ? name[region.x + at.x * region.y + at.y] : scalar(0); \
    }
#define BLOCK_OUTPUT(name, index, scalar)                                                        \
    SCALARS(name, index, scalar, )                                                               \
    scalar name##_write(const in uint row, const in uint col, const in scalar value,             \
                        const in uvec4 region, const in uvec2 corner)                            \
    {                                                                                            \
        const uvec2 at = corner + uvec2(row, col);                                               \
        if (all(lessThan(at, region.zw)))                                                        \
            name[region.x + at.x * region.y + at.y] = value;                                     \
        return value;                                                                            \
    }
#define LOAD_BLOCK(block, name, region, corner, rows, cols, transposed) \
    coopMatPerElementNV(block, block, name##_read, region, corner, uint(transposed))
#define LOAD_INSIDE LOAD_BLOCK
#define STORE_BLOCK(block, name, region, corner, rows, cols) \
    coopMatPerElementNV(block, block, name##_write, region, corner)

#else

#define BLOCK_READER(name, index, scalar, access) SCALARS(name, index, scalar, access)
#define BLOCK_OUTPUT(name, index, scalar) SCALARS(name, index, scalar, )
#define SLICE(clamping, region, corner, rows, cols)                                              \
    sliceTensorLayoutNV(                                                                         \
        setTensorLayoutStrideNV(                                                                 \
            setTensorLayoutDimensionNV(createTensorLayoutNV(2, clamping), region.z, region.w),   \
            region.y, 1),                                                                        \
        corner.x, rows, corner.y, cols)
#define LOAD_SLICE(clamping, block, name, region, corner, rows, cols, transposed)                \
    if (transposed)                                                                              \
        coopMatLoadTensorNV(block, name, region.x, SLICE(clamping, region, corner, rows, cols),  \
                            createTensorViewNV(2, false, 1, 0));                                 \
    else                                                                                         \
        coopMatLoadTensorNV(block, name, region.x, SLICE(clamping, region, corner, rows, cols))
#define LOAD_BLOCK(block, name, region, corner, rows, cols, transposed)                          \
    LOAD_SLICE(gl_CooperativeMatrixClampModeConstantNV, block, name, region, corner, rows, cols, \
               transposed)
#define LOAD_INSIDE(block, name, region, corner, rows, cols, transposed)                          \
    LOAD_SLICE(gl_CooperativeMatrixClampModeUndefinedNV, block, name, region, corner, rows, cols, \
               transposed)
#define STORE_BLOCK(block, name, region, corner, rows, cols)                                     \
    coopMatStoreTensorNV(block, name, region.x,                                                  \
                         SLICE(gl_CooperativeMatrixClampModeConstantNV, region, corner, rows, cols))

#endif

#define BLOCK_INPUT(name, index, scalar) BLOCK_READER(name, index, scalar, readonly)

// Scales an f32 block into the operands' range, and raises `peak` to its true magnitudes.
#define FIT_RANGE(block, scale, peak)                                          \
    if (OPERAND == FORMAT_F16)                                                 \
        FOR_ELEMENTS_OF(block) {                                               \
            peak = max(peak, floatBitsToUint(block[e]) & 0x7fffffffu);         \
            block[e] = clamp(block[e] * (scale), -HALF_MAX, HALF_MAX);         \
        }

// Stores an f32 block as operands, and spoils it.
#define STORE_OPERANDS(block, name, scale, peak, region, corner, rows, cols)   \
    {                                                                          \
        FIT_RANGE(block, scale, peak)                                          \
        STORED_BLOCK(rows, cols) stored = STORED_BLOCK(rows, cols)(block);     \
        STORE_BLOCK(stored, name, region, corner, rows, cols);                 \
    }
