#include "vulkan/probe.h"

#include "base/numbers.h"
#include "base/random.h"
#include "formats/weights.h"
#include "ops/compare.h"

#include <stdlib.h>

enum {
    REFERENCE,
    TESTED,
    SIDE_COUNT
};

constexpr int ATTEMPT_LIMIT = 4; /* for the 16-bit scales to settle */
constexpr int OUTPUT_LIMIT = 2;

struct probe {
    problem task;
    backend *sides[SIDE_COUNT];
    program programs[SIDE_COUNT];
    view totals;
    void **contents; /* of each tensor before the last op, as f32 or i32 */
    float *wanted[OUTPUT_LIMIT], *got[OUTPUT_LIMIT];
    arena pool;
};

static op_range last_op(const program *code)
{
    return program_since(code, code->op_count - 1);
}

/* What the kernel makes, which is not all that its op does for attention's backward pass. */
static int outputs_of(const probe *self, int side, view out[OUTPUT_LIMIT])
{
    const program *code = &self->programs[side];
    const op *o = &code->ops[code->op_count - 1];
    if (o->kind == OP_ATTENTION_BACKWARD) {
        const bool keys = self->task.mode == MODE_BACKWARD_KEYS;
        out[0] = keys ? o->attention_backward.dk : o->attention_backward.dq;
        out[1] = o->attention_backward.dv;
        return keys ? 2 : 1;
    }
    operand operands[OPERAND_LIMIT];
    int count = 0;
    for (int n = op_operands(o, operands) - 1; n >= 0; n--)
        if (operands[n].access & ACCESS_WRITE)
            out[count++] = *operands[n].view;
    return count;
}

static float *random_floats(arena *pool, uint64_t seed, size_t count, double bound)
{
    random_stream random = {.seed = seed};
    float *values = arena_alloc(pool, count, sizeof *values);
    for (size_t i = 0; values && i < count; i++)
        values[i] = (float)(bound * (2 * random_uniform(&random) - 1));
    return values;
}

/* Two trees. The first forks at a third of the rows, so tiles are seen whole, in part or not. */
static void fill_spans(int32_t (*spans)[2], int rows)
{
    const int fork = rows / 3, second_branch = rows * 2 / 3, second_tree = rows - 19;
    for (int row = 0; row < rows; row++) {
        const bool first_branch = row >= fork && row < second_branch;
        spans[row][0] = row < second_tree ? 0 : second_tree;
        spans[row][1] = first_branch ? second_branch : row < second_tree ? second_tree : rows;
    }
}

/* Random bits serve as dropout's keys, and as outputs that a kernel must replace. */
static status invent_contents(probe *self, error *err)
{
    const program *code = &self->programs[TESTED];
    self->contents = arena_alloc(&self->pool, (size_t)code->tensor_count, sizeof(void *));
    for (int i = 1; i < code->tensor_count; i++) {
        const view whole = code->tensors[i].whole;
        void *values = random_floats(&self->pool, (uint64_t)i, view_extent(whole), 1);
        if (!self->contents || !values)
            return error_memory(err, "checking a kernel");
        if (whole.type == TYPE_I32 && whole.cols == 2)
            fill_spans(values, whole.rows);
        self->contents[i] = values;
    }
    return OK;
}

static status write_contents(probe *self, int side, error *err)
{
    const program *code = &self->programs[side];
    for (int i = 1; i < code->tensor_count; i++)
        TRY(backend_write_floats(self->sides[side], code->tensors[i].whole, self->contents[i],
                                 err));
    return OK;
}

static status load_weight(probe *self, weight_shape shape, error *err)
{
    const size_t count = (size_t)shape.rows * shape.cols;
    const weight_format stored = shape.format == WEIGHT_NF4      ? shape.scale_format
                                 : shape.format == WEIGHT_BLOCKS ? shape.runs[0].format
                                                                 : shape.format;
    const float *values = random_floats(&self->pool, 0, count, 0.25);
    void *encoded = arena_alloc(&self->pool, count, sizeof(float));
    uint8_t *codes = arena_alloc(&self->pool, count, 1);
    void *scales = arena_alloc(&self->pool, count / NF4_BLOCK, sizeof(float));
    if (!values || !encoded || !codes || !scales)
        return error_memory(err, "checking a kernel");
    floats_encode(stored, values, count, encoded);
    weight_matrix matrix = {shape, encoded, nullptr};
    if (shape.format == WEIGHT_NF4) {
        nf4_quantize(stored, encoded, count, codes, scales, 1);
        matrix = (weight_matrix){shape, codes, scales};
    }
    for (int side = 0; side < SIDE_COUNT; side++)
        TRY(self->sides[side]->calls->load_weight(self->sides[side], 0, &matrix, err));
    return OK;
}

