#include "text/modelfile_probe.h"

#include <stdlib.h>
#include <string.h>

constexpr size_t MOST_PARTS = 16;

typedef struct {
    prompt_part kind;
    const json_t *value; /* borrowed from the conversation */
} probe_part;

typedef struct {
    json_t *messages, *tools;
    probe_part parts[MOST_PARTS]; /* in the script's order */
    size_t count;
    unsigned awkward;
    bool calls_hide_text;
} conversation;

/* Every value has a number, so that it occurs once in the prompt. */
static json_t *add_part(conversation *talk, prompt_part kind, json_t *value)
{
    talk->parts[talk->count++] = (probe_part){kind, value};
    return value;
}

static json_t *add_text(conversation *talk, prompt_part kind)
{
    const size_t number = json_array_size(talk->messages);
    return add_part(talk, kind,
                    talk->awkward & 1U << kind ? json_sprintf("\n Probe \"%zu\" text \n", number)
                                               : json_sprintf("Probe%zuText", number));
}

static void add_tool(conversation *talk)
{
    json_t *tool = json_pack("{s:s, s:{s:o, s:s, s:{s:s, s:{s:{s:s}}, s:[s]}}}", "type", "function",
                             "function", "name", json_sprintf("tool%zu", talk->count),
                             "description", "Does it.", "parameters", "type", "object",
                             "properties", "key", "type", "string", "required", "key");
    json_array_append_new(talk->tools, add_part(talk, PART_TOOL, tool));
}

static json_t *add_call(conversation *talk)
{
    json_t *name = add_part(talk, PART_CALL, json_sprintf("call%zuName", talk->count));
    json_t *arguments = json_pack("{s:s, s:[ii]}", "key", "value", "list", 1, (int)talk->count);
    return json_pack("{s:s, s:s, s:{s:o, s:o}}", "id", "123456789", "type", "function", "function",
                     "name", name, "arguments", add_part(talk, PART_ARGUMENTS, arguments));
}

static json_t *add_calling_turn(conversation *talk, char step)
{
    json_t *text = step != 'x'             ? json_string("")
                   : talk->calls_hide_text ? json_string("Hidden")
                                           : add_text(talk, PART_ASSISTANT);
    json_t *calls = json_array();
    for (int i = 0; i < (step == 'C' ? 2 : 1); i++)
        json_array_append_new(calls, add_call(talk));
    return json_pack("{s:s, s:o, s:o}", "role", "assistant", "content", text, "tool_calls", calls);
}

static json_t *add_message(conversation *talk, char step)
{
    switch (step) {
    case 's':
        return json_pack("{s:s, s:o}", "role", "system", "content", add_text(talk, PART_SYSTEM));
    case 'u':
        return json_pack("{s:s, s:o}", "role", "user", "content", add_text(talk, PART_USER));
    case 'a':
        return json_pack("{s:s, s:o}", "role", "assistant", "content",
                         add_text(talk, PART_ASSISTANT));
    case 'r':
        return json_pack("{s:s, s:s, s:o}", "role", "tool", "tool_call_id", "123456789", "content",
                         add_text(talk, PART_RESULT));
    default:
        return add_calling_turn(talk, step);
    }
}

static void conversation_free(conversation *talk)
{
    json_decref(talk->messages);
    json_decref(talk->tools);
}

/* Fills `talk` from the script, and renders it. The text lasts until the next rendering. */
static const char *render(prober *self, const char *script, conversation *talk)
{
    talk->messages = json_array();
    talk->tools = json_array();
    for (const char *step = script; *step; step++) {
        if (*step == 't')
            add_tool(talk);
        else
            json_array_append_new(talk->messages, add_message(talk, *step));
    }
    const size_t tool_count = json_array_size(talk->tools);
    const chat_request request = {
        .messages = talk->messages,
        .tools = tool_count ? talk->tools : nullptr,
        .variables = self->variables,
        .special = self->special,
        .add_generation_prompt = true,
        .now = self->now,
    };
    chat_text out = {};
    error refusal;
    const status st = json_array_size(talk->messages) + tool_count == strlen(script)
                          ? chat_render(self->renderer, self->chat, &request, &out, &refusal)
                          : ERR_MEMORY;
    self->out_of_memory |= st == ERR_MEMORY;
    return st == OK ? out.text : nullptr;
}

static const char *keep(prober *self, const char *text, size_t length)
{
    const char *copy = text ? arena_copy_text(self->pool, text, length) : nullptr;
    self->out_of_memory |= !copy;
    return copy ? copy : "";
}

const char *probe_render(prober *self, const char *script)
{
    conversation talk = {};
    const char *prompt = render(self, script, &talk);
    conversation_free(&talk);
    return prompt ? keep(self, prompt, strlen(prompt)) : nullptr;
}

static const char *written_form(prober *self, const json_t *value, part_form form)
{
    if (form == FORM_JSON || form == FORM_INDENTED_JSON) {
        char *json = json_dumps(value, JSON_ENCODE_ANY | JSON_INDENT(form == FORM_JSON ? 0 : 4));
        const char *kept = keep(self, json, json ? strlen(json) : 0);
        free(json);
        return kept;
    }
    const char *text = json_string_value(value);
    if (form == FORM_PLAIN)
        return text;
    text += strspn(text, " \n");
    size_t length = strlen(text);
    while (strchr(" \n", text[length - 1]))
        length--;
    return keep(self, text, length);
}

/* Moves the system prompt, if it is the first part, to where the shape has it. */
static void place_system(conversation *talk, system_place place)
{
    if (place == SYSTEM_IN_PLACE || talk->parts[0].kind != PART_SYSTEM)
        return;
    const probe_part system = talk->parts[0];
    const size_t last = --talk->count;
    memmove(talk->parts, talk->parts + 1, last * sizeof system);
    if (place == SYSTEM_BEFORE_LAST_TURN && last > 0) {
        talk->parts[talk->count++] = talk->parts[last - 1];
        talk->parts[last - 1] = system;
    }
}

/* Records a text between parts, or compares it with the one recorded. */
static bool agrees(prober *self, const char **known, const char *text, size_t length)
{
    if (!*known)
        *known = keep(self, text, length);
    return strlen(*known) == length && memcmp(*known, text, length) == 0;
}

static bool learn_between(prober *self, const conversation *talk, const char *rest,
                          prompt_shape *shape)
{
    prompt_part before = json_array_size(talk->tools) ? PART_TOOLS_START : PART_START;
    bool consistent = true;
    for (size_t i = 0; i < talk->count; i++) {
        const probe_part part = talk->parts[i];
        const char *text = written_form(self, part.value, shape->form[part.kind]);
        const char *found = strstr(rest, text);
        if (!found)
            return false;
        consistent &=
            agrees(self, &shape->between[before][part.kind], rest, (size_t)(found - rest));
        rest = found + strlen(text);
        before = part.kind;
    }
    return agrees(self, &shape->between[before][PART_END], rest, strlen(rest)) && consistent;
}

bool probe_learn(prober *self, const char *script, unsigned awkward, prompt_shape *shape)
{
    conversation talk = {.awkward = awkward, .calls_hide_text = shape->calls_hide_text};
    const char *prompt = render(self, script, &talk);
    place_system(&talk, shape->system);
    const bool fits = prompt && learn_between(self, &talk, prompt, shape);
    conversation_free(&talk);
    return fits;
}
