/* Public datasets, each read with no more settings than a user would give. */
#include "base/file.h"
#include "data_fixture.h"

static const char *corpus_template(const char *name)
{
    buffer source = {};
    assert_ok(
        file_read_text(corpus_path(formatted("templates/%s", name)), MIB, &source, &test_error));
    const char *text = formatted("%s", source.data);
    buffer_free(&source);
    return text;
}

static void every_dataset_gives_an_example_for_each_row(void **)
{
    const struct {
        const char *name, *entry;
        int rows;
    } sets[] = {
        {"alpaca/identity.json", nullptr, 91},
        {"csv/customers.csv", "field: c_customer_id", 1000},
        {"dpo/dpo_en_demo.json", "field_prompt: conversations, field_completion: chosen", 60},
        {"gsm8k/train.jsonl", nullptr, 2000},
        {"openai/gsm8k_chat_train.jsonl", nullptr, 449},
        {"openai/marv_weight.jsonl", nullptr, 3},
        {"openai/stock_toolcall_train.jsonl", nullptr, 86},
        {"openai/stock_toolcall_valid.jsonl", nullptr, 10},
        {"sharegpt/glaive_toolcall_en_demo.json", nullptr, 300},
        {"wikisql/train.jsonl", nullptr, 1000},
        {"wikisql/valid.jsonl", nullptr, 100},
    };
    const char *template = corpus_template("qwen2.5.jinja");
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        assert_ok(prepare(nullptr, .path = corpus_path(formatted("datasets/%s", sets[i].name)),
                          .entry = sets[i].entry, .template = template, .request.threads = 2));
        assert_int_equal(dataset_counts(prepared, SET_TRAIN).examples, sets[i].rows);
        for (int note = 0; note < NOTE_COUNT; note++)
            assert_int_equal(noted(note), 0);
    }
}

static void qwen3_keeps_the_reasoning_of_each_trained_turn(void **)
{
    assert_examples(
        "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n«<think>\nwhy\n</"
        "think>\n\nb<|im_end|>»\n¶"
        "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n"
        "<|im_start|>user\nc<|im_end|>\n<|im_start|>assistant\n«<think>\n\n</"
        "think>\n\nd<|im_end|>»\n",
        CHAT(USER("a") "," ASSISTANT("<think>why</think>b") "," USER("c") "," ASSISTANT("d")),
        .template = corpus_template("qwen3.jinja"));
}

static void every_parquet_file_is_read(void **)
{
    const char *const files[][3] = {
        {"datapage_v2.snappy", "field_prompt: b, field_completion: e", "1\n«[1, 2, 3]</s>»¶4\n«"},
        {"list_columns", "field_prompt: int64_list, field_completion: utf8_list",
         "[1, 2, 3]\n«[\"abc\", \"efg\", \"hij\"]</s>»¶[4]\n«[\"efg\", null, "},
        {"nested_lists.snappy", "field_prompt: b, field_completion: a",
         "1\n«[[[\"a\", \"b\"], [\"c\"]], [null, [\"d\"]]]</s>»"},
        {"rle-dict-snappy-checksum", "field: binary_field",
         "«c95e263a-f5d4-401f-8107-5ca7146a1f98"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *path = corpus_path(formatted("parquet/%s.parquet", files[i][0]));
        const status st =
            prepare(nullptr, .path = path, .entry = files[i][1], .template = NO_TEMPLATE);
        skip_without_parquet(st);
        assert_ok(st);
        assert_string_equal(formatted("%.*s", (int)strlen(files[i][2]), shown(SET_TRAIN)),
                            files[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_dataset_gives_an_example_for_each_row),
        cmocka_unit_test(qwen3_keeps_the_reasoning_of_each_trained_turn),
        cmocka_unit_test(every_parquet_file_is_read),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
