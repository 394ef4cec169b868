/* `export`, and its files as bases and adapters. tests/interop gives them to other programs. */
#include "app/program.h"

#include "base/file.h"
#include "base/numbers.h"
#include "formats/gguf.h"

#include <math.h>

#define EXPORT(run, format, out, ...) \
    "export", run, "--format", format, "--out", out, "--threads", "1" __VA_OPT__(, ) __VA_ARGS__
#define ANSWER(...)                                                                      \
    assert_succeeds(vulkora("generate", __VA_ARGS__, "--prompt", "Hi", "--threads", "1", \
                            "--max-tokens", "12"))

static const char *train(const char *name, const char *base, const char *more)
{
    const char *data = scratch_file(text_format("%s.jsonl", name),
                                    "{\"prompt\": \"Hi\", \"completion\": \"Hello\"}\n");
    const char *config =
        scratch_file("config.yaml",
                     text_format("base_model: %s\ndatasets: [{path: %s}]\nthreads: 1\ndevice: cpu\n"
                                 "lora_target_linear: true\noutput_dir: %s\n%s",
                                 base, data, scratch_path(name), more));
    assert_succeeds(vulkora("train", config));
    return scratch_path(name);
}

#define LEARNS "learning_rate: 0.01\nmax_steps: 60\n"

static const char *tuned_run(void)
{
    static const char *run;
    return run = run ? run
                     : train("run", TINY_MODEL, LEARNS "peft_use_rslora: true\nlora_alpha: 8\n");
}

static const json_t *check_of(program_result result)
{
    return json_object_get(parse_json(assert_succeeds(result)), "check");
}

static size_t entries_in(const char *folder)
{
    arena pool = {};
    char **names;
    size_t count = 0;
    assert_ok(folder_list(folder, &pool, &names, &count, &test_error));
    arena_free(&pool);
    return count;
}

