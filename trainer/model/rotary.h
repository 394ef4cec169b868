/* Rotary position embeddings: their settings, and the angles of a position. */
#ifndef VULKORA_MODEL_ROTARY_H
#define VULKORA_MODEL_ROTARY_H

#include "base/error.h"

#include <jansson.h>

constexpr int HEAD_SIZE_LIMIT = 256;

typedef struct {
    int size; /* of a head */
    float theta;
    float frequencies[HEAD_SIZE_LIMIT / 2]; /* radians a position, for each pair */
} rotary_spec;

/* Reads `rope_parameters`, or `rope_theta` with `rope_scaling`. */
status rotary_read(const json_t *config, int head_size, rotary_spec *out, error *err);

/* The object that holds a config's RoPE settings, or nullptr; and the type that it names. */
json_t *rotary_parameters(const json_t *config);
const char *rotary_type(const json_t *parameters);

/* The frequency of a pair before any scaling. */
float rotary_plain_frequency(const rotary_spec *self, int pair);

/* Writes size / 2 cosines, then as many sines. */
void rotary_row(const rotary_spec *self, int position, float *out);

#endif
