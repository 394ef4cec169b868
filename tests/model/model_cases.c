#include "model/model_cases.h"

#include "model/model_fixture.h"
#include "ops/compare.h"
#include "support/support.h"

static void assert_within(const model_fixture *f, worst_tensor worst, double bound)
{
    if (!(worst.error <= bound))
        fail_msg("%s: %s is off by %.3g, beyond %g", f->name, worst.tensor, worst.error, bound);
}

static void check_peft_gradient(const backend_under_test *tested, model_fixture *f)
{
    gradient_result got, want = {.loss = fixture_expected(f, "losses")[0], .gradient = f->adapter};
    peft_module *modules = arena_alloc(&f->pool, f->adapter.module_count, sizeof *modules);
    for (size_t i = 0; i < f->adapter.module_count; i++) {
        modules[i] = f->adapter.modules[i];
        modules[i].a = fixture_expected(f, arena_format(&f->pool, "%s.lora_A", modules[i].path));
        modules[i].b = fixture_expected(f, arena_format(&f->pool, "%s.lora_B", modules[i].path));
    }
    want.gradient.modules = modules;
    assert_ok(gradient_compute(&f->problem, tested->open(tested->context), &got, &test_error));
    assert_within(f, gradient_compare(&got, &want), tested->bound);
    peft_free(&got.gradient);
}

static void check_peft_losses(const backend_under_test *tested, model_fixture *f)
{
    const float *want = fixture_expected(f, "losses");
    stepper steps = {.source = f->problem.source};
    assert_ok(model_open(&f->problem.spec, &f->problem.plan, tested->open(tested->context),
                         &steps.net, &test_error));
    assert_ok(model_write_adapter(steps.net, STATE_VALUES, &f->adapter, 0, &test_error));
    for (int step = 0; step < 10; step++) {
        const update_rule rule = {3e-3, 0.1, 1.0, 0.9, 0.999, 1e-8, step + 1};
        step_outcome outcome;
        if (step == 9) {
            assert_ok(step_evaluate(steps.net, steps.source, &outcome.loss, &test_error));
            assert_near(outcome.loss, want[step], tested->bound * want[step]);
        }
        assert_ok(step_train(&steps, step, &rule, step < 8, &outcome, &test_error));
        assert_near(outcome.loss, want[step], tested->bound * want[step]);
    }
    model_close(steps.net);
}

void check_training_against_peft(const backend_under_test *tested)
{
    for (int index = 0; index < FIXTURE_COUNT; index++) {
        model_fixture *f = fixture_open(index);
        check_peft_gradient(tested, f);
        check_peft_losses(tested, f);
        fixture_close(f);
    }
}

void check_gradients_against_reference(const backend_under_test *tested)
{
    static const pass_plan plans[FIXTURE_COUNT] = {
        {.pass_rows = 96, .head_rows = 32, .recomputed_layers = 2, .mlp_rows = 32, .offload = true},
        {.pass_rows = 70, .head_rows = 70, .recomputed_layers = 1},
        {.pass_rows = 135, .head_rows = 17, .recomputed_layers = 2, .mlp_rows = 50},
    };
    for (int index = 0; index < FIXTURE_COUNT; index++) {
        model_fixture *f = fixture_open(index);
        gradient_result want, got, again;
        f->problem.spec.dropout = 0.1 * index + 0.1;
        fixture_use_examples(f, FIXTURE_EXAMPLES, INT32_MAX, false);
        assert_ok(gradient_compute(&f->problem, open_reference(nullptr), &want, &test_error));

        fixture_use_examples(f, FIXTURE_EXAMPLES, INT32_MAX, true);
        f->problem.plan = plans[index];
        assert_ok(gradient_compute(&f->problem, tested->open(tested->context), &got, &test_error));
        assert_within(f, gradient_compare(&got, &want), tested->bound);
        if (index == 0 || full_sweeps()) {
            assert_ok(
                gradient_compute(&f->problem, tested->open(tested->context), &again, &test_error));
            assert_within(f, gradient_compare(&again, &got), 0);
            peft_free(&again.gradient);
        }
        peft_free(&got.gradient);
        peft_free(&want.gradient);
        fixture_close(f);
    }
}

void check_logits_against_peft(const backend_under_test *tested)
{
    for (int index = 0; index < FIXTURE_COUNT; index++) {
        model_fixture *f = fixture_open(index);
        const token_example *example = &f->examples[0];
        const size_t vocabulary = f->shape.vocabulary, count = example->length * vocabulary;
        const pass_plan plan = {.pass_rows = 16, .head_rows = 16, .cache_slots = example->length};
        model *net;
        assert_ok(
            model_open(&f->problem.spec, &plan, tested->open(tested->context), &net, &test_error));
        assert_ok(model_write_adapter(net, STATE_VALUES, &f->adapter, 0, &test_error));

        float *logits = arena_alloc(&f->pool, count, sizeof *logits);
        for (int done = 0, rows = 11; done < example->length; done += rows, rows = 1)
            assert_ok(model_predict(net, example->input_ids + done, rows, done, rows,
                                    logits + done * vocabulary, &test_error));
        assert_near(relative_error(logits, fixture_expected(f, "logits"), count), 0, tested->bound);
        model_close(net);
        fixture_close(f);
    }
}
