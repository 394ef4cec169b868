#include "datasets/conversation.h"

#include "base/numbers.h"
#include "datasets/json_row.h"
#include "datasets/tool_calls.h"

static const struct {
    const char *role;
    size_t configured; /* the offset of its list in role_names */
    const char *names[6];
} roles[] = {
    {"user", offsetof(role_names, user), {"user", "human"}},
    {"assistant",
     offsetof(role_names, assistant),
     {"assistant", "gpt", "model", "bot", "function_call"}},
    {"system", offsetof(role_names, system), {"system", "developer"}},
    {"tool", offsetof(role_names, tool), {"tool", "function", "observation", "ipython"}},
};

const char *standard_role(const dataset_settings *entry, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        const text_list *list = (const void *)((const char *)&entry->roles + roles[i].configured);
        for (size_t j = 0; j < list->count; j++)
            if (names_match(name, list->items[j]))
                return roles[i].role;
    }
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        for (const char *const *known = roles[i].names; *known; known++)
            if (names_match(name, *known))
                return roles[i].role;
    return nullptr;
}

bool message_has_role(const json_t *message, const char *role)
{
    return strcmp(json_string_value(json_object_get(message, "role")), role) == 0;
}

const char *reasoning_key(const dataset_settings *entry)
{
    return entry->template_thinking_key ? entry->template_thinking_key : "reasoning_content";
}

static json_t *first_value(const json_t *object, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        json_t *value = names[i] ? row_value(object, names[i]) : nullptr;
        if (value)
            return value;
    }
    return nullptr;
}

static status put(json_t *object, const char *key, json_t *owned, error *err)
{
    return json_object_set_new_nocheck(object, key, owned) == 0
               ? OK
               : error_memory(err, "reading a message");
}

/* Some templates know the reasoning as `thinking`. */
static status put_reasoning(const dataset_settings *entry, json_t *message, json_t *reasoning,
                            error *err)
{
    if (!json_is_string(reasoning))
        return error_set(err, ERR_INPUT, "its reasoning must be text");
    if (json_string_length(reasoning) == 0)
        return OK;
    if (!entry->template_thinking_key)
        TRY(put(message, "thinking", json_incref(reasoning), err));
    return put(message, reasoning_key(entry), json_incref(reasoning), err);
}

static status join_part(const json_t *part, buffer *text, buffer *reasoning, error *err)
{
    const char *type = json_string_value(row_value(part, "type"));
    const bool thinks = type && (names_match(type, "thinking") || names_match(type, "reasoning"));
    const char *const keys[] = {"text", thinks ? type : nullptr, "content", "value"};
    const json_t *value = json_is_string(part) ? part : first_value(part, keys, COUNT_OF(keys));
    if (!json_is_string(value) || (type && !thinks && !strstr(type, "text")))
        return error_set(err, ERR_INPUT,
                         "its content has a part of type \"%.40s\", and only text "
                         "can be trained on",
                         type ? type : "unknown");
    buffer_append(thinks ? reasoning : text, json_string_value(value), json_string_length(value));
    return OK;
}

static status put_parts(const dataset_settings *entry, json_t *message, const json_t *parts,
                        error *err)
{
    buffer text = {};
    buffer thoughts = {};
    status st = OK;
    for (size_t i = 0; st == OK && i < json_array_size(parts); i++)
        st = join_part(json_array_get(parts, i), &text, &thoughts, err);
    json_t *reasoning = json_stringn_nocheck(buffer_text(&thoughts), thoughts.size);
    if (st == OK && (text.failed || thoughts.failed || !reasoning))
        st = error_memory(err, "reading a message");
    if (st == OK)
        st = put(message, "content", json_stringn_nocheck(buffer_text(&text), text.size), err);
    if (st == OK)
        st = put_reasoning(entry, message, reasoning, err);
    json_decref(reasoning);
    buffer_free(&text);
    buffer_free(&thoughts);
    return st;
}

/* A tool's result may be a list of data instead. */
static bool is_list_of_parts(const json_t *message, const json_t *content)
{
    if (!message_has_role(message, "tool"))
        return json_is_array(content);
    const json_t *first = json_array_get(content, 0);
    return json_object_get(first, "type") && json_object_get(first, "text");
}

