/* What the CPU back end promises beyond right numbers: the same bytes on any number of threads, and
 * no allocation once it runs. */
#include "base/numbers.h"
#include "infer/generator.h"
#include "kernels/allocation_count.h"
#include "kernels/cpu_backend.h"
#include "model/model_fixture.h"
#include "support/support.h"

#include <stdlib.h>

static const int thread_counts[] = {1, 2, 7};

static backend *open_cpu(cpu_mode mode, int threads, const char *set)
{
    /* Nor does folding change the results, so it varies with the threads. */
    const cpu_options options = {mode, threads, set, threads > 1 ? FOLD_ALWAYS : FOLD_NEVER};
    backend *opened;
    assert_ok(cpu_backend_open(&options, &opened, &test_error));
    return opened;
}

static void check_gradient_on_any_threads(const model_fixture *f, cpu_mode mode, const char *set)
{
    gradient_result results[COUNT_OF(thread_counts)];
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        assert_ok(gradient_compute(&f->problem, open_cpu(mode, thread_counts[i], set), &results[i],
                                   &test_error));
        assert_near(gradient_compare(&results[i], &results[0]).error, 0, 0);
    }
    for (size_t i = 0; i < COUNT_OF(results); i++)
        peft_free(&results[i].gradient);
}

/* The logits after a prompt of `length`, and after one token more. */
static const float *serve(model_fixture *f, int length, backend *device)
{
    const pass_plan plan = {.pass_rows = length, .head_rows = 1, .cache_slots = length + 1};
    const int vocabulary = f->shape.vocabulary;
    float *logits = arena_alloc(&f->pool, 2 * (size_t)vocabulary, sizeof *logits);
    int32_t *tokens = arena_alloc(&f->pool, length, sizeof *tokens);
    for (int i = 0; i < length; i++)
        tokens[i] = i * i % vocabulary;
    model *net;
    assert_ok(model_open(&f->problem.spec, &plan, device, &net, &test_error));
    assert_ok(model_write_adapter(net, STATE_VALUES, &f->adapter, 0, &test_error));
    assert_ok(model_predict(net, tokens, length, 0, 1, logits, &test_error));
    assert_ok(model_predict(net, tokens, 1, length, 1, logits + vocabulary, &test_error));
    model_close(net);
    return logits;
}

static void check_logits_on_any_threads(model_fixture *f, int length, const char *set)
{
    const float *first = serve(f, length, open_cpu(CPU_SERVE, 1, set));
    for (size_t i = 1; i < COUNT_OF(thread_counts); i++)
        assert_memory_equal(serve(f, length, open_cpu(CPU_SERVE, thread_counts[i], set)), first,
                            2 * sizeof *first * f->shape.vocabulary);
}

static void test_results_do_not_depend_on_the_thread_count(void **)
{
    const char *sets[INSTRUCTION_SET_LIMIT];
    for (int set = cpu_instruction_sets(sets) - 1; set >= 0; set--) {
        for (int index = 0; index < FIXTURE_COUNT; index++) {
            model_fixture *f = fixture_open(index);
            f->problem.spec.dropout = 0.1 * index;
            check_gradient_on_any_threads(f, CPU_TRAIN_MIXED, sets[set]);
            check_gradient_on_any_threads(f, CPU_TRAIN_F32, sets[set]);
            check_logits_on_any_threads(f, (const int[]){5, 29, 150}[index], sets[set]);
            fixture_close(f);
        }
    }
}

static void test_a_step_allocates_nothing(void **)
{
    for (size_t i = 0; i < COUNT_OF(thread_counts); i++) {
        model_fixture *f = fixture_open((int)i % FIXTURE_COUNT);
        f->problem.spec.dropout = 0.1;
        stepper steps = {.source = f->problem.source};
        const long at_start = allocation_count();
        assert_ok(model_open(&f->problem.spec, &f->problem.plan,
                             open_cpu(CPU_TRAIN_MIXED, thread_counts[i], nullptr), &steps.net,
                             &test_error));
        assert_ok(model_write_adapter(steps.net, STATE_VALUES, &f->adapter, 0, &test_error));
        assert_ok(steps.source->reserve(steps.source, f->problem.plan.pass_rows, &test_error));

        const long when_ready = allocation_count();
        assert_true(when_ready > at_start);
        for (int step = 0; step < 2; step++) {
            const update_rule rule = {1e-3, 0.1, 1.0, 0.9, 0.999, 1e-8, step + 1};
            step_outcome outcome;
            assert_ok(step_train(&steps, step, &rule, false, &outcome, &test_error));
            assert_ok(step_evaluate(steps.net, steps.source, &outcome.loss, &test_error));
        }
        assert_int_equal(allocation_count(), when_ready);
        model_close(steps.net);
        fixture_close(f);
    }
}

static void ignore_token([[maybe_unused]] void *context, [[maybe_unused]] int32_t token)
{
}

static void test_generating_allocates_nothing(void **)
{
    model_fixture *f = fixture_open(0);
    for (size_t i = 0; i < COUNT_OF(thread_counts); i++) {
        generator *speaker;
        assert_ok(generator_open(&f->problem.spec, 64,
                                 open_cpu(CPU_SERVE, thread_counts[i], nullptr), &speaker,
                                 &test_error));
        assert_ok(generator_set_adapter(speaker, &f->adapter, &test_error));
        const generation_request request = {.prompt = f->examples[0].input_ids,
                                            .prompt_length = 11,
                                            .max_tokens = 20,
                                            .settings = {0.8, 40, 0.9},
                                            .random = &(random_stream){.seed = 1},
                                            .stops = &(stop_tokens){.count = 0},
                                            .on_token = ignore_token};
        const long when_ready = allocation_count();
        generation_summary summary;
        assert_ok(generator_run(speaker, &request, &summary, &test_error));
        assert_int_equal(allocation_count(), when_ready);
        assert_int_equal(summary.new_tokens, 20);
        generator_close(speaker);
    }
    fixture_close(f);
}

static void test_the_environment_names_an_instruction_set(void **)
{
    setenv("VULKORA_INSTRUCTION_SET", "portable", 1);
    backend *opened = open_cpu(CPU_TRAIN_F32, 1, nullptr);
    assert_string_equal(opened->description, "CPU, 1 thread, portable kernels, f32");
    backend_close(opened);

    setenv("VULKORA_INSTRUCTION_SET", "mmx", 1);
    assert_refused(cpu_backend_open(&(cpu_options){}, &opened, &test_error),
                   "VULKORA_INSTRUCTION_SET is \"mmx\"");
    unsetenv("VULKORA_INSTRUCTION_SET");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_results_do_not_depend_on_the_thread_count),
        cmocka_unit_test(test_a_step_allocates_nothing),
        cmocka_unit_test(test_generating_allocates_nothing),
        cmocka_unit_test(test_the_environment_names_an_instruction_set),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
