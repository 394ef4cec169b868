/* Rotary position embeddings: their settings, and the angles of a position. */
#ifndef VULKORA_MODEL_ROTARY_H
#define VULKORA_MODEL_ROTARY_H

#include "base/error.h"

#include <jansson.h>

constexpr int HEAD_SIZE_LIMIT = 256;

typedef struct {
    int size;                               /* of a head */
    float frequencies[HEAD_SIZE_LIMIT / 2]; /* radians a position, for each pair */
} rotary_spec;

/* Reads `rope_parameters`, or `rope_theta` with `rope_scaling`. */
status rotary_read(const json_t *config, int head_size, rotary_spec *out, error *err);

/* Writes size / 2 cosines, then as many sines. */
void rotary_row(const rotary_spec *self, int position, float *out);

#endif
