#include "model/model.h"

#include "model/feed.h"
#include "model/parameters.h"

#include <math.h>
#include <stdlib.h>

struct model {
    model_spec spec;
    backend *device;
    graph *g;
    feeder feed;
    pass_kind step_kind;
};

static status load(model *self, const pass_plan *plan, error *err)
{
    TRY(graph_build(&self->spec, plan, self->device, &self->g, err));
    TRY(self->device->calls->prepare(self->device, &self->g->code, err));
    TRY(feeder_open(self->g, self->spec.weights, self->device, &self->feed, err));
    return parameters_load_frozen(self->g, self->spec.weights, self->device, err);
}

status model_open(const model_spec *spec, const pass_plan *plan, backend *device, model **out,
                  error *err)
{
    model *self = *out = calloc(1, sizeof *self);
    if (!self) {
        backend_close(device);
        return error_memory(err, "opening the model");
    }
    self->spec = *spec;
    self->device = device;
    const status st = load(self, plan, err);
    if (st != OK) {
        model_close(self);
        *out = nullptr;
    }
    return st;
}

void model_close(model *self)
{
    if (!self)
        return;
    backend_close(self->device);
    feeder_free(&self->feed);
    graph_free(self->g);
    free(self);
}

const graph *model_graph(const model *self)
{
    return self->g;
}

backend *model_backend(const model *self)
{
    return self->device;
}

status model_write_adapter(model *self, adapter_state state, const peft_adapter *adapter,
                           uint64_t seed, error *err)
{
    return parameters_write_adapter(self->g, self->device, state, adapter, seed, err);
}

status model_read_adapter(model *self, adapter_state state, peft_adapter *out, error *err)
{
    return parameters_read_adapter(self->g, self->device, state, self->spec.adapter, out, err);
}

static status run(model *self, op_range ops, error *err)
{
    return self->device->calls->run(self->device, ops, err);
}

status model_begin_step(model *self, pass_kind kind, error *err)
{
    self->step_kind = kind;
    TRY(run(self, self->g->clear_totals, err));
    return kind == PASS_TRAIN ? run(self, self->g->clear_gradient, err) : OK;
}

status model_add_pass(model *self, const token_forest *forest, double loss_scale,
                      uint64_t dropout_seed, error *err)
{
    const op_range ops = self->step_kind == PASS_TRAIN ? self->g->train : self->g->evaluate;
    int outputs;
    TRY(feed_forest(&self->feed, forest, loss_scale, dropout_seed, &outputs, err));
    program_resize(&self->g->code, ops, forest->rows, outputs);
    return run(self, ops, err);
}

status model_add_layer_pass(model *self, const token_forest *forest, float *stream, error *err)
{
    graph *g = self->g;
    const view rows = view_rows(g->inputs.embedded, 0, forest->rows);
    int outputs;
    TRY(feed_forest(&self->feed, forest, 1, 0, &outputs, err));
    if (g->first_layer > 0)
        TRY(backend_write_floats(self->device, rows, stream, err));
    program_resize(&g->code, g->evaluate, forest->rows, outputs);
    TRY(run(self, g->evaluate, err));
    return graph_has_head(g) ? OK : backend_read_floats(self->device, rows, stream, err);
}

status model_end_step(model *self, const update_rule *rule, error *err)
{
    graph *g = self->g;
    if (rule) {
        for (int i = g->update.first; i < g->update.end; i++)
            if (g->code.ops[i].kind == OP_UPDATE)
                g->code.ops[i].update.rule = *rule;
        TRY(run(self, g->update, err));
    }
    return self->device->calls->submit(self->device, g->totals, err);
}

status model_wait(model *self, step_result *out, error *err)
{
    double totals[TOTALS_LIMIT];
    TRY(self->device->calls->wait(self->device, totals, &out->repeat, err));
    out->loss = totals[TOTAL_LOSS];
    out->gradient_norm = sqrt(totals[TOTAL_NORM_SQUARED]);
    return OK;
}

status model_predict(model *self, const int32_t *tokens, int count, int position, int outputs,
                     float *logits, error *err)
{
    graph *g = self->g;
    TRY(feed_sequence(&self->feed, tokens, count, position, outputs, err));
    program_resize(&g->code, g->serve, count, outputs);
    TRY(run(self, g->serve, err));
    if (outputs == 0)
        return OK;
    const view wanted = view_columns(view_rows(g->logits, 0, outputs), 0, g->shape->vocabulary);
    return backend_read_floats(self->device, wanted, logits, err);
}
