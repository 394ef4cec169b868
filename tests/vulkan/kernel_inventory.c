#include "vulkan/kernel_inventory.h"

#include "base/numbers.h"
#include "model/model_fixture.h"
#include "support/support.h"
#include "vulkan/probe.h"

#define NF4 .format = WEIGHT_NF4, .scale_format = WEIGHT_BF16
#define ATTENTION(size)                                                    \
    {OP_ATTENTION, MODE_FORWARD, .heads = {2, 1, size}},                   \
        {OP_ATTENTION_BACKWARD, MODE_BACKWARD, .heads = {2, 1, size}},     \
    {                                                                      \
        OP_ATTENTION_BACKWARD, MODE_BACKWARD_KEYS, .heads = { 2, 1, size } \
    }

const problem sample_problems[] = {
    {OP_LINEAR, MODE_FORWARD, NF4, .parts = 2, .rank = 16, .biased = true, .gated = true},
    {OP_LINEAR_BACKWARD, MODE_BACKWARD, NF4, .parts = 3, .rank = 24, .dropout = true},
    {OP_LORA_DOWN, MODE_FORWARD, .parts = 2, .rank = 40, .dropout = true},
    {OP_LORA_UP_BACKWARD, MODE_BACKWARD, .parts = 2, .rank = 40},
    {OP_LORA_GRADIENT, MODE_FORWARD, .parts = 2, .rank = 40, .dropout = true},
    ATTENTION(64),

    {OP_LINEAR, MODE_FORWARD, NF4, .parts = 3, .rank = 40, .residual = true, .precise = true},
    {OP_LINEAR_BACKWARD, MODE_BACKWARD, NF4, .parts = 1, .rank = 8, .gated = true},
    {OP_LORA_DOWN, MODE_FORWARD, .parts = 3, .rank = 16},
    {OP_LORA_GRADIENT, MODE_FORWARD, .parts = 3, .rank = 16},
    ATTENTION(128),
    ATTENTION(80),
    ATTENTION(256),
};
const size_t sample_problem_count = COUNT_OF(sample_problems);

static void list_candidates(engine *lister, choice *c, buffer *keys)
{
    candidate candidates[CANDIDATE_LIMIT];
    for (int i = candidates_list(&lister->target, &c->task, candidates) - 1; i >= 0; i--) {
        c->kernel = candidates[i];
        engine_list_pipelines(lister, (op_range){c->first_op, c->first_op + 1}, keys);
    }
}

static void list_program(engine *lister, const program *code, buffer *keys)
{
    lister->code = code;
    assert_ok(layout_plan(code, &lister->target, &lister->memory, &test_error));
    assert_ok(choices_start(code, &lister->target, &lister->memory, &lister->choices, &test_error));
    engine_list_pipelines(lister, program_since(code, 0), keys);
    for (choice *c = lister->choices.list; c < lister->choices.list + lister->choices.count; c++) {
        list_candidates(lister, c, keys);
        c->task.outputs = 1 << 16; /* deep products have kernels of their own */
        list_candidates(lister, c, keys);
    }
    choices_free(&lister->choices);
    layout_free(&lister->memory, lister->device);
}

static void list_decoders(engine *lister, buffer *keys)
{
    for (weight_format format = WEIGHT_BLOCKS + 1; format < WEIGHT_FORMAT_COUNT; format++) {
        program code = {.policy = lister->base.policy};
        probe_build(&lister->target, &(problem){OP_LINEAR, .format = WEIGHT_BLOCKS}, &code);
        code.weights[0].runs[0].format = format;
        code.weights[0].cols = 768; /* whole blocks of any format; nothing runs */
        list_program(lister, &code, keys);
        program_free(&code);
    }
}

void list_all_pipelines(gpu *device, vulkan_options options, buffer *keys)
{
    engine *lister;
    options.device_memory = GIB;
    assert_ok(engine_open(device, &(engine_settings){.options = options}, &lister, &test_error));
    for (size_t i = 0; i < sample_problem_count; i++) {
        program code = {.policy = lister->base.policy};
        probe_build(&lister->target, &sample_problems[i], &code);
        list_program(lister, &code, keys);
        program_free(&code);
    }
    list_decoders(lister, keys);
    model_fixture *f = fixture_open(2);
    graph *g;
    assert_ok(graph_build(&f->problem.spec, &f->problem.plan, &lister->base, &g, &test_error));
    list_program(lister, &g->code, keys);
    lister->target.binding_bytes = 4096; /* weights in pieces need one more kernel */
    list_program(lister, &g->code, keys);
    graph_free(g);
    fixture_close(f);
    backend_close(&lister->base);
}
