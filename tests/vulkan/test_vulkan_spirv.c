/* Kernels for cards that are not here. Each is specialized as that card would get it, and given to
 * spirv-val. The cards' limits are those that their drivers are reported to have. */
#include "base/file.h"
#include "base/numbers.h"
#include "vulkan/kernel_inventory.h"
#include "vulkan/vulkan_fixture.h"

#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

static gpu card(int least_subgroup, int most_subgroup, product_shape fragment, size_t shared_kib)
{
    return (gpu){.traits = {.info = {"a card", .tiers = {true, true, true}},
                            .binding_bytes = 2 * GIB,
                            .allocation_bytes = 2 * GIB,
                            .binding_alignment = 16,
                            .shared_bytes = shared_kib * 1024,
                            .thread_limit = 1024,
                            .subgroups_limit = 64,
                            .group_limit = 65535,
                            .subgroup = most_subgroup,
                            .least_subgroup = least_subgroup,
                            .most_subgroup = most_subgroup,
                            .f16.fragment = fragment,
                            .bf16.fragment = fragment}};
}

static gpu nvidia(void)
{
    gpu made = card(32, 32, (product_shape){16, 16, 16}, 48);
    made.traits.info.tiers[VULKAN_TIER_COOPMAT2] = true;
    made.traits.f16.block_units[0] = (product_shape){32, 16, 16};
    made.traits.f16.block_units[1] = (product_shape){32, 32, 16};
    made.traits.bf16 = made.traits.f16;
    made.traits.block_dimension_limit = 1024;
    return made;
}

static bool run_tool(const char *const arguments[])
{
    pid_t child;
    int outcome;
    assert_int_equal(posix_spawn(&child, arguments[0], nullptr, nullptr, (char *const *)arguments,
                                 (char *[]){nullptr}),
                     0);
    return waitpid(child, &outcome, 0) == child && WIFEXITED(outcome) && WEXITSTATUS(outcome) == 0;
}

static bool is_valid(const pipeline_key *key)
{
#if defined(VULKORA_SPIRV_VAL) && defined(VULKORA_SPIRV_OPT)
    const shader_binary *binary = shader_binary_for(key);
    if (!binary) {
        print_message("skipped, since this build lacks variant %d of %s\n", (int)key->variant,
                      key->kernel);
        skip();
        return false;
    }
    const char *path = scratch_path("kernel.spv");
    buffer values = {};
    for (int id = 0; id < CONSTANT_COUNT; id++)
        if (key->constants[id] != 0)
            buffer_format(&values, id == ID_DROPOUT ? "%d:true " : "%d:%u ", id,
                          key->constants[id]);
    assert_ok(file_write(path, binary->words, binary->bytes, &test_error));
    const bool valid =
        run_tool((const char *[]){VULKORA_SPIRV_OPT, "--set-spec-const-default-value", values.data,
                                  "--freeze-spec-const", "--fold-spec-const-op-composite", path,
                                  "-o", path, nullptr}) &&
        run_tool((const char *[]){VULKORA_SPIRV_VAL, "--target-env", "vulkan1.3", path, nullptr});
    if (!valid)
        print_error("variant %d of %s is not valid with %s\n", (int)key->variant, key->kernel,
                    values.data);
    buffer_free(&values);
    return valid;
#else
    (void)key, (void)run_tool;
    print_message("skipped, since spirv-val or spirv-opt is missing\n");
    skip();
    return false;
#endif
}

/* Validates the kernels of a variant: one of each source and shape or, in a full sweep, all. */
static void check_card(gpu device, vulkan_options options, shader_variant variant)
{
    static buffer keys, seen; /* a skipped test frees nothing */
    buffer_truncate(&keys, 0);
    buffer_truncate(&seen, 0);
    list_all_pipelines(&device, options, &keys);
    int checked = 0, invalid = 0;
    for (size_t at = 0; at < keys.size; at += sizeof(pipeline_key)) {
        const pipeline_key *key = (const pipeline_key *)(keys.data + at);
        pipeline_key kind = {.constants = {[ID_THREADS] = key->constants[ID_THREADS],
                                           [ID_TILE_N] = key->constants[ID_TILE_N]}};
        memcpy(kind.kernel, key->kernel, sizeof kind.kernel);
        const size_t before = seen.size;
        if (key->variant == variant)
            pipelines_list(&seen, full_sweeps() ? key : &kind);
        if (seen.size > before) {
            checked++;
            invalid += !is_valid(key);
        }
    }
    print_message("validated %d kernels\n", checked);
    assert_true(checked >= 5);
    assert_int_equal(invalid, 0);
}

static void test_coopmat2_kernels_for_nvidia_are_valid(void **)
{
    check_card(nvidia(), (vulkan_options){}, VARIANT_COOPMAT2);
}

static void test_bf16_kernels_for_nvidia_are_valid(void **)
{
    check_card(nvidia(), (vulkan_options){.bf16 = true}, VARIANT_COOPMAT2_BF16);
    check_card(nvidia(), (vulkan_options){.bf16 = true}, VARIANT_COOPMAT_BF16);
}

static void test_coopmat_kernels_for_each_vendor_are_valid(void **)
{
    const gpu cards[] = {nvidia(), card(32, 64, (product_shape){16, 16, 16}, 64), /* RDNA3, Mesa */
                         card(32, 64, (product_shape){16, 16, 16}, 32), /* RDNA3, Windows */
                         card(8, 32, (product_shape){8, 8, 16}, 32),    /* Arc Alchemist */
                         card(16, 32, (product_shape){8, 16, 16}, 48)}; /* Xe2 */
    for (size_t i = 0; i < COUNT_OF(cards); i++)
        check_card(cards[i], (vulkan_options){.tier = VULKAN_TIER_COOPMAT}, VARIANT_COOPMAT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_coopmat2_kernels_for_nvidia_are_valid),
        cmocka_unit_test(test_bf16_kernels_for_nvidia_are_valid),
        cmocka_unit_test(test_coopmat_kernels_for_each_vendor_are_valid),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
