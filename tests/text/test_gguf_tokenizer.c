/* Tokenizers to and from a GGUF's keys, and the SentencePiece-style files that they become. */
#include "base/file.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/random.h"
#include "formats/gguf.h"
#include "support/support.h"
#include "text/gguf/keys.h"
#include "text/gguf_tokenizer.h"
#include "text/tokenizer.h"
#include "tiny_vocabulary.h"

#include <stdlib.h>

#define QWEN FIXTURES "/models/qwen3"
#define KEY(name) "'" GGML_KEY(name) "': "
#define BYTE_LEVEL                                                                    \
    KEY("model")                                                                      \
    "'gpt2'," KEY("pre") "'qwen2'," KEY("tokens") "['a', 'b', 'ab', '1', '11']," KEY( \
        "merges") "['a b', '1 1']," KEY("token_type") "null," KEY("scores") "null"
#define METASPACE(members) \
    "'normalizer': null, 'pre_tokenizer': {'type': 'Metaspace', 'replacement': '▁', " members "}"

static json_t *files, *written;
static tokenizer *opened;
static token_encoder *encoder;

static int release(void **)
{
    token_encoder_free(encoder);
    tokenizer_close(opened);
    json_decref(files);
    json_decref(written);
    encoder = nullptr;
    opened = nullptr;
    files = written = nullptr;
    return 0;
}

/* Takes over `metadata`. `changes` are made to the tokenizer.json. */
static status open_changed(json_t *metadata, const char *changes)
{
    release(nullptr);
    files = json_object();
    const status st = tokenizer_files_from_gguf(metadata, files, &test_error);
    json_decref(metadata);
    TRY(st);
    with_changes(json_member(files, "tokenizer.json"), changes);
    TRY(tokenizer_open((model_files){"tiny.gguf", .made = files}, nullptr, &opened, &test_error));
    return token_encoder_create(opened, &encoder, &test_error);
}

static status open_tiny(const char *changes)
{
    return open_changed(tiny_vocabulary(changes), "");
}

/* Fills `written`, from the open files if `folder` is nullptr. */
static status write_keys(const char *folder, size_t rows)
{
    json_decref(written);
    written = json_object();
    const model_files source =
        folder ? files_in_folder(folder) : (model_files){"tiny", .made = files};
    return tokenizer_files_to_gguf(source, rows, written, &test_error);
}

static void assert_member(const json_t *object, const char *member)
{
    json_t *changed = with_changes(json_copy((json_t *)object), member);
    const bool same = json_equal(changed, object);
    json_decref(changed);
    if (!same)
        fail_msg("expected %s", member);
}

static token_list encode(const char *text, size_t length, unsigned flags)
{
    token_list tokens;
    assert_ok(token_encode(encoder, text, length, flags | ENCODE_SPANS, &tokens, &test_error));
    return tokens;
}

/* `expected` has each token's bytes, then where its span ends, then a bar. */
static void assert_pieces(const char *text, unsigned flags, const char *expected)
{
    const token_list tokens = encode(text, strlen(text), flags);
    buffer got = {};
    for (size_t i = 0; i < tokens.count; i++) {
        size_t size;
        const char *bytes = tokenizer_token_bytes(opened, tokens.ids[i], &size);
        assert_int_equal(tokens.spans[i].start, i > 0 ? tokens.spans[i - 1].end : 0);
        buffer_format(&got, "%.*s%u|", (int)size, bytes, tokens.spans[i].end);
    }
    assert_string_equal(buffer_text(&got), expected);
    buffer_free(&got);
}

static void scores_decide_and_bytes_fill_in(void **)
{
    assert_ok(open_tiny(""));
    for (int pass = 0; pass < 2; pass++) { /* the second comes from the cache */
        assert_pieces("ab aba", ENCODE_ADD_SPECIAL, "<s>0| ab2| a4|ba6|");
        assert_pieces("b\nü", 0,
                      " 0|b1|\n2|\xc3"
                      "3|\xbc"
                      "4|");
        assert_pieces("é a éé", 0, " 0|é 3|a4| 5|éé9|");
        assert_pieces("b     a", 0, " 0|b1|   4| 5| a7|"); /* equal scores: from the left */
        assert_pieces("b▁a", 0, " 0|b1| a5|");
    }
    assert_pieces("", ENCODE_ADD_SPECIAL, "<s>0|");
    assert_int_equal(tokenizer_find(opened, " ab", 3), 265);
    assert_int_equal(tokenizer_find(opened, "a", 1), 260);
    assert_int_equal(tokenizer_find(opened, "\n", 1), 3 + '\n');
}

