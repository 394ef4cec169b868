#include "app/scoring.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

typedef struct {
    const char *start;
    size_t length;
} text_part;

static text_part judged_part(const char *text)
{
    static const char thinking_end[] = "</think>";
    const char *end = strstr(text, thinking_end);
    text = end ? end + strlen(thinking_end) : text;
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    return (text_part){text, length};
}

static bool is_json(text_part text)
{
    json_t *value = json_loadb(text.start, text.length, JSON_DECODE_INT_AS_REAL, nullptr);
    const bool valid = value != nullptr;
    json_decref(value);
    return valid;
}

/* Templates wrap calls in different tags, but all write each as a JSON object with a name and its
 * arguments. Gives a list of [name, arguments]. */
static json_t *find_tool_calls(text_part text)
{
    const size_t flags = JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL;
    json_t *calls = json_array();
    for (size_t at = 0; at < text.length; at++) {
        json_error_t parsed = {};
        json_t *object = text.start[at] == '{'
                             ? json_loadb(text.start + at, text.length - at, flags, &parsed)
                             : nullptr;
        json_t *name = json_object_get(object, "name"),
               *given = json_object_get(object, "arguments");
        given = given ? given : json_object_get(object, "parameters");
        if (json_is_string(name) && given) {
            json_array_append_new(calls, json_pack("[OO]", name, given));
            at += (size_t)parsed.position - 1;
        }
        json_decref(object);
    }
    return calls;
}

static verdict verdict_of(bool right)
{
    return right ? VERDICT_RIGHT : VERDICT_WRONG;
}

static verdict score_tool_calls(text_part expected, text_part answer)
{
    json_t *wanted = find_tool_calls(expected), *made = find_tool_calls(answer);
    const bool applies = json_array_size(wanted) + json_array_size(made) > 0;
    const verdict result = applies ? verdict_of(json_equal(wanted, made)) : VERDICT_NONE;
    json_decref(wanted);
    json_decref(made);
    return result;
}

verdict score_answer(score_kind kind, const char *expected, const char *answer)
{
    const text_part right = judged_part(expected), given = judged_part(answer);
    if (kind == SCORE_TOOL_CALL_MATCH)
        return score_tool_calls(right, given);
    if (kind == SCORE_VALID_JSON)
        return is_json(right) ? verdict_of(is_json(given)) : VERDICT_NONE;
    return verdict_of(right.length == given.length &&
                      memcmp(right.start, given.start, right.length) == 0);
}
