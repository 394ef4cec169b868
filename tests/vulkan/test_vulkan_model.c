/* Whole models on each tier, with the kernels that the tuner accepts. */
#include "model/model_cases.h"
#include "vulkan/vulkan_fixture.h"

static void check_models(engine_settings settings)
{
    const backend_under_test tested = engine_under_test(&settings);
    check_training_against_peft(&tested);
    check_gradients_against_reference(&tested);
}

static void test_plain_f32_trains_as_peft_and_the_reference_do(void **)
{
    check_models((engine_settings){.options = {.f32 = true}});
}

static void test_plain_mixed_trains_as_peft_and_the_reference_do(void **)
{
    check_models((engine_settings){.options = {.tier = VULKAN_TIER_PLAIN}});
}

static void test_coopmat_trains_as_peft_and_the_reference_do(void **)
{
    check_models((engine_settings){.options = {.tier = VULKAN_TIER_COOPMAT}});
}

static void test_coopmat2_trains_as_peft_and_the_reference_do(void **)
{
    check_models((engine_settings){.options = {.tier = VULKAN_TIER_COOPMAT2}});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vulkan_test(test_plain_f32_trains_as_peft_and_the_reference_do),
        vulkan_test(test_plain_mixed_trains_as_peft_and_the_reference_do),
        vulkan_test(test_coopmat_trains_as_peft_and_the_reference_do),
        vulkan_test(test_coopmat2_trains_as_peft_and_the_reference_do),
    };
    fixture_select_tests();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
