#include "datasets/row_format.h"

#include "base/numbers.h"
#include "base/suggest.h"
#include "datasets/chat_examples.h"
#include "datasets/json_row.h"
#include "datasets/row_builders.h"

static const prompt_style joined = {"{system}", "{instruction}{input}", "{instruction}", "", ""};
static const prompt_style lines = {"{system}\n", "{instruction}\n{input}\n", "{instruction}\n", "",
                                   ""};

/* The first that fits a row is taken, so a set with pairs beside a rendered `text` trains pairs. */
static const row_format formats[] = {
    {nullptr, build_token_row, .column = "input_ids"},
    {nullptr, refuse_preference_row, "chosen", .answer = "rejected"},
    {nullptr, build_messages_row, .column = "messages"},
    {nullptr, build_messages_row, .column = "conversations"},
    {nullptr, build_messages_row, .column = "conversation"},
    {nullptr, build_pair_row, "instruction", "output", "input", &alpaca_style},
    {nullptr, build_pair_row, "instruction", "response", "input", &alpaca_style},
    {nullptr, build_pair_row, "prompt", "completion", nullptr, &joined},
    {nullptr, build_pair_row, "prompt", "response", nullptr, &lines},
    {nullptr, build_pair_row, "question", "answer", "input", &lines},
    {nullptr, build_pair_row, "question", "response", "input", &lines},
    {nullptr, build_pair_row, "prompt", "answer", nullptr, &lines},
    {nullptr, build_pair_row, "problem", "solution", nullptr, &lines},
    {nullptr, build_pair_row, "query", "response", nullptr, &lines},
    {nullptr, build_pair_row, "input", "output", nullptr, &lines},
    {nullptr, build_segments_row, .column = "segments"},
    {nullptr, build_text_row, .column = "text"},

    {"chat_template", build_messages_row, .column = "messages"},
    {"chat_template", build_messages_row, .column = "conversations"},
    {"sharegpt", build_messages_row, .column = "conversations"},
    {"alpaca", build_instruction_row, "instruction", "output", "input", &alpaca_style},
    {"gpteacher", build_instruction_row, "instruction", "response", "input", &alpaca_style},
    {"oasst", build_instruction_row, "INSTRUCTION", "RESPONSE", nullptr, &alpaca_style},
    {"input_output", build_segments_row, .column = "segments"},
    {"completion", build_text_row, .column = "text"},
};

static const char *either(const char *given, const char *otherwise)
{
    return given ? given : otherwise;
}

/* The format that the entry's own column names give. False if it names none. */
static bool configured_format(const dataset_settings *entry, row_format *out)
{
    const custom_format *custom = &entry->custom;
    if (custom->given)
        *out = (row_format){
            nullptr, build_instruction_row, either(custom->field_instruction, "instruction"),
            either(custom->field_output, "output"), .input = either(custom->field_input, "input")};
    else if (entry->field_prompt || entry->field_completion)
        *out = (row_format){nullptr, build_pair_row, either(entry->field_prompt, "prompt"),
                            either(entry->field_completion, "completion"), .style = &lines};
    else if (entry->field_messages)
        *out = (row_format){nullptr, build_messages_row, .column = entry->field_messages};
    else if (entry->field)
        *out = (row_format){nullptr, build_text_row, .column = entry->field};
    else
        return false;
    return true;
}

static bool entry_allows(const dataset_settings *entry, const row_format *format)
{
    return entry->type ? format->type && names_match(entry->type, format->type) : !format->type;
}

/* Tables give every row all columns, so a column that holds nothing counts only when `loosely`. */
static bool has_columns(const row_format *format, const json_t *row, bool loosely)
{
    if (format->answer && !row_column(row, format->answer))
        return false;
    return loosely ? row_column(row, format->column) != nullptr
                   : !value_is_blank(row_value(row, format->column));
}

static bool find_format(const dataset_settings *entry, const json_t *row, row_format *out)
{
    if (row_value(row, "input_ids") && row_value(row, "labels")) {
        *out = formats[0]; /* as in Axolotl, tokens win over any `type` */
        return true;
    }
    if (configured_format(entry, out))
        return has_columns(out, row, true);
    for (int loosely = 0; loosely <= 1; loosely++) {
        for (size_t i = 0; i < COUNT_OF(formats); i++) {
            if (entry_allows(entry, &formats[i]) && has_columns(&formats[i], row, loosely)) {
                *out = formats[i];
                if (!entry->type && out->input && !row_value(row, out->input))
                    out->input = "context";
                return true;
            }
        }
    }
    return false;
}

bool row_columns_are_usable(const dataset_settings *entry, const json_t *columns)
{
    row_format format;
    return find_format(entry, columns, &format);
}

static const row_format *format_of_type(const dataset_settings *entry)
{
    for (size_t i = 0; entry->type && i < COUNT_OF(formats); i++)
        if (entry_allows(entry, &formats[i]))
            return &formats[i];
    return nullptr;
}