static void spaces_are_added_where_the_file_says(void **)
{
    assert_ok(open_tiny(""));
    assert_pieces(" a<|end|>a<tag>\n", 0, " 0| a2|<|end|>9| a10|<tag>15| 15|\n16|");
    assert_true(tokenizer_adds_space(opened));
    assert_true(tokenizer_is_special(opened, 273) && !tokenizer_is_special(opened, 274));
    assert_ok(open_tiny("'general.name': 'My PHI-3'"));
    assert_pieces("<|end|> \na<s>\n", 0, "<|end|>9| a10|<s>13| 13|\n14|");
    assert_ok(open_tiny(KEY("add_space_prefix") "false," KEY("add_bos_token") "false," KEY(
        "add_eos_token") "true"));
    assert_pieces("a<s>a", ENCODE_ADD_SPECIAL, "a1|<s>4|a5|</s>5|");
    assert_false(tokenizer_adds_space(opened));
    assert_ok(open_tiny(KEY("metaspace.prepend_scheme") "'first'"));
    assert_pieces("a<s>a", 0, " a1|<s>4|a5|");
    assert_pieces("<s>a", 0, "<s>3|a4|");
    assert_ok(open_changed(tiny_vocabulary(""), METASPACE("'prepend_scheme': 'always'")));
    assert_pieces("▁a<s>a  é a", 0, " a4|<s>7| a8| 9| 10|é12| a14|");
}

