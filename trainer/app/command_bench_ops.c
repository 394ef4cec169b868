/* `bench ops`: each kernel inside a real step, so with the data and caches that it really meets. */
#include "app/commands.h"
#include "app/job.h"
#include "app/op_profile.h"
#include "app/sample_models.h"
#include "base/numbers.h"
#include "formats/weights.h"
#include "train/gradcheck.h"
#include "train/schedule.h"

constexpr int LAYERS = 3; /* the first and the last skip work, so there must be one between them */

typedef struct {
    arguments given;
    bool as_json, has_peaks;
    vulkan_peaks peaks;
    json_t *result, *models;
} op_bench;

static void choose_defaults(job *task)
{
    train_config *config = &task->config;
    const bool software = task->choice.kind != DEVICE_CPU && !task->choice.is_gpu;
    if (!config_is_set(config, "lora_target_modules"))
        config->lora_target_linear = true;
    if (!config_is_set(config, "sequence_len"))
        config->data.sequence_len = task->choice.is_gpu ? 2048 : software ? 64 : 512;
    if (!config_is_set(config, "micro_batch_size") && task->choice.is_gpu)
        config->data.micro_batch_size = 2;
    config->data.share_prefixes = false;
}

static status open_model(job *task, const char *name, sample_model sample, error *err)
{
    choose_defaults(task);
    task->config.base_model = name;
    TRY(name ? job_read_model(task, err) : sample_model_shape(sample, LAYERS, &task->shape, err));
    task->shape.layer_count = MIN(task->shape.layer_count, LAYERS);
    peft_free(&task->adapter);
    TRY(job_describe_adapter(task, err));
    TRY(adapter_randomize(&task->adapter, 1, err));
    TRY(job_invent_data(task, err));
    TRY(job_open_weights(task, WEIGHTS_RANDOM, err));
    TRY(job_plan(task, false, nullptr, err));
    TRY(job_load(task, err));
    return model_write_adapter(task->net, STATE_VALUES, &task->adapter, 0, err);
}

static status measure_decoders(op_bench *self, job *task, error *err)
{
    json_t *rates = json_object();
    json_object_set_new(self->result, "decoder_gigabytes_per_second", rates);
    for (weight_format format = WEIGHT_BLOCKS + 1; format < WEIGHT_FORMAT_COUNT; format++) {
        double rate;
        TRY(vulkan_measure_decoder(task->device, format, &rate, err));
        json_object_set_new(rates, weight_format_name(format), json_real(rate / 1e9));
        if (!self->as_json)
            printf("Decoding %s: %.1f GB/s\n", weight_format_name(format), rate / 1e9);
    }
    return OK;
}

static status describe_device(op_bench *self, job *task, error *err)
{
    json_object_set_new(self->result, "device", json_string(task->device->description));
    self->has_peaks = task->choice.kind == DEVICE_VULKAN;
    if (!self->has_peaks)
        return OK;
    TRY(vulkan_measure_peaks(task->device, &self->peaks, err));
    const double tflops = self->peaks.matrix_flops / 1e12, gigabytes = self->peaks.copy_bytes / 1e9;
    json_object_set_new(self->result, "matrix_peak_tflops_per_second", json_real(tflops));
    json_object_set_new(self->result, "copy_peak_gigabytes_per_second", json_real(gigabytes));
    if (!self->as_json)
        printf("Measured peaks: %.3f TFLOP/s in matrix products, %.1f GB/s in copies\n", tflops,
               gigabytes);
    return measure_decoders(self, task, err);
}

static status measure(op_bench *self, job *task, sample_model sample, error *err)
{
    const char *name = self->given.operand;
    TRY(open_model(task, name, sample, err));
    if (json_array_size(self->models) == 0)
        TRY(describe_device(self, task, err));
    stepper steps = {.net = task->net, .source = dataset_batches(task->data, SET_TRAIN)};
    const update_rule rule = schedule_update_rule(&task->config, 0, 0);
    TRY(steps.source->reserve(steps.source, task->plan.plan.pass_rows, err));
    TRY(step_train(&steps, 0, &rule, false, &(step_outcome){}, err));

    json_t *profile;
    const int repeats = task->choice.is_gpu ? 10 : task->choice.kind == DEVICE_CPU ? 3 : 1;
    TRY(op_profile_measure(task->net, task->config.data.sequence_len, repeats, &profile, err));
    buffer kernels = {};
    if (task->choice.kind == DEVICE_VULKAN)
        vulkan_describe_kernels(task->device, &kernels);
    name = name ? name : sample_model_name(sample);
    if (!self->as_json) {
        printf("\n%s, %d layers\n", name, task->shape.layer_count);
        op_profile_print(profile, self->has_peaks ? &self->peaks : nullptr);
        fputs(buffer_text(&kernels), stdout);
    }
    json_array_append_new(self->models, json_pack("{ss si so ss}", "model", name, "layers",
                                                  task->shape.layer_count, "ops", profile,
                                                  "kernels", buffer_text(&kernels)));
    buffer_free(&kernels);
    return OK;
}

/* A GPU gets the three sizes of Qwen3; the slower devices get one smaller model. */
static status measure_all(op_bench *self, error *err)
{
    bool more = true;
    for (sample_model sample = SAMPLE_QWEN3_0_6B; more && sample <= SAMPLE_QWEN3_8B; sample++) {
        job *task;
        status st = job_open(nullptr, &self->given, &task, err);
        if (st == OK) {
            more = task->choice.is_gpu && !self->given.operand;
            st = measure(self, task, task->choice.is_gpu ? sample : SAMPLE_SMOLLM2_135M, err);
        }
        job_close(task);
        TRY(st);
    }
    return OK;
}

status command_bench_ops(int count, char **words, error *err)
{
    op_bench self = {};
    const command_syntax syntax = {"MODEL", true, true, &(option){"json", .flag = &self.as_json},
                                   1};
    TRY(arguments_parse(&syntax, count, words, &self.given, err));
    self.result = json_object();
    self.models = json_array();
    const status st = measure_all(&self, err);
    json_object_set_new(self.result, "models", self.models);
    if (st == OK && self.as_json)
        return print_json_result(self.result, err);
    json_decref(self.result);
    return st;
}
