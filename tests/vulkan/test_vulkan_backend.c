/* What the back end promises beyond right results: memory, counts, checkpoints and failures. */
#include "base/numbers.h"
#include "model/model_fixture.h"
#include "model/planner.h"
#include "reference/reference_backend.h"
#include "vulkan/vulkan_fixture.h"

#include <math.h>
#include <stdlib.h>

static const engine_settings mixed = {.options = {.tier = VULKAN_TIER_PLAIN, .device_memory = GIB}};

typedef struct {
    model_fixture *f;
    stepper steps;
    backend *device;
} trainer;

static trainer start_on(backend *device, model_fixture *f)
{
    trainer t = {f, {.source = f->problem.source}, device};
    assert_ok(model_open(&f->problem.spec, &f->problem.plan, device, &t.steps.net, &test_error));
    assert_ok(t.steps.source->reserve(t.steps.source, f->problem.plan.pass_rows, &test_error));
    assert_ok(model_write_adapter(t.steps.net, STATE_VALUES, &f->adapter, 0, &test_error));
    return t;
}

static trainer start(void)
{
    backend *device = open_engine(&mixed);
    return start_on(device, fixture_open(2));
}

static void finish(trainer *t)
{
    model_close(t->steps.net);
    fixture_close(t->f);
}

static status train(trainer *t, int step, bool look_ahead, step_outcome *out)
{
    const update_rule rule = {1e-3, 0, 1, 0.9, 0.999, 1e-8, step + 1};
    return step_train(&t->steps, step, &rule, look_ahead, out, &test_error);
}

static void assert_same_adapter(trainer *t, const peft_adapter *want)
{
    gradient_result got = {.loss = 1};
    assert_ok(model_read_adapter(t->steps.net, STATE_VALUES, &got.gradient, &test_error));
    assert_near(gradient_compare(&got, &(gradient_result){1, *want}).error, 0, 0);
    peft_free(&got.gradient);
}

static void test_the_plan_is_what_is_allocated(void **)
{
    engine_settings planning = mixed;
    planning.options.plan_only = true;
    backend *planner = open_engine(&planning);
    model_fixture *f = fixture_open(2);
    f->problem.plan.recomputed_layers = 2;
    f->problem.plan.offload = true;
    measured_plan plan;
    assert_ok(planner_measure(&f->problem.spec, &f->problem.plan, planner, &plan, &test_error));
    assert_int_equal(vulkan_read_counters(planner).device_bytes, 0);
    backend_close(planner);

    trainer t = start_on(open_engine(&mixed), f);
    assert_ok(train(&t, 0, false, &(step_outcome){}));
    assert_int_equal(vulkan_read_counters(t.device).device_bytes, plan.memory.device_bytes);
    assert_int_equal(vulkan_read_counters(t.device).host_bytes, plan.memory.host_bytes);
    finish(&t);
}

static void test_a_pass_runs_what_was_counted(void **)
{
    trainer t = start();
    assert_ok(train(&t, 0, false, &(step_outcome){}));
    const graph *g = model_graph(t.steps.net);
    const vulkan_counters before = vulkan_read_counters(t.device);
    assert_ok(t.device->calls->run(t.device, g->train, &test_error));
    const vulkan_counters after = vulkan_read_counters(t.device);

    vulkan_counters counted = {};
    assert_ok(vulkan_count_ops(t.device, &g->code, g->train, 0, &counted, &test_error));
    assert_int_equal(counted.dispatches, after.dispatches - before.dispatches);
    assert_int_equal(counted.barriers, after.barriers - before.barriers);
    assert_near(counted.flops, after.flops - before.flops, 1);
    assert_near(counted.bytes, after.bytes - before.bytes, 1);
    const int head_and_loss = 9;
    assert_in_range(counted.dispatches, 1, 30 * g->shape->layer_count + head_and_loss);
    assert_in_range(counted.barriers, 1, counted.dispatches - 2 * g->shape->layer_count);
    finish(&t);
}

static void test_a_step_waits_once_at_most(void **)
{
    trainer t = start();
    for (int step = 0; step < 2; step++)
        assert_ok(train(&t, step, true, &(step_outcome){}));
    const vulkan_counters before = vulkan_read_counters(t.device);
    for (int step = 2; step < 8; step++)
        assert_ok(train(&t, step, true, &(step_outcome){}));
    assert_in_range(vulkan_read_counters(t.device).host_waits - before.host_waits, 0, 6);
    assert_int_equal(vulkan_read_counters(t.device).repeats, before.repeats);
    finish(&t);
}

