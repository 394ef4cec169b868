/* The command line itself, and the commands that serve, check and measure. */
#include "app/program.h"
#include "base/numbers.h"

#include <math.h>

#define GENERATE(model, ...) "generate", model, "--threads", "1", "--max-tokens", "12", __VA_ARGS__

static void wrong_usage_exits_with_two(void **)
{
    assert_exits(vulkora("trian"), 2, "did you mean \"train\"");
    assert_exits(vulkora("bench"), 2, "bench train");
    assert_exits(vulkora("train"), 2, "CONFIG is missing");
    assert_exits(vulkora("train", tiny_config(""), "extra"), 2, "unexpected argument");
    assert_exits(vulkora("train", tiny_config(""), "--lerning-rate", "1"), 2, "learning");
    assert_exits(vulkora("generate", TINY_MODEL), 2, "--prompt is missing");
    assert_exits(vulkora("generate", TINY_MODEL, "--prompt"), 2, "needs a value");
    assert_exits(vulkora(GENERATE(TINY_MODEL, "--temprature", "1")), 2, "--temperature?");
    assert_exits(vulkora(GENERATE(TINY_MODEL, "--top-p", "nan")), 2, "--top-p takes");
    assert_exits(vulkora(GENERATE(TINY_MODEL, "--top-k", "1.5")), 2, "whole number");
    assert_contains(assert_succeeds(vulkora("--help")), "gradcheck");
    assert_contains(assert_succeeds(vulkora("train", "--help")), "--lora-target-modules");
}

static const char *sample(const char *seed, const char *top_k)
{
    return assert_succeeds(
        vulkora(GENERATE(TINY_MODEL, "--prompt", "--help", "--seed", seed, "--top-k", top_k)));
}

static void sampling_repeats_with_its_seed(void **)
{
    assert_string_equal(sample("1", "50"), sample("1", "50"));
    assert_string_not_equal(sample("1", "50"), sample("2", "50"));
    assert_string_equal(sample("3", "1"),
                        assert_succeeds(vulkora(GENERATE(TINY_MODEL, "--prompt", "--help"))));
}

static void a_tuned_model_gives_its_answer_and_stops(void **)
{
    const char *data =
        scratch_file("one.jsonl", "{\"prompt\": \"Hi\", \"completion\": \"Gr\xc3\xbc\xc3\x9f\"}\n");
    const char *folder = scratch_path("tuned");
    const char *config = scratch_file(
        "one.yaml", text_format("base_model: " TINY_MODEL "\ndatasets: [{path: %s}]\nthreads: 1\n"
                                "lora_target_linear: true\nlearning_rate: 0.01\nmax_steps: 60\n"
                                "save_steps: 60\noutput_dir: %s\n",
                                data, folder));
    assert_succeeds(vulkora("train", config));
    const char *answer = "Gr\xc3\xbc\xc3\x9f\n";
    assert_string_equal(assert_succeeds(vulkora(GENERATE(folder, "--prompt", "Hi"))), answer);
    assert_string_equal(
        assert_succeeds(vulkora(GENERATE(TINY_MODEL, "--adapter", folder, "--prompt", "Hi"))),
        answer);
    assert_string_equal(assert_succeeds(vulkora(
                            GENERATE(folder, "--raw", "--prompt",
                                     "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"))),
                        answer);
    assert_string_not_equal(assert_succeeds(vulkora(GENERATE(TINY_MODEL, "--prompt", "Hi"))),
                            answer);

    const program_options typed = {.input = "Hi\r\n\nHi\nHi\nHi\n"};
    const program_result chat = program_finish(program_start(
        WORDS("chat", folder, "--threads", "1", "--max-tokens", "8", "--context", "48"), typed));
    assert_memory_equal(assert_exits(chat, 0, "oldest exchange is forgotten"), answer,
                        strlen(answer));
}

static void devices_lists_the_cpu_last(void **)
{
    const json_t *devices = parse_json(assert_succeeds(vulkora("devices", "--json")));
    const json_t *cpu = json_array_get(devices, json_array_size(devices) - 1);
    assert_string_equal(json_string_value(json_object_get(cpu, "type")), "cpu");
    assert_true(json_array_size(json_object_get(cpu, "tiers")) > 0);
}