static void a_continued_text_gets_the_spaces_of_the_whole(void **)
{
    static const char *const cases[][4] = {
        {"", "b", "a", "a1|"},
        {"", "b<s>", "a", " a1|"},
        {"", "", "a", " a1|"},
        {KEY("metaspace.prepend_scheme") "'first'", "<s>", "a", "a1|"},
        {KEY("metaspace.prepend_scheme") "'first'", "b", "a", "a1|"},
        {"'general.name': 'phi3'", "<|end|>\n", "a", " a1|"},
        {"'general.name': 'phi3'", "<|end|>", " \n", ""},
        {"'general.name': 'phi3'", "<|end|>b", "\n", "\n1|"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(open_tiny(cases[i][0]));
        encode(cases[i][1], strlen(cases[i][1]), 0);
        assert_pieces(cases[i][2], ENCODE_CONTINUE, cases[i][3]);
    }
}

/* Windows of a long word begin and end within characters. Quadratic work would take minutes. */
static void long_texts_decode_to_their_spans(void **)
{
    static const char *const parts[] = {" ", "é", "日", "😀", "ab", "é ", "<|end"};
    assert_ok(open_tiny(KEY("add_space_prefix") "false"));
    random_stream random = {.seed = 1};
    buffer text = {};
    for (size_t kind = 0; kind <= COUNT_OF(parts); kind++) {
        for (buffer_truncate(&text, 0); text.size < MIB / 4;)
            buffer_append_text(&text,
                               parts[kind < COUNT_OF(parts) ? kind : random_below(&random, kind)]);
        const token_list tokens = encode(text.data, text.size, 0);
        size_t at = 0;
        for (size_t i = 0, size; i < tokens.count; i++, at += size) {
            const char *bytes = tokenizer_token_bytes(opened, tokens.ids[i], &size);
            assert_true(tokens.spans[i].start == at && tokens.spans[i].end == at + size);
            assert_memory_equal(bytes, text.data + at, size);
        }
        assert_int_equal(at, text.size);
    }
    buffer_free(&text);
}

static void the_named_pre_tokenizer_is_used(void **)
{
    assert_ok(open_tiny(BYTE_LEVEL));
    assert_pieces("ab11", ENCODE_ADD_SPECIAL, "ab2|13|14|");
    assert_int_equal(tokenizer_special_id(opened, SPECIAL_BOS), TOKEN_NONE);
    assert_ok(open_tiny(BYTE_LEVEL "," KEY("pre") "'llama3'," KEY("bos_token_id") "1," KEY(
        "merges") "[]," KEY("padding_token_id") "4294967295"));
    assert_pieces("a11", ENCODE_ADD_SPECIAL, "b0|a1|113|");
    assert_ok(write_keys(nullptr, 5));
    assert_member(written, KEY("pre") "'llama-bpe'," KEY("add_bos_token") "true");
}

static void bad_keys_are_refused(void **)
{
    static const char *const cases[][2] = {
        {KEY("model") "null", "names no tokenizer"},
        {KEY("model") "'t5'", "\"t5\", and only"},
        {KEY("tokens") "7", "tokens must list"},
        {KEY("tokens") "['a', 7]", "token 1 is not UTF-8"},
        {KEY("tokens") "['a\\u0000']", "token 0 is not UTF-8"},
        {KEY("tokens") "['a', '', 'a']", "token 2, \"a\", repeats"},
        {KEY("token_type") "[1]", "token_type must list 276"},
        {KEY("tokens") "['a']," KEY("token_type") "[7]", "token 0 has an unknown type"},
        {KEY("tokens") "['a']," KEY("scores") "[null]", "no finite number for token 0"},
        {KEY("eos_token_id") "276", "eos_token_id must be an id below 276"},
        {KEY("bos_token_id") "'1'", "bos_token_id must be an id"},
        {KEY("add_bos_token") "1", "must be true or false"},
        {"'tokenizer.chat_template.rag': 1", "chat_template.rag is not UTF-8"},
        {BYTE_LEVEL "," KEY("pre") "null", "pre is missing"},
        {BYTE_LEVEL "," KEY("pre") "'default'", "\"default\", which is not supported"},
        {BYTE_LEVEL "," KEY("pre") "'tekken'", "bos_token_id is missing"},
        {BYTE_LEVEL "," KEY("merges") "null", "merges must be a list"},
        {BYTE_LEVEL "," KEY("merges") "['a b', 'a b b']", "merge 2 is not two tokens"},
        {BYTE_LEVEL "," KEY("merges") "['b a']", "merge 1 needs a token"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(open_tiny(cases[i][0]), cases[i][1]);
    json_t *metadata = tiny_vocabulary("");
    json_array_set_new(json_member(metadata, GGML_KEY("tokens")), 9, json_string_nocheck("\xe2"));
    assert_refused(open_changed(metadata, ""), "token 9 is not UTF-8");
    metadata = tiny_vocabulary("");
    json_array_set_new(json_member(metadata, GGML_KEY("tokens")), 9, json_string("nine"));
    assert_refused(open_changed(metadata, ""), "needs a token for every byte");
}

static void keys_survive_the_way_back(void **)
{
    const char *kept = KEY("eot_token_id") "273," KEY("padding_token_id") "0," KEY(
        "add_space_prefix") "false," KEY("add_eos_token") "true,"
                                                          "'tokenizer.chat_template': 'A', "
                                                          "'tokenizer.chat_template.tool_use': 'B'";
    assert_ok(open_tiny(kept));
    assert_member(json_member(files, "tokenizer_config.json"),
                  "'chat_template': [{'name': 'default', 'template': 'A'},"
                  "{'name': 'tool_use', 'template': 'B'}], 'bos_token': '<s>'");
    assert_ok(write_keys(nullptr, 276));
    assert_member(written, kept);
    assert_member(written, "'tokenizer.chat_templates': ['tool_use']," KEY("eos_token_id") "2");
    json_t *original = tiny_vocabulary("");
    assert_true(json_equal(json_member(written, GGML_KEY("tokens")),
                           json_member(original, GGML_KEY("tokens"))));
    assert_true(json_equal(json_member(written, GGML_KEY("token_type")),
                           json_member(original, GGML_KEY("token_type"))));
    json_decref(original);
    const json_t *scores = json_member(written, GGML_KEY("scores"));
    static const int best_first[] = {268, 266, 264, 263, 265, 267, 270, 269};
    for (size_t i = 1; i < COUNT_OF(best_first); i++)
        assert_true(json_real_value(json_array_get(scores, best_first[i - 1])) >
                    json_real_value(json_array_get(scores, best_first[i])));
}

static void a_folder_becomes_keys(void **)
{
    assert_ok(write_keys(QWEN, 514));
    assert_member(written,
                  KEY("pre") "'qwen2'," KEY("eos_token_id") "2," KEY("bos_token_id") "null," KEY(
                      "add_bos_token") "false," KEY("padding_token_id") "0");
    const json_t *kinds = json_member(written, GGML_KEY("token_type"));
    assert_int_equal(json_integer_value(json_array_get(kinds, 2)), KIND_CONTROL);
    assert_int_equal(json_integer_value(json_array_get(kinds, 513)), KIND_UNUSED);
    assert_ok(open_changed(json_incref(written), ""));
    assert_pieces("Hello, w<|im_end|>", 0, "Hello5|,6| w8|<|im_end|>18|");
    assert_refused(write_keys(QWEN, 500), "but the model has 500 tokens");

    scratch_file("own/chat_template.jinja", "own");
    scratch_file("own/additional_chat_templates/tool_use.jinja", "tools");
    scratch_file("own/tokenizer_config.json", "{\"chat_template\": \"older\"}");
    assert_ok(json_write_file(scratch_path("own/tokenizer.json"),
                              json_member(files, "tokenizer.json"), &test_error));
    assert_ok(write_keys(scratch_path("own"), 514));
    assert_member(written,
                  "'tokenizer.chat_template': 'own', 'tokenizer.chat_template.tool_use': 'tools'");
}

static void what_llama_cpp_lacks_is_refused(void **)
{
    static const char *const cases[][3] = {
        {"", METASPACE("'split': true"), "does not split text"},
        {"", METASPACE("'split': false") ", 'normalizer': {'type': 'NFC'}", "has no normalizer"},
        {BYTE_LEVEL, "'normalizer': {'type': 'NFKC'}", "no such normalizer"},
        {BYTE_LEVEL, "'pre_tokenizer': {'type': 'ByteLevel', 'add_prefix_space': true}",
         "known to equal this one (add_prefix_space;"},
        {"",
         "'post_processor': {'type': 'TemplateProcessing', 'single': [{'SpecialToken': {'id': "
         "'x'}},"
         "{'Sequence': {}}], 'special_tokens': {'x': {'ids': [2]}}}",
         "adds only BOS before"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(open_changed(tiny_vocabulary(cases[i][0]), cases[i][1]));
        assert_refused(write_keys(nullptr, 276), cases[i][2]);
    }
}

/* The .inp file has texts between separators, and the .out file a line of ids for each. */
static void assert_vectors(const buffer *texts, const buffer *lines)
{
    const char *separator = "\n__ggml_vocab_test__\n", *text = texts->data;
    char *ids = lines->data;
    int cases = 0;
    for (const char *end; (end = strstr(text, separator)); text = end + strlen(separator)) {
        const token_list tokens = encode(text, (size_t)(end - text), 0);
        for (size_t i = 0; i < tokens.count; i++)
            assert_int_equal(tokens.ids[i], strtol(ids, &ids, 10));
        assert_int_equal(*ids++, '\n');
        cases++;
    }
    assert_int_equal(cases, 46);
}

static void the_corpus_vectors_pass_before_and_after_the_way_back(void **)
{
    static const char *const names[][3] = {
#define VECTORS(path) {path, path ".inp", path ".out"}
        VECTORS("tokenizer/ggml-vocab-llama-spm.gguf"),
        VECTORS("tokenizer/ggml-vocab-phi-3.gguf"),
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        gguf *file;
        assert_ok(gguf_open(corpus_path(names[i][0]), &file, &test_error));
        assert_ok(open_changed(json_deep_copy(gguf_metadata(file)), ""));
        gguf_close(file);
        buffer texts = {}, lines = {};
        assert_ok(file_read_text(corpus_path(names[i][1]), MIB, &texts, &test_error));
        assert_ok(file_read_text(corpus_path(names[i][2]), MIB, &lines, &test_error));
        assert_vectors(&texts, &lines);
        assert_ok(write_keys(nullptr, tokenizer_vocab_size(opened)));
        assert_ok(open_changed(json_incref(written), ""));
        assert_vectors(&texts, &lines);
        buffer_free(&texts);
        buffer_free(&lines);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scores_decide_and_bytes_fill_in),
        cmocka_unit_test(spaces_are_added_where_the_file_says),
        cmocka_unit_test(a_continued_text_gets_the_spaces_of_the_whole),
        cmocka_unit_test(long_texts_decode_to_their_spans),
        cmocka_unit_test(the_named_pre_tokenizer_is_used),
        cmocka_unit_test(bad_keys_are_refused),
        cmocka_unit_test(keys_survive_the_way_back),
        cmocka_unit_test(a_folder_becomes_keys),
        cmocka_unit_test(what_llama_cpp_lacks_is_refused),
        cmocka_unit_test(the_corpus_vectors_pass_before_and_after_the_way_back),
    };
    return cmocka_run_group_tests(tests, nullptr, release);
}