static void every_format_keeps_the_tuning(void **)
{
    static const char *const cases[][2] = {{"peft", "peft"},
                                           {"merged", "merged"},
                                           {"GGUF", "model.gguf"},
                                           {"gguf-lora", "new/lora.gguf"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const json_t *check = check_of(
            vulkora(EXPORT(tuned_run(), cases[i][0], scratch_path(cases[i][1]), "--json")));
        assert_string_equal(json_string_value(json_object_get(check, "rows")), "training");
        assert_near(number_at(check, "kept"), 1, 0.01);
        assert_true(json_is_false(json_object_get(check, "erased")));
    }
    assert_string_equal(ANSWER(scratch_path("peft")), "Hello\n");
    assert_string_equal(ANSWER(scratch_path("merged")), "Hello\n");
    assert_string_equal(ANSWER(scratch_path("model.gguf")), "Hello\n");
    const char *base = scratch_path("new/lora-base.gguf"), *adapter = scratch_path("new/lora.gguf");
    assert_string_equal(ANSWER(base, "--adapter", adapter), "Hello\n");
    assert_string_equal(ANSWER(TINY_MODEL, "--adapter", adapter), "Hello\n");
    assert_string_not_equal(ANSWER(base), "Hello\n");
    assert_contains(read_file(scratch_path("new"), "lora.Modelfile", nullptr), "./lora-base.gguf");
    assert_null(strstr(read_file(scratch_path("peft"), "README.md", nullptr), FIXTURES));
}

static double first_loss(const char *run)
{
    return number_at(json_array_get(read_lines(run, "metrics.jsonl"), 0), "loss");
}

static void the_check_gives_the_losses_of_the_whole_model(void **)
{
    const json_t *check = check_of(
        vulkora(EXPORT(tuned_run(), "gguf", scratch_path("f32.gguf"), "--quant", "f32", "--json")));
    const char *adapter = text_format("max_steps: 1\nlora_model_dir: %s\n", tuned_run());
    const double tuned = first_loss(train("again", TINY_MODEL, adapter));
    assert_near(number_at(check, "base_loss"), first_loss(tuned_run()), 2e-3);
    assert_near(number_at(check, "adapter_loss"), tuned, 2e-3);
    assert_near(number_at(check, "export_loss"), tuned, 2e-3);

    /* A GGUF adapter goes on from the same place. */
    assert_succeeds(
        vulkora(EXPORT(tuned_run(), "gguf-lora", scratch_path("start.gguf"), "--quant", "F32")));
    adapter = text_format("max_steps: 1\nlora_model_dir: %s\n", scratch_path("start.gguf"));
    assert_near(first_loss(train("onward", scratch_path("start-base.gguf"), adapter)), tuned, 2e-3);
}

/* The fixtures have Llama 3's scaling, biases, tied and untied heads, and widths that fit no block.
 */
static void each_family_survives_a_round_trip(void **)
{
    static const char *const names[] = {"llama", "qwen2", "qwen3"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *base = text_format(FIXTURES "/models/%s", names[i]);
        const char *adapter = text_format("%s/adapter", base);
        const char *file = scratch_path(text_format("%s.gguf", names[i]));
        const json_t *checks[] = {
            check_of(vulkora(
                EXPORT(adapter, "gguf", file, "--model", base, "--quant", "F32", "--json"))),
            check_of(vulkora(EXPORT(adapter, "gguf-lora", text_format("%s.lora", file), "--model",
                                    base, "--quant", "F32", "--json"))),
            check_of(vulkora(EXPORT(file, "merged", scratch_path(names[i]), "--json"))),
        };
        const double tuned = number_at(checks[0], "adapter_loss");
        assert_true(fabs(number_at(checks[0], "base_loss") - tuned) > 5e-3);
        for (size_t n = 0; n < COUNT_OF(checks); n++)
            assert_near(number_at(checks[n], "export_loss"), tuned, 1e-3);
    }
    assert_exits(vulkora("generate", TINY_MODEL, "--adapter", scratch_path("llama.gguf.lora"),
                         "--prompt", "Hi"),
                 1, "for the architecture llama");
    assert_exits(vulkora("generate", scratch_path("qwen3.gguf.lora"), "--prompt", "Hi"), 1,
                 "this is an adapter");
    assert_exits(vulkora("generate", scratch_path("qwen3.gguf"), "--adapter",
                         FIXTURES "/models/qwen2/adapter", "--prompt", "Hi"),
                 1, "use the base model that it was trained on");
}

static void a_quantized_gguf_trains_as_it_is(void **)
{
    const char *base = scratch_path("q4.gguf"), *merged = scratch_path("q4-tuned.gguf");
    const json_t *check =
        check_of(vulkora(EXPORT(TINY_MODEL, "gguf", base, "--quant", "q4_K_m", "--json")));
    assert_near(number_at(check, "export_loss"), number_at(check, "base_loss"), 0.1);
    const char *run = train("on-q4", base, LEARNS "adapter: qlora\n");
    assert_near(first_loss(run), first_loss(train("kept", base, "max_steps: 1\nadapter: lora\n")),
                0);
    assert_string_equal(ANSWER(run), "Hello\n");
    assert_exits(vulkora(EXPORT(run, "gguf", merged, "--base", "original")), 1, "came quantized");
    assert_succeeds(vulkora(EXPORT(run, "gguf", merged, "--quant", "Q4_K_M")));

    gguf *before, *after;
    assert_ok(gguf_open(base, &before, &test_error));
    assert_ok(gguf_open(merged, &after, &test_error));
    const gguf_tensor *embedding = gguf_find(before, "token_embd.weight");
    assert_int_equal(gguf_find(after, "blk.0.attn_q.weight")->format, WEIGHT_Q5_0);
    assert_memory_equal(embedding->data, gguf_find(after, embedding->name)->data, embedding->bytes);
    gguf_close(before);
    gguf_close(after);
}

static void eight_bits_are_closer_than_four(void **)
{
    const double exact = first_loss(train("exact", TINY_MODEL, "max_steps: 1\nadapter: lora\n"));
    const char *run = train("eight", TINY_MODEL, "max_steps: 1\nload_in_8bit: true\n");
    assert_true(first_loss(run) != exact);
    assert_near(first_loss(run), exact, fabs(first_loss(tuned_run()) - exact) / 3);
    const json_t *check =
        check_of(vulkora(EXPORT(run, "peft", scratch_path("eight-peft"), "--json")));
    assert_near(number_at(check, "base_loss"), first_loss(run), 1e-4);
}

/* The update is far below a step of Q4_0, which the base already has. */
static void erased_tuning_is_reported(void **)
{
    const char *base = scratch_path("q4_0.gguf");
    assert_succeeds(vulkora(EXPORT(TINY_MODEL, "gguf", base, "--quant", "Q4_0", "--no-check")));
    const char *run = train("faint", base, "learning_rate: 2e-4\nmax_steps: 4\n");
    assert_exits(vulkora(EXPORT(run, "gguf", scratch_path("faint.gguf"), "--quant", "Q4_0")), 0,
                 "use --quant Q8_0");
    const program_result fine =
        vulkora(EXPORT(run, "gguf", scratch_path("fine.gguf"), "--quant", "F16"));
    assert_contains(assert_succeeds(fine), "The export keeps");
    assert_null(strstr(fine.err, "erased"));

    assert_ok(path_remove(scratch_path("faint.jsonl"), &test_error));
    assert_exits(vulkora(EXPORT(run, "peft", scratch_path("no-data"))), 0,
                 "checked on random tokens");
    assert_succeeds(vulkora(EXPORT(tuned_run(), "gguf", base, "--overwrite", "--no-check")));
    assert_exits(vulkora(EXPORT(run, "merged", scratch_path("other"))), 1, "has changed since");
}

static void a_failed_export_leaves_nothing_and_loses_nothing(void **)
{
    const char *folder = scratch_path("full"), *old = scratch_file("full/old.gguf", "mine");
    const program_options full = {.file_size_limit = 20000};
    static const char *const formats[] = {"peft", "merged", "gguf", "gguf-lora"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const char *out = i < 2 ? scratch_path("full/new") : old;
        assert_exits(program_finish(program_start(
                         WORDS(EXPORT(tuned_run(), formats[i], out, "--overwrite")), full)),
                     1, "cannot write");
    }
    assert_exits(vulkora(EXPORT(tuned_run(), "gguf", old)), 1, "add --overwrite");
    assert_exits(vulkora(EXPORT(tuned_run(), "merged", folder)), 1, "add --overwrite");
    assert_exits(vulkora(EXPORT(tuned_run(), "gguf", folder)), 1, "is a folder");
    assert_exits(vulkora(EXPORT(tuned_run(), "merged", tuned_run(), "--overwrite")), 1,
                 "own source");
    assert_exits(vulkora(EXPORT(TINY_MODEL, "peft", scratch_path("full/new"))), 1,
                 "has no adapter");
    assert_exits(vulkora(EXPORT(tuned_run(), "gguf", old, "--quant", "Q2_K")), 2, "choose F16");
    assert_exits(vulkora(EXPORT(tuned_run(), "merged", old, "--quant", "Q8_0")), 2,
                 "use --format gguf");
    assert_exits(vulkora(EXPORT(tuned_run(), "onnx", old)), 2, "choose peft");
    assert_int_equal(entries_in(folder), 1);
    assert_string_equal(read_file(folder, "old.gguf", nullptr), "mine");

    assert_succeeds(vulkora(EXPORT(tuned_run(), "merged", folder, "--overwrite")));
    assert_string_equal(read_file(folder, "old.gguf", nullptr), "mine");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_keeps_the_tuning),
        cmocka_unit_test(the_check_gives_the_losses_of_the_whole_model),
        cmocka_unit_test(each_family_survives_a_round_trip),
        cmocka_unit_test(a_quantized_gguf_trains_as_it_is),
        cmocka_unit_test(eight_bits_are_closer_than_four),
        cmocka_unit_test(erased_tuning_is_reported),
        cmocka_unit_test(a_failed_export_leaves_nothing_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
