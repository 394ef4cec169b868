#include "base/file.h"
#include "base/numbers.h"
#include "base/random.h"
#include "formats/safetensors.h"
#include "support/support.h"

static const float FLOATS[] = {1, -2, 0.5f, 3, 4, 5};
static const uint16_t HALVES[] = {0x3c00, 0xc000, 0x3800};
static const int64_t STEP = 7;
static const stored_tensor SAMPLE[] = {
    {.name = "a.half", .type = STORED_F16, .dims = 1, .shape = {3}, .data = HALVES},
    {.name = "matrix", .type = STORED_F32, .dims = 2, .shape = {2, 3}, .data = FLOATS},
    {.name = "step", .type = STORED_I64, .data = &STEP},
    {.name = "empty", .type = STORED_F32, .dims = 2, .shape = {0, 4}},
};
static const metadata_entry METADATA[] = {{"format", "pt"}, {"note", "é \"quoted\""}};

static const char *write_sample(const char *name)
{
    const char *path = scratch_path(name);
    assert_ok(safetensors_write(path, SAMPLE, COUNT_OF(SAMPLE), METADATA, 2, &test_error));
    return path;
}

/* A file with this header, followed by `data_bytes` zeros. */
static const char *write_raw(const char *header, size_t data_bytes)
{
    buffer bytes = {};
    const uint64_t length = strlen(header);
    buffer_append(&bytes, &length, sizeof length);
    buffer_append_text(&bytes, header);
    for (size_t i = 0; i < data_bytes; i++)
        buffer_append(&bytes, "", 1);
    const char *path = scratch_path("raw.safetensors");
    assert_ok(file_write(path, bytes.data, bytes.size, &test_error));
    buffer_free(&bytes);
    return path;
}

static void assert_unreadable(const char *path, const char *words)
{
    safetensors *file;
    assert_refused(safetensors_open(path, &file, &test_error), words);
    assert_null(file);
}

static void tensors_and_metadata_survive_a_round_trip(void **)
{
    safetensors *file;
    assert_ok(safetensors_open(write_sample("sample.safetensors"), &file, &test_error));
    assert_int_equal(safetensors_count(file), 4);
    assert_string_equal(safetensors_at(file, 1)->name, "empty");
    assert_null(safetensors_find(file, "absent"));
    assert_string_equal(safetensors_metadata(file, "note"), METADATA[1].value);
    assert_null(safetensors_metadata(file, "absent"));

    const stored_tensor *matrix = safetensors_find(file, "matrix");
    assert_string_equal(stored_shape_text(matrix).text, "[2, 3]");
    assert_int_equal(matrix->bytes, sizeof FLOATS);
    assert_memory_equal(matrix->data, FLOATS, sizeof FLOATS);
    float values[3];
    assert_true(stored_to_f32(safetensors_find(file, "a.half"), values));
    assert_memory_equal(values, FLOATS, sizeof values);
    const stored_tensor *step = safetensors_find(file, "step");
    assert_int_equal((uintptr_t)step->data % sizeof STEP, 0);
    assert_int_equal(*(const int64_t *)step->data, STEP);
    assert_false(stored_to_f32(step, values));
    safetensors_close(file);
}

static void the_order_of_arguments_does_not_change_the_bytes(void **)
{
    const stored_tensor tensors[] = {SAMPLE[3], SAMPLE[2], SAMPLE[1], SAMPLE[0]};
    const metadata_entry metadata[] = {METADATA[1], METADATA[0]};
    const char *path = scratch_path("reversed.safetensors");
    assert_ok(safetensors_write(path, tensors, 4, metadata, 2, &test_error));
    mapped_file first, second;
    assert_ok(file_map(write_sample("sample.safetensors"), &first, &test_error));
    assert_ok(file_map(path, &second, &test_error));
    assert_int_equal(first.size, second.size);
    assert_memory_equal(first.data, second.data, first.size);
    file_unmap(&first);
    file_unmap(&second);

    const stored_tensor twice[] = {SAMPLE[0], SAMPLE[0]};
    assert_refused(safetensors_write(path, twice, 2, nullptr, 0, &test_error), "two tensors");
}

static void every_cut_is_reported(void **)
{
    mapped_file whole;
    assert_ok(file_map(write_sample("sample.safetensors"), &whole, &test_error));
    const char *path = scratch_path("cut.safetensors");
    for (size_t size = 0; size < whole.size; size += size < 12 || size + 40 > whole.size ? 1 : 20) {
        assert_ok(file_write(path, whole.data, size, &test_error));
        assert_unreadable(path, "cut.safetensors is cut off");
    }
    file_unmap(&whole);
}

