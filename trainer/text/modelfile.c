#include "text/modelfile.h"

#include "base/log.h"
#include "text/modelfile_template.h"
#include "text/utf8.h"

#include <string.h>
#include <utf8proc.h>

/* Whether Ollama's parser gives `text` back. It has no escapes, drops unprintable characters, and
 * ends a value at triple quotes that end a line. */
static bool can_quote(const char *text)
{
    const size_t length = strlen(text);
    if (utf8_valid_length(text, length) < length)
        return false;
    for (size_t at = 0; at < length;) {
        if (strncmp(text + at, "\"\"\"", 3) == 0) {
            const char next = text[at + 3 + strspn(text + at + 3, " \t")];
            if (next == '\n' || next == '\r')
                return false;
        }
        const int32_t code = utf8_next(text, &at);
        const bool spacing = code == ' ' || code == '\t' || code == '\n' || code == '\r';
        if (!spacing && strchr("CZ", utf8proc_category_string(code)[0]))
            return false;
    }
    return true;
}

static void write_line(buffer *out, const char *key, const char *prefix, const char *text)
{
    const char *quote = strpbrk(text, "\"\n\r") ? "\"\"\"" : "\"";
    buffer_format(out, "%s %s%s%s%s\n", key, quote, prefix, text, quote);
}

static status write_path(buffer *out, const char *key, const char *path, error *err)
{
    if (!can_quote(path))
        return error_set(err, ERR_INPUT,
                         "%s: Ollama cannot read this path from a Modelfile. Use a name of "
                         "printable characters",
                         path);
    /* Without the "./", Ollama would take "~x" for a home folder. */
    const bool anchored = path[0] == '/' || strncmp(path, "./", 2) == 0;
    write_line(out, key, anchored ? "" : "./", path);
    return OK;
}

/* Takes the BOS off the start of the prompt, since the runner will put it there. */
static void drop_bos(prompt_shape *shape, const char *bos)
{
    const size_t length = strlen(bos);
    if (strncmp(shape->between[PART_START][PART_USER], bos, length) != 0)
        log_warning(
            "llama.cpp and Ollama will start each prompt with %s, which the chat template does not",
            bos);
    for (prompt_part start = PART_START; start <= PART_TOOLS_START; start++) {
        for (prompt_part next = PART_SYSTEM; next < PART_COUNT; next++) {
            const char **text = &shape->between[start][next];
            if (*text && strncmp(*text, bos, length) == 0)
                *text += length;
        }
    }
}

static void warn_of_fit(shape_fit fit, const char *what)
{
    if (fit == FIT_POOR)
        log_warning("the Modelfile's TEMPLATE cannot follow the chat template for %s, so there "
                    "Ollama's prompt will differ from training's. llama.cpp runs the chat template "
                    "itself",
                    what);
    if (fit == FIT_BUT_SPACES)
        log_warning("in Ollama, white space at the ends of %s will not be trimmed as the chat "
                    "template trims it",
                    what);
}

static void warn_of_differences(const prompt_shape *shape)
{
    warn_of_fit(shape->turns_fit, "a chat's turns");
    warn_of_fit(shape->system_fit, "a system prompt");
    if (shape->tools_fit != FIT_EXACT && shape->tools_fit != FIT_UNUSED)
        log_warning("the Modelfile's TEMPLATE cannot write tools as the chat template does, so it "
                    "leaves them out, and Ollama may refuse requests that have tools");
    if (shape->dated)
        log_warning("the chat template writes the current date; in Ollama it will stay today's");
}

static status write_chat_template(const modelfile_request *request, arena *pool, buffer *out,
                                  error *err)
{
    prompt_shape shape;
    TRY(prompt_shape_learn(request->chat, request->special, pool, &shape, err));
    if (!shape.between[PART_START][PART_USER] || !shape.between[PART_USER][PART_END]) {
        log_warning("the chat template does not render a user's plain message, so the Modelfile "
                    "has no TEMPLATE. Write one before you use it");
        return OK;
    }
    warn_of_differences(&shape);
    if (request->added_bos)
        drop_bos(&shape, request->added_bos);
    const char *source = chat_template_source(request->chat);
    buffer_append_text(out, "\n# The chat template, in Go. \"between\" gives the text that joins "
                            "two parts of a prompt.\n");
    if (shape.tools_fit == FIT_EXACT)
        buffer_append_text(out, "# Unlike training, Ollama sorts the keys of tools' parameters and "
                                "of calls' arguments.\n");
    buffer_append_text(out, "TEMPLATE \"\"\"");
    go_template_write(&shape, strstr(source, "</think>"), out);
    buffer_append_text(out, "\"\"\"\n");
    return OK;
}

static void write_parameters(const modelfile_request *request, buffer *out)
{
    buffer_append_text(out, "\n# Ollama 0.24's default, 1.1, changes even greedy answers.\n"
                            "PARAMETER repeat_penalty 1\n");
    for (size_t i = 0; i < request->stop_count; i++) {
        const char *stop = request->stops[i];
        if (!can_quote(stop))
            log_warning("a Modelfile cannot hold the stop text %s, so Ollama may not stop at it",
                        stop);
        else if (*stop)
            write_line(out, "PARAMETER stop", "", stop);
    }
}

status modelfile_compose(const modelfile_request *request, buffer *out, error *err)
{
    buffer_append_text(out, "# Written by Vulkora, for: ollama create NAME -f THIS_FILE\n");
    TRY(write_path(out, "FROM", request->from, err));
    if (request->adapter) {
        TRY(write_path(out, "ADAPTER", request->adapter, err));
        log_warning("Ollama takes no adapter for Qwen3, and from version 0.34.1 none at all. For "
                    "those, export a merged model with --format gguf");
    }
    write_parameters(request, out);
    if (request->chat) {
        arena pool = {};
        const status st = write_chat_template(request, &pool, out, err);
        arena_free(&pool);
        TRY(st);
    } else {
        buffer_append_text(out, "TEMPLATE \"{{ .Prompt }}\"\n");
    }
    return out->failed ? error_memory(err, "writing the Modelfile") : OK;
}
