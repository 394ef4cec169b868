#include "train/gradcheck.h"

#include "base/random.h"
#include "ops/compare.h"

#include <stdio.h>

status adapter_randomize(peft_adapter *adapter, uint64_t seed, error *err)
{
    random_stream random = {.seed = seed};
    for (size_t i = 0; i < adapter->module_count; i++) {
        peft_module *module = (peft_module *)&adapter->modules[i];
        const size_t a_count = module->rank * module->in, b_count = module->out * module->rank;
        float *values = arena_alloc(&adapter->pool, a_count + b_count, sizeof *values);
        if (!values)
            return error_memory(err, "making an adapter");
        /* The adapter then adds about a tenth of its input's size, as a trained one might. */
        const double a_size = 1 / sqrt((double)module->in);
        const double b_size = 0.1 / module->scale / sqrt((double)module->rank);
        for (size_t n = 0; n < a_count + b_count; n++)
            values[n] = (float)(random_normal(&random) * (n < a_count ? a_size : b_size));
        module->a = values;
        module->b = values + a_count;
    }
    return OK;
}

/* Leaves the gradient on the device. The caller closes the model whatever the status. */
static status make_gradient(const gradient_problem *problem, backend *device, stepper *steps,
                            double *loss, error *err)
{
    *steps = (stepper){.source = problem->source};
    TRY(model_open(&problem->spec, &problem->plan, device, &steps->net, err));
    TRY(model_write_adapter(steps->net, STATE_VALUES, problem->spec.adapter, 0, err));
    TRY(problem->source->reserve(problem->source, problem->plan.pass_rows, err));
    step_outcome outcome;
    TRY(step_train(steps, 0, nullptr, false, &outcome, err));
    *loss = outcome.loss;
    return OK;
}

status gradient_compute(const gradient_problem *problem, backend *device, gradient_result *out,
                        error *err)
{
    *out = (gradient_result){};
    stepper steps;
    status st = make_gradient(problem, device, &steps, &out->loss, err);
    if (st == OK)
        st = model_read_adapter(steps.net, STATE_GRADIENT, &out->gradient, err);
    model_close(steps.net);
    return st;
}

static void note_error(worst_tensor *worst, double value, const char *path, const char *suffix)
{
    if (isnan(worst->error) || value < worst->error)
        return;
    worst->error = value;
    snprintf(worst->tensor, sizeof worst->tensor, "%s%s", path, suffix);
}

worst_tensor gradient_compare(const gradient_result *got, const gradient_result *want)
{
    worst_tensor worst = {};
    note_error(&worst, fabs(got->loss / want->loss - 1), "the loss", "");
    for (size_t i = 0; i < want->gradient.module_count; i++) {
        const peft_module *mine = &got->gradient.modules[i], *right = &want->gradient.modules[i];
        note_error(&worst, relative_error(mine->a, right->a, right->rank * right->in), right->path,
                   ".lora_A");
        note_error(&worst, relative_error(mine->b, right->b, right->out * right->rank), right->path,
                   ".lora_B");
    }
    return worst;
}

/* The slope of the loss along one value, by central differences. */
static status measure_slope(stepper *steps, view element, double *slope, error *err)
{
    const double nudge = 1e-5;
    backend *device = model_backend(steps->net);
    double value, losses[2];
    TRY(device->calls->read(device, element, &value, err));
    for (int side = 0; side < 2; side++) {
        step_outcome outcome;
        TRY(device->calls->write(device, element, &(double){value + (side ? nudge : -nudge)}, err));
        TRY(step_train(steps, 0, nullptr, false, &outcome, err));
        losses[side] = outcome.loss;
    }
    *slope = (losses[1] - losses[0]) / (2 * nudge);
    return device->calls->write(device, element, &value, err);
}

/* Only the first `rows` and `cols` of `values` are not padding. */
static status check_matrix(stepper *steps, view values, size_t rows, size_t cols,
                           const float *gradient, double *result, error *err)
{
    double difference = 0, size = 0;
    for (size_t i = 0; i < rows * cols; i++) {
        const view element =
            view_columns(view_rows(values, (int)(i / cols), 1), (int)(i % cols), 1);
        double slope;
        TRY(measure_slope(steps, element, &slope, err));
        difference += (gradient[i] - slope) * (gradient[i] - slope);
        size += slope * slope;
    }
    *result = sqrt(difference / size);
    return OK;
}

static status check_matmul(stepper *steps, const matmul_tensors *matmul,
                           const peft_module *const *gradients, worst_tensor *worst, error *err)
{
    const lora_group *lora = &matmul->lora;
    for (int part = 0; part < lora->count; part++) {
        const peft_module *module = gradients[matmul->adapted[part]];
        const view a = view_rows(lora->a, part * lora->rank, lora->rank);
        const view b = view_rows(lora->b, lora_first_b_row(lora, part), lora->parts[part].cols);
        double result;
        TRY(check_matrix(steps, a, module->rank, module->in, module->a, &result, err));
        note_error(worst, result, module->path, ".lora_A");
        TRY(check_matrix(steps, b, module->out, module->rank, module->b, &result, err));
        note_error(worst, result, module->path, ".lora_B");
    }
    return OK;
}

static status check_layers(stepper *steps, const peft_adapter *gradient, worst_tensor *worst,
                           error *err)
{
    const graph *g = model_graph(steps->net);
    adapter_map map;
    TRY(adapter_bind(g->shape, gradient, &map, err));
    for (int layer = 0; layer < g->shape->layer_count; layer++)
        for (int kind = 0; kind < MATMUL_COUNT; kind++)
            TRY(check_matmul(steps, &g->layers[layer].matmuls[kind], map.modules[layer], worst,
                             err));
    return OK;
}

status gradient_check_differences(const gradient_problem *problem, backend *reference,
                                  worst_tensor *out, error *err)
{
    *out = (worst_tensor){};
    stepper steps;
    peft_adapter gradient = {};
    double loss;
    status st = make_gradient(problem, reference, &steps, &loss, err);
    if (st == OK)
        st = model_read_adapter(steps.net, STATE_GRADIENT, &gradient, err);
    if (st == OK)
        st = check_layers(&steps, &gradient, out, err);
    peft_free(&gradient);
    model_close(steps.net);
    return st;
}
