/* Private to the exports: a model's tensors with the adapter added, streamed to a file. */
#ifndef VULKORA_TRAIN_EXPORT_MERGE_H
#define VULKORA_TRAIN_EXPORT_MERGE_H

#include "model/adapter.h"
#include "train/export/export.h"

typedef struct {
    const export_model *model;
    const architecture *shape;
    const char *path; /* for messages */
    bool gguf_order;  /* of the rows */
    adapter_map map;
    tensor_id ids[MODEL_TENSOR_LIMIT]; /* those to write: a tied head is left out */
    int count, done;
    bool tied;
} merger;

/* Free the result with free. */
status merger_open(const export_model *model, const char *path, bool gguf_order, merger **out,
                   error *err);

/* Adds in f32, and writes the tensor in `format`. Fails on values that the format cannot hold, on a
 * failed write and on Ctrl-C. */
status merger_write(merger *self, tensor_id id, weight_format format, FILE *stream, error *err);

/* Fails unless the file system of the folder that holds `path` has room. */
status merger_check_room(const merger *self, size_t bytes, error *err);

/* The tokenizer's files by name, with the run's template and special tokens. */
status export_text_json(const export_model *model, json_t **out, error *err);

#endif