static status put_content(example_builder *builder, json_t *message, json_t *content, error *err)
{
    if (is_list_of_parts(message, content))
        return put_parts(builder->entry, message, content, err);
    if (!content && !json_object_get(message, "tool_calls"))
        return error_set(err, ERR_INPUT,
                         "it has no content; if that has another key, name it under "
                         "message_property_mappings");
    json_t *text = content ? nullptr : json_string_nocheck("");
    if (content)
        TRY(builder_stringify(builder, content, &text, err));
    return put(message, "content", text, err);
}

static status put_tool_calls(json_t *message, json_t *given, error *err)
{
    json_t *calls = nullptr;
    TRY(tool_calls_normalize(given, &calls, err));
    json_object_del(message, "tool_calls"); /* templates test for the key, even if it is empty */
    return calls ? put(message, "tool_calls", calls, err) : OK;
}

static const char *role_name(const dataset_settings *entry, const json_t *message)
{
    const char *const keys[] = {entry->message_property_mappings.role, entry->message_field_role,
                                "role", "from"};
    return json_string_value(first_value(message, keys, COUNT_OF(keys)));
}

bool holds_messages(const dataset_settings *entry, const json_t *value)
{
    const char *name = role_name(entry, json_is_array(value) ? json_array_get(value, 0) : value);
    return name && standard_role(entry, name);
}

static status read_role(const dataset_settings *entry, const json_t *given, const char **name,
                        error *err)
{
    *name = role_name(entry, given);
    if (!*name)
        return error_set(err, ERR_INPUT,
                         "it has no role; if that has another key, name it under "
                         "message_property_mappings");
    if (!standard_role(entry, *name))
        return error_set(err, ERR_INPUT,
                         "its role is \"%.40s\"; use system, user, assistant or tool, or list the "
                         "name under `roles`",
                         *name);
    return OK;
}

static void drop_nulls(json_t *object)
{
    for (void *at = json_object_iter(object); at;) {
        void *next = json_object_iter_next(object, at);
        if (json_is_null(json_object_iter_value(at)))
            json_object_del(object, json_object_iter_key(at));
        at = next;
    }
}

/* Rewrites a message in place. Keys that we do not know stay, for the template. */
static status normalize(example_builder *builder, json_t *message, error *err)
{
    const dataset_settings *entry = builder->entry;
    if (!json_is_object(message))
        return error_set(err, ERR_INPUT, "it must be an object with a role and a content");
    drop_nulls(message);
    const char *name = nullptr;
    TRY(read_role(entry, message, &name, err));
    const bool content_is_call = names_match(name, "function_call"); /* as in ShareGPT */
    const char *role = standard_role(entry, name);
    const char *const content_keys[] = {entry->message_property_mappings.content,
                                        entry->message_field_content, "content", "value"};
    const char *const call_keys[] = {"tool_calls", "function_call"};
    const char *const reasoning_keys[] = {entry->field_thinking, "reasoning_content", "reasoning",
                                          "thinking"};
    TRY(put(message, "role", json_string_nocheck(role), err));
    json_t *content = first_value(message, content_keys, COUNT_OF(content_keys));
    json_t *calls =
        content_is_call ? content : first_value(message, call_keys, COUNT_OF(call_keys));
    if (calls)
        TRY(put_tool_calls(message, calls, err));
    json_t *reasoning = first_value(message, reasoning_keys, COUNT_OF(reasoning_keys));
    if (reasoning)
        TRY(put_reasoning(entry, message, reasoning, err));
    return put_content(builder, message, content_is_call ? nullptr : content, err);
}

static bool role_is_trained(const example_builder *builder, const json_t *message)
{
    const text_list *chosen = &builder->entry->roles_to_train;
    if (builder->request->settings->train_on_inputs)
        return true;
    for (size_t i = 0; i < chosen->count; i++)
        if (message_has_role(message, standard_role(builder->entry, chosen->items[i])))
            return true;
    return chosen->count == 0 && message_has_role(message, "assistant");
}

