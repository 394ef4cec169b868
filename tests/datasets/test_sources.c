/* Which files and rows an entry names: folders, splits and their slices, and the Hub. */
#include "data_fixture.h"
#include "formats/mock_hub.h"

#include <stdlib.h>

#define REPO "datasets/owner/set"

/* A row of text for each letter. */
static const char *rows_of(const char *letters)
{
    const char *rows = "";
    for (; *letters; letters++)
        rows = formatted("%s{\"text\": \"%c\"}\n", rows, *letters);
    return rows;
}

static const char *letters_of(set_kind set)
{
    const char *letters = "";
    for (int64_t i = 0; i < dataset_counts(prepared, set).examples; i++) {
        token_example example;
        assert_ok(dataset_example(prepared, set, i, &example, &test_error));
        letters = formatted("%s%c", letters, example.input_ids[0]);
    }
    return letters;
}

#define assert_letters(want, ...)                         \
    do {                                                  \
        assert_ok(prepare(nullptr, __VA_ARGS__));         \
        assert_string_equal(letters_of(SET_TRAIN), want); \
    } while (0)

static void slices_take_the_rows_that_the_datasets_library_takes(void **)
{
    scratch_file("sliced/1.jsonl", rows_of("abcd"));
    scratch_file("sliced/2.csv", "text\ne\nf\ng\nh\ni\nj\n");
    const char *folder = scratch_path("sliced");
    const char *const cases[][2] = {
        {"train", "abcdefghij"},  {"train[:20%]", "ab"},  {"train[3:6]", "def"},
        {"train[-3:]", "hij"},    {"train[:-80%]", "ab"}, {"train[8:99]", "ij"},
        {"train[25%:35%]", "cd"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_letters(cases[i][1], .path = folder, .entry = formatted("split: '%s'", cases[i][0]));
    assert_refused(prepare(nullptr, .path = folder, .entry = "split: 'train[50:]'"), "has no rows");
    assert_refused(prepare(nullptr, .path = folder, .entry = "split: train+test"),
                   "an entry of its own");
    assert_refused(prepare(nullptr, .path = folder, .entry = "split: test"), "no file belongs");
}

static void a_folders_file_names_tell_their_splits(void **)
{
    scratch_file("named/my_train.jsonl", rows_of("ab"));
    scratch_file("named/valid.jsonl", rows_of("v"));
    scratch_file("named/README.md", "Notes");
    scratch_file("named/.hidden/train.jsonl", rows_of("x"));
    const char *folder = scratch_path("named");
    assert_letters("ab", .path = folder, .keys = formatted("test_datasets: [{path: %s}]", folder));
    assert_string_equal(letters_of(SET_VALIDATION), "v");
    assert_letters("vab", .path = folder, .entry = "data_files: [valid.jsonl, 'my*']");
    assert_letters("abv", .path = formatted("%s/*.jsonl", folder));
    assert_letters("v", .path = "json", .entry = formatted("data_files: %s/valid.jsonl", folder));
}

static void a_folder_of_documents_is_read_whole(void **)
{
    scratch_file("books/a night train.txt", "a");
    scratch_file("books/more/the test.md", "b");
    scratch_file("books/picture.png", "x");
    assert_letters("ab", .path = scratch_path("books"));
}

static void several_sets_are_joined(void **)
{
    const char *second = scratch_file("second.csv", "body\nc\n");
    assert_letters("abc", .path = scratch_file("first.jsonl", rows_of("ab")),
                   .entry = formatted("}, {path: %s, field: body", second));
}

static void wrong_paths_say_what_is_wrong(void **)
{
    mock_hub_reset();
    assert_refused(prepare(nullptr, .path = "data/missing.jsonl"), "there is no file or folder");
    assert_int_equal(mock_hub.requests, 0);
    assert_refused(prepare("x", .file = "rows.xlsx"), "or set ds_type");
    assert_refused(prepare(nullptr, .path = "owner/absent"), "owner/absent");
}

static void add_text(const char *name, const char *text, bool large)
{
    mock_hub_add(REPO, name, text, strlen(text), large);
}

static void a_hub_dataset_is_fetched_by_split_and_kept(void **)
{
    mock_hub_reset();
    add_text("README.md", "# A set without configurations", false);
    add_text("data/train-00000-of-00002.jsonl", rows_of("abc"), true);
    add_text("data/train-00001-of-00002.jsonl", rows_of("de"), true);
    add_text("data/test-00000-of-00001.jsonl", rows_of("tu"), true);
    add_text("notes.txt", "x", false);
    assert_letters("abcd", .path = "owner/set", .entry = "split: 'train[:80%]'");
    assert_int_equal(mock_hub.large_bytes_sent, strlen(rows_of("abcde")));
    assert_letters("abcde", .path = "owner/set",
                   .keys = "test_datasets: [{path: owner/set, split: 'test[1:]'}]");
    assert_string_equal(letters_of(SET_VALIDATION), "u");

    setenv("HF_HUB_OFFLINE", "1", 1);
    mock_hub.requests = 0;
    assert_letters("de", .path = "owner/set", .entry = "split: 'train[3:]'");
    assert_int_equal(mock_hub.requests, 0);
    unsetenv("HF_HUB_OFFLINE");
}

static void a_slice_by_rows_fetches_only_the_files_that_it_reaches(void **)
{
    mock_hub_reset();
    add_text("train-00000-of-00002.jsonl", rows_of("abc"), true);
    add_text("train-00001-of-00002.jsonl", rows_of("de"), true);
    assert_letters("ab", .path = "owner/set", .entry = "split: 'train[:2]'");
    assert_int_equal(mock_hub.large_bytes_sent, strlen(rows_of("abc")));
}

static void a_card_gives_the_configurations_and_their_files(void **)
{
    mock_hub_reset();
    add_text("README.md",
             "---\r\nlicense: mit\r\nconfigs:\r\n"
             "- config_name: main\r\n  data_files:\r\n"
             "  - {split: train, path: main/x-*}\r\n  - {split: held, path: [main/y.jsonl]}\r\n"
             "- config_name: other\r\n  data_dir: more\r\n---\r\n# Card\r\n",
             false);
    add_text("main/x-1.jsonl", rows_of("a"), true);
    add_text("main/y.jsonl", rows_of("b"), false);
    add_text("more/train.jsonl", rows_of("c"), false);
    add_text("more/test.jsonl", rows_of("d"), false);
    assert_letters("a", .path = "owner/set", .entry = "name: main");
    assert_letters("b", .path = "owner/set", .entry = "name: main, split: held");
    assert_letters("c", .path = "owner/set", .entry = "name: other");
    assert_letters("d", .path = "owner/set", .entry = "data_files: more/test.jsonl");
    assert_refused(prepare(nullptr, .path = "owner/set"), "one of its configurations: main, other");
    assert_refused(prepare(nullptr, .path = "owner/set", .entry = "name: main, split: test"),
                   "no data file for the split \"test\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_take_the_rows_that_the_datasets_library_takes),
        cmocka_unit_test(a_folders_file_names_tell_their_splits),
        cmocka_unit_test(a_folder_of_documents_is_read_whole),
        cmocka_unit_test(several_sets_are_joined),
        cmocka_unit_test(wrong_paths_say_what_is_wrong),
        cmocka_unit_test(a_hub_dataset_is_fetched_by_split_and_kept),
        cmocka_unit_test(a_slice_by_rows_fetches_only_the_files_that_it_reaches),
        cmocka_unit_test(a_card_gives_the_configurations_and_their_files),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
