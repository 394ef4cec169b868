/* What a Modelfile says, and what is warned of. tests/interop/test_ollama.py has Ollama run it. */
#include "base/file.h"
#include "base/numbers.h"
#include "support/support.h"
#include "text/modelfile.h"
#include "text/modelfile_shape.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define TURN(content) \
    "{% for m in messages %}<{{ m.role }}>{{ " content " }}</s>{% endfor %}<assistant>"

static const special_tokens special = {.text = {[SPECIAL_BOS] = "<s>", [SPECIAL_EOS] = "</s>"}};
static chat_template *chat;
static buffer modelfile, warnings;
static arena pool;

static int tear_down(void **)
{
    chat_template_free(chat);
    buffer_free(&modelfile);
    buffer_free(&warnings);
    arena_free(&pool);
    return 0;
}

static const chat_template *compile(const char *source)
{
    chat_template_free(chat);
    assert_ok(chat_template_compile("example", source, strlen(source), &chat, &test_error));
    return chat;
}

/* Fills `modelfile` and `warnings`. */
static status compose(modelfile_request request)
{
    request.from = request.from ? request.from : "model.gguf";
    request.special = &special;
    buffer_truncate(&modelfile, 0);
    buffer_truncate(&warnings, 0);
    const char *path = scratch_file("warnings", "");
    const int saved = dup(STDERR_FILENO);
    const int file = open(path, O_WRONLY | O_CLOEXEC);
    assert_true(saved >= 0 && file >= 0);
    dup2(file, STDERR_FILENO);
    const status st = modelfile_compose(&request, &modelfile, &test_error);
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(file);
    error err;
    assert_int_equal(file_read_text(path, MIB, &warnings, &err), OK);
    return st;
}

static void assert_has(const buffer *text, const char *words)
{
    if (!strstr(buffer_text(text), words))
        fail_msg("no \"%s\" in: %s", words, buffer_text(text));
}

static void paths_and_stops_stay_text(void **)
{
    const char *const stops[] = {"<|end|>", "\nUser: ", "say \"\"\" now", "", "{{ é }}"};
    assert_ok(compose((modelfile_request){.from = "~my model.gguf",
                                          .adapter = "/a \"b\".gguf",
                                          .stops = stops,
                                          .stop_count = COUNT_OF(stops)}));
    assert_has(&modelfile, "\nFROM \"./~my model.gguf\"\nADAPTER \"\"\"/a \"b\".gguf\"\"\"\n");
    assert_has(&modelfile, "\nPARAMETER repeat_penalty 1\n"
                           "PARAMETER stop \"<|end|>\"\n"
                           "PARAMETER stop \"\"\"\nUser: \"\"\"\n"
                           "PARAMETER stop \"\"\"say \"\"\" now\"\"\"\n"
                           "PARAMETER stop \"{{ é }}\"\n"
                           "TEMPLATE \"{{ .Prompt }}\"\n");
    assert_has(&warnings, "no adapter for Qwen3");
}

static void what_ollama_would_misread_is_refused_or_left_out(void **)
{
    const char *const texts[] = {"a\"\"\" \nSYSTEM b", "a\x01", "a\u00a0b", "a\xff"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_refused(compose((modelfile_request){.from = texts[i]}), "cannot read this path");
        assert_ok(compose((modelfile_request){.stops = texts + i, .stop_count = 1}));
        assert_null(strstr(modelfile.data, "PARAMETER stop"));
        assert_has(&warnings, "cannot hold the stop text");
    }
}

static void the_templates_text_is_escaped(void **)
{
    compile("{{ '\"\"\"\\n{{ .x }} \\\\ é😀' }}" TURN("m.content"));
    assert_ok(compose((modelfile_request){.chat = chat}));
    assert_has(&modelfile, "{{ \"\\\"\\\"\\\"\\n{{ .x }} \\\\ \\u00e9\\U0001f600<user>\" }}");
    assert_int_equal(warnings.size, 0);
}

