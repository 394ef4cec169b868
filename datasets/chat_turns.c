#include "datasets/chat_turns.h"

#include "base/numbers.h"
#include "datasets/json_row.h"
#include "datasets/tool_calls.h"
#include "text/utf8.h"

#include <ctype.h>

/* The result is the renderer's, until the next rendering. A `count` of 0 means all. */
static status render(const turn_finder *self, size_t count, bool prompt, chat_text *out, error *err)
{
    example_builder *builder = self->builder;
    const chat_request request = {
        .messages = self->talk->messages,
        .message_count = count,
        .tools = self->talk->tools,
        .special = tokenizer_special_tokens(builder->text->tokens),
        .add_generation_prompt = prompt,
        .now = builder->request->now,
    };
    const status st = chat_render(builder->renderer, builder->chat->template, &request, out, err);
    builder->model_failed = st != OK && builder->chat->refuses_plain_chat;
    return st;
}

static status render_into(const turn_finder *self, size_t count, bool prompt, buffer *out,
                          error *err)
{
    chat_text rendered;
    TRY(render(self, count, prompt, &rendered, err));
    buffer_truncate(out, 0);
    buffer_append(out, rendered.text, rendered.length);
    return out->failed ? error_memory(err, "rendering a conversation") : OK;
}

/* Renders with message `index` saying only CONTENT_MARK. */
static status render_marked(const turn_finder *self, size_t index, size_t count, chat_text *out,
                            error *err)
{
    json_t *messages = self->talk->messages;
    json_t *original = json_incref(json_array_get(messages, index));
    json_t *marked = json_copy(original);
    json_object_del(marked, "tool_calls");
    json_object_del(marked, "thinking");
    json_object_del(marked, reasoning_key(self->builder->entry));
    const int failed = json_object_set_new(marked, "content", json_string(CONTENT_MARK));
    const status st = json_array_set_new(messages, index, marked) != 0 || failed
                          ? error_memory(err, "rendering a conversation")
                          : render(self, count, false, out, err);
    json_array_set_new(messages, index, original);
    return st;
}

static size_t common_start(const buffer *text, const char *other, size_t other_size)
{
    const size_t limit = MIN(text->size, other_size);
    size_t size = 0;
    while (size < limit && text->data[size] == other[size])
        size++;
    return utf8_complete_length(text->data, size);
}

static bool has_at(const buffer *text, size_t offset, const char *part, size_t size)
{
    return offset <= text->size && size <= text->size - offset &&
           memcmp(text->data + offset, part, size) == 0;
}

/* Some templates write the earlier messages differently once an answer follows them: Mistral's
 * leave out the system prompt. The model will see the prompt's version, so the answer is put after
 * that. `latest` is where the answer's own content begins, and `header` what asks for it. */
static status splice_after_prompt(turn_finder *self, size_t header, size_t latest, size_t *start,
                                  error *err)
{
    buffer *prompt = &self->scratch;
    const size_t header_size = prompt->size - header;
    size_t from = latest;
    for (size_t end = latest; header_size > 0 && end >= header_size; end--) {
        if (has_at(&self->text, end - header_size, prompt->data + header, header_size)) {
            from = end;
            break;
        }
    }
    *start = prompt->size;
    buffer_append(prompt, self->text.data + from, self->text.size - from);
    const buffer replaced = self->text;
    self->text = *prompt;
    self->scratch = replaced;
    return self->text.failed ? error_memory(err, "rendering a conversation") : OK;
}

/* Usually the prompt is where the text begins, and the answer is the rest. */
static status find_start(turn_finder *self, size_t index, size_t *start, error *err)
{
    const buffer *prompt = &self->scratch;
    if (index > 0) {
        TRY(render_into(self, index, true, &self->scratch, err));
        *start = prompt->size;
        if (has_at(&self->text, 0, prompt->data, prompt->size))
            return OK;
    }
    chat_text other;
    TRY(render_marked(self, index, index + 1, &other, err));
    const size_t latest = *start = common_start(&self->text, other.text, other.length);
    if (index == 0)
        return OK;
    TRY(render(self, index, false, &other, err));
    const size_t history = common_start(prompt, other.text, other.length);
    const size_t agreed = common_start(&self->text, prompt->data, prompt->size);
    if (agreed < history)
        return splice_after_prompt(self, history, latest, start, err);
    *start = MIN(agreed, latest); /* the prompt only opens the answer in another way */
    return OK;
}

