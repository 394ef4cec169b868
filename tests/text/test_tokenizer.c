#include "base/buffer.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/random.h"
#include "support/support.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

#include <stdlib.h>
#include <string.h>

#define TINY FIXTURES "/models/qwen3"
#define BYTE_LEVEL "'pre_tokenizer': {'type': 'ByteLevel', 'use_regex': false}"
#define ABC "'vocab': {'a': 0, 'b': 1, 'c': 2, 'ab': 3, 'bc': 4, 'abc': 5, '\\u0120': 6, '?': 7}"
#define ABC_MODEL "'model': {" ABC ", 'merges': ['b c', ['a', 'b']]}"

static tokenizer *opened;
static token_encoder *encoder;

static int close_tokenizer(void **)
{
    token_encoder_free(encoder);
    tokenizer_close(opened);
    encoder = nullptr;
    opened = nullptr;
    return 0;
}

static status open_folder(const char *folder, const special_tokens *overrides)
{
    close_tokenizer(nullptr);
    TRY(tokenizer_open(files_in_folder(folder), overrides, &opened, &test_error));
    return token_encoder_create(opened, &encoder, &test_error);
}

/* Writes JSON that is spelled with single quotes. */
static void write_json(const char *name, const char *members)
{
    buffer text = {};
    buffer_format(&text, "{%s}", members);
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    scratch_file(name, text.data);
    buffer_free(&text);
}

static status open_json(const char *members)
{
    write_json("model/tokenizer.json", members);
    return open_folder(scratch_path("model"), nullptr);
}

static token_list encode(const char *text, size_t length, unsigned flags)
{
    token_list tokens;
    assert_ok(token_encode(encoder, text, length, flags | ENCODE_SPANS, &tokens, &test_error));
    return tokens;
}

/* `expected` lists id:start-end for each token. */
static void assert_tokens(const char *text, unsigned flags, const char *expected)
{
    for (int pass = 0; pass < 2; pass++) { /* the second comes from the cache */
        const token_list tokens = encode(text, strlen(text), flags);
        buffer got = {};
        for (size_t i = 0; i < tokens.count; i++)
            buffer_format(&got, "%s%d:%u-%u", i ? " " : "", tokens.ids[i], tokens.spans[i].start,
                          tokens.spans[i].end);
        assert_string_equal(buffer_text(&got), expected);
        buffer_free(&got);
    }
}

static void ids_equal_those_of_the_tokenizers_library(void **)
{
    assert_ok(open_folder(TINY, nullptr));
    json_t *file;
    assert_ok(json_read_object(TINY "/expected_ids.json", &file, &test_error));
    const json_t *cases = json_member(file, "cases");
    assert_true(json_array_size(cases) > 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *text = json_member(json_array_get(cases, i), "text");
        const json_t *ids = json_member(json_array_get(cases, i), "ids");
        const token_list got = encode(json_string_value(text), json_string_length(text), 0);
        assert_int_equal(got.count, json_array_size(ids));
        for (size_t k = 0; k < got.count; k++)
            assert_int_equal(got.ids[k], json_integer_value(json_array_get(ids, k)));
    }
    json_decref(file);
}

static void assert_tokens_tile(const buffer *text)
{
    const token_list tokens = encode(buffer_text(text), text->size, 0);
    size_t at = 0;
    for (size_t i = 0; i < tokens.count; i++) {
        size_t length;
        const char *bytes = tokenizer_token_bytes(opened, tokens.ids[i], &length);
        assert_true(tokens.spans[i].start == at && tokens.spans[i].end == at + length);
        assert_memory_equal(bytes, text->data + at, length);
        at += length;
    }
    assert_int_equal(at, text->size);
}

static void tokens_decode_to_their_spans(void **)
{
    static const char *const parts[] = {"the", " ", "  ", "\n", "é", "日本", "😀", "<|im_end|>",
                                        "<|",  "7", "'s", "a",  "!", "ing",  "\t", "assistant"};
    assert_ok(open_folder(TINY, nullptr));
    random_stream random = {.seed = 1};
    buffer text = {};
    for (int round = 0; round < 2000; round++) {
        buffer_truncate(&text, 0);
        for (uint64_t left = random_below(&random, 20); left > 0; left--)
            buffer_append_text(&text, parts[random_below(&random, COUNT_OF(parts))]);
        assert_tokens_tile(&text);
    }
    buffer_free(&text);
}

