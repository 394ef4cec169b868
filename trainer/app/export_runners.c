#include "app/export_runners.h"

#include "base/json.h"
#include "base/log.h"
#include "text/modelfile.h"

#include <string.h>

/* The BOS that llama.cpp and Ollama put before each prompt, or nullptr. */
static status find_added_bos(const tokenizer *tokens, const char **out, error *err)
{
    token_encoder *encoder;
    token_list list = {};
    TRY(token_encoder_create(tokens, &encoder, err));
    const status st = token_encode(encoder, "a", 1, ENCODE_ADD_SPECIAL, &list, err);
    const bool adds =
        st == OK && list.count > 1 && list.ids[0] == tokenizer_special_id(tokens, SPECIAL_BOS);
    *out = adds ? tokenizer_special_tokens(tokens)->text[SPECIAL_BOS] : nullptr;
    token_encoder_free(encoder);
    return st;
}

/* Whether the run's prompts came from a chat template that does not start them with `bos`. */
static status find_bos_omitted(const tuned_model *tuned, const char *bos, bool *out, error *err)
{
    if (!tuned->record.source || tuned->record.plain_text || !tuned->chat.template)
        return OK;
    chat_renderer *renderer;
    TRY(chat_renderer_create(&renderer, err));
    json_t *messages = json_pack("[{ss ss}]", "role", "user", "content", "a");
    const chat_request request = {messages, .special = tokenizer_special_tokens(tuned->tokens)};
    chat_text prompt;
    *out = messages &&
           chat_render(renderer, tuned->chat.template, &request, &prompt, &(error){}) == OK &&
           strncmp(prompt.text, bos, strlen(bos)) != 0;
    json_decref(messages);
    chat_renderer_free(renderer);
    return OK;
}

/* The export does not write this base, so it cannot mend it. */
static void warn_of_own_base(const tuned_model *tuned)
{
    const char *path = tuned->source.place.path.text;
    if (json_integer_value(json_member(gguf_metadata(tuned->source.file), "split.count")) > 1)
        log_warning("Ollama 0.24 loads no split model. Join %s with llama-gguf-split --merge and "
                    "name the result in the Modelfile's FROM, or use --format gguf",
                    path);
    if (tuned->record.chat_template || tuned->record.eos_token)
        log_warning("llama.cpp takes the chat template and the stop tokens from %s, and the run "
                    "replaced those. The Modelfile has the run's; for llama.cpp use --format gguf",
                    path);
}

static status compose_modelfile(const export_plan *plan, const tuned_model *tuned,
                                const char *added_bos, arena *pool, buffer *text, error *err)
{
    const char *stops[STOP_TOKEN_LIMIT];
    const char *own = arena_format(pool, "./%s", path_name(plan->final.main.text));
    const char *base = *plan->final.base.text
                           ? arena_format(pool, "./%s", path_name(plan->final.base.text))
                           : tuned->source.place.path.text;
    const bool is_adapter = plan->format == EXPORT_GGUF_LORA;
    modelfile_request request = {.from = is_adapter ? base : own,
                                 .adapter = is_adapter ? own : nullptr,
                                 .chat = tuned->chat.template,
                                 .special = tokenizer_special_tokens(tuned->tokens),
                                 .added_bos = added_bos,
                                 .stops = stops};
    bool allocated = own && base;
    for (int i = 0; i < tuned->stops.count; i++) {
        size_t length;
        const char *bytes = tokenizer_token_bytes(tuned->tokens, tuned->stops.ids[i], &length);
        if (length == 0)
            continue;
        stops[request.stop_count] = arena_copy_text(pool, bytes, length);
        allocated &= stops[request.stop_count++] != nullptr;
    }
    if (!allocated)
        return error_memory(err, "writing the Modelfile");
    return modelfile_compose(&request, text, err);
}

status export_for_runners(const export_plan *plan, const tuned_model *tuned, bool *omits_bos,
                          error *err)
{
    *omits_bos = false;
    if (!tuned->tokens)
        return OK;
    if (tuned->record.plain_text && tuned->chat.template)
        log_warning("the run did not use the chat template, but llama.cpp and Ollama will. For "
                    "prompts like training's, use their raw completion");
    const char *bos;
    TRY(find_added_bos(tuned->tokens, &bos, err));
    if (plan->format == EXPORT_GGUF_LORA && tuned->source.file)
        warn_of_own_base(tuned);
    else if (bos)
        TRY(find_bos_omitted(tuned, bos, omits_bos, err));

    arena pool = {};
    buffer text = {};
    status st = compose_modelfile(plan, tuned, *omits_bos ? nullptr : bos, &pool, &text, err);
    if (st == OK)
        st = file_write(plan->staged.modelfile.text, text.data, text.size, err);
    buffer_free(&text);
    arena_free(&pool);
    return st;
}
