#include "datasets/row_builders.h"

#include "datasets/chat_examples.h"
#include "datasets/json_row.h"

#include <string.h>

static status finish_conversation(example_builder *builder, conversation *talk, const json_t *row,
                                  status st, error *err)
{
    if (st == OK)
        st = conversation_add_columns(talk, builder, row, err);
    if (st == OK)
        st = build_chat_examples(builder, talk, err);
    conversation_free(talk);
    return st;
}

status build_messages_row(example_builder *builder, const row_format *format, const json_t *row,
                          error *err)
{
    conversation talk = {};
    const status st =
        conversation_add_list(&talk, builder, row_value(row, format->column), true, err);
    return finish_conversation(builder, &talk, row, st, err);
}

/* False, with a note, for a pair that has no answer to learn. */
static bool read_pair(example_builder *builder, const row_format *format, const json_t *row,
                      const char *system_column, instruction_row *out)
{
    *out = (instruction_row){
        .system = system_column ? row_value(row, system_column) : nullptr,
        .instruction = row_value(row, format->column),
        .input = format->input ? row_value(row, format->input) : nullptr,
        .output = row_value(row, format->answer),
    };
    if (value_is_blank(out->output))
        builder_note(builder, NOTE_NO_TARGETS);
    return !value_is_blank(out->output);
}

static status check_prompt(const row_format *format, const instruction_row *pair, error *err)
{
    if (value_is_blank(pair->instruction) && value_is_blank(pair->input))
        return error_set(err, ERR_INPUT, "its \"%s\" is empty", format->column);
    return OK;
}

const char *instruction_system_column(const dataset_settings *entry)
{
    if (!entry->custom.given)
        return entry->field_system;
    return entry->custom.field_system ? entry->custom.field_system : "system";
}

status build_instruction_row(example_builder *builder, const row_format *format, const json_t *row,
                             error *err)
{
    const custom_format *custom = &builder->entry->custom;
    instruction_row pair;
    if (!read_pair(builder, format, row, instruction_system_column(builder->entry), &pair))
        return OK;
    TRY(check_prompt(format, &pair, err));
    const prompt_style style = custom->given ? prompt_style_of(custom) : *format->style;
    return build_instruction(builder, &style, &pair, err);
}

/* LLaMA-Factory's Alpaca files keep earlier exchanges as [[question, answer], ...]. */
static status add_history(conversation *talk, example_builder *builder, json_t *given, error *err)
{
    json_t *history = nullptr;
    TRY(json_unquote(given, "the history", &history, err));
    status st = OK;
    for (size_t i = 0; st == OK && i < json_array_size(history); i++) {
        const json_t *exchange = json_array_get(history, i);
        if (json_array_size(exchange) != 2)
            st = error_set(err, ERR_INPUT, "its history must be a list of [question, answer]");
        if (st == OK)
            st = conversation_add_text(talk, builder, "user", json_array_get(exchange, 0), err);
        if (st == OK)
            st =
                conversation_add_text(talk, builder, "assistant", json_array_get(exchange, 1), err);
    }
    json_decref(history);
    return st;
}

/* The instruction, an empty line and the input. */
static status add_question(conversation *talk, example_builder *builder,
                           const instruction_row *pair, error *err)
{
    json_t *const parts[] = {pair->instruction, pair->input};
    buffer joined = {};
    status st = OK;
    for (size_t i = 0; st == OK && i < 2; i++) {
        json_t *text = nullptr;
        if (value_is_blank(parts[i]))
            continue;
        st = builder_stringify(builder, parts[i], &text, err);
        buffer_append_text(&joined, joined.size > 0 ? "\n\n" : "");
        buffer_append(&joined, json_string_value(text), json_string_length(text));
        json_decref(text);
    }
    json_t *question = json_stringn_nocheck(buffer_text(&joined), joined.size);
    if (st == OK)
        st = question && !joined.failed
                 ? conversation_add_text(talk, builder, "user", question, err)
                 : error_memory(err, "reading a row");
    json_decref(question);
    buffer_free(&joined);
    return st;
}

/* Either side may be a list of messages, as in TRL's conversational pairs. */
static status add_pair(conversation *talk, example_builder *builder, const json_t *row,
                       const instruction_row *pair, error *err)
{
    TRY(add_history(talk, builder, row_value(row, "history"), err));
    if (holds_messages(builder->entry, pair->instruction))
        TRY(conversation_add_list(talk, builder, pair->instruction, false, err));
    else
        TRY(add_question(talk, builder, pair, err));
    if (holds_messages(builder->entry, pair->output))
        return conversation_add_list(talk, builder, pair->output, true, err);
    return conversation_add_text(talk, builder, "assistant", pair->output, err);
}

