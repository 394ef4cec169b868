/* The op list itself: placement, resizing, validation, and the cases that back ends are held to. */
#include "base/numbers.h"
#include "base/random.h"
#include "formats/weights.h"
#include "ops/compare.h"
#include "ops/cost.h"
#include "ops/op_cases.h"
#include "ops/placement.h"
#include "reference/reference_backend.h"
#include "support/support.h"

static const precision_policy f32_policy = {TYPE_F32, TYPE_F32, TYPE_F32, TYPE_F32};

static void add_clear(program *code, view x)
{
    program_add(code, (op){.kind = OP_CLEAR, .clear = {x}});
}

static void live_tensors_never_overlap(void **)
{
    constexpr int TENSORS = 60;
    constexpr int OPS = 200;
    constexpr int BLOCK_LIMIT = 16384;
    for (uint64_t seed = 0; seed < 20; seed++) {
        random_stream random = {.seed = seed};
        program code = {.policy = f32_policy};
        int first[TENSORS + 1] = {}, last[TENSORS + 1] = {};
        for (int t = 1; t <= TENSORS; t++) {
            const tensor_class lifetime = t % 9 == 0   ? TENSOR_PERSISTENT
                                          : t % 7 == 0 ? TENSOR_OFFLOADED
                                                       : TENSOR_TEMPORARY;
            program_tensor(&code, "t", lifetime, TYPE_F32,
                           fixed_rows(1 + (int)random_below(&random, 600)), 8);
            first[t] = lifetime == TENSOR_PERSISTENT ? 0 : (int)random_below(&random, OPS - 40);
            last[t] =
                lifetime == TENSOR_PERSISTENT ? OPS : first[t] + (int)random_below(&random, 40);
        }
        for (int time = 0; time <= OPS; time++)
            for (int t = 1; t <= TENSORS; t++)
                if (time == first[t] || time == last[t])
                    add_clear(&code, code.tensors[t].whole);

        placement layout;
        assert_ok(placement_plan(&code, 64, BLOCK_LIMIT, &layout, &test_error));
        size_t unshared = 0;
        for (int a = 1; a <= TENSORS; a++) {
            const tensor_place place = layout.places[a];
            const size_t end = place.offset + tensor_bytes(&code.tensors[a]);
            const memory_block *block = &layout.blocks[place.block];
            unshared += tensor_bytes(&code.tensors[a]);
            assert_true(place.offset % 64 == 0 && end <= block->bytes);
            assert_true(block->offloaded == (code.tensors[a].lifetime == TENSOR_OFFLOADED));
            for (int b = 1; b <= TENSORS; b++)
                if (a != b && first[a] < last[b] && first[b] < last[a] &&
                    layout.places[b].block == place.block)
                    assert_false(layout.places[b].offset >= place.offset &&
                                 layout.places[b].offset < end);
        }
        assert_true(layout.device_bytes + layout.offloaded_bytes < unshared * 3 / 4);
        placement_free(&layout);
        program_free(&code);
    }
}

static void chunks_shrink_with_the_pass(void **)
{
    program code = {.policy = f32_policy};
    const view x =
        program_tensor(&code, "x", TENSOR_TEMPORARY, TYPE_F32, (row_range){ROWS_OUTPUTS, 0, 30}, 8);
    for (int first = 0; first < 30; first += 10)
        add_clear(&code, view_rows(x, first, 10));
    program_resize(&code, program_since(&code, 0), 100, 14);
    assert_int_equal(op_rows(&code.ops[0]), 10);
    assert_int_equal(op_rows(&code.ops[1]), 4);
    assert_int_equal(op_rows(&code.ops[2]), 0);
    program_free(&code);
}

static void a_wrong_shape_is_refused(void **)
{
    program code = {.policy = f32_policy};
    const view x = program_tensor(&code, "x", TENSOR_TEMPORARY, TYPE_F32, fixed_rows(4), 16);
    program_add(&code, (op){.kind = OP_GATHER, .gather = {.x = x, .y = view_columns(x, 0, 8)}});
    assert_refused(program_validate(&code, &test_error), "gather");
    program_free(&code);
}

static void a_product_costs_its_weights_bytes(void **)
{
    for (weight_format format = 0; format < WEIGHT_FORMAT_COUNT; format++) {
        weight_shape shape = {format, WEIGHT_BF16, 24, .cols = 256};
        if (format >= WEIGHT_BLOCKS)
            shape = (weight_shape){WEIGHT_BLOCKS, .rows = 24, .cols = 256,
                                   .runs = {{WEIGHT_Q6_K, 8}, {MAX(format, WEIGHT_Q8_0), 16}}};
        program code = {.policy = f32_policy};
        const view x = program_tensor(&code, "x", TENSOR_TEMPORARY, TYPE_F32, fixed_rows(1), 256);
        const view y = program_tensor(&code, "y", TENSOR_TEMPORARY, TYPE_F32, fixed_rows(1), 24);
        const op product = {OP_LINEAR, .linear = {program_weight(&code, shape), .x = x, .y = y}};
        const size_t weights = weight_data_bytes(shape) + weight_scale_bytes(shape);
        assert_near(op_cost_of(&code, &product, 1).bytes, (double)weights + 4 * (256 + 24), 0);
        program_free(&code);
    }
}

static void comparisons_fail_on_nan(void **)
{
    const float want[] = {3, 4}, zero[] = {0, 0};
    assert_near(relative_error((float[]){3, 4.5f}, want, 2), 0.1, 1e-12);
    assert_false(relative_error((float[]){3, NAN}, want, 2) <= 1e9);
    assert_false(relative_error(want, zero, 2) <= 1e9);
}

static backend *open_reference([[maybe_unused]] const void *context)
{
    backend *device;
    assert_ok(reference_backend_open(&device, &test_error));
    return device;
}

static void every_case_is_valid_and_finite(void **)
{
    for (int serving = 0; serving < 2; serving++)
        for (case_family family = 0; family < CASE_FAMILY_COUNT; family++)
            check_ops(&(backend_under_test){.open = open_reference, .serving = serving}, family);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_tensors_never_overlap),
        cmocka_unit_test(chunks_shrink_with_the_pass),
        cmocka_unit_test(a_wrong_shape_is_refused),
        cmocka_unit_test(a_product_costs_its_weights_bytes),
        cmocka_unit_test(comparisons_fail_on_nan),
        cmocka_unit_test(every_case_is_valid_and_finite),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
