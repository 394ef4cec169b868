#include "text/modelfile_shape.h"

#include "base/numbers.h"
#include "text/modelfile_probe.h"

#include <string.h>

/* Conversations that are learnt together. Each choice is one guess at how their parts are written.
 */
typedef struct {
    const char *scripts[12];
    unsigned texts; /* a bit for each kind of part whose white space is in question */
    unsigned choice_count;
    void (*choose)(prompt_shape *shape, unsigned choice);
} probe_group;

static void choose_turns(prompt_shape *shape, unsigned choice)
{
    shape->form[PART_USER] = choice % 2;
    shape->form[PART_ASSISTANT] = choice / 2;
}

static void choose_system(prompt_shape *shape, unsigned choice)
{
    shape->form[PART_SYSTEM] = choice % 2;
    shape->system = choice / 2;
}

static void choose_tools(prompt_shape *shape, unsigned choice)
{
    shape->form[PART_TOOL] = choice % 2 ? FORM_INDENTED_JSON : FORM_JSON;
    shape->form[PART_ARGUMENTS] = FORM_JSON;
    shape->calls_hide_text = choice / 2 % 2;
    shape->form[PART_RESULT] = choice / 4;
}

static const probe_group turn_probes = {
    {"u", "uau", "uauau"}, 1U << PART_USER | 1U << PART_ASSISTANT, 4, choose_turns};
static const probe_group system_probes = {
    {"su", "suau", "suauau"}, 1U << PART_SYSTEM, 6, choose_system};
static const probe_group tool_probes = {
    {"tu", "ttu", "tuau", "tucr", "tuxr", "tucrau", "tucrcr", "tucrxr", "stucrau", "ucrau"},
    1U << PART_RESULT,
    12,
    choose_tools,
};

/* Rarer conversations, which templates may refuse. Ollama makes those that start with the assistant
 * when it cuts a long chat to fit the context. */
static const char *const rare_turns[] = {"au", "sau", "uasu", "usu", "s"};
static const char *const rare_tool_turns[] = {"tuCrr", "tucru", "tucrsu", "tuc", "tucu", "tucau",
                                              "tur",   "tuar",  "tau",    "tcr", "tr"};

/* Learns from every script, even after one has disagreed. */
static bool learn_scripts(prober *probe, const probe_group *group, unsigned awkward,
                          prompt_shape *shape)
{
    bool fits = true;
    for (const char *const *script = group->scripts; *script; script++)
        fits &= probe_learn(probe, *script, awkward, shape);
    return fits;
}

/* Leaves in `shape` the first choice that fits best. */
static shape_fit learn_group(prober *probe, const probe_group *group, prompt_shape *shape)
{
    prompt_shape best = *shape;
    shape_fit best_fit = FIT_UNUSED;
    for (unsigned choice = 0; choice < group->choice_count && best_fit != FIT_EXACT; choice++) {
        prompt_shape guess = *shape;
        group->choose(&guess, choice);
        const shape_fit fit = !learn_scripts(probe, group, 0, &guess)              ? FIT_POOR
                              : !learn_scripts(probe, group, group->texts, &guess) ? FIT_BUT_SPACES
                                                                                   : FIT_EXACT;
        if (fit < best_fit) {
            best = guess;
            best_fit = fit;
        }
    }
    *shape = best;
    return best_fit;
}

static void learn_rare(prober *probe, const char *const *scripts, size_t count, prompt_shape *shape)
{
    for (size_t i = 0; i < count; i++) {
        prompt_shape guess = *shape;
        if (probe_learn(probe, scripts[i], 0, &guess))
            *shape = guess;
    }
}

static bool differs(const char *prompt, const char *plain)
{
    return prompt && strcmp(prompt, plain) != 0;
}

static void learn_tools(prober *probe, const char *plain, prompt_shape *shape)
{
    if (!differs(probe_render(probe, "tu"), plain))
        return;
    prompt_shape with_tools = *shape;
    const shape_fit fit = learn_group(probe, &tool_probes, &with_tools);
    if (fit == FIT_EXACT) {
        *shape = with_tools;
        learn_rare(probe, rare_tool_turns, COUNT_OF(rare_tool_turns), shape);
    }
    shape->tools_fit = fit;
}

/* What changes the one-message prompt `plain`, other than the conversation. */
static void learn_settings(prober *probe, const char *plain, prompt_shape *shape)
{
    json_t *variables = json_pack("{s:b}", "enable_thinking", false);
    probe->out_of_memory |= !variables;
    probe->variables = variables;
    const char *direct = probe_render(probe, "u");
    if (differs(direct, plain) && strncmp(direct, plain, strlen(plain)) == 0)
        shape->no_thinking = direct + strlen(plain);
    probe->variables = nullptr;
    json_decref(variables);

    probe->now = 1;
    shape->dated = differs(probe_render(probe, "u"), plain);
    probe->now = 0;
}

static void learn(prober *probe, prompt_shape *shape)
{
    const char *plain = probe_render(probe, "u");
    if (!plain)
        return;
    shape->turns_fit = learn_group(probe, &turn_probes, shape);
    if (probe_render(probe, "su"))
        shape->system_fit = learn_group(probe, &system_probes, shape);
    learn_rare(probe, rare_turns, COUNT_OF(rare_turns), shape);
    learn_tools(probe, plain, shape);
    learn_settings(probe, plain, shape);
}

status prompt_shape_learn(const chat_template *chat, const special_tokens *special, arena *pool,
                          prompt_shape *out, error *err)
{
    *out =
        (prompt_shape){.turns_fit = FIT_UNUSED, .system_fit = FIT_UNUSED, .tools_fit = FIT_UNUSED};
    prober probe = {.chat = chat, .pool = pool, .special = special};
    TRY(chat_renderer_create(&probe.renderer, err));
    learn(&probe, out);
    chat_renderer_free(probe.renderer);
    return probe.out_of_memory ? error_memory(err, "probing the chat template") : OK;
}
