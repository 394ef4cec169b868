/* Every kernel that the tuner could choose. On lavapipe, ctest runs this at each subgroup size. */
#include "vulkan/kernel_inventory.h"
#include "vulkan/probe.h"
#include "vulkan/vulkan_fixture.h"

#include <stdlib.h>

static int count_wrong_candidates(const engine *parent, const problem *task, double bound)
{
    candidate candidates[CANDIDATE_LIMIT];
    const int count = candidates_list(&parent->target, task, candidates);
    int wrong = 0;
    probe *check;
    assert_true(count > 0);
    assert_ok(probe_open(parent, task, &check, &test_error));
    for (int i = 0; i < count; i++) {
        double worst;
        assert_ok(probe_check(check, &candidates[i], &worst, &test_error));
        print_message("%s: %s: off by %.1e\n", problem_describe(task).text,
                      candidate_describe(&candidates[i]).text, worst);
        wrong += !(worst <= bound);
    }
    probe_close(check);
    return wrong;
}

static void check_candidates(engine_settings settings)
{
    if (!full_sweeps()) {
        print_message("skipped, since compiling every candidate takes long; set VULKORA_FULL=1\n");
        skip();
    }
    const backend_under_test tested = engine_under_test(&settings);
    backend *parent = open_engine(&settings);
    int wrong = 0;
    const bool software = fixture_device()->traits.info.type == VULKAN_SOFTWARE;
    for (size_t i = 0; i < (software ? FIRST_OF_EACH_KERNEL : sample_problem_count); i++)
        wrong += count_wrong_candidates((engine *)parent, &sample_problems[i], tested.bound);
    backend_close(parent);
    assert_int_equal(wrong, 0);
}

static void test_each_plain_candidate_is_right(void **)
{
    check_candidates((engine_settings){.options = {.tier = VULKAN_TIER_PLAIN}});
}

static void test_each_coopmat_candidate_is_right(void **)
{
    if (getenv("LP_NATIVE_VECTOR_WIDTH") &&
        !fixture_device()->traits.info.tiers[VULKAN_TIER_COOPMAT]) {
        print_message("skipped, since lavapipe has matrices only for subgroups of 8\n");
        skip();
    }
    check_candidates((engine_settings){.options = {.tier = VULKAN_TIER_COOPMAT}});
}

static void test_each_coopmat2_candidate_is_right(void **)
{
    check_candidates((engine_settings){.options = {.tier = VULKAN_TIER_COOPMAT2}});
}

/* The range cases use every kernel that talks within a subgroup. */
static void test_ops_are_right_at_this_subgroup_size(void **)
{
    print_message("subgroups of %d\n", fixture_device()->traits.subgroup);
    const engine_settings settings = {.tuning = TUNE_NOT};
    const backend_under_test tested = engine_under_test(&settings);
    for (case_family family = 0; family < CASE_FAMILY_COUNT; family++)
        if (full_sweeps() || family == CASES_RANGE || family == CASES_STEP)
            check_ops(&tested, family);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vulkan_test(test_ops_are_right_at_this_subgroup_size),
        vulkan_test(test_each_plain_candidate_is_right),
        vulkan_test(test_each_coopmat_candidate_is_right),
        vulkan_test(test_each_coopmat2_candidate_is_right),
    };
    fixture_select_tests();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
