#include "tiny_vocabulary.h"

#include "base/buffer.h"
#include "base/numbers.h"
#include "support/support.h"
#include "text/gguf/keys.h"

json_t *with_changes(json_t *object, const char *changes)
{
    buffer text = {};
    buffer_format(&text, "{%s}", changes);
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *members = json_loads(text.data, JSON_ALLOW_NUL, nullptr);
    buffer_free(&text);
    assert_non_null(members);
    for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at)) {
        if (json_is_null(json_object_iter_value(at)))
            json_object_del(object, json_object_iter_key(at));
        else
            json_object_set(object, json_object_iter_key(at), json_object_iter_value(at));
    }
    json_decref(members);
    return object;
}

static void add_token(json_t *metadata, json_t *text, token_kind kind, double score)
{
    json_array_append_new(json_object_get(metadata, GGML_KEY("tokens")), text);
    json_array_append_new(json_object_get(metadata, GGML_KEY("token_type")), json_integer(kind));
    json_array_append_new(json_object_get(metadata, GGML_KEY("scores")), json_real(score));
}

json_t *tiny_vocabulary(const char *changes)
{
    static const struct {
        const char *text;
        token_kind kind;
        double score;
    } rest[] = {
        {"▁", KIND_NORMAL, -9},        {"a", KIND_NORMAL, -9},
        {"b", KIND_NORMAL, -9},        {"é", KIND_NORMAL, -9},
        {"ab", KIND_NORMAL, -3},       {"▁a", KIND_NORMAL, -2},
        {"▁ab", KIND_NORMAL, -4},      {"ba", KIND_NORMAL, -1},
        {"éé", KIND_NORMAL, -5},       {"é▁", KIND_NORMAL, 0},
        {"▁▁", KIND_NORMAL, -1e9},     {"▁▁▁", KIND_NORMAL, -1e9},
        {"<|user|>", KIND_CONTROL, 0}, {"<|assistant|>", KIND_CONTROL, 0},
        {"<|end|>", KIND_CONTROL, 0},  {"<tag>", KIND_USER_DEFINED, 0},
        {"[PAD275]", KIND_UNUSED, 0},
    };
    json_t *metadata = json_pack("{ss s[] s[] s[]}", GGML_KEY("model"), "llama", GGML_KEY("tokens"),
                                 GGML_KEY("token_type"), GGML_KEY("scores"));
    add_token(metadata, json_string("<unk>"), KIND_UNKNOWN, 0);
    add_token(metadata, json_string("<s>"), KIND_CONTROL, 0);
    add_token(metadata, json_string("</s>"), KIND_CONTROL, 0);
    for (int byte = 0; byte < 256; byte++)
        add_token(metadata, json_sprintf("<0x%02X>", byte), KIND_BYTE, 0);
    for (size_t i = 0; i < COUNT_OF(rest); i++)
        add_token(metadata, json_string(rest[i].text), rest[i].kind, rest[i].score);
    return with_changes(metadata, changes);
}