static status run_reference(probe *self, error *err)
{
    backend *reference = self->sides[REFERENCE];
    const program *code = &self->programs[REFERENCE];
    TRY(write_contents(self, REFERENCE, err));
    TRY(reference->calls->run(reference, (op_range){0, code->op_count - 1}, err));
    for (int i = 1; code->op_count > 1 && i < code->tensor_count; i++)
        TRY(backend_read_floats(reference, code->tensors[i].whole, self->contents[i], err));
    TRY(reference->calls->run(reference, last_op(code), err));

    view outputs[OUTPUT_LIMIT];
    for (int n = outputs_of(self, REFERENCE, outputs) - 1; n >= 0; n--) {
        self->wanted[n] = arena_alloc(&self->pool, view_extent(outputs[n]), sizeof(float));
        self->got[n] = arena_alloc(&self->pool, view_extent(outputs[n]), sizeof(float));
        if (!self->wanted[n] || !self->got[n])
            return error_memory(err, "checking a kernel");
        TRY(backend_read_floats(reference, outputs[n], self->wanted[n], err));
    }
    return OK;
}

status probe_open(const engine *parent, const problem *task, probe **out, error *err)
{
    probe *self = *out = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "checking a kernel");
    self->task = *task;
    const engine_settings settings = {.options = parent->settings.options,
                                      .tuning = TUNE_NOT,
                                      .rehearses = parent->settings.rehearses};
    engine *tested;
    TRY(engine_open(parent->device, &settings, &tested, err));
    self->sides[TESTED] = &tested->base;
    TRY(settings.options.open_reference(&self->sides[REFERENCE], err));

    for (int side = 0; side < SIDE_COUNT; side++) {
        program *code = &self->programs[side];
        code->policy = self->sides[side]->policy;
        self->totals = program_tensor(code, "totals", TENSOR_PERSISTENT, code->policy.precise,
                                      fixed_rows(1), 1);
        probe_build(&parent->target, task, code);
        TRY(program_validate(code, err));
        TRY(self->sides[side]->calls->prepare(self->sides[side], code, err));
    }
    /* The gradients of keys need what the kernel for queries leaves, which is settled by now. */
    if (task->mode == MODE_BACKWARD_KEYS)
        for (const choice *c = parent->choices.list;
             c < parent->choices.list + parent->choices.count; c++)
            if (c->settled && c->task.kind == task->kind && c->task.mode == MODE_BACKWARD &&
                c->task.heads.size == task->heads.size)
                tested->choices.list[tested->choices.count - 2].kernel = c->kernel;
    if (problem_is_matmul(task))
        TRY(load_weight(self, self->programs[TESTED].weights[0], err));
    TRY(invent_contents(self, err));
    return run_reference(self, err);
}

void probe_close(probe *self)
{
    if (!self)
        return;
    for (int side = 0; side < SIDE_COUNT; side++) {
        backend_close(self->sides[side]);
        program_free(&self->programs[side]);
    }
    arena_free(&self->pool);
    free(self);
}

/* Raises `worst` to the errors of one run. */
static status compare(probe *self, double *worst, error *err)
{
    engine *tested = (engine *)self->sides[TESTED];
    const backend_calls *calls = tested->base.calls;
    engine_reset(tested);
    bool repeat = true;
    for (int attempt = 0; repeat && attempt < ATTEMPT_LIMIT; attempt++) {
        double ignored[TOTALS_LIMIT];
        TRY(write_contents(self, TESTED, err));
        TRY(calls->run(&tested->base, last_op(tested->code), err));
        TRY(calls->submit(&tested->base, self->totals, err));
        TRY(engine_wait(tested, ignored, &repeat, err));
    }
    view outputs[OUTPUT_LIMIT];
    for (int n = outputs_of(self, TESTED, outputs) - 1; n >= 0; n--) {
        TRY(calls->read(&tested->base, outputs[n], self->got[n], err));
        const double next = relative_error(self->got[n], self->wanted[n],
                                           (size_t)outputs[n].rows * outputs[n].cols);
        *worst = isnan(*worst) || next <= *worst ? *worst : next;
    }
    return OK;
}

status probe_check(probe *self, const candidate *kernel, double *worst, error *err)
{
    engine *tested = (engine *)self->sides[TESTED];
    choice_table *choices = &tested->choices;
    const bool keys = self->task.mode == MODE_BACKWARD_KEYS;
    choice *chosen = &choices->list[choices->of_op[tested->code->op_count - 1][keys]];
    chosen->kernel = *kernel;
    tested->commands.spoils = gpu_fault_strikes(tested->device, FAULT_KERNEL);
    *worst = 0;
    chosen->fill = 0;
    TRY(compare(self, worst, err));
    chosen->fill = FILL_LIMIT;
    return problem_is_attention(&self->task) ? OK : compare(self, worst, err);
}
