/* The ops. Each struct states one op's mathematics; cpu_ref/reference spells it out.
 *
 * Operands have the type of their role in the back end's precision_policy, marked here:
 *   (p) precise   (o) operand   (l) low rank   (c) cache   (i) TYPE_I32
 * An output overlaps no input unless that is stated. Views marked "optional" may be absent. */
#ifndef VULKORA_OPS_OP_H
#define VULKORA_OPS_OP_H

#include "ops/view.h"

#include <stdint.h>

/* The adapters of one matmul, which may join several projections (Q, K and V; gate and up).
 *
 * Part n adapts the columns [first_col, first_col + cols) of the output. It owns the columns
 * [n rank, (n + 1) rank) of t and dt and those rows of A, and the next `cols` rows of B:
 *
 *   t_n   = scale_n (keep_n * x) A_n^T      y_n  += t_n B_n^T
 *   dt_n  = scale_n dy_n B_n                dx   += keep_n * (dt_n A_n)
 *   dA_n += dt_n^T (keep_n * x)             dB_n += dy_n^T t_n
 *
 * keep_n[row, col] is dropout_keeps(row_keys[row], dropout_key, col, dropout_threshold), from
 * shaders/dropout.h, and 1 where `row_keys` is absent. The scale includes 1 / (1 - dropout). */
constexpr int LORA_PART_LIMIT = 3;

typedef struct {
    int first_col, cols;
    float scale;
    uint32_t dropout_key;
} lora_part;

typedef struct {
    int count;                        /* 0: no adapter, and the views below, t and dt are absent */
    int rank;                         /* padded to WIDTH_UNIT; at most 256 */
    lora_part parts[LORA_PART_LIMIT]; /* in column order */
    uint32_t dropout_threshold;
    view a;        /* (p) [count rank, in] */
    view b;        /* (p) [sum of the parts' cols, rank] */
    view row_keys; /* (i) [rows, 1], optional */
} lora_group;

/* y = x W^T + bias + t B^T + residual, and gated = silu(gate) * up, where y = [gate | up]. */
typedef struct {
    int weight;    /* W [out, in]: index into the program's weights */
    view x;        /* (o) [rows, in] */
    view bias;     /* (p) [1, out], optional */
    view residual; /* (p) [rows, out], optional */
    lora_group lora;
    view t;     /* (l) [rows, count rank] */
    view y;     /* (o) or (p) [rows, out] */
    view gated; /* (o) [rows, out / 2], optional; then y is (o) and there is no residual */
} linear_op;

/* With g = dy W + keep * (dt A): dx = g or, where x came from gate_up = [gate | up],
 * dx = [g * up * silu'(gate) | g * silu(gate)]. */
typedef struct {
    int weight;
    view dy; /* (o) [rows, out] */
    lora_group lora;
    view dt;      /* (l) [rows, count rank] */
    view gate_up; /* (o) [rows, 2 in], optional */
    view dx;      /* (o) [rows, in], or [rows, 2 in] */
} linear_backward_op;

/* t from x; see lora_group. */
typedef struct {
    lora_group lora;
    view x; /* (o) [rows, in] */
    view t; /* (l) [rows, count rank] */
} lora_down_op;

/* dt from dy. */
typedef struct {
    lora_group lora;
    view dy; /* (o) [rows, out] */
    view dt; /* (l) [rows, count rank] */
} lora_up_backward_op;

/* Adds to dA and dB, which are disjoint parts of one tensor. */
typedef struct {
    lora_group lora;
    view x, dy;  /* (o) */
    view t, dt;  /* (l) */
    view da, db; /* (p), shaped as A and B */
} lora_gradient_op;

/* y = x / sqrt(mean(x^2) + epsilon) * gain, for each row. */
typedef struct {
    float epsilon;
    view x;    /* (p) [rows, width] */
    view gain; /* (p) [1, width] */
    view y;    /* (o) [rows, width] */
} rmsnorm_op;

/* dx = the gradient through rmsnorm_op + residual. */
typedef struct {
    float epsilon;
    view x, gain;    /* (p) */
    view dy;         /* (o) */
    view residual;   /* (p), optional; may be the same view as dx */
    view dx;         /* (p) */
    view dx_operand; /* (o), optional: dx again, for the next matmul */
} rmsnorm_backward_op;

typedef struct {
    int query_heads, kv_heads; /* query head h reads KV head h / (query_heads / kv_heads) */
    int size;                  /* a multiple of WIDTH_UNIT, at most 256 */
} head_layout;

/* For each head of Q and then of K: RMSNorm if there are gains, then each pair (i, i + size / 2)
 * turns by the row's angle i: (a, b) becomes (a cos - b sin, b cos + a sin). */
typedef struct {
    head_layout heads;
    float epsilon;
    view x;        /* (o) [rows, (query_heads + kv_heads) size] */
    view gains;    /* (p) [2, size], for Q and for K; optional */
    view rotation; /* (p) [rows, size]: size / 2 cosines, then as many sines */
    view y;        /* (o) as x; may be the same view */
} rope_op;

/* Turns the gradient of rope_op's y into that of its x, in place. */
typedef struct {
    head_layout heads;
    float epsilon;
    view x, gains; /* both or neither */
    view rotation;
    view gradient; /* (o) */
} rope_backward_op;

/* out = softmax(scale q k^T) v, where query i sees key j exactly when j <= i < end[j].
 * `spans` holds for each row its tree's root, below which it sees nothing, and its end. */
typedef struct {
    head_layout heads;
    float scale;
    view q;           /* (o) [rows, query_heads size] */
    view k, v;        /* (o) [rows, kv_heads size] */
    view spans;       /* (i) [rows, 2] */
    view out;         /* (o) as q */
    view log_sum_exp; /* (p) [rows, query_heads]: the natural log of each softmax's divisor */
} attention_op;

