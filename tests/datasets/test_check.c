/* The `check` command, on a model folder that has no weights. */
#include "app/program.h"
#include "data_fixture.h"

#include <stdlib.h>

static const char *config;

static void write_config(const char *rows, const char *keys)
{
    const char *const names[] = {"config.json", "tokenizer.json", "tokenizer_config.json"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        scratch_file(formatted("model/%s", names[i]), read_file(TINY_MODEL, names[i], nullptr));
    setenv("VULKORA_CACHE", scratch_path("cache"), 1);
    config = scratch_file("check.yaml",
                          formatted("base_model: %s\ndevice: cpu\ndatasets: [%s]\n%s\n",
                                    scratch_path("model"),
                                    scratch_file("rows.jsonl", with_double_quotes(rows)), keys));
}

static void check_shows_the_data_and_the_plan(void **)
{
    const char *row = CHAT(USER("Hi") "," ASSISTANT("Hello"));
    const char *held = scratch_file("held.jsonl", with_double_quotes(row));
    write_config(formatted("%s{'input_ids': [1, 2]}", row), formatted("test_datasets: [%s]", held));
    const char *printed = assert_succeeds(vulkora("check", config));
    assert_contains(printed, "Hi<|im_end|>\n    <|im_start|>assistant\n    «Hello<|im_end|>»");
    assert_contains(printed, "2 to      2         1 ####");
    assert_contains(printed, "1 of the 1 validation examples are in the training data too");
    assert_contains(printed, "held.jsonl: line 1 repeats");
    assert_contains(printed, "for passes of");
    assert_contains(printed, "Time:         unknown until");
}

static void a_long_prompt_leaves_room_for_the_answer(void **)
{
    write_config(formatted("{'input_ids': [%s2], 'labels': [%s2]}", repeated("1,", 230),
                           repeated("-100,", 230)),
                 "sequence_len: 256");
    const char *printed = assert_succeeds(vulkora("check", config));
    assert_contains(printed, "1 [... 30 tokens ...] 1");
    assert_contains(printed, "1 «2»");
}

static void bad_rows_are_all_listed_and_fail_the_check(void **)
{
    write_config("{'text': 'a'}\n{'text'\n\n{'x': 1}\n{'text': ''}", "");
    const char *printed = assert_exits(vulkora("check", config), 1, "2 bad row(s)");
    assert_contains(printed, "rows.jsonl: line 2: invalid JSON");
    assert_contains(printed, "rows.jsonl: line 4: no format");
    assert_contains(printed, "line 5) dropped with nothing to train on");

    printed = assert_exits(vulkora("check", config, "--json"), 1, "2 bad row(s)");
    json_t *result = json_loads(printed, 0, nullptr);
    int rows, examples, empty, first, second, bytes;
    assert_int_equal(json_unpack(result, "{si s{si} s{si} s[{si}{si}!] s{si} sn}", "rows", &rows,
                                 "train", "examples", &examples, "notes", "no_targets", &empty,
                                 "bad_rows", "line", &first, "line", &second, "plan",
                                 "device_bytes", &bytes, "estimated_seconds"),
                     0);
    assert_true(rows == 4 && examples == 1 && empty == 1 && first == 2 && second == 4 && bytes > 0);
    json_decref(result);
}

static void a_job_that_does_not_fit_still_shows_its_data(void **)
{
    write_config("{'input_ids': [5, 6]}", "device_memory: 64KiB");
    const char *printed = assert_exits(vulkora("check", config), 1, "64");
    assert_contains(printed, "«5 6»");
}

static void the_dump_holds_the_training_examples(void **)
{
    const char *rows = "{'input_ids': [5, 6, 7], 'labels': [-100, 6, -100]}\n"
                       "{'input_ids': [8, 9], 'labels': [8, 3]}\n";
    write_config(rows, "");
    assert_succeeds(vulkora("check", config, "--dump", scratch_path("dump.jsonl")));
    assert_string_equal(read_file(scratch_path("."), "dump.jsonl", nullptr),
                        with_double_quotes(rows));
    assert_exits(vulkora("check", config, "--dump", scratch_path("model/../rows.jsonl")), 2,
                 "would replace the data");
    assert_exits(vulkora("check", config, "--dump", scratch_path("model")), 2,
                 "needs a plain file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(check_shows_the_data_and_the_plan),
        cmocka_unit_test(a_long_prompt_leaves_room_for_the_answer),
        cmocka_unit_test(bad_rows_are_all_listed_and_fail_the_check),
        cmocka_unit_test(a_job_that_does_not_fit_still_shows_its_data),
        cmocka_unit_test(the_dump_holds_the_training_examples),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
