#include "datasets/chat_probe.h"

#include "base/log.h"
#include "datasets/json_row.h"

#include <ctype.h>
#include <string.h>

static status encode_after_content(token_encoder *encoder, const char *text, size_t size,
                                   token_list *out, error *err)
{
    TRY(token_encode(encoder, CONTENT_MARK, strlen(CONTENT_MARK), 0, out, err));
    return token_encode(encoder, text, size, ENCODE_SPANS | ENCODE_CONTINUE, out, err);
}

/* Some SentencePiece-style files match their special tokens only after a space. */
static status check_terminator_is_found(const chat_format *self, const tokenizer *tokens,
                                        token_encoder *encoder, error *err)
{
    if (!tokenizer_is_special(tokens, self->terminator))
        return OK;
    size_t size;
    const char *text = tokenizer_token_bytes(tokens, self->terminator, &size);
    token_list list;
    TRY(encode_after_content(encoder, text, size, &list, err));
    if (list.count == 1 && list.ids[0] == self->terminator)
        return OK;
    return error_set(err, ERR_INPUT,
                     "the tokenizer splits %.*s where it follows an answer, so the model could not "
                     "learn to stop; set \"normalized\" to false for it in tokenizer.json",
                     (int)size, text);
}

static status choose_own_terminator(chat_format *self, const data_settings *settings,
                                    const tokenizer *tokens, error *err)
{
    const text_list *named = &settings->eot_tokens;
    self->appends_terminator = true;
    self->terminator = named->count > 0
                           ? tokenizer_find(tokens, named->items[0], strlen(named->items[0]))
                           : tokenizer_special_id(tokens, SPECIAL_EOS);
    if (self->terminator == TOKEN_NONE)
        return error_set(err, ERR_INPUT,
                         "the chat template ends no turn, and the model names no end-of-sequence "
                         "token; name one in eot_tokens");
    return OK;
}

/* `tail` is what the template writes after the content of an assistant's last turn. */
static status read_tail(chat_format *self, const data_settings *settings, const tokenizer *tokens,
                        token_encoder *encoder, const char *tail, error *err)
{
    size_t end = strlen(tail);
    if (text_is_blank(tail, end)) {
        TRY(choose_own_terminator(self, settings, tokens, err));
        return check_terminator_is_found(self, tokens, encoder, err);
    }
    token_list list;
    TRY(encode_after_content(encoder, tail, end, &list, err));
    for (size_t i = 0; i < list.count; i++) {
        if (chat_format_can_end_turn(self, settings, tokens, list.ids[i])) {
            self->terminator = list.ids[i];
            buffer_append_text(&self->trailer, tail + list.spans[i].end);
            return OK;
        }
    }
    while (isspace((unsigned char)tail[end - 1]))
        end--;
    self->terminator = tokenizer_find(tokens, tail, end);
    buffer_append_text(&self->trailer, tail + end);
    if (self->terminator == TOKEN_NONE)
        log_warning("the chat template ends a turn with \"%.*s\", which is not one token of this "
                    "model; generation will need it as a stop string",
                    (int)end, tail);
    return check_terminator_is_found(self, tokens, encoder, err);
}

typedef struct {
    const chat_template *template;
    const tokenizer *tokens;
    chat_renderer *renderer;
} probe;

/* Releases `messages`. The text lasts until the next call; nullptr if the template refuses them. */
static const char *render(const probe *self, json_t *messages, bool prompt)
{
    const chat_request request = {.messages = messages,
                                  .special = tokenizer_special_tokens(self->tokens),
                                  .add_generation_prompt = prompt};
    chat_text rendered;
    const bool done = messages && chat_render(self->renderer, self->template, &request, &rendered,
                                              &(error){}) == OK;
    json_decref(messages);
    return done ? rendered.text : nullptr;
}

static json_t *message(const char *role, const char *content)
{
    return json_pack("{ssss}", "role", role, "content", content);
}

/* Takes over `arguments`. Mistral's templates want an id of nine characters. */
static const char *render_call(const probe *self, json_t *arguments)
{
    return render(self,
                  json_pack("[o {ss ss s[{ss ss s{ss so}}]}]", message("user", "Hello"), "role",
                            "assistant", "content", "", "tool_calls", "id", "123456789", "type",
                            "function", "function", "name", "look", "arguments", arguments),
                  false);
}

/* A template that expects JSON text fails on an object, or prints it as Python would. */
static bool wants_arguments_as_text(const probe *self)
{
    const char *as_text = "{\"" CONTENT_MARK "\": 1}";
    const char *text = render_call(self, json_pack("{si}", CONTENT_MARK, 1));
    if (text && !strstr(text, "{'"))
        return false;
    text = render_call(self, json_string(as_text));
    return text && strstr(text, as_text);
}

static bool drops_system_message(const probe *self)
{
    const char *text = render(
        self, json_pack("[oo]", message("system", CONTENT_MARK), message("user", "Hello")), true);
    return text && !strstr(text, CONTENT_MARK);
}

/* A template that refuses the first conversation may still take the rows, whose turns then end at
 * their last visible character. */
status chat_format_probe(chat_format *self, const data_settings *settings, const tokenizer *tokens,
                         error *err)
{
    probe asking = {.template = self->template, .tokens = tokens};
    TRY(chat_renderer_create(&asking.renderer, err));
    const char *text = render(
        &asking, json_pack("[oo]", message("user", "Hello"), message("assistant", CONTENT_MARK)),
        false);
    self->refuses_plain_chat = !text;
    const char *mark = text ? strstr(text, CONTENT_MARK) : nullptr;
    token_encoder *encoder = nullptr;
    status st = token_encoder_create(tokens, &encoder, err);
    if (st == OK && mark) {
        st = read_tail(self, settings, tokens, encoder, mark + strlen(CONTENT_MARK), err);
        self->wants_arguments_as_text = wants_arguments_as_text(&asking);
        self->drops_system_message = drops_system_message(&asking);
    }
    token_encoder_free(encoder);
    chat_renderer_free(asking.renderer);
    return self->trailer.failed ? error_memory(err, "reading the chat template") : st;
}
