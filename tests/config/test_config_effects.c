/* No key is accepted and then ignored: setting each one changes a real run of a tiny model. Whether
 * the change is the right one is for the tests of the part that reads the key. */
#include "support/support.h"

#include "app/commands.h"
#include "base/numbers.h"
#include "base/random.h"
#include "formats/peft.h"
#include "train/config_keys.h"
#include "train/metrics_read.h"

#include <stdlib.h>
#include <unistd.h>

#define TURNS(question, answer)                                             \
    "{\"messages\": [{\"role\": \"user\", \"content\": \"" question "\"}, " \
    "{\"role\": \"assistant\", \"content\": \"" answer "\"}]}\n"

static const char CONFIG[] = "base_model: tiny\n"
                             "datasets: [train.jsonl]\n"
                             "learning_rate: 1e-2\n"
                             "device: cpu\n"
                             "threads: 1\n";

typedef enum {
    ADAPTER, /* its bytes change */
    OUTPUTS, /* other files or the evaluated steps change, and the adapter does not */
    REFUSAL, /* the run fails, which shows that the value is looked at */
} change;

#define OVERFITTING \
    "--test_datasets=other.jsonl --num_epochs=30 --lr_scheduler=constant --save_strategy=no"

/* `options` sets the key. Both runs also get `shared`. Words are separated by spaces. */
static const struct {
    const char *options, *shared;
    change expected;
} CASES[] = {
    {"--base_model=absent/nested/folder", "", REFUSAL},
    {"--adapter=lora", "", ADAPTER},
    {"--load_in_4bit=false", "", ADAPTER},
    {"--load_in_8bit", "--adapter=lora", ADAPTER},
    {"--lora_r=4", "", ADAPTER},
    {"--lora_alpha=8", "", ADAPTER},
    {"--lora_dropout=0.2", "", ADAPTER},
    {"--lora_target_modules=o_proj", "", ADAPTER},
    {"--lora_target_linear", "", ADAPTER},
    {"--lora_model_dir=tiny/adapter", "", ADAPTER},
    {"--peft_use_rslora", "", ADAPTER},
    {"--datasets=other.jsonl", "", ADAPTER},
    {"--test_datasets=other.jsonl", "", OUTPUTS},
    {"--val_set_size=1", "", ADAPTER},
    {"--sequence_len=30", "", ADAPTER},
    {"--excess_length_strategy=truncate", "--sequence_len=30", ADAPTER},
    {"--train_on_inputs", "", ADAPTER},
    {"--chat_template=llama3", "", REFUSAL},
    {"--chat_template_jinja=plain.jinja", "", ADAPTER},
    {"--special_tokens={eos_token:\t<|endoftext|>}", "--chat_template_jinja=plain.jinja", ADAPTER},
    {"--eot_tokens=<|absent|>", "", REFUSAL},
    {"--micro_batch_size=2", "", ADAPTER},
    {"--gradient_accumulation_steps=2", "", ADAPTER},
    {"--sample_packing", "--sequence_len=128", ADAPTER},
    {"--curriculum_sampling", "", ADAPTER},
    {"--num_epochs=0.5", "", ADAPTER},
    {"--max_steps=3", "", ADAPTER},
    {"--seed=1", "", ADAPTER},
    {"--learning_rate=1e-3", "", ADAPTER},
    {"--optimizer=sgd", "", ADAPTER},
    {"--adam_beta1=0.5", "", ADAPTER},
    {"--adam_beta2=0.5", "", ADAPTER},
    {"--adam_epsilon=1e-3", "", ADAPTER},
    {"--weight_decay=0.1", "", ADAPTER},
    {"--max_grad_norm=1e-3", "", ADAPTER},
    {"--lr_scheduler=linear", "", ADAPTER},
    {"--cosine_min_lr_ratio=0.5", "", ADAPTER},
    {"--warmup_steps=2", "", ADAPTER},
    {"--warmup_ratio=0.5", "", ADAPTER},
    {"--eval_steps=1", "--val_set_size=1", OUTPUTS},
    {"--evals_per_epoch=2", "--test_datasets=other.jsonl", OUTPUTS},
    {"--eval_strategy=no", "--val_set_size=1 --num_epochs=2", OUTPUTS},
    {"--load_best_model_at_end", OVERFITTING, ADAPTER},
    {"--early_stopping_patience=1", "--val_set_size=1 --eval_steps=1 --learning_rate=0", OUTPUTS},
    {"--save_steps=1", "", OUTPUTS},
    {"--saves_per_epoch=2", "", OUTPUTS},
    {"--save_strategy=no", "--num_epochs=2", OUTPUTS},
    {"--save_minutes=1e-12", "--num_epochs=2 --save_steps=1000", OUTPUTS},
    {"--save_total_limit=1", "--save_steps=1", OUTPUTS},
    {"--resume_from_checkpoint=absent", "", REFUSAL},
    {"--use_tensorboard", "", OUTPUTS},
    {"--device=abacus", "", REFUSAL},
    {"--precision=f32", "", ADAPTER},
    {"--kernel_tier=abacus", "", REFUSAL},
    {"--device_memory=10KiB", "", REFUSAL},
};

