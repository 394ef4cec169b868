/* `train` and `eval`, through the built program. */
#include "app/program.h"
#include "base/file.h"
#include "formats/peft.h"
#include "ops/compare.h"

#include <string.h>

/* Trains into a new folder, with the given options. */
#define train_with(config, ...) \
    train_into_new_folder(WORDS("train", config, __VA_ARGS__, "--output-dir", new_folder()))

static const char *last_folder;
static program_result last_result;

static const char *new_folder(void)
{
    static int runs;
    return last_folder = scratch_path(text_format("run-%d", ++runs));
}

static const char *train_into_new_folder(const char *const *words)
{
    last_result = program_finish(program_start(words, (program_options){}));
    assert_succeeds(last_result);
    return last_folder;
}

static double metric(const char *folder, int step, const char *key)
{
    return number_at(json_array_get(read_lines(folder, "metrics.jsonl"), step - 1), key);
}

static void assert_adapters_near(const char *got_folder, const char *want_folder, double bound)
{
    peft_adapter got, want;
    assert_ok(peft_read(got_folder, &got, &test_error));
    assert_ok(peft_read(want_folder, &want, &test_error));
    assert_int_equal(got.module_count, want.module_count);
    for (size_t i = 0; i < want.module_count; i++) {
        const peft_module *mine = &got.modules[i], *right = &want.modules[i];
        assert_near(mine->scale, right->scale, 0);
        assert_near(relative_error(mine->a, right->a, right->rank * right->in), 0, bound);
        assert_near(relative_error(mine->b, right->b, right->rank * right->out), 0, bound);
    }
    peft_free(&got);
    peft_free(&want);
}

static void a_run_learns_and_eval_agrees(void **)
{
    const char *config = tiny_config("lora_target_linear: true\nlearning_rate: 0.02\n"
                                     "micro_batch_size: 4\n");
    const char *folder = train_with(config, "--num-epochs", "1.5");
    assert_contains(last_result.out, "Held out: Could you turn on the kitchen fan?");
    assert_contains(last_result.out, "After:");
    assert_contains(last_result.err, "tokens/s");
    assert_contains(read_file(folder, "report.html", nullptr), "kitchen fan");
    assert_int_equal(json_array_size(read_lines(folder, "metrics.jsonl")), 45);
    assert_true(metric(folder, 45, "eval_loss") < 0.7 * metric(folder, 1, "loss"));
    assert_true(metric(folder, 45, "grad_norm") > 0 && metric(folder, 45, "seconds") > 0);

    const json_t *scores = parse_json(assert_succeeds(
        vulkora("eval", config, "--output-dir", folder, "--json", "--max-tokens=4")));
    const json_t *base = json_object_get(scores, "base"), *tuned = json_object_get(scores, "tuned");
    assert_near(number_at(tuned, "loss"), metric(folder, 45, "eval_loss"), 1e-6);
    assert_near(log(number_at(tuned, "perplexity")), number_at(tuned, "loss"), 1e-6);
    assert_contains(last_result.out, text_format("%.4f before", number_at(base, "loss")));
    assert_near(number_at(base, "exact_match"), 0, 0);
    assert_true(json_is_null(json_object_get(tuned, "tool_call_match")));
    assert_int_equal(json_array_size(read_lines(folder, "predictions.jsonl")), 12);

    /* The resolved config makes the same run again. */
    const char *again =
        train_with(text_format("%s/resolved_config.yaml", folder), "--device", "cpu");
    assert_adapters_near(again, folder, 0);
}

static void how_a_step_is_split_does_not_change_it(void **)
{
    const char *config = tiny_config("optimizer: sgd\nlearning_rate: 0.1\nmax_steps: 3\n"
                                     "precision: f32\nlora_dropout: 0.1\nmicro_batch_size: 12\n");
    const char *whole = train_with(config, "--share-prefixes", "false");
    assert_adapters_near(
        train_with(config, "--micro-batch-size", "1", "--gradient-accumulation-steps", "12"), whole,
        1e-4);
    assert_adapters_near(train_with(config, "--device", "reference"), whole, 1e-4);
}

static void schedules_follow_transformers(void **)
{
    static const struct {
        const char *name;
        double rates[6];
    } cases[] = {
        {"cosine", {0, 0.5, 1, 0.8535534, 0.5, 0.1464466}},
        {"linear", {0, 0.5, 1, 0.75, 0.5, 0.25}},
        {"constant_with_warmup", {0, 0.5, 1, 1, 1, 1}},
        {"constant", {1, 1, 1, 1, 1, 1}},
    };
    const char *config = tiny_config("learning_rate: 1e-3\nmax_steps: 6\nwarmup_steps: 2\n");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *folder = train_with(config, "--lr-scheduler", cases[i].name);
        for (int step = 1; step <= 6; step++)
            assert_near(metric(folder, step, "learning_rate"), 1e-3 * cases[i].rates[step - 1],
                        1e-9);
    }
}

