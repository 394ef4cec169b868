#include "base/file.h"
#include "base/json.h"
#include "base/numbers.h"
#include "support/support.h"
#include "train/config.h"
#include "train/config_starter.h"

#include <stdlib.h>
#include <unistd.h>

#define MODEL "base_model: owner/model\n"
#define OPTIONS(...) ((char *[]){__VA_ARGS__, nullptr})

static train_config config;

/* Loads into `config`. `options` is nullptr, or ends with nullptr. */
static status load_file(const char *path, char *const *options)
{
    int count = 0;
    while (options && options[count])
        count++;
    config_free(&config);
    return config_load(path, count, options, &config, &test_error);
}

static status load(const char *text, char *const *options)
{
    return load_file(text ? scratch_file("config.yaml", text) : nullptr, options);
}

static void defaults_are_those_of_the_manual(void **)
{
    assert_ok(load(MODEL "lora_r:\nseed: null\nspecial_tokens: ~\nsome_old_key:\n", nullptr));
    assert_true(config.adapter == CONFIG_QLORA && config.load_in_4bit);
    assert_true(config.lora_r == 16 && config.lora_alpha == 32 && config.lora_dropout == 0);
    assert_int_equal(config.lora_target_modules.count, 2);
    assert_string_equal(config.lora_target_modules.items[1], "v_proj");
    assert_true(config.learning_rate == 2e-4 && config.max_grad_norm == 1 && config.seed == 42);
    assert_true(config.adam_beta2 == 0.999 && config.adam_epsilon == 1e-8);
    assert_true(config.data.share_prefixes && config.data.micro_batch_size == 1);
    assert_int_equal(config.data.sequence_len, 0);
    assert_string_equal(config.device, "auto");
    assert_true(config_is_set(&config, "base_model"));
    assert_false(config_is_set(&config, "lora_r"));
}

static const char RICH_CONFIG[] =
    MODEL "revision_of_model: 123\n"
          "learning_rate: 1e-5\nLora-Alpha: 0.1\nmax_steps: 1_000\nnum_epochs: 0.5\n"
          "optimizer: SGD\nsample_packing: Yes\ndevice_memory: 7.5 GiB\nwarmup_steps: 0\n"
          "save_strategy: no\neot_tokens: '<end, of turn>'\nspecial_tokens: {eos_token: 'null'}\n"
          "chat_template_jinja: \"{{ a }}: \\t\\u0085é\\n#\"\nlora_target_linear: true\n"
          "datasets:\n"
          "  - &first\n"
          "    path: owner/set\n"
          "    split: train[:20%]\n"
          "    type: {format: '{instruction} ', system_prompt: ''}\n"
          "    roles: {user: [human, me]}\n"
          "  - {<<: *first, split: extra, type: alpaca}\n"
          "  -\n"
          "  - third.jsonl\n";

static void assert_rich_config(void)
{
    assert_string_equal(config.revision_of_model, "123");
    assert_true(config.learning_rate == 1e-5 && config.lora_alpha == 0.1);
    assert_true(config.max_steps == 1000 && config.num_epochs == 0.5);
    assert_true(config.optimizer == CONFIG_SGD && config.data.sample_packing);
    assert_int_equal(config.device_memory, 15 * GIB / 2);
    assert_int_equal(config_warmup_steps(&config, 1000), 0);
    assert_int_equal(config.save_strategy, CONFIG_ONLY_AT_END);
    assert_string_equal(config.data.eot_tokens.items[0], "<end, of turn>");
    assert_string_equal(config.data.special_tokens.eos_token, "null");
    assert_string_equal(config.data.chat_template_jinja, "{{ a }}: \t\xc2\x85é\n#");
    assert_int_equal(config.lora_target_modules.count, 0);
    assert_int_equal(config.data.datasets.count, 3);
    const dataset_settings *sets = config.data.datasets.items;
    assert_true(sets[0].custom.given && !sets[0].type && !sets[1].custom.given);
    assert_string_equal(sets[0].custom.format, "{instruction} ");
    assert_string_equal(sets[0].custom.system_prompt, "");
    assert_string_equal(sets[1].path, "owner/set");
    assert_string_equal(sets[1].split, "extra");
    assert_string_equal(sets[1].roles.user.items[1], "me");
    assert_string_equal(sets[2].path, "third.jsonl");
}

