#include "base/file.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/suggest.h"
#include "support/support.h"

#include <math.h>

static void every_half_survives_a_round_trip(void **)
{
    for (uint32_t bits = 0; bits <= 0xffff; bits++) {
        if (!isnan(f16_to_f32(bits)))
            assert_int_equal(f32_to_f16(f16_to_f32(bits)), bits);
        if (!isnan(bf16_to_f32(bits)))
            assert_int_equal(f32_to_bf16(bf16_to_f32(bits)), bits);
    }
    assert_true(f16_to_f32(0x3c00) == 1.0f && f16_to_f32(1) == 0x1p-24f);
    assert_int_equal(f32_to_f16(1 + 0x1p-11f), 0x3c00); /* ties go to the even neighbour */
    assert_int_equal(f32_to_f16(1 + 0x3p-11f), 0x3c02);
    assert_int_equal(f32_to_f16(65520.0f), 0x7c00);
    assert_true(isnan(f16_to_f32(f32_to_f16(NAN))) && isnan(bf16_to_f32(f32_to_bf16(NAN))));
}

static void an_abandoned_write_leaves_only_the_old_file(void **)
{
    const char *path = scratch_file("kept/file.txt", "old");
    file_writer writer;
    assert_ok(file_create(path, &writer, &test_error));
    fputs("new", writer.stream);
    file_abandon(&writer);

    buffer text = {};
    assert_ok(file_read_text(path, 100, &text, &test_error));
    assert_string_equal(buffer_text(&text), "old");
    assert_refused(file_read_text(path, 2, &text, &test_error), "limit");
    buffer_free(&text);

    arena pool = {};
    char **names;
    size_t count;
    assert_ok(folder_list(scratch_path("kept"), &pool, &names, &count, &test_error));
    assert_int_equal(count, 1);
    arena_free(&pool);
}

static void json_errors_name_the_place(void **)
{
    json_t *value;
    assert_refused(json_read_object(scratch_file("a.json", "{\n\"a\": }"), &value, &test_error),
                   "a.json:2:");
    assert_ok(
        json_read_object(scratch_file("b.json", "\xef\xbb\xbf{\"a\": 1}"), &value, &test_error));
    assert_int_equal(json_integer_value(json_member(value, "a")), 1);
    json_decref(value);
}

static void only_near_names_are_suggested(void **)
{
    suggestion near = {.typed = "lora_alhpa"}, far = {.typed = "banana"};
    const char *names[] = {"lora_r", "lora_alpha", "seed"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        suggestion_offer(&near, names[i]);
        suggestion_offer(&far, names[i]);
    }
    assert_string_equal(near.best, "lora_alpha");
    assert_null(far.best);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_half_survives_a_round_trip),
        cmocka_unit_test(an_abandoned_write_leaves_only_the_old_file),
        cmocka_unit_test(json_errors_name_the_place),
        cmocka_unit_test(only_near_names_are_suggested),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
