/* The template walks the messages, keeping the last part's kind in $last. Before each part it calls
 * "between", a table of the texts that join two kinds. Every line starts with "{{-", which swallows
 * the line break before it. */
#include "text/modelfile_template.h"

#include "text/utf8.h"

#include <string.h>

static const char *const part_names[PART_COUNT] = {
    [PART_START] = "start", [PART_TOOLS_START] = "start+tools", [PART_SYSTEM] = "system",
    [PART_USER] = "user",   [PART_ASSISTANT] = "assistant",     [PART_TOOL] = "tool",
    [PART_CALL] = "call",   [PART_ARGUMENTS] = "arguments",     [PART_RESULT] = "result",
    [PART_END] = "end",
};

/* Go's templates have no trim, and no arithmetic: `len (slice . 1)` is the length less one. */
static const char trim_definition[] =
    "{{- define \"trim\" }}{{ if . }}{{ $last := len (slice . 1) }}\n"
    "  {{- if eq (slice . 0 1) ` ` \"\\n\" \"\\r\" \"\\t\" }}{{ template \"trim\" slice . 1 }}\n"
    "  {{- else if eq (slice . $last) ` ` \"\\n\" \"\\r\" \"\\t\" }}"
    "{{ template \"trim\" slice . 0 $last }}\n"
    "  {{- else }}{{ . }}{{ end }}\n"
    "{{- end }}{{ end }}\n";

/* Rewrites Go's JSON, byte by byte, as Python writes it: spaced, and with no HTML escapes. A line
 * break in front asks for indentation. $skip's length counts the bytes already written. */
static const char json_definition[] =
    "{{- define \"json\" }}{{ $quoted := false }}{{ $skip := `` }}{{ $line := `` }}\n"
    "{{- range $at := len . }}{{ $rest := slice $ $at }}{{ $c := slice $rest 0 1 }}\n"
    "  {{- if $skip }}{{ $skip = slice $skip 1 }}\n"
    "  {{- else if eq $c `\\` }}{{ $code := printf `%.6s` $rest }}{{ $skip = `12345` }}\n"
    "    {{- if eq $code `\\u003c` }}<{{ else if eq $code `\\u003e` }}>\n"
    "    {{- else if eq $code `\\u0026` }}&{{ else }}{{ slice $rest 0 2 }}{{ $skip = `1` }}{{ end "
    "}}\n"
    "  {{- else if eq $c `\"` }}{{ $c }}{{ $quoted = not $quoted }}\n"
    "  {{- else if $quoted }}{{ $c }}\n"
    "  {{- else if eq $c \"\\n\" }}{{ $line = $c }}\n"
    "  {{- else if eq (printf `%.2s` $rest) `{}` `[]` }}{{ slice $rest 0 2 }}{{ $skip = `1` }}\n"
    "  {{- else if and $line (eq $c `{` `[`) }}{{ $line = print $line `    ` }}{{ $c }}{{ $line "
    "}}\n"
    "  {{- else if and $line (eq $c `}` `]`) }}\n"
    "    {{- $line = slice $line 0 (len (slice $line 4)) }}{{ $line }}{{ $c }}\n"
    "  {{- else if eq $c `,` }},{{ or $line ` ` }}\n"
    "  {{- else if eq $c `:` }}{{ `: ` }}\n"
    "  {{- else }}{{ $c }}{{ end }}\n"
    "{{- end }}{{ end }}\n";

/* A tool as JSON, in $tool. Ollama's own order of keys has "required" before "properties". */
static const char tool_as_json[] =
    "    {{- $schema := .Function.Parameters }}\n"
    "    {{- $tool := printf `{\"type\":%s,\"function\":{\"name\":%s,\"description\":%s,`"
    " (json .Type) (json .Function.Name) (json .Function.Description) }}\n"
    "    {{- $tool = printf `%s\"parameters\":{\"type\":%s,\"properties\":%s`"
    " $tool (json $schema.Type) $schema.Properties }}\n"
    "    {{- with $schema.Required }}{{ $tool = print $tool `,\"required\":` (json .) }}{{ end }}\n"
    "    {{- with $schema.Defs }}{{ $tool = print $tool `,\"$defs\":` (json .) }}{{ end }}\n"
    "    {{- $tool = print $tool `}}}` }}\n";

