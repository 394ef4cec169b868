/* The built program on Vulkan, as a user runs it: with no variable to find a loader or a driver. */
#include "app/program.h"
#include "base/file.h"
#include "vulkan/vulkan_fixture.h"

#include <stdlib.h>

static program_result train(const char *config, const char *folder, const char *fault)
{
    setenv("VULKORA_VULKAN_FAULT", fault, 1);
    const program_result result =
        vulkora("train", config, "--device", "vulkan", "--kernel-tier", "plain", "--output-dir",
                folder, "--auto-resume-from-checkpoints");
    unsetenv("VULKORA_VULKAN_FAULT");
    return result;
}

static void test_a_run_that_loses_its_device_resumes_to_the_same_bytes(void **)
{
    fixture_device();
    const char *config =
        tiny_config("max_steps: 14\nsave_steps: 2\neval_strategy: \"no\"\nlearning_rate: 0.01\n");
    const char *unbroken = scratch_path("unbroken"), *broken = scratch_path("broken");
    assert_succeeds(train(config, unbroken, ""));

    /* The first evaluation waits twelve times, so this is in the midst of training. */
    assert_exits(train(config, broken, "lost:24"), 1, "Checkpoints saved earlier are whole");
    assert_false(folder_has_file(broken, "adapter_model.safetensors"));
    assert_exits(train(config, broken, "allocation:2"), 1, "ran out of memory while allocating");
    assert_exits(train(config, broken, ""), 0, "esuming");

    size_t size, wanted_size;
    const char *got = read_file(broken, "adapter_model.safetensors", &size);
    const char *want = read_file(unbroken, "adapter_model.safetensors", &wanted_size);
    assert_int_equal(size, wanted_size);
    assert_memory_equal(got, want, size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vulkan_test(test_a_run_that_loses_its_device_resumes_to_the_same_bytes)};
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