static void bos_is_written_once(void **)
{
    compile("{{ bos_token }}" TURN("m.content"));
    assert_ok(compose((modelfile_request){.chat = chat}));
    assert_has(&modelfile, "\"<s><user>\"");
    assert_ok(compose((modelfile_request){.chat = chat, .added_bos = "<s>"}));
    assert_null(strstr(modelfile.data, "<s>"));
    assert_int_equal(warnings.size, 0);

    assert_ok(compose((modelfile_request){.chat = compile(TURN("m.content")), .added_bos = "<s>"}));
    assert_has(&warnings, "will start each prompt with <s>");
}

static void each_difference_is_warned_of(void **)
{
    static const char *const cases[][2] = {
        {TURN("loop.index ~ m.content"), "for a chat's turns"},
        {TURN("m.content.lstrip()"), "white space at the ends of a chat's turns"},
        {TURN("m.content | upper if m.role == 'system' else m.content"), "for a system prompt"},
        {"{{ tools[0].function.name if tools }}" TURN("m.content"), "cannot write tools"},
        {"{{ strftime_now('%Y') }}" TURN("m.content"), "the current date"},
        {TURN("m.content | upper"), "has no TEMPLATE"},
        {"{{ raise_exception('no') }}", "has no TEMPLATE"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(compose((modelfile_request){.chat = compile(cases[i][0])}));
        assert_has(&warnings, cases[i][1]);
        assert_int_equal(!strstr(modelfile.data, "TEMPLATE"), !!strstr(cases[i][1], "no TEMPLATE"));
    }
}

static void corpus_templates_fit(void **)
{
    static const struct {
        const char *name;
        shape_fit turns, system, tools;
    } cases[] = {
        {"deepseek-r1-distill-qwen", .tools = FIT_UNUSED},
        {"deepseek-v3", .tools = FIT_UNUSED},
        {"gemma2", .system = FIT_UNUSED, .tools = FIT_UNUSED},
        {"gemma3", .tools = FIT_UNUSED},
        {"gemma4", .tools = FIT_POOR},
        {"gpt-oss", .tools = FIT_POOR},
        {"llama3", .tools = FIT_UNUSED},
        {"llama3.1", .tools = FIT_EXACT},
        {"llama3.2", .tools = FIT_EXACT},
        {"ministral-3-reasoning", .tools = FIT_EXACT},
        {"mistral-nemo", .tools = FIT_POOR},
        {"phi3", .tools = FIT_UNUSED},
        {"phi3.5", .tools = FIT_UNUSED},
        {"phi4-reasoning", .tools = FIT_UNUSED},
        {"qwen2.5", .tools = FIT_EXACT},
        {"qwen3", .tools = FIT_EXACT},
        {"qwen3-instruct-2507", .tools = FIT_EXACT},
        {"qwen3-trl-training", .turns = FIT_BUT_SPACES, .tools = FIT_EXACT},
        {"qwen3.5-nothink", .tools = FIT_POOR},
        {"qwen3.5-think", .tools = FIT_POOR},
        {"smollm3", .turns = FIT_BUT_SPACES, .system = FIT_BUT_SPACES, .tools = FIT_UNUSED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer source = {};
        const char *path = corpus_path(arena_format(&pool, "templates/%s.jinja", cases[i].name));
        assert_ok(file_read_text(path, MIB, &source, &test_error));
        compile(source.data);
        buffer_free(&source);
        prompt_shape got;
        assert_ok(prompt_shape_learn(chat, &special, &pool, &got, &test_error));
        if (got.turns_fit != cases[i].turns || got.system_fit != cases[i].system ||
            got.tools_fit != cases[i].tools)
            fail_msg("%s: the fits are %u, %u and %u", path, got.turns_fit, got.system_fit,
                     got.tools_fit);
        assert_ok(compose((modelfile_request){.chat = chat}));
        assert_has(&modelfile, "TEMPLATE \"\"\"{{-");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_and_stops_stay_text),
        cmocka_unit_test(what_ollama_would_misread_is_refused_or_left_out),
        cmocka_unit_test(the_templates_text_is_escaped),
        cmocka_unit_test(bos_is_written_once),
        cmocka_unit_test(each_difference_is_warned_of),
        cmocka_unit_test(corpus_templates_fit),
    };
    return cmocka_run_group_tests(tests, nullptr, tear_down);
}
