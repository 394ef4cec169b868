/* Frozen weight matrices, as the model hands them to a back end. */
#ifndef VULKORA_OPS_WEIGHT_H
#define VULKORA_OPS_WEIGHT_H

typedef enum {
    WEIGHT_F32,
    WEIGHT_F16,
    WEIGHT_BF16,
    /* Two 4-bit codes a byte, the even column in the high nibble, and one scale for each 64
     * columns. A weight is code x scale in f32. `cols` is a multiple of 64. */
    WEIGHT_NF4,
    /* Up to WEIGHT_RUN_LIMIT runs of rows, end to end, each in one of the block formats below. A
     * GGUF often has V in another format than Q and K, with which it shares a matmul. */
    WEIGHT_BLOCKS,

    /* GGUF's block formats, byte for byte; see formats/block_layouts.h. A row is whole blocks. Back
     * ends meet these only as the runs of WEIGHT_BLOCKS. */
    WEIGHT_Q8_0,
    WEIGHT_Q4_0,
    WEIGHT_Q4_1,
    WEIGHT_Q5_0,
    WEIGHT_Q5_1,
    WEIGHT_Q4_K,
    WEIGHT_Q5_K,
    WEIGHT_Q6_K,
    WEIGHT_IQ4_NL,
    WEIGHT_IQ4_XS,
    WEIGHT_FORMAT_COUNT
} weight_format;

static inline bool weight_is_float(weight_format format)
{
    return format <= WEIGHT_BF16;
}

static inline bool weight_is_block(weight_format format)
{
    return format > WEIGHT_BLOCKS;
}

typedef struct {
    int values, bytes;
} block_size;

/* A row of the format is whole blocks of this size. NF4's scales are apart, and WEIGHT_BLOCKS has
 * its bytes in its runs. */
static inline block_size weight_block_size(weight_format format)
{
    static const block_size sizes[WEIGHT_FORMAT_COUNT] = {
        [WEIGHT_F32] = {1, 4},      [WEIGHT_F16] = {1, 2},      [WEIGHT_BF16] = {1, 2},
        [WEIGHT_NF4] = {64, 32},    [WEIGHT_BLOCKS] = {32, 0},  [WEIGHT_Q8_0] = {32, 34},
        [WEIGHT_Q4_0] = {32, 18},   [WEIGHT_Q4_1] = {32, 20},   [WEIGHT_Q5_0] = {32, 22},
        [WEIGHT_Q5_1] = {32, 24},   [WEIGHT_Q4_K] = {256, 144}, [WEIGHT_Q5_K] = {256, 176},
        [WEIGHT_Q6_K] = {256, 210}, [WEIGHT_IQ4_NL] = {32, 18}, [WEIGHT_IQ4_XS] = {256, 136},
    };
    return sizes[format];
}

constexpr int WEIGHT_RUN_LIMIT = 3;

typedef struct {
    weight_format format;
    int rows; /* a multiple of WIDTH_UNIT; 0 in a run that is not used */
} weight_run;

typedef struct {
    weight_format format;
    weight_format scale_format; /* for NF4: F32, F16 or BF16, whichever holds the scales exactly */
    int rows, cols;             /* [out, in] */
    weight_run runs[WEIGHT_RUN_LIMIT]; /* for WEIGHT_BLOCKS; neighbours differ in format */
} weight_shape;

/* Dense and row-major. The pointers may be unaligned, since they may point into a mapped file. */
typedef struct {
    weight_shape shape;
    const void *data;
    const void *scales; /* for NF4: [rows, cols / 64] */
} weight_matrix;

#endif
