#include "datasets/chat_examples.h"

#include "base/numbers.h"
#include "datasets/chat_turns.h"
#include "datasets/json_row.h"

#include <stdlib.h>

constexpr size_t FIRST_LENGTH_CHECK = (size_t)64 << 10;

typedef struct {
    text_span bytes;
    size_t message;
    bool is_answer;
} trained_span;

/* The example being put together. */
typedef struct {
    turn_finder finder;
    terminator_rule rule;
    buffer text;
    buffer spans;      /* trained_span */
    size_t settled;    /* the text up to the end of its last answer, which must not change */
    size_t next_check; /* the size of a text whose tokens are worth counting */
} draft;

status terminator_rule_of(const dataset_settings *entry, terminator_rule *out, error *err)
{
    static const char *const names[] = {"turn", "all", "last", "none"};
    const char *name = entry->train_on_eot ? entry->train_on_eot : entry->train_on_eos;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!name || names_match(name, names[i])) {
            *out = (terminator_rule)i;
            return OK;
        }
    }
    return error_set(err, ERR_INPUT, "%s is \"%s\"; use turn, all, last or none",
                     entry->train_on_eot ? "train_on_eot" : "train_on_eos", name);
}

static trained_span *spans_of(const draft *self)
{
    return (trained_span *)self->spans.data;
}

static size_t span_count(const draft *self)
{
    return self->spans.size / sizeof(trained_span);
}

/* `span` is nullptr for a token that lies in none. */
static bool token_is_trained(const draft *self, int32_t token, const trained_span *span,
                             bool ends_span, bool ends_row)
{
    example_builder *builder = self->finder.builder;
    if (!span)
        return self->rule == TERMINATORS_ALL && token == builder->chat->terminator;
    if (!ends_span || !chat_format_can_end_turn(builder->chat, builder->request->settings,
                                                builder->text->tokens, token))
        return true;
    if (span->is_answer)
        builder_mark_terminator(builder, token);
    return self->rule == TERMINATORS_LAST ? ends_row : self->rule != TERMINATORS_NONE;
}

/* Tokenizes the bytes [start, end), and labels the tokens that overlap a span. */
static status add_piece(const draft *self, text_span piece, size_t first_span, bool ends_row,
                        error *err)
{
    example_builder *builder = self->finder.builder;
    token_list list;
    TRY(token_encode(builder->encoder, self->text.data + piece.start, piece.end - piece.start,
                     ENCODE_SPANS | (piece.start > 0 ? ENCODE_CONTINUE : 0), &list, err));
    const int first_token = builder_length(builder);
    builder_add_tokens(builder, list.ids, list.count, true);
    if (builder->labels.failed || builder->ids.failed)
        return error_memory(err, "building an example");
    int32_t *labels = (int32_t *)builder->labels.data + first_token;
    const trained_span *span = spans_of(self) + first_span;
    const trained_span *past = spans_of(self) + span_count(self);
    for (size_t i = 0; i < list.count; i++) {
        const size_t start = piece.start + list.spans[i].start;
        const size_t end = piece.start + list.spans[i].end;
        while (span < past && span->bytes.end <= start)
            span++;
        /* A space that the tokenizer adds is empty, and belongs to what follows it. */
        const bool inside = span < past && span->bytes.start < MAX(end, start + 1);
        if (inside && span->is_answer)
            builder->answer_end = first_token + (int)i + 1;
        if (!token_is_trained(self, list.ids[i], inside ? span : nullptr,
                              inside && end >= span->bytes.end, ends_row && span + 1 == past))
            labels[i] = NO_LOSS;
    }
    return OK;
}

static int compare_spans(const void *a, const void *b)
{
    const size_t left = ((const trained_span *)a)->bytes.start;
    const size_t right = ((const trained_span *)b)->bytes.start;
    return (left > right) - (left < right);
}

/* The text is tokenized in pieces that end where an answer begins. A prompt then has the tokens
 * that it has at inference, even where the answer's first characters could merge with its last. */
static status finish_example(draft *self, bool ends_row, error *err)
{
    example_builder *builder = self->finder.builder;
    if (self->spans.failed)
        return error_memory(err, "building an example");
    if (span_count(self) == 0)
        return OK;
    qsort(spans_of(self), span_count(self), sizeof(trained_span), compare_spans);
    size_t start = 0;
    size_t first_span = 0;
    for (size_t i = 0; i < span_count(self); i++) {
        const trained_span *span = &spans_of(self)[i];
        if (!span->is_answer)
            continue;
        TRY(add_piece(self, (text_span){start, span->bytes.start}, first_span, ends_row, err));
        start = span->bytes.start;
        first_span = i;
        builder->answer_start = builder_length(builder);
        const json_t *before = json_array_get(self->finder.talk->messages, span->message - 1);
        builder->question = json_string_value(json_object_get(before, "content"));
    }
    TRY(add_piece(self, (text_span){start, self->text.size}, first_span, ends_row, err));
    buffer_truncate(&self->spans, 0);
    self->settled = 0;
    return builder_finish(builder, err);
}

static bool finder_continues(const draft *self)
{
    const buffer *found = &self->finder.text;
    return self->settled == 0 || (found->size >= self->settled &&
                                  memcmp(found->data, self->text.data, self->settled) == 0);
}

