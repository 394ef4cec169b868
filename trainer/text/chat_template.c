/* Finds and compiles a model's templates, and gives them the variables that transformers does. */
#include "text/chat_template.h"

#include "base/file.h"
#include "base/json.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/strings.h"
#include "text/model_files.h"

#include <stdlib.h>

/* A renderer keeps this much between calls, which is enough for nearly every conversation. */
constexpr size_t RENDERER_CHUNK_BYTES = MIB;

struct chat_template {
    arena pool;
    const char *name, *source;
    jinja_program program;
    time_t compiled_at;
    chat_template *for_tools; /* or nullptr */
};

struct chat_renderer {
    char *chunk;
    arena overflow;
};

status chat_template_compile(const char *name, const char *source, size_t length,
                             chat_template **out, error *err)
{
    *out = nullptr;
    chat_template *self = calloc(1, sizeof *self);
    if (!self)
        return error_memory(err, "compiling the chat template");
    runtime rt = {.pool = &self->pool, .steps_left = JINJA_MAX_STEPS, .err = err};
    jinja_parse(&rt, source, length, &self->program);
    self->name = string_terminated(&rt, c_string_value(name));
    self->source = string_terminated(&rt, string_value(source, length));
    self->compiled_at = time(nullptr);
    if (rt.result != OK) {
        chat_template_free(self);
        return error_context(err, rt.result, "%s", name);
    }
    *out = self;
    return OK;
}

void chat_template_free(chat_template *self)
{
    if (!self)
        return;
    chat_template_free(self->for_tools);
    json_decref(self->program.name_indices);
    arena_free(&self->pool);
    free(self);
}

static status compile_file(const char *folder, const char *name, chat_template **out, error *err)
{
    file_path path;
    TRY(path_format(&path, err, "%s/%s", folder, name));
    if (!path_is_file(path.text))
        return OK;
    buffer text = {};
    status st = file_read_text(path.text, JINJA_MAX_SOURCE_BYTES, &text, err);
    if (st == OK)
        st = chat_template_compile(path.text, buffer_text(&text), text.size, out, err);
    buffer_free(&text);
    return st;
}

/* `entry` is one template, or several by name: as an object, or a list of {name, template}. */
static const json_t *find_named(const json_t *entry, const char *name)
{
    if (json_is_string(entry))
        return strcmp(name, "default") == 0 ? entry : nullptr;
    for (size_t i = 0; i < json_array_size(entry); i++) {
        const char *own_name = json_string_value(json_member(json_array_get(entry, i), "name"));
        if (own_name && strcmp(own_name, name) == 0)
            return json_member(json_array_get(entry, i), "template");
    }
    return json_member(entry, name);
}

static status compile_entry(const char *folder, const json_t *entry, chat_template **out,
                            error *err)
{
    file_path name;
    TRY(path_format(&name, err, "the chat template in %s/tokenizer_config.json", folder));
    const json_t *usual = find_named(entry, "default"), *for_tools = find_named(entry, "tool_use");
    if (!json_is_string(usual))
        return error_set(err, ERR_INPUT, "%s must be text, or name one template \"default\"",
                         name.text);
    TRY(chat_template_compile(name.text, json_string_value(usual), json_string_length(usual), out,
                              err));
    if (!json_is_string(for_tools))
        return OK;
    TRY(path_format(&name, err, "the tool_use template in %s/tokenizer_config.json", folder));
    return chat_template_compile(name.text, json_string_value(for_tools),
                                 json_string_length(for_tools), &(*out)->for_tools, err);
}

static status open_templates(const char *folder, const json_t *config, chat_template **out,
                             error *err)
{
    TRY(compile_file(folder, "chat_template.jinja", out, err));
    if (*out)
        return compile_file(folder, "additional_chat_templates/tool_use.jinja", &(*out)->for_tools,
                            err);
    const json_t *entry = json_member(config, "chat_template");
    return entry ? compile_entry(folder, entry, out, err) : OK;
}

/* A model's further named tokens, such as image_token, are variables too. */
static status define_tokens(chat_template *self, json_t *names, error *err)
{
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        const char *name = json_object_iter_key(at), *suffix = strrchr(name, '_');
        const char *text = configured_token_text(json_object_iter_value(at));
        const json_t *index = json_member(self->program.name_indices, name);
        if (!text || !index || !suffix || strcmp(suffix, "_token") != 0)
            continue;
        if (!(text = arena_copy_text(&self->pool, text, strlen(text))))
            return error_memory(err, "compiling the chat template");
        self->program.globals.items[json_integer_value(index)] = c_string_value(text);
    }
    return OK;
}

status chat_template_open(model_files files, chat_template **out, error *err)
{
    *out = nullptr;
    json_t *config;
    TRY(read_optional_json(files, "tokenizer_config.json", &config, err));
    json_t *tables[] = {config, json_member(config, "extra_special_tokens"),
                        json_member(config, "model_specific_special_tokens")};
    status st = open_templates(files.place, config, out, err);
    for (chat_template *each = *out; each; each = each->for_tools)
        for (size_t i = 0; st == OK && i < COUNT_OF(tables); i++)
            st = define_tokens(each, tables[i], err);
    json_decref(config);
    if (st != OK) {
        chat_template_free(*out);
        *out = nullptr;
    }
    return st;
}

const char *chat_template_source(const chat_template *self)
{
    return self->source;
}

