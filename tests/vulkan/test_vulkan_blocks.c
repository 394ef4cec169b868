/* Weights in GGUF's block formats: the decoder, its check, and the memory that they take. The op
 * cases cover their products. */
#include "base/numbers.h"
#include "formats/weights.h"
#include "ops/compare.h"
#include "vulkan/block_scales.h"
#include "vulkan/probe.h"
#include "vulkan/vulkan_fixture.h"

#include <math.h>

static const engine_settings mixed = {.options = {.tier = VULKAN_TIER_PLAIN}};

static weight_shape one_run(weight_format format, int rows, int cols)
{
    return (weight_shape){WEIGHT_BLOCKS, .rows = rows, cols, {{format, rows}}};
}

static void test_each_format_decodes_as_on_the_host(void **)
{
    fixture_device();
    const engine_settings all[] = {
        {.options.f32 = true}, mixed, {.options = {.bf16 = true, .tier = VULKAN_TIER_PLAIN}}};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        backend *device = open_engine(&all[i]);
        for (weight_format format = WEIGHT_BLOCKS + 1; format < WEIGHT_FORMAT_COUNT; format++) {
            double rate;
            assert_ok(vulkan_measure_decoder(device, format, &rate, &test_error));
            assert_true(isnormal(rate));
        }
        backend_close(device);
    }
}

/* Q4_0's values are exact in f32, and many lie midway between two operands. */
static void test_decoded_values_round_to_even(void **)
{
    constexpr int count = 8 * 512;
    const weight_shape shape = one_run(WEIGHT_Q4_0, 8, 512);
    uint8_t blocks[count];
    blocks_invent(shape, blocks);
    for (int bf16 = 0; bf16 < 2; bf16++) {
        backend *device = open_engine(
            &(engine_settings){{.bf16 = bf16, .tier = VULKAN_TIER_PLAIN}, .tuning = TUNE_NOT});
        engine *self = (engine *)device;
        program code = {.policy = device->policy};
        program_weight(&code, shape);
        assert_ok(device->calls->prepare(device, &code, &test_error));
        assert_ok(device->calls->load_weight(device, 0, &(weight_matrix){shape, blocks, nullptr},
                                             &test_error));
        const device_weight *weight = &self->memory.weights[0];
        const weight_format format = bf16 ? WEIGHT_BF16 : WEIGHT_F16;
        recorder r = engine_recorder(self);
        uint16_t halves[count];
        float got[count], want[count];
        queue_download(&self->commands, record_decode(&r, weight, weight->pieces), halves);
        floats_decode(format, halves, count, got);

        floats_decode(WEIGHT_Q4_0, blocks, count, want);
        for (int i = 0; i < count; i++)
            want[i] *= weight->scale;
        floats_encode(format, want, count, halves);
        floats_decode(format, halves, count, want);
        assert_near(relative_error(got, want, count), 0, 0);
        backend_close(device);
        program_free(&code);
    }
}

static void test_a_wrong_decoder_is_an_error(void **)
{
    gpu *shared = fixture_device();
    shared->fault = FAULT_KERNEL;
    shared->fault_countdown = 1;
    backend *device = open_engine(&mixed);
    program code = {.policy = device->policy};
    probe_build(&((engine *)device)->target, &(problem){OP_LINEAR, .format = WEIGHT_BLOCKS}, &code);
    assert_refused(device->calls->prepare(device, &code, &test_error),
                   "decodes Q8_0 weights wrongly");
    backend_close(device);
    program_free(&code);
}

static void test_scales_bound_the_values(void **)
{
    constexpr int rows = 16;
    constexpr int cols = 2048;
    static uint8_t blocks[2 * rows * cols];
    for (weight_format format = WEIGHT_BLOCKS + 1; format < WEIGHT_FORMAT_COUNT; format++) {
        const weight_matrix matrix = {one_run(format, rows, cols), blocks, nullptr};
        blocks_invent(matrix.shape, blocks);
        float values[cols], peak = 0;
        for (int row = 0; row < rows; row++) {
            weight_decode_row(&matrix, row, values);
            for (int i = 0; i < cols; i++)
                peak = fmaxf(peak, fabsf(values[i]));
        }
        const float bound = blocks_bound(&matrix);
        assert_true(bound >= peak && bound < 2 * peak);
    }
}

static void test_a_scale_that_is_not_finite_is_refused(void **)
{
    const weight_shape shape = {
        WEIGHT_BLOCKS, .rows = 24, 32, {{WEIGHT_Q8_0, 8}, {WEIGHT_Q4_1, 8}, {WEIGHT_Q4_0, 8}}};
    uint8_t blocks[24 * 34];
    blocks_invent(shape, blocks);
    blocks[weight_data_bytes(one_run(WEIGHT_Q8_0, 8, 32)) + 3] = 0x7e; /* a NaN for an offset */
    backend *device = open_engine(&mixed);
    program code = {.policy = device->policy};
    program_weight(&code, shape);
    assert_ok(device->calls->prepare(device, &code, &test_error));
    assert_refused(device->calls->load_weight(device, 0, &(weight_matrix){shape, blocks, nullptr},
                                              &test_error),
                   "holds NaN or infinity");
    backend_close(device);
    program_free(&code);
}

/* The shapes are Qwen3-8B's. Its head would decode to 1.2 GB. */
static void test_a_large_head_needs_no_more_scratch_than_a_layer(void **)
{
    const weight_shape layer = one_run(WEIGHT_Q4_K, 24576, 4096);
    const weight_shape head = one_run(WEIGHT_Q6_K, 151936, 4096);
    gpu_traits traits = fixture_device()->traits;
    traits.allocation_bytes = 2 * GIB;
    const gpu_target target = {&traits, VULKAN_DISCRETE, FORMAT_F16, VULKAN_TIER_PLAIN,
                               .binding_bytes = 2 * GIB};
    program code = {};
    program_weight(&code, layer);
    program_weight(&code, layer);
    program_weight(&code, head);
    layout planned;
    assert_ok(layout_plan(&code, &target, &planned, &test_error));
    const size_t scratch = weight_values_bytes(WEIGHT_F16, (size_t)layer.rows * layer.cols);
    const size_t weights = 2 * weight_data_bytes(layer) + weight_data_bytes(head);
    assert_int_equal(planned.weights[0].piece_count, 1);
    assert_int_equal(planned.decoded.bytes, scratch);
    assert_in_range(planned.partials.bytes, 1, scratch);
    assert_in_range(planned.use.device_bytes - scratch - planned.partials.bytes, weights,
                    weights + MIB);
    layout_free(&planned, fixture_device());
    program_free(&code);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vulkan_test(test_each_format_decodes_as_on_the_host),
        vulkan_test(test_decoded_values_round_to_even),
        vulkan_test(test_a_wrong_decoder_is_an_error),
        vulkan_test(test_scales_bound_the_values),
        vulkan_test(test_a_scale_that_is_not_finite_is_refused),
        vulkan_test(test_a_large_head_needs_no_more_scratch_than_a_layer),
    };
    fixture_select_tests();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
