/* Templates that would run for ever, or fill the memory or the stack, under caps that end this
 * program if one of them is not stopped. */
#include "base/buffer.h"
#include "base/numbers.h"
#include "support/support.h"
#include "text/chat_template.h"

#include <string.h>
#include <sys/resource.h>

/* Ten billion passes. */
#define ENDLESSLY "{% set r = range(100000) %}{% for i in r %}{% for j in r %}"
#define END "{% endfor %}{% endfor %}"

/* The text is `before`, `opening` repeated, `middle`, `closing` repeated, then `after`. */
typedef struct {
    const char *refusal;
    const char *before, *opening, *middle, *closing, *after;
    size_t repeats;
} hostile_template;

static void append_repeated(buffer *text, const char *part, size_t repeats)
{
    for (size_t i = 0; part && i < repeats; i++)
        buffer_append_text(text, part);
}

static status render(const char *source, const json_t *messages, size_t *length)
{
    chat_template *chat;
    chat_renderer *renderer;
    chat_text text;
    TRY(chat_template_compile("hostile", source, strlen(source), &chat, &test_error));
    assert_ok(chat_renderer_create(&renderer, &test_error));
    const status st =
        chat_render(renderer, chat, &(chat_request){.messages = messages}, &text, &test_error);
    *length = text.length;
    chat_renderer_free(renderer);
    chat_template_free(chat);
    return st;
}

static void assert_all_refused(const hostile_template *cases, size_t count)
{
    json_t *messages = json_pack("[{s:s}]", "role", "user");
    for (const hostile_template *one = cases; one < cases + count; one++) {
        buffer source = {};
        append_repeated(&source, one->before, 1);
        append_repeated(&source, one->opening, one->repeats);
        append_repeated(&source, one->middle, 1);
        append_repeated(&source, one->closing, one->repeats);
        append_repeated(&source, one->after, 1);
        size_t length;
        assert_refused(render(source.data, messages, &length), one->refusal);
        buffer_free(&source);
    }
    json_decref(messages);
}

static void endless_work_is_stopped(void **)
{
    static const hostile_template cases[] = {
        {"steps", .before = ENDLESSLY END},
        {"steps", ENDLESSLY "{% if 1", "==1", .after = "%}{% endif %}" END, .repeats = 100000},
        {"steps", .opening = "{% with %}", ENDLESSLY "{{ x }}" END, "{% endwith %}",
         .repeats = 900},
        {"steps", .before = "{% set s = 'a' * 9999999 %}" ENDLESSLY "{{ 'b' in s }}" END},
        {"steps", .before = "{% set s = '%' + '-' * 9999999 + 's' %}" ENDLESSLY "{{ s % 1 }}" END},
        {"steps", .before = "{{ range(100000)|unique|list }}"},
        {"steps", "{% set a, b = [1], [1] %}", "{% set a, b = [a, a], [b, b] %}", "{{ a == b }}",
         .repeats = 99},
    };
    assert_all_refused(cases, COUNT_OF(cases));
}

static void growth_is_stopped(void **)
{
    static const hostile_template cases[] = {
        {"64 MiB of text", .before = "{{ 'ab' * 2 ** 62 }}"},
        {"64 MiB of text", .before = "{{ '%2000000000s' % 1 }}"},
        {"64 MiB of text", .before = "{{ [1]|tojson(indent=2 ** 40) }}"},
        {"64 MiB of text", ENDLESSLY, "0123456789", END, .repeats = 100},
        {"64 MiB of text", "{% set s = 'a' %}", "{% set s = s ~ s %}", .repeats = 99},
        {"512 MiB of memory", "{% set s = [1] %}", "{% set s = s + s %}", .repeats = 99},
        {"over 100000 items", .before = "{{ range(2 ** 62) }}"},
        {"over 1048576 bytes long", .opening = "a", .repeats = MIB + 1},
    };
    assert_all_refused(cases, COUNT_OF(cases));
}

static void deep_nesting_is_stopped(void **)
{
    static const hostile_template cases[] = {
        {"nest over", "{{", "(", "1", ")", "}}", 100000},
        {"nest over", "{{", "[", "1", "]", "}}", 100000},
        {"nest over", "{{", "- ", "1", "", "}}", 100000},
        {"nest over", "{{", "not ", "1", "", "}}", 100000},
        {"nest over", "{{", "0 if 0 else ", "1", "", "}}", 50000},
        {"nest over", "{{", "", "1", "+1", "}}", 100000},
        {"nest over", "{{", "", "1", "|abs", "}}", 100000},
        {"nest over", "{% set ", "(", "a", ")", "= 1 %}", 100000},
        {"nest over", "", "{% if 1 %}", "", "{% endif %}", "", 10000},
        {"nest over", "{% set a = 1 %}", "{% set a = [a] %}", "{{ a|tojson }}", .repeats = 10000},
        {"nest over", .before = "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"},
        {"nest over", .before = "{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}"},
        {"nest over", .before = "{% set n = namespace() %}{% set n.a = n %}{{ n }}"},
    };
    assert_all_refused(cases, COUNT_OF(cases));
}

/* Copying the text so far for each message would pass the limit on memory. */
static void long_conversations_fit(void **)
{
    const size_t count = 100000;
    json_t *messages = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(messages, json_pack("{s:s}", "content", "123456789"));
    size_t length;
    assert_ok(render("{% set n = namespace(text='') %}{% for m in messages %}"
                     "{% set n.text = n.text + m.content + ',' %}{% endfor %}{{ n.text }}",
                     messages, &length));
    assert_int_equal(length, 10 * count);
    json_decref(messages);
}

static int set_caps(void **)
{
#ifdef __SANITIZE_ADDRESS__ /* it is slow, and reserves terabytes of addresses */
    return setrlimit(RLIMIT_CPU, &(struct rlimit){300, 300});
#else
    return setrlimit(RLIMIT_CPU, &(struct rlimit){30, 30}) ||
           setrlimit(RLIMIT_AS, &(struct rlimit){768 * MIB, 768 * MIB}) ||
           setrlimit(RLIMIT_STACK,
                     &(struct rlimit){2 * MIB, 2 * MIB}); /* the least that glibc gives a thread */
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endless_work_is_stopped),
        cmocka_unit_test(growth_is_stopped),
        cmocka_unit_test(deep_nesting_is_stopped),
        cmocka_unit_test(long_conversations_fit),
    };
    return cmocka_run_group_tests(tests, set_caps, nullptr);
}
