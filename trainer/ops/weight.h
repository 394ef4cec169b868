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

    /* GGUF's block formats, byte for byte; see formats/blocks.c. A row is whole blocks. Back ends
     * meet these only as the runs of WEIGHT_BLOCKS. */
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
