/* What a row means: the entry's `type` and column names, or else what its own columns tell. */
#ifndef VULKORA_DATASETS_ROW_FORMAT_H
#define VULKORA_DATASETS_ROW_FORMAT_H

#include "datasets/instruction.h"

typedef struct row_format row_format;

typedef status row_builder(example_builder *builder, const row_format *format, const json_t *row,
                           error *err);

struct row_format {
    const char
        *type; /* Axolotl's name, where `type` selects this format; nullptr if it is detected */
    row_builder *build;
    const char *column;         /* the one column, or a pair's prompt */
    const char *answer, *input; /* a pair's other columns; `input` is optional */
    const prompt_style *style;  /* a pair's prompt, where it takes no chat template */
};

/* Refuses an entry whose type, formats or roles are wrong, before any row is read. */
status row_format_check_entry(const dataset_settings *entry, error *err);

/* Whether an object with these keys would have a format. */
bool row_columns_are_usable(const dataset_settings *entry, const json_t *columns);

/* Appends which of the row's columns are read as what, and which are not used. */
void describe_row_format(const dataset_settings *entry, const json_t *row, buffer *out);

/* Builds the examples of one row, which it may rewrite. */
status build_row(example_builder *builder, const json_t *row, error *err);

#endif
