/* Every op of the fast CPU back end against the reference, on each instruction set and mode. */
#include "base/numbers.h"
#include "kernels/cpu_backend.h"
#include "ops/op_cases.h"
#include "support/support.h"

#include <stdlib.h>

static backend *open_cpu(const void *options)
{
    backend *opened;
    assert_ok(cpu_backend_open(options, &opened, &test_error));
    return opened;
}

static void check_set(const char *name)
{
    const char *names[INSTRUCTION_SET_LIMIT];
    int index = cpu_instruction_sets(names) - 1;
    while (index >= 0 && strcmp(names[index], name) != 0)
        index--;
    if (index < 0) {
        print_message("this processor cannot run the %s kernels\n", name);
        skip();
    }
    const double bounds[] = {[CPU_TRAIN_MIXED] = 1e-3, [CPU_TRAIN_F32] = 1e-4, [CPU_SERVE] = 2e-2};
    for (cpu_mode mode = 0; mode < COUNT_OF(bounds); mode++) {
        const cpu_options options = {.mode = mode, .threads = 3, .instruction_set = name};
        const backend_under_test tested = {open_cpu, &options, bounds[mode], mode == CPU_SERVE};
        for (case_family family = 0; family < CASE_FAMILY_COUNT; family++)
            check_ops(&tested, family);
    }
}

static void test_avx512_matches_the_reference(void **state)
{
    (void)state;
    check_set("avx512");
}

static void test_avx2_matches_the_reference(void **state)
{
    (void)state;
    check_set("avx2");
}

static void test_portable_matches_the_reference(void **state)
{
    (void)state;
    check_set("portable");
}

static void test_the_environment_names_an_instruction_set(void **state)
{
    (void)state;
    setenv("VULKORA_INSTRUCTION_SET", "portable", 1);
    backend *opened = open_cpu(&(cpu_options){.threads = 1});
    assert_string_equal(opened->description, "CPU, 1 thread, portable kernels");
    backend_close(opened);

    setenv("VULKORA_INSTRUCTION_SET", "mmx", 1);
    assert_refused(cpu_backend_open(&(cpu_options){0}, &opened, &test_error),
                   "VULKORA_INSTRUCTION_SET is \"mmx\"");
    unsetenv("VULKORA_INSTRUCTION_SET");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_avx512_matches_the_reference),
        cmocka_unit_test(test_avx2_matches_the_reference),
        cmocka_unit_test(test_portable_matches_the_reference),
        cmocka_unit_test(test_the_environment_names_an_instruction_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
