/* `bench infer`: a prompt and an answer of random tokens, through the code that `generate` uses. */
#include "app/bandwidth.h"
#include "app/commands.h"
#include "app/job.h"
#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"
#include "formats/weights.h"
#include "infer/generator.h"
#include "kernels/cpu_backend.h"
#include "train/gradcheck.h"

#include <math.h>
#include <stdlib.h>

constexpr int TOKEN_LIMIT = 1 << 24;

typedef struct {
    int prompt_tokens, new_tokens, threads, repeats;
    bool with_adapter, keep_weights, with_bandwidth, as_json;
    job *task;
    const backend *device; /* the generator's */
    generator *speaker;
    int32_t *prompt;
    double load_seconds, prefill_seconds, decode_seconds; /* the last two over all repeats */
} infer_bench;

static status read_model(infer_bench *self, const char *name, error *err)
{
    job *task = self->task;
    task->config.base_model = name;
    task->config.adapter = self->keep_weights ? CONFIG_LORA : CONFIG_QLORA;
    task->choice.threads = self->threads;
    TRY(job_read_model(task, err));
    if (self->prompt_tokens + self->new_tokens > task->shape.context_limit)
        return error_set(err, ERR_INPUT,
                         "%s holds %d tokens; lower --prompt-tokens (%d) or --new-tokens (%d)",
                         name, task->shape.context_limit, self->prompt_tokens, self->new_tokens);
    return job_open_weights(task, job_has_model_files(task) ? WEIGHTS_REAL : WEIGHTS_RANDOM, err);
}

static status load(infer_bench *self, error *err)
{
    job *task = self->task;
    const model_spec spec = {task->weights,
                             .adapter = self->with_adapter ? &task->adapter : nullptr};
    const double start = clock_seconds();
    backend *device;
    TRY(cpu_backend_open(&(cpu_options){CPU_SERVE, .threads = self->threads}, &device, err));
    self->device = device;
    /* The last pass gives one token more, which needs room but is not counted. */
    TRY(generator_open(&spec, self->prompt_tokens + self->new_tokens + 1, device, &self->speaker,
                       err));
    self->load_seconds = clock_seconds() - start;
    if (!self->with_adapter)
        return OK;
    TRY(adapter_randomize(&task->adapter, 0, err));
    return generator_set_adapter(self->speaker, &task->adapter, err);
}

static void ignore_token([[maybe_unused]] void *context, [[maybe_unused]] int32_t token)
{
}

/* Round 0 warms up. Each prompt starts with another token, so the cache saves no work. */
static status time_rounds(infer_bench *self, error *err)
{
    const int vocabulary = self->task->shape.vocabulary;
    self->prompt = calloc((size_t)self->prompt_tokens, sizeof *self->prompt);
    if (!self->prompt)
        return error_memory(err, "making a prompt");
    random_stream random = {.seed = 1};
    for (int i = 0; i < self->prompt_tokens; i++)
        self->prompt[i] = (int32_t)random_below(&random, (uint64_t)vocabulary);
    const stop_tokens never = {.count = 0};
    for (int round = 0; round <= self->repeats; round++) {
        self->prompt[0] = round % vocabulary;
        const generation_request request = {.prompt = self->prompt,
                                            .prompt_length = self->prompt_tokens,
                                            .max_tokens = round > 0 ? self->new_tokens + 1 : 2,
                                            .stops = &never,
                                            .on_token = ignore_token};
        generation_summary summary;
        TRY(generator_run(self->speaker, &request, &summary, err));
        if (round > 0) {
            self->prefill_seconds += summary.prefill_seconds;
            self->decode_seconds += summary.decode_seconds;
        }
    }
    return OK;
}

static size_t matmul_bytes(const weight_store *weights, int layer, matmul_kind kind)
{
    const weight_shape shape = store_matmul_shape(weights, layer, kind);
    return weight_data_bytes(shape) + weight_scale_bytes(shape);
}

/* What decoding one token reads, apart from the cache. */
static double weight_bytes(const job *task)
{
    size_t bytes = matmul_bytes(task->weights, SERVING_HEAD_LAYER, 0);
    for (int layer = 0; layer < task->shape.layer_count; layer++)
        for (matmul_kind kind = 0; kind < MATMUL_COUNT; kind++)
            bytes += matmul_bytes(task->weights, layer, kind);
    return (double)bytes;
}

static status report(const infer_bench *self, error *err)
{
    const double prefill = (double)self->repeats * self->prompt_tokens / self->prefill_seconds;
    const double decode = (double)self->repeats * self->new_tokens / self->decode_seconds;
    const size_t peak = system_peak_resident_bytes();
    const double reading = decode * weight_bytes(self->task);
    double ceiling = NAN;
    if (self->with_bandwidth)
        TRY(bandwidth_measure(self->threads > 0 ? self->threads : system_default_threads(),
                              &ceiling, err));
    if (self->as_json)
        return print_json_result(
            json_pack("{sf sf si si ss sf sI sf so}", "prefill_tokens_per_second", prefill,
                      "decode_tokens_per_second", decode, "prompt_tokens", self->prompt_tokens,
                      "new_tokens", self->new_tokens, "device", self->device->description,
                      "load_seconds", self->load_seconds, "peak_resident_bytes", (json_int_t)peak,
                      "decode_bytes_per_second", reading, "memory_bytes_per_second",
                      json_from_number(ceiling)),
            err);
    printf("Device:       %s\nLoading:      %.2f s\n", self->device->description,
           self->load_seconds);
    printf("Prefill:      %.1f tokens/s, for a prompt of %d\n", prefill, self->prompt_tokens);
    printf("Decode:       %.1f tokens/s, for %d more\n", decode, self->new_tokens);
    if (self->with_bandwidth)
        printf("Bandwidth:    %.1f GB/s of weights, %.0f%% of the %.1f that a plain read reaches\n",
               reading / 1e9, 100 * reading / ceiling, ceiling / 1e9);
    printf("Host memory:  %s at most\n", format_bytes(peak).text);
    return OK;
}

static status measure(infer_bench *self, const char *name, error *err)
{
    char key[] = "--device", value[] = "cpu", *overrides[] = {key, value};
    TRY(job_open(nullptr, &(arguments){nullptr, COUNT_OF(overrides), overrides}, &self->task, err));
    TRY(read_model(self, name, err));
    TRY(load(self, err));
    TRY(time_rounds(self, err));
    return report(self, err);
}

status command_bench_infer(int count, char **words, error *err)
{
    infer_bench self = {.prompt_tokens = 512, .new_tokens = 128, .repeats = 2};
    const option options[] = {
        {"prompt-tokens", .integer = &self.prompt_tokens, .low = 1, .high = TOKEN_LIMIT},
        {"new-tokens", .integer = &self.new_tokens, .low = 1, .high = TOKEN_LIMIT},
        {"threads", .integer = &self.threads, .high = 4096},
        {"repeats", .integer = &self.repeats, .low = 1, .high = 1000},
        {"with-adapter", .flag = &self.with_adapter},
        {"no-quantize", .flag = &self.keep_weights},
        {"bandwidth", .flag = &self.with_bandwidth},
        {"json", .flag = &self.as_json},
    };
    const command_syntax syntax = {"MODEL", false, false, options, COUNT_OF(options)};
    arguments given;
    TRY(arguments_parse(&syntax, count, words, &given, err));
    const status st = measure(&self, given.operand, err);
    free(self.prompt);
    generator_close(self.speaker);
    job_close(self.task);
    return st;
}