static void values_convert_by_their_key_and_survive_writing(void **)
{
    assert_ok(load(RICH_CONFIG, OPTIONS("--overwrite-output-dir")));
    assert_rich_config();
    json_t *before = config_to_json(&config);
    const char *path = scratch_path("resolved.yaml");
    assert_ok(config_write(&config, path, &test_error));
    assert_ok(load_file(path, nullptr));
    assert_rich_config();
    assert_false(config.overwrite_output_dir);
    json_t *after = config_to_json(&config);
    assert_true(json_equal(before, after));
    json_decref(before);
    json_decref(after);
}

static void files_saved_on_windows_load(void **)
{
    assert_ok(load("\xef\xbb\xbf---\r\nbase_model: a/b  \r\n\r\nlora_r: 8\r\n---\r\n", nullptr));
    assert_string_equal(config.base_model, "a/b");
    assert_int_equal(config.lora_r, 8);

    buffer utf16 = {};
    buffer_append_text(&utf16, "\xff\xfe");
    for (const char *c = MODEL; *c; c++)
        buffer_append(&utf16, (char[]){*c, 0}, 2);
    assert_ok(file_write(scratch_path("wide.yaml"), utf16.data, utf16.size, &test_error));
    buffer_free(&utf16);
    assert_ok(load_file(scratch_path("wide.yaml"), nullptr));
    assert_string_equal(config.base_model, "owner/model");
}

