#include "datasets/model_text.h"

#include <string.h>

/* The post-processor's tokens lie around the text's own. Those after it start at its end. */
static status find_added_tokens(model_text *self, error *err)
{
    token_encoder *encoder = nullptr;
    TRY(token_encoder_create(self->tokens, &encoder, err));
    token_list own, list;
    status st = token_encode(encoder, "a", 1, 0, &own, err);
    if (st == OK)
        st = token_encode(encoder, "a", 1, ENCODE_ADD_SPECIAL | ENCODE_SPANS, &list, err);
    if (st == OK) {
        size_t end = list.count;
        while (end > own.count && list.spans[end - 1].start == 1)
            end--;
        buffer_append(&self->before_text, list.ids, (end - own.count) * sizeof *list.ids);
        buffer_append(&self->after_text, list.ids + end, (list.count - end) * sizeof *list.ids);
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
