#include "datasets/instruction.h"

#include "base/numbers.h"

/* The wording of Stanford Alpaca's prompt is the format: models are prompted with these bytes. */
const prompt_style alpaca_style = {
    .system_format = "{system}\n\n",
    .format = "### Instruction:\n{instruction}\n\n### Input:\n{input}\n\n### Response:\n",
    .no_input_format = "### Instruction:\n{instruction}\n\n### Response:\n",
    .system_prompt = "Below is an instruction that describes a task, paired with an input that "
                     "provides further context. Write a response that appropriately completes the "
                     "request.",
    .no_input_system_prompt = "Below is an instruction that describes a task. Write a response "
                              "that appropriately completes the request.",
};

typedef enum {
    FIELD_SYSTEM,
    FIELD_INSTRUCTION,
    FIELD_INPUT,
    FIELD_OUTPUT, /* follows the prompt, and is in no format */
    FIELD_COUNT,
} field;

static const char *const placeholders[FIELD_OUTPUT] = {"{system}", "{instruction}", "{input}"};

prompt_style prompt_style_of(const custom_format *custom)
{
    const bool one_format = custom->format && !strstr(custom->format, "{input}");
    const char *no_input = one_format ? custom->format : "{instruction} ";
    return (prompt_style){
        .system_format = custom->system_format ? custom->system_format : "{system}",
        .format = custom->format ? custom->format : "{instruction} {input} ",
        .no_input_format = custom->no_input_format ? custom->no_input_format : no_input,
        .system_prompt = custom->system_prompt,
        .no_input_system_prompt = custom->system_prompt,
    };
}

/* The rows' text is copied, never read as a format. */
static status fill(const char *format, json_t *const texts[FIELD_COUNT], buffer *out, error *err)
{
    for (const char *at = format; *at;) {
        const size_t plain = strcspn(at, "{}");
        if (plain > 0 || at[0] == at[1]) {
            buffer_append(out, at, MAX(plain, 1));
            at += plain > 0 ? plain : 2;
            continue;
        }
        size_t i = 0;
        while (i < FIELD_OUTPUT && strncmp(at, placeholders[i], strlen(placeholders[i])) != 0)
            i++;
        if (i == FIELD_OUTPUT)
            return error_set(err, ERR_INPUT,
                             "a format has \"%.20s\"; its fields are {system}, {instruction} and "
                             "{input}, the output follows by itself, and a brace is written twice",
                             at);
        buffer_append(out, json_string_value(texts[i]), json_string_length(texts[i]));
        at += strlen(placeholders[i]);
    }
    return out->failed ? error_memory(err, "formatting a prompt") : OK;
}

status prompt_style_check(const prompt_style *style, error *err)
{
    const char *formats[] = {style->system_format, style->format, style->no_input_format};
    json_t *const texts[FIELD_COUNT] = {};
    buffer unused = {};
    status st = OK;
    for (size_t i = 0; st == OK && i < COUNT_OF(formats); i++)
        st = fill(formats[i], texts, &unused, err);
    buffer_free(&unused);
    return st;
}

static status build(example_builder *builder, const prompt_style *style, json_t *texts[FIELD_COUNT],
                    buffer *prompt, error *err)
{
    const bool has_input = json_string_length(texts[FIELD_INPUT]) > 0;
    if (!texts[FIELD_SYSTEM])
        texts[FIELD_SYSTEM] =
            json_string(has_input ? style->system_prompt : style->no_input_system_prompt);
    if (json_string_length(texts[FIELD_SYSTEM]) > 0)
        TRY(fill(style->system_format, texts, prompt, err));
    TRY(fill(has_input ? style->format : style->no_input_format, texts, prompt, err));

    const bool trains_prompt = builder->request->settings->train_on_inputs;
    TRY(builder_open_text(builder, buffer_text(prompt), prompt->size, trains_prompt, err));
    builder->answer_start = builder_length(builder);
    const json_t *output = texts[FIELD_OUTPUT];
    TRY(builder_add_text(builder, json_string_value(output), json_string_length(output), true,
                         err));
    TRY(builder_close_text(builder, err));
    builder->answer_end = builder_length(builder);
    return builder_finish(builder, err);
}

status build_instruction(example_builder *builder, const prompt_style *style,
                         const instruction_row *row, error *err)
{
    json_t *const values[FIELD_COUNT] = {row->system, row->instruction, row->input, row->output};
    json_t *texts[FIELD_COUNT] = {};
    buffer prompt = {};
    status st = OK;
    for (size_t i = 0; st == OK && i < FIELD_COUNT; i++)
        if (values[i])
            st = builder_stringify(builder, values[i], &texts[i], err);
    if (st == OK)
        st = build(builder, style, texts, &prompt, err);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        json_decref(texts[i]);
    buffer_free(&prompt);
    return st;
}