static void take_finder_text(draft *self)
{
    const buffer spare = self->text;
    self->text = self->finder.text;
    self->finder.text = spare;
}

/* Each turn costs a rendering, so a huge conversation is measured whenever it has doubled. Turns
 * that begin after `size` bytes can be left out once those bytes alone pass the length limit. */
static status passes_limit(draft *self, const buffer *text, size_t size, bool *out, error *err)
{
    example_builder *builder = self->finder.builder;
    token_list list = {};
    if (size >= self->next_check) {
        self->next_check = 2 * size;
        TRY(token_encode(builder->encoder, text->data, size, 0, &list, err));
    }
    *out = list.count > (size_t)builder->length_limit;
    return OK;
}

static status add_answer(draft *self, size_t index, bool *too_long, error *err)
{
    trained_span span = {.message = index, .is_answer = true};
    TRY(find_answer(&self->finder, index, &span.bytes, err));
    if (!self->finder.talk->trained[index])
        return OK;
    if (!finder_continues(self) || span.bytes.start < self->settled) {
        builder_note(self->finder.builder, NOTE_SEPARATE_TURNS);
        TRY(finish_example(self, false, err));
    }
    take_finder_text(self);
    buffer_append(&self->spans, &span, sizeof span);
    self->settled = span.bytes.end;
    return passes_limit(self, &self->text, span.bytes.start, too_long, err);
}

/* Completes the text with the messages after the last answer, and trains the other roles' turns,
 * which a model never writes, as they stand in the whole conversation. */
static status add_rest(draft *self, bool trains_inputs, error *err)
{
    const conversation *talk = self->finder.talk;
    TRY(render_whole(&self->finder, err));
    if (!finder_continues(self)) {
        if (!trains_inputs)
            return OK;
        builder_note(self->finder.builder, NOTE_SEPARATE_TURNS);
        TRY(finish_example(self, false, err));
    }
    self->next_check = FIRST_LENGTH_CHECK;
    bool too_long = false;
    for (size_t i = 0; !too_long && i < json_array_size(talk->messages); i++) {
        trained_span span = {.message = i};
        if (!talk->trained[i] || message_has_role(json_array_get(talk->messages, i), "assistant"))
            continue;
        TRY(find_content(&self->finder, i, &span.bytes, err));
        if (span.bytes.start < span.bytes.end)
            buffer_append(&self->spans, &span, sizeof span);
        TRY(passes_limit(self, &self->finder.text, span.bytes.start, &too_long, err));
    }
    take_finder_text(self);
    return OK;
}

static status add_messages(draft *self, error *err)
{
    example_builder *builder = self->finder.builder;
    const conversation *talk = self->finder.talk;
    bool trains_inputs = false;
    bool ends_with_answer = false;
    bool too_long = false;
    for (size_t i = 0; i < json_array_size(talk->messages); i++) {
        const json_t *message = json_array_get(talk->messages, i);
        const bool is_answer = message_has_role(message, "assistant");
        if (is_answer && !too_long && (talk->trained[i] || json_object_get(message, "tool_calls")))
            TRY(add_answer(self, i, &too_long, err));
        trains_inputs |= !is_answer && talk->trained[i];
        ends_with_answer = is_answer && talk->trained[i];
    }
    if (!trains_inputs && span_count(self) == 0) {
        builder_note(builder, NOTE_NO_TARGETS);
        return OK;
    }
    if (trains_inputs || !ends_with_answer)
        TRY(add_rest(self, trains_inputs, err));
    return finish_example(self, true, err);
}

static status encode_arguments(example_builder *builder, const json_t *message, error *err)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *function = json_object_get(json_array_get(calls, i), "function");
        json_t *text = nullptr;
        TRY(builder_stringify(builder, json_object_get(function, "arguments"), &text, err));
        json_object_set_new(function, "arguments", text);
    }
    return OK;
}

static status suit_template(example_builder *builder, const conversation *talk, error *err)
{
    for (size_t i = 0; i < json_array_size(talk->messages); i++) {
        const json_t *message = json_array_get(talk->messages, i);
        if (builder->chat->wants_arguments_as_text)
            TRY(encode_arguments(builder, message, err));
        if (builder->chat->drops_system_message && message_has_role(message, "system"))
            builder_note(builder, NOTE_SYSTEM_DROPPED);
    }
    return OK;
}

status build_chat_examples(example_builder *builder, conversation *talk, error *err)
{
    TRY(builder_need_chat(builder, err));
    if (!builder->chat->template)
        return error_set(err, ERR_INPUT,
                         "the row is a conversation, but the model has no chat template; use its "
                         "instruct version, or set chat_template (to chatml, for example)");
    TRY(suit_template(builder, talk, err));
    draft self = {.finder = {.builder = builder, .talk = talk}, .next_check = FIRST_LENGTH_CHECK};
    TRY(terminator_rule_of(builder->entry, &self.rule, err));
    const status st = add_messages(&self, err);
    if (builder->examples > 0 && builder_noted(builder, NOTE_TOO_LONG))
        builder->notes ^= 1u << NOTE_TOO_LONG | 1u << NOTE_TURNS_DROPPED;
    turn_finder_free(&self.finder);
    buffer_free(&self.text);
    buffer_free(&self.spans);
    return st;
}