static void faulty_headers_are_refused(void **)
{
#define TENSOR(name, dtype, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"
    static const struct {
        const char *header;
        size_t data_bytes;
        const char *words;
    } CASES[] = {
        {"{" TENSOR("w", "F32", "[3]", "[0,8]") "}", 8, "w has offsets"},
        {"{" TENSOR("w", "F32", "[1]", "[-4,0]") "}", 4, "w has offsets"},
        {"{" TENSOR("w", "F32", "[-1]", "[0,4]") "}", 4, "impossible shape"},
        {"{" TENSOR("w", "F32", "[4294967296,4294967296]", "[0,0]") "}", 0, "impossible shape"},
        {"{" TENSOR("w", "U8", "[1,1,1,1,1,1,1,1,1]", "[0,1]") "}", 1, "impossible shape"},
        {"{" TENSOR("w", "Q4", "[1]", "[0,4]") "}", 4, "unknown type Q4"},
        {"{" TENSOR("w", "F32", "[1]", "[4,8]") "}", 8, "w does not start"},
        {"{" TENSOR("w", "F32", "[1]", "[0,4]") "}", 5, "bytes after"},
        {"{" TENSOR("v", "U8", "[4]", "[0,4]") "," TENSOR("w", "U8", "[4]", "[2,6]") "}", 6,
         "w does not start"},
        {"{" TENSOR("w", "U8", "[1]", "[0,1]") "," TENSOR("w", "U8", "[1]", "[1,2]") "}", 2,
         "duplicate"},
        {"{\"w\":7}", 0, "w has no dtype"},
        {"{\"__metadata__\":{\"step\":7}}", 0, "not all text"},
        {"{\"w\":", 0, "not valid JSON"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_unreadable(write_raw(CASES[i].header, CASES[i].data_bytes), CASES[i].words);

    safetensors *file;
    const char *path = write_raw("{" TENSOR("w", "F8_E4M3", "[3]", "[0,3]") "}", 3);
    assert_ok(safetensors_open(path, &file, &test_error));
    assert_int_equal(safetensors_at(file, 0)->type, STORED_OTHER);
    assert_string_equal(safetensors_at(file, 0)->type_name, "F8_E4M3");
    safetensors_close(file);
}

static void a_damaged_byte_never_yields_a_tensor_outside_the_file(void **)
{
    buffer bytes = {};
    assert_ok(file_read_text(write_sample("sample.safetensors"), MIB, &bytes, &test_error));
    const char *path = scratch_path("damaged.safetensors");
    random_stream random = {.seed = 1};
    for (int round = 0; round < 200; round++) {
        char *byte = bytes.data + random_below(&random, bytes.size);
        const char original = *byte;
        *byte = (char)('0' + random_below(&random, 10));
        assert_ok(file_write(path, bytes.data, bytes.size, &test_error));
        *byte = original;
        safetensors *file;
        if (safetensors_open(path, &file, &test_error) != OK)
            continue;
        size_t total = 0;
        for (size_t i = 0; i < safetensors_count(file); i++)
            total += safetensors_at(file, i)->bytes;
        assert_int_equal(total, sizeof FLOATS + sizeof HALVES + sizeof STEP);
        safetensors_close(file);
    }
    buffer_free(&bytes);
}

static void other_files_and_folders_are_explained(void **)
{
    scratch_file("lfs/model.safetensors", "version https://git-lfs.github.com/spec/v1\noid");
    assert_unreadable(scratch_path("lfs"), "git lfs pull");
    assert_unreadable(scratch_file("page.safetensors", "<!DOCTYPE html>"), "web page");
    scratch_file("pickled/pytorch_model.bin", "PK\x03\x04 and so on");
    assert_unreadable(scratch_path("pickled"), "only PyTorch weights");
    assert_unreadable(scratch_path("pickled/pytorch_model.bin"), "convert it");
    scratch_file("bare/config.json", "{}");
    assert_unreadable(scratch_path("bare"), "has no weights");
    assert_unreadable(scratch_path("absent"), "No such file");
}

static void write_index(const char *first, const char *second)
{
    char text[256];
    snprintf(text, sizeof text, "{\"weight_map\":{\"a.half\":\"%s\",\"matrix\":\"%s\"}}", first,
             second);
    scratch_file("sharded/model.safetensors.index.json", text);
}

static void shards_are_joined_and_checked_against_their_index(void **)
{
    const char *folder = scratch_path("sharded");
    write_index("one", "two");
    assert_ok(safetensors_write(scratch_path("sharded/one"), SAMPLE, 1, nullptr, 0, &test_error));
    assert_unreadable(folder, "two is missing");
    assert_ok(
        safetensors_write(scratch_path("sharded/two"), SAMPLE + 1, 2, METADATA, 1, &test_error));
    safetensors *model;
    assert_ok(safetensors_open(folder, &model, &test_error));
    assert_int_equal(safetensors_count(model), 3);
    assert_string_equal(safetensors_find(model, "matrix")->file, scratch_path("sharded/two"));
    assert_string_equal(safetensors_metadata(model, "format"), "pt");
    safetensors_close(model);

    write_index("one", "one");
    assert_unreadable(folder, "lacks matrix");
    write_sample("sharded/all");
    write_index("one", "all");
    assert_unreadable(folder, "a.half is in both");
    const char *outside[] = {"../sample.safetensors", scratch_path("sample.safetensors"), "",
                             "x/../../sample.safetensors"};
    for (size_t i = 0; i < COUNT_OF(outside); i++) {
        write_index("one", outside[i]);
        assert_unreadable(folder, "inside the model's folder");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_and_metadata_survive_a_round_trip),
        cmocka_unit_test(the_order_of_arguments_does_not_change_the_bytes),
        cmocka_unit_test(every_cut_is_reported),
        cmocka_unit_test(faulty_headers_are_refused),
        cmocka_unit_test(a_damaged_byte_never_yields_a_tensor_outside_the_file),
        cmocka_unit_test(other_files_and_folders_are_explained),
        cmocka_unit_test(shards_are_joined_and_checked_against_their_index),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
