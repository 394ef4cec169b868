#include "base/json.h"

#include "base/file.h"
#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

/* The largest such files are tokenizers, of some tens of megabytes. */
constexpr size_t JSON_FILE_LIMIT = 256 * MIB;

/* Each costs another pass over the file. */
constexpr int MAX_HUGE_INTEGERS = 4;

/* transformers writes an integer of 31 digits for "no limit". Jansson can hold that only as a real,
 * so the text is given an exponent there. */
static json_t *parse(buffer *text, json_error_t *problem)
{
    for (int mended = 0;; mended++) {
        json_t *value = json_loadb(buffer_text(text), text->size, JSON_ALLOW_NUL, problem);
        const size_t size = text->size;
        if (value || mended == MAX_HUGE_INTEGERS || !strstr(problem->text, "too big") ||
            json_error_code(problem) != json_error_numeric_overflow || !buffer_grow(text, 2))
            return value;
        char *end = text->data + problem->position;
        memmove(end + 2, end, size - (size_t)problem->position);
        end[0] = 'e';
        end[1] = '0';
    }
}

status json_read_object(const char *path, json_t **out, error *err)
{
    *out = nullptr;
    buffer text = {};
    status st = file_read_text(path, JSON_FILE_LIMIT, &text, err);
    if (st == OK) {
        json_error_t problem;
        json_t *value = parse(&text, &problem);
        if (!value) {
            st = error_set(err, ERR_INPUT, "%s:%d:%d: not valid JSON (%s); repair or replace it",
                           path, problem.line, problem.column, problem.text);
        } else if (!json_is_object(value)) {
            st = error_set(err, ERR_INPUT, "%s must hold a JSON object, {...}", path);
            json_decref(value);
        } else {
            *out = value;
        }
    }
    buffer_free(&text);
    return st;
}

status json_write_file(const char *path, const json_t *value, error *err)
{
    if (!value)
        return error_memory(err, "writing JSON");
    file_writer writer;
    TRY(file_create(path, &writer, err));
    if (json_dumpf(value, writer.stream, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) != 0 &&
        !ferror(writer.stream)) {
        file_abandon(&writer);
        return error_memory(err, "writing JSON");
    }
    fputc('\n', writer.stream);
    return file_commit(&writer, err);
}

json_t *json_member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? nullptr : value;
}

json_t *json_from_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_from_hash(uint64_t hash)
{
    return json_sprintf("%016llx", (unsigned long long)hash);
}

uint64_t json_to_hash(const json_t *value)
{
    return json_is_string(value) ? strtoull(json_string_value(value), nullptr, 16) : 0;
}
