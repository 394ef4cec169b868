#include "vulkan/vulkan_fixture.h"

#include "reference/reference_backend.h"
#include "train/gradcheck.h"
#include "vulkan/instance.h"

#include <stdlib.h>

static gpu *shared_device;
static error absence;
static int messages_seen;

void fixture_select_tests(void)
{
    const char *pattern = getenv("VULKORA_TESTS_MATCHING");
    if (pattern)
        cmocka_set_test_filter(pattern);
}

int fixture_start(void **)
{
#ifdef VULKORA_LAYER_FOLDER
    setenv("VK_LAYER_PATH", VULKORA_LAYER_FOLDER, 0);
#endif
    setenv("VK_LAYER_VALIDATE_SYNC", "1", 1);
    setenv("VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "1",
           1); /* or dispatches are not checked */
    instance_validate();
    gpu_open(0, &shared_device, &absence);
    return 0;
}

int fixture_take_messages(void)
{
    const int fresh = instance_validation_messages() - messages_seen;
    messages_seen += fresh;
    return fresh;
}

int fixture_end_test(void **)
{
    const int fresh = fixture_take_messages();
    if (fresh > 0)
        print_error("the validation layer gave %d messages\n", fresh);
    return fresh > 0 ? -1 : 0;
}

int fixture_stop(void **state)
{
    gpu_close(shared_device);
    return fixture_end_test(state);
}

static void skip_or_fail(const char *reason)
{
    const char *required = getenv("VULKORA_REQUIRE_COOPMAT");
    if (required && *required && *required != '0')
        fail_msg("VULKORA_REQUIRE_COOPMAT is set, but %s", reason);
    print_message("skipped, since %s\n", reason);
    skip();
}

gpu *fixture_device(void)
{
    if (!shared_device) {
        print_message("%s\n", absence.message);
        skip_or_fail("no Vulkan device opens under the validation layer");
    }
    return shared_device;
}

void require_tier(vulkan_tier tier)
{
    if (fixture_device()->traits.info.tiers[tier])
        return;
    if (tier == VULKAN_TIER_COOPMAT)
        skip_or_fail("the device or this build lacks the coopmat tier");
    print_message("skipped, since the device or this build lacks the %s tier\n",
                  vulkan_tier_name(tier));
    skip();
}

backend *open_engine(const void *settings)
{
    engine_settings complete = *(const engine_settings *)settings;
    complete.options.open_reference = reference_backend_open;
    engine *opened;
    assert_ok(engine_open(fixture_device(), &complete, &opened, &test_error));
    return &opened->base;
}

backend_under_test engine_under_test(const engine_settings *settings)
{
    if (!settings->rehearses) {
        require_tier(settings->options.tier);
    } else if (!fixture_device()->traits.can_rehearse ||
               fixture_device()->traits.info.type != VULKAN_SOFTWARE) {
        print_message("skipped, since only lavapipe rehearses the coopmat2 kernels\n");
        skip();
    }
    return (backend_under_test){open_engine, settings,
                                settings->options.f32 ? BOUND_F32 : BOUND_MIXED, false};
}
