#include "data_fixture.h"

#include "base/file.h"
#include "base/random.h"
#include "train/config.h"

#include <stdlib.h>

dataset *prepared;

static train_config config;
static arena texts;

const char *formatted(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int size = vsnprintf(nullptr, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(&texts, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

const char *repeated(const char *text, size_t times)
{
    const size_t size = strlen(text);
    char *all = arena_alloc(&texts, size * times + 1, 1);
    for (size_t i = 0; i < times; i++)
        memcpy(all + i * size, text, size + 1);
    return all;
}

const char *with_double_quotes(const char *text)
{
    char *copy = arena_copy_text(&texts, text, strlen(text));
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

/* A byte-level vocabulary spells the bytes that are not printable as characters from U+0100 on. */
static json_t *byte_vocabulary(void)
{
    json_t *vocabulary = json_pack("{si}", "ĊĊ", TOKEN_EMPTY_LINE);
    int unprintable = 0x100;
    for (int byte = 0; byte < 256; byte++) {
        const bool printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        const int code = printable ? byte : unprintable++;
        const char *spelling = code < 0x80
                                   ? formatted("%c", code)
                                   : formatted("%c%c", 0xc0 | code >> 6, 0x80 | (code & 63));
        json_object_set_new(vocabulary, spelling, json_integer(byte));
    }
    return vocabulary;
}

static const char *tokenizer_text(bool adds_bos)
{
    static const char *const controls[] = {"<s>", "</s>", "<end>", "<|im_start|>", "<|im_end|>"};
    const char *post_processor =
        "{'type': 'TemplateProcessing', 'pair': [], 'single': [{'SpecialToken': {'id': '<s>'}}, "
        "{'Sequence': {'id': 'A'}}], 'special_tokens': {'<s>': {'id': '<s>', 'ids': [257]}}}";
    const char *outline =
        formatted("{'added_tokens': [], 'post_processor': %s, 'decoder': {'type': 'ByteLevel'}, "
                  "'pre_tokenizer': {'type': 'ByteLevel', 'add_prefix_space': false, "
                  "'use_regex': false}, 'model': {'type': 'BPE', 'merges': [['Ċ', 'Ċ']]}}",
                  adds_bos ? post_processor : "null");
    json_t *root = json_loads(with_double_quotes(outline), 0, nullptr);
    json_object_set_new(json_object_get(root, "model"), "vocab", byte_vocabulary());
    for (int i = 0; i < (int)COUNT_OF(controls); i++)
        json_array_append_new(json_object_get(root, "added_tokens"),
                              json_pack("{sisssbsb}", "id", TOKEN_BOS + i, "content", controls[i],
                                        "special", true, "normalized", false));
    char *dumped = json_dumps(root, 0);
    const char *text = formatted("%s", dumped);
    free(dumped);
    json_decref(root);
    return text;
}

/* One folder for each kind of model, written once. */
static const char *model_folder(const data_case *given)
{
    const char *template = given->template ? given->template : SIMPLE_TEMPLATE;
    const uint64_t kind = hash_bytes(given->adds_bos, template, strlen(template));
    const char *name = formatted("model-%llx", (unsigned long long)kind);
    if (path_is_folder(scratch_path(name)))
        return scratch_path(name);
    scratch_file(formatted("%s/tokenizer.json", name), tokenizer_text(given->adds_bos));
    scratch_file(formatted("%s/tokenizer_config.json", name),
                 with_double_quotes("{'bos_token': '<s>', 'eos_token': '</s>'}"));
    if (*template)
        scratch_file(formatted("%s/chat_template.jinja", name), template);
    return scratch_path(name);
}

/* Unlike scratch_file, it does not wait for the disk. */
static const char *write_quickly(const char *name, const char *text)
{
    const char *path = scratch_path(name);
    remove(path);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    return path;
}

status prepare_case(data_case given)
{
    dataset_close(prepared);
    prepared = nullptr;
    config_free(&config);
    if (given.rows)
        given.path =
            write_quickly(given.file ? given.file : "rows.jsonl", with_double_quotes(given.rows));
    const char *yaml =
        formatted("base_model: model\ndatasets: [{path: \"%s\", %s}]\n%s\n", given.path,
                  given.entry ? given.entry : "", given.keys ? given.keys : "");
    TRY(config_load(write_quickly("config.yaml", yaml), 0, nullptr, &config, &test_error));
    given.request.settings = &config.data;
    given.request.vocabulary_size = FIXTURE_VOCABULARY;
    if (!given.request.model.place)
        given.request.model.place = model_folder(&given);
    return dataset_prepare(&given.request, &prepared, &test_error);
}

const char *shown(set_kind set)
{
    static buffer text;
    buffer_truncate(&text, 0);
    for (int64_t i = 0; i < dataset_counts(prepared, set).examples; i++) {
        token_example example;
        assert_ok(dataset_example(prepared, set, i, &example, &test_error));
        buffer_append_text(&text, i > 0 ? "¶" : "");
        dataset_mark_trained(prepared, &example, example.length, &text);
    }
    return buffer_text(&text);
}

void skip_without_parquet(status outcome)
{
    if (outcome == ERR_UNSUPPORTED && strstr(test_error.message, "this build reads no Parquet")) {
        print_message("skipped: %s\n", test_error.message);
        skip();
    }
}

int64_t noted(row_note note)
{
    return dataset_report(prepared)->notes[note].rows;
}
