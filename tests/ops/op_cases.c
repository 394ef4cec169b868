/* Sizes lie below, at and above the tiles of every back end: 4 to 16 in registers, 32 to 256 in
 * workgroups and caches. */
#include "ops/op_cases.h"

#include "base/numbers.h"
#include "ops/op_harness.h"
#include "support/support.h"

#include <math.h>

#define ADD(b, tag, field, ...) program_add(&(b)->code, (op){.kind = tag, .field = {__VA_ARGS__}})

typedef enum {
    BIAS = 1,
    RESIDUAL = 2,
    GATED = 4,
    DROPOUT = 8,
    SKIP_MIDDLE = 16, /* adapters on Q and V, but not on K */
    PRECISE = 32,
} linear_feature;

typedef struct {
    weight_format format;
    int rows, in, out;
    int parts, rank, features;
} linear_case;

/* How large the activations and the gradients are. */
typedef struct {
    double x, dy;
} magnitudes;

static const magnitudes ordinary = {1, 1};

static view random_keys(case_builder *b, int rows)
{
    uint32_t *keys = arena_alloc(&b->pool, rows, sizeof *keys);
    for (int i = 0; i < rows; i++)
        keys[i] = (uint32_t)random_bits(&b->random);
    return case_values(b, TYPE_I32, rows, 1, keys);
}

static lora_group random_lora(case_builder *b, const linear_case *c)
{
    lora_group lora = {.rank = c->rank};
    if (c->parts == 0)
        return lora;
    const int width = c->out / c->parts / WIDTH_UNIT * WIDTH_UNIT;
    for (int n = 0; n < c->parts; n++) {
        const int cols = n + 1 < c->parts ? width : c->out - n * width;
        if (n != 1 || !(c->features & SKIP_MIDDLE))
            lora.parts[lora.count++] = (lora_part){n * width, cols, 0.5f + (float)n, 77u * n + 5};
    }
    const int b_rows = lora_first_b_row(&lora, lora.count);
    lora.a = case_random(b, b->types.precise, lora.count * c->rank, c->in, 1 / sqrt(c->in));
    lora.b = case_random(b, b->types.precise, b_rows, c->rank, 0.5 / sqrt(c->rank));
    if (c->features & DROPOUT && !b->serving) {
        lora.dropout_threshold = 1u << 30;
        lora.row_keys = random_keys(b, c->rows);
    }
    return lora;
}

static view narrow_input(case_builder *b, const lora_group *lora, int rows, double deviation)
{
    return lora->count == 0
               ? (view){}
               : case_random(b, b->types.low_rank, rows, lora->count * lora->rank, deviation);
}

static void add_products(case_builder *b, const linear_case *c, int weight, magnitudes size)
{
    const precision_policy types = b->types;
    const lora_group lora = random_lora(b, c);
    const bool precise = c->features & (RESIDUAL | PRECISE), gated = c->features & GATED;

    linear_op forward = {.weight = weight, .lora = lora};
    forward.x = case_random(b, types.operand, c->rows, c->in, size.x);
    forward.t = narrow_input(b, &lora, c->rows, size.x);
    forward.y = case_output(b, precise ? types.precise : types.operand, c->rows, c->out);
    if (c->features & BIAS)
        forward.bias = case_random(b, types.precise, 1, c->out, size.x);
    if (c->features & RESIDUAL)
        forward.residual = case_random(b, types.precise, c->rows, c->out, size.x);
    if (gated)
        forward.gated = case_output(b, types.operand, c->rows, c->out / 2);
    program_add(&b->code, (op){.kind = OP_LINEAR, .linear = forward});
    if (b->serving)
        return;

    /* As in the down projection, a matmul with a residual has a gate before it. */
    const bool after_gate = c->features & RESIDUAL;
    linear_backward_op backward = {.weight = weight, .lora = lora};
    backward.dy = case_random(b, types.operand, c->rows, c->out, size.dy);
    backward.dt = narrow_input(b, &lora, c->rows, size.dy);
    backward.dx = case_output(b, types.operand, c->rows, after_gate ? 2 * c->in : c->in);
    if (after_gate)
        backward.gate_up = case_random(b, types.operand, c->rows, 2 * c->in, size.x);
    program_add(&b->code, (op){.kind = OP_LINEAR_BACKWARD, .linear_backward = backward});
}

static void add_linear(case_builder *b, const linear_case *c, magnitudes size)
{
    add_products(b, c, case_weight(b, c->format, c->out, c->in), size);
}