/* These need a Hub, an earlier run or a clock, and have tests of their own. */
#define TESTED_ELSEWHERE                                                              \
    "revision_of_model output_dir overwrite_output_dir auto_resume_from_checkpoints " \
    "threads share_prefixes"

typedef struct {
    status result;
    uint64_t adapter, outputs; /* hashes */
} outcome;

static void read_run_file(const char *name, buffer *out)
{
    file_path path;
    mapped_file file;
    assert_ok(path_format(&path, &test_error, "model-out/%s", name));
    assert_ok(file_map(path.text, &file, &test_error));
    buffer_truncate(out, 0);
    buffer_append(out, file.data, file.size);
    file_unmap(&file);
}

static void hash_run(outcome *out)
{
    buffer bytes = {}, parsed = {};
    read_run_file(PEFT_WEIGHTS_FILE, &bytes);
    out->adapter = hash_bytes(0, bytes.data, bytes.size);
    read_run_file(METRICS_FILE, &bytes);
    assert_ok(metrics_parse(bytes.data, &parsed, &test_error));
    const step_metrics *steps = (const void *)parsed.data;
    for (size_t i = 0; i < parsed.size / sizeof *steps; i++)
        out->outputs = hash_bytes(out->outputs, &steps[i].evaluated, sizeof(bool));
    buffer_free(&bytes);
    buffer_free(&parsed);

    arena pool = {};
    char **names;
    size_t count;
    assert_ok(folder_list("model-out", &pool, &names, &count, &test_error));
    for (size_t i = 0; i < count; i++)
        out->outputs = hash_bytes(out->outputs, names[i], strlen(names[i]));
    arena_free(&pool);
}

static outcome train_with(const char *shared, const char *options)
{
    char line[1024], *words[16];
    int count = 0;
    snprintf(line, sizeof line, "config.yaml %s %s", shared, options);
    for (char *word = strtok(line, " "); word; word = strtok(nullptr, " "))
        words[count++] = word;
    assert_ok(path_remove("model-out", &test_error));
    outcome out = {.result = command_train(count, words, &test_error)};
    if (out.result == OK)
        hash_run(&out);
    return out;
}

static int write_files(void **)
{
    scratch_file("config.yaml", CONFIG);
    scratch_file("train.jsonl", TURNS("a", "b") TURNS("c", "d e") TURNS("f", "g")
                                    TURNS("h", "1 2 3 4 5 6 7 8 9 1 2 3 4 5 6 7 8 9"));
    scratch_file("other.jsonl", TURNS("x", "y"));
    scratch_file("plain.jinja", "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}");
    return setenv("VULKORA_CACHE", scratch_path("cache"), 1) || chdir(scratch_path(".")) ||
           symlink(FIXTURES "/models/qwen3", "tiny");
}

