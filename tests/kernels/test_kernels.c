/* The fast CPU back end's numbers, on each instruction set and in each mode: every op against the
 * reference, and whole models against the reference and against transformers with PEFT. */
#include "base/numbers.h"
#include "base/random.h"
#include "kernels/cpu_backend.h"
#include "model/model_cases.h"
#include "ops/compare.h"
#include "support/support.h"
#include "train/gradcheck.h"

static backend *open_cpu(const void *options)
{
    backend *opened;
    assert_ok(cpu_backend_open(options, &opened, &test_error));
    return opened;
}

/* The state of a test is the name of its instruction set. */
static cpu_options options_for(void **state, cpu_mode mode)
{
    const char *names[INSTRUCTION_SET_LIMIT];
    int index = cpu_instruction_sets(names) - 1;
    while (index >= 0 && strcmp(names[index], *state) != 0)
        index--;
    if (index < 0) {
        print_message("this processor cannot run the %s kernels\n", (const char *)*state);
        skip();
    }
    return (cpu_options){.mode = mode, .threads = 3, .instruction_set = *state};
}

static void test_ops_match_the_reference(void **state)
{
    const double bounds[] = {[CPU_TRAIN_MIXED] = 1e-3, [CPU_TRAIN_F32] = 1e-4, [CPU_SERVE] = 2e-2};
    for (cpu_mode mode = 0; mode < COUNT_OF(bounds); mode++) {
        const cpu_options options = options_for(state, mode);
        const backend_under_test tested = {open_cpu, &options, bounds[mode], mode == CPU_SERVE};
        for (case_family family = 0; family < CASE_FAMILY_COUNT; family++)
            check_ops(&tested, family);
    }
}

static void test_models_train_as_with_peft(void **state)
{
    const double bounds[] = {[CPU_TRAIN_MIXED] = BOUND_MIXED, [CPU_TRAIN_F32] = BOUND_F32};
    for (cpu_mode mode = 0; mode < COUNT_OF(bounds); mode++) {
        const cpu_options options = options_for(state, mode);
        const backend_under_test tested = {open_cpu, &options, bounds[mode], false};
        check_training_against_peft(&tested);
        check_gradients_against_reference(&tested);
        check_logits_against_peft(&tested);
    }
}

/* Rounding normal values to 8 bits errs by 0.6%, and a pass does so about twenty times. */
static void test_models_serve_as_with_peft(void **state)
{
    const cpu_options options = options_for(state, CPU_SERVE);
    check_logits_against_peft(&(backend_under_test){open_cpu, &options, 4e-2, true});
}

/* As in trained heads, the rows share a mean that is larger than their differences. The gradient
 * of the logits sums to zero, so the mean cancels, but only if the softmax's tail is not lost. */
static void test_a_head_with_a_large_mean_keeps_its_gradient(void **state)
{
    enum {
        VOCABULARY = 1024,
        WIDTH = 64
    };
    static float head[VOCABULARY * WIDTH], dlogits[VOCABULARY];
    float got[WIDTH], want[WIDTH] = {0};
    random_stream random = {.seed = 1};
    for (int token = 0; token < VOCABULARY; token++) {
        dlogits[token] = token == 0 ? -1 : token == 1 ? 1 - (VOCABULARY - 2) * 1e-5f : 1e-5f;
        for (int col = 0; col < WIDTH; col++) {
            head[token * WIDTH + col] = 4 + (float)random_normal(&random);
            want[col] += dlogits[token] * head[token * WIDTH + col];
        }
    }
    const cpu_options options = options_for(state, CPU_TRAIN_MIXED);
    backend *device = open_cpu(&options);
    program code = {.policy = device->policy};
    const weight_matrix matrix = {{WEIGHT_F32, WEIGHT_F32, VOCABULARY, WIDTH}, head, NULL};
    const linear_backward_op o = {
        .weight = program_weight(&code, matrix.shape),
        .dy = program_tensor(&code, "dy", TENSOR_PERSISTENT, TYPE_F32, fixed_rows(1), VOCABULARY),
        .dx = program_tensor(&code, "dx", TENSOR_PERSISTENT, TYPE_F32, fixed_rows(1), WIDTH)};
    program_add(&code, (op){.kind = OP_LINEAR_BACKWARD, .linear_backward = o});
    assert_ok(device->calls->prepare(device, &code, &test_error));
    assert_ok(device->calls->load_weight(device, o.weight, &matrix, &test_error));
    assert_ok(backend_write_floats(device, o.dy, dlogits, &test_error));
    assert_ok(device->calls->run(device, program_since(&code, 0), &test_error));
    assert_ok(backend_read_floats(device, o.dx, got, &test_error));
    assert_near(relative_error(got, want, WIDTH), 0, 1e-3);
    backend_close(device);
    program_free(&code);
}

#define ON_SET(test, set)                         \
    {                                             \
#test " (" set ")", test, NULL, NULL, set \
    }
#define ON_EACH_SET(test) ON_SET(test, "avx512"), ON_SET(test, "avx2"), ON_SET(test, "portable")

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH_SET(test_ops_match_the_reference),
        ON_EACH_SET(test_models_train_as_with_peft),
        ON_EACH_SET(test_models_serve_as_with_peft),
        ON_EACH_SET(test_a_head_with_a_large_mean_keeps_its_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