const char *chat_template_tool_source(const chat_template *self)
{
    return self->for_tools ? self->for_tools->source : nullptr;
}

bool chat_template_marks_generation(const chat_template *self)
{
    return self->program.marks_generation;
}

status chat_renderer_create(chat_renderer **out, error *err)
{
    *out = calloc(1, sizeof **out);
    if (*out && ((*out)->chunk = malloc(RENDERER_CHUNK_BYTES)))
        return OK;
    free(*out);
    *out = nullptr;
    return error_memory(err, "preparing the chat template");
}

void chat_renderer_free(chat_renderer *self)
{
    if (!self)
        return;
    free(self->chunk);
    arena_free(&self->overflow);
    free(self);
}

/* Copies a message's reasoning to both of the names under which templates look for it. */
static value with_reasoning_aliases(runtime *rt, value message)
{
    const value names[] = {LITERAL("reasoning_content"), LITERAL("thinking"), LITERAL("reasoning")};
    value reasoning = ABSENT;
    for (size_t i = 0; i < COUNT_OF(names) && reasoning.kind == VALUE_ABSENT; i++)
        reasoning = dict_get(rt, message, names[i]);
    if (reasoning.kind == VALUE_ABSENT)
        return message;
    value aliased = EMPTY(VALUE_DICT);
    dict_set(rt, &aliased, names[1], reasoning);
    for (size_t i = 0; i < message.length; i += 2)
        dict_set(rt, &aliased, message.items[i], message.items[i + 1]);
    dict_set(rt, &aliased, names[0], reasoning);
    return aliased;
}

static value convert_message(runtime *rt, const json_t *json)
{
    value message = value_from_json(rt, json);
    if (message.kind != VALUE_DICT)
        return jinja_fail_type(rt, "each message to be an object", message);
    uint32_t kept = 0;
    for (size_t i = 0; i < message.length; i += 2) {
        if (message.items[i + 1].kind != VALUE_NONE) { /* null members count as absent */
            message.items[kept++] = message.items[i];
            message.items[kept++] = message.items[i + 1];
        }
    }
    message.length = kept;
    return with_reasoning_aliases(rt, message);
}

static value convert_messages(runtime *rt, const chat_request *request)
{
    size_t count = json_array_size(request->messages);
    if (request->message_count > 0)
        count = MIN(count, request->message_count);
    if (count == 0)
        return jinja_fail(rt, "the conversation is empty; give it a message");
    value messages = EMPTY(VALUE_LIST);
    for (size_t i = 0; i < count && jinja_spend(rt, 1); i++)
        list_append(rt, &messages, convert_message(rt, json_array_get(request->messages, i)));
    return messages;
}

static void set_variable(runtime *rt, const jinja_program *program, const char *name, value v)
{
    const json_t *index = json_member(program->name_indices, name);
    if (index)
        rt->globals[json_integer_value(index)] = v;
}

static void set_variables(runtime *rt, const jinja_program *program, const chat_request *request)
{
    for (special_role role = 0; request->special && role < SPECIAL_ROLE_COUNT; role++)
        if (request->special->text[role])
            set_variable(rt, program, special_role_key(role),
                         c_string_value(request->special->text[role]));
    set_variable(rt, program, "documents", NONE);
    const value extra = value_from_json(rt, request->variables);
    for (size_t i = 0; extra.kind == VALUE_DICT && i < extra.length; i += 2)
        set_variable(rt, program, extra.items[i].text, extra.items[i + 1]);
    set_variable(rt, program, "messages", convert_messages(rt, request));
    set_variable(rt, program, "tools", value_from_json(rt, request->tools));
    set_variable(rt, program, "add_generation_prompt", bool_value(request->add_generation_prompt));
}

static chat_text collect_output(runtime *rt)
{
    const size_t length = rt->output.length, count = rt->generated.length / 2;
    text_span *spans = jinja_alloc(rt, count * sizeof *spans);
    for (size_t i = 0; spans && i < count; i++)
        spans[i] = (text_span){MIN((size_t)rt->generated.items[2 * i].integer, length),
                               MIN((size_t)rt->generated.items[2 * i + 1].integer, length)};
    string_append(rt, &rt->output, string_value("", 1)); /* the terminator */
    return (chat_text){rt->output.text, length, spans, count};
}

status chat_render(chat_renderer *self, const chat_template *chat, const chat_request *request,
                   chat_text *out, error *err)
{
    if (chat->for_tools && json_is_array(request->tools))
        chat = chat->for_tools;
    arena_free(&self->overflow);
    runtime rt = {
        .pool = &self->overflow,
        .chunk = self->chunk,
        .chunk_left = RENDERER_CHUNK_BYTES,
        .steps_left = JINJA_MAX_STEPS,
        .err = err,
        .output = LITERAL(""),
        .generated = EMPTY(VALUE_LIST),
        .now = request->now ? request->now : chat->compiled_at,
    };
    const value globals = chat->program.globals;
    rt.globals = jinja_alloc(&rt, globals.length * sizeof(value));
    if (rt.globals) {
        memcpy(rt.globals, globals.items, globals.length * sizeof(value));
        set_variables(&rt, &chat->program, request);
        jinja_execute(&rt, nullptr, chat->program.body);
    }
    *out = collect_output(&rt);
    if (rt.result == OK)
        return OK;
    *out = (chat_text){.text = ""};
    return error_context(err, rt.result, "%s", chat->name);
}
