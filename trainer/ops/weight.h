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
} weight_format;

typedef struct {
    weight_format format;
    weight_format scale_format; /* for NF4: F32, F16 or BF16, whichever holds the scales exactly */
    int rows, cols;             /* [out, in] */
} weight_shape;

/* Dense and row-major. The pointers may be unaligned, since they may point into a mapped file. */
typedef struct {
    weight_shape shape;
    const void *data;
    const void *scales; /* for NF4: [rows, cols / 64] */
} weight_matrix;

#endif
