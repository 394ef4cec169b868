/* Input at and past the stated limits. The whole program runs under caps on time and memory. */
#include "base/file.h"
#include "data_fixture.h"
#include "datasets/input_limits.h"

#include <stdlib.h>
#include <sys/resource.h>

/* `middle` is repeated. The text goes straight to a file, and takes no memory here. */
static const char *large_file(const char *name, const char *start, const char *middle, size_t times,
                              const char *end)
{
    FILE *file = fopen(scratch_path(name), "w");
    assert_non_null(file);
    fputs(with_double_quotes(start), file);
    middle = with_double_quotes(middle);
    for (size_t i = 0; i < times; i++)
        fputs(middle, file);
    fputs(with_double_quotes(end), file);
    assert_int_equal(fclose(file), 0);
    return scratch_path(name);
}

static void a_row_has_at_most_16_mib(void **)
{
    const char *kib = repeated("abc ", 256);
    const size_t limit = ROW_BYTES_LIMIT / 1024;
    const char *const cases[][3] = {
        {"large.jsonl", "{'text': '", "'}"},
        {"large.json", "[{'text': '", "'}]"},
        {"large.csv", "text\n'", "'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *path = large_file(cases[i][0], cases[i][1], kib, limit, cases[i][2]);
        assert_refused(prepare(nullptr, .path = path), "passes the limit of 16 MiB");
    }
    assert_examples("«a</s>»", nullptr,
                    .path =
                        large_file("large.jsonl", "{'text': 'a', 'x': '", kib, limit - 1, "'}"));
}

static const char *nested(const char *start, size_t depth, const char *end)
{
    return formatted("%s%s%s%s", start, repeated("[", depth), repeated("]", depth), end);
}

static void nesting_and_values_are_limited(void **)
{
    assert_ok(prepare(nested("{'prompt': 'a', 'completion': ", ROW_NESTING_LIMIT - 1, "}")));
    assert_refused(prepare(nested("{'text': ", ROW_NESTING_LIMIT, "}")), "nests 65 deep");
    assert_refused(prepare(nested("{'messages': '", 1000000, "'}")), "the limit is 64");
    assert_refused(prepare(nullptr, .path = large_file("large.jsonl", "{'input_ids': [", "1,",
                                                       ROW_VALUES_LIMIT, "1]}")),
                   "the limit for a row is 1048576");
    assert_refused(
        prepare(formatted("text\na%s", repeated(",", TABLE_COLUMNS_LIMIT)), .file = "wide.csv"),
        "the limit of 16384 columns");
    scratch_file(formatted("deep/%sa.txt", repeated("d/", FOLDER_DEPTH_LIMIT + 1)), "a");
    assert_refused(prepare(nullptr, .path = scratch_path("deep")), "deeper than the limit of 16");
}

static const char *long_conversation(size_t exchanges, size_t words)
{
    const char *exchange = formatted(USER("%s") "," ASSISTANT("b") ",", repeated("abc ", words));
    return large_file("large.jsonl", "{'messages': [", exchange, exchanges - 1,
                      USER("a") "," ASSISTANT("b") "]}");
}

static void a_conversation_has_at_most_2000_messages(void **)
{
    assert_ok(prepare(nullptr, .path = long_conversation(ROW_MESSAGES_LIMIT / 2, 1)));
    assert_int_equal(dataset_counts(prepared, SET_TRAIN).trained_tokens, ROW_MESSAGES_LIMIT);
    assert_refused(prepare(nullptr, .path = long_conversation(ROW_MESSAGES_LIMIT / 2 + 1, 1)),
                   "the limit of 2000 messages");
}

static void turns_past_the_length_limit_are_not_rendered(void **)
{
    const char *path = long_conversation(ROW_MESSAGES_LIMIT / 2, 1000);
    assert_refused(prepare(nullptr, .path = path, .request.context_limit = 131072),
                   "longer than 131072 tokens");
    assert_ok(prepare(nullptr, .path = path, .request.context_limit = 131072,
                      .keys = "train_on_inputs: true\nexcess_length_strategy: truncate"));
    assert_in_range(dataset_counts(prepared, SET_TRAIN).trained_tokens, 130000, 131072);
}

static void a_template_that_never_ends_stops_the_first_row(void **)
{
    const char *rows = repeated(CHAT(USER("a") "," ASSISTANT("b")), 500);
    const char *endless = "{% set many = range(99999) %}{% for i in many %}{% for j in many %}"
                          "{% endfor %}{% endfor %}";
    assert_refused(prepare(rows, .template = endless, .request.skip_bad_rows = true), "steps");
    assert_refused(prepare(rows, .template = "{% for i in range(99999) %}{{ 'a' * 99999 }}"
                                             "{% endfor %}"),
                   "MiB");
}

/* The tokens of this file take more memory than the store keeps. */
static void tokens_spill_to_a_file(void **)
{
    const char *row = formatted("{'prompt': 'a', 'completion': '%s'}\n", repeated("b", 997));
    const char *path = large_file("large.jsonl", "{'text': 'first'}\n", row, 5000, "{'text': 'z'}");
    assert_ok(prepare(nullptr, .path = path, .template = NO_TEMPLATE, .request.threads = 2));
    assert_int_equal(dataset_counts(prepared, SET_TRAIN).trained_tokens, 5 + 5000 * 998 + 1);
    token_example example;
    assert_ok(dataset_example(prepared, SET_TRAIN, 0, &example, &test_error));
    assert_memory_equal(example.input_ids, ((int32_t[]){'f', 'i', 'r', 's', 't', TOKEN_EOS}), 24);
    assert_ok(dataset_example(prepared, SET_TRAIN, 5001, &example, &test_error));
    assert_int_equal(example.input_ids[0], 'z');

    setenv("TMPDIR", scratch_path("absent"), 1);
    assert_refused(prepare(nullptr, .path = path), "set TMPDIR to a folder with room");
    unsetenv("TMPDIR");
}

static void parquet_is_never_held_whole(void **)
{
    const status st = prepare(nullptr, .path = FIXTURES "/data/swelling.parquet");
    skip_without_parquet(st);
    assert_ok(st);
    assert_int_equal(dataset_counts(prepared, SET_TRAIN).examples, 60000);
    for (int i = 0; i < 60000; i++) {
        token_example example;
        assert_ok(dataset_example(prepared, SET_TRAIN, i, &example, &test_error));
        assert_int_equal(example.input_ids[0], 'a' + i % 7);
    }
}

static int set_caps(void **)
{
#ifdef __SANITIZE_ADDRESS__ /* which is slower, and reserves terabytes */
    return setrlimit(RLIMIT_CPU, &(struct rlimit){150, 150});
#else
    return setrlimit(RLIMIT_CPU, &(struct rlimit){15, 15}) ||
           setrlimit(RLIMIT_DATA, &(struct rlimit){400 * MIB, 400 * MIB});
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_has_at_most_16_mib),
        cmocka_unit_test(nesting_and_values_are_limited),
        cmocka_unit_test(a_conversation_has_at_most_2000_messages),
        cmocka_unit_test(turns_past_the_length_limit_are_not_rendered),
        cmocka_unit_test(a_template_that_never_ends_stops_the_first_row),
        cmocka_unit_test(tokens_spill_to_a_file),
        cmocka_unit_test(parquet_is_never_held_whole),
    };
    return cmocka_run_group_tests(tests, set_caps, nullptr);
}