static void gradcheck_passes_on_its_own_model_and_on_a_config(void **)
{
    const char *out = assert_succeeds(vulkora("gradcheck", "--device", "cpu", "--threads", "1"));
    assert_contains(out, "central differences");
    assert_contains(out, "portable");
    assert_contains(assert_succeeds(vulkora("gradcheck", tiny_config(""))), "checks passed");
}

#define BENCH(what, ...) "bench", what, __VA_ARGS__, "--device", "cpu", "--threads", "1", "--json"

static void benchmarks_count_real_tokens_and_steps(void **)
{
    const json_t *result = parse_json(assert_succeeds(
        vulkora(BENCH("train", TINY_MODEL "/config.json", "--sequence-len", "40",
                      "--micro-batch-size", "3", "--max-steps", "2", "--profile"))));
    assert_near(number_at(result, "tokens"), 40 * 3 * 2, 0);
    assert_near(number_at(result, "tokens_per_second") * number_at(result, "seconds_per_step"), 120,
                1e-3);
    assert_true(number_at(result, "grad_norm") > 0);

    /* The step is one pass, so its profile holds all of its work. */
    const json_t *profile = json_object_get(result, "profile");
    double flops = 0;
    for (size_t i = 0; i < json_array_size(profile); i++)
        flops += 1e12 * number_at(json_array_get(profile, i), "tflops_per_second") *
                 number_at(json_array_get(profile, i), "seconds");
    assert_near(flops / number_at(json_object_get(result, "step"), "flops"), 1, 1e-6);
    assert_contains(assert_succeeds(vulkora(BENCH("ops", TINY_MODEL))), "attention_backward");
}

static void the_inference_benchmark_times_both_phases(void **)
{
    const json_t *result = parse_json(assert_succeeds(
        vulkora("bench", "infer", TINY_MODEL "/config.json", "--prompt-tokens", "24",
                "--new-tokens", "5", "--threads", "1", "--bandwidth", "--json")));
    assert_near(number_at(result, "prompt_tokens"), 24, 0);
    assert_near(number_at(result, "new_tokens"), 5, 0);
    assert_true(number_at(result, "prefill_tokens_per_second") > 0);
    const double decode = number_at(result, "decode_tokens_per_second");
    assert_true(decode > 0 && number_at(result, "decode_bytes_per_second") > 1000 * decode);
    assert_true(number_at(result, "memory_bytes_per_second") > 1e8);
}

/* The widths of Llama-3.1-8B. */
static double planned_bytes(const char *length, const char *rank, const char *targets,
                            const char *memory)
{
    const char *model = scratch_file(
        "8b.json",
        "{\"model_type\": \"llama\", \"hidden_size\": 4096, \"intermediate_size\": 14336,"
        "\"num_hidden_layers\": 32, \"num_attention_heads\": 32, \"vocab_size\": 128256,"
        "\"num_key_value_heads\": 8, \"max_position_embeddings\": 131072}");
    const json_t *plan = parse_json(
        assert_succeeds(vulkora(BENCH("train", model, "--plan-only", "--sequence-len", length,
                                      "--lora-r", rank, targets, "--device-memory", memory))));
    assert_true(json_is_null(json_object_get(plan, "tokens_per_second")));
    return number_at(plan, "device_bytes") / GIB;
}

static void an_8b_model_fits_small_cards_and_grows_linearly(void **)
{
    assert_true(planned_bytes("8192", "32", "--lora-target-linear", "7.5GiB") <= 7.5);
    assert_true(planned_bytes("2048", "16", "--no-lora-target-linear", "5.5GiB") <= 5.5);
    const double small = planned_bytes("8192", "32", "--lora-target-linear", "1024GiB");
    const double middle = planned_bytes("16384", "32", "--lora-target-linear", "1024GiB");
    const double large = planned_bytes("32768", "32", "--lora-target-linear", "1024GiB");
    assert_near((large - middle) / (middle - small), 2, 0.02);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_usage_exits_with_two),
        cmocka_unit_test(sampling_repeats_with_its_seed),
        cmocka_unit_test(a_tuned_model_gives_its_answer_and_stops),
        cmocka_unit_test(devices_lists_the_cpu_last),
        cmocka_unit_test(gradcheck_passes_on_its_own_model_and_on_a_config),
        cmocka_unit_test(benchmarks_count_real_tokens_and_steps),
        cmocka_unit_test(the_inference_benchmark_times_both_phases),
        cmocka_unit_test(an_8b_model_fits_small_cards_and_grows_linearly),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
