/* The best Vulkan device, under the validation layer with its synchronization checks. */
#ifndef VULKORA_TESTS_VULKAN_FIXTURE_H
#define VULKORA_TESTS_VULKAN_FIXTURE_H

#include "ops/op_cases.h"
#include "support/support.h"
#include "vulkan/engine.h"

/* A test that fails on any message of the layer. */
#define vulkan_test(function) cmocka_unit_test_teardown(function, fixture_end_test)
int fixture_end_test(void **state);
/* Counts the messages since the last call, which then fail no test. */
int fixture_take_messages(void);

/* For cmocka_run_group_tests. VULKORA_TESTS_MATCHING names the tests to run, with wildcards. */
void fixture_select_tests(void);
int fixture_start(void **state);
int fixture_stop(void **state);

/* These skip the running test where the device, or its tier, is missing. They fail it instead when
 * VULKORA_REQUIRE_COOPMAT is set. */
gpu *fixture_device(void);
void require_tier(vulkan_tier tier);

/* For backend_under_test. `settings` is an engine_settings; the reference is filled in. All such
 * back ends share one device, and so its pipelines. */
backend *open_engine(const void *settings);

/* With the design's bound for the settings' precision. */
backend_under_test engine_under_test(const engine_settings *settings);

#endif
