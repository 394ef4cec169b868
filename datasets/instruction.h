/* Instructions without a chat template: a prompt from a format string, then the output and EOS.
 * This is Axolotl's `alpaca` type, and its `type` given as a mapping. */
#ifndef VULKORA_DATASETS_INSTRUCTION_H
#define VULKORA_DATASETS_INSTRUCTION_H

#include "datasets/builder.h"

/* The formats are Python's, with the fields {system}, {instruction} and {input}. */
typedef struct {
    const char *system_format;
    const char *format, *no_input_format;
    const char *system_prompt, *no_input_system_prompt; /* for rows without their own */
} prompt_style;

extern const prompt_style alpaca_style;

prompt_style prompt_style_of(const custom_format *custom);
status prompt_style_check(const prompt_style *style, error *err);

/* The values are any JSON; `system` and `input` may be nullptr. */
typedef struct {
    json_t *system, *instruction, *input, *output;
} instruction_row;

status build_instruction(example_builder *builder, const prompt_style *style,
                         const instruction_row *row, error *err);

#endif