static status check_type(const dataset_settings *entry, error *err)
{
    const row_format *typed = format_of_type(entry);
    if (!typed) {
        suggestion near = {.typed = entry->type};
        for (size_t i = 0; i < COUNT_OF(formats); i++)
            if (formats[i].type)
                suggestion_offer(&near, formats[i].type);
        return error_set(err, ERR_UNSUPPORTED,
                         "type \"%s\" is not supported; use %s, or remove the key to have the "
                         "format detected",
                         entry->type,
                         either(near.best, "chat_template, alpaca, completion or input_output"));
    }
    row_format named;
    const bool takes_pairs = typed->build == build_messages_row;
    if (configured_format(entry, &named) && named.build != typed->build &&
        !(takes_pairs && named.build == build_pair_row))
        return error_set(err, ERR_INPUT,
                         "type \"%s\" would not read the column \"%s\" that the entry names; "
                         "remove one of the two",
                         entry->type, named.column);
    return OK;
}

status row_format_check_entry(const dataset_settings *entry, error *err)
{
    if (entry->type)
        TRY(check_type(entry, err));
    const prompt_style style = prompt_style_of(&entry->custom);
    TRY(prompt_style_check(&style, err));
    for (size_t i = 0; i < entry->roles_to_train.count; i++)
        if (!standard_role(entry, entry->roles_to_train.items[i]))
            return error_set(err, ERR_INPUT,
                             "roles_to_train has \"%s\"; use system, user, assistant or tool",
                             entry->roles_to_train.items[i]);
    terminator_rule rule;
    return terminator_rule_of(entry, &rule, err);
}

static bool is_among(const char *key, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (names[i] && names_match(key, names[i]))
            return true;
    return false;
}

static bool format_reads(const dataset_settings *entry, const row_format *format, const char *key)
{
    const char *const own[] = {format->column, format->answer, format->input};
    const char *const of_tokens[] = {"labels", "attention_mask"};
    const char *const of_instruction[] = {instruction_system_column(entry)};
    if (is_among(key, own, COUNT_OF(own)))
        return true;
    if (format->build == build_token_row)
        return is_among(key, of_tokens, COUNT_OF(of_tokens));
    if (format->build == build_instruction_row)
        return is_among(key, of_instruction, COUNT_OF(of_instruction));
    const bool is_pair = format->build == build_pair_row;
    return (is_pair && names_match(key, "history")) ||
           ((is_pair || format->build == build_messages_row) &&
            conversation_reads_column(entry, key));
}

/* Quotes the row's columns, but for those that `format` reads. It may be nullptr. */
static void list_columns(const dataset_settings *entry, const row_format *format, const json_t *row,
                         buffer *out)
{
    json_t *object = (json_t *)row; /* Jansson's iterators only read it */
    for (void *at = json_object_iter(object); at && out->size < 400;
         at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        if (!format || !format_reads(entry, format, key))
            buffer_format(out, "%s\"%.60s\"", out->size > 0 ? ", " : "", key);
    }
}

void describe_row_format(const dataset_settings *entry, const json_t *row, buffer *out)
{
    row_format format;
    if (!find_format(entry, row, &format))
        return;
    if (format.answer)
        buffer_format(out, "pairs of \"%s\" and \"%s\"", format.column, format.answer);
    else
        buffer_format(out, "%s in \"%s\"",
                      format.build == build_messages_row ? "conversations"
                      : format.build == build_token_row  ? "tokens"
                                                         : "text",
                      format.column);
    buffer unused = {};
    list_columns(entry, &format, row, &unused);
    if (unused.size > 0)
        buffer_format(out, "; not used: %s", unused.data);
    buffer_free(&unused);
}

static status explain_columns(const dataset_settings *entry, const json_t *row, error *err)
{
    buffer names = {};
    list_columns(entry, nullptr, row, &names);
    const char *columns = names.size > 0 ? names.data : "none";
    row_format named;
    const row_format *wanted = configured_format(entry, &named) ? &named : format_of_type(entry);
    if (wanted)
        error_write(err, "the row has no column \"%s\", which the config asks for; it has %s",
                    row_column(row, wanted->column) ? wanted->answer : wanted->column, columns);
    else
        error_write(err,
                    "no format has the row's columns (%s); name them in the dataset's entry with "
                    "field_prompt and field_completion, field_messages, or field for plain text",
                    columns);
    buffer_free(&names);
    return ERR_INPUT;
}

status build_row(example_builder *builder, const json_t *row, error *err)
{
    if (!json_is_object(row))
        return error_set(err, ERR_INPUT, "a row must be an object, such as {\"messages\": [...]}");
    row_format format;
    if (!find_format(builder->entry, row, &format))
        return explain_columns(builder->entry, row, err);
    return format.build(builder, &format, row, err);
}
