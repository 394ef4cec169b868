#include "app/program.h"
#include "base/buffer.h"
#include "vulkora.h"

static void collect(void *streamed, const char *text, size_t length)
{
    buffer_append(streamed, text, length);
}

static void the_library_trains_and_answers_as_the_program_does(void **)
{
    vulkora_error failure;
    const char *config = tiny_config("max_steps: 20\nlearning_rate: 0.02\n");
    const char *folder = scratch_path("run");
    assert_true(vulkora_train(config, WORDS("--output-dir", folder), &failure));
    assert_false(vulkora_train(config, WORDS("--output-dir", folder), &failure));
    assert_contains(failure.message, "finished adapter");
    assert_null(vulkora_open(scratch_path("absent"), nullptr, &failure));

    vulkora_model *model = vulkora_open(folder, &(vulkora_model_options){.threads = 1}, &failure);
    assert_non_null(model);
    const char *printed = assert_succeeds(vulkora("generate", folder, "--prompt", "Lights on",
                                                  "--system", "Be brief", "--max-tokens", "9"));
    for (int call = 0; call < 2; call++) {
        buffer streamed = {};
        const vulkora_request request = {"Lights on", "Be brief", .max_tokens = 9,
                                         .on_text = collect, .context = &streamed};
        const char *answer = vulkora_generate(model, &request, &failure);
        assert_non_null(answer);
        assert_string_equal(answer, buffer_text(&streamed));
        assert_string_equal(text_format("%s\n", answer), printed);
        buffer_free(&streamed);
    }
    vulkora_close(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_library_trains_and_answers_as_the_program_does)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