/* An action that prints `text`. Ollama's parser drops what it takes to be unprintable, so all but
 * plain ASCII is escaped. */
static void write_text(buffer *out, const char *text)
{
    buffer_append_text(out, "{{ \"");
    for (size_t at = 0; text[at];) {
        const int32_t code = utf8_next(text, &at);
        if (code == '\n')
            buffer_append_text(out, "\\n");
        else if (code >= ' ' && code <= '~')
            buffer_format(out, code == '"' || code == '\\' ? "\\%c" : "%c", code);
        else
            buffer_format(out, code <= 0xffff ? "\\u%04x" : "\\U%08x", (unsigned)code);
    }
    buffer_append_text(out, "\" }}");
}

/* A part that the Jinja template refuses in some place is treated as the user's, and two texts of
 * the user are joined by a blank line. An assistant's message at the end is continued. */
static const char *text_between(const prompt_shape *shape, prompt_part before, prompt_part after)
{
    if (before == PART_ASSISTANT && after == PART_END)
        return "";
    if (shape->between[before][after])
        return shape->between[before][after];
    const bool opens = before == PART_START || before == PART_TOOLS_START;
    if (!opens && shape->between[PART_USER][after] && after != PART_SYSTEM && after != PART_USER)
        return shape->between[PART_USER][after];
    return shape->between[before][PART_USER] ? shape->between[before][PART_USER] : "\n\n";
}

static bool can_follow(const prompt_shape *shape, prompt_part before, prompt_part after)
{
    const bool tool_part = before == PART_TOOLS_START || before >= PART_TOOL ||
                           (after >= PART_TOOL && after != PART_END);
    if (tool_part && shape->tools_fit != FIT_EXACT)
        return false;
    if (before == PART_CALL || after == PART_ARGUMENTS || after == PART_TOOL)
        return shape->between[before][after];
    return before != PART_TOOLS_START || after == PART_SYSTEM;
}

/* One branch for each different text, with all the pairs of parts that it joins. */
static void write_between(const prompt_shape *shape, buffer *out)
{
    constexpr size_t pair_count = (size_t)PART_COUNT * PART_COUNT;
    const char *texts[pair_count] = {};
    for (prompt_part before = PART_START; before < PART_END; before++)
        for (prompt_part after = PART_SYSTEM; after < PART_COUNT; after++)
            if (can_follow(shape, before, after))
                texts[(size_t)before * PART_COUNT + after] = text_between(shape, before, after);

    const char *branch = "if";
    buffer_append_text(out, "{{- define \"between\" }}\n");
    for (size_t first = 0; first < pair_count; first++) {
        const char *text = texts[first];
        if (!text)
            continue;
        buffer_format(out, "  {{- %s eq .", branch);
        for (size_t pair = first; pair < pair_count; pair++) {
            if (!texts[pair] || strcmp(texts[pair], text) != 0)
                continue;
            buffer_format(out, " `%s %s`", part_names[pair / PART_COUNT],
                          part_names[pair % PART_COUNT]);
            texts[pair] = nullptr;
        }
        buffer_append_text(out, " }}");
        write_text(out, text);
        buffer_append_text(out, "\n");
        branch = "else if";
    }
    buffer_append_text(out, "{{- end }}{{ end }}\n");
}

/* `value` is a Go expression, which for the JSON forms gives compact JSON. */
static void write_part(const prompt_shape *shape, prompt_part part, const char *value, buffer *out)
{
    static const char *const wrappers[][2] = {
        [FORM_PLAIN] = {"", ""},
        [FORM_TRIMMED] = {"template \"trim\" ", ""},
        [FORM_JSON] = {"template \"json\" ", ""},
        [FORM_INDENTED_JSON] = {"template \"json\" (print \"\\n\" ", ")"},
    };
    const char *const *wrapper = wrappers[shape->form[part]];
    buffer_format(
        out, "    {{- template \"between\" print $last ` %s` }}{{ %s%s%s }}{{ $last = `%s` }}\n",
        part_names[part], wrapper[0], value, wrapper[1], part_names[part]);
}

/* Ollama learns how the model marks its calls from the first text under `if .ToolCalls`. The mark
 * is what the model writes after the generation prompt, up to the JSON. */
