/* Picks the next token from logits, without sorting the vocabulary or allocating. */
#ifndef VULKORA_INFER_SAMPLER_H
#define VULKORA_INFER_SAMPLER_H

#include "base/random.h"

/* As in transformers: temperature, then top-k, then top-p of what is left. Zeros are greedy. */
typedef struct {
    double temperature; /* 0: always the likeliest */
    int top_k;          /* 0: no limit */
    double top_p;       /* 0 or 1: no limit */
} sampling;

typedef struct {
    float weight;
    int32_t token;
} candidate;

/* `scratch` has room for `vocabulary` candidates. Returns -1 if a logit is NaN or none is finite.
 */
int32_t sample_token(const float *logits, int vocabulary, const sampling *settings,
                     random_stream *random, candidate *scratch);

#endif
