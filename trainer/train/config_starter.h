/* A first config for some data, with comments, as `vulkora init` writes it. */
#ifndef VULKORA_TRAIN_CONFIG_STARTER_H
#define VULKORA_TRAIN_CONFIG_STARTER_H

#include "base/buffer.h"
#include "train/config.h"

/* Of the training set, before any of it is held out. */
typedef struct {
    int64_t rows, examples, tokens;
} data_size;

/* Appends YAML with the keys that are set in `given`, and with the other main keys at values that
 * suit the data. */
status config_starter(const train_config *given, data_size data, buffer *out, error *err);

#endif