static void faults_in_the_file_name_the_place_and_the_remedy(void **)
{
    static const char *const CASES[][2] = {
        {MODEL "lora_alhpa: 1", "config.yaml:2: unknown key lora_alhpa; did you mean lora_alpha?"},
        {MODEL "gradient_checkpointng: true", "did you mean gradient_checkpointing?"},
        {MODEL "datasets:\n- path: a\n  splitt: b", ":4: unknown key splitt; did you mean split?"},
        {MODEL "datasets:\n- path: a\n  lora_r: 8", "lora_r belongs at the top level"},
        {MODEL "type: alpaca", "type belongs in an entry of datasets"},
        {MODEL "datasets:\n- path: a\n- type: b", ":4: an entry of datasets has no path"},
        {MODEL "seed: 1\nSeed: 2", ":3: Seed is also on line 2"},
        {MODEL "lora_r: 257", "lora_r is 257, but must be a whole number from 1 to 256"},
        {MODEL "evaluation_strategy: no", "write it as eval_strategy"},
        {MODEL "lora_r: 1.5", "whole number"},
        {MODEL "lora_r: [8]", "lora_r is a list"},
        {MODEL "lora_dropout: 1", "to below 1"},
        {MODEL "learning_rate: 0,0002", "must be a number"},
        {MODEL "learning_rate: .nan", "must be a number"},
        {MODEL "learning_rate: 1e999", "must be a number"},
        {MODEL "sample_packing: maybe", "true or false"},
        {MODEL "device_memory: 8", "with its unit"},
        {MODEL "optimizer: lion_8bit", "ao_adamw_fp8 or sgd"},
        {MODEL "peft_use_dora: true", ":2: peft_use_dora: true is not supported"},
        {MODEL "rl: dpo", "rl: dpo is not supported"},
        {MODEL "gptq: true", "use adapter: qlora"},
        {MODEL "adapter: qlora\nload_in_8bit: true", "choose 8 bits or 4"},
        {MODEL "neftune_noise_alpha: 5", "neftune_noise_alpha: 5 is not supported"},
        {MODEL "peft_layers_to_transform: [0]", "not supported"},
        {MODEL "lora_rank_pattern: {q_proj: 4}", "lora_rank_pattern is not supported"},
        {MODEL "plugins: [my.Plugin]", "my.Plugin"},
        {MODEL "special_tokens: {additional_special_tokens: [x]}", "vocabulary stays"},
        {MODEL "lora_target_modules: '.*(q|v)_proj'", "regular expression"},
        {MODEL "lora_target_modules: []", "is empty"},
        {MODEL "adapter: qlora\nload_in_4bit: false", "needs load_in_4bit: true"},
        {MODEL "warmup_steps: 5\nwarmup_ratio: 0.1", "exclude each other"},
        {MODEL "val_set_size: 5\ntest_datasets: a", "exclude each other"},
        {MODEL "save_steps: 2.5", "whole number"},
        {MODEL "save_steps: 2\nsave_strategy: epoch", "needs save_strategy: steps"},
        {MODEL "early_stopping_patience: 2", "needs val_set_size"},
        {MODEL "datasets:\n\t- a", "config.yaml:3: not valid YAML"},
        {MODEL "output_dir: caf\xe9\n", "save it as UTF-8"},
        {MODEL "output_dir: \"a\\0b\"", "NUL"},
        {MODEL "---\nseed: 1", "second YAML document"},
        {MODEL "datasets: &loop [*loop]", "no anchor"},
        {"just words", "is not a config"},
        {"", "base_model is missing"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        const status st = load(CASES[i][0], nullptr);
        assert_refused(st, CASES[i][1]);
        assert_int_not_equal(st, ERR_USAGE);
    }
}

static void pasted_configs_are_explained(void **)
{
    assert_refused(load("```yaml\n" MODEL "```\n", nullptr),
                   "remove the lines that start with ```");
    assert_refused(load("base_model:\u00a0a\nseed: 1\n", nullptr), "no-break spaces");
    assert_refused(load(MODEL "lora_r:\u00a08\nseed: 1\n", nullptr), "no-break spaces");
}

static void oversized_files_are_refused(void **)
{
    buffer text = {};
    memset(buffer_grow(&text, MIB / 2), '[', MIB / 2);
    assert_refused(load(text.data, nullptr), "nested too deeply");
    memset(buffer_grow(&text, MIB), '[', MIB);
    assert_refused(load(text.data, nullptr), "limit");
    buffer_truncate(&text, 0);
    buffer_append_text(&text, "k0: &a0 [x, x]\n");
    for (int i = 1; i < 70; i++)
        buffer_format(&text, "k%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    assert_refused(load(text.data, nullptr), "too many values");
    buffer_free(&text);
}

static void the_command_line_wins(void **)
{
    assert_ok(load(MODEL "lora_r: 4\nseed: 1\nload_in_8bit: true\nwarmup_ratio: 0.5\n"
                         "saves_per_epoch: 2\nval_set_size: 0.1\nload_in_4bit: true\n",
                   OPTIONS("--lora-r", "7", "--lora_r=8", "--seed", "null", "--no-load-in-8bit",
                           "--sample-packing", "--share-prefixes", "false", "--warmup-steps", "0",
                           "--save-steps", "3", "--test-datasets", "[{path: a}, b]", "--adapter",
                           "lora", "--lora-target-modules", "q_proj,k_proj, o_proj", "--max-steps",
                           "-1", "--output-dir", "[x]: #1", "--bf16", "auto")));
    assert_true(config.lora_r == 8 && config.seed == 42 && config.max_steps == 0);
    assert_true(config.data.sample_packing && !config.data.share_prefixes && !config.load_in_4bit);
    assert_int_equal(config_warmup_steps(&config, 100), 0);
    assert_int_equal(config_save_interval(&config, 50, 100), 3);
    assert_true(config.data.val_set_size == 0 && config.data.test_datasets.count == 2);
    assert_string_equal(config.lora_target_modules.items[2], "o_proj");
    assert_string_equal(config.output_dir, "[x]: #1");

    assert_ok(load(nullptr, OPTIONS("--lora-target-modules", "all-linear", "--no-load-in-4bit")));
    assert_true(config.lora_target_linear && config.adapter == CONFIG_LORA && !config.base_model);
}

static void faults_on_the_command_line_are_wrong_usage(void **)
{
    const struct {
        char **options;
        const char *words;
    } cases[] = {
        {OPTIONS("--lerning-rate", "1"), "did you mean learning_rate?"},
        {OPTIONS("--nonsense"), "unknown key nonsense"},
        {OPTIONS("--lora-r"), "--lora-r needs a value"},
        {OPTIONS("--lora-r", "--seed", "1"), "needs a value"},
        {OPTIONS("--lora-r", "big"), "command line: lora_r is big"},
        {OPTIONS("--seed", "1", "2"), "unexpected argument 2"},
        {OPTIONS("--datasets", "[a"), "not valid YAML"},
        {OPTIONS("--datasets", "a", "--datasets", "b"), "is repeated"},
        {OPTIONS("--output-dir", "\xff"), "not UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const status st = load(MODEL, cases[i].options);
        assert_refused(st, cases[i].words);
        assert_int_equal(st, ERR_USAGE);
    }
}

static void step_counts_follow_axolotl(void **)
{
    static const struct {
        const char *text;
        int64_t warmup, eval, save; /* with 3 epochs of 70 steps */
    } CASES[] = {
        {MODEL, 6, 70, 70},
        {MODEL "warmup_ratio: 0.1\nevals_per_epoch: 4\nsaves_per_epoch: 1", 21, 18, 70},
        {MODEL "warmup_steps: 9\neval_steps: 0.25\nsave_steps: 1", 9, 53, 1},
        {MODEL "lr_scheduler: constant\neval_strategy: no\nsave_strategy: 'no'", 0, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_ok(load(CASES[i].text, OPTIONS("--num-epochs", "3")));
        assert_int_equal(config_warmup_steps(&config, 210), CASES[i].warmup);
        assert_int_equal(config_eval_interval(&config, 70, 210), CASES[i].eval);
        assert_int_equal(config_save_interval(&config, 70, 210), CASES[i].save);
    }
    assert_ok(load(MODEL, nullptr));
    assert_int_equal(config_warmup_steps(&config, 1000000), 100);
}

static void inputs_are_found_here_and_then_beside_the_config(void **)
{
    scratch_file("work/both.jsonl", "");
    scratch_file("work/project/both.jsonl", "");
    scratch_file("work/project/beside.jsonl", "");
    scratch_file("work/project/out/old", "");
    scratch_file("work/project/c.yaml",
                 MODEL "datasets: [both.jsonl, beside.jsonl, ~/x]\noutput_dir: out");
    assert_int_equal(setenv("HOME", "/home/someone", 1), 0);
    assert_int_equal(chdir(scratch_path("work")), 0);
    assert_ok(load_file("project/c.yaml", nullptr));
    assert_string_equal(config.data.datasets.items[0].path, "both.jsonl");
    assert_string_equal(config.data.datasets.items[1].path, "project/beside.jsonl");
    assert_string_equal(config.data.datasets.items[2].path, "/home/someone/x");
    assert_string_equal(config.output_dir, "out");

    assert_ok(config_write(&config, scratch_path("resolved.yaml"), &test_error));
    assert_int_equal(chdir("/"), 0);
    assert_ok(load_file(scratch_path("resolved.yaml"), nullptr));
    assert_true(path_is_file(config.data.datasets.items[0].path));
    assert_true(path_has_suffix(config.data.datasets.items[0].path, "work/both.jsonl"));
    assert_string_equal(config.base_model, "owner/model");
}

static void a_resumed_run_refuses_changes_by_name(void **)
{
    const char *text = MODEL "datasets: a\nval_set_size: 8\nweight_decay: 0.12345678901234567";
    assert_ok(load(text, nullptr));
    json_t *saved = config_to_json(&config);
    assert_ok(json_write_file(scratch_path("saved.json"), saved, &test_error));
    json_decref(saved);
    assert_ok(json_read_object(scratch_path("saved.json"), &saved, &test_error));

    assert_ok(load(text, OPTIONS("--threads", "3", "--eval-steps", "5", "--output-dir", "x",
                                 "--max-steps", "0", "--optimizer", "adamw_torch_fused")));
    assert_ok(config_check_unchanged(&config, saved, &test_error));
    assert_ok(load(text, OPTIONS("--lora-r", "8", "--max-steps", "9")));
    assert_refused(config_check_unchanged(&config, saved, &test_error),
                   "lora_r (was 16, now 8), max_steps (was unset, now 9);");
    assert_ok(load(text, OPTIONS("--datasets", "b")));
    assert_refused(config_check_unchanged(&config, saved, &test_error), "datasets (was");
    json_decref(saved);

    assert_false(config_affects_result(&config, "eval_steps"));
    assert_ok(load(text, OPTIONS("--early-stopping-patience", "2")));
    assert_true(config_affects_result(&config, "eval_steps"));
}

static void axolotls_supervised_examples_load(void **)
{
    assert_ok(load_file(corpus_path("configs/axolotl/gemma3_gemma-3-270m-qlora.yml"), nullptr));
    assert_string_equal(config.data.datasets.items[0].message_property_mappings.role, "from");
    assert_ok(load_file(corpus_path("configs/axolotl/llama-3_qlora-1b.yml"), nullptr));
    assert_int_equal(config.lora_target_modules.count, 7);
    assert_ok(load_file(corpus_path("configs/axolotl/qwen3.5_27b-qlora.yaml"), nullptr));
    assert_ok(load_file(corpus_path("configs/axolotl/qwen3_32b-qlora.yaml"), nullptr));
    assert_string_equal(config.data.datasets.items[0].split, "train[:20%]");
    assert_int_equal(
        load_file(corpus_path("configs/axolotl/llama-3_instruct-dpo-lora-8b.yml"), nullptr),
        ERR_UNSUPPORTED);
}

static void the_help_and_the_manual_come_from_the_table(void **)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    config_print_options(stream);
    fclose(stream);
    assert_non_null(
        strstr(text, "  --learning-rate                   The peak learning rate. [2e-4]\n"));
    free(text);

    buffer page = {};
    assert_ok(file_read_text(DOCS "/config.md", MIB, &page, &test_error));
    const char *marker = strstr(page.data, "-->\n\n");
    assert_non_null(marker);
    stream = open_memstream(&text, &size);
    fprintf(stream, "%.*s-->\n\n", (int)(marker - page.data), page.data);
    config_print_reference(stream);
    fclose(stream);
    if (getenv("VULKORA_UPDATE_DOCS"))
        assert_ok(file_write(DOCS "/config.md", text, size, &test_error));
    else if (strcmp(text, page.data) != 0)
        fail_msg("docs/config.md is out of date; run this test with VULKORA_UPDATE_DOCS=1");
    free(text);
    buffer_free(&page);
}

/* Writes a starter config for the options, and loads that in their place. */
static void load_starter(data_size data, char *const *options)
{
    buffer text = {};
    assert_ok(load(nullptr, options));
    assert_ok(config_starter(&config, data, &text, &test_error));
    assert_non_null(strstr(text.data, "takes more memory.\nlora_r: "));
    assert_ok(load(text.data, nullptr));
    buffer_free(&text);
}

static void a_starter_config_suits_the_data(void **)
{
    char *const *plain = OPTIONS("--base-model", "owner/model", "--datasets", "a: #b\nseed: 1");
    load_starter((data_size){5, 5, 100}, plain);
    assert_string_equal(config.data.datasets.items[0].path, "a: #b\nseed: 1");
    assert_true(config.data.micro_batch_size == 1 && config.num_epochs == 3);
    assert_true(config.lora_target_linear && config.seed == 42);
    assert_true(config.data.val_set_size == 0 && !config.load_best_model_at_end);

    load_starter((data_size){120, 120, 6000}, plain);
    assert_true(config.data.micro_batch_size == 4 && config.saves_per_epoch == 0);
    assert_true(config.data.val_set_size == 12 && config.load_best_model_at_end);

    load_starter((data_size){50000, 50000, 100000000}, plain);
    assert_true(config.data.micro_batch_size == 8 && config.num_epochs == 1);
    assert_true(config.data.val_set_size == 200 && config.evals_per_epoch == 4);

    load_starter((data_size){1, 60, 120000}, plain); /* one long text */
    assert_true(config.data.val_set_size == 0);

    load_starter((data_size){50000, 50000, 1000000},
                 OPTIONS("--base-model=m", "--datasets=a", "--test-datasets=b", "--eval-steps=7",
                         "--lora-target-modules=o_proj", "--micro-batch-size=3"));
    assert_true(config.data.val_set_size == 0 && config.load_best_model_at_end);
    assert_true(config.eval_steps == 7 && config.data.micro_batch_size == 3);
    assert_true(!config.lora_target_linear && config.lora_target_modules.count == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_those_of_the_manual),
        cmocka_unit_test(values_convert_by_their_key_and_survive_writing),
        cmocka_unit_test(files_saved_on_windows_load),
        cmocka_unit_test(faults_in_the_file_name_the_place_and_the_remedy),
        cmocka_unit_test(pasted_configs_are_explained),
        cmocka_unit_test(oversized_files_are_refused),
        cmocka_unit_test(the_command_line_wins),
        cmocka_unit_test(faults_on_the_command_line_are_wrong_usage),
        cmocka_unit_test(step_counts_follow_axolotl),
        cmocka_unit_test(axolotls_supervised_examples_load),
        cmocka_unit_test(inputs_are_found_here_and_then_beside_the_config),
        cmocka_unit_test(a_resumed_run_refuses_changes_by_name),
        cmocka_unit_test(a_starter_config_suits_the_data),
        cmocka_unit_test(the_help_and_the_manual_come_from_the_table),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
