#include "base/numbers.h"
#include "vulkan/probe.h"

#include <math.h>

/* Each is just past the largest tile, and a depth is enough to be split. Widths suit NF4. */
constexpr int ROWS = 136;
constexpr int WIDTH = 320;
constexpr int DEPTH = 576;
/* Over three of the largest tiles, so that some visits need no mask. */
constexpr int ATTENTION_ROWS = 420;
constexpr int SOFTWARE_ATTENTION_ROWS = 200;

static view matrix(program *code, element_type type, int rows, int cols)
{
    return program_tensor(code, "probe", TENSOR_PERSISTENT, type, fixed_rows(rows), cols);
}

static view optional(program *code, bool present, element_type type, int rows, int cols)
{
    return present ? matrix(code, type, rows, cols) : (view){};
}

static lora_group adapters(program *code, const problem *task, int rows, int in, int out)
{
    lora_group lora = {.count = task->parts, .rank = task->rank, .dropout_threshold = 1u << 30};
    if (lora.count == 0)
        return lora;
    const int cols = out / lora.count / WIDTH_UNIT * WIDTH_UNIT;
    for (int n = 0; n < lora.count; n++)
        lora.parts[n] = (lora_part){n * cols, cols, 0.5f + (float)n, (uint32_t)n};
    lora.a = matrix(code, code->policy.precise, lora.count * lora.rank, in);
    lora.b = matrix(code, code->policy.precise, lora.count * cols, lora.rank);
    lora.row_keys = optional(code, task->dropout, TYPE_I32, rows, 1);
    return lora;
}

static view narrow(program *code, const problem *task, int rows)
{
    return optional(code, task->parts > 0, code->policy.low_rank, rows, task->parts * task->rank);
}

/* Block formats share one dense matmul, so any stands for all. decoders_check tries each. */
static int weight(program *code, const problem *task, int rows, int cols)
{
    weight_shape shape = {task->format, task->scale_format, rows, .cols = cols};
    if (shape.format == WEIGHT_BLOCKS)
        shape.runs[0] = (weight_run){WEIGHT_Q8_0, rows};
    return program_weight(code, shape);
}

static op linear(program *code, const problem *task)
{
    const precision_policy types = code->policy;
    linear_op o = {.weight = weight(code, task, WIDTH, DEPTH)};
    o.lora = adapters(code, task, ROWS, DEPTH, WIDTH);
    o.x = matrix(code, types.operand, ROWS, DEPTH);
    o.t = narrow(code, task, ROWS);
    o.bias = optional(code, task->biased, types.precise, 1, WIDTH);
    o.residual = optional(code, task->residual, types.precise, ROWS, WIDTH);
    o.y = matrix(code, task->precise ? types.precise : types.operand, ROWS, WIDTH);
    o.gated = optional(code, task->gated, types.operand, ROWS, WIDTH / 2);
    return (op){.kind = OP_LINEAR, .linear = o};
}

static op linear_backward(program *code, const problem *task)
{
    const element_type type = code->policy.operand;
    linear_backward_op o = {.weight = weight(code, task, DEPTH, WIDTH)};
    o.lora = adapters(code, task, ROWS, WIDTH, DEPTH);
    o.dy = matrix(code, type, ROWS, DEPTH);
    o.dt = narrow(code, task, ROWS);
    o.gate_up = optional(code, task->gated, type, ROWS, 2 * WIDTH);
    o.dx = matrix(code, type, ROWS, task->gated ? 2 * WIDTH : WIDTH);
    return (op){.kind = OP_LINEAR_BACKWARD, .linear_backward = o};
}

static op lora_projection(program *code, const problem *task)
{
    const int width = task->kind == OP_LORA_DOWN ? DEPTH : DEPTH * task->parts;
    const lora_group lora = adapters(code, task, ROWS, DEPTH, width);
    const view wide = matrix(code, code->policy.operand, ROWS, width);
    if (task->kind == OP_LORA_DOWN)
        return (op){.kind = OP_LORA_DOWN, .lora_down = {lora, wide, narrow(code, task, ROWS)}};
    return (op){.kind = OP_LORA_UP_BACKWARD,
                .lora_up_backward = {lora, wide, narrow(code, task, ROWS)}};
}

static op lora_gradient(program *code, const problem *task)
{
    const int rows = DEPTH - 3, width = ROWS;
    lora_gradient_op o = {.lora = adapters(code, task, rows, width, width)};
    o.x = matrix(code, code->policy.operand, rows, width);
    o.dy = matrix(code, code->policy.operand, rows, width);
    o.t = narrow(code, task, rows);
    o.dt = narrow(code, task, rows);
    const view sums = matrix(code, code->policy.precise, 2 * o.t.cols, width);
    o.da = view_carve(sums, 0, o.t.cols, width);
    o.db = view_carve(sums, view_extent(o.da), o.lora.b.rows, o.lora.rank);
    return (op){.kind = OP_LORA_GRADIENT, .lora_gradient = o};
}

static op attention(program *code, const problem *task)
{
    const precision_policy types = code->policy;
    const int rows = task->rows, size = task->heads.size;
    attention_op f = {.heads = {2, 1, size}, .scale = 4 / sqrtf((float)size)};
    f.q = matrix(code, types.operand, rows, 2 * size);
    f.k = matrix(code, types.operand, rows, size);
    f.v = matrix(code, types.operand, rows, size);
    f.spans = matrix(code, TYPE_I32, rows, 2);
    f.out = matrix(code, types.operand, rows, 2 * size);
    f.log_sum_exp = matrix(code, types.precise, rows, 2);
    const op forward = {.kind = OP_ATTENTION, .attention = f};
    if (task->kind == OP_ATTENTION)
        return forward;

    program_add(code, forward);
    attention_backward_op o = {.forward = f, .dout = matrix(code, types.operand, rows, 2 * size)};
    o.scratch = matrix(code, types.precise, rows, 2);
    const view joined = matrix(code, types.operand, rows, 4 * size);
    o.dq = view_columns(joined, 0, 2 * size);
    o.dk = view_columns(joined, 2 * size, size);
    o.dv = view_columns(joined, 3 * size, size);
    return (op){.kind = OP_ATTENTION_BACKWARD, .attention_backward = o};
}

void probe_build(const gpu_target *target, const problem *task, program *code)
{
    static op (*const builders[OP_KIND_COUNT])(program *, const problem *) = {
        [OP_LINEAR] = linear,
        [OP_LINEAR_BACKWARD] = linear_backward,
        [OP_LORA_DOWN] = lora_projection,
        [OP_LORA_UP_BACKWARD] = lora_projection,
        [OP_LORA_GRADIENT] = lora_gradient,
        [OP_ATTENTION] = attention,
        [OP_ATTENTION_BACKWARD] = attention,
    };
    problem small = *task;
    small.rows =
        target->traits->info.type == VULKAN_SOFTWARE ? SOFTWARE_ATTENTION_ROWS : ATTENTION_ROWS;
    program_add(code, builders[task->kind](code, &small));
}
