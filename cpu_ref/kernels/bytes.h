/* The 8-bit integer arithmetic, for serving: the weights' unsigned codes times rounded inputs.
 * Inputs have a scale for each group of 32, or of 16 where the weights have.
 *
 * Inputs have outliers, which would set the scale and leave few bits to the rest. So the step that
 * holds a group's largest input is taken twice, once in units of COARSE_UNIT times the scale.
 *
 * Where there is no instruction that sums four byte products, two are summed into each 16-bit half
 * of a lane, and some steps go by before the halves are widened. The inputs' scale bounds the sum
 * of the positive inputs that a half meets, and of the negative, so that no codes can overflow it.
 */
#ifndef VULKORA_KERNELS_BYTES_H
#define VULKORA_KERNELS_BYTES_H

#include "kernels/matrix.h"

constexpr int COARSE_UNIT = 16;

/* Formats of one kind share their inputs and their kernels. */
typedef enum {
    SHORT_BLOCKS, /* of 4 or 5 bits */
    LONG_BLOCKS,  /* likewise */
    SIX_BITS,
    SEVEN_BITS,
    EIGHT_BITS,
} input_kind;

#define EACH_INPUT_KIND(X) X(SHORT_BLOCKS) X(LONG_BLOCKS) X(SIX_BITS) X(SEVEN_BITS) X(EIGHT_BITS)

INLINE input_kind kind_of(weight_format format)
{
    const code_layout layout = code_layout_of(format);
    if (format == WEIGHT_NF4)
        return HAS_BYTE_DOT ? EIGHT_BITS : SEVEN_BITS;
    if (layout.has_table || layout.bits == 8)
        return EIGHT_BITS;
    return layout.bits == 6 ? SIX_BITS : layout.long_blocks ? LONG_BLOCKS : SHORT_BLOCKS;
}

INLINE int largest_code(input_kind kind)
{
    return kind <= LONG_BLOCKS ? 31 : kind == SIX_BITS ? 63 : kind == SEVEN_BITS ? 127 : 255;
}

INLINE int group_steps(input_kind kind)
{
    return kind == SIX_BITS ? 4 : 8;
}

/* How many steps go into one sum before it is widened. */
INLINE int summed_steps(input_kind kind)
{
    if (HAS_BYTE_DOT || kind <= SIX_BITS)
        return group_steps(kind);
    return kind == SEVEN_BITS ? 4 : 1;
}

/* The K formats do without: their groups are already an eighth of llama.cpp's, or less. */
INLINE bool has_coarse_step(input_kind kind)
{
    return kind != LONG_BLOCKS && kind != SIX_BITS;
}

typedef struct {
    float scale;
    float sum; /* of the inputs as they are rounded, which meets the weights' offset */
    uint32_t coarse_step;
    uint32_t coarse; /* this and each step are four inputs */
    uint32_t steps[];
} input_group;

INLINE size_t group_bytes(input_kind kind)
{
    return sizeof(input_group) + sizeof(uint32_t) * group_steps(kind);
}

/* Fills the groups of `depth` inputs. */
#define pack_inputs PER_SET(pack_inputs)
void pack_inputs(input_kind kind, const float *values, int depth, void *out);

#endif
