/* `generate` and `chat`. */
#include "app/arguments.h"
#include "app/assistant.h"
#include "app/commands.h"
#include "app/terminal_text.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/system.h"

#include <limits.h>
#include <stdlib.h>

constexpr int CONTEXT_LIMIT = 1 << 24;

typedef struct {
    assistant_options model;
    const char *system, *prompt;
    bool raw;
    int context;
    reply_request reply;
    random_stream random;
    assistant *helper;
} conversation;

static void print_text(void *, const char *text, size_t length)
{
    terminal_print(text, length);
    fflush(stdout);
}

static status parse(conversation *self, bool chats, int count, char **words, error *err)
{
    sampling *settings = &self->reply.settings;
    double seed = -1;
    *self = (conversation){.context = ASSISTANT_DEFAULT_CONTEXT,
                           .reply = {512, {.temperature = -1}, &self->random, print_text, nullptr}};
    /* `chat` has all but the first two, and `generate` all but the last. */
    const option options[] = {
        {"prompt", .text = &self->prompt},
        {"raw", .flag = &self->raw},
        {"adapter", .text = &self->model.adapter},
        {"system", .text = &self->system},
        {"max-tokens", .integer = &self->reply.max_tokens, .low = 1, .high = CONTEXT_LIMIT},
        {"temperature", .number = &settings->temperature, .high = 100},
        {"top-k", .integer = &settings->top_k, .high = INT_MAX},
        {"top-p", .number = &settings->top_p, .low = 1e-9, .high = 1},
        {"seed", .number = &seed, .high = 0x1p63},
        {"no-quantize", .flag = &self->model.keep_weights},
        {"threads", .integer = &self->model.threads, .high = 4096},
        {"context", .integer = &self->context, .low = 2, .high = CONTEXT_LIMIT},
    };
    const command_syntax syntax = {.operand = "MODEL",
                                   .options = chats ? options + 2 : options,
                                   .option_count = COUNT_OF(options) - (chats ? 2 : 1)};
    arguments given;
    TRY(arguments_parse(&syntax, count, words, &given, err));
    self->model.model = given.operand;
    if (settings->temperature < 0)
        settings->temperature = settings->top_k > 0 || settings->top_p > 0 ? 1 : 0;
    self->random.seed = (uint64_t)(seed >= 0 ? seed : clock_seconds() * 1e9);
    if (!chats && !self->prompt)
        return error_set(err, ERR_USAGE, "--prompt is missing");
    if (self->raw && self->system)
        return error_set(err, ERR_USAGE, "--system needs the chat template, which --raw turns off");
    return OK;
}

static status begin_chat(conversation *self, error *err)
{
    TRY(assistant_require_template(self->helper, err));
    return self->system ? assistant_add_message(self->helper, "system", self->system, err) : OK;
}

static status reply(conversation *self, const char **text, generation_summary *summary, error *err)
{
    TRY(assistant_reply(self->helper, &self->reply, text, summary, err));
    putchar('\n');
    fflush(stdout);
    if (summary->end == ENDED_BY_MAX_TOKENS)
        log_note("[cut off after %d tokens; --max-tokens allows more]", summary->new_tokens);
    else if (summary->end == ENDED_BY_CONTEXT)
        log_note("[cut off: the context of %d tokens is full]", self->context);
    return OK;
}

static status generate(conversation *self, error *err)
{
    int length;
    if (!self->raw && !self->system && !assistant_has_template(self->helper)) {
        log_note("This model has no chat template, so it continues the prompt as plain text");
        self->raw = true;
    }
    if (self->raw) {
        TRY(assistant_read_text(self->helper, self->prompt, &length, err));
    } else {
        TRY(begin_chat(self, err));
        TRY(assistant_add_message(self->helper, "user", self->prompt, err));
        TRY(assistant_read_chat(self->helper, &length, err));
    }
    self->context = length + self->reply.max_tokens;
    TRY(assistant_load(self->helper, &self->context, err));
    const char *text;
    generation_summary summary;
    TRY(reply(self, &text, &summary, err));
    log_note("[read %d tokens at %.0f tokens/s; wrote %d at %.1f tokens/s]", length,
             length / summary.prefill_seconds, summary.new_tokens,
             summary.new_tokens / summary.decode_seconds);
    return OK;
}

/* Sets the prompt, forgetting the oldest exchanges while they leave an answer too little room. */
static status fit_conversation(conversation *self, error *err)
{
    json_t *messages = assistant_messages(self->helper);
    const size_t oldest = self->system ? 1 : 0;
    const int room = MIN(self->reply.max_tokens, self->context / 4);
    for (int length;;) {
        TRY(assistant_read_chat(self->helper, &length, err));
        if (length + room <= self->context || json_array_size(messages) < oldest + 3)
            return OK;
        log_note("[the context is full, so the oldest exchange is forgotten]");
        json_array_remove(messages, oldest);
        json_array_remove(messages, oldest);
    }
}

static status take_turn(conversation *self, char *line, error *err)
{
    line[strcspn(line, "\r\n")] = '\0';
    if (!*line)
        return OK;
    TRY(assistant_add_message(self->helper, "user", line, err));
    TRY(fit_conversation(self, err));
    const char *text;
    TRY(reply(self, &text, &(generation_summary){}, err));
    return assistant_add_message(self->helper, "assistant", text, err);
}

static status chat(conversation *self, error *err)
{
    TRY(begin_chat(self, err));
    TRY(assistant_load(self->helper, &self->context, err));
    const bool interactive = stream_is_terminal(stdin);
    if (interactive)
        log_note("Each line is a message. Ctrl-D ends the chat.");
    char *line = nullptr;
    size_t capacity = 0;
    status st = OK;
    while (st == OK) {
        if (interactive)
            fputs("\n> ", stderr);
        if (getline(&line, &capacity, stdin) < 0)
            break;
        st = take_turn(self, line, err);
    }
    free(line);
    return st;
}

static status converse(bool chats, int count, char **words, error *err)
{
    conversation self;
    TRY(parse(&self, chats, count, words, err));
    TRY(assistant_open(&self.model, &self.helper, err));
    const status st = chats ? chat(&self, err) : generate(&self, err);
    assistant_close(self.helper);
    return st;
}

status command_generate(int count, char **words, error *err)
{
    return converse(false, count, words, err);
}

status command_chat(int count, char **words, error *err)
{
    return converse(true, count, words, err);
}