status build_pair_row(example_builder *builder, const row_format *format, const json_t *row,
                      error *err)
{
    instruction_row pair;
    if (!read_pair(builder, format, row, nullptr, &pair))
        return OK;
    pair.system = row_system_prompt(builder->entry, row);
    TRY(check_prompt(format, &pair, err));
    TRY(builder_need_chat(builder, err));
    const bool needs_template = holds_messages(builder->entry, pair.instruction) ||
                                holds_messages(builder->entry, pair.output) ||
                                json_array_size(row_value(row, "history")) > 0;
    if (!builder->chat->template && !needs_template)
        return build_instruction(builder, format->style, &pair, err);
    conversation talk = {};
    return finish_conversation(builder, &talk, row, add_pair(&talk, builder, row, &pair, err), err);
}

status build_segments_row(example_builder *builder, const row_format *format, const json_t *row,
                          error *err)
{
    json_t *segments = nullptr;
    TRY(json_unquote(row_value(row, format->column), "the segments", &segments, err));
    status st = OK;
    for (size_t i = 0; st == OK && i < json_array_size(segments); i++) {
        const json_t *text = row_value(json_array_get(segments, i), "text");
        const json_t *label = row_value(json_array_get(segments, i), "label");
        const bool trained = json_is_true(label) || builder->request->settings->train_on_inputs;
        if (json_is_string(text) && json_is_boolean(label))
            st = builder_add_text(builder, json_string_value(text), json_string_length(text),
                                  trained, err);
        else
            st = error_set(err, ERR_INPUT, "segment %zu needs a text, and a label of true or false",
                           i + 1);
    }
    json_decref(segments);
    return st == OK ? builder_finish(builder, err) : st;
}

status build_document(example_builder *builder, const char *text, size_t size, bool ends,
                      error *err)
{
    if (text_is_blank(text, size)) {
        builder_note(builder, NOTE_NO_TARGETS);
        return OK;
    }
    TRY(builder_open_text(builder, text, size, true, err));
    if (ends)
        TRY(builder_close_text(builder, err));
    return builder_finish_document(builder, err);
}

status build_text_row(example_builder *builder, const row_format *format, const json_t *row,
                      error *err)
{
    const json_t *text = row_value(row, format->column);
    if (text && !json_is_string(text))
        return error_set(err, ERR_INPUT, "its \"%s\" must be a string", format->column);
    return build_document(builder, json_string_value(text), json_string_length(text), true, err);
}

static bool read_token(const json_t *list, size_t index, int32_t *out)
{
    const json_t *item = json_array_get(list, index);
    *out = (int32_t)json_integer_value(item);
    return json_is_integer(item) && *out == json_integer_value(item);
}

enum {
    IDS,
    LABELS,
    MASK,
    TOKEN_COLUMNS
};

static const char *const token_columns[TOKEN_COLUMNS] = {"input_ids", "labels", "attention_mask"};

/* Without labels every token is trained. Padding, which the mask tells, is left out. */
static status add_token_lists(example_builder *builder, json_t *const lists[TOKEN_COLUMNS],
                              error *err)
{
    const size_t length = json_array_size(lists[IDS]);
    for (size_t column = 0; column < TOKEN_COLUMNS; column++)
        if (lists[column] &&
            (!json_is_array(lists[column]) || json_array_size(lists[column]) != length))
            return error_set(err, ERR_INPUT, "%s must be a list of integers, one for each token",
                             token_columns[column]);
    for (size_t i = 0; i < length; i++) {
        int32_t values[TOKEN_COLUMNS] = {[MASK] = 1};
        for (size_t column = 0; column < TOKEN_COLUMNS; column++)
            if (lists[column] && !read_token(lists[column], i, &values[column]))
                return error_set(err, ERR_INPUT, "%s[%zu] is not a 32-bit integer",
                                 token_columns[column], i);
        if (values[MASK] != 0)
            builder_add_token(builder, values[IDS], values[lists[LABELS] ? LABELS : IDS]);
    }
    return builder_finish(builder, err);
}

status build_token_row(example_builder *builder, [[maybe_unused]] const row_format *format,
                       const json_t *row, error *err)
{
    json_t *lists[TOKEN_COLUMNS] = {};
    status st = OK;
    for (size_t i = 0; st == OK && i < TOKEN_COLUMNS; i++)
        st = json_unquote(row_value(row, token_columns[i]), token_columns[i], &lists[i], err);
    if (st == OK)
        st = add_token_lists(builder, lists, err);
    for (size_t i = 0; i < TOKEN_COLUMNS; i++)
        json_decref(lists[i]);
    return st;
}

status refuse_preference_row([[maybe_unused]] example_builder *builder,
                             [[maybe_unused]] const row_format *format,
                             [[maybe_unused]] const json_t *row, error *err)
{
    return error_set(err, ERR_INPUT,
                     "the row is a preference pair, with \"chosen\" and \"rejected\"; to learn the "
                     "chosen answers, name that column with field_completion or field_messages");
}
