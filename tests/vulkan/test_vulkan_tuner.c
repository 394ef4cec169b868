/* The tuner and its cache, on a program of one LoRA product. */
#include "base/file.h"
#include "vulkan/probe.h"
#include "vulkan/vulkan_fixture.h"

#include <stdlib.h>
#include <string.h>

static const problem lora_down = {OP_LORA_DOWN, MODE_FORWARD, .parts = 2, .rank = 16};

typedef struct {
    status outcome;
    choice chosen;
    int candidates;
    long checks; /* how many candidates were checked */
} tuning_result;

/* Spoils the `spoiled`th check, from 1, and counts the checks by the same countdown. */
static tuning_result tune(const problem *task, tuning_mode mode, long spoiled)
{
    gpu *device = fixture_device();
    device->fault = FAULT_KERNEL;
    device->fault_countdown = spoiled;
    backend *opened = open_engine(&(engine_settings){{.f32 = true}, .tuning = mode});
    const engine *self = (engine *)opened;
    program code = {.policy = opened->policy};
    probe_build(&self->target, task, &code);
    tuning_result result = {.outcome = opened->calls->prepare(opened, &code, &test_error)};
    result.chosen = self->choices.list[0];
    result.candidates = candidates_list(&self->target, task, (candidate[CANDIDATE_LIMIT]){});
    result.checks = spoiled - device->fault_countdown;
    backend_close(opened);
    program_free(&code);
    return result;
}

static void assert_same_kernel(tuning_result a, tuning_result b)
{
    assert_ok(a.outcome);
    assert_string_equal(candidate_describe(&a.chosen.kernel).text,
                        candidate_describe(&b.chosen.kernel).text);
    assert_int_equal(a.chosen.fill, b.chosen.fill);
}

static void use_new_cache(const char *name)
{
    setenv("VULKORA_CACHE", scratch_path(name), 1);
}

static void test_every_candidate_is_checked_and_timed_once(void **)
{
    use_new_cache("timed");
    const tuning_result first = tune(&lora_down, TUNE_BY_TIME, 0);
    assert_ok(first.outcome);
    assert_true(first.candidates > 1 && first.chosen.flops_rate > 0);
    assert_int_equal(first.checks, first.candidates);

    const tuning_result again = tune(&lora_down, TUNE_BY_TIME, 0);
    assert_int_equal(again.checks, 0);
    assert_same_kernel(again, first);
}

static void test_a_wrong_kernel_is_never_used(void **)
{
    use_new_cache("spoiled");
    const tuning_result first = tune(&lora_down, TUNE_NOT, 0),
                        tuned = tune(&lora_down, TUNE_AS_SUITS, 1);
    assert_ok(tuned.outcome);
    assert_string_not_equal(candidate_describe(&tuned.chosen.kernel).text,
                            candidate_describe(&first.chosen.kernel).text);
    assert_same_kernel(tune(&lora_down, TUNE_AS_SUITS, 0), tuned);
}

static void test_a_problem_without_a_right_kernel_is_an_error(void **)
{
    const problem narrow = {OP_LORA_DOWN, MODE_FORWARD, .parts = 1, .rank = 8};
    use_new_cache("hopeless");
    const tuning_result result = tune(&narrow, TUNE_AS_SUITS, 1);
    if (result.candidates > 1) {
        print_message(
            "skipped, since this device has several candidates and only one is spoiled\n");
        skip();
    }
    assert_refused(result.outcome, "no kernel for lora_down");
}

static void test_a_damaged_cache_is_made_again(void **)
{
    use_new_cache("damaged");
    const tuning_result first = tune(&lora_down, TUNE_AS_SUITS, 0);
    arena pool = {};
    char **names;
    size_t count;
    assert_ok(folder_list(scratch_path("damaged"), &pool, &names, &count, &test_error));
    assert_int_equal(count, 1);
    const char *entry = "{\"%s\": {\"kernel\": \"%s\", \"fill\": %d, \"flops\": 0}}";
    const problem_name key = problem_describe(&first.chosen.task);
    const char *contents[] = {
        "", "{\"lora_down", "[]", arena_format(&pool, entry, key.text, "plain 3x3x3, 7 threads", 0),
        arena_format(&pool, entry, key.text, candidate_describe(&first.chosen.kernel).text, -1)};
    for (size_t i = 0; i < sizeof contents / sizeof *contents; i++) {
        scratch_file(arena_format(&pool, "damaged/%s", names[0]), contents[i]);
        const tuning_result again = tune(&lora_down, TUNE_AS_SUITS, 0);
        assert_ok(again.outcome);
        assert_true(again.checks > 0);
    }
    assert_int_equal(tune(&lora_down, TUNE_AS_SUITS, 0).checks, 0);
    arena_free(&pool);
}

static void test_an_unwritable_cache_stops_nothing(void **)
{
    setenv("VULKORA_CACHE", scratch_file("a file", ""), 1);
    assert_ok(tune(&lora_down, TUNE_AS_SUITS, 0).outcome);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vulkan_test(test_every_candidate_is_checked_and_timed_once),
        vulkan_test(test_a_wrong_kernel_is_never_used),
        vulkan_test(test_a_problem_without_a_right_kernel_is_an_error),
        vulkan_test(test_a_damaged_cache_is_made_again),
        vulkan_test(test_an_unwritable_cache_stops_nothing),
    };
    fixture_select_tests();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