/* Scales far too small make the second step repeat, after the third has been queued. */
static void test_a_repeated_step_updates_once(void **)
{
    double losses[2][4];
    for (int upset = 0; upset < 2; upset++) {
        trainer t = start();
        engine *self = (engine *)t.device;
        const gpu_range scales = self->memory.scales;
        for (int step = 0; step < 4; step++) {
            const int64_t repeats = self->commands.counters.repeats;
            step_outcome outcome;
            if (upset && step == 1)
                queue_fill(&self->commands, range_part(scales, 4, scales.bytes - 4),
                           f32_bits(0x1p-12f));
            assert_ok(train(&t, step, true, &outcome));
            assert_true(step == 0 ||
                        (self->commands.counters.repeats > repeats) == (upset && step == 1));
            losses[upset][step] = outcome.loss;
        }
        finish(&t);
    }
    for (int step = 1; step < 4; step++)
        assert_near(losses[1][step], losses[0][step],
                    fabs(losses[0][step] - losses[0][step - 1]) / 20);
}

static void test_the_layer_notices_a_missing_barrier(void **)
{
    trainer t = start();
    assert_ok(train(&t, 0, false, &(step_outcome){}));
    engine *self = (engine *)t.device;
    recorder r = engine_recorder(self);
    const int first = model_graph(t.steps.net)->train.first;
    record_ops(&r, (op_range){first, first + 1});
    self->commands.pending_count = 0;
    print_message("a hazard must be reported now\n");
    record_ops(&r, (op_range){first + 1, first + 2});
    finish(&t);
    assert_true(fixture_take_messages() > 0);
}

static void copy_training_state(trainer *from, trainer *to)
{
    const adapter_state states[] = {STATE_VALUES, STATE_FIRST_MOMENT, STATE_SECOND_MOMENT};
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        peft_adapter values;
        assert_ok(model_read_adapter(from->steps.net, states[i], &values, &test_error));
        assert_ok(model_write_adapter(to->steps.net, states[i], &values, 0, &test_error));
        peft_free(&values);
    }
}

static void test_saved_state_brings_back_kernels_and_scales(void **)
{
    trainer first = start(), resumed = start();
    engine *self = (engine *)first.device;
    for (choice *c = self->choices.list; c < self->choices.list + self->choices.count; c++) {
        candidate candidates[CANDIDATE_LIMIT];
        const int count = candidates_list(&self->target, &c->task, candidates);
        if (c->task.kind == OP_LORA_DOWN)
            c->kernel = candidates[count - 1];
        c->fill = 77;
    }
    buffer saved = {}, again = {};
    assert_ok(train(&first, 0, false, &(step_outcome){}));
    assert_ok(first.device->calls->save_state(first.device, &saved, &test_error));
    assert_ok(resumed.device->calls->restore_state(resumed.device, "another's", 9, &test_error));
    assert_ok(
        resumed.device->calls->restore_state(resumed.device, saved.data, saved.size, &test_error));
    assert_ok(resumed.device->calls->save_state(resumed.device, &again, &test_error));
    assert_string_equal(again.data, saved.data);

    copy_training_state(&first, &resumed);
    peft_adapter want;
    assert_ok(train(&first, 1, false, &(step_outcome){}));
    assert_ok(train(&resumed, 1, false, &(step_outcome){}));
    assert_ok(model_read_adapter(first.steps.net, STATE_VALUES, &want, &test_error));
    assert_same_adapter(&resumed, &want);
    assert_int_equal(vulkan_read_counters(resumed.device).repeats, 0);
    peft_free(&want);
    buffer_free(&saved);
    buffer_free(&again);
    finish(&first);
    finish(&resumed);
}

/* 16-bit values saturate, which must not turn NaN or infinity into a number. */
static void test_values_that_are_not_finite_never_reach_the_adapter(void **)
{
    const float faults[] = {NAN, INFINITY};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        trainer t = start();
        step_outcome outcome;
        const view gain = model_graph(t.steps.net)->layers[0].mlp_norm;
        assert_ok(
            backend_write_floats(t.device, view_columns(gain, 3, 1), &faults[i], &test_error));
        assert_ok(train(&t, 0, false, &outcome));
        assert_false(isfinite(outcome.gradient_norm));
        assert_same_adapter(&t, &t.f->adapter);
        finish(&t);
    }
}

