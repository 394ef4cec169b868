/* Examples from SentencePiece-style tokenizers, which put a space before a text. */
#include "base/json.h"
#include "data_fixture.h"
#include "text/gguf_tokenizer.h"
#include "tiny_vocabulary.h"

#define TWO_TURNS CHAT(USER("a") "," ASSISTANT("ab") "," USER("b") "," ASSISTANT("7"))
#define PHI3_TEMPLATE                                                                  \
    "{% for m in messages %}<|{{ m.role }}|>{{ '\\n' + m.content }}<|end|>{{ '\\n' }}" \
    "{% endfor %}{{ '<|assistant|>\\n' if add_generation_prompt }}"
#define LLAMA2_TEMPLATE                                                                   \
    "{% for m in messages %}{{ '<s>[I] ' + m.content + ' [/I]' if m.role == 'user' else " \
    "' ' + m.content + ' </s>' }}{% endfor %}"
#define ZEPHYR_TEMPLATE                                                               \
    "{% for m in messages %}{{ m.role + '\\n' + m.content + '</s>\\n' }}{% endfor %}" \
    "{{ 'assistant\\n' if add_generation_prompt }}"

static json_t *files;

static int release(void **)
{
    json_decref(files);
    return 0;
}

static model_files tiny_model(const char *changes, const char *template)
{
    json_t *metadata = tiny_vocabulary(changes);
    json_object_set_new(metadata, "tokenizer.chat_template", json_string(template));
    json_decref(files);
    files = json_object();
    assert_ok(tokenizer_files_from_gguf(metadata, files, &test_error));
    json_decref(metadata);
    return (model_files){"tiny.gguf", .made = files};
}

static void assert_terminator(int32_t token)
{
    size_t count = 0;
    assert_int_equal(dataset_terminators(prepared, &count)[0], token);
    assert_int_equal(count, 1);
}

static void an_answer_that_follows_text_gets_no_further_space(void **)
{
    assert_examples("<s> [I] a [/I]« ab </s>»<s> [I] b [/I]« 7 </s>»", TWO_TURNS,
                    .request.model = tiny_model("", LLAMA2_TEMPLATE));
    assert_terminator(2);
    assert_examples(" user\na</s> \nassistant\n«ab</s>» \nuser\nb</s> \nassistant\n«7</s>» \n",
                    TWO_TURNS, .request.model = tiny_model("", ZEPHYR_TEMPLATE));
    assert_examples(
        " user\na</s>\nassistant\n«ab</s>»\nuser\nb</s>\nassistant\n«7</s>»\n", TWO_TURNS,
        .request.model =
            tiny_model("'tokenizer.ggml.metaspace.prepend_scheme': 'first'", ZEPHYR_TEMPLATE));
}

/* Before the 7, that space is a token of its own. */
static void the_space_after_a_special_token_is_trained(void **)
{
    assert_examples("<|user|> a<|end|><|assistant|>« ab<|end|>»"
                    "<|user|> b<|end|><|assistant|>« 7<|end|>»",
                    TWO_TURNS,
                    .request.model = tiny_model("'general.name': 'Phi3'", PHI3_TEMPLATE));
    assert_terminator(273);
    held_out_question asked = {};
    assert_ok(dataset_question(prepared, SET_TRAIN, 0, &asked, &test_error));
    assert_string_equal(asked.answer.data, "7");
    held_out_question_free(&asked);
}

static void plain_text_gets_one_space_at_its_start(void **)
{
    const model_files model = tiny_model("", ZEPHYR_TEMPLATE);
    assert_examples("«<s> 7 a</s>»", "{'text': '7 a'}", .request.model = model);
    assert_examples(" b«a»a",
                    "{'segments': [{'text': 'b', 'label': false}, {'text': 'a', "
                    "'label': true}, {'text': 'a', 'label': false}]}",
                    .entry = "type: input_output", .request.model = model);
    assert_ok(prepare("{'instruction': 'b', 'output': 'ab'}", .entry = "type: alpaca",
                      .request.model = model));
    assert_non_null(strstr(shown(SET_TRAIN), "Response:\n«ab</s>»"));

    /* The space is then a token apart from any letter, and must not pass for a second BOS. */
    json_t *merges =
        json_member(json_member(json_member(files, "tokenizer.json"), "model"), "merges");
    json_array_clear(merges);
    assert_examples("«<s> a</s>»", "{'text': 'a'}", .request.model = model);
}

static void a_terminator_that_would_be_split_is_refused(void **)
{
    const model_files model = tiny_model("", ZEPHYR_TEMPLATE);
    const json_t *added = json_member(json_member(files, "tokenizer.json"), "added_tokens");
    with_changes(json_array_get(added, 2), "'normalized': true");
    assert_refused(prepare(TWO_TURNS, .request.model = model), "splits </s> where it follows");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_that_follows_text_gets_no_further_space),
        cmocka_unit_test(the_space_after_a_special_token_is_trained),
        cmocka_unit_test(plain_text_gets_one_space_at_its_start),
        cmocka_unit_test(a_terminator_that_would_be_split_is_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, release);
}