/* Quadratic work on any of these would take minutes. */
static void very_long_words_are_encoded(void **)
{
    static const char *const parts[] = {"the", " ", "\n", "!", " \n", "<|im_end", "日"};
    assert_ok(open_folder(TINY, nullptr));
    buffer text = {};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (buffer_truncate(&text, 0); text.size < MIB / 2;)
            buffer_append_text(&text, parts[i]);
        assert_tokens_tile(&text);
    }
    for (buffer_truncate(&text, 0); text.size < MIB;)
        buffer_append_text(&text, "\u0301\u0323"); /* every pair is out of order */
    const token_list tokens = encode(text.data, text.size, 0);
    assert_int_equal(tokens.spans[tokens.count - 1].end, text.size);
    buffer_free(&text);
}

/* Pairs join from the right here, so the first token depends on the word's last byte. */
static void distant_bytes_can_decide_a_merge(void **)
{
    constexpr int LETTERS = 52;
    constexpr int RUN = 8; /* each letter is first merged from a run of itself */
    buffer vocab = {}, merges = {}, word = {};
    char runs[LETTERS][RUN + 1] = {""};
    int id = LETTERS;
    for (int i = 0; i < LETTERS; i++) {
        memset(runs[i], (i < 26 ? 'a' : 'A') + i % 26, RUN);
        buffer_append_text(&word, runs[i]);
        for (int size = 1; size <= RUN; size *= 2)
            buffer_format(&vocab, "'%.*s': %d,", size, runs[i], id++);
        for (int size = 1; size < RUN; size *= 2)
            buffer_format(&merges, "'%.*s %.*s',", size, runs[i], size, runs[i]);
    }
    for (int i = LETTERS - 2; i >= 0; i--) {
        buffer_format(&vocab, "'%s%s': %d,", runs[i], runs[i + 1], i);
        buffer_format(&merges, "'%s %s'%s", runs[i], runs[i + 1], i > 0 ? "," : "");
    }
    buffer file = {};
    buffer_format(&file, BYTE_LEVEL ", 'model': {'vocab': {%s '?': %d}, 'merges': [%s]}",
                  vocab.data, LETTERS - 1, merges.data);
    assert_ok(open_json(file.data));
    for (int used = 1; used <= LETTERS; used++) {
        const token_list tokens = encode(word.data, (size_t)used * RUN, 0);
        assert_int_equal(tokens.count, (used + 1) / 2);
        for (int i = used % 2; i < (int)tokens.count; i++)
            assert_int_equal(tokens.ids[i], 2 * i - used % 2);
    }
    buffer_free(&vocab);
    buffer_free(&merges);
    buffer_free(&word);
    buffer_free(&file);
}

static void merges_follow_rank_unless_ignored(void **)
{
    assert_ok(open_json(BYTE_LEVEL "," ABC_MODEL));
    assert_tokens("abcab", 0, "0:0-1 4:1-3 3:3-5");
    assert_tokens("abc", 0, "0:0-1 4:1-3");
    assert_ok(open_json(BYTE_LEVEL ", 'model': {" ABC ", 'merges': [], 'ignore_merges': true}"));
    assert_tokens("abc", 0, "5:0-3");
}

static void missing_bytes_are_dropped_or_unknown(void **)
{
    assert_ok(open_json(BYTE_LEVEL "," ABC_MODEL));
    assert_tokens("xaxbx ", 0, "3:1-4 6:5-6");
    assert_ok(open_json(BYTE_LEVEL ", 'model': {" ABC ", 'merges': [], 'unk_token': '?'}"));
    assert_tokens("xya", 0, "7:0-1 7:1-2 0:2-3");
    assert_ok(open_json(BYTE_LEVEL ", 'model': {" ABC
                                   ", 'merges': [], 'unk_token': '?', 'fuse_unk': true}"));
    assert_tokens("xya", 0, "7:0-2 0:2-3");
}