static void each_key_changes_the_run(void **)
{
    const outcome plain = train_with("", ""), again = train_with("", "");
    assert_ok(plain.result);
    assert_true(plain.adapter == again.adapter && plain.outputs == again.outputs);
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        const outcome without = *CASES[i].shared ? train_with(CASES[i].shared, "") : plain;
        assert_ok(without.result);
        const outcome with = train_with(CASES[i].shared, CASES[i].options);
        const int seen = with.result != OK                 ? REFUSAL
                         : with.adapter != without.adapter ? ADAPTER
                         : with.outputs != without.outputs ? OUTPUTS
                                                           : -1;
        if (seen != (int)CASES[i].expected)
            fail_msg("%s made change %d, not %d. %s", CASES[i].options, seen, CASES[i].expected,
                     with.result == OK ? "" : test_error.message);
    }
}

static void each_key_has_a_case(void **)
{
    for (size_t k = 0; k < CONFIG_TABLE.count; k++) {
        const char *name = CONFIG_TABLE.keys[k].name;
        bool covered = config_word_listed(TESTED_ELSEWHERE, name);
        for (size_t i = 0; i < COUNT_OF(CASES); i++) {
            const char *option = CASES[i].options + strlen("--");
            covered |= strcspn(option, "=") == strlen(name) && strstr(option, name) == option;
        }
        if (!covered)
            fail_msg("%s has no case", name);
    }
}

static void write_rows(const char *name, const char *row)
{
    buffer rows = {};
    for (int i = 0; i < 20; i++)
        buffer_append_text(&rows, row);
    scratch_file(name, rows.data);
    buffer_free(&rows);
}

static void replace_first(buffer *text, const char *old, const char *replacement)
{
    const char *found = strstr(text->data, old);
    if (!found)
        return;
    buffer changed = {};
    buffer_format(&changed, "%.*s%s%s", (int)(found - text->data), text->data, replacement,
                  found + strlen(old));
    buffer_free(text);
    *text = changed;
}

/* Only the model, the data and the keys that belong to the model are replaced. */
static void axolotls_supervised_examples_train(void **)
{
    static const char *const replacements[][2] = {
        {"teknium/GPT4-LLM-Cleaned", "alpaca.jsonl"},
        {"mlabonne/FineTome-100k", "sharegpt.jsonl"},
        {"cgato/SlimOrcaDedupCleaned", "sharegpt.jsonl"},
        {"<|end_of_text|>", "<|endoftext|>"},
        {"<end_of_turn>", "<|im_end|>"},
    };
    static const char *const examples[] = {"llama-3_qlora-1b.yml", "qwen3_32b-qlora.yaml",
                                           "qwen3.5_27b-qlora.yaml",
                                           "gemma3_gemma-3-270m-qlora.yml"};
    const char *folder = corpus_path("configs/axolotl");
    write_rows("alpaca.jsonl", "{\"instruction\": \"a\", \"input\": \"\", \"output\": \"b\"}\n");
    write_rows("sharegpt.jsonl", "{\"conversations\": [{\"from\": \"human\", \"value\": \"a\"}, "
                                 "{\"from\": \"gpt\", \"value\": \"b\"}]}\n");
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        file_path path;
        buffer text = {};
        assert_ok(path_format(&path, &test_error, "%s/%s", folder, examples[i]));
        assert_ok(file_read_text(path.text, MIB, &text, &test_error));
        for (size_t r = 0; r < COUNT_OF(replacements); r++)
            replace_first(&text, replacements[r][0], replacements[r][1]);
        scratch_file("config.yaml", text.data);
        buffer_free(&text);
        assert_ok(train_with("--base_model=tiny --chat_template=chatml",
                             "--output_dir=model-out --threads=1")
                      .result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_key_changes_the_run),
        cmocka_unit_test(each_key_has_a_case),
        cmocka_unit_test(axolotls_supervised_examples_train),
    };
    return cmocka_run_group_tests(tests, write_files, nullptr);
}
