/* Lengths, dropped rows and the validation set. */
#include "data_fixture.h"

/* Of 5, 7 and 9 tokens, without a template. */
#define PAIRS                                                                        \
    "{'prompt': 'ab', 'completion': 'cd'}\n{'prompt': 'abc', 'completion': 'def'}\n" \
    "{'prompt': 'abcdefg', 'completion': 'h'}\n"

static void sequence_len_comes_from_the_data_within_the_models_limit(void **)
{
    assert_ok(prepare(PAIRS, .template = NO_TEMPLATE, .request.context_limit = 100));
    assert_int_equal(dataset_sequence_len(prepared), 9);
    assert_ok(prepare(PAIRS, .template = NO_TEMPLATE, .request.context_limit = 8));
    assert_int_equal(dataset_sequence_len(prepared), 7);
    assert_int_equal(noted(NOTE_TOO_LONG), 1);
    assert_ok(prepare(PAIRS, .template = NO_TEMPLATE, .request.context_limit = 8,
                      .keys = "sequence_len: 64"));
    assert_int_equal(dataset_sequence_len(prepared), 64);
    assert_int_equal(noted(NOTE_BEYOND_CONTEXT), 1);
}

static void long_rows_are_dropped_cut_or_refused(void **)
{
    assert_examples("ab«cd</s>»", PAIRS, .template = NO_TEMPLATE, .keys = "sequence_len: 5");
    assert_int_equal(noted(NOTE_TOO_LONG), 2);
    assert_int_equal(dataset_report(prepared)->notes[NOTE_TOO_LONG].first.number, 2);

    assert_examples("ab«cd</s>»¶abc«de»", PAIRS, .template = NO_TEMPLATE,
                    .keys = "sequence_len: 5\nexcess_length_strategy: truncate");
    assert_int_equal(noted(NOTE_TRUNCATED), 1);
    assert_int_equal(noted(NOTE_TERMINATOR_CUT), 1);
    assert_int_equal(noted(NOTE_TOO_LONG), 1); /* nothing of its answer would be left */

    assert_refused(prepare(PAIRS, .template = NO_TEMPLATE,
                           .keys = "sequence_len: 5\nexcess_length_strategy: raise"),
                   "line 2: the example has 7 tokens, and the limit is 5");
}

static void rows_without_targets_are_counted_and_some_must_remain(void **)
{
    assert_examples("«a</s>»", CHAT(USER("a")) "{'prompt': 'a', 'completion': ' '}\n{'text': ''}\n"
                                               "{'input_ids': [1, 2], 'labels': [1, -100]}\n"
                                               "{'text': 'a'}");
    assert_int_equal(noted(NOTE_NO_TARGETS), 4);
    assert_ok(prepare(CHAT(USER("a") "," ASSISTANT(" "))));
    assert_int_equal(noted(NOTE_EMPTY_ANSWER), 1);
    assert_refused(prepare(CHAT(USER("a"))), "no example is left: 1 row");
    assert_refused(prepare(PAIRS, .keys = "sequence_len: 4"), "longer than 4 tokens");
    assert_refused(prepare("\n"), "has no rows");
}

static void documents_are_split_and_lose_nothing(void **)
{
    assert_examples("«<s>abc»¶«<s>def»¶«<s>ghi</s>»", "{'text': 'abcdefghi'}", .adds_bos = true,
                    .keys = "sequence_len: 5");
    assert_int_equal(noted(NOTE_SPLIT), 1);
    assert_ok(prepare(repeated("word ", 1000), "book.txt", .request.context_limit = 100000));
    assert_int_equal(dataset_counts(prepared, SET_TRAIN).tokens, 5001);
    assert_int_equal(dataset_sequence_len(prepared), 1667);
}

static void type_completion_splits_as_axolotl_does(void **)
{
    assert_examples("«<s>abcd»¶«efghi»¶«j</s>»¶«<s>abcd»",
                    "{'text': 'abcdefghij'}\n{'text': 'abcd'}", .adds_bos = true,
                    .entry = "type: completion", .keys = "sequence_len: 5");
    assert_int_equal(noted(NOTE_NO_TARGETS), 0);
    assert_int_equal(noted(NOTE_TERMINATOR_CUT), 1);
}

static const char *numbered_rows(int count)
{
    const char *rows = "";
    for (int i = 0; i < count; i++)
        rows = formatted("%s{'input_ids': [%d, 1, 2], 'labels': [-100, -100, 2]}\n", rows, i);
    return rows;
}

static void val_set_size_holds_out_a_seeded_share_or_count(void **)
{
    const char *rows = numbered_rows(40);
    assert_ok(prepare(rows, .keys = "val_set_size: 0.11", .request.seed = 1));
    const char *first = formatted("%s", shown(SET_VALIDATION));
    assert_int_equal(dataset_counts(prepared, SET_VALIDATION).examples, 5);
    assert_int_equal(dataset_counts(prepared, SET_VALIDATION).trained_tokens, 5);
    assert_int_equal(dataset_counts(prepared, SET_TRAIN).trained_tokens, 35);
    duplicate_report shared;
    assert_ok(dataset_find_duplicates(prepared, &shared, &test_error));
    assert_int_equal(shared.count, 0);

    assert_ok(prepare(rows, .keys = "val_set_size: 5", .request.seed = 1));
    assert_string_equal(shown(SET_VALIDATION), first);
    assert_ok(prepare(rows, .keys = "val_set_size: 5", .request.seed = 2));
    assert_string_not_equal(shown(SET_VALIDATION), first);
    assert_refused(prepare(rows, .keys = "val_set_size: 40"), "would hold out all 40");
}

static void the_turns_of_a_conversation_are_held_out_together(void **)
{
    const char *row = CHAT(USER("a") "," ASSISTANT("b") "," USER("c") "," ASSISTANT("d"));
    assert_ok(prepare(repeated(row, 4), .keys = "val_set_size: 1",
                      .template = "{% for m in messages %}{{ m.content }}{% endfor %}"));
    assert_string_equal(shown(SET_VALIDATION), "a«b</s>»¶abc«d</s>»");
}

static void rows_in_both_sets_are_found(void **)
{
    const char *held = scratch_file(
        "held.jsonl", with_double_quotes("{'text': 'x'}\n{'text': 'b'}\n{'text': 'b'}\n"));
    assert_ok(prepare("{'text': 'a'}\n{'text': 'c'}\n{'text': 'b'}\n{'text': 'b'}",
                      .keys = formatted("test_datasets: [{path: %s}]", held)));
    duplicate_report shared;
    assert_ok(dataset_find_duplicates(prepared, &shared, &test_error));
    assert_int_equal(shared.count, 2);
    assert_int_equal(shared.training.number, 3);
    assert_string_equal(shared.validation.path, held);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sequence_len_comes_from_the_data_within_the_models_limit),
        cmocka_unit_test(long_rows_are_dropped_cut_or_refused),
        cmocka_unit_test(rows_without_targets_are_counted_and_some_must_remain),
        cmocka_unit_test(documents_are_split_and_lose_nothing),
        cmocka_unit_test(type_completion_splits_as_axolotl_does),
        cmocka_unit_test(val_set_size_holds_out_a_seeded_share_or_count),
        cmocka_unit_test(the_turns_of_a_conversation_are_held_out_together),
        cmocka_unit_test(rows_in_both_sets_are_found),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
