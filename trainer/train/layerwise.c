#include "train/layerwise.h"

#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"

#include <stdlib.h>

constexpr int PASS_ROWS = 512;
constexpr int HEAD_ROWS = 64;

/* Takes all rows through the layer that `net` holds. Only the last layer has a loss. */
static status run_rows(const layerwise_request *request, model *net, float *streams, double *loss,
                       error *err)
{
    batch_source *rows = request->rows;
    const size_t hidden = (size_t)store_architecture(request->weights)->hidden;
    int64_t targets = 0;
    TRY(model_begin_step(net, PASS_EVALUATE, err));
    for (int64_t step = 0; step < rows->steps_per_epoch; step++) {
        step_summary summary;
        TRY(rows->begin_step(rows, step, &summary, err));
        targets += summary.targets;
        for (const token_forest *pass; (pass = rows->next_pass(rows));) {
            if (interrupt_requested())
                return error_set(err, ERR_IO, "interrupted");
            TRY(model_add_layer_pass(net, pass, streams, err));
            streams += (size_t)pass->rows * hidden;
        }
    }
    step_result result;
    TRY(model_end_step(net, nullptr, err));
    TRY(model_wait(net, &result, err));
    *loss = result.loss / (double)targets;
    return OK;
}

static status run_layer(const layerwise_request *request, const pass_plan *plan, float *streams[2],
                        double *without, double *with, error *err)
{
    backend *device;
    model *net;
    TRY(request->open_device(request->context, &device, err));
    TRY(model_open(&(model_spec){request->weights, .adapter = request->adapter}, plan, device, &net,
                   err));
    /* Until it is written the adapter is zero, which leaves the base model. */
    status st = streams[1] ? run_rows(request, net, streams[1], without, err) : OK;
    if (st == OK && request->adapter)
        st = model_write_adapter(net, STATE_VALUES, request->adapter, 0, err);
    if (st == OK)
        st = run_rows(request, net, streams[0], with, err);
    model_close(net);
    return st;
}

status layerwise_score(const layerwise_request *request, double *without, double *with, error *err)
{
    const architecture *shape = store_architecture(request->weights);
    const int pass_rows =
        MAX(request->rows->longest_example, (int)MIN(request->rows->largest_step, PASS_ROWS));
    TRY(request->rows->reserve(request->rows, pass_rows, err));
    const bool twice = without && request->adapter;
    const size_t size = request->tokens * shape->hidden;
    float *memory = calloc(size, (twice ? 2 : 1) * sizeof *memory);
    if (!memory)
        return error_memory(err, "scoring the model");
    float *streams[2] = {memory, twice ? memory + size : nullptr};
    status st = OK;
    for (int layer = 0; st == OK && layer < shape->layer_count; layer++) {
        const pass_plan plan = {pass_rows, MIN(pass_rows, HEAD_ROWS), .one_layer = true,
                                .layer = layer};
        st = run_layer(request, &plan, streams, without, with, err);
        log_progress(false, "scoring: layer %d of %d", layer + 1, shape->layer_count);
    }
    if (st == OK && without && !twice)
        *without = *with;
    free(memory);
    return st;
}
