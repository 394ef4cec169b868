#include "datasets/chat_format.h"

#include "base/file.h"
#include "base/numbers.h"
#include "base/suggest.h"
#include "datasets/chat_probe.h"
#include "datasets/json_row.h"

#define FALLBACK_PREFIX "tokenizer_default_fallback_"
constexpr size_t TEMPLATE_FILE_LIMIT = MIB;

/* A value of `chat_template`. The plain formats are written out, so that base models can use them.
 * The other names mean a family's own template, which comes with its models. */
typedef struct {
    const char *name;
    const char *sign; /* a token that the format needs, or text that the family's template has */
    const char *source;
} named_format;

static const named_format named_formats[] = {
    {"chatml", "<|im_end|>",
     "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}"
     "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"},
    {"llama3", "<|eot_id|>",
     "{% macro header(role) %}{{ '<|start_header_id|>' + role + '<|end_header_id|>\\n\\n' }}"
     "{% endmacro %}{{ bos_token }}{% for m in messages %}{{ header(m.role) }}"
     "{{ m.content | trim }}<|eot_id|>{% endfor %}"
     "{% if add_generation_prompt %}{{ header('assistant') }}{% endif %}"},
    {"qwen3", "<think>", nullptr},
    {"qwen3_5", "<think>", nullptr},
    {"qwen_25", "<|im_start|>", nullptr},
    {"llama3_2_vision", "<|eot_id|>", nullptr},
    {"gemma", "<start_of_turn>", nullptr},
    {"gemma3", "<start_of_turn>", nullptr},
    {"phi_3", "<|end|>", nullptr},
    {"phi_35", "<|end|>", nullptr},
    {"phi_4", "<|im_sep|>", nullptr},
    {"mistral_v1", "[INST]", nullptr},
    {"mistral_v2v3", "[INST]", nullptr},
    {"mistral_v3_tekken", "[INST]", nullptr},
    {"deepseek_v3", "<｜Assistant｜>", nullptr},
};

static status agree(const char *key, const char *value, const char **chosen, error *err)
{
    if (value && *chosen && strcmp(value, *chosen) != 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "%s is set to two different values; a run trains with one template", key);
    if (value)
        *chosen = value;
    return OK;
}

/* An entry's "tokenizer_default" yields to the top level, as in Axolotl. */
static status read_choice(const data_settings *settings, const char **name, const char **jinja,
                          error *err)
{
    *name = settings->chat_template;
    *jinja = settings->chat_template_jinja;
    const dataset_list lists[] = {settings->datasets, settings->test_datasets};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t i = 0; i < lists[list].count; i++) {
            const dataset_settings *entry = &lists[list].items[i];
            if (entry->chat_template && !names_match(entry->chat_template, "tokenizer_default"))
                TRY(agree("chat_template", entry->chat_template, name, err));
            TRY(agree("chat_template_jinja", entry->chat_template_jinja, jinja, err));
        }
    }
    return OK;
}

static status override(chat_format *self, const char *name, const char *source, error *err)
{
    chat_template_free(self->template);
    self->template = nullptr;
    self->overridden = true;
    return chat_template_compile(name, source, strlen(source), &self->template, err);
}

static status use_jinja(chat_format *self, const char *jinja, error *err)
{
    if (!jinja)
        return error_set(err, ERR_INPUT, "chat_template: jinja needs chat_template_jinja too");
    if (strchr(jinja, '{'))
        return override(self, "chat_template_jinja", jinja, err);
    buffer source = {};
    status st = file_read_text(jinja, TEMPLATE_FILE_LIMIT, &source, err);
    if (st == OK)
        st = override(self, jinja, buffer_text(&source), err);
    buffer_free(&source);
    return st;
}

static status use_named(chat_format *self, const char *name, const tokenizer *tokens, error *err)
{
    suggestion near = {.typed = name};
    suggestion_offer(&near, "tokenizer_default");
    for (size_t i = 0; i < COUNT_OF(named_formats); i++) {
        const named_format *format = &named_formats[i];
        suggestion_offer(&near, format->name);
        if (!names_match(name, format->name))
            continue;
        if (format->source &&
            tokenizer_find(tokens, format->sign, strlen(format->sign)) != TOKEN_NONE)
            return override(self, format->name, format->source, err);
        if (!format->source && self->template &&
            strstr(chat_template_source(self->template), format->sign))
            return OK;
        return error_set(err, ERR_INPUT,
                         "chat_template: %s is for another model, since this one's %s has no %s; "
                         "remove the key to use the model's own template",
                         name, format->source ? "vocabulary" : "template", format->sign);
    }
    return error_set(err, ERR_INPUT,
                     "chat_template: \"%s\" is not known; use %s, or give the template in "
                     "chat_template_jinja",
                     name, near.best ? near.best : "tokenizer_default");
}

static status choose_template(chat_format *self, const dataset_request *request,
                              const tokenizer *tokens, error *err)
{
    const char *name = nullptr;
    const char *jinja = nullptr;
    TRY(read_choice(request->settings, &name, &jinja, err));
    if (name ? names_match(name, "jinja") : jinja != nullptr)
        return use_jinja(self, jinja, err);
    if (jinja)
        return error_set(err, ERR_INPUT,
                         "chat_template: %s would leave chat_template_jinja unused; remove one",
                         name);
    TRY(chat_template_open(request->model, &self->template, err));
    if (!name || names_match(name, "tokenizer_default"))
        return OK;
    if (strncmp(name, FALLBACK_PREFIX, strlen(FALLBACK_PREFIX)) != 0)
        return use_named(self, name, tokens, err);
    return self->template ? OK : use_named(self, name + strlen(FALLBACK_PREFIX), tokens, err);
}

bool chat_format_can_end_turn(const chat_format *self, const data_settings *settings,
                              const tokenizer *tokens, int32_t token)
{
    if (token == self->terminator || tokenizer_is_special(tokens, token))
        return true;
    for (size_t i = 0; i < settings->eot_tokens.count; i++) {
        const char *text = settings->eot_tokens.items[i];
        if (token == tokenizer_find(tokens, text, strlen(text)))
            return true;
    }
    return false;
}

status chat_format_open(const dataset_request *request, const tokenizer *tokens, chat_format *out,
                        error *err)
{
    *out = (chat_format){.terminator = TOKEN_NONE};
    const text_list *named = &request->settings->eot_tokens;
    for (size_t i = 0; i < named->count; i++)
        if (tokenizer_find(tokens, named->items[i], strlen(named->items[i])) == TOKEN_NONE)
            return error_set(err, ERR_INPUT,
                             "eot_tokens: %s is not a token of this model; remove the key, and the "
                             "terminator is taken from the chat template",
                             named->items[i]);
    TRY(choose_template(out, request, tokens, err));
    return out->template ? chat_format_probe(out, request->settings, tokens, err) : OK;
}

void chat_format_free(chat_format *self)
{
    chat_template_free(self->template);
    buffer_free(&self->trailer);
    *self = (chat_format){};
}
