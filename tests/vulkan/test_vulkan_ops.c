/* Every op against the reference, on each tier's first candidates. */
#include "base/numbers.h"
#include "ops/op_harness.h"
#include "vulkan/vulkan_fixture.h"

static const engine_settings plain_f32 = {{.f32 = true}, .tuning = TUNE_NOT};
static const engine_settings plain_mixed = {{.tier = VULKAN_TIER_PLAIN}, .tuning = TUNE_NOT};
static const engine_settings coopmat = {{.tier = VULKAN_TIER_COOPMAT}, .tuning = TUNE_NOT};

static void check_family(engine_settings settings, case_family family)
{
    const backend_under_test tested = engine_under_test(&settings);
    check_ops(&tested, family);
}

static void check_all(engine_settings settings)
{
    for (case_family family = 0; family < CASE_FAMILY_COUNT; family++)
        check_family(settings, family);
}

static void test_plain_f32_matches_the_reference(void **)
{
    check_all(plain_f32);
}

/* With the tuner, which on a software device leaves the depth in one part. */
static void test_a_long_f32_sum_keeps_its_tiny_terms(void **)
{
    const engine_settings settings = {.options.f32 = true};
    const backend_under_test tested = engine_under_test(&settings);
    check_long_sum(&tested);
}

static void test_plain_mixed_matches_the_reference(void **)
{
    check_all(plain_mixed);
}

static void test_coopmat_matches_the_reference(void **)
{
    check_all(coopmat);
}

static void test_weights_decoded_first_match_the_reference(void **)
{
    engine_settings settings = coopmat;
    settings.decodes = true;
    check_family(settings, CASES_LINEAR);
}

static void test_coopmat2_matches_the_reference(void **)
{
    check_all((engine_settings){{.tier = VULKAN_TIER_COOPMAT2}, .tuning = TUNE_NOT});
}

static void test_coopmat2_rehearsed_matches_the_reference(void **)
{
    const engine_settings settings = {{.tier = VULKAN_TIER_COOPMAT2}, TUNE_NOT, .rehearses = true};
    check_family(settings, CASES_RANGE);
    if (full_sweeps()) /* attention's cases are left out: large heads take too long to compile */
        check_family(settings, CASES_LINEAR);
}

/* Without matrix units for bf16, the plain tier still runs its loads, stores and rounding. */
static void test_bf16_matches_the_reference(void **)
{
    const vulkan_tier tier =
        fixture_device()->traits.info.bf16 ? VULKAN_TIER_AUTO : VULKAN_TIER_PLAIN;
    const engine_settings settings = {{.bf16 = true, .tier = tier}, .tuning = TUNE_NOT};
    const backend_under_test tested = engine_under_test(&settings);
    check_ops(&tested, CASES_RANGE);
}

static void test_operands_beyond_a_small_binding_go_in_windows(void **)
{
    engine_settings all[] = {plain_f32, coopmat};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        all[i].binding_bytes = 40000;
        all[i].decodes = true;
        check_all(all[i]);
    }
}

static void build_large(case_builder *b)
{
    const int width = 4096, rows = (int)(128 * MIB / sizeof(float) / width) + 8;
    const int32_t picked[] = {rows - 1, 0, -1, rows / 2, rows - 9};
    const int count = COUNT_OF(picked);
    const view large = case_random(b, b->types.precise, rows, width, 1);
    const view x = case_output(b, b->types.operand, count, width);
    const view y = case_output(b, b->types.operand, count, rows);
    const int weight = case_weight(b, WEIGHT_F32, rows, width);
    program_add(&b->code,
                (op){OP_GATHER, .gather = {large, case_values(b, TYPE_I32, count, 1, picked), x}});
    program_add(&b->code, (op){OP_LINEAR, .linear = {.weight = weight, .x = x, .y = y}});
    program_add(&b->code,
                (op){OP_LINEAR_BACKWARD,
                     .linear_backward = {.weight = weight,
                                         .dy = y,
                                         .dx = case_output(b, b->types.operand, count, width)}});
}

static void test_a_tensor_and_a_weight_beyond_128_mib_work(void **)
{
    const backend_under_test tested = engine_under_test(&plain_f32);
    check_program(&tested, build_large);
}

static void test_grids_cut_short_for_the_watchdog_give_the_same_results(void **)
{
    engine_settings settings = plain_f32;
    settings.batch_seconds = 2e-5;
    check_all(settings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vulkan_test(test_plain_f32_matches_the_reference),
        vulkan_test(test_a_long_f32_sum_keeps_its_tiny_terms),
        vulkan_test(test_plain_mixed_matches_the_reference),
        vulkan_test(test_coopmat_matches_the_reference),
        vulkan_test(test_weights_decoded_first_match_the_reference),
        vulkan_test(test_coopmat2_matches_the_reference),
        vulkan_test(test_coopmat2_rehearsed_matches_the_reference),
        vulkan_test(test_bf16_matches_the_reference),
        vulkan_test(test_operands_beyond_a_small_binding_go_in_windows),
        vulkan_test(test_a_tensor_and_a_weight_beyond_128_mib_work),
        vulkan_test(test_grids_cut_short_for_the_watchdog_give_the_same_results),
    };
    fixture_select_tests();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
