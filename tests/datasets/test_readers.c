/* Files as people, Windows and spreadsheets save them. */
#include "base/file.h"
#include "base/random.h"
#include "data_fixture.h"

#define BOM "\xef\xbb\xbf"
#define FIRST "{'question': 'a, b', 'answer': 'c\\nd'}"
#define SECOND "{'question': 'é', 'answer': 'say \\'e\\''}"
#define BOTH "a, b\n«c\nd</s>»¶é\n«say \"e\"</s>»"

static const dataset_request lenient = {.skip_bad_rows = true};

static void json_is_read_in_each_of_its_layouts(void **)
{
    const char *const files[] = {
        FIRST "\n" SECOND "\n",
        BOM FIRST "\r\n\r\n \t\r\n" SECOND,
        BOM FIRST "\n" BOM SECOND "\n",
        FIRST "\r" SECOND "\r",
        "[" FIRST "," SECOND "]",
        BOM "\r\n[\r\n  " FIRST ",\r\n  " SECOND ",\r\n]\r\n",
        ("{\n 'question': 'a, b',\n 'answer': 'c\\nd'\n}\n" SECOND),
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_examples(BOTH, files[i], .file = i % 2 ? "ROWS.JSON" : "rows.jsonl",
                        .template = NO_TEMPLATE);
}

static void broken_json_is_named_by_its_line(void **)
{
    assert_refused(prepare(FIRST "\r\n\r\n{'text': 'a'"), "rows.jsonl: line 3: invalid JSON");
    assert_refused(prepare(FIRST " " SECOND), "line 1: invalid JSON");
    assert_refused(prepare("{'text': 'a', 'text': 'b'}"), "duplicate");
    assert_refused(prepare(FIRST "\n{'text': 'caf\xe9'}"), "line 2: the text is not UTF-8");
    assert_refused(prepare("[" FIRST "\n" SECOND "]"), "line 2: a comma is missing");
    assert_refused(prepare("[" FIRST ",\n" SECOND), "ends before its list is closed");
    assert_refused(prepare("[" FIRST "]\n[" SECOND "]"), "more follows the list");
    assert_refused(prepare("['a', 'b']"), "a row must be an object");
    const char *wide = scratch_path("wide.jsonl");
    assert_ok(file_write(wide, "\xff\xfe{\0}\0", 6, &test_error));
    assert_refused(prepare(nullptr, .path = wide), "UTF-16");
}

static void bad_rows_can_be_listed_and_harm_no_other(void **)
{
    assert_examples(BOTH, FIRST "\n{'text': 'open\n[1]\n" SECOND, .template = NO_TEMPLATE,
                    .request = lenient);
    const read_report *report = dataset_report(prepared);
    assert_int_equal(report->rows, 4);
    assert_int_equal(noted(NOTE_BAD), 2);
    assert_int_equal(report->bad_rows[1].place.number, 3);
    assert_non_null(strstr(report->bad_rows[1].problem, "must be an object"));
    assert_refused(prepare(FIRST, .request = {.skip_bad_rows = true, .model.place = "nowhere"}),
                   "tokenizer.json");
}

static void tables_are_read_as_spreadsheets_save_them(void **)
{
    const char *const files[] = {
        "question,answer\n'a, b','c\nd'\né,'say ''e'''\n",
        BOM "'Question','ANSWER'\r\n'a, b','c\r\nd'\r\n'é','say ''e'''",
        "question;answer\na, b;'c\nd'\n;\n\né;say 'e'\n",
        "sep=;\nMy data, 2024;\n;\nquestion;answer;;\na, b;'c\nd';;\né;say 'e';;\n",
        "question\tanswer\na, b\t'c\nd'\né\tsay 'e'\n",
        "question, answer\n'a, b', 'c\nd'\né, say 'e'\n",
        ",answer,question,notes\r0,'c\rd','a, b'\r1,say 'e',é,x\r",
        "question,answer\n'a, b','c\nd'\nquestion,answer\né,say 'e'\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_examples(BOTH, files[i], .file = i % 2 ? "rows.csv" : "rows.TSV",
                        .template = NO_TEMPLATE);
    assert_examples("a\n« b</s>»", "Title\nq|a\na| b", .file = "rows.dat", .template = NO_TEMPLATE,
                    .entry = "ds_type: csv, field_prompt: q, field_completion: a");
    assert_examples("user:a<end>\nassistant:«b<end>»\n",
                    "messages\n'[{''role'': ''user'', ''content'': ''a''}, "
                    "{''role'': ''assistant'', ''content'': ''b''}]'\n",
                    .file = "rows.csv");
}

static void broken_tables_are_named_by_their_line(void **)
{
    const char *const cases[][2] = {
        {"question,answer\n'a\nb',c\nd,e,f\n", "line 4: the row has 3 fields and the header 2"},
        {"question,answer\na,b\nc\n", "line 3: the row has 1 field and the header 2"},
        {"question,answer\na,'b\nc,d\n", "line 2: a quote is opened and never closed"},
        {"question,answer\na,'b'c\n", "line 2: text follows a field's closing quote"},
        {"question,answer\na,caf\xe9\n", "line 2: the text is not UTF-8"},
        {"question,answer,answer\na,b,c\n", "two columns have the same name"},
        {"Title\nx;y\na;b\n", "columns (\"x\", \"y\")"},
        {"x\na\nb;c\nd\n", "columns (\"x\")"},
        {"question,answer\n", "has no rows"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(prepare(cases[i][0], .file = "rows.csv"), cases[i][1]);
}

static void a_text_file_is_one_document(void **)
{
    assert_examples("«a\n\nb\n</s>»", BOM "a\r\n\r\nb\r\n", .file = "book.txt");
    assert_refused(prepare("a\nb\xe9\n", .file = "book.txt"), "line 2 is not UTF-8");

    assert_ok(
        prepare(repeated("one é line\r\n", 300000), .file = "book.txt", .request.threads = 2));
    assert_int_equal(dataset_counts(prepared, SET_TRAIN).tokens, 12 * 300000 + 1);
    assert_int_equal(dataset_report(prepared)->rows, 1);
    assert_int_equal(noted(NOTE_SPLIT), 1);
}

static void parquet_loses_its_null_padding(void **)
{
    const status st = prepare(nullptr, .path = FIXTURES "/data/chat.parquet",
                              .template = "{% for m in messages %}{{ m.content }}"
                                          "{% if 'tool_calls' in m %}"
                                          "{{ m.tool_calls[0].function | tojson }}{% endif %}<end>"
                                          "{% endfor %}");
    skip_without_parquet(st);
    assert_ok(st);
    assert_string_equal(
        shown(SET_TRAIN),
        with_double_quotes("a<end>«{'name': 'add', 'arguments': {'x': 1, 'y': 0.5}}<end>»¶"
                           "b<end>«{'name': 'say', 'arguments': {'words': ['é']}}<end>»¶"
                           "c<end>«an answer that is longer than twelve bytes<end>»"));
    assert_refused(prepare("PAR1 cut off", .file = "it's [odd].parquet"),
                   "it's [odd].parquet: it cannot be read as Parquet");
}

static void the_threads_do_not_change_the_result(void **)
{
    buffer rows = {};
    for (int i = 0; i < 20000; i++)
        buffer_format(&rows, CHAT(USER("%d") "," ASSISTANT("%*d")), i, i % 50, i);
    assert_ok(prepare(rows.data));
    const uint64_t alone = dataset_batches(prepared, SET_TRAIN)->fingerprint;
    assert_ok(prepare(rows.data, .request.threads = 3));
    assert_int_equal(dataset_batches(prepared, SET_TRAIN)->fingerprint, alone);
    buffer_free(&rows);
}

/* Any outcome will do but a crash, a hang, or a failure that is not the input's. */
static void damaged_files_are_read_or_refused(void **)
{
    const char *const originals[][2] = {
        {"rows.json", "[" FIRST ",\n" CHAT(USER("a") "," ASSISTANT("b")) "]"},
        {"rows.jsonl",
         "{'tools': '[{\\'name\\': \\'f\\'}]', 'messages': [{'role': 'user', "
         "'content': [{'text': 'a'}]}, {'from': 'gpt', 'value': 'f', 'weight': 1, "
         "'tool_calls': [{'name': 'f', 'arguments': '{}'}]}]}\n{'input_ids': [1, 2]}"},
        {"rows.csv", "Title\nquestion,answer\r\n'a, b','c\nd'\né,'say ''e'''\n"},
    };
    const char damage[] = "\"\\,;:{}[]\r\n\t 0\xc3";
    random_stream random = {.seed = 1};
    for (int round = 0; round < (full_sweeps() ? 6000 : 150); round++) {
        const char *const *original = originals[round % COUNT_OF(originals)];
        char *text = (char *)with_double_quotes(original[1]);
        char *at = text + random_below(&random, strlen(text) - 8);
        if (round % 2)
            *at = damage[random_below(&random, sizeof damage)];
        else
            memmove(at, at + round % 7, strlen(at + round % 7) + 1);
        const status st = prepare(text, .file = original[0], .request = lenient);
        assert_true(st == OK || st == ERR_INPUT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_is_read_in_each_of_its_layouts),
        cmocka_unit_test(broken_json_is_named_by_its_line),
        cmocka_unit_test(bad_rows_can_be_listed_and_harm_no_other),
        cmocka_unit_test(tables_are_read_as_spreadsheets_save_them),
        cmocka_unit_test(broken_tables_are_named_by_their_line),
        cmocka_unit_test(a_text_file_is_one_document),
        cmocka_unit_test(parquet_loses_its_null_padding),
        cmocka_unit_test(the_threads_do_not_change_the_result),
        cmocka_unit_test(damaged_files_are_read_or_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
