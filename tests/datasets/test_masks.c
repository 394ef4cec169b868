/* Conversations: what the template gets, and which of its tokens are trained. */
#include "data_fixture.h"

#define TWO_TURNS USER("a") "," ASSISTANT("b") "," USER("c") "," ASSISTANT("d")

/* Writes tools, calls and reasoning wherever they are. */
#define FULL_TEMPLATE                                                                 \
    "{% if tools %}tools:{{ tools | tojson }}<end>{% endif %}{% for m in messages %}" \
    "{{ m.role }}:{% if m.reasoning_content %}({{ m.reasoning_content }}){% endif %}" \
    "{{ m.content }}{% for call in m.tool_calls %}{{ call.function.name }}"           \
    "{{ call.function.arguments | tojson }}{% endfor %}<end>{% endfor %}"             \
    "{% if add_generation_prompt %}assistant:{% endif %}"

/* As Qwen3's: only the last turn has a think block, if need be an empty one. */
#define FORGETFUL_TEMPLATE                                                             \
    "{% for m in messages %}{{ m.role }}:{% if loop.last and m.role == 'assistant' %}" \
    "({{ m.reasoning_content }}){% endif %}{{ m.content }}<end>{% endfor %}"           \
    "{% if add_generation_prompt %}assistant:{% endif %}"

#define CALL "'tool_calls': [{'type': 'function', 'function': {'name': 'add', 'arguments': "

static void answers_and_their_terminators_are_trained(void **)
{
    assert_examples("system:s<end>\nuser:a<end>\nassistant:«b<end>»\n"
                    "user:c<end>\nassistant:«d<end>»\n",
                    CHAT("{'role': 'system', 'content': 's'}," TWO_TURNS));
    size_t count = 0;
    assert_int_equal(dataset_terminators(prepared, &count)[0], TOKEN_END);
    assert_int_equal(count, 1);
    assert_int_equal(dataset_counts(prepared, SET_TRAIN).trained_tokens, 4);
    assert_null(dataset_template_override(prepared));
}

static void masks_follow_places_and_not_texts(void **)
{
    assert_examples("user:assistant:b<end><end>\nassistant:«b<end>»\nuser:b<end>\n",
                    CHAT(USER("assistant:b<end>") "," ASSISTANT("b") "," USER("b")));
    assert_examples("user:é<end>\nassistant:«日本 \n<end>»\n",
                    CHAT(USER("é") "," ASSISTANT("日本 \\n")));
}

static void a_prompt_keeps_the_tokens_that_it_has_at_inference(void **)
{
    assert_examples("<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n«\nb<|im_end|>»\n",
                    CHAT(USER("a") "," ASSISTANT("\\nb")), .keys = "chat_template: chatml");
    assert_non_null(strstr(dataset_template_override(prepared), "<|im_start|>"));
}

static void rendered_chat_gets_no_second_bos(void **)
{
    assert_examples("<s>user:a<end>\nassistant:«b<end>»\n", CHAT(USER("a") "," ASSISTANT("b")),
                    .template = "{{ bos_token }}" SIMPLE_TEMPLATE, .adds_bos = true);
}

static void a_template_without_a_terminator_gets_one(void **)
{
    const char *bare = "{% for m in messages %}{{ m.content }}{{ '>' if m.role == 'user' }}"
                       "{% endfor %}";
    assert_examples("a>«b</s>»", CHAT(USER("a") "," ASSISTANT("b")), .template = bare);
    assert_examples("a>«b<end>»¶a>bc>«d<end>»", CHAT(TWO_TURNS), .template = bare,
                    .keys = "eot_tokens: [<end>]");
    assert_refused(prepare(CHAT(TWO_TURNS), .keys = "eot_tokens: [<stop>]"), "not a token");
}

static void text_after_the_last_terminator_is_not_trained(void **)
{
    assert_examples("user:a<end>assistant:«b<end>»user:c<end>assistant:«d<end>»</s>",
                    CHAT(TWO_TURNS),
                    .template = "{% for m in messages %}{{ m.role }}:{{ m.content }}<end>"
                                "{% endfor %}{{ 'assistant:' if add_generation_prompt else "
                                "eos_token }}");
}

