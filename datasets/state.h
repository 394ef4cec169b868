/* The inside of a dataset, for the files that implement it. */
#ifndef VULKORA_DATASETS_STATE_H
#define VULKORA_DATASETS_STATE_H

#include "datasets/builder.h"
#include "datasets/sources.h"

typedef struct {
    example_list examples;
    set_counts counts;
    batch_source *batches;
    buffer record; /* the latest example that was handed out */
} example_set;

struct dataset {
    dataset_request request;
    model_text text;
    arena texts;  /* paths and problems */
    buffer files; /* source_file, which row_origin.file counts */
    token_store store;
    example_set sets[SET_COUNT];
    read_report report;
    buffer readings; /* of the report */
    int length_limit, sequence_len;
    uint8_t *token_uses; /* [vocabulary size], from all builders */
    buffer terminators;  /* int32_t */
};

const source_file *dataset_file(const dataset *self, size_t index);
row_place dataset_place(const dataset *self, row_origin origin);

/* Counts one row's notes, which are bits by row_note. */
void dataset_tally(dataset *self, unsigned noted, row_origin origin);

/* Says why no training example is left, and yields ERR_INPUT. */
status dataset_explain_empty(const dataset *self, error *err);

#endif