/* Every block format, in runs that end within a tile and at its edge. Serving has other kernels
 * for a lone row. */
static void block_cases(case_builder *b)
{
    static const struct {
        linear_case sizes;
        weight_run runs[WEIGHT_RUN_LIMIT];
    } cases[] = {
        {{WEIGHT_BLOCKS, 37, 768, 208, 3, 8, BIAS | SKIP_MIDDLE},
         {{WEIGHT_Q4_K, 72}, {WEIGHT_Q5_K, 56}, {WEIGHT_Q6_K, 80}}},
        {{WEIGHT_BLOCKS, 129, 96, 384, 2, 16, GATED},
         {{WEIGHT_Q4_0, 192}, {WEIGHT_Q4_1, 104}, {WEIGHT_Q5_0, 88}}},
        {{WEIGHT_BLOCKS, 64, 544, 136, 1, 16, RESIDUAL},
         {{WEIGHT_Q5_1, 24}, {WEIGHT_IQ4_NL, 32}, {WEIGHT_Q8_0, 80}}},
        {{WEIGHT_BLOCKS, 5, 512, 328, 0, 0, PRECISE}, {{WEIGHT_IQ4_XS, 328}}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        linear_case c = cases[i].sizes;
        const int weight = case_blocks(b, cases[i].runs, c.in);
        add_products(b, &c, weight, ordinary);
        for (c.rows = 1; b->serving && c.rows <= 2; c.rows++)
            add_products(b, &c, weight, ordinary);
    }
}

static void linear_cases(case_builder *b)
{
    static const linear_case cases[] = {
        {WEIGHT_NF4, 1, 64, 8, 0, 0, 0},
        {WEIGHT_NF4, 1, 320, 208, 2, 16, GATED},
        {WEIGHT_NF4, 5, 128, 72, 3, 8, BIAS | SKIP_MIDDLE},
        {WEIGHT_NF4, 64, 64, 64, 1, 16, RESIDUAL},
        {WEIGHT_NF4, 63, 192, 120, 3, 24, BIAS | DROPOUT},
        {WEIGHT_NF4, 129, 320, 272, 2, 16, GATED},
        {WEIGHT_NF4, 128, 256, 128, 0, 0, 0},
        {WEIGHT_NF4, 257, 576, 136, 1, 8, RESIDUAL | DROPOUT},
        {WEIGHT_NF4, 17, 64, 48, 2, 256, GATED | BIAS | DROPOUT},
        {WEIGHT_NF4, 9, 2112, 24, 0, 0, PRECISE},
        {WEIGHT_BF16, 7, 8, 8, 0, 0, BIAS},
        {WEIGHT_BF16, 33, 72, 2312, 0, 0, PRECISE},
        {WEIGHT_BF16, 65, 264, 144, 2, 40, GATED},
        {WEIGHT_F16, 16, 56, 40, 1, 8, RESIDUAL | BIAS},
        {WEIGHT_F16, 127, 136, 264, 3, 16, 0},
        {WEIGHT_F32, 31, 40, 112, 2, 8, GATED | DROPOUT},
        {WEIGHT_F32, 12, 24, 56, 0, 0, RESIDUAL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        add_linear(b, &cases[i], ordinary);
    block_cases(b);
    for (int rows = 2; full_sweeps() && rows <= 34; rows++)
        add_linear(b, &(linear_case){WEIGHT_NF4, rows, 64, 16 * rows, 2, 8, GATED}, ordinary);
}

static void add_lora(case_builder *b, const linear_case *c, magnitudes size)
{
    const precision_policy types = b->types;
    const lora_group lora = random_lora(b, c);
    const int ranks = lora.count * lora.rank;
    const view x = case_random(b, types.operand, c->rows, c->in, size.x);
    ADD(b, OP_LORA_DOWN, lora_down, lora, x, case_output(b, types.low_rank, c->rows, ranks));
    if (b->serving)
        return;
    const view dy = case_random(b, types.operand, c->rows, c->out, size.dy);
    ADD(b, OP_LORA_UP_BACKWARD, lora_up_backward, lora, dy,
        case_output(b, types.low_rank, c->rows, ranks));

    const size_t a_size = view_extent(lora.a), b_size = view_extent(lora.b);
    const view sums = case_random(b, types.precise, (int)(a_size + b_size) / WIDTH_UNIT, WIDTH_UNIT,
                                  size.x * size.dy);
    const view t = narrow_input(b, &lora, c->rows, size.x);
    const view dt = narrow_input(b, &lora, c->rows, size.dy);
    ADD(b, OP_LORA_GRADIENT, lora_gradient, lora, x, dy, t, dt, view_carve(sums, 0, ranks, c->in),
        view_carve(sums, a_size, lora.b.rows, lora.rank));
}

static void lora_cases(case_builder *b)
{
    static const linear_case cases[] = {
        {.rows = 1, .in = 8, .out = 8, .parts = 1, .rank = 8},
        {.rows = 15, .in = 72, .out = 120, .parts = 3, .rank = 8, .features = SKIP_MIDDLE},
        {.rows = 64, .in = 64, .out = 128, .parts = 2, .rank = 16},
        {.rows = 129, .in = 264, .out = 200, .parts = 3, .rank = 24, .features = DROPOUT},
        {.rows = 33, .in = 40, .out = 48, .parts = 2, .rank = 256, .features = DROPOUT},
        {.rows = 1031, .in = 56, .out = 136, .parts = 1, .rank = 32},
        {.rows = 6, .in = 2056, .out = 2120, .parts = 1, .rank = 16},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        add_lora(b, &cases[i], ordinary);
}

static void add_norm(case_builder *b, int rows, int width, bool residual, magnitudes size)
{
    const precision_policy types = b->types;
    const view x = case_random(b, types.precise, rows, width, size.x);
    const view gain = case_random(b, types.precise, 1, width, 1);
    ADD(b, OP_RMSNORM, rmsnorm, 1e-2f, x, gain, case_output(b, types.operand, rows, width));
    if (b->serving)
        return;
    rmsnorm_backward_op o = {.epsilon = 1e-2f, .x = x, .gain = gain};
    o.dy = case_random(b, types.operand, rows, width, size.dy);
    o.dx = case_random(b, types.precise, rows, width, size.dy / size.x);
    if (residual) {
        o.residual = rows % 2 ? o.dx : case_random(b, types.precise, rows, width, size.dy / size.x);
        o.dx_operand = case_output(b, types.operand, rows, width);
    }
    program_add(&b->code, (op){.kind = OP_RMSNORM_BACKWARD, .rmsnorm_backward = o});
}

static view random_rotation(case_builder *b, int rows, int size)
{
    float *table = arena_alloc(&b->pool, (size_t)rows * size, sizeof *table);
    for (float *row = table; row < table + (size_t)rows * size; row += size) {
        for (int i = 0; i < size / 2; i++) {
            const double angle = 2 * M_PI * random_uniform(&b->random);
            row[i] = (float)cos(angle);
            row[size / 2 + i] = (float)sin(angle);
        }
    }
    return case_values(b, b->types.precise, rows, size, table);
}

/* As in the model, Q and K are columns of a wider tensor, turned in place unless normalized. */
static void add_rope(case_builder *b, int rows, head_layout heads, bool normalized, magnitudes size)
{
    const element_type type = b->types.operand;
    const int qk = (heads.query_heads + heads.kv_heads) * heads.size;
    const int qkv = qk + heads.kv_heads * heads.size;
    const view x = view_columns(case_random(b, type, rows, qkv, size.x), 0, qk);
    const view rotation = random_rotation(b, rows, heads.size);
    const view gains = normalized ? case_random(b, b->types.precise, 2, heads.size, 1) : (view){};
    ADD(b, OP_ROPE, rope, heads, 1e-2f, x, gains, rotation,
        normalized ? case_output(b, type, rows, qk) : x);
    if (!b->serving)
        ADD(b, OP_ROPE_BACKWARD, rope_backward, heads, 1e-2f, normalized ? x : (view){}, gains,
            rotation, view_columns(case_random(b, type, rows, qkv, size.dy), 0, qk));
}

static void norm_and_rope_cases(case_builder *b)
{
    static const int widths[] = {8, 56, 64, 264, 1024, 4104};
    static const head_layout heads[] = {{1, 1, 8},  {3, 1, 24},  {4, 2, 64},
                                        {2, 2, 80}, {9, 3, 128}, {2, 1, 256}};
    for (int i = 0; i < 12; i++) {
        add_norm(b, 1 + 3 * i, widths[i % 6], i % 3 != 0, ordinary);
        add_rope(b, 1 + 3 * i, heads[i % 6], i < 6, ordinary);
    }
}

/* A forest in which a row starts a new tree with chance `roots`, or a new branch with `forks`. */
static view random_spans(case_builder *b, int rows, double roots, double forks)
{
    int32_t (*spans)[2] = arena_alloc(&b->pool, rows, sizeof *spans);
    int *path = arena_alloc(&b->pool, rows, sizeof *path), depth = 0;
    for (int row = 0; row < rows; row++) {
        const double draw = random_uniform(&b->random);
        if (draw < roots)
            depth = 0;
        else if (draw < roots + forks && depth > 1)
            depth = 1 + (int)random_below(&b->random, depth);
        path[depth++] = row;
        spans[row][0] = path[0];
        for (int i = 0; i < depth; i++)
            spans[path[i]][1] = row + 1;
    }
    return case_values(b, TYPE_I32, rows, 2, spans);
}

typedef struct {
    int rows;
    head_layout heads;
    double roots, forks;
} attention_case;

static void split_qkv(view joined, head_layout heads, view *q, view *k, view *v)
{
    const int q_cols = heads.query_heads * heads.size, kv_cols = heads.kv_heads * heads.size;
    *q = view_columns(joined, 0, q_cols);
    *k = view_columns(joined, q_cols, kv_cols);
    *v = view_columns(joined, q_cols + kv_cols, kv_cols);
}

static int qkv_width(head_layout heads)
{
    return (heads.query_heads + 2 * heads.kv_heads) * heads.size;
}

static void add_attention(case_builder *b, const attention_case *c, magnitudes size)
{
    const precision_policy types = b->types;
    attention_op f = {.heads = c->heads, .scale = 1.5f / sqrtf((float)c->heads.size)};
    split_qkv(case_random(b, types.operand, c->rows, qkv_width(c->heads), 1), c->heads, &f.q, &f.k,
              &f.v);
    if (size.x != 1)
        f.v = case_random(b, types.operand, c->rows, f.k.cols, size.x);
    f.spans = random_spans(b, c->rows, c->roots, c->forks);
    f.out = case_output(b, types.operand, c->rows, f.q.cols);
    f.log_sum_exp = case_output(b, types.precise, c->rows, c->heads.query_heads);
    program_add(&b->code, (op){.kind = OP_ATTENTION, .attention = f});

    attention_backward_op o = {.forward = f};
    o.dout = case_random(b, types.operand, c->rows, f.q.cols, size.dy);
    o.scratch = case_output(b, types.precise, c->rows, c->heads.query_heads);
    split_qkv(case_output(b, types.operand, c->rows, qkv_width(c->heads)), c->heads, &o.dq, &o.dk,
              &o.dv);
    program_add(&b->code, (op){.kind = OP_ATTENTION_BACKWARD, .attention_backward = o});
}

/* Two sequences share a cache. They are prefilled, and then decoded together. */
static void add_cached_attention(case_builder *b, const attention_case *c)
{
    const int second = ROUND_UP(c->rows + 4, 64), kv_cols = c->heads.kv_heads * c->heads.size;
    cached_attention_op o = {.heads = c->heads, .scale = 1.5f / sqrtf((float)c->heads.size)};
    o.key_cache = program_tensor(&b->code, "keys", TENSOR_PERSISTENT, b->types.cache,
                                 fixed_rows(second + 64), kv_cols);
    o.value_cache = program_tensor(&b->code, "values", TENSOR_PERSISTENT, b->types.cache,
                                   fixed_rows(second + 64), kv_cols);
    const int added[][2] = {{c->rows, 0}, {3, 5}, {1, 1}};
    int next[2] = {0, second};
    for (size_t call = 0; call < COUNT_OF(added); call++) {
        const int rows = added[call][0] + added[call][1];
        int32_t (*slots)[2] = arena_alloc(&b->pool, rows, sizeof *slots);
        for (int row = 0; row < rows; row++) {
            const int sequence = row >= added[call][0];
            slots[row][0] = sequence * second;
            slots[row][1] = next[sequence]++;
        }
        split_qkv(case_random(b, b->types.operand, rows, qkv_width(c->heads), 1), c->heads, &o.q,
                  &o.k, &o.v);
        o.slots = case_values(b, TYPE_I32, rows, 2, slots);
        o.out = case_output(b, b->types.operand, rows, o.q.cols);
        program_add(&b->code, (op){.kind = OP_CACHED_ATTENTION, .cached_attention = o});
    }
}

static void attention_cases(case_builder *b)
{
    static const attention_case cases[] = {
        {2, {1, 1, 8}, 0, 0},       {15, {2, 1, 16}, 0.1, 0.2},   {33, {3, 3, 24}, 0.05, 0.1},
        {64, {4, 2, 64}, 0, 0},     {63, {2, 2, 80}, 0.3, 0},     {129, {3, 1, 64}, 0.01, 0.03},
        {65, {2, 1, 128}, 0, 0.05}, {47, {2, 1, 256}, 0.02, 0.1}, {300, {2, 1, 32}, 0.004, 0.02},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (b->serving)
            add_cached_attention(b, &cases[i]);
        else
            add_attention(b, &cases[i], ordinary);
    }
    if (full_sweeps() && !b->serving)
        add_attention(b, &(attention_case){1100, {4, 2, 128}, 0.001, 0.003}, ordinary);
}

static void add_gather(case_builder *b, int from, int to, int width, element_type type)
{
    int32_t *index = arena_alloc(&b->pool, to, sizeof *index);
    for (int i = 0; i < to; i++)
        index[i] = i % 3 == 2 ? -1 : (int32_t)random_below(&b->random, from);
    const view x = case_random(b, b->types.precise, from, width, 1);
    const view rows = from == to ? (view){} : case_values(b, TYPE_I32, to, 1, index);
    ADD(b, OP_GATHER, gather, x, rows, case_output(b, type, to, width));
}

static void add_cross_entropy(case_builder *b, int rows, int vocabulary, bool gradient,
                              double weight)
{
    const int padded = ROUND_UP(vocabulary, WIDTH_UNIT), capacity = 3 * rows + 1;
    int32_t (*spans)[2] = arena_alloc(&b->pool, rows, sizeof *spans);
    int32_t *tokens = arena_alloc(&b->pool, capacity, sizeof *tokens);
    float *weights = arena_alloc(&b->pool, capacity, sizeof *weights);
    for (int row = 0, next = 1; row < rows; next += spans[row++][1]) {
        spans[row][0] = next;
        spans[row][1] = 1 + row % 3;
    }
    for (int i = 0; i < capacity; i++) {
        tokens[i] = i == 1 ? vocabulary - 1 : (int32_t)random_below(&b->random, vocabulary);
        weights[i] = (float)(weight * (1 + i % 4));
    }
    cross_entropy_op o = {.vocabulary = vocabulary};
    o.logits = case_random(b, b->types.precise, rows, padded, rows == 3 ? 40 : 3);
    o.target_spans = case_values(b, TYPE_I32, rows, 2, spans);
    o.tokens = case_values(b, TYPE_I32, capacity, 1, tokens);
    o.weights = case_values(b, b->types.precise, capacity, 1, weights);
    o.losses = case_output(b, b->types.precise, rows, 1);
    if (gradient)
        o.dlogits = case_output(b, b->types.operand, rows, padded);
    program_add(&b->code, (op){.kind = OP_CROSS_ENTROPY, .cross_entropy = o});
}

/* Both sides get the same gradient. The rate is large, so that the update shows in the result. */
static void add_update(case_builder *b, int rows, int cols, bool adam, double max_norm, float norm)
{
    const element_type type = b->types.precise;
    update_op o = {.rule = {0.5, 0.1, max_norm, 0.9, 0.95, 1e-2, 3}};
    o.norm_squared = case_values(b, type, 1, 1, &(float){norm * norm});
    o.gradient = case_random(b, type, rows, cols, 1);
    o.parameters = case_random(b, type, rows, cols, 0.1);
    if (adam) {
        float *squares = arena_alloc(&b->pool, (size_t)rows * cols, sizeof *squares);
        for (int i = 0; i < rows * cols; i++)
            squares[i] = (float)(0.1 * random_uniform(&b->random));
        o.m = case_random(b, type, rows, cols, 0.1);
        o.v = case_values(b, type, rows, cols, squares);
    }
    program_add(&b->code, (op){.kind = OP_UPDATE, .update = o});
}

static void step_cases(case_builder *b)
{
    const precision_policy types = b->types;
    add_gather(b, 9, 1, 8, types.precise);
    add_gather(b, 7, 70, 264, types.operand);
    add_gather(b, 33, 33, 1032, types.precise);
    if (b->serving)
        return;
    add_cross_entropy(b, 1, 5, true, 1);
    add_cross_entropy(b, 3, 256, true, 0.1);
    add_cross_entropy(b, 34, 1001, true, 0.01);
    add_cross_entropy(b, 5, 9003, false, 1);

    static const int shapes[][2] = {{1, 1}, {67, 1}, {3, 1024}, {301, 1024}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const view x = case_random(b, types.precise, shapes[i][0], shapes[i][1], 1);
        ADD(b, OP_SUM, sum, i % 2 == 1, x,
            view_columns(case_random(b, types.precise, 1, 4, 10), (int)i, 1));
        ADD(b, OP_CLEAR, clear, case_random(b, types.precise, shapes[i][0], shapes[i][1], 1));
    }
    add_update(b, 1, 8, true, 0, 5);
    add_update(b, 5, 1024, true, 1, 3);
    add_update(b, 70, 1024, true, 10, 3);
    add_update(b, 3, 264, false, 1, 2);
    add_update(b, 2, 64, true, 1, INFINITY);
    add_update(b, 2, 64, false, 0, NAN);
}

static void range_cases(case_builder *b)
{
    const magnitudes extreme = {3e5, 1e-10}, faint = {1e-6, 1e-9};
    const linear_case gate_up = {WEIGHT_NF4, 20, 64, 80, 2, 8, GATED};
    const linear_case down = {WEIGHT_BF16, 20, 40, 64, 1, 8, RESIDUAL};
    add_linear(b, &gate_up, extreme);
    add_linear(b, &gate_up, faint);
    add_linear(b, &down, extreme);
    add_lora(b, &gate_up, extreme);
    add_lora(b, &down, faint);
    add_norm(b, 6, 72, true, extreme);
    add_rope(b, 6, (head_layout){2, 1, 16}, false, extreme);
    add_rope(b, 6, (head_layout){2, 1, 16}, true, (magnitudes){20, 1e-10});
    if (b->serving)
        return;
    add_attention(b, &(attention_case){40, {2, 1, 32}, 0.05, 0.05}, (magnitudes){50, 1e-10});
    add_cross_entropy(b, 4, 3000, true, 1e-9);
}

void check_ops(const backend_under_test *tested, case_family family)
{
    static void (*const builders[CASE_FAMILY_COUNT])(case_builder *) = {
        [CASES_LINEAR] = linear_cases,
        [CASES_LORA] = lora_cases,
        [CASES_NORM_AND_ROPE] = norm_and_rope_cases,
        [CASES_ATTENTION] = attention_cases,
        [CASES_STEP] = step_cases,
        [CASES_RANGE] = range_cases,
    };
    check_program(tested, builders[family]);
}

static void long_sum_case(case_builder *b)
{
    const int vocabulary = 49152, width = 8;
    float *gradient = arena_alloc(&b->pool, vocabulary, sizeof *gradient);
    for (int i = 0; i < vocabulary; i++)
        gradient[i] = i == 0 ? -1 : 2e-8f;
    b->weight_mean = 1;
    const int weight = case_weight(b, WEIGHT_BF16, vocabulary, width);
    const view dy = case_values(b, b->types.operand, 1, vocabulary, gradient);
    const view dx = case_output(b, b->types.operand, 1, width);
    ADD(b, OP_LINEAR_BACKWARD, linear_backward, .weight = weight, .dy = dy, .dx = dx);
}

void check_long_sum(const backend_under_test *tested)
{
    check_program(tested, long_sum_case);
}

static void stored_weight_cases(case_builder *b)
{
    constexpr int in = 256;
    constexpr int out = 72;
    float (*identity)[in] = arena_alloc(&b->pool, in, sizeof *identity);
    for (int i = 0; i < in; i++)
        identity[i][i] = 1;
    const view x = case_values(b, b->types.operand, in, in, identity);
    for (weight_format format = 0; format < WEIGHT_FORMAT_COUNT; format++) {
        if (format == WEIGHT_NF4 || format == WEIGHT_BLOCKS)
            continue;
        const int weight = weight_is_float(format)
                               ? case_weight(b, format, out, in)
                               : case_blocks(b, (weight_run[WEIGHT_RUN_LIMIT]){{format, out}}, in);
        ADD(b, OP_LINEAR, linear, weight, .x = x, .y = case_output(b, b->types.operand, in, out));
        for (int row = 0; row < in; row += 13)
            ADD(b, OP_LINEAR, linear, weight, .x = view_rows(x, row, 1 + row % 3),
                .y = case_output(b, b->types.operand, 1 + row % 3, out));
    }
}

void check_stored_weights(const backend_under_test *tested)
{
    check_program(tested, stored_weight_cases);
}