static const char *terminator_text(const turn_finder *self, size_t *size)
{
    const example_builder *builder = self->builder;
    return tokenizer_token_bytes(builder->text->tokens, builder->chat->terminator, size);
}

static status find_end(turn_finder *self, text_span *span, error *err)
{
    const chat_format *chat = self->builder->chat;
    buffer *text = &self->text;
    span->end = text->size;
    if (chat->appends_terminator) {
        size_t size = 0;
        const char *terminator = terminator_text(self, &size);
        buffer_append(text, terminator, size);
        span->end = text->size;
        return text->failed ? error_memory(err, "rendering a conversation") : OK;
    }
    const buffer *trailer = &chat->trailer;
    if (trailer->size > 0 && trailer->size <= text->size - span->start &&
        has_at(text, text->size - trailer->size, trailer->data, trailer->size))
        span->end -= trailer->size;
    while (span->end > span->start && isspace((unsigned char)text->data[span->end - 1]))
        span->end--;
    return OK;
}

static size_t occurrences(const char *text, const char *word)
{
    size_t count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

/* The first line is enough to tell, and templates leave it alone but for trimming. */
static bool has_first_line(const char *text, const char *wanted)
{
    char line[64];
    wanted += strspn(wanted, " \t\r\n");
    size_t size = MIN(strcspn(wanted, "\r\n"), sizeof line - 1);
    while (size > 0 && isspace((unsigned char)wanted[size - 1]))
        size--;
    memcpy(line, wanted, size);
    line[size] = '\0';
    return strstr(text, line) != nullptr;
}

/* Templates silently leave out what they do not know. */
static status check_nothing_is_dropped(turn_finder *self, size_t index, text_span span, error *err)
{
    const json_t *message = json_array_get(self->talk->messages, index);
    const char *content = json_string_value(json_object_get(message, "content"));
    const char *answer = self->text.data + span.start;
    if (span.start == span.end)
        return error_set(err, ERR_INPUT, "the chat template leaves out message %zu", index + 1);
    const json_t *calls = json_object_get(message, "tool_calls");
    if (!calls && text_is_blank(content, strlen(content)))
        builder_note(self->builder, NOTE_EMPTY_ANSWER);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const char *name = tool_name(json_array_get(calls, i));
        const size_t in_content = has_first_line(answer, content) ? occurrences(content, name) : 0;
        if (occurrences(answer, name) <= in_content)
            return error_set(err, ERR_INPUT,
                             "the chat template would drop the call of %s in message %zu; use a "
                             "model that knows tools, or give a template that writes tool calls in "
                             "chat_template_jinja",
                             name, index + 1);
    }
    const char *reasoning =
        json_string_value(json_object_get(message, reasoning_key(self->builder->entry)));
    if ((reasoning && !has_first_line(answer, reasoning)) ||
        (strstr(content, "</think>") && !strstr(answer, "</think>")))
        builder_note(self->builder, NOTE_REASONING_DROPPED);
    if (self->talk->tools &&
        !strstr(self->text.data, tool_name(json_array_get(self->talk->tools, 0))))
        builder_note(self->builder, NOTE_TOOLS_DROPPED);
    return OK;
}

status find_answer(turn_finder *self, size_t index, text_span *out, error *err)
{
    TRY(render_into(self, index + 1, false, &self->text, err));
    TRY(find_start(self, index, &out->start, err));
    TRY(find_end(self, out, err));
    return check_nothing_is_dropped(self, index, *out, err);
}

status render_whole(turn_finder *self, error *err)
{
    return render_into(self, 0, false, &self->text, err);
}

status find_content(turn_finder *self, size_t index, text_span *out, error *err)
{
    const buffer *text = &self->text;
    chat_text marked;
    TRY(render_marked(self, index, 0, &marked, err));
    *out = (text_span){common_start(text, marked.text, marked.length), text->size};
    for (size_t end = marked.length; out->end > out->start && end > out->start &&
                                     text->data[out->end - 1] == marked.text[end - 1];
         end--)
        out->end--;
    size_t size = 0;
    const char *terminator = terminator_text(self, &size);
    if (size > 0 && has_at(text, out->end, terminator, size))
        out->end += size;
    return OK;
}

void turn_finder_free(turn_finder *self)
{
    buffer_free(&self->text);
    buffer_free(&self->scratch);
}
