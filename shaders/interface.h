/* What the host and the kernels agree on, in the language that C and GLSL share: bindings,
 * specialization constants and push constants. */
#ifndef VULKORA_SHADERS_INTERFACE_H
#define VULKORA_SHADERS_INTERFACE_H

#ifdef VULKAN /* defined by the GLSL compiler */
#define word uint
#define SHARED_STRUCT(name) struct name
#else
#include <stdint.h>
typedef uint32_t word;
#define SHARED_STRUCT(name)   \
    typedef struct name name; \
    struct name
#endif

/* How values are stored. These equal weight_format's. */
#define FORMAT_F32 0
#define FORMAT_F16 1
#define FORMAT_BF16 2
#define FORMAT_NF4 3
#define FORMAT_Q8_0 5
#define FORMAT_Q4_0 6
#define FORMAT_Q4_1 7
#define FORMAT_Q5_0 8
#define FORMAT_Q5_1 9
#define FORMAT_Q4_K 10
#define FORMAT_Q5_K 11
#define FORMAT_Q6_K 12
#define FORMAT_IQ4_NL 13
#define FORMAT_IQ4_XS 14

/* Every kernel has the same bindings: its tensors, the table of scales, and the peaks that it
 * records. Only the first SCALED_BINDINGS tensors can have a scale. */
#define TENSOR_BINDINGS 12
#define SCALED_BINDINGS 8
#define SCALES_BINDING 12
#define PEAK_BINDING_0 13
#define PEAK_BINDING_1 14
#define PEAK_BINDING_2 15
#define BINDING_COUNT 16

/* A binding starts up to 256 bytes before its view, for alignment. */
#define PLACE_OFFSET_BITS 7

/* The start of every kernel's push constants. */
SHARED_STRUCT(launch_header)
{
    word first_group; /* a long grid is dispatched in ranges */
    /* In elements: stride << PLACE_OFFSET_BITS | offset. 0 where the view is absent. */
    word places[TENSOR_BINDINGS];
    /* 16 bits for each binding: its index in the table of scales, or 0 if it has none. */
    word slots[SCALED_BINDINGS / 2];
};

/* The specialization constants, in order; shaders/common.glsl describes them. */
#define ID_THREADS 0
#define ID_OPERAND 1
#define ID_MODE 2
#define ID_WEIGHT_FORMAT 3
#define ID_SCALE_FORMAT 4
#define ID_DROPOUT 5
#define ID_HEAD_SIZE 6
#define ID_FRAG_M 7
#define ID_FRAG_N 8
#define ID_FRAG_K 9
#define ID_TEAM_ROWS 10
#define ID_TEAM_COLS 11
#define ID_TILE_M 12
#define ID_TILE_N 13
#define ID_TILE_K 14
#define ID_BUFFERS 15
#define ID_SLAB_FRAGS 16
#define ID_STAGE_QUADS 17
#define ID_EPILOGUE 18
#define ID_LONG_SUMS 19
#define ID_BLOCK_VALUES 20
#define ID_BLOCK_BYTES 21
#define CONSTANT_COUNT 22

#define MODE_FORWARD 0
#define MODE_BACKWARD 1      /* for attention: the gradient of the queries */
#define MODE_BACKWARD_KEYS 2 /* attention only: the gradients of the keys and values */

/* The size of a matrix in shared memory, in 16-byte quads, with the padding that spreads it over
 * the banks: for the plain tier's f32 values, and for the matrix units' 16-bit and f32 values. */
#define PLAIN_QUADS(rows, cols) ((rows) * (cols) / 4 + (rows) / 4)
#define HALF_QUADS(rows, cols) ((rows) * ((cols) / 8 + 1))
#define FLOAT_QUADS(rows, cols) ((rows) * ((cols) / 4 + 1))

/* A product's depth is cut into `splits` in this dispatch, which are parts
 * [first_part, first_part + splits) of `parts` in all. Ten bits each. */
#define SPLIT_WORD(splits, first_part, parts) ((splits) | (first_part) << 10 | (parts) << 20)

SHARED_STRUCT(lora_arguments)
{
    word rank;
    word spans[3]; /* first column / 8 << 16 | columns / 8; 0 where there is no such part */
    word keys[3];
    word threshold;
};

#define MATMUL_INPUT 0   /* x, or dy */
#define MATMUL_NARROW 1  /* t, or dt */
#define MATMUL_ADAPTER 2 /* B, or A */
#define MATMUL_OUTPUT 3
#define MATMUL_GATED 4
#define MATMUL_EXTRA 5 /* the residual, or gate_up */
#define MATMUL_WEIGHT 6
#define MATMUL_WEIGHT_SCALES 7
#define MATMUL_BIAS 8
#define MATMUL_ROW_KEYS 9
#define PARTIALS_BINDING 10
#define COUNTERS_BINDING 11

