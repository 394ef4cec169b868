#include "app/job.h"

#include "app/starting_adapter.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/random.h"

#include <stdlib.h>

constexpr int INVENTED_TOKEN_LIMIT = 1 << 26;

status job_open(const char *path, const arguments *given, job **out, error *err)
{
    job *self = *out = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "reading the config");
    self->started = time(nullptr);
    TRY(config_load(path, given->override_count, given->overrides, &self->config, err));
    return device_choose(&self->config, &self->choice, err);
}

void job_unload(job *self)
{
    if (self->net)
        model_close(self->net);
    else
        backend_close(self->device);
    self->net = nullptr;
    self->device = nullptr;
}

void job_close(job *self)
{
    if (!self)
        return;
    job_unload(self);
    weight_store_close(self->weights);
    dataset_close(self->data);
    model_source_close(&self->source);
    peft_free(&self->adapter);
    config_free(&self->config);
    free(self);
}

status job_describe_adapter(job *self, error *err)
{
    TRY(starting_adapter(&self->config, &self->shape, &self->adapter, err));
    self->adapter.base_model = model_source_name(&self->source);
    self->adapter.revision = self->config.revision_of_model;
    return OK;
}

status job_read_model(job *self, error *err)
{
    const char *name = self->config.base_model;
    if (path_is_file(name) && path_has_suffix(name, ".json")) {
        TRY(architecture_read(name, &self->shape, err));
        return job_describe_adapter(self, err);
    }
    TRY(model_source_open(name, self->config.revision_of_model, &self->source, &self->shape, err));
    return job_describe_adapter(self, err);
}

bool job_has_model_files(const job *self)
{
    return *self->source.place.path.text;
}

static status require_folder(const job *self, error *err)
{
    if (job_has_model_files(self))
        return OK;
    return error_set(err, ERR_INPUT, "base_model: %s is a file; name the model's folder",
                     self->config.base_model);
}

status job_prepare_data(job *self, bool skip_bad_rows, error *err)
{
    TRY(require_folder(self, err));
    return job_prepare_data_for(self, model_source_files(&self->source), skip_bad_rows, err);
}

status job_prepare_data_for(job *self, model_files files, bool skip_bad_rows, error *err)
{
    const dataset_request request = {.settings = &self->config.data,
                                     .model = files,
                                     .vocabulary_size = self->shape.vocabulary,
                                     .context_limit = self->shape.context_limit,
                                     .seed = self->config.seed,
                                     .threads = self->choice.threads,
                                     .now = self->started,
                                     .skip_bad_rows = skip_bad_rows};
    return dataset_prepare(&request, &self->data, err);
}

status job_invent_data(job *self, error *err)
{
    const data_settings *settings = &self->config.data;
    const size_t length = (size_t)settings->sequence_len;
    const size_t count = (size_t)settings->micro_batch_size * settings->gradient_accumulation_steps;
    if (count * length > INVENTED_TOKEN_LIMIT)
        return error_set(err, ERR_INPUT,
                         "a step of %zu examples of %zu tokens is beyond the limit of %d tokens; "
                         "lower gradient_accumulation_steps",
                         count, length, INVENTED_TOKEN_LIMIT);
    arena pool = {};
    token_example *examples = arena_alloc(&pool, count, sizeof *examples);
    int32_t *tokens = arena_alloc(&pool, count * length, sizeof *tokens);
    status st = examples && tokens ? OK : error_memory(err, "making random examples");
    random_stream random = {.seed = self->config.seed};
    for (size_t i = 0; st == OK && i < count * length; i++)
        tokens[i] = (int32_t)random_below(&random, (uint64_t)self->shape.vocabulary);
    for (size_t i = 0; st == OK && i < count; i++)
        examples[i] = (token_example){(int)length, tokens + i * length, tokens + i * length};
    const dataset_request request = {.settings = settings,
                                     .vocabulary_size = self->shape.vocabulary};
    if (st == OK)
        st = dataset_from_tokens(&request, examples, count, &self->data, err);
    arena_free(&pool);
    return st;
}

base_rounding job_rounding(const job *self)
{
    return self->config.adapter == CONFIG_QLORA ? BASE_NF4
           : self->config.load_in_8bit          ? BASE_8_BIT
                                                : BASE_AS_STORED;
}

static void note_unused_rounding(const job *self)
{
    const train_config *config = &self->config;
    const bool asks_for_nf4 = config->load_in_4bit && (config_is_set(config, "adapter") ||
                                                       config_is_set(config, "load_in_4bit"));
    if (self->source.file && (asks_for_nf4 || config->load_in_8bit))
        log_note("A GGUF's weights are used as they are, so %s does not change them",
                 asks_for_nf4 ? "adapter: qlora" : "load_in_8bit");
    else if (self->shape.saved_as_nf4 && !config->load_in_4bit)
        log_note("The base model is saved as NF4, and is used as that");
}

status job_open_weights(job *self, weights_choice choice, error *err)
{
    if (choice == WEIGHTS_REAL) {
        TRY(require_folder(self, err));
        TRY(hub_model_fetch_weights(&self->source.place, err));
    }
    const store_options options = {choice == WEIGHTS_REAL || self->source.file ? &self->source
                                                                               : nullptr,
                                   job_rounding(self), self->choice.threads};
    TRY(weight_store_open(&self->shape, &options, &self->weights, err));
    note_unused_rounding(self);
    self->spec = (model_spec){.weights = self->weights,
                              .adapter = &self->adapter,
                              .dropout = self->config.lora_dropout,
                              .moments = self->config.optimizer == CONFIG_ADAMW};
    return OK;
}

static pass_demand demand_of(dataset *data)
{
    const batch_source *training = dataset_batches(data, SET_TRAIN);
    const batch_source *validation = dataset_batches(data, SET_VALIDATION);
    return (pass_demand){
        MAX(training->longest_example, validation ? validation->longest_example : 0),
        training->largest_step, training->sharing_rows};
}

status job_plan(job *self, bool plan_only, const pass_plan *preferred, error *err)
{
    const pass_demand demand = demand_of(self->data);
    TRY(device_open(&self->choice, plan_only, &self->device, err));
    if (preferred && preferred->pass_rows >= demand.longest_example) {
        TRY(planner_measure(&self->spec, preferred, self->device, &self->plan, err));
        if (self->plan.fits)
            return OK;
        log_note("The checkpoint's memory plan does not fit this device; with another, results "
                 "differ from an unbroken run's by rounding");
    }
    return planner_choose(&self->spec, demand, self->device, &self->plan, err);
}

status job_load(job *self, error *err)
{
    buffer plan = {};
    planner_describe(&self->plan, &plan);
    log_note("Device: %s", self->device->description);
    log_note("Memory: %s", buffer_text(&plan));
    buffer_free(&plan);
    const status st = model_open(&self->spec, &self->plan.plan, self->device, &self->net, err);
    if (st != OK)
        self->device = nullptr;
    return st;
}