static void added_tokens_obey_their_flags(void **)
{
    assert_ok(open_json(BYTE_LEVEL "," ABC_MODEL ", 'normalizer': {'type': 'NFC'},"
                                   "'added_tokens': [{'content': '<l>', 'lstrip': true},"
                                   "{'content': '<r>', 'rstrip': true, 'special': true},"
                                   "{'content': 'cc', 'single_word': true},"
                                   "{'content': '\\u00e9', 'normalized': true}]"));
    assert_tokens("a  <l> <r>  b", 0, "0:0-1 8:1-6 6:6-7 9:7-12 1:12-13");
    assert_tokens("cc acc", 0, "10:0-2 6:2-3 0:3-4 2:4-5 2:5-6");
    assert_tokens("<r>ae\u0301b", 0, "9:0-3 0:3-4 11:4-7 1:7-8");
    assert_true(tokenizer_is_special(opened, 9) && !tokenizer_is_special(opened, 8));
    assert_int_equal(tokenizer_vocab_size(opened), 12);
}

static void the_post_processor_acts_only_when_asked(void **)
{
    assert_ok(open_json(ABC_MODEL
                        ", 'pre_tokenizer': {'type': 'ByteLevel', 'add_prefix_space': true},"
                        "'post_processor': {'type': 'TemplateProcessing', 'single': ["
                        "{'SpecialToken': {'id': 's'}}, {'Sequence': {'id': 'A'}},"
                        "{'SpecialToken': {'id': 's'}}], 'special_tokens': {'s': {'ids': [7]}}}"));
    assert_tokens("ab", 0, "6:0-0 3:0-2");
    assert_tokens(" c", ENCODE_ADD_SPECIAL, "7:0-0 6:0-1 2:1-2 7:2-2");
}

static void special_tokens_come_from_configs_and_overrides(void **)
{
    assert_ok(open_folder(TINY, nullptr));
    assert_int_equal(tokenizer_special_id(opened, SPECIAL_EOS), 2);
    assert_int_equal(tokenizer_special_id(opened, SPECIAL_BOS), TOKEN_NONE);
    assert_int_equal(tokenizer_find(opened, "<|im_start|>", 12), 1);
    assert_int_equal(tokenizer_find(opened, "<|im_start|>x", 13), TOKEN_NONE);
    size_t length;
    tokenizer_token_bytes(opened, 512, &length);
    assert_int_equal(length, 0);

    assert_ok(open_folder(TINY, &(special_tokens){.text[SPECIAL_EOS] = "<|endoftext|>"}));
    assert_int_equal(tokenizer_special_id(opened, SPECIAL_EOS), 0);
    assert_string_equal(tokenizer_special_tokens(opened)->text[SPECIAL_EOS], "<|endoftext|>");
    assert_refused(open_folder(TINY, &(special_tokens){.text[SPECIAL_PAD] = "<pad>"}),
                   "pad_token \"<pad>\" is not one of the model's tokens");

    write_json("named/tokenizer.json", BYTE_LEVEL "," ABC_MODEL);
    write_json("named/special_tokens_map.json", "'eos_token': {'content': 'abc'}");
    write_json("named/tokenizer_config.json",
               "'model_max_length': 1000000000000000019884624838656, 'eos_token': 'a'");
    assert_ok(open_folder(scratch_path("named"), nullptr));
    assert_tokens("abcab", 0, "5:0-3 3:3-5");
    write_json("named/tokenizer_config.json",
               "'eos_token': '<e>', 'added_tokens_decoder': {'8': {'content': '<e>'}}");
    assert_ok(open_folder(scratch_path("named"), nullptr));
    assert_int_equal(tokenizer_special_id(opened, SPECIAL_EOS), 8);
}

#define SPLIT(regex)                                                                        \
    ABC_MODEL ", 'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': 'Split'," \
              "'behavior': 'Isolated', 'pattern': {'Regex': '" regex                        \
              "'}}, {'type': 'ByteLevel'}]}"

