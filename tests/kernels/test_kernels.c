/* The fast CPU back end's numbers, on each instruction set and in each mode: every op against the
 * reference, and whole models against the reference and against transformers with PEFT. */
#include "base/numbers.h"
#include "base/random.h"
#include "formats/weights.h"
#include "kernels/cpu_backend.h"
#include "model/model_cases.h"
#include "ops/compare.h"
#include "support/support.h"
#include "train/gradcheck.h"

#include <stdlib.h>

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
        if (mode == CPU_TRAIN_F32)
            check_long_sum(&tested);
    }
}

static void test_weights_are_served_as_stored(void **state)
{
    const cpu_options options = options_for(state, CPU_SERVE);
    check_stored_weights(&(backend_under_test){open_cpu, &options, 1e-6, true});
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

static backend *open_stashing_cpu(const void *options)
{
    backend *opened = open_cpu(options);
    opened->limits.stash_width = 1;
    return opened;
}

static void test_models_train_with_stashes(void **state)
{
    const cpu_options options = options_for(state, CPU_TRAIN_MIXED);
    const backend_under_test tested = {open_stashing_cpu, &options, BOUND_MIXED, false};
    check_training_against_peft(&tested);
    check_gradients_against_reference(&tested);
}

/* Rounding normal values to 8 bits errs by 0.6%, and a pass does so about twenty times. */
static void test_models_serve_as_with_peft(void **state)
{
    const cpu_options options = options_for(state, CPU_SERVE);
    check_logits_against_peft(&(backend_under_test){open_cpu, &options, 4e-2, true});
}

/* Multiplies one row by the matrix: by its transpose when serving, and as a gradient otherwise. */
static void multiply_row(const cpu_options *options, const weight_matrix *matrix, const float *row,
                         float *out)
{
    backend *device = open_cpu(options);
    program code = {.policy = device->policy};
    const int weight = program_weight(&code, matrix->shape);
    const view x =
        program_tensor(&code, "x", TENSOR_PERSISTENT, TYPE_F32, fixed_rows(1), matrix->shape.cols);
    const view y =
        program_tensor(&code, "y", TENSOR_PERSISTENT, TYPE_F32, fixed_rows(1), matrix->shape.rows);
    const bool forward = options->mode == CPU_SERVE;
    program_add(&code,
                forward ? (op){OP_LINEAR, .linear = {weight, .x = x, .y = y}}
                        : (op){OP_LINEAR_BACKWARD, .linear_backward = {weight, .dy = y, .dx = x}});
    assert_ok(device->calls->prepare(device, &code, &test_error));
    assert_ok(device->calls->load_weight(device, weight, matrix, &test_error));
    assert_ok(backend_write_floats(device, forward ? x : y, row, &test_error));
    assert_ok(device->calls->run(device, program_since(&code, 0), &test_error));
    assert_ok(backend_read_floats(device, forward ? y : x, out, &test_error));
    backend_close(device);
    program_free(&code);
}

constexpr int LONG_SIDE = 1024;
constexpr int SHORT_SIDE = 64;

static void check_gradient_of_row(void **state, const float *weights, const float *dy)
{
    float got[SHORT_SIDE], want[SHORT_SIDE];
    for (int col = 0; col < SHORT_SIDE; col++) {
        double sum = 0;
        for (int row = 0; row < LONG_SIDE; row++)
            sum += (double)dy[row] * weights[row * SHORT_SIDE + col];
        want[col] = (float)sum;
    }
    const weight_matrix matrix = {
        {WEIGHT_F32, WEIGHT_F32, LONG_SIDE, .cols = SHORT_SIDE}, weights, nullptr};
    cpu_options options = options_for(state, CPU_TRAIN_MIXED);
    for (options.folding = FOLD_ALWAYS; options.folding <= FOLD_NEVER; options.folding++) {
        multiply_row(&options, &matrix, dy, got);
        assert_near(relative_error(got, want, SHORT_SIDE), 0, 1e-3);
    }
}

/* As in trained heads, the rows share a mean that is larger than their differences. The gradient
 * of the logits sums to zero, so the mean cancels, but only if the softmax's tail is not lost. */
static void test_a_head_with_a_large_mean_keeps_its_gradient(void **state)
{
    static float head[LONG_SIDE * SHORT_SIDE], dlogits[LONG_SIDE];
    random_stream random = {.seed = 1};
    for (size_t i = 0; i < COUNT_OF(head); i++)
        head[i] = 4 + (float)random_normal(&random);
    for (int token = 0; token < LONG_SIDE; token++)
        dlogits[token] = token == 0 ? -1 : token == 1 ? 1 - (LONG_SIDE - 2) * 1e-5f : 1e-5f;
    check_gradient_of_row(state, head, dlogits);
}

/* The sums are largest where a row and a column are parallel, with few large elements or many. */
static void test_16_bit_products_do_not_overflow(void **state)
{
    static float weights[LONG_SIDE * SHORT_SIDE], dy[LONG_SIDE];
    for (int large = 2; large <= 256; large *= 2) {
        for (int row = 0; row < LONG_SIDE; row++) {
            dy[row] = row % 256 >= large ? 0 : row % 2 ? 3 : -3;
            for (int col = 0; col < SHORT_SIDE; col++)
                weights[row * SHORT_SIDE + col] = dy[row] * ((float)col - 31.5f);
        }
        check_gradient_of_row(state, weights, dy);
    }
}

/* Each row of NF4 weights is one code, with the scale 1, but for a zero in column `ignored`. */
static void check_served_row(void **state, const float x[NF4_BLOCK], int ignored)
{
    uint8_t codes[16][NF4_BLOCK / 2];
    float scales[16], got[16], want[16] = {};
    for (int row = 0; row < 16; row++) {
        memset(codes[row], row * 0x11, sizeof codes[row]);
        codes[row][ignored / 2] = (uint8_t)(ignored % 2 ? row << 4 | 7 : 7 << 4 | row);
        scales[row] = 1;
        for (int col = 0; col < NF4_BLOCK; col++)
            want[row] += x[col] * nf4_value(codes[row], WEIGHT_F32, &scales[row], col);
    }
    const weight_matrix matrix = {{WEIGHT_NF4, WEIGHT_F32, 16, .cols = NF4_BLOCK}, codes, scales};
    const cpu_options options = options_for(state, CPU_SERVE);
    multiply_row(&options, &matrix, x, got);
    assert_near(relative_error(got, want, 16), 0, 2e-2);
}

/* Equal inputs make the largest sums. An outlier, wherever it is, must not round them away. */
static void test_8_bit_products_survive_outliers_and_do_not_overflow(void **state)
{
    for (int outlier = 0; outlier < NF4_BLOCK; outlier += 3) {
        float x[NF4_BLOCK];
        for (int col = 0; col < NF4_BLOCK; col++)
            x[col] = col != outlier ? 2 : outlier % 2 ? -160 : 2;
        check_served_row(state, x, outlier);
    }
}

/* Every weight is the format's largest code, with f16 scales of 1. */
static void check_largest_codes(void **state, weight_format format, const float x[256])
{
    constexpr int rows = 8;
    constexpr int cols = 256;
    uint8_t data[rows * cols * 2];
    const block_size block = weight_block_size(format);
    memset(data, format == WEIGHT_Q8_0 ? 0x7f : 0xff, sizeof data);
    const bool has_least = format == WEIGHT_Q4_1 || format == WEIGHT_Q5_1 ||
                           format == WEIGHT_Q4_K || format == WEIGHT_Q5_K;
    for (int i = 0; i < rows * cols / block.values; i++)
        floats_encode(WEIGHT_F16, (float[]){1, 1}, has_least ? 2 : 1,
                      data + i * block.bytes + (format == WEIGHT_Q6_K ? 208 : 0));
    const weight_matrix matrix = {
        {WEIGHT_BLOCKS, .rows = rows, .cols = cols, .runs = {{format, rows}}}, data, nullptr};
    float weights[cols], got[rows], want = 0;
    weight_decode_row(&matrix, 0, weights);
    for (int col = 0; col < cols; col++)
        want += x[col] * weights[col];
    const cpu_options options = options_for(state, CPU_SERVE);
    multiply_row(&options, &matrix, x, got);
    assert_near(got[0] / want, 1, 2e-2);
}

/* Inputs of one sign, with a pair of every size from equal to far larger in each 32. */
static void test_block_formats_do_not_overflow(void **state)
{
    for (weight_format format = WEIGHT_Q8_0; format < WEIGHT_FORMAT_COUNT; format++) {
        for (int i = 0; i < 16; i++) {
            float x[256];
            const float large = i == 15 ? 1e4f : 1 + 0.125f * (float)i, sign = i % 2 ? -1 : 1;
            for (int col = 0; col < 256; col++)
                x[col] = sign * (col % 32 / 2 == i ? large : 1);
            check_largest_codes(state, format, x);
        }
    }
}

/* Blocks of very different sizes, one of zeros, one with an infinity, and a short one. */
static void test_a_stash_rounds_each_block_on_its_own(void **state)
{
    enum {
        COLS = 4 * STASH_BLOCK + WIDTH_UNIT,
        FAULTY = 3
    };
    static const float sizes[] = {1e-20f, 1e20f, 0, 1, 3};
    float values[COLS], got[COLS];
    for (int col = 0; col < COLS; col++)
        values[col] = sizes[col / STASH_BLOCK] * cosf((float)col);
    values[FAULTY * STASH_BLOCK + 17] = INFINITY;

    const cpu_options options = options_for(state, CPU_TRAIN_MIXED);
    backend *device = open_cpu(&options);
    program code = {.policy = device->policy};
    const view x = program_tensor(&code, "x", TENSOR_PERSISTENT, TYPE_F32, fixed_rows(1), COLS);
    const view y = program_tensor(&code, "y", TENSOR_PERSISTENT, TYPE_F32, fixed_rows(1), COLS);
    const view stash = program_tensor(&code, "stash", TENSOR_TEMPORARY, TYPE_I32, fixed_rows(1),
                                      stash_words(COLS));
    program_add(&code, (op){OP_STASH, .stash = {x, stash}});
    program_add(&code, (op){OP_RESTORE, .stash = {y, stash}});
    assert_ok(program_validate(&code, &test_error));
    assert_ok(device->calls->prepare(device, &code, &test_error));
    assert_ok(backend_write_floats(device, x, values, &test_error));
    assert_ok(device->calls->run(device, program_since(&code, 0), &test_error));
    assert_ok(backend_read_floats(device, y, got, &test_error));
    backend_close(device);
    program_free(&code);
    for (int col = 0; col < COLS; col++) {
        if (col / STASH_BLOCK == FAULTY)
            assert_true(isnan(got[col]));
        else
            assert_near(got[col], values[col], 1.6e-5 * sizes[col / STASH_BLOCK]);
    }
}

#define ON_SET(test, set) {#test " (" set ")", test, nullptr, nullptr, set}
#define ON_EACH_SET(test) \
    ON_SET(test, "avx512"), ON_SET(test, "avx2"), ON_SET(test, "neon"), ON_SET(test, "portable")

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH_SET(test_ops_match_the_reference),
        ON_EACH_SET(test_weights_are_served_as_stored),
        ON_EACH_SET(test_models_train_as_with_peft),
        ON_EACH_SET(test_models_train_with_stashes),
        ON_EACH_SET(test_models_serve_as_with_peft),
        ON_EACH_SET(test_16_bit_products_do_not_overflow),
        ON_EACH_SET(test_8_bit_products_survive_outliers_and_do_not_overflow),
        ON_EACH_SET(test_block_formats_do_not_overflow),
        ON_EACH_SET(test_a_stash_rounds_each_block_on_its_own),
        ON_EACH_SET(test_a_head_with_a_large_mean_keeps_its_gradient),
    };
    cmocka_set_test_filter(getenv("VULKORA_TESTS_MATCHING"));
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