static void turns_that_render_differently_later_are_separate_examples(void **)
{
    assert_examples(
        "user:a<end>assistant:«(why)b<end>»¶"
        "user:a<end>assistant:b<end>user:c<end>assistant:«()d<end>»",
        CHAT(USER("a") ", {'role': 'assistant', 'content': 'b', 'reasoning': 'why'}," USER(
            "c") "," ASSISTANT("d")),
        .template = FORGETFUL_TEMPLATE);
    assert_int_equal(noted(NOTE_SEPARATE_TURNS), 1);
    assert_int_equal(noted(NOTE_REASONING_DROPPED), 0);

    assert_examples(
        "user:a<end>assistant:b<end>user:c<end>assistant:«()d<end>»",
        formatted(CHAT(USER("a") ", {'role': 'assistant', 'content': 'b', 'reasoning': '%s'}," USER(
                      "c") "," ASSISTANT("d")),
                  repeated("why", 20)),
        .template = FORGETFUL_TEMPLATE, .keys = "sequence_len: 50");
    assert_int_equal(noted(NOTE_TURNS_DROPPED), 1);
    assert_int_equal(noted(NOTE_TOO_LONG), 0);
}

/* As Mistral's, which puts the system prompt into the last message only if that is the user's. */
static void an_answer_follows_the_prompt_that_the_model_will_see(void **)
{
    assert_examples("[s a]«b</s>»",
                    CHAT("{'role': 'system', 'content': 's'}," USER("a") "," ASSISTANT("b")),
                    .template = "{% for m in messages[1:] %}{% if m.role == 'user' %}["
                                "{{ messages[0].content + ' ' if loop.last }}{{ m.content }}]"
                                "{% else %}{{ m.content }}</s>{% endif %}{% endfor %}");
}

static void weights_and_roles_choose_the_trained_turns(void **)
{
    const char *weighted =
        CHAT(USER("a") ", {'role': 'assistant', 'content': 'b', 'weight': 0}," USER(
            "c") ", {'role': 'assistant', 'content': 'd', 'weight': 1}");
    assert_examples("user:a<end>\nassistant:b<end>\nuser:c<end>\nassistant:«d<end>»\n", weighted);
    assert_examples("user:«a<end>»\nassistant:b<end>\nuser:«c<end>»\nassistant:d<end>\n",
                    CHAT(TWO_TURNS), .entry = "roles_to_train: [human]");
    assert_examples("user:«a<end>»\nassistant:«b<end>»\n", CHAT(USER("a") "," ASSISTANT("b")),
                    .keys = "train_on_inputs: true");
    assert_examples("user:«a<end>»\nassistant:b<end>\n",
                    CHAT("{'role': 'user', 'content': 'a', 'learn': true},"
                         "{'role': 'assistant', 'content': 'b', 'learn': false}"),
                    .entry = "message_field_training: learn");
    assert_refused(
        prepare(CHAT(USER("a") ", {'role': 'assistant', 'content': 'b', 'weight': 0.5}")),
        "line 1: message 2: its weight must be 0 or 1");
}

static void train_on_eos_chooses_the_terminators(void **)
{
    assert_examples("user:a«<end>»\nassistant:«b<end>»\nuser:c«<end>»\nassistant:«d<end>»\n",
                    CHAT(TWO_TURNS), .entry = "train_on_eos: all");
    assert_examples("user:a<end>\nassistant:«b»<end>\nuser:c<end>\nassistant:«d<end>»\n",
                    CHAT(TWO_TURNS), .entry = "train_on_eos: last");
    assert_examples("user:a<end>\nassistant:«b»<end>\nuser:c<end>\nassistant:«d»<end>\n",
                    CHAT(TWO_TURNS), .entry = "train_on_eos: all, train_on_eot: none");
    assert_refused(prepare(CHAT(TWO_TURNS), .entry = "train_on_eos: some"), "turn, all, last");
}

