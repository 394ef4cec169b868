/* Probe conversations, for learning a prompt_shape.
 *
 * A script has a letter for each step: t offers a tool; s, u, a and r are messages from the system,
 * the user, the assistant and a tool; c is an assistant's tool call, C two, and x a call with text.
 */
#ifndef VULKORA_TEXT_MODELFILE_PROBE_H
#define VULKORA_TEXT_MODELFILE_PROBE_H

#include "text/modelfile_shape.h"

typedef struct {
    const chat_template *chat;
    chat_renderer *renderer;
    arena *pool;
    const special_tokens *special;
    const json_t *variables; /* these two as in chat_request */
    time_t now;
    bool out_of_memory; /* check once, at the end */
} prober;

/* The script's prompt, in the pool, or nullptr where the template refuses it. */
const char *probe_render(prober *self, const char *script);

/* Adds the texts between the script's parts to `shape`. False if the template refuses the script,
 * or contradicts what `shape` says. `awkward` has a bit for each kind of part whose text gets
 * quotes, and white space at its ends. */
bool probe_learn(prober *self, const char *script, unsigned awkward, prompt_shape *shape);

#endif
