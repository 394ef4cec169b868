#include "base/buffer.h"
#include "base/file.h"
#include "base/json.h"
#include "base/numbers.h"
#include "support/support.h"
#include "text/chat_template.h"

#include <string.h>

static chat_renderer *renderer;
static chat_template *chat;
static json_t *recorded; /* what transformers makes of fixtures/templates/cases.txt */
static chat_text rendered;

static int set_up(void **)
{
    return chat_renderer_create(&renderer, &test_error) != OK ||
           json_read_object(FIXTURES "/templates/expected.json", &recorded, &test_error) != OK;
}

static int tear_down(void **)
{
    chat_renderer_free(renderer);
    chat_template_free(chat);
    json_decref(recorded);
    return 0;
}

static status compile(const char *source)
{
    chat_template_free(chat);
    return chat_template_compile("example", source, strlen(source), &chat, &test_error);
}

static status open_folder(const char *path)
{
    chat_template_free(chat);
    return chat_template_open(files_in_folder(path), &chat, &test_error);
}

/* The messages default to the recorded ones: "Hi" from the user, then "Hello". */
static status render(chat_request request)
{
    if (!request.messages)
        request.messages = json_member(recorded, "messages");
    return chat_render(renderer, chat, &request, &rendered, &test_error);
}

static status render_source(const char *source)
{
    TRY(compile(source));
    return render((chat_request){.variables = json_member(recorded, "variables")});
}

static void assert_renders(chat_request request, const char *expected)
{
    assert_ok(render(request));
    assert_string_equal(rendered.text, expected);
    assert_int_equal(rendered.length, strlen(expected));
}

static void the_language_renders_as_in_transformers(void **)
{
    const json_t *cases = json_member(recorded, "cases");
    assert_true(json_array_size(cases) > 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const char *source = json_string_value(json_array_get(json_array_get(cases, i), 0));
        const char *want = json_string_value(json_array_get(json_array_get(cases, i), 1));
        const status st = render_source(source);
        if (want ? st != OK || strcmp(rendered.text, want) != 0 : st != ERR_INPUT)
            fail_msg("%s\ngave: %s\nnot:  %s", source,
                     st == OK ? rendered.text : test_error.message, want ? want : "an error");
    }
}

static void requests_choose_messages_and_variables(void **)
{
    assert_ok(open_folder(FIXTURES "/models/qwen3"));
    assert_renders((chat_request){.message_count = 1, .add_generation_prompt = true},
                   "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n");

    const special_tokens special = {.text[SPECIAL_BOS] = "<b>"};
    assert_ok(compile("{{ bos_token }}|{{ eos_token }}|{{ strftime_now('%b %Y') }}"));
    chat_request request = {.special = &special, .now = 1000000000};
    assert_renders(request, "<b>||Sep 2001");
    request.variables = json_member(recorded, "variables");
    assert_renders(request, "<s>|</s>|Sep 2001");
}

static void generation_blocks_give_byte_spans(void **)
{
    assert_ok(render_source("{% for m in messages %}é{% generation %}{{ m.content }}"
                            "{% endgeneration %}{% endfor %}"));
    const text_span expected[] = {{2, 4}, {6, 11}};
    assert_true(chat_template_marks_generation(chat));
    assert_int_equal(rendered.generated_count, COUNT_OF(expected));
    assert_memory_equal(rendered.generated, expected, sizeof expected);
    assert_ok(render_source("generation"));
    assert_false(chat_template_marks_generation(chat));
    assert_int_equal(rendered.generated_count, 0);
}

static void folders_give_the_template_that_transformers_picks(void **)
{
    const char *folder = scratch_path("model");
    const chat_request plain = {}, with_tools = {.tools = json_member(recorded, "messages")};
    scratch_file("model/tokenizer_config.json", "{\"chat_template\": null}");
    assert_ok(open_folder(folder));
    assert_null(chat);
    scratch_file("model/tokenizer_config.json", "{\"chat_template\": []}");
    assert_refused(open_folder(folder), "name one template \"default\"");

    scratch_file("model/tokenizer_config.json",
                 "{\"chat_template\": [{\"name\": \"tool_use\", \"template\": \"tools\"},"
                 "{\"name\": \"default\", \"template\": \"usual\"}]}");
    assert_ok(open_folder(folder));
    assert_renders(plain, "usual");
    assert_renders(with_tools, "tools");
    assert_string_equal(chat_template_source(chat), "usual");

    scratch_file("model/chat_template.jinja", "\xef\xbb\xbf{% if 1 %}\r\nfile\r\n{% endif %}\r\n");
    assert_ok(open_folder(folder));
    assert_renders(with_tools, "file\n");
    scratch_file("model/additional_chat_templates/tool_use.jinja", "second file");
    assert_ok(open_folder(folder));
    assert_renders(with_tools, "second file");
}

static void the_models_named_tokens_are_variables(void **)
{
    scratch_file("named/chat_template.jinja",
                 "{{ [eot_token, image_token, add_bos_token, padding_side]|join('|') }}");
    scratch_file("named/tokenizer_config.json",
                 "{\"eot_token\": \"<eot>\", \"add_bos_token\": true, \"padding_side\": \"left\","
                 "\"extra_special_tokens\": {\"image_token\": \"<image>\"}}");
    assert_ok(open_folder(scratch_path("named")));
    assert_renders((chat_request){}, "<eot>|<image>||");
}

static void errors_name_the_line_and_the_cause(void **)
{
    static const char *const cases[][2] = {
        {"a\n\n{{ raise_exception('Odd') }}",
         "line 3: the template refuses this conversation: Odd"},
        {"{# a\n #}{{ 'a\nb' }}\n{{ user.name }}", "line 4: expected something to look into, but"},
        {"{% if 1 %}\n{% endfor %}", "line 2: expected 'endif', not 'endfor'"},
        {"{{ 'a'|wordwrap }}", "'wordwrap' is not supported"},
        {"{{ ('%s'|safe) % '<' }}", "marked safe is not supported"},
        {"{{ '{:_b}'.format(12) }}", "'_b' is not supported"},
        {"{{ 2 ** 64 }}", "over 64 bits"},
        {"{% import 'a' as b %}", "cannot use other files"},
        {"caf\xe9", "save it as UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(render_source(cases[i][0]), cases[i][1]);
        assert_non_null(strstr(test_error.message, "example"));
    }
    assert_ok(render_source("the renderer still works"));
}

/* tests/interop compares these byte for byte. Here they need only keep what the user said. */
static void corpus_templates_render(void **)
{
    const char *folder = corpus_path("templates");
    arena pool = {};
    char **names;
    size_t count;
    assert_ok(folder_list(folder, &pool, &names, &count, &test_error));
    assert_true(count > 0);
    for (size_t i = 0; i < count; i++) {
        buffer source = {};
        const char *path = arena_format(&pool, "%s/%s", folder, names[i]);
        assert_ok(file_read_text(path, MIB, &source, &test_error));
        assert_ok(render_source(source.data));
        const char *question = strstr(rendered.text, "Hi");
        assert_true(question && strstr(question, "Hello"));
        buffer_free(&source);
    }
    arena_free(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_language_renders_as_in_transformers),
        cmocka_unit_test(requests_choose_messages_and_variables),
        cmocka_unit_test(generation_blocks_give_byte_spans),
        cmocka_unit_test(folders_give_the_template_that_transformers_picks),
        cmocka_unit_test(the_models_named_tokens_are_variables),
        cmocka_unit_test(errors_name_the_line_and_the_cause),
        cmocka_unit_test(corpus_templates_render),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