static void tool_calls_are_trained_and_their_results_are_not(void **)
{
    const char *want = with_double_quotes(
        "tools:[{'type': 'function', 'function': {'name': 'add'}}]<end>user:a<end>"
        "assistant:«add{'y': 'é<', 'x': 1}<end>»tool:{'sum': 2}<end>assistant:«two<end>»");
    assert_examples(
        want,
        "{'messages': [" USER(
            "a") ", {'role': 'assistant', 'content': null, " CALL
                 "'{\\'y\\':\\'\\\\u00e9<\\',\\'x\\':1}'}}]},"
                 "{'role': 'tool', 'content': {'sum': 2}}," ASSISTANT(
                     "two") "],"
                            "'tools': [{'type': 'function', 'function': {'name': 'add'}}]}",
        .template = FULL_TEMPLATE);
    assert_examples(want,
                    "{'conversations': [{'from': 'human', 'value': 'a'}, {'from': 'function_call', "
                    "'value': '{\\'name\\': \\'add\\', \\'arguments\\': {\\'y\\': \\'é<\\', "
                    "\\'x\\': 1}}'}, {'from': 'observation', 'value': '{\\'sum\\': 2}'}, "
                    "{'from': 'gpt', 'value': 'two'}], 'tools': '[{\\'name\\': \\'add\\'}]'}",
                    .template = FULL_TEMPLATE);
}

static void what_a_template_drops_is_refused_or_counted(void **)
{
    assert_refused(
        prepare(CHAT(USER("add") ", {'role': 'assistant', 'content': 'I add', " CALL "{}}}]}")),
        "would drop the call of add in message 2");
    assert_ok(prepare("{'tools': [{'name': 'add'}], 'messages': [" USER(
        "a") ", {'role': 'assistant', 'content': 'b', 'reasoning_content': 'why'}]}"));
    assert_int_equal(noted(NOTE_TOOLS_DROPPED), 1);
    assert_int_equal(noted(NOTE_REASONING_DROPPED), 1);
    assert_ok(prepare(
        "{'system': 's', 'prompt': 'a', 'completion': 'b'}",
        .template =
            "{% for m in messages if m.role != 'system' %}{{ m.content }}<end>{% endfor %}"));
    assert_int_equal(noted(NOTE_SYSTEM_DROPPED), 1);
}

static void a_template_that_joins_arguments_as_text_gets_json(void **)
{
    const char *const ways[] = {"+", "~"};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        assert_examples("a<end>«add{\"x\": true}<end>»",
                        CHAT(USER("a") ", {'role': 'assistant', " CALL "{'x': true}}}]}"),
                        .template =
                            formatted("{%% for m in messages %%}{{ m.content }}"
                                      "{%% for call in m.tool_calls %%}{{ call.function.name %s "
                                      "call.function.arguments }}{%% endfor %%}<end>{%% endfor %%}",
                                      ways[i]));
}

static void content_in_parts_is_joined(void **)
{
    assert_examples("user:ab<end>assistant:«(why)c<end>»",
                    CHAT("{'role': 'user', 'content': [{'type': 'text', 'text': 'a'}, 'b']},"
                         "{'role': 'assistant', 'content': [{'type': 'thinking', 'thinking': "
                         "'why'}, {'type': 'output_text', 'text': 'c'}], 'tool_calls': []}"),
                    .template = FULL_TEMPLATE);
    assert_refused(prepare(CHAT("{'role': 'user', 'content': [{'type': 'image_url'}]}")),
                   "a part of type \"image_url\"");
}

static void the_config_names_other_keys_and_roles(void **)
{
    assert_examples("user:a<end>\nassistant:«b<end>»\n",
                    "{'talk': [{'who': 'system', 'says': 's'}, {'who': 'client', 'says': 'a'}, "
                    "{'who': 'agent', 'says': 'b'}]}",
                    .entry = "type: chat_template, field_messages: talk, drop_system_message: true,"
                             "message_property_mappings: {role: who, content: says}, "
                             "roles: {user: [client], assistant: [agent]}");
    assert_refused(prepare(CHAT("{'role': 'client', 'content': 'a'}")), "its role is \"client\"");
    assert_refused(prepare(CHAT("{'role': 'user', 'text': 'a'}")), "message 1: it has no content");
}

