/* What a row means: detected from its columns, or given by Axolotl's `type`. */
#include "data_fixture.h"

#define ANSWERED "user:a<end>\nassistant:«b<end>»\n"
#define ALPACA_TASK "Below is an instruction that describes a task"
#define ALPACA_REQUEST "Write a response that appropriately completes the request.\n\n"

static void pairs_go_through_the_chat_template(void **)
{
    const char *const rows[] = {
        "{'instruction': 'a', 'input': '', 'output': 'b'}",
        "{'instruction': 'a', 'context': null, 'response': 'b', 'category': 'x'}",
        "{'prompt': 'a', 'completion': 'b'}",
        "{'question': 'a', 'answer': 'b'}",
        "{' Question': 'a', 'ANSWER ': 'b'}",
        "{'input': 'a', 'output': 'b', 'text': 'a and b'}",
        "{'prompt': [" USER("a") "], 'completion': [" ASSISTANT("b") "]}",
        "{'conversations': [{'from': 'human', 'value': 'a'}, {'from': 'gpt', 'value': 'b'}]}",
        "{'messages': null, 'question': 'a', 'answer': 'b'}",
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_examples(ANSWERED, rows[i]);
    assert_examples(ANSWERED, "{'x': 'a', 'y': 'b', 'text': 'c'}",
                    .entry = "field_prompt: x, field_completion: y");
}

static void a_pair_keeps_its_input_system_prompt_and_history(void **)
{
    assert_examples("system:s<end>\n" ANSWERED "user:c\n\nd<end>\nassistant:«e<end>»\n",
                    "{'instruction': 'c', 'input': 'd', 'output': 'e', 'system': 's', "
                    "'history': [['a', 'b']]}");
    const char *const rows[] = {"{'instruction': 'c', 'input': 'd', 'response': 7}",
                                "{'instruction': 'c', 'context': 'd', 'output': 7}",
                                "{'question': 'c', 'context': 'd', 'answer': 7}"};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_examples("user:c\n\nd<end>\nassistant:«7<end>»\n", rows[i]);
}

static void pairs_end_with_eos_where_there_is_no_template(void **)
{
    assert_examples("<s>a« b</s>»¶<s>c\n«d</s>»¶<s>e«f</s>»",
                    "{'prompt': 'a', 'completion': ' b'}\n{'question': 'c', 'answer': 'd'}\n"
                    "{'prompt': '<s>e', 'completion': 'f</s>'}",
                    .template = NO_TEMPLATE, .adds_bos = true);
}

static void type_alpaca_is_the_alpaca_prompt_even_with_a_template(void **)
{
    assert_examples("<s>" ALPACA_TASK ". " ALPACA_REQUEST "### Instruction:\n{input}\n\n"
                    "### Response:\n«b</s>»¶"
                    "<s>" ALPACA_TASK
                    ", paired with an input that provides further context. " ALPACA_REQUEST
                    "### Instruction:\nc\n\n### Input:\nd\n\n### Response:\n«e</s>»",
                    "{'instruction': '{input}', 'output': 'b'}\n"
                    "{'instruction': 'c', 'input': 'd', 'output': 'e'}",
                    .entry = "type: alpaca", .adds_bos = true);
}

static void a_type_may_be_a_format_of_the_users_own(void **)
{
    const char *entry = "type: {system_prompt: 'S ', field_instruction: q, field_output: a, "
                        "format: '{{{instruction}|{input}}}', no_input_format: '<{instruction}>'}";
    assert_examples("S <a>«b</s>»¶T {c|d}«e</s>»",
                    "{'q': 'a', 'a': 'b'}\n{'q': 'c', 'input': 'd', 'a': 'e', 'system': 'T '}",
                    .entry = entry);
    assert_refused(prepare("{}", .entry = "type: {format: '{question}'}"), "its fields are");
}

static void type_input_output_trains_the_labelled_segments(void **)
{
    assert_examples("<s>a«b»c«</s>»",
                    "{'segments': [{'label': false, 'text': '<s>a'}, {'label': true, 'text': 'b'},"
                    "{'label': false, 'text': 'c'}, {'label': true, 'text': '</s>'}]}",
                    .entry = "type: input_output", .adds_bos = true);
}

static void plain_text_has_one_bos_and_one_eos(void **)
{
    assert_examples("«ab</s>»", "{'text': 'ab'}");
    assert_examples("«<s>a</s>»¶«<s>b</s>»", "{'text': 'a'}\n{'text': '<s>b</s>'}",
                    .adds_bos = true);
    assert_examples("«b<end>»", "{'text': 'a', 'body': 'b', 'prompt': 'c', 'completion': 'd'}",
                    .entry = "type: completion, field: body",
                    .keys = "special_tokens: {eos_token: <end>}");
}

static void token_rows_need_no_tokenizer(void **)
{
    const dataset_request bare = {.model.place = scratch_path("no model")};
    assert_examples("1 «2» 3 «4»¶«5 6»",
                    "{'input_ids': [1, 2, 3, 4], 'labels': [-100, 2, -100, 9]}\n"
                    "{'input_ids': [0, 5, 6, 0], 'attention_mask': [0, 1, 1, 0]}",
                    .request = bare);
    token_example example;
    assert_ok(dataset_example(prepared, SET_TRAIN, 0, &example, &test_error));
    assert_int_equal(example.labels[3], 9);
    assert_examples("1 «2»", "{'input_ids': [1, 2], 'labels': [-100, 2], 'attention_mask': [1, 1]}",
                    .entry = "type: alpaca", .request = bare);
}

static void bad_token_rows_are_refused(void **)
{
    assert_refused(prepare("{'input_ids': [1, 300]}"), "input_ids[1] is 300");
    assert_refused(prepare("{'input_ids': [1, 2], 'labels': [1, -1]}"), "labels[1] is -1");
    assert_refused(prepare("{'input_ids': [1, 2], 'labels': [1]}"), "one for each token");
    assert_refused(prepare("{'input_ids': [1, 2.5]}"), "input_ids[1] is not a 32-bit integer");
    assert_refused(prepare("{'input_ids': [1, 4294967297]}"), "is not a 32-bit integer");
}

static void rows_that_fit_no_format_say_what_to_set(void **)
{
    assert_refused(prepare("{'text': 'a'}\n\n{'x': 'a', 'y': 'b'}"),
                   "rows.jsonl: line 3: no format has the row's columns (\"x\", \"y\")");
    assert_refused(prepare("{'text': 'a'}", .entry = "type: alpaca"), "no column \"instruction\"");
    assert_refused(prepare("{'text': 'a'}", .entry = "type: alpacca"), "use alpaca");
    assert_refused(prepare("{'text': 'a'}", .entry = "type: alpaca, field: text"), "remove one");
    assert_refused(prepare("{'prompt': 'a', 'chosen': 'b', 'rejected': 'c'}"), "preference pair");
    assert_refused(prepare("{'prompt': '', 'completion': 'b'}"), "its \"prompt\" is empty");
}

static void the_report_says_how_each_entry_was_read(void **)
{
    assert_ok(prepare("{'id': 1, 'Question': 'a', 'answer': 'b', 'hint': 'c', 'system': 's'}"));
    assert_non_null(strstr(dataset_report(prepared)->readings,
                           "rows.jsonl: read as pairs of \"question\" and \"answer\"; not used: "
                           "\"id\", \"hint\"\n"));
}

static void the_answers_of_a_preference_set_can_be_chosen(void **)
{
    assert_examples(ANSWERED,
                    "{'conversations': [{'from': 'human', 'value': 'a'}], "
                    "'chosen': {'from': 'gpt', 'value': 'b'}, 'rejected': {'from': 'gpt'}}",
                    .entry = "field_prompt: conversations, field_completion: chosen");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pairs_go_through_the_chat_template),
        cmocka_unit_test(a_pair_keeps_its_input_system_prompt_and_history),
        cmocka_unit_test(pairs_end_with_eos_where_there_is_no_template),
        cmocka_unit_test(type_alpaca_is_the_alpaca_prompt_even_with_a_template),
        cmocka_unit_test(a_type_may_be_a_format_of_the_users_own),
        cmocka_unit_test(type_input_output_trains_the_labelled_segments),
        cmocka_unit_test(plain_text_has_one_bos_and_one_eos),
        cmocka_unit_test(token_rows_need_no_tokenizer),
        cmocka_unit_test(bad_token_rows_are_refused),
        cmocka_unit_test(rows_that_fit_no_format_say_what_to_set),
        cmocka_unit_test(the_report_says_how_each_entry_was_read),
        cmocka_unit_test(the_answers_of_a_preference_set_can_be_chosen),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