static void bad_and_unsupported_files_are_refused(void **)
{
    static const char *const cases[][2] = {
        {"", "model.vocab must map"},
        {"'model': {'type': 'Unigram'}", "Unigram model is not supported"},
        {ABC_MODEL, "no ByteLevel pre-tokenizer"},
        {ABC_MODEL ", 'pre_tokenizer': {'type': 'Metaspace'}", "Metaspace may only turn spaces"},
        {BYTE_LEVEL "," ABC_MODEL ", 'normalizer': {'type': 'Lowercase'}", "Lowercase is not"},
        {ABC_MODEL ", 'pre_tokenizer': {'type': 'Metaspace', 'replacement': '▁'}", "lacks ▁"},
        {ABC_MODEL ", 'normalizer': {'type': 'Replace', 'content': 'a'}", "Replace may only"},
        {ABC_MODEL ", 'normalizer': {'type': 'Prepend', 'prepend': '▁'}", "together with Replace"},
        {BYTE_LEVEL "," ABC_MODEL ", 'post_processor': {'type': 'Other'}", "Other is not"},
        {BYTE_LEVEL "," ABC_MODEL ", 'added_tokens': [{}]", "has no content"},
        {BYTE_LEVEL ", 'model': {" ABC ", 'merges': [], 'dropout': 0.1}", "dropout"},
        {BYTE_LEVEL ", 'model': {" ABC ", 'merges': ['a c']}", "merge 1 needs a token"},
        {BYTE_LEVEL ", 'model': {" ABC ", 'merges': ['a b', 3]}", "merge 2 is not a pair"},
        {BYTE_LEVEL ", 'model': {'vocab': {'a': -1}}", "id of \"a\" must be"},
        {BYTE_LEVEL ", 'model': {'vocab': {'a': 0, 'b': 0}}", "two tokens have the id 0"},
        {SPLIT("(a"), "Split pattern fails"},
        {SPLIT("a|\\\\w+"), "not supported from \"\\w+\""},
        {SPLIT("[a-z&&b]"), "not supported from \"&&b]\""},
        {SPLIT("a{1,3}+"), "not supported from \"}+\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(open_json(cases[i][0]), cases[i][1]);
        assert_non_null(strstr(test_error.message, "tokenizer.json"));
    }
    assert_refused(open_folder(scratch_path("absent"), nullptr), "has no tokenizer.json");
}

static void bad_text_is_refused(void **)
{
    token_list tokens;
    assert_ok(open_json(SPLIT("(a|aa)+[bc]")));
    assert_refused(token_encode(encoder, "ab\xed\xa0\x80", 5, 0, &tokens, &test_error), "byte 3");
    char text[100];
    memset(text, 'a', sizeof text);
    assert_refused(token_encode(encoder, text, sizeof text, 0, &tokens, &test_error), "too costly");
}

static void unfinished_characters_are_held_back(void **)
{
    const char *text = "aé日😀";
    const size_t complete[] = {0, 1, 1, 3, 3, 3, 6, 6, 6, 6, 10};
    for (size_t length = 0; length < COUNT_OF(complete); length++)
        assert_int_equal(utf8_complete_length(text, length), complete[length]);
    assert_int_equal(utf8_complete_length("a\x80", 2), 2);
    assert_int_equal(utf8_complete_length("a\xff", 2), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_equal_those_of_the_tokenizers_library),
        cmocka_unit_test(tokens_decode_to_their_spans),
        cmocka_unit_test(very_long_words_are_encoded),
        cmocka_unit_test(distant_bytes_can_decide_a_merge),
        cmocka_unit_test(merges_follow_rank_unless_ignored),
        cmocka_unit_test(missing_bytes_are_dropped_or_unknown),
        cmocka_unit_test(added_tokens_obey_their_flags),
        cmocka_unit_test(the_post_processor_acts_only_when_asked),
        cmocka_unit_test(special_tokens_come_from_configs_and_overrides),
        cmocka_unit_test(bad_and_unsupported_files_are_refused),
        cmocka_unit_test(bad_text_is_refused),
        cmocka_unit_test(unfinished_characters_are_held_back),
    };
    return cmocka_run_group_tests(tests, nullptr, close_tokenizer);
}
