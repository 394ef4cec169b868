/* Compiles every plain kernel for a Radeon RX 6800 (navi21). Mesa's driver can, without the card.
 */
#include "vulkan/kernel_inventory.h"
#include "vulkan/vulkan_fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static gpu *open_navi21(void)
{
    gpu *device = nullptr;
#ifdef VULKORA_RADV_DRIVER
    setenv("VK_DRIVER_FILES", VULKORA_RADV_DRIVER, 1);
    setenv("VK_ICD_FILENAMES", VULKORA_RADV_DRIVER, 1);
    setenv("RADV_FORCE_FAMILY", "navi21", 1);
    setenv("VULKORA_VULKAN_STATISTICS", "1", 1);
    gpu_open(0, &device, &test_error);
#endif
    if (!device || !strstr(device->traits.info.name, "NAVI21")) {
        gpu_close(device);
        print_message("skipped, since no RADV driver here can stand in for navi21\n");
        skip();
    }
    return device;
}

static void test_no_plain_kernel_spills_registers(void **)
{
    gpu *device = open_navi21();
    buffer keys = {}, report = {};
    list_all_pipelines(device, (vulkan_options){.tier = VULKAN_TIER_PLAIN}, &keys);
    if (full_sweeps())
        list_all_pipelines(device, (vulkan_options){.f32 = true}, &keys);
    assert_ok(pipelines_compile(device, &keys, &test_error));
    const int64_t spills = pipelines_describe(device, &report);
    if (spills != 0 || full_sweeps())
        fputs(buffer_text(&report), stdout);
    print_message("compiled %zu pipelines\n", keys.size / sizeof(pipeline_key));
    buffer_free(&keys);
    buffer_free(&report);
    gpu_close(device);
    assert_int_equal(spills, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_no_plain_kernel_spills_registers)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