static void the_config_chooses_the_template(void **)
{
    const char *rows = CHAT(USER("a") "," ASSISTANT("b"));
    const char *path = scratch_file("own.jinja", FULL_TEMPLATE);
    assert_examples("user:a<end>assistant:«b<end>»", rows,
                    .keys = formatted("chat_template_jinja: %s", path));
    assert_examples("user:a<end>\nassistant:«b<end>»\n", rows,
                    .keys = "chat_template: tokenizer_default_fallback_chatml");
    assert_refused(prepare(rows, .template = NO_TEMPLATE), "the model has no chat template");
    assert_refused(prepare(rows, .keys = "chat_template: llama3"), "is for another model");
    assert_refused(prepare(rows, .keys = "chat_template: chatlm"), "use chatml");
    assert_refused(prepare(rows, .template = "{{ raise_exception('no users') }}"), "no users");
}

static void the_request_fixes_the_date_that_a_template_writes(void **)
{
    assert_examples("2001user:a<end>\nassistant:«b<end>»\n", CHAT(USER("a") "," ASSISTANT("b")),
                    .template = "{{ strftime_now('%Y') }}" SIMPLE_TEMPLATE,
                    .request.now = 1000000000);
}

static bool is_the_token(void *context, int32_t token)
{
    return token == *(int32_t *)context;
}

static void a_trained_token_that_the_model_never_learned_is_refused(void **)
{
    assert_ok(prepare(CHAT(TWO_TURNS)));
    assert_ok(
        dataset_check_special_tokens(prepared, is_the_token, &(int32_t){TOKEN_EOS}, &test_error));
    assert_refused(
        dataset_check_special_tokens(prepared, is_the_token, &(int32_t){TOKEN_END}, &test_error),
        "the token <end>");
}

static void the_last_answer_makes_a_question(void **)
{
    assert_ok(prepare(CHAT(TWO_TURNS)));
    held_out_question question = {};
    assert_ok(dataset_question(prepared, SET_TRAIN, 0, &question, &test_error));
    assert_string_equal(question.question.data, "c");
    assert_string_equal(question.answer.data, "d");
    assert_int_equal(question.prompt_length, 8 + 13 + 8 + 10);
    assert_int_equal(question.answer_length, 2);
    held_out_question_free(&question);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_and_their_terminators_are_trained),
        cmocka_unit_test(masks_follow_places_and_not_texts),
        cmocka_unit_test(a_prompt_keeps_the_tokens_that_it_has_at_inference),
        cmocka_unit_test(rendered_chat_gets_no_second_bos),
        cmocka_unit_test(a_template_without_a_terminator_gets_one),
        cmocka_unit_test(text_after_the_last_terminator_is_not_trained),
        cmocka_unit_test(turns_that_render_differently_later_are_separate_examples),
        cmocka_unit_test(an_answer_follows_the_prompt_that_the_model_will_see),
        cmocka_unit_test(weights_and_roles_choose_the_trained_turns),
        cmocka_unit_test(train_on_eos_chooses_the_terminators),
        cmocka_unit_test(tool_calls_are_trained_and_their_results_are_not),
        cmocka_unit_test(what_a_template_drops_is_refused_or_counted),
        cmocka_unit_test(a_template_that_joins_arguments_as_text_gets_json),
        cmocka_unit_test(content_in_parts_is_joined),
        cmocka_unit_test(the_config_names_other_keys_and_roles),
        cmocka_unit_test(the_config_chooses_the_template),
        cmocka_unit_test(the_request_fixes_the_date_that_a_template_writes),
        cmocka_unit_test(a_trained_token_that_the_model_never_learned_is_refused),
        cmocka_unit_test(the_last_answer_makes_a_question),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