static status open_with_fault(const char *fault, backend **out)
{
    vulkan_options options = mixed.options;
    options.open_reference = reference_backend_open;
    fixture_device();
    setenv("VULKORA_VULKAN_FAULT", fault, 1);
    const status st = vulkan_backend_open(&options, out, &test_error);
    unsetenv("VULKORA_VULKAN_FAULT");
    return st;
}

static void test_a_lost_device_ends_in_a_message(void **)
{
    backend *device;
    assert_ok(open_with_fault("lost:8", &device));
    trainer t = start_on(device, fixture_open(2));
    int step = 0;
    while (step < 8 && train(&t, step, true, &(step_outcome){}) == OK)
        step++;
    assert_in_range(step, 1, 7);
    assert_refused(train(&t, step, true, &(step_outcome){}), "was lost while working");
    finish(&t);
}

/* The layer reports any object that is left behind. */
static void test_each_failed_allocation_ends_in_a_message(void **)
{
    fixture_device();
    model_fixture *f = fixture_open(2);
    for (int allocation = 1; allocation <= 3; allocation++) {
        char fault[32];
        backend *device;
        model *net;
        snprintf(fault, sizeof fault, "allocation:%d", allocation);
        assert_ok(open_with_fault(fault, &device));
        assert_refused(model_open(&f->problem.spec, &f->problem.plan, device, &net, &test_error),
                       "ran out of memory while allocating");
    }
    fixture_close(f);
}

static void test_what_cannot_be_done_is_refused(void **)
{
    backend *device;
    assert_refused(open_with_fault("crash", &device), "VULKORA_VULKAN_FAULT is 'crash'");
    assert_refused(vulkan_backend_open(&(vulkan_options){.device = 99}, &device, &test_error),
                   "no Vulkan device 99");
    assert_refused(vulkan_backend_open(&(vulkan_options){.f32 = true, .tier = VULKAN_TIER_COOPMAT},
                                       &device, &test_error),
                   "use kernel_tier: plain");
    if (!fixture_device()->traits.info.tiers[VULKAN_TIER_COOPMAT2])
        assert_refused(vulkan_backend_open(&(vulkan_options){.tier = VULKAN_TIER_COOPMAT2}, &device,
                                           &test_error),
                       "use kernel_tier: auto");
    if (!fixture_device()->traits.info.bf16)
        assert_refused(vulkan_backend_open(&(vulkan_options){.bf16 = true}, &device, &test_error),
                       "cannot multiply bf16");
}

static void test_ops_and_peaks_are_timed_on_the_device(void **)
{
    trainer t = start();
    assert_ok(train(&t, 0, false, &(step_outcome){}));
    const graph *g = model_graph(t.steps.net);
    double *seconds = arena_alloc(&t.f->pool, g->code.op_count, sizeof *seconds);
    assert_ok(t.device->calls->profile(t.device, g->train, seconds, &test_error));
    for (int i = 0; i < g->code.op_count; i++)
        assert_true(i >= g->train.first && i < g->train.end ? seconds[i] > 0 : seconds[i] == 0);
    finish(&t);

    for (vulkan_tier tier = VULKAN_TIER_AUTO; tier <= VULKAN_TIER_PLAIN; tier++) {
        backend *device = open_engine(&(engine_settings){.options = {.tier = tier}});
        vulkan_peaks peaks;
        assert_ok(vulkan_measure_peaks(device, &peaks, &test_error));
        assert_true(isnormal(peaks.matrix_flops) && isnormal(peaks.copy_bytes));
        backend_close(device);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vulkan_test(test_the_plan_is_what_is_allocated),
        vulkan_test(test_a_pass_runs_what_was_counted),
        vulkan_test(test_a_step_waits_once_at_most),
        vulkan_test(test_a_repeated_step_updates_once),
        vulkan_test(test_the_layer_notices_a_missing_barrier),
        vulkan_test(test_saved_state_brings_back_kernels_and_scales),
        vulkan_test(test_values_that_are_not_finite_never_reach_the_adapter),
        vulkan_test(test_a_lost_device_ends_in_a_message),
        vulkan_test(test_each_failed_allocation_ends_in_a_message),
        vulkan_test(test_what_cannot_be_done_is_refused),
        vulkan_test(test_ops_and_peaks_are_timed_on_the_device),
    };
    fixture_select_tests();
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
