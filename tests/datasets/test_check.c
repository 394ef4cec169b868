/* The `check` command, on a model folder that has no weights. */
#include "app/commands.h"
#include "base/file.h"
#include "base/json.h"
#include "data_fixture.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static const char *config, *printed;

static const char *file_text(const char *path)
{
    buffer text = {0};
    assert_ok(file_read_text(path, MIB, &text, &test_error));
    const char *copy = formatted("%s", buffer_text(&text));
    buffer_free(&text);
    return copy;
}

static void write_config(const char *rows, const char *keys)
{
    const char *const names[] = {"config.json", "tokenizer.json", "tokenizer_config.json"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        scratch_file(formatted("model/%s", names[i]),
                     file_text(formatted(FIXTURES "/models/qwen3/%s", names[i])));
    setenv("VULKORA_CACHE", scratch_path("cache"), 1);
    config = scratch_file("check.yaml",
                          formatted("base_model: %s\ndevice: cpu\ndatasets: [%s]\n%s\n",
                                    scratch_path("model"),
                                    scratch_file("rows.jsonl", with_double_quotes(rows)), keys));
}

/* Sets `printed` to the standard output. The arguments may be NULL. */
static status check(const char *first, const char *second)
{
    char *words[] = {(char *)config, (char *)first, (char *)second};
    fflush(stdout);
    const int own = dup(STDOUT_FILENO);
    const int file = open(scratch_path("printed"), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    dup2(file, STDOUT_FILENO);
    const status st = command_check(1 + !!first + !!second, words, &test_error);
    fflush(stdout);
    dup2(own, STDOUT_FILENO);
    close(own);
    close(file);
    printed = file_text(scratch_path("printed"));
    return st;
}

#define assert_printed(words)                             \
    do {                                                  \
        if (!strstr(printed, words))                      \
            fail_msg("%s\nlacks \"%s\"", printed, words); \
    } while (0)

static void check_shows_the_data_and_the_plan(void **state)
{
    (void)state;
    const char *row = CHAT(USER("Hi") "," ASSISTANT("Hello"));
    const char *held = scratch_file("held.jsonl", with_double_quotes(row));
    write_config(formatted("%s{'input_ids': [1, 2]}", row), formatted("test_datasets: [%s]", held));
    assert_ok(check(NULL, NULL));
    assert_printed("Hi<|im_end|>\n    <|im_start|>assistant\n    «Hello<|im_end|>»");
    assert_printed("2 to      2         1 ####");
    assert_printed("1 of the 1 validation examples are in the training data too");
    assert_printed("held.jsonl: line 1 repeats");
    assert_printed("for passes of");
    assert_printed("Time:         unknown until");
}

static void a_long_prompt_leaves_room_for_the_answer(void **state)
{
    (void)state;
    write_config(formatted("{'input_ids': [%s2], 'labels': [%s2]}", repeated("1,", 230),
                           repeated("-100,", 230)),
                 "sequence_len: 256");
    assert_ok(check(NULL, NULL));
    assert_printed("1 [... 30 tokens ...] 1");
    assert_printed("1 «2»");
}

static void bad_rows_are_all_listed_and_fail_the_check(void **state)
{
    (void)state;
    write_config("{'text': 'a'}\n{'text'\n\n{'x': 1}\n{'text': ''}", "");
    assert_refused(check(NULL, NULL), "2 bad row(s)");
    assert_printed("rows.jsonl: line 2: invalid JSON");
    assert_printed("rows.jsonl: line 4: no format");
    assert_printed("line 5) dropped with nothing to train on");

    assert_refused(check("--json", NULL), "2 bad row(s)");
    json_t *result = json_loads(printed, 0, NULL);
    int rows, examples, empty, first, second, bytes;
    assert_int_equal(json_unpack(result, "{si s{si} s{si} s[{si}{si}!] s{si} sn}", "rows", &rows,
                                 "train", "examples", &examples, "notes", "no_targets", &empty,
                                 "bad_rows", "line", &first, "line", &second, "plan",
                                 "device_bytes", &bytes, "estimated_seconds"),
                     0);
    assert_true(rows == 4 && examples == 1 && empty == 1 && first == 2 && second == 4 && bytes > 0);
    json_decref(result);
}

static void a_job_that_does_not_fit_still_shows_its_data(void **state)
{
    (void)state;
    write_config("{'input_ids': [5, 6]}", "device_memory: 64KiB");
    assert_refused(check(NULL, NULL), "64");
    assert_printed("«5 6»");
}

static void the_dump_holds_the_training_examples(void **state)
{
    (void)state;
    const char *rows = "{'input_ids': [5, 6, 7], 'labels': [-100, 6, -100]}\n"
                       "{'input_ids': [8, 9], 'labels': [8, 3]}\n";
    write_config(rows, "");
    assert_ok(check("--dump", scratch_path("dump.jsonl")));
    assert_string_equal(file_text(scratch_path("dump.jsonl")), with_double_quotes(rows));
    assert_refused(check("--dump", scratch_path("model/../rows.jsonl")), "would replace the data");
    assert_refused(check("--dump", scratch_path("model")), "needs a plain file");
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
    return cmocka_run_group_tests(tests, NULL, NULL);
}