typedef struct {
    attention_op forward; /* every view of it is read */
    view dout;            /* (o) */
    view scratch;         /* (p) [rows, query_heads], the back end's to use for sum(dout * out) */
    view dq, dk, dv;      /* (o), disjoint parts of one tensor */
} attention_backward_op;

/* Stores each row's k and v in its slot of the caches; then each row attends to the slots from
 * its sequence's first to its own. How a cache is laid out inside is the back end's choice. */
typedef struct {
    head_layout heads;
    float scale;
    view q, k, v;                /* (o) */
    view slots;                  /* (i) [rows, 2]: the sequence's first slot, and the row's own */
    view key_cache, value_cache; /* (c) [slot count, kv_heads size]; a multiple of 64 slots */
    view out;                    /* (o) */
} cached_attention_op;

/* y[row] = x[index[row]], or zeros where the index is negative; a copy where there is no index. */
typedef struct {
    view x;     /* (p) */
    view index; /* (i) [y's rows, 1], optional */
    view y;     /* (p) or (o) */
} gather_op;

/* OP_STASH keeps `values` in half their size, and OP_RESTORE writes them back. Each block of
 * STASH_BLOCK columns is rounded to 16-bit integers with one scale, and becomes NaN if a value in
 * it is not finite. Only a back end that asks for these gets them, and the layout is its own. */
typedef struct {
    view values; /* (p) */
    view stash;  /* (i) [rows, stash_words(the values' columns)] */
} stash_op;

constexpr int STASH_BLOCK = 64;

static inline int stash_words(int cols)
{
    return (cols + STASH_BLOCK - 1) / STASH_BLOCK * (STASH_BLOCK / 2 + 1);
}

/* losses[row] = the sum over the row's targets of -weight log softmax(logits[row])[token], and
 * its gradient. Columns from `vocabulary` on are padding: they are left out, with gradient 0. */
typedef struct {
    int vocabulary;
    view logits;       /* (p) [rows, padded vocabulary] */
    view target_spans; /* (i) [rows, 2]: the row's first target, and how many it has */
    view tokens;       /* (i) [target capacity, 1] */
    view weights;      /* (p) [target capacity, 1] */
    view losses;       /* (p) [rows, 1] */
    view dlogits;      /* (o), optional; may be the same view as the logits */
} cross_entropy_op;

/* total += the sum of x, or of its squares. */
typedef struct {
    bool squares;
    view x;     /* (p), dense, of any width */
    view total; /* (p) [1, 1] */
} sum_op;

/* x = 0. */
typedef struct {
    view x; /* (p), dense, of any width */
} clear_op;

/* With g = gradient * min(1, max_norm / (sqrt(norm_squared) + 1e-6)):
 *   m = beta1 m + (1 - beta1) g,   v = beta2 v + (1 - beta2) g^2
 *   direction = (m / (1 - beta1^step)) / (sqrt(v / (1 - beta2^step)) + epsilon), or g for SGD
 *   parameters -= learning_rate (direction + weight_decay parameters)
 * Nothing changes when norm_squared is not finite. */
typedef struct {
    double learning_rate, weight_decay;
    double max_norm; /* 0: no clipping */
    double beta1, beta2, epsilon;
    int64_t step; /* from 1 */
} update_rule;

typedef struct {
    update_rule rule;          /* the loop changes it between runs */
    view norm_squared;         /* (p) [1, 1] */
    view gradient, parameters; /* (p), dense, of one shape */
    view m, v;                 /* (p), absent for SGD */
} update_op;

typedef enum {
    OP_LINEAR,
    OP_LINEAR_BACKWARD,
    OP_LORA_DOWN,
    OP_LORA_UP_BACKWARD,
    OP_LORA_GRADIENT,
    OP_RMSNORM,
    OP_RMSNORM_BACKWARD,
    OP_ROPE,
    OP_ROPE_BACKWARD,
    OP_ATTENTION,
    OP_ATTENTION_BACKWARD,
    OP_CACHED_ATTENTION,
    OP_GATHER,
    OP_STASH,
    OP_RESTORE,
    OP_CROSS_ENTROPY,
    OP_SUM,
    OP_CLEAR,
    OP_UPDATE,
    OP_KIND_COUNT
} op_kind;

typedef struct {
    op_kind kind;
    union {
        linear_op linear;
        linear_backward_op linear_backward;
        lora_down_op lora_down;
        lora_up_backward_op lora_up_backward;
        lora_gradient_op lora_gradient;
        rmsnorm_op rmsnorm;
        rmsnorm_backward_op rmsnorm_backward;
        rope_op rope;
        rope_backward_op rope_backward;
        attention_op attention;
        attention_backward_op attention_backward;
        cached_attention_op cached_attention;
        gather_op gather;
        stash_op stash;
        cross_entropy_op cross_entropy;
        sum_op sum;
        clear_op clear;
        update_op update;
    };
} op;

enum {
    ACCESS_READ = 1,
    ACCESS_WRITE = 2,
    OPERAND_LIMIT = 12
};

typedef struct {
    const char *name;
    int access;
    view *view;
} operand;

const char *op_name(op_kind kind);

/* Lists the views that the op uses, for lifetimes, barriers and comparisons; returns how many. */
int op_operands(const op *self, operand out[OPERAND_LIMIT]);

/* The rows that the op works on in this pass. With none, back ends skip it. */
int op_rows(const op *self);

/* The row of B at which a part starts. */
static inline int lora_first_b_row(const lora_group *lora, int part)
{
    int row = 0;
    for (int n = 0; n < part; n++)
        row += lora->parts[n].cols;
    return row;
}

#endif
