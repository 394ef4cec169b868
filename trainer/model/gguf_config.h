/* Between a GGUF's description of its model and a config.json. */
#ifndef VULKORA_MODEL_GGUF_CONFIG_H
#define VULKORA_MODEL_GGUF_CONFIG_H

#include "formats/gguf.h"
#include "model/architecture.h"

/* What each RoPE frequency is divided by, where that is not the same for all. */
#define GGUF_ROPE_DIVISORS "rope_freqs.weight"

/* Fills the empty object `config`, and reads `shape` from it. Messages do not name the file. */
status gguf_config_read(const gguf *file, json_t *config, architecture *shape, error *err);

typedef struct {
    float values[HEAD_SIZE_LIMIT / 2];
    int count; /* 0 where the file needs no such tensor */
} rope_divisors;

/* Adds general.architecture and that architecture's keys to `metadata`. */
status gguf_config_write(const architecture *shape, json_t *metadata, rope_divisors *divisors,
                         error *err);

#endif