/* What a coopmat2 matmul does as its results leave. The other tiers ask at run time, since there
 * the unused code costs no registers. */
#define EPILOGUE_BIAS 1
#define EPILOGUE_EXTRA 2
#define EPILOGUE_PRECISE 4

SHARED_STRUCT(matmul_arguments)
{
    word rows, cols, depth;
    word first_col;     /* of the output, where a weight is bound in pieces */
    float weight_scale; /* the power of two by which 16-bit weights are multiplied */
    word split;
    lora_arguments lora;
};

#define LORA_WIDE 0    /* x, or dy */
#define LORA_NARROW 1  /* t, or dt */
#define LORA_ADAPTER 2 /* A, or B */
#define LORA_DY 3      /* this and the next three: for the gradient only */
#define LORA_DT 4
#define LORA_DA 5
#define LORA_DB 6
#define LORA_ROW_KEYS 9

SHARED_STRUCT(lora_product_arguments)
{
    word rows, inputs, split;
    float scales[3];
    lora_arguments lora;
};

/* A workgroup owns a tile of rows, and visits tiles of other rows. For MODE_BACKWARD_KEYS it owns
 * keys and visits queries; otherwise the reverse. */
#define ATTENTION_OWN_SCORED 0     /* q, or k */
#define ATTENTION_OTHER_SCORED 1   /* k, or q */
#define ATTENTION_OWN_PAIRED 2     /* dout, or v */
#define ATTENTION_OTHER_PAIRED 3   /* v, or dout */
#define ATTENTION_RESULT 4         /* out, dq or dk */
#define ATTENTION_SECOND_RESULT 5  /* dv */
#define ATTENTION_OUT 6            /* read for dq */
#define ATTENTION_SCORE_GRADIENT 7 /* a scale without a tensor */
#define ATTENTION_SPANS 8
#define ATTENTION_LOG_SUM_EXP 9
#define ATTENTION_DELTA 10

SHARED_STRUCT(attention_arguments)
{
    word own_first, own_end, other_first, other_end; /* the rows that are bound */
    word query_heads, kv_heads;
    float scale;
};

/* The kernels that work row by row. */
#define ROW_X 0
#define ROW_Y 1
#define ROW_DY 2
#define ROW_DX 3
#define ROW_GAIN 4
#define ROW_RESIDUAL 5
#define ROW_ROTATION 6
#define ROW_INDEX 7
#define ROW_TOKENS 8
#define ROW_WEIGHTS 9
#define ROW_LOSSES 10

SHARED_STRUCT(row_arguments)
{
    word rows, cols;
    float epsilon;
    word query_heads, heads, head_size; /* for RoPE; `heads` counts those of Q and of K */
    word vocabulary;
    word source_first, source_end; /* the rows of a gather's source that are bound */
};

#define ROPE_LANES 16 /* invocations for each head */

#define DECODE_ITEMS 4 /* groups of eight weights for each invocation */

SHARED_STRUCT(decode_arguments)
{
    word first_quad, quads; /* of the blocks in their binding, in units of 16 bytes */
    word octets;            /* the values, in eights */
    float weight_scale;
};

#define SUM_X 0
#define SUM_TOTAL 1

SHARED_STRUCT(sum_arguments)
{
    word count, groups, squares;
};

#define UPDATE_GRADIENT 0
#define UPDATE_PARAMETERS 1
#define UPDATE_M 2
#define UPDATE_V 3
#define UPDATE_NORM 4
#define UPDATE_VERDICT 5
#define UPDATE_ITEMS 4 /* values for each invocation */

SHARED_STRUCT(update_arguments)
{
    word count;
    float learning_rate, weight_decay, max_norm, epsilon;
    float rate1, rate2;             /* 1 - beta */
    float correction1, correction2; /* 1 / (1 - beta^step) */
};

/* A scaled tensor's peak is aimed at [2^PEAK_TARGET, 2^(PEAK_TARGET + 1)). */
#define PEAK_TARGET 7
#define PEAK_FLOOR (-4) /* below this, small values have lost too much precision */
#define SCALE_EXPONENT_LIMIT 90
#define HALF_MAX 65504.0f

#define VERDICT_FINE 0
#define VERDICT_REPEAT 1
#define VERDICT_NOT_FINITE 2

#define RANGES_SCALES 0
#define RANGES_PEAKS 1
#define RANGES_VERDICT 2 /* the verdict, then whether a repeat is outstanding */

SHARED_STRUCT(ranges_arguments)
{
    word slots;
    word first_temporary; /* the slots before it belong to tensors that outlast a step */
    word peak_stride;     /* in words */
    word ends_step;
};

#define PEAK_CHAINS 8 /* independent accumulators in the peak kernel */

SHARED_STRUCT(peak_arguments)
{
    word rounds;
};

#endif
