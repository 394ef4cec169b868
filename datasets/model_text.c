#include "datasets/model_text.h"

#include <string.h>

/* The tokens that the post-processor adds come from no text, so their spans are empty. */
static status find_added_tokens(model_text *self, error *err)
{
    token_encoder *encoder = nullptr;
    TRY(token_encoder_create(self->tokens, &encoder, err));
    token_list list = {};
    const status st = token_encode(encoder, "a", 1, ENCODE_ADD_SPECIAL | ENCODE_SPANS, &list, err);
    buffer *side = &self->before_text;
    for (size_t i = 0; st == OK && i < list.count; i++) {
        if (list.spans[i].start == list.spans[i].end)
            buffer_append(side, &list.ids[i], sizeof(int32_t));
        else
            side = &self->after_text;
    }
    token_encoder_free(encoder);
    if (self->before_text.failed || self->after_text.failed)
        return error_memory(err, "opening the tokenizer");
    return st;
}

static status open_tokenizer(model_text *self, error *err)
{
    const special_token_settings *named = &self->request->settings->special_tokens;
    const special_tokens overrides = {{
        [SPECIAL_BOS] = named->bos_token,
        [SPECIAL_EOS] = named->eos_token,
        [SPECIAL_PAD] = named->pad_token,
        [SPECIAL_UNK] = named->unk_token,
    }};
    TRY(tokenizer_open(self->request->model, &overrides, &self->tokens, err));
    TRY(find_added_tokens(self, err));
    const char *source = "{{ messages[0].value | tojson }}";
    return chat_template_compile("a JSON value", source, strlen(source), &self->to_json, err);
}

static status need(model_text *self, bool chat, error *err)
{
    status st = OK;
#pragma omp critical(model_text)
    {
        if (self->failure == OK && !self->tokens)
            self->failure = open_tokenizer(self, &self->reason);
        if (self->failure == OK && chat && !self->chat_is_open) {
            self->failure =
                chat_format_open(self->request, self->tokens, &self->chat, &self->reason);
            self->chat_is_open = true;
        }
        st = self->failure;
    }
    if (st != OK)
        *err = self->reason;
    return st;
}

status model_text_need_tokenizer(model_text *self, error *err)
{
    return need(self, false, err);
}

status model_text_need_chat(model_text *self, error *err)
{
    return need(self, true, err);
}

void model_text_free(model_text *self)
{
    chat_format_free(&self->chat);
    chat_template_free(self->to_json);
    buffer_free(&self->before_text);
    buffer_free(&self->after_text);
    tokenizer_close(self->tokens);
    *self = (model_text){};
}