static void a_saved_adapter_keeps_its_own_settings(void **)
{
    const char *config = tiny_config("lora_model_dir: " TINY_MODEL "/adapter\nmax_steps: 1\n");
    const char *folder = train_with(config, "--learning-rate", "0", "--lora-r", "16");
    assert_contains(last_result.err, "lora_r differs");
    assert_adapters_near(folder, TINY_MODEL "/adapter", 0);
    assert_contains(read_file(folder, "resolved_config.yaml", nullptr), "lora_r: 4");
    assert_exits(vulkora("train", config, "--output-dir", new_folder(), "--lora-model-dir",
                         FIXTURES "/models/llama/adapter"),
                 1, "use the base model that it was trained on");
}

static void early_stopping_keeps_the_best(void **)
{
    const char *config = scratch_file(
        "overfits.yaml",
        text_format("base_model: " TINY_MODEL
                    "\ndatasets: [{path: %s}]\ntest_datasets: [{path: %s}]\n"
                    "learning_rate: 0.01\nmax_steps: 100\neval_steps: 2\nsave_steps: 2\n"
                    "save_total_limit: 100\nthreads: 1\n",
                    scratch_file("seen.txt", "The lamp in the hall is on."),
                    scratch_file("unseen.txt", "The lamp in the yard was broken.")));
    const char *folder = train_with(config, "--early-stopping-patience", "2");
    const int steps = (int)json_array_size(read_lines(folder, "metrics.jsonl")), best = steps - 4;
    assert_in_range(steps, 6, 98);
    for (int step = 2; step <= steps; step += 2)
        assert_true(metric(folder, best, "eval_loss") <= metric(folder, step, "eval_loss"));
    assert_adapters_near(folder, text_format("%s/checkpoint-%d", folder, best), 0);
}

/* A copy of the tiny model whose weights file is `size` bytes of `weights`. */
static const char *copy_model(const char *name, const char *weights, size_t size)
{
    static const char *const files[] = {"config.json", "tokenizer.json", "tokenizer_config.json"};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        scratch_file(text_format("%s/%s", name, files[i]),
                     read_file(TINY_MODEL, files[i], nullptr));
    const char *folder = scratch_path(name);
    assert_ok(file_write(text_format("%s/model.safetensors", folder), weights, size, &test_error));
    return folder;
}

static void a_gradient_that_is_not_finite_never_reaches_the_adapter(void **)
{
    size_t size;
    char *weights = (char *)read_file(TINY_MODEL, "model.safetensors", &size);
    memset(weights + size - 16, 0x7f, 16); /* the final norm's last gains become 3e38 */
    const char *config = tiny_config("save_steps: 1\n"), *folder = new_folder();
    const char *model = copy_model("overflowing", weights, size);
    assert_exits(vulkora("train", config, "--output-dir", folder, "--base-model", model), 1,
                 "not finite");
    assert_false(folder_has_file(folder, "adapter_model.safetensors"));
    assert_adapters_near(text_format("%s/checkpoint-2", folder),
                         text_format("%s/checkpoint-1", folder), 0);
    assert_true(json_is_null(
        json_object_get(json_array_get(read_lines(folder, "metrics.jsonl"), 0), "grad_norm")));
    assert_exits(vulkora("train", config, "--output-dir", new_folder(), "--base-model", model,
                         "--max-steps", "1"),
                 1, "not finite");
}

static void assert_refuses(const char *option, const char *value, const char *words)
{
    const char *folder = new_folder();
    assert_exits(vulkora("train", tiny_config(""), "--output-dir", folder, option, value), 1,
                 words);
    assert_false(path_is_folder(folder));
}

static void bad_input_gets_one_message_and_leaves_nothing(void **)
{
    size_t size;
    const char *weights = read_file(TINY_MODEL, "model.safetensors", &size);
    assert_refuses("--base-model", copy_model("cut", weights, size - 10), "model.safetensors");
    scratch_file("other/config.json", "{\"model_type\": \"mamba\"}");
    assert_refuses("--base-model", scratch_path("other"), "\"mamba\" is not supported");
    const char *other = read_file(FIXTURES "/models/qwen2", "model.safetensors", &size);
    assert_refuses("--base-model", copy_model("mixed", other, size), "has the shape");
    assert_refuses("--lora-target-modules", "qproj", "Did you mean \"q_proj\"");
    assert_refuses("--device", "vulkan:31", "vulkan:31");
    assert_refuses("--device", "cuda", "use auto, cpu");
    assert_refuses("--kernel-tier", "coopmat", "vulkora devices");
    assert_exits(vulkora("train", tiny_config("lerning_rate: 1\n")), 1, "learning_rate");
    assert_exits(vulkora("eval", tiny_config(""), "--output-dir", new_folder()), 1, "train first");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_learns_and_eval_agrees),
        cmocka_unit_test(how_a_step_is_split_does_not_change_it),
        cmocka_unit_test(schedules_follow_transformers),
        cmocka_unit_test(a_saved_adapter_keeps_its_own_settings),
        cmocka_unit_test(early_stopping_keeps_the_best),
        cmocka_unit_test(a_gradient_that_is_not_finite_never_reaches_the_adapter),
        cmocka_unit_test(bad_input_gets_one_message_and_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
