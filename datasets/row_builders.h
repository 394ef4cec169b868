/* How each format of row becomes examples. */
#ifndef VULKORA_DATASETS_ROW_BUILDERS_H
#define VULKORA_DATASETS_ROW_BUILDERS_H

#include "datasets/row_format.h"

row_builder build_messages_row;
row_builder build_pair_row;        /* through the chat template, where the model has one */
row_builder build_instruction_row; /* never through the chat template */
row_builder build_segments_row;    /* Axolotl's input_output: texts, each trained or not */
row_builder build_text_row;
row_builder build_token_row;
row_builder refuse_preference_row;

/* The column of system prompts that build_instruction_row reads, or nullptr. */
const char *instruction_system_column(const dataset_settings *entry);

/* Plain text, all of it trained. `ends` is false for a part that more text follows. */
status build_document(example_builder *builder, const char *text, size_t size, bool ends,
                      error *err);

#endif