/* OpenAI's `weight` only turns training off. A key that the config names decides either way. */
static status read_training(const example_builder *builder, const json_t *message, bool *trained,
                            error *err)
{
    const char *named = builder->entry->message_field_training;
    const json_t *flag = row_value(message, named ? named : "weight");
    *trained = role_is_trained(builder, message);
    if (!flag)
        return OK;
    const bool on = json_is_true(flag) || (json_is_number(flag) && json_number_value(flag) == 1);
    const bool off = json_is_false(flag) || (json_is_number(flag) && json_number_value(flag) == 0);
    if (!on && !off)
        return error_set(err, ERR_INPUT, "its %s must be 0 or 1", named ? named : "weight");
    *trained = on && (named || *trained);
    return OK;
}

static status insert(conversation *self, example_builder *builder, size_t index, json_t *message,
                     bool trainable, error *err)
{
    const size_t count = json_array_size(self->messages);
    if (count == ROW_MESSAGES_LIMIT)
        return error_set(err, ERR_INPUT, "the conversation passes the limit of %d messages",
                         ROW_MESSAGES_LIMIT);
    bool trained = false;
    TRY(normalize(builder, message, err));
    TRY(read_training(builder, message, &trained, err));
    if (builder->entry->drop_system_message && index == 0 && message_has_role(message, "system"))
        return OK;
    if (!self->messages)
        self->messages = json_array();
    if (json_array_insert(self->messages, index, message) != 0)
        return error_memory(err, "reading a message");
    memmove(&self->trained[index + 1], &self->trained[index], (count - index) * sizeof(bool));
    self->trained[index] = trained && (trainable || builder->request->settings->train_on_inputs);
    return OK;
}

status conversation_add_list(conversation *self, example_builder *builder, json_t *list,
                             bool trainable, error *err)
{
    json_t *messages = nullptr;
    TRY(json_unquote(list, "the messages", &messages, err));
    if (json_is_object(messages) && holds_messages(builder->entry, messages))
        messages = json_pack("[o]", messages);
    status st = OK;
    if (json_array_size(messages) == 0)
        st = error_set(err, ERR_INPUT, "the messages must be a list that is not empty");
    for (size_t i = 0; st == OK && i < json_array_size(messages); i++) {
        st = insert(self, builder, json_array_size(self->messages), json_array_get(messages, i),
                    trainable, err);
        if (st != OK)
            st = error_context(err, st, "message %zu", i + 1);
    }
    json_decref(messages);
    return st;
}

static status insert_text(conversation *self, example_builder *builder, size_t index,
                          const char *role, json_t *content, error *err)
{
    json_t *text = nullptr;
    TRY(builder_stringify(builder, content, &text, err));
    json_t *message = json_pack("{ssso}", "role", role, "content", text);
    if (!message)
        return error_memory(err, "reading a message");
    const status st = insert(self, builder, index, message, true, err);
    json_decref(message);
    return st;
}

status conversation_add_text(conversation *self, example_builder *builder, const char *role,
                             json_t *content, error *err)
{
    return insert_text(self, builder, json_array_size(self->messages), role, content, err);
}

static const char *const tool_columns[] = {"tools", "functions"};
static const char *const system_columns[] = {"system", "system_prompt"};

/* The column that the config names, or else one of the two usual ones. */
static json_t *side_column(const json_t *row, const char *named, const char *const usual[2])
{
    return named ? row_value(row, named) : first_value(row, usual, 2);
}

static bool is_side_column(const char *key, const char *named, const char *const usual[2])
{
    return named ? names_match(key, named)
                 : names_match(key, usual[0]) || names_match(key, usual[1]);
}

bool conversation_reads_column(const dataset_settings *entry, const char *key)
{
    return is_side_column(key, entry->field_tools, tool_columns) ||
           is_side_column(key, entry->field_system, system_columns);
}

json_t *row_system_prompt(const dataset_settings *entry, const json_t *row)
{
    return side_column(row, entry->field_system, system_columns);
}

status conversation_add_columns(conversation *self, example_builder *builder, const json_t *row,
                                error *err)
{
    json_t *tools = side_column(row, builder->entry->field_tools, tool_columns);
    TRY(tools_normalize(tools, &self->tools, err));
    json_t *system = row_system_prompt(builder->entry, row);
    const json_t *first = json_array_get(self->messages, 0);
    if (value_is_blank(system) || (first && message_has_role(first, "system")))
        return OK;
    return insert_text(self, builder, 0, "system", system, err);
}

void conversation_free(conversation *self)
{
    json_decref(self->messages);
    json_decref(self->tools);
    self->messages = self->tools = nullptr;
}
