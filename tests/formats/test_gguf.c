#include "support/support.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/random.h"
#include "formats/gguf.h"
#include "formats/weights.h"

static const gguf_tensor TENSORS[] = {
    {"matrix.weight", WEIGHT_Q4_0, 2, .rows = 3, .cols = 64},
    {"gain.weight", WEIGHT_F32, 1, .rows = 1, .cols = 8},
};

static const char METADATA[] = "{\"name\": \"tiny\", \"count\": 7, \"on\": true, \"rate\": 0.5, "
                               "\"words\": [\"a\", \"\"], \"kinds\": [1, -2], \"scores\": [-1.5]}";

/* Each tensor's bytes count up from its length. */
static const char *write_sample(const char *name, const char *metadata, const gguf_tensor *tensors,
                                size_t count)
{
    const char *path = scratch_path(name);
    json_t *keys = json_loads(metadata, 0, nullptr);
    file_writer writer;
    assert_ok(file_create(path, &writer, &test_error));
    gguf_write_header(writer.stream, keys, tensors, count);
    for (size_t i = 0; i < count; i++) {
        const size_t bytes =
            weight_values_bytes(tensors[i].format, tensors[i].rows * tensors[i].cols);
        for (size_t at = 0; at < bytes; at++)
            fputc((uint8_t)(bytes + at), writer.stream);
        gguf_write_padding(writer.stream, bytes);
    }
    assert_ok(file_commit(&writer, &test_error));
    json_decref(keys);
    return path;
}

static buffer sample_bytes(void)
{
    mapped_file file;
    buffer bytes = {};
    assert_ok(file_map(write_sample("whole.gguf", METADATA, TENSORS, 2), &file, &test_error));
    buffer_append(&bytes, file.data, file.size);
    file_unmap(&file);
    return bytes;
}

/* Also reads every byte of every tensor, for the sanitizers. */
static status try_path(const char *path)
{
    gguf *file;
    TRY(gguf_open(path, &file, &test_error));
    uint64_t hash = 0;
    for (size_t i = 0; i < gguf_count(file); i++)
        hash = hash_bytes(hash, gguf_at(file, i)->data, gguf_at(file, i)->bytes);
    assert_true(hash != 0 || gguf_count(file) == 0);
    gguf_close(file);
    return OK;
}

static status try_bytes(const char *bytes, size_t size)
{
    static const char *path;
    path = path ? path : scratch_path("changed.gguf");
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    fwrite(bytes, 1, size, stream);
    assert_int_equal(fclose(stream), 0);
    return try_path(path);
}

static void what_is_written_is_read(void **)
{
    gguf *file;
    assert_ok(gguf_open(write_sample("a.gguf", METADATA, TENSORS, 2), &file, &test_error));
    json_t *wanted = json_loads(METADATA, 0, nullptr);
    assert_true(json_equal(gguf_metadata(file), wanted));
    json_decref(wanted);
    assert_int_equal(gguf_count(file), 2);
    assert_null(gguf_find(file, "absent"));
    for (size_t i = 0; i < COUNT_OF(TENSORS); i++) {
        const gguf_tensor *got = gguf_find(file, TENSORS[i].name);
        assert_non_null(got);
        assert_true(got->format == TENSORS[i].format && got->dims == TENSORS[i].dims);
        assert_true(got->rows == TENSORS[i].rows && got->cols == TENSORS[i].cols);
        for (size_t at = 0; at < got->bytes; at++)
            assert_int_equal(((const uint8_t *)got->data)[at], (uint8_t)(got->bytes + at));
    }
    gguf_close(file);
}

static void a_file_cut_anywhere_is_refused(void **)
{
    buffer bytes = sample_bytes();
    for (size_t size = 0; size < bytes.size; size++)
        assert_refused(try_bytes(bytes.data, size), size < 4 ? "not a GGUF" : "cut off");
    assert_refused(try_bytes(bytes.data, bytes.size - 1), "the tensor gain.weight");
    buffer_free(&bytes);
}

static void faults_name_their_tensor(void **)
{
    static const struct {
        size_t at; /* from the end of the first tensor's name */
        char value;
        const char *words;
    } cases[] = {
        {0, 5, "matrix.weight has an impossible shape"},
        {4, 0, "matrix.weight has an impossible shape"},
        {4, 48, "matrix.weight has rows of 48 values"},
        {12, 4, "gain.weight overlaps"},
        {19, 64, "matrix.weight has an impossible shape"},
        {20, 10, "matrix.weight has the type Q2_K"},
        {20, 99, "matrix.weight has the type number 99"},
        {24, 4, "matrix.weight is not aligned"},
        {31, 127, "before the tensor matrix.weight"},
    };
    buffer bytes = sample_bytes();
    char *entry = bytes.data;
    while (memcmp(entry, TENSORS[0].name, strlen(TENSORS[0].name)) != 0)
        entry++;
    entry += strlen(TENSORS[0].name);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char own = entry[cases[i].at];
        entry[cases[i].at] = cases[i].value;
        assert_refused(try_bytes(bytes.data, bytes.size), cases[i].words);
        entry[cases[i].at] = own;
    }
    buffer_free(&bytes);
    assert_refused(
        try_path(write_sample("twice.gguf", "{}", (gguf_tensor[]){TENSORS[1], TENSORS[1]}, 2)),
        "gain.weight twice");
}

static void no_changed_byte_takes_the_reader_out_of_the_file(void **)
{
    buffer bytes = sample_bytes();
    int refusals = 0;
    for (size_t at = 0; at < bytes.size; at++) {
        const char own = bytes.data[at];
        for (int change = 1; change < 256; change += 127) {
            bytes.data[at] = (char)(own ^ change);
            const status st = try_bytes(bytes.data, bytes.size);
            assert_true(st == OK || st == ERR_INPUT || st == ERR_UNSUPPORTED);
            refusals += st != OK;
        }
        bytes.data[at] = own;
    }
    assert_true(refusals > 300);
    buffer_free(&bytes);
}

#define PART(index, tensors) \
    "{\"split.no\": " #index ", \"split.count\": 2, \"split.tensors.count\": " #tensors "}"

static void any_part_opens_a_split_model(void **)
{
    const char *second = write_sample("m-00002-of-00002.gguf", PART(1, 2), &TENSORS[1], 1);
    assert_refused(try_path(second), "m-00001-of-00002.gguf is missing");
    const char *first = write_sample("m-00001-of-00002.gguf", PART(0, 2), &TENSORS[0], 1);
    for (int i = 0; i < 2; i++) {
        gguf *file;
        assert_ok(gguf_open(i ? second : first, &file, &test_error));
        assert_int_equal(json_integer_value(json_object_get(gguf_metadata(file), "split.no")), 0);
        assert_string_equal(gguf_find(file, "matrix.weight")->file, first);
        assert_string_equal(gguf_find(file, "gain.weight")->file, second);
        gguf_close(file);
    }
    assert_refused(try_path(write_sample("renamed.gguf", PART(0, 2), TENSORS, 1)),
                   "must end with -00001-of-00002.gguf");
    assert_refused(try_path(write_sample("m-00001-of-00002.gguf", PART(0, 3), TENSORS, 1)),
                   "hold 2 tensors, not 3");
    write_sample("m-00002-of-00002.gguf", PART(0, 2), &TENSORS[1], 1);
    assert_refused(try_path(first), "is not part 2 of 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(faults_name_their_tensor),
        cmocka_unit_test(no_changed_byte_takes_the_reader_out_of_the_file),
        cmocka_unit_test(any_part_opens_a_split_model),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
