/* The model's wiring, on the reference: against differences, and against transformers and PEFT. */
#include "base/numbers.h"
#include "formats/weights.h"
#include "model/model_cases.h"
#include "model/model_fixture.h"
#include "support/support.h"

static const backend_under_test reference = {.open = open_reference, .bound = BOUND_F32};

static void gradients_match_central_differences(void **)
{
    for (int index = 0; index < FIXTURE_COUNT; index++) {
        model_fixture *f = fixture_open(index);
        peft_adapter adapter;
        const adapter_request request = {.all_projections = true, .rank = 1, .alpha = 2};
        assert_ok(adapter_describe(&f->shape, &request, &adapter, &test_error));
        assert_ok(adapter_randomize(&adapter, 1, &test_error));
        f->problem.spec.adapter = &adapter;
        f->problem.spec.dropout = 0.2;
        fixture_use_examples(f, 2, 8, true);

        worst_tensor worst;
        assert_ok(
            gradient_check_differences(&f->problem, open_reference(nullptr), &worst, &test_error));
        assert_near(worst.error, 0, BOUND_DIFFERENCES);
        peft_free(&adapter);
        fixture_close(f);
    }
}

static void training_matches_peft(void **)
{
    check_training_against_peft(&reference);
}

static void logits_match_peft(void **)
{
    check_logits_against_peft(&reference);
}

static void the_plan_and_sharing_do_not_change_the_gradient(void **)
{
    check_gradients_against_reference(&(backend_under_test){.open = open_reference, .bound = 1e-6});
}

/* Backward stops at the lowest adapter, wherever that is. With B zero, the other adapters of the
 * full set change nothing, so each lone adapter must get the gradient that it gets among them. */
static void any_lone_projection_trains(void **)
{
    model_fixture *f = fixture_open(2);
    fixture_use_examples(f, 2, 12, true);
    peft_adapter all;
    gradient_result together;
    adapter_request request = {.all_projections = true, .rank = 256, .alpha = 16};
    assert_ok(adapter_describe(&f->shape, &request, &all, &test_error));
    f->problem.spec.adapter = &all;
    assert_ok(gradient_compute(&f->problem, open_reference(nullptr), &together, &test_error));

    for (size_t i = 0; i < all.module_count; i++) {
        peft_adapter lone;
        gradient_result alone, want = together;
        request = (adapter_request){&all.modules[i].path, 1, .rank = 256, .alpha = 16};
        assert_ok(adapter_describe(&f->shape, &request, &lone, &test_error));
        f->problem.spec.adapter = &lone;
        f->problem.plan.recomputed_layers = (int)i % 3;
        f->problem.plan.offload = i % 2;
        assert_ok(gradient_compute(&f->problem, open_reference(nullptr), &alone, &test_error));
        want.gradient.modules += i;
        want.gradient.module_count = 1;
        assert_true(want.gradient.modules[0].b[0] != 0);
        assert_near(gradient_compare(&alone, &want).error, 0, 1e-6);
        peft_free(&alone.gradient);
        peft_free(&lone);
    }
    peft_free(&together.gradient);
    peft_free(&all);
    fixture_close(f);
}

static void dropout_changes_the_gradient_but_not_an_evaluation(void **)
{
    model_fixture *f = fixture_open(1);
    const double plain_loss = fixture_expected(f, "losses")[0];
    f->problem.spec.dropout = 0.5;
    stepper steps = {.source = f->problem.source};
    assert_ok(model_open(&f->problem.spec, &f->problem.plan, open_reference(nullptr), &steps.net,
                         &test_error));
    assert_ok(model_write_adapter(steps.net, STATE_VALUES, &f->adapter, 0, &test_error));
    assert_ok(steps.source->reserve(steps.source, f->problem.plan.pass_rows, &test_error));
    step_outcome first, second;
    double evaluated;
    assert_ok(step_train(&steps, 0, nullptr, false, &first, &test_error));
    assert_ok(step_train(&steps, 1, nullptr, false, &second, &test_error));
    assert_ok(step_evaluate(steps.net, steps.source, &evaluated, &test_error));
    assert_true(first.loss != second.loss);
    assert_near(evaluated, plain_loss, 1e-5);
    model_close(steps.net);
    fixture_close(f);
}

static void nf4_equals_bitsandbytes(void **)
{
    safetensors *file;
    assert_ok(safetensors_open(FIXTURES "/models/nf4.safetensors", &file, &test_error));
    const stored_tensor *values = safetensors_find(file, "values");
    const stored_tensor *codes = safetensors_find(file, "codes");
    const stored_tensor *scales = safetensors_find(file, "scales");
    uint8_t my_codes[3200];
    uint16_t my_scales[100];
    float widened[100];
    assert_int_equal(scales->elements, COUNT_OF(my_scales));
    nf4_quantize(WEIGHT_BF16, values->data, values->elements, my_codes, my_scales, 2);
    floats_decode(WEIGHT_BF16, my_scales, COUNT_OF(my_scales), widened);
    assert_memory_equal(my_codes, codes->data, codes->bytes);
    assert_memory_equal(widened, scales->data, scales->bytes);
    safetensors_close(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_central_differences),
        cmocka_unit_test(training_matches_peft),
        cmocka_unit_test(logits_match_peft),
        cmocka_unit_test(the_plan_and_sharing_do_not_change_the_gradient),
        cmocka_unit_test(any_lone_projection_trains),
        cmocka_unit_test(dropout_changes_the_gradient_but_not_an_evaluation),
        cmocka_unit_test(nf4_equals_bitsandbytes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
