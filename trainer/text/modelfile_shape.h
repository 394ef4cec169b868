/* A chat template, reduced to what any template language can say: a prompt is a row of parts, and
 * the text between two parts depends only on their kinds. The shape is learnt by rendering probe
 * conversations, and is kept only as far as it predicts every one of them. */
#ifndef VULKORA_TEXT_MODELFILE_SHAPE_H
#define VULKORA_TEXT_MODELFILE_SHAPE_H

#include "base/arena.h"
#include "text/chat_template.h"

typedef enum {
    PART_START,
    PART_TOOLS_START, /* the start, when there are tools */
    PART_SYSTEM,
    PART_USER,
    PART_ASSISTANT,
    PART_TOOL, /* one tool's definition; they precede the first turn */
    PART_CALL, /* the name in a tool call */
    PART_ARGUMENTS,
    PART_RESULT,
    PART_END, /* follows the generation prompt */
    PART_COUNT,
} prompt_part;

/* How a part's value is written. JSON is spaced as Python does it, or indented by four. */
typedef enum {
    FORM_PLAIN,
    FORM_TRIMMED,
    FORM_JSON,
    FORM_INDENTED_JSON
} part_form;

typedef enum {
    SYSTEM_IN_PLACE,
    SYSTEM_BEFORE_LAST_TURN,
    SYSTEM_IGNORED
} system_place;

/* How well a shape predicts a group of conversations. */
typedef enum {
    FIT_EXACT,
    FIT_BUT_SPACES, /* unless a message starts or ends with white space */
    FIT_POOR,
    FIT_UNUSED, /* the template refuses or ignores them */
} shape_fit;

typedef struct {
    const char *between[PART_COUNT][PART_COUNT]; /* [before][after]; nullptr where never seen */
    part_form form[PART_COUNT];
    system_place system;
    bool calls_hide_text;    /* a turn with tool calls loses its own text */
    const char *no_thinking; /* what enable_thinking=false adds to the end, or nullptr */
    bool dated;              /* the texts hold today's date */
    shape_fit turns_fit, system_fit, tools_fit; /* tools are described only if theirs is exact */
} prompt_shape;

/* The shape's texts live in `pool`. */
status prompt_shape_learn(const chat_template *chat, const special_tokens *special, arena *pool,
                          prompt_shape *out, error *err);

#endif
