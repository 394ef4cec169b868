/* Lets Python reach the text library. Each line of input is a JSON request, and gets one line of
 * output: {"error"}, or the result with the "seconds" that the library took.
 *
 *   text_driver           {"template", "messages", "tools", "variables", "prompt"}
 *                         gives {"text", "generated"}; a request without a template reuses the last
 *   text_driver FOLDER    {"text"} gives {"ids"}, from the tokenizer in FOLDER; with "decode", also
 *                         the "decoded" text, special tokens left out */
#include "base/buffer.h"
#include "base/json.h"
#include "base/system.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

typedef struct {
    chat_template *chat;
    chat_renderer *renderer;
    tokenizer *tokens;
    token_encoder *encoder;
} driver;

static status render(driver *self, const json_t *request, json_t **reply, error *err)
{
    const json_t *source = json_member(request, "template");
    if (source) {
        chat_template_free(self->chat);
        TRY(chat_template_compile("template", json_string_value(source), json_string_length(source),
                                  &self->chat, err));
    }
    if (!self->chat)
        return error_set(err, ERR_INPUT, "there is no template");
    const chat_request chat = {
        .messages = json_member(request, "messages"),
        .tools = json_member(request, "tools"),
        .variables = json_member(request, "variables"),
        .add_generation_prompt = json_is_true(json_member(request, "prompt")),
    };
    chat_text out;
    const double start = clock_seconds();
    TRY(chat_render(self->renderer, self->chat, &chat, &out, err));
    const double seconds = clock_seconds() - start;
    json_t *spans = json_array();
    for (size_t i = 0; i < out.generated_count; i++)
        json_array_append_new(spans, json_pack("[II]", (json_int_t)out.generated[i].start,
                                               (json_int_t)out.generated[i].end));
    *reply = json_pack("{s:s%, s:o, s:f}", "text", out.text, out.length, "generated", spans,
                       "seconds", seconds);
    return OK;
}

static json_t *decode(const tokenizer *source, token_list tokens)
{
    buffer text = {};
    for (size_t i = 0; i < tokens.count; i++) {
        size_t size;
        const char *bytes = tokenizer_token_bytes(source, tokens.ids[i], &size);
        if (!tokenizer_is_special(source, tokens.ids[i]))
            buffer_append(&text, bytes, size);
    }
    const size_t dropped = tokenizer_adds_space(source) && buffer_text(&text)[0] == ' ';
    json_t *decoded = json_stringn(buffer_text(&text) + dropped, text.size - dropped);
    buffer_free(&text);
    return decoded;
}

static status encode(driver *self, const json_t *request, json_t **reply, error *err)
{
    const json_t *text = json_member(request, "text");
    token_list tokens;
    const double start = clock_seconds();
    TRY(token_encode(self->encoder, json_string_value(text), json_string_length(text),
                     ENCODE_ADD_SPECIAL | ENCODE_SPANS, &tokens, err));
    const double seconds = clock_seconds() - start;
    json_t *ids = json_array();
    for (size_t i = 0; i < tokens.count; i++)
        json_array_append_new(ids, json_integer(tokens.ids[i]));
    *reply = json_pack("{s:o, s:f, s:o*}", "ids", ids, "seconds", seconds, "decoded",
                       json_member(request, "decode") ? decode(self->tokens, tokens) : nullptr);
    return OK;
}

static void answer_requests(driver *self)
{
    json_t *request;
    while ((request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, nullptr))) {
        json_t *reply = nullptr;
        error err;
        if ((self->encoder ? encode : render)(self, request, &reply, &err) != OK)
            reply = json_pack("{s:s}", "error", err.message);
        json_dumpf(reply, stdout, JSON_COMPACT);
        putchar('\n');
        json_decref(reply);
        json_decref(request);
    }
}

int main(int argc, char **argv)
{
    driver self = {};
    error err;
    status st = argc > 1 ? tokenizer_open(files_in_folder(argv[1]), nullptr, &self.tokens, &err)
                         : chat_renderer_create(&self.renderer, &err);
    if (self.tokens)
        st = token_encoder_create(self.tokens, &self.encoder, &err);
    if (st == OK)
        answer_requests(&self);
    else
        fprintf(stderr, "%s\n", err.message);
    chat_template_free(self.chat);
    chat_renderer_free(self.renderer);
    token_encoder_free(self.encoder);
    tokenizer_close(self.tokens);
    return st != OK;
}
