/* The tokenizer's files of an export, with the template and the special tokens of its run. */
#include "base/json.h"
#include "base/numbers.h"
#include "train/export/merge.h"

#define TOKENIZER_FILE "tokenizer.json"
#define SETTINGS_FILE "tokenizer_config.json"

static json_t *describe_templates(const chat_template *chat)
{
    const char *usual = chat_template_source(chat), *for_tools = chat_template_tool_source(chat);
    if (!for_tools)
        return json_string(usual);
    return json_pack("[{ss ss} {ss ss}]", "name", "default", "template", usual, "name", "tool_use",
                     "template", for_tools);
}

/* All that the folder's side files said of these goes into tokenizer_config.json. */
static status describe_settings(const export_model *model, json_t **out, error *err)
{
    json_t *own;
    TRY(read_optional_json(model_source_files(model->source), SETTINGS_FILE, &own, err));
    *out = own ? json_copy(own) : json_pack("{ss}", "tokenizer_class", "PreTrainedTokenizerFast");
    json_decref(own);
    int failures = !*out;
    for (special_role role = 0; role < SPECIAL_ROLE_COUNT; role++)
        if (model->special->text[role])
            failures |= json_object_set_new(*out, special_role_key(role),
                                            json_string(model->special->text[role]));
    if (model->chat)
        failures |= json_object_set_new(*out, "chat_template", describe_templates(model->chat));
    return failures ? error_memory(err, "describing the tokenizer") : OK;
}

status export_text_json(const export_model *model, json_t **out, error *err)
{
    json_t *tokens = nullptr, *settings = nullptr;
    status st = read_optional_json(model_source_files(model->source), TOKENIZER_FILE, &tokens, err);
    if (st == OK)
        st = describe_settings(model, &settings, err);
    *out = json_pack("{so so}", TOKENIZER_FILE, tokens, SETTINGS_FILE, settings);
    return st != OK || *out ? st : error_memory(err, "describing the tokenizer");
}

static status copy_tokenizer(const export_model *model, const char *folder, error *err)
{
    /* Some converters want SentencePiece's own file, which has no other form. */
    static const char *const names[] = {TOKENIZER_FILE, "tokenizer.model"};
    const model_files files = model_source_files(model->source);
    if (files.made) {
        file_path path;
        TRY(path_format(&path, err, "%s/" TOKENIZER_FILE, folder));
        return json_write_file(path.text, json_member(files.made, TOKENIZER_FILE), err);
    }
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (folder_has_file(files.place, names[i]))
            TRY(folder_copy_file(files.place, folder, names[i], err));
    return OK;
}

status export_text_files(const export_model *model, const char *folder, error *err)
{
    if (!model->special)
        return OK;
    TRY(copy_tokenizer(model, folder, err));
    file_path path;
    json_t *settings = nullptr;
    TRY(path_format(&path, err, "%s/" SETTINGS_FILE, folder));
    status st = describe_settings(model, &settings, err);
    if (st == OK)
        st = json_write_file(path.text, settings, err);
    json_decref(settings);
    /* This file would hide the entry above, and has room for one template only. */
    if (st != OK || !model->chat || chat_template_tool_source(model->chat))
        return st;
    const char *source = chat_template_source(model->chat);
    TRY(path_format(&path, err, "%s/chat_template.jinja", folder));
    return file_write(path.text, source, strlen(source), err);
}