static void write_call_mark(const prompt_shape *shape, buffer *out)
{
    const char *mark = shape->between[PART_USER][PART_CALL];
    for (const char *prompt = shape->between[PART_USER][PART_END]; *prompt && *prompt == *mark;
         prompt++)
        mark++;
    buffer_append_text(out, "{{- if false }}{{ if .ToolCalls }}");
    for (; *mark && !strchr("{\"", *mark); mark++)
        if (*mark != '\n')
            buffer_append(out, mark, 1);
    buffer_append_text(out, "{{ end }}{{ end }}\n");
}

static void write_tool_list(const prompt_shape *shape, buffer *out)
{
    buffer_append_text(out, "  {{- if and $unlisted (ne .Role `system`) }}{{ range $unlisted }}\n");
    buffer_append_text(out, tool_as_json);
    write_part(shape, PART_TOOL, "$tool", out);
    buffer_append_text(out, "  {{- end }}{{ $unlisted = false }}{{ end }}\n");
}

/* The branches for results and for turns with calls. */
static void write_tool_turns(const prompt_shape *shape, buffer *out)
{
    buffer_append_text(out, "  {{- else if eq .Role `tool` }}\n");
    const bool quoted = shape->form[PART_RESULT] == FORM_JSON;
    write_part(shape, PART_RESULT, quoted ? "json .Content" : ".Content", out);
    buffer_append_text(out, "  {{- else if .ToolCalls }}\n");
    if (!shape->calls_hide_text) {
        buffer_append_text(out, "    {{- if .Content }}\n");
        write_part(shape, PART_ASSISTANT, ".Content", out);
        buffer_append_text(out, "    {{- end }}\n");
    }
    buffer_append_text(out, "    {{- range .ToolCalls }}\n");
    write_part(shape, PART_CALL, ".Function.Name", out);
    write_part(shape, PART_ARGUMENTS, "print .Function.Arguments", out);
    buffer_append_text(out, "    {{- end }}\n");
}

static void write_messages(const prompt_shape *shape, bool tools, buffer *out)
{
    buffer_append_text(out, "{{- range $index, $_ := .Messages }}\n");
    if (tools)
        write_tool_list(shape, out);
    buffer_append_text(out, "  {{- if eq .Role `system` }}\n");
    if (shape->system == SYSTEM_IN_PLACE)
        write_part(shape, PART_SYSTEM, ".Content", out);
    if (tools)
        write_tool_turns(shape, out);
    buffer_append_text(out, "  {{- else if eq .Role `assistant` }}\n");
    write_part(shape, PART_ASSISTANT, ".Content", out);
    buffer_append_text(out, "  {{- else }}\n");
    if (shape->system == SYSTEM_BEFORE_LAST_TURN) {
        buffer_append_text(out,
                           "    {{- if and $.System (eq (len (slice $.Messages $index)) 1) }}\n");
        write_part(shape, PART_SYSTEM, "$.System", out);
        buffer_append_text(out, "    {{- end }}\n");
    }
    write_part(shape, PART_USER, ".Content", out);
    buffer_append_text(out, "  {{- end }}\n{{- end }}\n");
}

void go_template_write(const prompt_shape *shape, bool thinks, buffer *out)
{
    const bool tools = shape->tools_fit == FIT_EXACT;
    bool trims = false;
    for (prompt_part part = PART_START; part < PART_COUNT; part++)
        trims |= shape->form[part] == FORM_TRIMMED;

    write_between(shape, out);
    if (trims)
        buffer_append_text(out, trim_definition);
    if (thinks) /* Ollama takes the tags from the texts around .Thinking. */
        buffer_append_text(out, "{{- if false }}{{ range .Messages }}<think>{{ .Thinking }}</think>"
                                "{{ end }}{{ end }}\n");
    if (tools) {
        buffer_append_text(out, json_definition);
        write_call_mark(shape, out);
    }
    buffer_append_text(out, "{{- $last := `start` }}\n");
    if (tools)
        buffer_append_text(
            out, "{{- $unlisted := .Tools }}{{ if .Tools }}{{ $last = `start+tools` }}{{ end }}\n");
    write_messages(shape, tools, out);
    buffer_append_text(out, "{{- template \"between\" print $last ` end` }}");
    if (shape->no_thinking) {
        buffer_append_text(out, "\n{{- if and .IsThinkSet (not .Think) (ne $last `assistant`) }}");
        write_text(out, shape->no_thinking);
        buffer_append_text(out, "{{ end }}");
    }
}
